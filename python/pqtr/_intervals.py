"""Calibrated prediction intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from . import _core, _plots
from ._arguments import Floats, share
from ._fit import Fit, QuantileFits
from ._partial import build_fits, pqtr_cv
from ._problem import Arrays, Dimensions, make_problem, make_split
from ._progress import watched
from ._report import Report, fields
from ._result import Result
from ._scans import SubjectAxis
from ._validation import Validation, build_validation, make_recipe

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_FOLDS = 10


@dataclass(eq=False, repr=False)
class PredictionIntervals(Result):
    """The result of `prediction_intervals`."""

    coverage: float
    fits: QuantileFits[Fit]
    """The lower and the upper quantile, fitted to all subjects."""
    validation: Validation
    """Their held-out performance, before calibration."""
    margin: float
    """How far both move outwards."""
    width: float
    """The mean width of the calibrated held-out intervals."""
    baseline_width: float
    """The same from the covariates alone."""

    def predict(
        self, X: Any, Z: Any = None, *, subject_axis: SubjectAxis = None, n_jobs: int | None = None
    ) -> tuple[Floats, Floats]:
        """The lower and the upper limit for each new subject."""
        quantiles = self.fits.predict(X, Z, subject_axis=subject_axis, n_jobs=n_jobs)
        lower, upper = _core.widen(quantiles, self.margin).T
        return lower, upper

    def table(self) -> DataFrame:
        """Each subject's outcome and calibrated held-out interval."""
        import pandas as pd

        found = self.validation
        lower, upper = self._held_out().T
        return pd.DataFrame({"fold": found.folds, "y": found.y, "lower": lower, "upper": upper})

    def summary(self) -> Report:
        """The widths, and the quantiles' performance before calibration."""
        return Report.of(self.__repr__(), self.validation.__repr__())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws each outcome against its calibrated held-out interval."""
        return _plots.bands(self.validation.y, self._held_out(), ax)

    def _held_out(self) -> Floats:
        return _core.widen(self.validation.predictions, self.margin)

    def __repr__(self) -> str:
        low, high = self.validation.below
        entries = [
            ("coverage", f"{self.coverage:g} ({high - low:.3g} before calibration)"),
            ("method", self.validation.method),
            ("mean width", f"{self.width:.4g} ({self.baseline_width:.4g} without the arrays)"),
        ]
        return fields("Conformal prediction intervals", entries)


def prediction_intervals(
    X: Any,
    y: ArrayLike,
    Z: Any = None,
    *,
    coverage: float = 0.8,
    method: Callable[..., Any] = pqtr_cv,
    nfolds: int | None = None,
    folds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    u: Dimensions | None = None,
    u_grid: Iterable[Dimensions] | None = None,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PredictionIntervals:
    """Fit intervals that hold a share `coverage` of new subjects' outcomes.

    Two quantiles are fitted to all subjects, and moved outwards by the margin that their held-out
    versions need. `nfolds` is 10 by default, or the number of groups if that is less. The other
    arguments are `cross_validate`'s.
    """
    recipe = make_recipe(method, u, u_grid)
    coverage = share("coverage", coverage)
    arrays = Arrays(X, subject_axis, mask, labels)
    problem = make_problem(arrays, y, coverage, Z, n_jobs, folds=folds, groups=groups)
    split = make_split(_FOLDS if nfolds is None else nfolds, folds, groups, seed)
    if nfolds is None:
        split = (min(_FOLDS, len(set(split[2] or range(problem.x.size)))), *split[1:])
    with watched(problem, "prediction_intervals", progress) as problem:
        described, held_out, figures = _core.prediction_intervals(problem, recipe, split)
    fits = build_fits(Fit, described, problem)
    return PredictionIntervals(
        coverage, fits, build_validation(held_out, recipe, fits.tau, problem), *figures
    )
