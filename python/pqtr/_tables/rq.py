"""Linear quantile regression from a formula, with standard errors."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _archive, _core
from .._archive import Saved
from .._common.arguments import Floats, choice, is_several, real, thread_count
from .._common.report import FitWarning, Report, table, warn_about
from .._common.result import Entries, Result
from .._plots import charts
from .formula_fit import CovType, LinearFit, Uncertainty
from .frames import naming_rows
from .study import caller_names, read

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


@dataclass(eq=False, repr=False)
class RQFit(LinearFit, kind="rq"):
    """The result of `rq` at one level. `loss` is the weighted sum of the check losses."""

    tau: float

    @property
    def _title(self) -> str:
        return f"Quantile regression at tau = {self.tau:g}"

    def predict(self, newdata: Any = None) -> Floats:
        """The quantile of each new row; NaN if it has a missing value."""
        return self._linear(newdata, "values")

    def plot(self, ax: Sequence[Axes] | None = None) -> list[Axes]:
        """Draws each coefficient with its 95% interval."""
        return RQFits((self,)).plot(ax)

    def _figures(self) -> list[tuple[str, object]]:
        return [*super()._figures(), ("check loss", f"{self.loss:.6g}")]


@dataclass(eq=False, repr=False)
class RQFits(Result, Sequence[RQFit], kind="rq_levels"):
    """The result of `rq` at several levels: a fit for each, in the order given."""

    _fits: tuple[RQFit, ...]

    def __len__(self) -> int:
        return len(self._fits)

    @overload
    def __getitem__(self, index: int) -> RQFit: ...
    @overload
    def __getitem__(self, index: slice) -> RQFits: ...
    def __getitem__(self, index: int | slice) -> RQFit | RQFits:
        return RQFits(self._fits[index]) if isinstance(index, slice) else self._fits[index]

    @property
    def tau(self) -> list[float]:
        return [fit.tau for fit in self]

    @property
    def names(self) -> list[str]:
        return self[0].names

    @property
    def coef(self) -> Floats:
        """A row for each of `names`, and a column for each level."""
        return np.column_stack([fit.coef for fit in self])

    def predict(self, newdata: Any = None) -> Floats:
        """A row for each new row, and a column for each level. Quantiles that cross are sorted."""
        rows = self[0]._study.new_rows(newdata, caller_names(1))
        each = [_core.linear_predictor(rows.design, fit.coef, fit.cov)["values"] for fit in self]
        return rows.spread(_core.uncross(np.column_stack(each), self.tau)[0])

    def table(self, level: float = 0.95) -> DataFrame:
        """Each level's `RQFit.table`, by level and term."""
        import pandas as pd

        return pd.concat([fit.table(level) for fit in self], keys=self.tau, names=["tau"])

    def plot(self, ax: Sequence[Axes] | None = None) -> list[Axes]:
        """Draws each coefficient against tau, with 95% intervals, on its own axes of `ax`."""
        limits = np.stack([fit.confint() for fit in self], axis=1)
        return charts.coefficient_paths(self.tau, self.names, self.coef, limits, ax)

    def summary(self) -> Report:
        """The summary of each fit."""
        return Report.of(*(fit.summary() for fit in self))

    def __repr__(self) -> str:
        rows = ([name, *row] for name, row in zip(self.names, self.coef.tolist(), strict=True))
        header = ["term", *(f" tau = {tau:g}" for tau in self.tau)]
        return table(f"Quantile regression: {self[0]._study.formula}", [header, *rows])

    def save(self, path: str | os.PathLike[str], *, row_labels: bool = False) -> None:
        """As `RQFit.save`."""
        _archive.write(Saved(self._kind, {"fits": [fit._saved(row_labels) for fit in self]}), path)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        return cls(tuple(entries["fits"]))


@overload
def rq(formula: str, data: Any, tau: float = ..., **settings: Any) -> RQFit: ...
@overload
def rq(formula: str, data: Any, tau: Iterable[float], **settings: Any) -> RQFits: ...
def rq(  # type: ignore[misc]
    formula: str,
    data: Any,
    tau: float | Iterable[float] = 0.5,
    *,
    weights: str | ArrayLike | None = None,
    cluster: str | ArrayLike | None = None,
    cov_type: CovType = "adjusted",
    n_jobs: int | None = None,
) -> RQFit | RQFits:
    """Fit the `tau`-quantile of a response as a linear function of a formula's terms, exactly.

    A sequence of `tau` gives a sequence of fits. The standard errors allow the spread to differ
    between rows. The other arguments are `qest`'s.
    """
    choice("cov_type", cov_type, dict.fromkeys(get_args(CovType)))
    study = read(formula, data, caller_names(1), weights=weights, cluster=cluster)
    if study.rows.event is not None:
        raise ValueError("formula: rq needs complete data; for Surv(...), use qest or qcoxph")
    taus = [
        real("tau", level)
        for level in (tau if isinstance(tau, Iterable) and is_several(tau) else [tau])
    ]
    with naming_rows(study.index):
        described = _core.rq(study.design, study.rows, taus, cov_type, thread_count(n_jobs))
    fits = []
    for found in described:
        found["dropped"] = [study.names[index] for index in found["dropped"]]
        theta, cov, uncertainty = (
            found.pop("coef"),
            found.pop("cov"),
            Uncertainty.taken(found, cov_type),
        )
        fits.append(RQFit(theta, study.names, cov, **found, _study=study, _uncertainty=uncertainty))
    warn_about(fits[0].dropped, all(fit.converged for fit in fits), 2)
    if any(np.isnan(fit.cov).all() for fit in fits):
        message = "the fit is exact for all rows, or nearly all, which leaves no standard errors"
        warnings.warn(message, FitWarning, stacklevel=2)
    return RQFits(tuple(fits)) if is_several(tau) else fits[0]
