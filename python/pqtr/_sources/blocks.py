"""Subjects that are fetched a block at a time, each while the one before is being computed."""

import math
import mmap
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import REAL_KINDS, as_array, floats
from . import formats
from .formats import Opened, Scratch, is_path, naming, open_file
from .subjects import check_alike, in_memory, read_subject

Block = NDArray[Any] | list[NDArray[Any]]

BLOCK_BYTES = 1 << 27
_CONVERTED_CELLS = 1 << 19
_LEAST_THREADED = 1 << 17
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


def selected(reader: Reader, subjects: list[int]) -> Reader:
    """Some of its subjects, by their rising places."""

    def read(part: slice) -> Block:
        wanted = subjects[part]
        # Runs that lie within one of the reader's own blocks.
        runs = [list(run) for _, run in groupby(wanted, lambda subject: subject // reader.step)]
        blocks = [reader.read(slice(run[0], run[-1] + 1)) for run in runs]
        return usable(
            [block[at - run[0]] for run, block in zip(runs, blocks, strict=True) for at in run]
        )

    return Reader(read, reader.step)


def real(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in REAL_KINDS:
        return floats("X", array)
    return array if type(array) is np.ndarray else as_array("X", array)


def _converted(block: Block) -> Block:
    """Aligned floats in the machine's byte order."""
    if isinstance(block, list):
        return [array.astype(np.float64) for array in block]
    return block.astype(np.float32 if np.can_cast(block.dtype, np.float32) else np.float64)


def usable(block: Block) -> Block:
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
    is_scaled = (getattr(array, "slope", 1), getattr(array, "inter", 0)) != (1, 0)
    step = _step(shape, 8 if is_scaled or array.dtype not in _IN_PLACE else array.dtype.itemsize)
    # Whole chunks are decompressed only once.
    chunk = (getattr(array, "chunks", None) or array.shape)[axis]
    if isinstance(chunk, int) and 0 < chunk <= 2 * step:
        step = max(chunk, step - step % chunk)

    def read(part: slice) -> Block:
        with nullcontext() if name is None else naming(name):
            values = in_memory(array[(*[slice(None)] * axis, part)])
        return usable(real(np.moveaxis(values, axis, 0)))

    return Reader(read, step)


def from_subjects(items: list[Any], first: Opened, place: int, n_jobs: int | None) -> Reader:
    """`first` is the subject at `place`, which has been read, and which the others must be like."""

    items = list(items)

    def read_one(subject: int) -> NDArray[Any]:
        item, name = items[subject], f"subject {subject}"
        if subject != place and first.is_plain and is_path(item):
            item = open_file(item, name)
            # Later passes are spared its header.
            if item.is_plain and hasattr(item.array, "file_like"):
                items[subject] = item
        own = first if subject == place else read_subject(item, name)
        check_alike(first, own)
        return real(own.array)

    def read(part: slice) -> Block:
        from concurrent.futures import ThreadPoolExecutor

        subjects = range(len(items))[part]
        # Decompression releases the GIL, but parsing small files only competes for it.
        if first.array.nbytes < _LEAST_THREADED:
            return usable(list(map(read_one, subjects)))
        with ThreadPoolExecutor(n_jobs if n_jobs and n_jobs > 0 else os.cpu_count()) as pool:
            return usable(list(pool.map(read_one, subjects)))

    return Reader(read, _step(first.array.shape, first.array.itemsize))


def kept(reader: Reader) -> Reader:
    """Reads each block once. What does not fit in memory goes to a temporary file."""
    held: dict[int, Block] = {}
    places: dict[int, int] = {}
    lock, spill, room = threading.Lock(), Scratch(1), formats.KEPT_BYTES

    def read(part: slice) -> Block:
        nonlocal room
        with lock:
            if part.start in held:
                return held[part.start]
            if part.start in places:
                spill.seek(places[part.start])
                found: Block = pickle.load(spill)
                return found
            block = reader.read(part)
            if (room := room - sum(array.nbytes for array in block)) >= 0:
                held[part.start] = block
            else:
                places[part.start] = spill.seek(0, os.SEEK_END)
                pickle.dump(block, spill, pickle.HIGHEST_PROTOCOL)
            return block

    return Reader(read, reader.step)
