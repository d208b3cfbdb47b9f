"""The results of Q-estimation."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _archive, _core
from .._archive import Saved
from .._common import wald
from .._common.arguments import Floats, floats, is_number
from .._common.report import Report, fields, table
from .._common.result import Entries, Result
from .._plots import charts
from .._records import Estimates, Observations
from .families import Evaluator, Family, QuantileFunction, family_named
from .formula import Names, Study, caller_names
from .frames import as_frame, naming_rows, per_row
from .minimal import minimal_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)


class Rows(NamedTuple):
    """Rows to predict for."""

    frame: DataFrame
    design: Floats


@dataclass(eq=False, repr=False)
class Estimate(Result, ABC):
    """What every model fitted by Q-estimation holds. Entries for a dropped parameter are NaN."""

    theta: Floats
    """All the parameters, in the order of `theta_names`."""
    theta_names: list[str]
    theta_cov: Floats
    """Their sandwich covariance."""
    loss: float
    """The integrated check loss. Under censoring or truncation the fit does not minimise it."""
    score: Floats
    """The estimating equations at `theta`, over the number of rows."""
    jacobian: Floats
    """Their derivatives, a row for each equation."""
    dropped: list[str]
    iterations: int
    converged: bool
    _study: Study

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @property
    def _reported(self) -> slice:
        return slice(None)

    @property
    def coef(self) -> Floats:
        """The estimates, in the order of `names`."""
        return self.theta[self._reported]

    @property
    def names(self) -> list[str]:
        return self.theta_names[self._reported]

    @property
    def cov(self) -> Floats:
        return self.theta_cov[self._reported, self._reported]

    @property
    def std_errors(self) -> Floats:
        return _errors(self.cov)

    @property
    def index(self) -> Any:
        """The labels of the rows in use, which `levels` and predictions without new data follow."""
        return self._study.frame.index

    @property
    def levels(self) -> Floats:
        """The fitted distribution function at each response."""
        return self._at_responses["cdf"]

    @property
    def density(self) -> Floats:
        """The fitted density there."""
        return self._at_responses["density"]

    @property
    def entry_levels(self) -> Floats:
        """The fitted distribution function at each entry time."""
        entry = self._study.rows.entry
        if entry is None:
            return np.zeros(len(self.index))
        return self._distribution(self._own_rows, entry)["cdf"]

    @cached_property
    def _at_responses(self) -> dict[str, Floats]:
        return self._distribution(self._own_rows, self._study.rows.y)

    @abstractmethod
    def _distribution(self, rows: Rows, y: Floats) -> dict[str, Floats]:
        """The distribution function and the density of each row at `y`."""

    def confint(self, level: float = 0.95) -> Floats:
        """Wald intervals: a row of (lower, upper) for each of `coef`."""
        return wald.intervals(self._estimates, level)

    @property
    def _estimates(self) -> Estimates:
        return Estimates(self.coef, self.std_errors)

    def table(self, level: float = 0.95) -> DataFrame:
        """Each of `coef` by name, with its standard error, Wald interval and p-value.

        A fit that did not converge has no p-values.
        """
        import pandas as pd

        columns = wald.columns(self._estimates, level)
        if not self.converged:
            columns["p_value"][:] = np.nan
        return pd.DataFrame(columns, pd.Index(self.names, name="term"))

    def uniformity(self) -> DataFrame:
        """The Kaplan-Meier distribution of `levels`; a correct model follows `expected`."""
        import pandas as pd

        columns = _core.uniformity(self._study.rows, self._uniform_levels(), self.entry_levels)
        return pd.DataFrame(columns)

    def _uniform_levels(self) -> Floats:
        return self.levels

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws `uniformity`. Its band ignores that the model was estimated."""
        return charts.uniformity(self.uniformity(), ax)

    def summary(self, cov: bool = False) -> Report:
        """The rows used, the estimates with their tests, and on request their covariance."""
        parts: list[str] = [fields(self._title, self._figures()), *self._tables()]
        if cov:
            rows = ([name, *row] for name, row in zip(self.names, self.cov.tolist(), strict=True))
            parts.append(table("Covariance", [["", *self.names], *rows]))
        return Report.of(*parts)

    def __repr__(self) -> str:
        estimates = zip(self.names, self.coef.tolist(), self.std_errors.tolist(), strict=True)
        title = f"{self._title}: {self._study.terms.formula}" + " (not converged)" * (
            not self.converged
        )
        return table(title, [("term", " estimate", " std. error"), *estimates])

    def save(self, path: str | os.PathLike[str], *, row_labels: bool = False) -> None:
        """Write one .npz file for `load`. It replaces an old one only once it is whole.

        The data frame's index often identifies people, so it is left out unless `row_labels`. The
        loaded fit's `index` then holds the rows' positions in the data.
        """
        _archive.write(self._saved(rows=self._saved_rows(row_labels)), path)

    def _saved_rows(self, row_labels: bool) -> Entries:
        return self._study.entries(minimal_table(self._study, row_labels, None))

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        return super()._restored(entries, _study=Study.restored(entries.pop("rows")), **fields)

    def _figures(self) -> list[tuple[str, object]]:
        terms, rows, left_out = self._study.terms, self._study.rows, self._study.left_out
        reasons = " and ".join(f"{count} for {why}" for why, count in left_out.items() if count)
        complete = rows.entry is None and (rows.event is None or rows.event.all())
        return [
            ("formula", terms.formula),
            ("rows", f"{len(rows.y)}" + (f" (dropped {reasons})" if reasons else "")),
            *([] if rows.event is None else [("events", int(rows.event.sum()))]),
            ("parameters", len(self.theta) - len(self.dropped)),
            ("iterations", f"{self.iterations}" + ("" if self.converged else " (not converged)")),
            ("loss", f"{self.loss:.6g}" + ("" if complete else " (descriptive: not minimised)")),
        ]

    def _tables(self) -> list[str]:
        return [self._tests()]

    def _tests(self) -> str:
        rows: list[tuple[object, ...]] = [("term", " estimate", " std. error", " z", "p")]
        columns = (self.coef, self.std_errors, _core.wald_p_values(self._estimates))
        for name, (estimate, error, p) in zip(
            self.names, np.transpose(columns).tolist(), strict=True
        ):
            test = (
                (f"{estimate / error: .2f}", f"{p:.2g}") if self.converged and error else ("", "")
            )
            cells = (" dropped", "", "", "") if name in self.dropped else (estimate, error, *test)
            rows.append((name, *cells))
        return table("Coefficients", rows)

    def _rows(self, newdata: Any, names: Names) -> Rows:
        """The new rows, or else those of the fit."""
        if newdata is None:
            return self._own_rows
        if self._study.terms.spec is None:
            self._study = self._study.respecified(names)
        frame = as_frame("newdata", newdata)
        return Rows(frame, self._study.terms.design(frame, names))

    @property
    def _own_rows(self) -> Rows:
        return Rows(self._study.frame, self._study.design)

    def _is_own(self, rows: Rows) -> bool:
        return rows.design is self._study.design

    def _observed(self, rows: Rows, names: Names, with_entry: bool = False) -> Observations:
        if self._is_own(rows):
            return self._study.rows
        return self._study.terms.observations(rows.frame, names, with_entry)


