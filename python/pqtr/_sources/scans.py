"""The subjects' arrays, however they are held, with the subjects first and no copy."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import (
    REAL_KINDS,
    Floats,
    as_array,
    by_name,
    integer,
    refuse_masked,
)
from . import blocks
from .blocks import Block, Reader
from .cluster import Cluster
from .formats import KEPT_BYTES, is_file, is_path, naming, open_file
from .geometry import PLAIN, Geometry, Mask, described
from .masks import masked
from .meshes import brain_parts
from .subjects import (
    columns_of_files,
    has_files,
    in_memory,
    is_lazy,
    names_file,
    nesting,
    read_subject,
)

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
    fill: Floats | None = None
    """What the missing cells take, if there may be any."""
    kept: list[int] | None = None
    """Each subject's place among those that were given, if some were left out."""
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


class Arrays(NamedTuple):
    """`X`, and the arguments that say how to read it."""

    X: Any
    subject_axis: SubjectAxis
    mask: Any
    labels: Any
    mesh: Any
    missing: str


class _Stack(NamedTuple):
    """One array that holds all subjects, along an axis that is not yet known."""

    array: Any
    geometry: Geometry = PLAIN
    usual_axis: int | None = None
    """Where this kind of array always has its subjects."""
    name: str | None = None
    coords: Any = None


def training_scans(arrays: Arrays, count: int, kept: list[int] | None, n_jobs: int | None) -> Scans:
    """The subjects lie along the end whose length is `count`, the number of outcomes."""
    X, subject_axis, mask, labels, mesh, missing = arrays
    held = _hold(X if mask is None and missing == "error" else _unmasked(X))
    if isinstance(held, list):
        _check_count(len(held), count, kept)
        held = held if kept is None else [held[subject] for subject in kept]
        scans, X = _from_list(held, subject_axis, n_jobs, keep=True), held[0]
    else:
        if subject_axis is None and len(shape := held.array.shape) > 1:
            expected = f"a first or last axis of length len(y) = {count}"
            subject_axis = _only_end(held, (shape[0] == count, shape[-1] == count), expected)
        scans = _from_stack(held, subject_axis)
        _check_count(scans.size, count, kept)
        scans = scans if kept is None else _only(scans, kept)
    scans.kept = kept
    if labels is not None:
        scans.geometry = scans.geometry.labelled(labels, scans.shape)
    if mask is not None:
        scans.geometry = masked(scans.geometry, mask, scans.shape)
    if mesh is None and (origin := scans.geometry.origin) and origin.kind == "nilearn":
        mesh = getattr(X, "mesh", getattr(mask, "mesh", None))
    if parts := brain_parts(mesh, scans.geometry, scans.shape):
        scans.geometry = replace(scans.geometry, parts=parts)
    return _on_cluster(scans)


def _check_count(found: int, count: int, kept: list[int] | None) -> None:
    if kept is not None and found != count:
        raise ValueError(f"y: expected an entry for each of {found} subjects, got {count}")


def _only(scans: Scans, kept: list[int]) -> Scans:
    if scans.reader is not None:
        return replace(scans, size=len(kept), reader=blocks.selected(scans.reader, kept))
    data: Any = scans.data
    return replace(
        scans,
        size=len(kept),
        data=data[kept] if hasattr(data, "rechunk") else [data[at] for at in kept],
    )


def new_scans(X: Any, subject_axis: SubjectAxis, shape: tuple[int, ...], known: Geometry) -> Scans:
    """The subjects lie along the end that leaves `shape`. One bare array is one subject."""
    X = X if known.mask is None and known.fill is None else _unmasked(X)
    if (
        has_files(X)
        and not is_file(X)
        and (origin := known.origin)
        and nesting(X) == origin.nesting
    ):
        X = [X]
    held = _hold(by_name("X", X, known.keys[0] if known.keys and len(shape) == 1 else None))
    if isinstance(held, list):
        scans = _from_list(held, subject_axis, None, keep=False)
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
        scans.geometry, scans.fill = known, known.fill
    return _on_cluster(scans)


