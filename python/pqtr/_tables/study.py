"""The rows of a table that a formula's fit uses, and new rows read alike."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _archive
from .._common.arguments import check_same_index
from .._common.columns import Column, read_column
from .._records import Floats, Observations
from .expression import Names
from .formula import Predictors, Response, check_rows_are_separate, sides
from .frames import as_frame, row_of

if TYPE_CHECKING:
    from pandas import DataFrame


def caller_names(depth: int) -> Names:
    """The variables that a formula may use besides columns: those of the code `depth` calls up."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


class Rows(NamedTuple):
    """Rows to predict for, without those that lack a value."""

    index: Any
    design: Floats
    observed: Observations
    frame: DataFrame | None
    present: NDArray[np.bool_] | None = None

    def spread(self, values: Floats) -> Floats:
        """With NaN for the rows that lack a value."""
        if self.present is None or self.present.all():
            return values
        every = np.full((len(self.present), *values.shape[1:]), np.nan)
        every[self.present] = values
        return every


@dataclass(eq=False)
class Study:
    formula: str
    left: str
    right: str
    others: list[str]
    """The columns that a dot stands for."""
    response_columns: list[str]
    columns: dict[str, Column]
    """Those of the right side, on the rows in use."""
    variables: dict[str, Any]
    """The values and functions of the caller's that the formula names."""
    names: list[str]
    index: Any
    positions: NDArray[np.intp]
    """Where the rows in use stood in the data."""
    design: Floats
    rows: Observations
    left_out: dict[str, int]
    frame: DataFrame | None = None
    """All the columns, for a user's quantile function."""
    _predictors: Predictors | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictors": None, "variables": self.plain_variables()}

    def plain_variables(self) -> dict[str, Any]:
        """A function cannot be saved. It is looked up again where the model predicts."""
        return {name: own for name, own in self.variables.items() if _archive.can_hold(own)}

    def predictors(self, names: Names) -> Predictors:
        """A saved fit reads its rows again. So does one with a function, which may have changed."""
        if self._predictors is None or any(map(callable, self.variables.values())):
            found = Predictors(
                self.right,
                [*self.columns, *self.others],
                ChainMap(self.variables, dict(names)),
                self.others,
            )
            design = found.design(self.columns, len(self.index), row_of(self.index))
            design = design[:, found.has_intercept and design.shape[1] > len(self.names) :]
            floor = 1e-12 * np.abs(self.design).max(0)
            if design.shape != self.design.shape or not np.allclose(
                design, self.design, 1e-9, floor
            ):
                raise ValueError(
                    f"formula: {self.right} no longer gives the design of the fit; "
                    "the functions that it names must be as they were"
                )
            _check_factors(found.factors.values(), self.columns, len(self.index))
            self._predictors, self.variables = found, self.variables | found.scope.used
        return self._predictors

    def new_rows(
        self, newdata: Any, names: Names, observed: Collection[str] = (), offset: Any = None
    ) -> Rows:
        """Of the response, it reads the `observed` parts: "entry" and "y"."""
        if newdata is None:
            given = (
                self.rows
                if offset is None
                else self.rows._replace(
                    offset=_per_row("offset", offset, None, len(self.index)).numbers("offset")
                )
            )
            return Rows(self.index, self.design, given, self.frame)
        frame, predictors = as_frame("newdata", newdata), self.predictors(names)
        response = (
            Response(self.left, self.response_columns, ChainMap(self.variables, dict(names)))
            if observed
            else None
        )
        wanted = [*predictors.columns, *(response.columns(observed) if response else ())]
        if absent := [name for name in wanted if name not in frame]:
            raise ValueError(f"newdata: expected a column named {absent[0]}")
        columns = {name: read_column(name, frame[name]) for name in wanted}
        offsets = None if offset is None else _per_row("offset", offset, frame, len(frame))
        present = ~_missing([*columns.values(), offsets], len(frame))
        index, count = frame.index[present], int(present.sum())
        columns, place = {name: own.rows(present) for name, own in columns.items()}, row_of(index)
        design, rows = self.design[:0], Observations(np.empty(0))
        if count:
            columns |= {
                name: _like(self.columns[name], columns[name], name, place)
                for name in predictors.columns
            }
            design = predictors.design(columns, count, place)
            design = design[:, design.shape[1] - len(self.names) :]
            rows = response.observe(columns, count, place, observed) if response else rows
        rows = rows._replace(offset=offsets and offsets.rows(present).numbers("offset", place))
        return Rows(index, design, rows, frame if count == len(frame) else frame[present], present)


