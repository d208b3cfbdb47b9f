"""A formula and a data frame, as a design matrix and what was observed of each row."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arguments import Floats, check_same_index, vector
from ._covariates import levels_of

if TYPE_CHECKING:
    from pandas import DataFrame

Names = Mapping[str, Any]

_QUOTED = re.compile(r"`([^`]*)`")
_ALL_OTHERS = re.compile(r"(?<![^\s+(])\.(?![^\s+\-)])")
_UNSUPPORTED = re.compile(r"\b(strata|cluster|offset|tt)\(")


class Observations(NamedTuple):
    """What was observed of each row, as the core reads it."""

    y: Floats
    event: NDArray[np.bool_] | None = None
    entry: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None


def Surv(*columns: Any) -> Observations:
    """A formula's left side: ``Surv(time, event)``, or ``Surv(entry, time, event)``.

    `event` is 1 or True where the time was observed, and 0 or False where it is right-censored.
    `entry` is the time that a subject had to outlive to be in the data.
    """
    if len(columns) not in (2, 3):
        raise ValueError(
            f"Surv: expected (time, event) or (entry, time, event), got {len(columns)} arguments"
        )
    event = vector("event", columns[-1])
    if (odd := event[(event != 0) & (event != 1)]).size:
        raise ValueError(
            f"event: expected 0 (censored) or 1, got {odd[0]:g}; "
            f"write a condition, as in Surv(time, status == {event.max():g})"
        )
    entry = vector("entry", columns[0]).copy() if len(columns) == 3 else None
    return Observations(vector("y", columns[-2]).copy(), event == 1, entry)


def caller_names(depth: int) -> Names:
    """The variables that a formula may use besides columns: those of the code `depth` calls up."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals, {"np": np})


def as_frame(name: str, data: Any) -> DataFrame:
    import pandas as pd

    if isinstance(data, Mapping):
        columns = {key: [value] if np.isscalar(value) else value for key, value in data.items()}
        data = pd.DataFrame(columns)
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
    return data


def _from_polars(column: Any) -> Any:
    import pandas as pd

    if str(column.dtype).startswith("Enum"):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list())
    return column.to_numpy()


@dataclass(frozen=True)
class Terms:
    """How a formula read the data of a fit, so that it reads new data alike."""

    formula: str
    response: str
    response_columns: list[str]
    spec: Any
    """formulaic's record of the factors' levels and of stateful transforms."""
    columns: list[str]
    """The columns of the data that the right side uses."""
    names: list[str]
    """The columns of the design that the model uses."""

    def design(self, frame: DataFrame, names: Names) -> Floats:
        from formulaic.errors import DataMismatchWarning

        _require(frame, self.columns)
        with _formula_errors(), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                matrix = self.spec.get_model_matrix(_plain(frame, self.columns), context=names)
            except DataMismatchWarning as warning:
                raise ValueError(
                    f"newdata holds a level that the fit never saw. {warning}"
                ) from None
        return _finite(matrix, self.names, frame)

    def observations(self, frame: DataFrame, names: Names) -> Observations:
        _require(frame, self.response_columns)
        return _observe(self.response, frame, names)


class Study(NamedTuple):
    """The rows of a fit."""

    terms: Terms
    frame: DataFrame
    design: Floats
    rows: Observations
    left_out: dict[str, int]