def _hold(X: Any) -> _Stack | list[Any]:
    if isinstance(X, np.ndarray):
        if X.size and X.dtype.kind in "OUT" and names_file(X.flat[0]):
            return list(X.tolist())
        return list(X) if X.ndim == 1 and X.dtype.kind in "OUT" else _Stack(X)
    if is_file(X):
        array, geometry, name, _ = open_file(X, "X")
        kind = geometry.origin.kind if geometry.origin else None
        return _Stack(array, geometry, None if kind is None else 0 if "cifti" in kind else -1, name)
    if files := columns_of_files(X):
        return [dict(zip(files, row, strict=True)) for row in zip(*files.values(), strict=True)]
    if hasattr(X, "coords") and hasattr(X, "dims"):
        return _Stack(X.data if X.chunks else X.variable, described(X), coords=X.coords)
    if is_lazy(X):
        if np.isnan(X.shape).any():
            raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first")
        return _Stack(X.tocsr() if hasattr(X, "tocsr") and X.ndim == 2 else X)
    if hasattr(X, "columns"):
        return _Stack(np.asarray(X), described(X), 0)
    if hasattr(X, "__array__"):
        held = _hold(np.asarray(X))
        return held if isinstance(held, list) else held._replace(geometry=described(X))
    if isinstance(X, Iterable) and not isinstance(X, bytes | Mapping | Set):
        return list(X)
    raise TypeError(f"X: expected an array or a list of arrays, got {type(X).__name__}")


def _unmasked(X: Any) -> Any:
    """With NaN in any masked cell, for a fit's own mask to hide or its means to fill."""
    if isinstance(X, list | tuple):
        return [_unmasked(item) if isinstance(item, np.ndarray) else item for item in X]
    return in_memory(X) if isinstance(X, np.ndarray) and np.ma.is_masked(X) else X


def _whole(stack: _Stack) -> NDArray[Any]:
    if stack.name is None:
        return in_memory(stack.array) if is_lazy(stack.array) else as_array("X", stack.array)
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


def _from_list(
    items: list[Any], subject_axis: SubjectAxis, n_jobs: int | None, keep: bool
) -> Scans:
    if subject_axis not in (None, 0):
        raise ValueError(f"subject_axis: expected None or 0 for a list, got {subject_axis!r}")
    if not items:
        raise ValueError("X: expected at least one subject, got none")
    # Sets of types and shapes keep a long list of plain arrays out of the loops below.
    plain, geometry = set(map(type, items)) == {np.ndarray}, PLAIN
    if not plain and (any(map(has_files, items)) or all(map(is_lazy, items))):
        # A .npy file says nothing of its cells, so the others are compared with one that does.
        place = (
            next((at for at, one in enumerate(items) if not str(one).endswith(".npy")), 0)
            if is_path(items[0])
            else 0
        )
        first = read_subject(items[place], f"subject {place}")
        reader = blocks.from_subjects(items, first, place, n_jobs)
        # A temporary file would be no quicker to read than plain files are.
        if keep and not (first.is_plain and len(items) * first.array.nbytes > KEPT_BYTES):
            reader = blocks.kept(reader)
        return Scans(len(items), first.array.shape, first.geometry, None, reader)
    if not plain or any(dtype.kind not in REAL_KINDS for dtype in {item.dtype for item in items}):
        geometry = described(items[0])
        for subject, item in enumerate(items):
            if isinstance(item, np.ndarray):
                refuse_masked("X", item[None], subject)
            else:
                geometry.check(described(item), f"subject {subject} of X", "subject 0")
        items = [blocks.real(as_array("X", item)) for item in items]
    return Scans(len(items), items[0].shape, geometry, items)


def _on_cluster(scans: Scans) -> Scans:
    """Work that cannot run on the workers brings blocks of a Dask array here."""
    if hasattr(array := scans.data, "rechunk") and scans.size:
        scans.cluster = cluster = Cluster(array, scans.mask, _partition)
        step = blocks.from_slices(array, 0, scans.shape, None).step
        scans.data, scans.reader = (
            None,
            Reader(lambda part: blocks.usable(blocks.real(in_memory(cluster.fetch(part)))), step),
        )
    return scans


def _partition(chunk: NDArray[Any], mask: Mask | None) -> Scans:
    return Scans(len(chunk), chunk.shape[1:], Geometry(mask=mask), blocks.real(in_memory(chunk)))
