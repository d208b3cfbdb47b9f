"""A formula and a data frame, as a design matrix and what was observed of each row."""

from __future__ import annotations

import re
import sys
import threading
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats, check_same_index, vector
from .._common.covariates import column_entries, column_levels
from .._records import Observations
from .frames import (
    QUOTED,
    Levels,
    as_frame,
    coded,
    columns_in,
    find_levels,
    missing_in,
    per_row,
    require,
)

if TYPE_CHECKING:
    from pandas import DataFrame

Names = Mapping[str, Any]

# The filters are global, so one thread must not restore them under another.
_WARNING_FILTERS = threading.RLock()
_DOTTED = re.compile(r"`[^`]*`|\b\w+(\.\w+)+")
_ALL_OTHERS = re.compile(r"(?<![^\s+(])\.(?![^\s+\-)])")
_UNSUPPORTED = re.compile(r"\b(strata|cluster|offset|tt)\(")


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
        advice = (
            f"write a condition, as in Surv(time, status == {event.max():g})"
            if len(np.unique(event)) <= 5
            else "the event comes last, as in Surv(time, event)"
        )
        raise ValueError(f"event: expected 0 (censored) or 1, got {odd[0]:g}; {advice}")
    entry = vector("entry", columns[0]).copy() if len(columns) == 3 else None
    return Observations(vector("y", columns[-2]).copy(), event == 1, entry)


def caller_names(depth: int) -> Names:
    """The variables that a formula may use besides columns: those of the code `depth` calls up."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals, {"np": np})


@dataclass(frozen=True)
class Terms:
    """How a formula read the data of a fit, so that it reads new data alike."""

    formula: str
    response: str
    response_columns: list[str]
    right: str
    """The right side, with any dot written out."""
    spec: Any
    """formulaic's record of its coding and of stateful transforms; None in a saved model."""
    columns: Levels
    """The columns of the data that the right side uses."""
    names: list[str]
    """The columns of the design that the model uses."""

    def design(self, frame: DataFrame, names: Names) -> Floats:
        from formulaic.errors import DataMismatchWarning

        require(frame, self.columns)
        with (
            _WARNING_FILTERS,
            _formula_errors(),
            warnings.catch_warnings(action="error", category=DataMismatchWarning),
        ):
            try:
                matrix = self.spec.get_model_matrix(
                    coded(frame, self.columns, self.formula), context=names
                )
            except DataMismatchWarning as warning:
                listed = re.sub(r"^.*?\{|\}[^}]*$|np\.\w+\((.*?)\)", r"\1", str(warning))
                message = f"newdata: C(...) is {listed}, a level that the fit never saw"
                raise ValueError(message) from None
        return _finite(matrix, self.names, frame)

    def observations(self, frame: DataFrame, names: Names, with_entry: bool) -> Observations:
        """No prediction needs the event, so new rows may lack it."""

        def observe(expression: str) -> Observations:
            words = {expression, *re.findall(r"\w+", expression), *QUOTED.findall(expression)}
            require(frame, [name for name in self.response_columns if name in words])
            return _observe(expression, frame, names)

        call = re.fullmatch(r"Surv\((.*)\)", self.response, re.DOTALL)
        arguments = _split(call[1], ",") if call else []
        if not arguments or any(argument.startswith("*") for argument in arguments):
            return observe(self.response)
        *entry, time, _ = filter(None, arguments)
        return observe(time)._replace(entry=observe(entry[0]).y if entry and with_entry else None)


class Study(NamedTuple):
    """The rows of a fit."""

    terms: Terms
    frame: DataFrame
    design: Floats
    rows: Observations
    left_out: dict[str, int]
    positions: NDArray[np.intp]
    """Where the rows in use stood in the data."""

    def entries(self, table: DataFrame) -> dict[str, Any]:
        """For a saved file, with `table` in place of the data frame."""
        terms = self.terms
        return {
            "formula": terms.formula,
            "response": terms.response,
            "response_columns": terms.response_columns,
            "right": terms.right,
            "columns": column_entries(terms.columns),
            "design_names": terms.names,
            "table": table,
            "positions": self.positions,
            "design": self.design,
            "observed": self.rows,
            "left_out": [{"reason": why, "count": count} for why, count in self.left_out.items()],
        }

    @classmethod
    def restored(cls, entries: dict[str, Any]) -> Study:
        sides = (entries[name] for name in ("formula", "response", "response_columns", "right"))
        formula, response, response_columns, right = sides
        columns, names = column_levels(entries["columns"]), entries["design_names"]
        return cls(
            Terms(formula, response, response_columns, right, None, columns, names),
            entries["table"],
            entries["design"],
            Observations(**entries["observed"]),
            {one["reason"]: one["count"] for one in entries["left_out"]},
            entries["positions"],
        )

    def respecified(self, names: Names) -> Study:
        """Reads the rows again, to recover what formulaic learnt from them."""
        from formulaic import Formula

        terms = self.terms
        matrix = _model_matrix(
            Formula(terms.right), self.frame, terms.columns, terms.formula, names
        )
        if not set(terms.names) <= set(matrix.model_spec.column_names) or not np.allclose(
            _finite(matrix, terms.names, self.frame),
            self.design,
            1e-9,
            1e-12 * np.abs(self.design).max(0),
        ):
            raise ValueError(
                f"formula: {terms.right} no longer gives the design of the saved fit; "
                "the variables and functions that it names must be as they were"
            )
        return self._replace(terms=replace(terms, spec=matrix.model_spec))


