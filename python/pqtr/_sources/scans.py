"""The subjects' arrays, however they are held, with the subjects first and no copy."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import REAL_KINDS, as_array, by_name, floats, integer, refuse_masked
from . import blocks
from .blocks import Block, Reader
from .cluster import Cluster
from .geometry import PLAIN, Geometry, Mask
from .images import File, is_image, is_path, naming, open_files

SubjectAxis = int | str | None


@dataclass(eq=False, slots=True)
class Scans:
    """The core reads `data` in place if it can, and asks for blocks if it cannot."""

    size: int
    shape: tuple[int, ...]
    geometry: Geometry
    data: Block | None = None
    reader: Reader | None = None
    cluster: Cluster | None = None
    subjects: Any = None
    """The xarray coordinate of the subjects, if there is one."""
    fetched: int = 0
    """The subjects that have come in blocks, over all passes."""

    @property
    def mask(self) -> Mask | None:
        return self.geometry.mask

    def blocks(self) -> Iterator[Block]:
        reader = self.reader if self.data is None else blocks.from_memory(self.data, self.shape)
        assert reader is not None
        for block in reader.blocks(self.size):
            yield block
            self.fetched += len(block)
            del block


class _Stack(NamedTuple):
    """One array that holds all subjects, along an axis that is not yet known."""

    array: Any
    geometry: Geometry = PLAIN
    usual_axis: int | None = None
    """Where this kind of array always has its subjects."""
    name: str | None = None
    coords: Any = None


def training_scans(X: Any, subject_axis: SubjectAxis, count: int, mask: Any, labels: Any) -> Scans:
    """The subjects lie along the end whose length is `count`, the number of outcomes."""
    held = _hold(X if mask is None else _filled(X))
    if isinstance(held, list):
        scans = _from_list(held, subject_axis)
    else:
        if subject_axis is None and len(shape := held.array.shape) > 1:
            expected = f"a first or last axis of length len(y) = {count}"
            subject_axis = _only_end(held, (shape[0] == count, shape[-1] == count), expected)
        scans = _from_stack(held, subject_axis)
    if labels is not None:
        scans.geometry = scans.geometry.labelled(labels, scans.shape)
    if mask is not None:
        scans.geometry = _masked(scans.geometry, mask, scans.shape)
    return _on_cluster(scans)


def new_scans(X: Any, subject_axis: SubjectAxis, shape: tuple[int, ...], known: Geometry) -> Scans:
    """The subjects lie along the end that leaves `shape`. One bare array is one subject."""
    X = X if known.mask is None else _filled(X)
    held = _hold(by_name("X", X, known.keys[0] if known.keys and len(shape) == 1 else None))
    if isinstance(held, list):
        scans = _from_list(held, subject_axis)
    elif (found := tuple(held.array.shape)) == shape:
        scans = _from_stack(_Stack(_whole(held)[None]), 0)
        scans.geometry = held.geometry
    else:
        if subject_axis is None:
            expected = f"shape {shape} for each subject, as in the fit"
            subject_axis = _only_end(held, (found[1:] == shape, found[:-1] == shape), expected)
        scans = _from_stack(held, subject_axis)
    if scans.shape == shape:
        known.check(scans.geometry, "X", "the fit")
        scans.geometry = known
    return _on_cluster(scans)


def _hold(X: Any) -> _Stack | list[Any]:
    if isinstance(X, np.ndarray):
        is_list = X.ndim == 1 and (X.dtype.kind == "O" or _is_text(X))
        return list(X) if is_list else _Stack(X)
    if is_path(X) or is_image(X):
        file = File(X, "X")
        return _Stack(file.array, Geometry(space=file.space), -1 if file.space else None, file.name)
    if hasattr(X, "coords") and hasattr(X, "dims"):
        return _Stack(X.data if X.chunks else X.variable, _described(X), coords=X.coords)
    if hasattr(X, "chunks") or getattr(X, "is_proxy", False):
        if np.isnan(X.shape).any():
            raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first")
        return _Stack(X)
    if hasattr(X, "columns"):
        return _Stack(np.asarray(X), _described(X), 0)
    if hasattr(X, "__array__"):
        held = _hold(np.asarray(X))
        return held if isinstance(held, list) else held._replace(geometry=_described(X))
    if isinstance(X, Iterable) and not isinstance(X, bytes | Mapping | Set):
        return list(X)
    raise TypeError(f"X: expected an array or a list of arrays, got {type(X).__name__}")


def _filled(X: Any) -> Any:
    """A masked array with NaN in its masked cells, for a fit's own mask to hide."""
    if isinstance(X, list | tuple):
        return [_filled(item) if isinstance(item, np.ndarray) else item for item in X]
    if not (isinstance(X, np.ndarray) and np.any(getattr(X, "mask", False))):
        return X
    return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32), copy=False), np.nan)


def _is_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "UT"


def _described(array: Any) -> Geometry:
    """The labels of a data frame, a series or an xarray DataArray."""
    if hasattr(array, "dims"):
        keys = [array.indexes[dim].tolist() if dim in array.indexes else None for dim in array.dims]
        return Geometry(list(array.dims), keys)
    if hasattr(array, "axes"):
        return Geometry(None, [index.tolist() for index in array.axes])
    return Geometry(None, [None, list(array.columns)]) if hasattr(array, "columns") else PLAIN


