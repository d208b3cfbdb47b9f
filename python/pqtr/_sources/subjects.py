"""One subject's array, from a file or from several, or from an array that is not yet in memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .formats import Opened, is_file, naming, open_file
from .geometry import PLAIN, Geometry


def is_lazy(item: Any) -> bool:
    """Whether it is an array that must be fetched or unpacked."""
    return any(
        hasattr(item, name) for name in ("chunks", "chunking", "toarray", "is_proxy")
    ) and not hasattr(item, "indexes")


def has_files(item: Any) -> bool:
    if isinstance(item, Mapping):
        item = list(item.values())
    return has_files(item[0]) if isinstance(item, list | tuple) and item else is_file(item)


def in_memory(array: Any) -> NDArray[Any]:
    """With NaN in any masked cell."""
    if hasattr(array, "toarray"):
        array = array.toarray()
    elif hasattr(array, "rechunk"):
        array = array.compute()
    found = np.asanyarray(array[...] if hasattr(array, "chunking") else array)
    if np.ma.is_masked(found):
        return np.ma.filled(found.astype(np.result_type(found.dtype, np.float32)), np.nan)
    return np.asarray(found)


def read_subject(item: Any, name: str) -> Opened:
    """Several files, such as two hemispheres or some modalities, lie along a new last axis."""
    if is_file(item):
        found = open_file(item, name)
        with naming(found.name):
            return found._replace(array=np.asarray(found.array))
    if is_lazy(item):
        return Opened(in_memory(item), PLAIN, name, True)
    if not has_files(item):
        raise TypeError(f"X: expected a path or an image as {name}, got {item!r:.60}")
    keys = list(item) if isinstance(item, Mapping) else None
    first, *others = files = [
        read_subject(one, name) for one in (map(item.get, keys) if keys else item)
    ]
    geometry, origin = first.geometry, first.geometry.origin
    for other in others:
        # A left and a right file are meant to cover different structures.
        check_alike(first._replace(geometry=replace(geometry, origin=None)), other)
    if origin is not None:
        headers = [header for file in files for header in (file.geometry.origin or origin).headers]
        origin = replace(origin, headers=headers, nesting=origin.nesting + 1)
    all_keys = [*(geometry.keys or [None] * first.array.ndim), keys]
    stacked = np.moveaxis(np.stack([file.array for file in files]), 0, -1)
    stacked_geometry = Geometry(None, all_keys, space=geometry.space, origin=origin)
    return Opened(stacked, stacked_geometry, first.name, first.is_plain)


def check_alike(first: Opened, other: Opened) -> None:
    if other.array.shape != first.array.shape or not other.array.size:
        raise ValueError(
            f"{other.name} has shape {other.array.shape}, but {first.name} has {first.array.shape}"
        )
    first.geometry.check(other.geometry, other.name, first.name)
