"""Scalars, vectors and labels as users pass them, in the forms that the core takes."""

import numbers
import operator
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._records import Floats as Floats

T = TypeVar("T")

REAL_KINDS = "biuf"
_FLOAT = np.dtype(np.float64)


def real(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.float32 | np.float16):
        # The shortest decimal is what was typed; widened bits would move 0.1 past a rank.
        return float(str(value))
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError(f"{name}: expected a number, got {value!r}")
    return float(value)


def probability(name: str, value: Any) -> float:
    if not 0 < (number := real(name, value)) < 1:
        raise ValueError(f"{name}: expected a value strictly between 0 and 1, got {value}")
    return number


def integer(name: str, value: Any, least: int = 0) -> int:
    if type(value) is not int:
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        indexable = hasattr(value, "__index__") and not isinstance(value, bool)
        if not (whole or (indexable and np.ndim(value) == 0)):
            raise TypeError(f"{name}: expected an integer, got {value!r}")
        value = int(value) if whole else operator.index(value)
    if not least <= value < 2**63:
        raise ValueError(f"{name}: expected an integer from {least} to 2**63 - 1, got {value}")
    return int(value)


def choice(name: str, value: Any, options: Mapping[str, T]) -> T:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}: expected one of {', '.join(map(repr, options))}, got {value!r}")
    return options[value]


def thread_count(n_jobs: Any) -> int | None:
    return None if n_jobs is None else integer("n_jobs", n_jobs, -1024)


def is_several(value: Any) -> bool:
    """Whether a value is a collection, and not one number or one text."""
    if type(value) in (float, int):
        return False
    return (
        hasattr(value, "__iter__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def is_missing(value: Any) -> bool:
    try:
        return (
            value is None or bool(value != value) or (isinstance(value, str) and not value.strip())
        )
    except TypeError:  # pandas' NA has no truth value
        return True


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal | np.bool_)


def refuse_masked(name: str, values: Any, first_subject: int = 0) -> None:
    """`values` has its subjects on the first axis."""
    mask = getattr(values, "mask", None) if isinstance(values, np.ndarray) else None
    if mask is not None and mask.any():
        subject, *cell = map(int, np.unravel_index(mask.argmax(), mask.shape or (1,)))
        place = f" at cell ({', '.join(map(str, cell))})" if cell else ""
        raise ValueError(
            f"{name} is masked for subject {first_subject + subject}{place}; "
            + ("give the fit a mask, " if len(cell) > 1 else "")
            + "fill it in or leave the subject out"
        )


def as_array(name: str, values: Any) -> NDArray[Any]:
    refuse_masked(name, values)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name}: expected rows of equal length, but {error}") from None


def floats(name: str, values: Any) -> Floats:
    """Real numbers as aligned float64, with NaN for a missing entry."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.aligned:
        return values
    array = as_array(name, values)
    if array.dtype.kind == "O":
        for value in array.flat:
            if not (is_number(value) or is_missing(value)):
                raise TypeError(f"{name}: expected real numbers, got {value!r:.60}")
        entries = [np.nan if is_missing(value) else float(value) for value in array.flat]
        return np.array(entries).reshape(array.shape)
    if array.dtype.kind not in REAL_KINDS:
        raise TypeError(f"{name}: expected real numbers, got {describe_type(array.dtype)}")
    return np.require(array, _FLOAT, "A")


def describe_type(dtype: np.dtype[Any]) -> str:
    return "text" if dtype.kind in "SUT" else f"values of type {dtype}"


def flatten(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A vector, which may come as one row or one column."""
    if array.ndim == 2 and 1 in array.shape:
        return array.reshape(-1)
    if array.ndim != 1:
        raise ValueError(f"{name}: expected one value for each subject, got shape {array.shape}")
    return array


def _refuse_name(name: str, values: Any) -> None:
    """Only a call that takes a formula has a table to look a column up in."""
    if isinstance(values, str):
        raise TypeError(
            f"{name}: expected a value for each subject, such as table[{values!r}], got text"
        )


def vector(name: str, values: Any) -> Floats:
    _refuse_name(name, values)
    return flatten(name, floats(name, values))


def labels(name: str, values: Any) -> list[Any]:
    """One label for each subject, none missing."""
    _refuse_name(name, values)
    if isinstance(values, list | tuple):
        values = np.array(values, dtype=object)  # or a NaN among text would become "nan"
    entries: list[Any] = flatten(name, as_array(name, values)).tolist()
    for subject, entry in enumerate(entries):
        if is_several(entry) and not isinstance(entry, tuple | bytes):
            raise TypeError(f"{name}: expected one label for each subject, got {entry!r:.60}")
        if is_missing(entry):
            raise ValueError(f"{name} is missing for subject {subject}")
    return entries


def sorted_levels(entries: list[Any]) -> list[Any]:
    return sorted(
        set(entries), key=lambda level: (0, level) if is_number(level) else (1, str(level))
    )


def label_codes(name: str, values: Any) -> list[int] | None:
    if values is None:
        return None
    entries = labels(name, values)
    codes = {level: code for code, level in enumerate(sorted_levels(entries))}
    return [codes[entry] for entry in entries]


def check_same_index(**inputs: Any) -> None:
    """Subjects are paired by position, so labelled inputs that say otherwise are refused."""
    indexed = []
    for name, given in inputs.items():
        is_several_columns = isinstance(given, dict) or hasattr(given, "data_vars")
        for own, column in (
            ((f"{name}[{k!r}]", v) for k, v in given.items())
            if is_several_columns
            else [(name, given)]
        ):
            if hasattr(column, "iloc"):
                indexed.append((own, column.index, True))
            elif (
                hasattr(column, "indexes")
                and column.ndim
                and (name != "X" or column.ndim == 1)
                and column.dims[0] in column.indexes
            ):
                indexed.append((own, column.indexes[column.dims[0]], False))
    for place, (first, expected, is_pandas) in enumerate(indexed):
        for name, index, also in indexed[place + 1 :]:
            if len(index) != len(expected) or index.equals(expected):
                continue
            # Subject codes in xarray say nothing about a table whose rows are only numbered.
            if (
                is_pandas == also
                or set(index) == set(expected)
                or (index.dtype.kind not in "iu" and not set(index).isdisjoint(expected))
            ):
                raise ValueError(
                    f"{first} and {name} have different indexes; put them in the same order, "
                    "or pass .to_numpy() to pair them by position"
                )


def same_labels(first: list[Any], second: list[Any]) -> bool:
    def agree(a: Any, b: Any) -> bool:
        return is_missing(a) and is_missing(b) if is_missing(a) or is_missing(b) else bool(a == b)

    return first is second or (len(first) == len(second) and all(map(agree, first, second)))


def by_name(name: str, data: Any, wanted: list[Any] | None) -> Any:
    """A table's `wanted` columns, in that order. Anything else is returned as it is."""
    if wanted is None or not hasattr(data, "columns") or same_labels(list(data.columns), wanted):
        return data
    if absent := set(wanted) - set(data.columns):
        lacking = ", ".join(sorted(map(str, absent)))
        raise ValueError(f"{name}: expected the columns of the fit, but it lacks {lacking}")
    return data[wanted]
