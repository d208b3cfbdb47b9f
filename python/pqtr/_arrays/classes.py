"""Outcomes that are names, such as diagnoses."""

from typing import Any

import numpy as np

from .._common.arguments import Floats, as_array, is_number, labels
from .._common.columns import Column, read_column
from .._records import Observations

MOST_CLASSES = 12


def coded(y: Any) -> tuple[Any, list[Any] | None]:
    """`y` with any names as their places in order, and those names."""
    if isinstance(y, Observations) or (column := _named_classes(y)) is None:
        return y, None
    return Observations(np.where(column.missing, np.nan, column.values), labelled=y), column.levels


def _named_classes(y: Any) -> Column | None:
    """None if `y` holds numbers."""
    if isinstance(y, str) or as_array("y", y).dtype.kind not in "OUST":
        return None
    column = read_column("y", y).without_unused_levels()
    if column.levels is None or all(map(is_number, column.levels)):
        return None
    column.check_levels("y")
    count = len(column.levels)
    if count > MOST_CLASSES or (count > 2 and column.kind != "ordered"):
        raise ValueError(
            f"y: expected numbers, two classes, or an ordered categorical column of up to "
            f"{MOST_CLASSES}, got {count} names; order them, or fit one against the others"
        )
    return column


def class_codes(y: Any, names: list[Any]) -> Floats:
    places = {name: place for place, name in enumerate(names)}
    entries = labels("y", y)
    if unknown := [entry for entry in entries if entry not in places]:
        raise ValueError(f"y: expected one of the classes {names}, got {unknown[0]!r}")
    return np.array([places[entry] for entry in entries], float)
