"""Data frames as formulas need them: named columns of plain numbers or of factors."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats, check_same_index, is_missing, vector
from .._common.covariates import levels_of
from .._common.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Levels = dict[str, list[Any] | None]
"""For each column, the levels of a factor, or None for numbers."""

QUOTED = re.compile(r"`([^`]*)`")


def as_frame(name: str, data: Any) -> DataFrame:
    import pandas as pd

    if isinstance(data, pd.Series) and name == "newdata":
        data = data.to_dict()
    if isinstance(data, Mapping):
        check_same_index(**{name: data})
        one_row = all(np.isscalar(value) for value in data.values())
        data = pd.DataFrame([data] if one_row else dict(data))
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    elif hasattr(data, "get_columns"):  # Polars, whose own conversion needs PyArrow
        data = pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"{name}: expected a data frame or a dict of columns, got {type(data).__name__}"
        )
    if not data.columns.is_unique:
        raise ValueError(
            f"{name} has more than one column named {data.columns[data.columns.duplicated()][0]}"
        )
    return data if all(isinstance(column, str) for column in data) else data.rename(columns=str)


def _from_polars(column: Any) -> Any:
    import pandas as pd

    if str(column.dtype).startswith("Enum"):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list())
    return column.to_numpy()


def columns_in(expression: str, frame: DataFrame) -> list[str]:
    """The columns that a Python expression reads, by their bare or their quoted names."""
    if expression in frame:
        return [expression]
    try:
        nodes = list(ast.walk(ast.parse(QUOTED.sub("0", expression), mode="eval")))
    except SyntaxError:  # a name with spaces that is no column; evaluating it will say so
        return []
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    found = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    found += [*QUOTED.findall(expression), *re.findall(r"""\bQ\(["'](.*?)["']\)""", expression)]
    return [name for name in found if name in frame]


def is_plain(column: Any) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def missing_in(column: Any) -> NDArray[np.bool_]:
    """Blank text counts as missing."""
    missing = np.asarray(column.isna())
    if is_plain(column):
        return missing
    return np.asarray(missing | column.isin(list(filter(is_missing, column.dropna().unique()))))


def require(frame: DataFrame, columns: Iterable[str]) -> None:
    for name in columns:
        if name not in frame:
            raise ValueError(f"newdata: expected a column named {name}")
        if (missing := missing_in(frame[name])).any():
            raise ValueError(
                f"newdata: {name} is missing for row {frame.index[int(missing.argmax())]}"
            )


def find_levels(frame: DataFrame, columns: Iterable[str]) -> Levels:
    return {
        name: None
        if is_plain(frame[name])
        else levels_of(f"column {name!r}", frame[name].drop_duplicates())
        for name in columns
    }


def coded(frame: DataFrame, levels: Levels, formula: str) -> DataFrame:
    """The frame with each of these columns as the factor of its levels, or as wide numbers."""
    import pandas as pd

    changed: dict[str, Any] = {}
    for name, known in levels.items():
        column = frame[name]
        if known is not None:
            codes = pd.Index(known, dtype=object).get_indexer(pd.Index(column, dtype=object))
            if (codes < 0).any():
                row = int(codes.argmin())
                found = f"{column.iloc[row : row + 1].tolist()[0]!r} for row {frame.index[row]}"
                raise ValueError(f"newdata: {name} is {found}, a level that the fit never saw")
            changed[name] = pd.Categorical.from_codes(codes, pd.Index(known))
        # Codes that name the levels of C(...) stay whole numbers.
        elif column.dtype.kind in "iu" and re.search(
            rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula
        ):
            changed[name] = column.to_numpy(np.int64)
        elif column.dtype != np.float64:
            changed[name] = widened(f"column {name!r}", column)
    return frame.assign(**changed) if changed else frame


def widened(name: str, column: Any) -> NDArray[Any]:
    """Narrow integers would overflow in a product or a power. Booleans stay, for ~, & and |."""
    return column.to_numpy(bool) if column.dtype.kind == "b" else vector(name, column)


def per_row(name: str, given: Any, frame: DataFrame) -> Floats | None:
    """A column's name, or a value for each row."""
    if given is None:
        return None
    if isinstance(given, str) and given not in frame:
        raise ValueError(f"{name}: expected a column of the data, got {given!r}")
    values = vector(name, frame[given] if isinstance(given, str) else given)
    if len(values) != len(frame):
        raise ValueError(
            f"{name}: expected a value for each of {len(frame)} rows, got {len(values)}"
        )
    return values


@contextmanager
def naming_rows(frame: DataFrame) -> Iterator[None]:
    """The core counts the rows that it was given; the user knows them by their labels."""
    try:
        yield
    except InputError as error:
        # An error with a note is the user's own, from their quantile function.
        if error.subject is not None and not hasattr(error, "__notes__"):
            error._reword(f" for row {frame.index[error.subject]}")
        raise