def _errors(cov: Floats) -> Floats:
    return np.sqrt(np.abs(cov.diagonal()))


def level_list(p: ArrayLike) -> list[float]:
    levels: list[float] = floats("p", p).ravel().tolist()
    return levels


@dataclass(eq=False, repr=False)
class QFit(Estimate, kind="qest"):
    """The result of `qest`."""

    Q: Family | QuantileFunction
    _args: tuple[Any, ...]
    _offset_column: str | None
    _whole_counts: bool

    @property
    def _title(self) -> str:
        model = f"{self.Q.name} model" if isinstance(self.Q, Family) else "quantile function"
        return f"Q-estimation of a {model}"

    def _model(self, family: Family) -> _core.FamilyModel:
        return _core.FamilyModel(family.name, self.theta, self._whole_counts)

    def predict(
        self, newdata: Any = None, p: ArrayLike = _LEVELS, *, offset: ArrayLike | None = None
    ) -> Floats:
        """The quantiles at the levels `p`: a row for each new row, and a column for each level.

        An offset that the fit took from a column is taken from that column again.
        """
        return self._quantiles(self._rows(newdata, caller_names(1)), p, offset)

    def mean(self, newdata: Any = None, *, offset: ArrayLike | None = None) -> Floats:
        """The mean of each new row under a built-in family; for `Qpois`, the expected count."""
        if not isinstance(self.Q, Family):
            raise TypeError("mean: expected a fit of a built-in family, got a quantile function")
        rows = self._rows(newdata, caller_names(1))
        offsets = self._offset(rows, offset)
        with naming_rows(rows.frame):
            return self._model(self.Q).means(rows.design, offsets)

    def cdf(self, newdata: Any = None, *, offset: ArrayLike | None = None) -> Floats:
        """The distribution function at each new row's response."""
        rows = self._rows(newdata, caller_names(1))
        y = self._observed(rows, caller_names(1)).y
        return self._distribution(rows, y, offset)["cdf"]

    def _distribution(
        self, rows: Rows, y: Floats, offset: ArrayLike | None = None
    ) -> dict[str, Floats]:
        offsets = self._offset(rows, offset)
        with naming_rows(rows.frame):
            if isinstance(self.Q, Family):
                return self._model(self.Q).distribution(rows.design, offsets, y)
            function = Evaluator(self.Q, rows.frame, self._args)
            return _core.function_distribution(function, self.theta.tolist(), y)

    def _quantiles(self, rows: Rows, p: ArrayLike, offset: ArrayLike | None) -> Floats:
        offsets = self._offset(rows, offset)
        with naming_rows(rows.frame):
            if isinstance(self.Q, Family):
                return self._model(self.Q).quantiles(rows.design, offsets, level_list(p))
            function = Evaluator(self.Q, rows.frame, self._args)
            return _core.function_quantiles(
                function, self.theta.tolist(), len(rows.frame), level_list(p)
            )

    def _uniform_levels(self) -> Floats:
        if not isinstance(self.Q, Family):
            return self.levels
        design, rows = self._study.design, self._study.rows
        return self._model(self.Q).uniform_levels(design, rows.offset, rows.y)

    def _saved_rows(self, row_labels: bool) -> Entries:
        def quantiles(table: DataFrame) -> Floats:
            return self._quantiles(Rows(table, self._study.design), _LEVELS, None)

        probe = None if isinstance(self.Q, Family) else quantiles
        return self._study.entries(minimal_table(self._study, row_labels, probe))

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(
            family=self.Q.name if isinstance(self.Q, Family) else None,
            args=self._args,
            offset_column=self._offset_column,
            whole_counts=self._whole_counts,
            **entries,
        )

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        family = entries.pop("family")
        fields["Q"] = family if callable(family) else family_named(family)
        fields["_args"] = tuple(entries.pop("args"))
        fields["_offset_column"] = entries.pop("offset_column")
        fields["_whole_counts"] = entries.pop("whole_counts")
        return super()._restored(entries, **fields)

    def _offset(self, rows: Rows, offset: ArrayLike | None) -> Floats | None:
        own = self._study.rows.offset
        if own is None and offset is not None:
            raise ValueError("offset: expected none, since the fit had none")
        if own is None or (offset is None and self._is_own(rows)):
            return own
        if offset is None and self._offset_column is None:
            raise ValueError("offset: expected a value for each new row, as the fit had")
        if is_number(offset):
            offset = np.full(len(rows.frame), offset)
        return per_row("offset", self._offset_column if offset is None else offset, rows.frame)


