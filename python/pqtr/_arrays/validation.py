"""Nested cross-validation of a whole procedure."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, is_several
from .._common.report import Report, table, warn_about
from .._common.result import Entries, Result
from .._plots import charts
from .._records import Method
from .._sources.scans import SubjectAxis
from .estimators import pqtr_cv
from .methods import MethodOptions, given_method
from .problem import Arrays, Study, make_split, make_study, quantile_levels
from .progress import watched

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Performance(TypedDict):
    subjects: int
    loss: float
    baseline_loss: float
    gain: float
    below: float


_COLUMNS = list(Performance.__annotations__)


@dataclass(eq=False, repr=False)
class Validation(Result, kind="cross_validate"):
    """Held-out performance. For a sequence of `tau`, each figure has an entry for each level."""

    method: str
    tau: float | list[float]
    y: Floats
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    dropped: list[str]
    _overall: list[Performance]
    _by_fold: list[list[Performance]]
    _us: list[list[list[int]]]
    _predictions: Floats

    @property
    def loss(self) -> Any:
        """The mean held-out check loss."""
        return self._figure("loss")

    @property
    def baseline_loss(self) -> Any:
        """The same for the covariate-only model."""
        return self._figure("baseline_loss")

    @property
    def gain(self) -> Any:
        """The fractional drop in loss against that model; negative if the arrays do harm."""
        return self._figure("gain")

    @property
    def below(self) -> Any:
        """The fraction of outcomes below the prediction, which should be near `tau`."""
        return self._figure("below")

    @property
    def predictions(self) -> Floats:
        """Each subject's held-out quantile."""
        return self._predictions if isinstance(self.tau, list) else self._predictions[:, 0]

    def table(self) -> DataFrame:
        """A row for each level and fold, with the `u` of that fold's fit."""
        import pandas as pd

        return pd.DataFrame(self._folds(), columns=["tau", "fold", "u", *_COLUMNS])

    def summary(self) -> Report:
        """The overall figures and each fold's."""
        header = (" tau", "fold", "u", *(f" {name}" for name in _COLUMNS))
        return Report.of(
            self.__repr__(),
            table("By fold", [header, *self._folds()]),
            "The gain is 1 - loss / baseline_loss, against the model without the arrays.",
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the fraction of outcomes below each level's prediction, overall and by fold."""
        by_fold = np.array([[one["below"] for one in fold] for fold in self._by_fold])
        return charts.calibration(self._taus, np.atleast_1d(self.below), by_fold, ax)

    def __repr__(self) -> str:
        rows = [
            (tau, *figures.values()) for tau, figures in zip(self._taus, self._overall, strict=True)
        ]
        title = f"Held-out performance of {self.method} in {len(self._by_fold)} folds"
        return table(title, [(" tau", *(f" {name}" for name in _COLUMNS)), *rows])

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(
            overall=self._overall,
            by_fold=self._by_fold,
            u=self._us,
            held_out=self._predictions,
            **entries,
        )

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_overall"], fields["_by_fold"] = entries.pop("overall"), entries.pop("by_fold")
        fields["_us"], fields["_predictions"] = entries.pop("u"), entries.pop("held_out")
        return super()._restored(entries, **fields)

    @property
    def _taus(self) -> list[float]:
        return self.tau if isinstance(self.tau, list) else [self.tau]

    def _figure(self, name: str) -> Any:
        values = [dict(figures)[name] for figures in self._overall]
        return np.array(values) if isinstance(self.tau, list) else values[0]

    def _folds(self) -> list[tuple[Any, ...]]:
        return [
            (tau, fold, tuple(self._us[fold][level]), *figures[level].values())
            for level, tau in enumerate(self._taus)
            for fold, figures in enumerate(self._by_fold)
        ]


def cross_validate(
    X: Any,
    y: ArrayLike,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    *,
    method: Callable[..., Any] = pqtr_cv,
    nfolds: int = 5,
    folds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[MethodOptions],
) -> Validation:
    """Measure how a method does on subjects that neither its fit nor its tuning saw.

    The other arguments are `pqtr_cv`'s, and describe the outer folds.

    Parameters
    ----------
    method
        `pqtr`, `pqtr_cv`, `pqtr_refined` or `pqtr_distribution`. One that tunes itself does so in
        five inner folds.
    **options
        The method's own: `u` for `pqtr`, `u_grid` for `pqtr_cv`, and `ridge`, `ties`, `maxit` and
        `tol` for both.
    """
    estimator, taus = given_method(method, options), quantile_levels(tau)
    arrays = Arrays(X, subject_axis, mask, labels)
    study = make_study(arrays, y, Z, n_jobs, folds=folds, groups=groups)
    split = make_split(nfolds, folds, groups, seed)
    with watched(study.problem, "cross_validate", progress) as problem:
        found = _core.cross_validate(problem, taus, estimator, split)
    warn_about(study.names(found["dropped"]), True, 2)
    return build_validation(found, estimator, taus if is_several(tau) else taus[0], study)


def build_validation(found: dict[str, Any], method: Method, tau: Any, study: Study) -> Validation:
    found["dropped"] = study.names(found["dropped"])
    return Validation(**found, method=method.name, tau=tau, y=study.problem.y.copy())
