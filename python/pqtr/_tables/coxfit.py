"""The result of a proportional hazards fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import Floats, choice, floats, real
from .._common.report import table
from .._common.result import Result
from .._plots import charts
from .frames import naming_rows
from .qfit import Estimate, level_list
from .study import Rows, caller_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Band = Literal["log", "log-log", "plain", "none"]
Kind = Literal["lp", "risk", "expected", "survival"]


class Concordance(NamedTuple):
    estimate: float
    std_error: float


@dataclass(eq=False, repr=False)
class SurvivalCurves(Result, kind="survival_curves"):
    """Survival curves: a row for each new row, and a column for each of `times`."""

    times: Floats
    survival: Floats
    cumhaz: Floats
    cumhaz_std_errors: Floats
    lower: Floats | None
    upper: Floats | None
    at_risk: Floats
    """The weighted count, in the data of the fit, at each time."""
    events: Floats
    """The weighted count since the time before."""
    censored: Floats
    labels: list[str]
    """The covariates of each curve."""

    def table(self) -> DataFrame:
        """A row for each curve and time."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.labels, self.times], names=["curve", "time"])
        names = ("survival", "lower", "upper", "cumhaz", "cumhaz_std_errors")
        columns = {
            name: np.broadcast_to(values, self.survival.shape).ravel()
            for name in (*names, "at_risk", "events", "censored")
            if (values := getattr(self, name)) is not None
        }
        return pd.DataFrame(columns, index).reset_index()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the curves with their bands."""
        return charts.survival(self.times, self.survival, self.lower, self.upper, self.labels, ax)

    def __repr__(self) -> str:
        shown = np.unique(np.linspace(0, len(self.times) - 1, 10).round().astype(int))
        rows = np.column_stack([self.times, self.at_risk, *self.survival[:5]])[shown].tolist()
        title = f"Survival at {len(shown)} of {len(self.times)} times"
        return table(title, [[" time", " at risk", *self.labels[:5]], *rows])


@dataclass(eq=False, repr=False)
class CoxFit(Estimate, kind="qcoxph"):
    """The result of `qcoxph`. `coef` holds the log hazard ratios.

    `theta` goes on with the log hazard between each pair of `knots`, at covariates of 0.
    """

    knots: Floats
    means: Floats
    """The mean of each column of the design."""

    @property
    def _title(self) -> str:
        return "Q-estimation of proportional hazards"

    @property
    def _reported(self) -> slice:
        return slice(len(self.means))

    @property
    def _hazards(self) -> _core.Hazards:
        return _core.Hazards(self.knots, self.theta, self.theta_cov)

    @property
    def hazard_ratios(self) -> Floats:
        return np.exp(self.coef)

    @cached_property
    def concordance(self) -> Concordance:
        """Harrell's concordance of the linear predictor, and its jackknife standard error."""
        return Concordance(**_core.concordance(self._study.rows, self.predict()))

    def predict(
        self,
        newdata: Any = None,
        p: ArrayLike | None = None,
        *,
        kind: Kind | Literal["quantile"] | None = None,
    ) -> Floats:
        """A prediction for each new row.

        `kind` is "lp" (the log hazard ratio to the mean covariates; the default), "risk" (that
        ratio), "expected" (the hazard met from entry to the row's time), "survival" (over that
        span) or "quantile" (the default with `p`; a column for each level). For survival at other
        times, call `survfit`. A row with a missing value gets NaN.
        """
        if kind == "quantile" or (kind is None and p is not None):
            rows, levels = (
                self._study.new_rows(newdata, caller_names(1)),
                (0.25, 0.5, 0.75) if p is None else p,
            )
            return rows.spread(self._hazards.quantiles(rows.design, level_list(levels)))
        if p is not None:
            raise ValueError(f'p: expected none for kind="{kind}"')
        return self._predictions(newdata, kind or "lp", "values")

    def predict_std_errors(self, newdata: Any = None, *, kind: Kind = "lp") -> Floats:
        """The standard errors of `predict`, by the delta method."""
        return self._predictions(newdata, kind, "std_errors")

    def cdf(self, newdata: Any = None) -> Floats:
        """The probability of failure by each new row's time."""
        rows = self._study.new_rows(newdata, caller_names(1), ["y"])
        return rows.spread(self._distribution(rows, rows.observed.y)["cdf"])

    def _distribution(self, rows: Rows, y: Floats) -> dict[str, Floats]:
        with naming_rows(rows.index):
            return self._hazards.distribution(rows.design, y)

    def residuals(self, kind: Literal["martingale", "deviance"] = "martingale") -> Floats:
        return choice("kind", kind, self._hazards.residuals(self._study.design, self._study.rows))

    def survfit(
        self,
        newdata: Any = None,
        times: ArrayLike | None = None,
        *,
        band: Band = "log",
        level: float = 0.95,
    ) -> SurvivalCurves:
        """Survival curves for new rows (by default the mean covariates), with pointwise bands.

        `times` are by default the distinct times of the fit.
        """
        choice("band", band, dict.fromkeys(get_args(Band)))
        design, labels = self.means[None], ["mean covariates"]
        if newdata is not None:
            rows = self._study.new_rows(newdata, caller_names(1))
            if rows.frame is None or rows.present is None or not rows.present.all():
                raise ValueError("newdata: expected no missing value in the rows of the curves")
            design, shown = rows.design, rows.frame[list(self._study.columns)]
            covariates = shown.to_dict("records") if shown.shape[1] else [{}] * len(shown)
            labels = [
                ", ".join(f"{name} = {value}" for name, value in row.items()) for row in covariates
            ]
        at = np.unique(self._study.rows.y) if times is None else floats("times", times).flatten()
        if not at.size:
            raise ValueError("times: expected at least one, got none")
        scale = "log" if band == "none" else band
        curves: dict[str, Any] = self._hazards.curves(design, at, scale, real("level", level))
        if band == "none":
            curves.update(lower=None, upper=None)
        ordered, places = np.unique(at, return_inverse=True)
        counts = _core.risk_table(self._study.rows, ordered)
        curves.update({name: count[places] for name, count in counts.items()})
        return SurvivalCurves(times=at, labels=labels, **curves)

    def basehaz(self, centered: bool = True) -> DataFrame:
        """The cumulative hazard and its variance at each time, for the mean covariates or for 0."""
        import pandas as pd

        times = np.unique(self._study.rows.y)
        curves = self._hazards.curves(self.means[None] * centered, times, "log", 0.95)
        hazard, errors = curves["cumhaz"][0], curves["cumhaz_std_errors"][0]
        return pd.DataFrame({"time": times, "hazard": hazard, "variance": errors**2})

    def _predictions(self, newdata: Any, kind: str, part: str) -> Floats:
        choice("kind", kind, dict.fromkeys(get_args(Kind)))
        model, names = self._hazards, caller_names(2)
        if kind in ("lp", "risk"):
            rows = self._study.new_rows(newdata, names)
            relative = model.log_ratios if kind == "lp" else model.ratios
            return rows.spread(relative(rows.design, self.means)[part])
        try:
            rows = self._study.new_rows(newdata, names, ["entry", "y"])
        except ValueError as error:
            error.add_note(f'kind="{kind}" is at each row\'s own time; survfit takes any times.')
            raise
        with naming_rows(rows.index):
            over_span = model.expected if kind == "expected" else model.survival
            return rows.spread(over_span(rows.design, rows.observed)[part])

    def _figures(self) -> list[tuple[str, object]]:
        if not self.names:
            return super()._figures()
        estimate, error = self.concordance
        return [*super()._figures(), ("concordance", f"{estimate:.3f} (std. error {error:.3f})")]

    def _tables(self) -> list[str]:
        if not self.names:
            pieces = np.column_stack([self.knots[:-1], self.knots[1:], np.exp(self.theta)]).tolist()
            return [table("Hazard", [(" from", " to", " rate"), *pieces])]
        with np.errstate(over="ignore"):
            ratios = np.exp(np.column_stack([self.coef, -self.coef, self.confint()])).tolist()
        rows = [
            (name, *row)
            for name, row in zip(self.names, ratios, strict=True)
            if name not in self.dropped
        ]
        header = ("term", " ratio", " inverse", " lower 95%", " upper 95%")
        return [*super()._tables(), table("Hazard ratios", [header, *rows])]