def _whole(stack: _Stack) -> NDArray[Any]:
    if stack.name is None:
        return as_array("X", stack.array)
    with naming(stack.name):
        return np.asarray(stack.array)


def _only_end(stack: _Stack, ends: tuple[bool, bool], expected: str) -> int:
    shape = tuple(stack.array.shape)
    ends = (ends[0] and stack.usual_axis != -1, ends[1] and stack.usual_axis != 0)
    if all(ends):
        raise ValueError(
            f"X has shape {shape}, so its subjects could be on the first axis or the last; "
            "pass subject_axis=0 or subject_axis=-1"
        )
    if not any(ends):
        raise ValueError(f"X: expected {expected}, got shape {shape}")
    return 0 if ends[0] else -1


def _from_stack(stack: _Stack, subject_axis: SubjectAxis) -> Scans:
    array, geometry, _, name, coords = stack
    whole = tuple(array.shape)
    if len(whole) < 2:
        raise ValueError(
            f"X: expected an array for each subject, got shape {whole}; "
            "for one value each, pass X[:, None]"
        )
    if isinstance(subject_axis, str) and geometry.names:
        if subject_axis not in geometry.names:
            raise ValueError(
                f"subject_axis: expected one of {geometry.names}, got {subject_axis!r}"
            )
        subject_axis = geometry.names.index(subject_axis)
    axis = integer("subject_axis", subject_axis, -len(whole))
    if axis >= len(whole):
        raise ValueError(f"subject_axis: expected an axis of shape {whole}, got {axis}")
    axis %= len(whole)
    scans = Scans(whole[axis], whole[:axis] + whole[axis + 1 :], geometry.without_axis(axis))
    if geometry.names and geometry.names[axis] in coords:
        scans.subjects = coords[geometry.names[axis]]
    if hasattr(array, "rechunk"):
        scans.data = np.moveaxis(array, axis, 0)
    elif isinstance(array, np.ndarray) and not _is_streamed(array, axis):
        scans.data = blocks.real(np.moveaxis(array, axis, 0) if axis else array)
    else:
        scans.reader = blocks.from_slices(array, axis, scans.shape, name)
    return scans


def _is_streamed(array: NDArray[Any], axis: int) -> bool:
    """A pass sweeps its block more than once, so a large map of whole subjects is cut up."""
    is_large = isinstance(array, np.memmap) and array.nbytes > 8 * blocks.BLOCK_BYTES
    return is_large and abs(array.strides[axis]) == max(map(abs, array.strides))


def _from_list(items: list[Any], subject_axis: SubjectAxis) -> Scans:
    if subject_axis not in (None, 0):
        raise ValueError(f"subject_axis: expected None or 0 for a list, got {subject_axis!r}")
    if not items:
        raise ValueError("X: expected at least one subject, got none")
    # Sets of types and shapes keep a long list of plain arrays out of the loops below.
    plain, geometry = set(map(type, items)) == {np.ndarray}, PLAIN
    if not plain and any(is_path(item) or is_image(item) for item in items):
        files = open_files(items)
        space = next((file.space for file in files if file.space), None)
        return Scans(
            len(files), files[0].shape, Geometry(space=space), None, blocks.from_files(files)
        )
    if not plain or any(dtype.kind not in REAL_KINDS for dtype in {item.dtype for item in items}):
        geometry = _described(items[0])
        for subject, item in enumerate(items):
            if isinstance(item, np.ndarray):
                refuse_masked("X", item[None], subject)
            else:
                geometry.check(_described(item), f"subject {subject} of X", "subject 0")
        items = [blocks.real(as_array("X", item)) for item in items]
    return Scans(len(items), items[0].shape, geometry, items)


def _masked(geometry: Geometry, mask: Any, shape: tuple[int, ...]) -> Geometry:
    if is_path(mask) or is_image(mask):
        file = File(mask, "the mask")
        geometry.check(Geometry(space=file.space), file.name, "X")
        geometry, mask = replace(geometry, space=geometry.space or file.space), file.read()
    else:
        geometry.check(_described(mask), "the mask", "X")
    values = floats("mask", mask)
    if values.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(f"mask: expected one subject's shape, {shape}, got {values.shape}")
    # A scaled image holds its ones only to the rounding of its slope.
    if (odd := values[~(np.abs(values - values.round()) < 1e-3)]).size:
        raise ValueError(
            f"mask: expected True, False or whole numbers, got {odd[0]:g}; threshold it"
        )
    return replace(geometry, mask=values.reshape(shape).round() != 0)


def _on_cluster(scans: Scans) -> Scans:
    """Work that cannot run on the workers brings blocks of a Dask array here."""
    if hasattr(array := scans.data, "rechunk") and scans.size:
        scans.cluster = Cluster(array, scans.mask, _partition)
        scans.data, scans.reader = None, blocks.from_slices(array, 0, scans.shape, None)
    return scans


def _partition(chunk: NDArray[Any], mask: Mask | None) -> Scans:
    return Scans(len(chunk), chunk.shape[1:], Geometry(mask=mask), blocks.real(chunk))
