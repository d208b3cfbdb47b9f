"""Subjects that are fetched a block at a time, each while the one before is being computed."""

import math
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import REAL_KINDS, as_array, floats
from .images import File, is_scaled, naming

Block = NDArray[Any] | list[NDArray[Any]]

BLOCK_BYTES = 1 << 27
_CONVERTED_CELLS = 1 << 19
_MOST_FILES = 64
_IN_PLACE = {np.dtype(code) for code in ("f8", "f4", "i4", "i2", "u2", "u1")}


class Reader(NamedTuple):
    read: Callable[[slice], Block]
    step: int
    """The subjects in a block."""

    def blocks(self, count: int) -> Iterator[Block]:
        parts = [
            slice(start, min(start + self.step, count)) for start in range(0, count, self.step)
        ]
        block = self.read(parts[0])
        if len(parts) > 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as pool:
                for part in parts[1:]:
                    coming = pool.submit(self.read, part)
                    yield block
                    # Unmapping a block takes time too.
                    spent, block = [block], coming.result()
                    pool.submit(spent.clear)
        yield block


def real(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in REAL_KINDS:
        return floats("X", array)
    return array if type(array) is np.ndarray else as_array("X", array)


def _converted(block: Block) -> Block:
    """Aligned floats in the machine's byte order."""
    if isinstance(block, list):
        return [array.astype(np.float64) for array in block]
    return block.astype(np.float32 if np.can_cast(block.dtype, np.float32) else np.float64)


def _usable(block: Block) -> Block:
    """A block that the core can read, with the pages of any memory map brought in."""
    arrays = block if isinstance(block, list) else [block]
    first = arrays[0].dtype
    if first not in _IN_PLACE or not all(a.dtype == first and a.flags.aligned for a in arrays):
        return _converted(block)
    for array in (array for array in arrays if array.flags.forc and not array.flags.owndata):
        # The kernel maps at least this much around each fault.
        array.ravel("K").view(np.uint8)[:: 16 * mmap.PAGESIZE].max(initial=0)
    return block


def _step(shape: tuple[int, ...], itemsize: int) -> int:
    return max(3, BLOCK_BYTES // max(1, itemsize * math.prod(shape)))


def from_memory(data: Block, shape: tuple[int, ...]) -> Reader:
    """For types that the core cannot read in place."""
    step = max(4, _CONVERTED_CELLS // max(1, math.prod(shape)))
    return Reader(lambda part: _converted(data[part]), step)


def from_slices(array: Any, axis: int, shape: tuple[int, ...], name: str | None) -> Reader:
    """For anything that gives a NumPy array when it is sliced."""
    step = _step(
        shape, 8 if is_scaled(array) or array.dtype not in _IN_PLACE else array.dtype.itemsize
    )
    # Whole chunks are decompressed only once.
    chunk = (getattr(array, "chunks", None) or array.shape)[axis]
    if isinstance(chunk, int) and 0 < chunk <= 2 * step:
        step = max(chunk, step - step % chunk)

    def read(part: slice) -> Block:
        with nullcontext() if name is None else naming(name):
            values = as_array("X", array[(*[slice(None)] * axis, part)])
        return _usable(real(np.moveaxis(values, axis, 0)))

    return Reader(read, step)


def from_files(files: list[File]) -> Reader:
    def read(part: slice) -> Block:
        from concurrent.futures import ThreadPoolExecutor

        if all(file.layout for file in files[part]):
            return _usable([real(file.read()) for file in files[part]])
        # Decompression releases the GIL.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return _usable([real(values) for values in pool.map(File.read, files[part])])

    itemsize = max(file.itemsize for file in files)
    return Reader(read, min(_MOST_FILES, _step(files[0].shape, itemsize)))