def read(
    formula: str, data: Any, names: Names, *, weights: Any, offset: Any, intercept: bool = True
) -> Study:
    """Leaves out the rows with a missing value or a weight of 0. Without `intercept`, factors are
    still coded as if there were one."""
    from formulaic import Formula

    sides = _split(formula, "~") if isinstance(formula, str) else []
    if len(sides) != 2 or not all(sides) or len(_split(sides[1], "|")) > 1:
        raise ValueError(f"formula: expected text such as 'y ~ age + site', got {formula!r}")
    if term := _UNSUPPORTED.search(formula):
        advice = "; pass offset= to qest" if term[1] == "offset" else ""
        raise ValueError(f"formula: {term[1]}() terms are not supported{advice}")
    frame = as_frame("data", data)
    check_same_index(data=frame, weights=weights, offset=offset)
    # A column named as in R, with a dot, is not an attribute.
    response, right = (
        _DOTTED.sub(lambda name: f"`{name[0]}`" if name[0] in frame else name[0], side)
        for side in sides
    )
    if response.strip("`") not in frame:
        response = _plain_response(response, names)
    with _formula_errors():
        response_columns = columns_in(response, frame)
        extras = [name for name in (weights, offset) if isinstance(name, str)]
        others = (f"`{name}`" for name in frame if name not in response_columns + extras)
        right = _ALL_OTHERS.sub(lambda _: f"({' + '.join(others)})", right)
        parsed: Any = Formula(right)
        factors = [factor.expr for term in parsed for factor in term.factors]
        columns = list(dict.fromkeys(name for text in factors for name in columns_in(text, frame)))
    weights, offset = per_row("weights", weights, frame), per_row("offset", offset, frame)

    missing = np.zeros(len(frame), bool)
    for name in columns + response_columns:
        missing |= missing_in(frame[name])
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

    levels = find_levels(frame, columns)
    matrix = _model_matrix(parsed, frame, levels, formula, names)
    used = [name for name in matrix.model_spec.column_names if intercept or name != "Intercept"]
    weights, offset = (None if values is None else values[kept] for values in (weights, offset))
    rows = _observe(response, frame, names)._replace(weights=weights, offset=offset)
    terms = Terms(formula, response, response_columns, right, matrix.model_spec, levels, used)
    return Study(terms, frame, _finite(matrix, used, frame), rows, left_out, np.flatnonzero(kept))


def _plain_response(response: str, names: Names) -> str:
    """The left side without formulaic's ways of quoting, as Python with names in backticks."""
    transform = re.search(r"(?<![.\w])(center|scale|standardize)\(", response)
    if transform and transform[1] not in names:
        raise ValueError(
            f"formula: {transform[1]}() is only for the right side; transform the column"
        )
    response = re.sub(r"""\bQ\(\s*(["'])(.*?)\1\s*\)""", r"`\2`", response)
    return re.sub(r"^\{(.*)\}$", r"(\1)", re.sub(r"(?<![.\w])I\(", "(", response))


def _model_matrix(parsed: Any, frame: DataFrame, levels: Levels, formula: str, names: Names) -> Any:
    with _formula_errors():
        return parsed.get_model_matrix(
            coded(frame, levels, formula), context=names, output="numpy", na_action="raise"
        )


@contextmanager
def _formula_errors() -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, KeyError, NameError, SyntaxError) as error:
        raise ValueError(f"formula: {error}") from error


def _split(text: str, separator: str) -> list[str]:
    """Splits at each separator that is outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _observe(response: str, frame: DataFrame, names: Names) -> Observations:
    if response in frame:
        value = frame[response]
    else:
        columns = {name: frame[name] for name in columns_in(response, frame)}
        for name, column in columns.items():
            if column.dtype.kind in "iuf" and column.dtype != np.float64:
                columns[name] = column.astype(np.float64)
        code = QUOTED.sub(lambda found: f"_columns[{found[1]!r}]", response)
        own = {"Surv": Surv, "_columns": columns, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}
        with _formula_errors():
            value = eval(code, {}, {**names, **own, **columns})
    rows = value if isinstance(value, Observations) else Observations(vector("y", value).copy())
    if len(rows.y) != len(frame):
        raise ValueError(f"formula: expected {len(frame)} values of {response}, got {len(rows.y)}")
    return rows


def _finite(matrix: Any, names: list[str], frame: DataFrame) -> Floats:
    every = list(matrix.model_spec.column_names)
    design = np.asarray(matrix, np.float64).reshape(len(frame), len(every))
    if names != every:
        design = design[:, [every.index(name) for name in names]]
    if not (finite := np.isfinite(design)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(f"{names[column]} is {design[row, column]} for row {frame.index[row]}")
    return design