def read(
    formula: str,
    data: Any,
    names: Names,
    *,
    intercept: bool = True,
    from_zero: bool = False,
    keep_frame: bool = False,
    **per_row: Any,
) -> Study:
    """`per_row` holds the weights, offset and cluster.

    Without `intercept`, factors are still coded as if there were one. If times run `from_zero`, a
    row censored there says nothing.
    """
    if not isinstance(formula, str):
        raise ValueError(f"formula: expected text such as 'y ~ age + site', got {formula!r}")
    (left, right), frame = sides(formula), as_frame("data", data)
    check_same_index(data=frame, **per_row)
    available = dict.fromkeys(frame.columns.tolist())
    response = Response(left, available, names)
    taken = {*response.columns(), *(own for own in per_row.values() if isinstance(own, str))}
    others = [name for name in available if name not in taken]
    predictors = Predictors(right, available, names, others)
    columns = {
        name: read_column(name, frame[name]) for name in {*response.columns(), *predictors.columns}
    }
    extras = {
        role: _per_row(role, own, frame, len(frame))
        for role, own in per_row.items()
        if own is not None
    }
    for name, column in (columns | extras).items():
        if column.missing.all() and len(frame):
            raise ValueError(f"column {name!r} is empty: it is missing in every row")
    factors = [*response.parts.values(), *predictors.factors.values()]
    for name, column in columns.items():
        if column.levels is not None:
            as_text = all(name in own.as_text for own in factors if name in own.columns.values())
            column.check_levels(f"column {name!r}", row_of(frame.index), as_text)

    kept, left_out, index = np.arange(len(frame)), {}, frame.index

    def leave_out(reason: str, rows: NDArray[np.bool_]) -> None:
        nonlocal kept, index
        if rows.all():
            raise ValueError(
                f"data: expected a row to fit, but none is left without those with {reason}"
            )
        if rows.any():
            left_out[reason], kept, index = int(rows.sum()), kept[~rows], index[~rows]
            for each in (columns, extras):
                each.update({name: column.rows(~rows) for name, column in each.items()})

    leave_out("a missing value", _missing([*columns.values(), *extras.values()], len(frame)))
    if "weights" in extras:
        leave_out("weight 0", extras["weights"].numbers("weights", row_of(index)) == 0)
    if (rows := response.observe(columns, len(kept), row_of(index))).event is not None:
        never = (rows.y == rows.entry) | (from_zero & (rows.y == 0) & ~rows.event)
        leave_out("no time at risk", never)
        rows = response.observe(columns, len(kept), row_of(index)) if never.any() else rows

    # Only a comparison of ordered levels can mean one that no row has.
    compared = {
        name
        for own in predictors.factors.values()
        if own.bare is None
        for name in own.columns.values()
    }
    used = {name: columns[name] for name in predictors.columns}
    used |= {
        name: own.without_unused_levels()
        for name, own in used.items()
        if own.kind != "ordered" or name not in compared
    }
    design, first = (
        predictors.design(used, len(kept), row_of(index)),
        int(predictors.has_intercept and not intercept),
    )
    _check_factors(factors, columns | used, len(kept))
    cluster = extras.pop("cluster", None)
    numbers: dict[str, Any] = {
        role: own.numbers(role, row_of(index)) for role, own in extras.items()
    }
    return Study(
        formula,
        left,
        right,
        others if predictors.has_dot else [],
        response.columns(),
        used,
        response.scope.used | predictors.scope.used,
        predictors.names[first:],
        index,
        kept,
        design[:, first:],
        rows._replace(**numbers, cluster=cluster and cluster.as_factor().values),
        left_out,
        frame.iloc[kept].copy() if keep_frame else None,
        predictors,
    )


def _check_factors(factors: Collection[Any], columns: dict[str, Column], count: int) -> None:
    for factor in factors:
        if factor.bare is None:
            check_rows_are_separate(factor, columns, count)


def _missing(columns: list[Column | None], count: int) -> NDArray[np.bool_]:
    missing = np.zeros(count, bool)
    for column in filter(None, columns):
        missing |= column.missing
    return missing


def _like(known: Column, new: Column, name: str, place: Any) -> Column:
    """A new column with the type that it had in the fit."""
    if known.kind in ("category", "ordered"):
        return known._replace(
            values=new.codes(known.levels or [], name, place), missing=new.missing
        )
    if known.kind == "text":
        return new.as_factor()._replace(kind="text")
    if known.kind == "time" and new.kind != "time":
        raise TypeError(f"newdata: expected dates or durations for {name}, as in the fit")
    if known.kind == "time":
        return new
    values = new.numbers(repr(name), place)
    is_flag = known.values.dtype == bool and np.isin(values, (0, 1)).all()
    return Column(values == 1 if is_flag else values, new.missing, "number")


def _per_row(name: str, given: Any, frame: DataFrame | None, count: int) -> Column:
    """A column's name, one number for all, or a value for each row."""
    if isinstance(given, str):
        if frame is None or given not in frame:
            raise ValueError(f"{name}: expected a column of the data, got {given!r}")
        given = frame[given]
    column = read_column(name, np.full(count, given) if np.isscalar(given) else given)
    if len(column.missing) != count:
        raise ValueError(
            f"{name}: expected a value for each of {count} rows, got {len(column.missing)}"
        )
    return column
