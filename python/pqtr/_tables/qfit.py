"""The results of Q-estimation."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, floats
from .._common.result import Entries
from .._plots import charts
from .families import Evaluator, Family, QuantileFunction, family_named
from .formula_fit import FormulaFit, LinearFit
from .frames import naming_rows
from .saving import Probe
from .study import Rows, caller_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(eq=False, repr=False)
class Estimate(FormulaFit):
    """What every model fitted by Q-estimation holds.

    `loss` is the integrated check loss, which the published weighting minimises on complete data.
    """

    score: Floats
    """The estimating equations at `theta`, over the number of rows."""
    jacobian: Floats
    """Their derivatives, a row for each equation."""
    iterations: int
    balanced: float
    """From 0 for the published estimate to 1 for that of the balanced weighting."""
    resolution: float
    """An event was taken to fall at most this long before its recorded time."""
    misfit: float
    """The largest gaps of `uniformity` above and below its line, added up: 0 for a perfect fit."""
    failure: str | None
    """Why the fit did not converge."""

    @property
    def _own_rows(self) -> Rows:
        return self._study.new_rows(None, {})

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

    def uniformity(self) -> DataFrame:
        """The Kaplan-Meier distribution of `levels`; a correct model follows `expected`."""
        import pandas as pd

        return pd.DataFrame(
            _core.uniformity(self._study.rows, self._uniform_levels(), self.entry_levels)
        )

    def _uniform_levels(self) -> Floats:
        return self.levels

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws `uniformity`. Its band ignores that the model was estimated."""
        return charts.uniformity(self.uniformity(), ax)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        earlier = {"balanced": 0.0, "resolution": 0.0, "misfit": math.nan, "failure": None}
        fields |= {name: value for name, value in earlier.items() if entries.get(name) is None}
        return super()._restored(entries, **fields)

    def _figures(self) -> list[tuple[str, object]]:
        rows = self._study.rows
        is_minimised = (
            not self.balanced and rows.entry is None and (rows.event is None or rows.event.all())
        )
        blend = f"{1 - self.balanced:.0%} published and {self.balanced:.0%} balanced"
        rounding = ("times", f"taken as rounded up by at most {self.resolution:.6g}")
        misfit = (
            "goodness of fit",
            f"the levels are within {self.misfit:.3f} of uniform (see plot())",
        )
        return [
            *super()._figures(),
            ("weighting", {0.0: "published", 1.0: "balanced"}.get(self.balanced, blend)),
            *[rounding] * (self.resolution > 0),
            ("iterations", f"{self.iterations}" + ("" if self.converged else " (not converged)")),
            *[("cause", self.failure)] * (self.failure is not None),
            (
                "loss",
                f"{self.loss:.6g}" + ("" if is_minimised else " (descriptive: not minimised)"),
            ),
            *[misfit] * (not math.isnan(self.misfit)),
        ]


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

    @property
    def _linear_parts(self) -> list[int]:
        if not isinstance(self.Q, Family):
            return []
        return list(range(self.Q.shape is not None, len(self.theta), len(self._study.names)))

    def predict(
        self, newdata: Any = None, p: ArrayLike = _LEVELS, *, offset: ArrayLike | None = None
    ) -> Floats:
        """The quantiles at the levels `p`: a row for each new row, and a column for each level.

        A row with a missing value gets NaN. An offset that the fit took from a column is taken from
        that column again.
        """
        rows = self._rows(newdata, offset)
        return rows.spread(self._quantiles(rows, p))

    def mean(self, newdata: Any = None, *, offset: ArrayLike | None = None) -> Floats:
        """The mean of each new row under a built-in family; for counts, the expected count."""
        if not isinstance(self.Q, Family):
            raise TypeError("mean: expected a fit of a built-in family, got a quantile function")
        rows = self._rows(newdata, offset)
        with naming_rows(rows.index):
            return rows.spread(self._model(self.Q).means(rows.design, rows.observed.offset))

    def cdf(self, newdata: Any = None, *, offset: ArrayLike | None = None) -> Floats:
        """The distribution function at each new row's response."""
        rows = self._rows(newdata, offset, "y")
        return rows.spread(self._distribution(rows, rows.observed.y)["cdf"])

    def _rows(self, newdata: Any, offset: Any, *observed: str) -> Rows:
        if self._study.rows.offset is None and offset is not None:
            raise ValueError("offset: expected none, since the fit had none")
        if self._study.rows.offset is not None and offset is None and newdata is not None:
            offset = self._offset_column
            if offset is None:
                raise ValueError("offset: expected a value for each new row, as the fit had")
        return self._study.new_rows(newdata, caller_names(2), observed, offset)

    def _model(self, family: Family) -> _core.FamilyModel:
        return _core.FamilyModel(family.name, self.theta, self._whole_counts)

    def _distribution(self, rows: Rows, y: Floats) -> dict[str, Floats]:
        with naming_rows(rows.index):
            if isinstance(self.Q, Family):
                return self._model(self.Q).distribution(rows.design, rows.observed.offset, y)
            function = Evaluator(self.Q, rows.frame, self._args)
            return _core.function_distribution(function, self.theta.tolist(), y)

    def _quantiles(self, rows: Rows, p: ArrayLike) -> Floats:
        levels = level_list(p)
        with naming_rows(rows.index):
            if isinstance(self.Q, Family):
                return self._model(self.Q).quantiles(rows.design, rows.observed.offset, levels)
            function = Evaluator(self.Q, rows.frame, self._args)
            return _core.function_quantiles(function, self.theta.tolist(), len(rows.index), levels)

    def _uniform_levels(self) -> Floats:
        if not isinstance(self.Q, Family):
            return self.levels
        design, rows = self._study.design, self._study.rows
        return self._model(self.Q).uniform_levels(design, rows.offset, rows.y)

    @property
    def _probe(self) -> Probe | None:
        if isinstance(self.Q, Family):
            return None
        return lambda table: self._quantiles(self._own_rows._replace(frame=table), _LEVELS)

    def _saved(self, row_labels: bool = False, **entries: Any) -> Saved:
        return super()._saved(
            row_labels,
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


@dataclass(eq=False, repr=False)
class QLinearFit(QFit, LinearFit, kind="qlm"):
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

    def predict(
        self, newdata: Any = None, p: ArrayLike | None = None, *, offset: ArrayLike | None = None
    ) -> Floats:
        """The fitted centre of each new row, or with `p` its quantiles.

        It is the mean only if the errors are symmetric. For skewed ones it lies near the median.
        """
        if p is None and offset is None:
            return self._linear(newdata, "values")
        rows = self._rows(newdata, offset)
        return rows.spread(self._quantiles(rows, 0.5 if p is None else p))

    def _figures(self) -> list[tuple[str, object]]:
        error = math.sqrt(abs(self.theta_cov[0, 0]))
        return [
            *super()._figures(),
            ("sigma", f"{self.sigma:.6g} (std. error of its log {error:.3g})"),
            ("predictions", "the centre, which for skewed data is not the mean"),
        ]
