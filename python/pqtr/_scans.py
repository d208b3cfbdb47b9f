"""The subjects' arrays, however they are held, with the subjects first and no copy."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arguments import REAL_KINDS, as_array, floats, integer, refuse_masked

_BLOCK_CELLS = 1 << 20


class Scans(NamedTuple):
    """The core reads `data` in place if it can, and asks for blocks if it cannot."""

    data: NDArray[Any] | list[NDArray[Any]]
    shape: tuple[int, ...]

    def block(self, start: int) -> NDArray[Any] | list[NDArray[Any]]:
        """Some subjects from `start` on, as aligned floats in the machine's byte order."""
        part = self.data[start : start + max(4, _BLOCK_CELLS // math.prod(self.shape))]
        if isinstance(part, list):
            return [array.astype(np.float64) for array in part]
        return part.astype(np.float32 if np.can_cast(part.dtype, np.float32) else np.float64)


def training_scans(X: Any, subject_axis: int | None, count: int) -> Scans:
    """The subjects lie along the end whose length is `count`, the number of outcomes."""
    held = _hold(X)
    if isinstance(held, list):
        return _from_list(held, subject_axis)
    if subject_axis is None and held.ndim > 1:
        ends = (held.shape[0] == count, held.shape[-1] == count and not hasattr(X, "columns"))
        subject_axis = _only_end(held, ends, f"a first or last axis of length len(y) = {count}")
    return _from_array(held, subject_axis)


def new_scans(X: Any, subject_axis: int | None, shape: tuple[int, ...]) -> Scans:
    """The subjects lie along the end that leaves `shape`. One bare array is one subject."""
    held = _hold(X)
    if isinstance(held, list):
        return _from_list(held, subject_axis)
    if held.shape == shape:
        return _from_array(held[None], 0)
    if subject_axis is None:
        ends = (held.shape[1:] == shape, held.shape[:-1] == shape and not hasattr(X, "columns"))
        subject_axis = _only_end(held, ends, f"shape {shape} for each subject, as in the fit")
    return _from_array(held, subject_axis)


def _hold(X: Any) -> NDArray[Any] | list[Any]:
    if isinstance(X, np.ndarray):
        array = X
    elif hasattr(X, "__array__"):
        array = np.asarray(X)
    elif isinstance(X, Iterable) and not isinstance(X, str | bytes | Mapping | Set):
        return list(X)
    else:
        raise TypeError(f"X: expected an array or a list of arrays, got {type(X).__name__}")
    return list(array) if array.dtype.kind == "O" and array.ndim == 1 else array


def _only_end(array: NDArray[Any], ends: tuple[bool, bool], expected: str) -> int:
    if all(ends):
        raise ValueError(
            f"X has shape {array.shape}, so its subjects could be on the first axis or the last; "
            "pass subject_axis=0 or subject_axis=-1"
        )
    if not any(ends):
        raise ValueError(f"X: expected {expected}, got shape {array.shape}")
    return 0 if ends[0] else -1


def _from_array(array: NDArray[Any], subject_axis: int | None) -> Scans:
    if array.ndim < 2:
        raise ValueError(
            f"X: expected an array for each subject, got shape {array.shape}; "
            "for one value each, pass X[:, None]"
        )
    axis = integer("subject_axis", subject_axis, -array.ndim)
    if axis >= array.ndim:
        raise ValueError(f"subject_axis: expected an axis of shape {array.shape}, got {axis}")
    array = _real(np.moveaxis(array, axis, 0) if axis else array)
    return Scans(array, array.shape[1:])


def _from_list(items: list[Any], subject_axis: int | None) -> Scans:
    if subject_axis not in (None, 0):
        raise ValueError(f"subject_axis: expected None or 0 for a list, got {subject_axis!r}")
    if not items:
        raise ValueError("X: expected at least one subject, got none")
    # Sets of types and shapes keep a long list of plain arrays out of the loops below.
    plain = set(map(type, items)) == {np.ndarray}
    if not plain or any(dtype.kind not in REAL_KINDS for dtype in {item.dtype for item in items}):
        for subject, item in enumerate(items):
            if isinstance(item, np.ndarray):
                refuse_masked("X", item[None], subject)
        items = [_real(as_array("X", item)) for item in items]
    return Scans(items, items[0].shape)


def _real(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in REAL_KINDS:
        return floats("X", array)
    return array if type(array) is np.ndarray else as_array("X", array)