def read(
    formula: str, data: Any, names: Names, *, weights: Any, offset: Any, intercept: bool = True
) -> Study:
    """Leaves out the rows with a missing value or a weight of 0. Without `intercept`, factors are
    still coded as if there were one."""
    from formulaic import Formula

    if not isinstance(formula, str) or formula.count("~") != 1 or not formula.split("~")[0].strip():
        raise ValueError(f"formula: expected text such as 'y ~ age + site', got {formula!r}")
    if term := _UNSUPPORTED.search(formula):
        raise ValueError(f"formula: {term[1]}() terms are not supported")
    frame = as_frame("data", data)
    check_same_index(data=frame, weights=weights, offset=offset)
    response, right = (side.strip() for side in formula.split("~"))
    with _formula_errors():
        response_columns = _columns_in(response, frame)
        extras = [name for name in (weights, offset) if isinstance(name, str)]
        others = (f"`{name}`" for name in frame if name not in response_columns + extras)
        parsed: Any = Formula(_ALL_OTHERS.sub(lambda _: f"({' + '.join(others)})", right))
        factors = [factor.expr for term in parsed for factor in term.factors]
        columns = list(dict.fromkeys(name for text in factors for name in _columns_in(text, frame)))
    weights, offset = per_row("weights", weights, frame), per_row("offset", offset, frame)

    missing = np.zeros(len(frame), bool)
    for name in columns + response_columns:
        missing |= np.asarray(frame[name].isna())
    for values in (weights, offset):
        missing |= False if values is None else np.isnan(values)
    kept = ~missing if weights is None else ~missing & (weights != 0)
    left_out = {"a missing value": int(missing.sum()), "weight 0": int((~kept & ~missing).sum())}
    if not kept.any():
        raise ValueError(
            "data: expected a row with no missing value and a positive weight, got none"
        )
    if not kept.all():
        frame = frame[kept]

    with _formula_errors():
        matrix = parsed.get_model_matrix(
            _plain(frame, columns), context=names, output="numpy", na_action="ignore"
        )
    used = [name for name in matrix.model_spec.column_names if intercept or name != "Intercept"]
    weights, offset = (None if values is None else values[kept] for values in (weights, offset))
    rows = _observe(response, frame, names)._replace(weights=weights, offset=offset)
    terms = Terms(formula, response, response_columns, matrix.model_spec, columns, used)
    return Study(terms, frame, _finite(matrix, used, frame), rows, left_out)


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
    except ValueError as error:
        if type(error) is ValueError and not hasattr(error, "__notes__"):
            label = lambda found: f"for row {frame.index[int(found[1])]}"  # noqa: E731
            error.args = (re.sub(r"for subject (\d+)", label, str(error)),)
        raise


@contextmanager
def _formula_errors() -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, NameError, SyntaxError) as error:
        raise ValueError(f"formula: {error}") from error


def _columns_in(expression: str, frame: DataFrame) -> list[str]:
    if expression in frame:
        return [expression]
    try:
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("0", expression), mode="eval")))
    except SyntaxError:  # a name with spaces that is no column; evaluating it will say so
        return []
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    found = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    found += [*_QUOTED.findall(expression), *re.findall(r"""\bQ\(["'](.*?)["']\)""", expression)]
    return [name for name in found if name in frame]


def _observe(response: str, frame: DataFrame, names: Names) -> Observations:
    if response in frame:
        value = frame[response]
    else:
        columns = {name: frame[name] for name in _columns_in(response, frame)}
        code = _QUOTED.sub(lambda found: f"_frame[{found[1]!r}]", response)
        own = {"Surv": Surv, "_frame": frame, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}
        with _formula_errors():
            value = eval(code, {}, {**names, **own, **columns})
    rows = value if isinstance(value, Observations) else Observations(vector("y", value).copy())
    if len(rows.y) != len(frame):
        raise ValueError(f"formula: expected {len(frame)} values of {response}, got {len(rows.y)}")
    return rows


def _require(frame: DataFrame, columns: list[str]) -> None:
    for name in columns:
        if name not in frame:
            raise ValueError(f"newdata: expected a column named {name}")
        if (missing := np.asarray(frame[name].isna())).any():
            raise ValueError(f"newdata: {name} is missing for row {frame.index[missing.argmax()]}")


def _plain(frame: DataFrame, columns: list[str]) -> DataFrame:
    """The frame with each column in use as plain numbers, or as a factor of the levels that occur."""
    import pandas as pd

    changed: dict[str, Any] = {}
    for name in columns:
        column = frame[name]
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
            where = f"column {name!r}"
            levels = levels_of(where, column.drop_duplicates())
            changed[name] = (
                vector(where, column) if levels is None else pd.Categorical(column, levels)
            )
    return frame.assign(**changed) if changed else frame


def _finite(matrix: Any, names: list[str], frame: DataFrame) -> Floats:
    every = list(matrix.model_spec.column_names)
    design = np.asarray(matrix, np.float64).reshape(len(frame), len(every))
    if names != every:
        design = design[:, [every.index(name) for name in names]]
    if not (finite := np.isfinite(design)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(f"{names[column]} is {design[row, column]} for row {frame.index[row]}")
    return design
