"""Calibrated prediction intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import Floats, probability
from .._common.report import Report, fields
from .._common.result import Result
from .._plots import charts
from .._sources.scans import Arrays, SubjectAxis
from .distribution import build_distribution
from .distribution_fit import DistributionLevels
from .estimators import build_fits, pqtr_cv
from .fit import Fit, QuantileFits
from .methods import MethodOptions, given_method
from .missing import Missing
from .problem import make_study
from .progress import watched
from .validation import Validation, build_validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_FOLDS = 10


@dataclass(eq=False, repr=False)
class PredictionIntervals(Result, kind="prediction_intervals"):
    """The result of `prediction_intervals`."""

    coverage: float
    fits: QuantileFits[Fit] | DistributionLevels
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
        return charts.bands(self.validation.y, self._held_out(), ax)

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
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[MethodOptions],
) -> PredictionIntervals:
    """Fit intervals that hold a fraction `coverage` of new subjects' outcomes.

    Two quantiles are fitted to all subjects, and moved outwards by the margin that their held-out
    versions need. `nfolds` is 10 by default, or the number of groups if that is less. The other
    arguments are `cross_validate`'s.
    """
    estimator, coverage = given_method(method, options), probability("coverage", coverage)
    arrays = Arrays(X, subject_axis, mask, labels, mesh, missing)
    study = make_study(arrays, y, Z, n_jobs, weights, folds=folds, groups=groups)
    split = study.split(_FOLDS if nfolds is None else nfolds, seed)
    if nfolds is None:
        units = len(set(split.groups)) if split.groups else len(study.problem.y)
        split = split._replace(nfolds=min(_FOLDS, units))
    with watched(study.problem, "prediction_intervals", progress) as problem:
        found = _core.prediction_intervals(problem, coverage, estimator, split)
    described = found.pop("fits")
    fits: QuantileFits[Fit] | DistributionLevels
    if estimator.name == "pqtr_distribution":
        taus = [level["tau"] for level in described]
        fits = DistributionLevels(build_distribution(described[0], study, None, 3), taus)
    else:
        fits = build_fits(described, study, stacklevel=3)
    validation = build_validation(found.pop("validation"), estimator, fits.tau, study, split)
    return PredictionIntervals(coverage, fits, validation, **found)
