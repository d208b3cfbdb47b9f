"""One subject's array, from a file or from several, or from an array that is not yet in memory."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import is_missing, is_several
from .._common.columns import is_plain_number
from .formats import Opened, is_file, open_file
from .geometry import PLAIN, Geometry

# A column holds files if one of its first entries does, since some may be missing.
_LOOKED_AT = 100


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
    if isinstance(item, Opened):
        return item.read()
    if is_file(item):
        return open_file(item, name).read()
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


def nesting(files: Any) -> int:
    if is_file(files):
        return 0
    return 1 + nesting(next(iter(files.values() if isinstance(files, Mapping) else files)))


def names_file(entry: Any) -> bool:
    """A number that was typed as text names none."""
    return has_files(entry) and not (isinstance(entry, str) and is_plain_number(entry))


def columns_of_files(X: Any) -> dict[Any, list[Any]]:
    """Those of a table or a dict with a column for each of a subject's files, or else none."""
    if not (isinstance(X, Mapping) or hasattr(X, "columns")):
        return {}
    names = list(getattr(X, "columns", X))
    if len(set(names)) < len(names) or not all(
        is_several(X[name]) and any(map(names_file, islice(X[name], _LOOKED_AT))) for name in names
    ):
        return {}
    columns = {name: list(X[name]) for name in names}
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError(f"X: expected equally many files under each of {names}")
    return columns


def absent_files(X: Any) -> list[bool] | None:
    """For a list or a table of files, whether each subject lacks one."""
    if columns := columns_of_files(X):
        return [any(map(_is_absent, row)) for row in zip(*columns.values(), strict=True)]
    if (isinstance(X, list | tuple) or hasattr(X, "to_list")) and any(
        map(has_files, islice(X, _LOOKED_AT))
    ):
        return list(map(_is_absent, X))
    return None


def _is_absent(item: Any) -> bool:
    return not has_files(item) and not is_several(item) and is_missing(item)