@dataclass(eq=False, repr=False)
class QLinearFit(QFit, kind="qlm"):
    """The result of `qlm`. `coef` is beta alone, and `theta` is (log sigma, beta)."""

    @property
    def _title(self) -> str:
        return "Q-estimation of a linear model"

    @property
    def _reported(self) -> slice:
        return slice(1, None)

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors."""
        return math.exp(self.theta[0])

    @property
    def fitted(self) -> Floats:
        return _core.linear_predictor(self._study.design, self.coef, self.cov)["values"]

    @property
    def residuals(self) -> Floats:
        return self._study.rows.y - self.fitted

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.dropped)

    @property
    def df_residual(self) -> int:
        return len(self.index) - self.rank

    def predict(
        self, newdata: Any = None, p: ArrayLike | None = None, *, offset: ArrayLike | None = None
    ) -> Floats:
        """The mean of each new row, or with `p` its quantiles."""
        rows = self._rows(newdata, caller_names(1))
        if p is None and offset is None:
            return _core.linear_predictor(rows.design, self.coef, self.cov)["values"]
        return self._quantiles(rows, 0.5 if p is None else p, offset)

    def predict_std_errors(self, newdata: Any = None) -> Floats:
        """The standard error of each predicted mean."""
        return _core.linear_predictor(
            self._rows(newdata, caller_names(1)).design, self.coef, self.cov
        )["std_errors"]

    def _figures(self) -> list[tuple[str, object]]:
        error = _errors(self.theta_cov)[0]
        return [
            *super()._figures(),
            ("sigma", f"{self.sigma:.6g} (std. error of its log {error:.3g})"),
        ]
