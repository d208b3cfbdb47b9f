"""Nested cross-validation of a whole procedure."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._archive import Saved
from .._common import wald
from .._common.arguments import Floats, integer, is_several
from .._common.report import Report, table, warn_about
from .._common.result import Entries, Result
from .._plots import charts
from .._records import Estimates, Method, Observations, Split
from .._sources.scans import Arrays, SubjectAxis
from .cautions import subject_notes
from .classes import coded
from .estimators import pqtr_cv
from .methods import MethodOptions, given_method
from .missing import Missing
from .problem import Study, make_study, quantile_levels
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
    absolute_error: float | None
    correlation: float | None
    concordance: float | None


_COLUMNS = list(Performance.__annotations__)


@dataclass(eq=False, repr=False)
class Validation(Result, kind="cross_validate"):
    """Held-out performance. For a sequence of `tau`, each figure has an entry for each level."""

    method: str
    tau: float | list[float]
    y: Floats
    folds: NDArray[np.int64]
    """The fold of each subject in the first repeat, from 0."""
    repeats: int
    left_out: list[int]
    """The places of the subjects that ``missing="allow"`` left out. They have no rows here."""
    dropped: list[str]
    _overall: list[Performance]
    _by_fold: list[list[Performance]]
    _us: list[list[list[int]]]
    _predictions: Floats
    _influence: Floats | None
    _groups: NDArray[np.intp] | None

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
    def gain_std_error(self) -> Any:
        """Over subjects, or over groups if there are any."""
        return self._by_level(self._gains().std_errors.tolist())

    @property
    def absolute_error(self) -> Any:
        """The mean distance from the held-out quantile to the outcome."""
        return self._figure("absolute_error")

    @property
    def correlation(self) -> Any:
        """Pearson's, of the held-out quantile with the outcome."""
        return self._figure("correlation")

    @property
    def concordance(self) -> Any:
        """The share of pairs of subjects that are put in the right order: Harrell's C."""
        return self._figure("concordance")

    @property
    def auc(self) -> Any:
        """The area under the ROC curve, for an outcome with two values."""
        if (count := len(np.unique(self.y))) != 2:
            raise AttributeError(
                f"auc needs an outcome with two values, not {count}; use concordance"
            )
        return self.concordance

    @property
    def below(self) -> Any:
        """The fraction of outcomes below the prediction, which should be near `tau`."""
        return self._figure("below")

    @property
    def predictions(self) -> Floats:
        """Each subject's held-out quantile, in the first repeat."""
        return self._predictions if isinstance(self.tau, list) else self._predictions[:, 0]

    def compare(self, other: Validation, level: float = 0.95) -> DataFrame:
        """How far each level's gain exceeds that of `other`, paired by subject or group.

        Both must be of the same outcomes, levels and groups. Give them the same `Z` and `seed` too.
        """
        import pandas as pd

        if not isinstance(other, Validation):
            raise TypeError(f"other: expected a result of cross_validate, got {other!r:.60}")
        for what, name in {"outcomes": "y", "levels": "_taus", "groups": "_groups"}.items():
            if not np.array_equal(getattr(self, name), getattr(other, name)):
                raise ValueError(f"other: expected a validation with the same {what}, got others")
        columns = wald.columns(self._gains(other), level)
        return pd.DataFrame(columns, pd.Index(self._taus, name="tau"))

    def table(self) -> DataFrame:
        """A row for each level and fold, with the `u` of its fit. Each repeat has further folds."""
        import pandas as pd

        return pd.DataFrame(self._folds(), columns=["tau", "fold", "u", *_COLUMNS])

    def summary(self) -> Report:
        """The overall figures and each fold's."""
        header = (" tau", "fold", "u", *(f" {name}" for name in _COLUMNS))
        return Report.of(
            self.__repr__(),
            *subject_notes(None, self.left_out),
            table("By fold", [header, *self._folds()]),
            "The gain is 1 - loss / baseline_loss, against the model without the arrays.",
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the fraction of outcomes below each level's prediction, overall and by fold."""
        by_fold = np.array([[one["below"] for one in fold] for fold in self._by_fold])
        return charts.calibration(self._taus, np.atleast_1d(self.below), by_fold, ax)

    def __repr__(self) -> str:
        figures = {"tau": self._taus, "gain": self.gain}
        if self._influence is not None:
            order = "auc" if hasattr(self, "auc") else "concordance"
            names = ("gain_std_error", "absolute_error", "correlation", order)
            figures |= {name: getattr(self, name) for name in names}
        figures |= {name: getattr(self, name) for name in ("below", "loss", "baseline_loss")}
        rows = zip(*(np.atleast_1d(values).tolist() for values in figures.values()), strict=True)
        times = f", repeated {self.repeats} times" * (self.repeats > 1)
        title = (
            f"Held-out performance of {self.method} for {len(self.y)} subjects in "
            f"{len(self._by_fold) // self.repeats} folds{times}"
        )
        return table(title, [tuple(f" {name}" for name in figures), *rows])

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(
            overall=self._overall,
            by_fold=self._by_fold,
            u=self._us,
            held_out=self._predictions,
            influence=self._influence,
            groups=self._groups,
            **entries,
        )

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_overall"], fields["_by_fold"] = entries.pop("overall"), entries.pop("by_fold")
        fields["_us"], fields["_predictions"] = entries.pop("u"), entries.pop("held_out")
        fields["_influence"], fields["_groups"] = entries.pop("influence"), entries.pop("groups")
        entries["left_out"] = entries["left_out"] or []
        entries["repeats"] = entries["repeats"] or 1
        return super()._restored(entries, **fields)

    @property
    def _taus(self) -> list[float]:
        return self.tau if isinstance(self.tau, list) else [self.tau]

    def _figure(self, name: str) -> Any:
        return self._by_level([dict(figures)[name] for figures in self._overall])

    def _by_level(self, values: list[Any]) -> Any:
        return np.array(values) if isinstance(self.tau, list) else values[0]

    def _gains(self, other: Validation | None = None) -> Estimates:
        """Each level's gain, less that of any `other`."""
        gains, influence = np.atleast_1d(self.gain), self._known_influence()
        if other is not None:
            gains, influence = gains - other.gain, influence - other._known_influence()
        return Estimates(gains, *np.transpose(_core.gain_errors(influence)).copy())

    def _known_influence(self) -> Floats:
        if self._influence is None:
            raise ValueError("this validation was saved without standard errors; run it again")
        return self._influence

    def _folds(self) -> list[tuple[Any, ...]]:
        return [
            (tau, fold, tuple(self._us[fold][level]), *figures[level].values())
            for level, tau in enumerate(self._taus)
            for fold, figures in enumerate(self._by_fold)
        ]


def cross_validate(
    X: Any,
    y: ArrayLike | Observations,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    *,
    method: Callable[..., Any] = pqtr_cv,
    nfolds: int = 5,
    repeats: int = 1,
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
) -> Validation:
    """Measure how a method does on subjects that neither its fit nor its tuning saw.

    The other arguments are `pqtr_cv`'s, and describe the outer folds.

    Parameters
    ----------
    method
        `pqtr`, `pqtr_cv`, `pqtr_refined` or `pqtr_distribution`. One that tunes itself does so in
        five inner folds. The last also takes ``Surv(time, event)``, and suits classes best.
    repeats
        The number of random splits into folds, whose figures are averaged.
    **options
        The method's own: `u` for `pqtr`, `u_grid` for `pqtr_cv`, and `ridge`, `ties`, `maxit` and
        `tol` for both.
    """
    estimator, taus = given_method(method, options), quantile_levels(tau)
    arrays = Arrays(X, subject_axis, mask, labels, mesh, missing)
    study = make_study(arrays, coded(y)[0], Z, n_jobs, weights, folds=folds, groups=groups)
    split = study.split(nfolds, seed)
    with watched(study.problem, "cross_validate", progress) as problem:
        found = _core.cross_validate(
            problem, taus, estimator, split, integer("repeats", repeats, 1)
        )
    warn_about(study.names(found["dropped"]), True, 2)
    return build_validation(found, estimator, taus if is_several(tau) else taus[0], study, split)


def build_validation(
    found: dict[str, Any], method: Method, tau: Any, study: Study, split: Split
) -> Validation:
    found["dropped"] = study.names(found["dropped"])
    found["repeats"] = len(found["_by_fold"]) // (int(found["folds"].max()) + 1)
    found["left_out"] = study.geometry.left_out or []
    groups = None if split.groups is None else np.array(split.groups)
    return Validation(
        **found, method=method.name, tau=tau, y=study.problem.y.copy(), _groups=groups
    )
