"""Nested cross-validation of a whole procedure."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _plots
from ._arguments import Floats, is_several
from ._partial import pqtr, pqtr_cv, pqtr_refined
from ._problem import (
    Arrays,
    Dimensions,
    Problem,
    Recipe,
    dimensions,
    grid,
    make_problem,
    make_split,
)
from ._progress import watched
from ._report import Report, table, warn_about
from ._result import Result
from ._scans import SubjectAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Figures = tuple[int, float, float, float, float]

_COLUMNS = ["subjects", "loss", "baseline_loss", "gain", "below"]


@dataclass(eq=False, repr=False)
class Validation(Result):
    """Held-out performance. For a sequence of `tau`, each figure has an entry for each level."""

    method: str
    tau: float | list[float]
    y: Floats
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    dropped: list[str]
    _overall: list[Figures]
    _by_fold: list[list[Figures]]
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
        """The share of outcomes below the prediction, which should be near `tau`."""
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
        """Draws the calibration: the share below each level's prediction, overall and by fold."""
        by_fold = np.array(self._by_fold)[:, :, -1]
        return _plots.calibration(self._taus, np.atleast_1d(self.below), by_fold, ax)

    def __repr__(self) -> str:
        rows = [(tau, *figures) for tau, figures in zip(self._taus, self._overall, strict=True)]
        title = f"Held-out performance of {self.method} in {len(self._by_fold)} folds"
        return table(title, [(" tau", *(f" {name}" for name in _COLUMNS)), *rows])

    @property
    def _taus(self) -> list[float]:
        return self.tau if isinstance(self.tau, list) else [self.tau]

    def _figure(self, name: str) -> Any:
        values = [figures[_COLUMNS.index(name)] for figures in self._overall]
        return np.array(values) if isinstance(self.tau, list) else values[0]

    def _folds(self) -> list[tuple[Any, ...]]:
        return [
            (tau, fold, tuple(self._us[fold][level]), *figures[level])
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
    u: Dimensions | None = None,
    u_grid: Iterable[Dimensions] | None = None,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Validation:
    """Measure how a method does on subjects that neither its fit nor its tuning saw.

    The other arguments are `pqtr_cv`'s, and describe the outer folds.

    Parameters
    ----------
    method
        `pqtr`, `pqtr_cv` or `pqtr_refined`. One that tunes itself does so in five inner folds.
    u, u_grid
        Passed to `pqtr` and to `pqtr_cv`.
    """
    recipe = make_recipe(method, u, u_grid)
    arrays = Arrays(X, subject_axis, mask, labels)
    problem = make_problem(arrays, y, tau, Z, n_jobs, folds=folds, groups=groups)
    with watched(problem, "cross_validate", progress) as problem:
        found = _core.cross_validate(problem, recipe, make_split(nfolds, folds, groups, seed))
    warn_about(problem.names(found["dropped"]), True, 2)
    return build_validation(
        found, recipe, problem.taus if is_several(tau) else problem.taus[0], problem
    )


def make_recipe(method: Any, u: Any, u_grid: Any) -> Recipe:
    if not any(method is known for known in (pqtr, pqtr_cv, pqtr_refined)):
        raise TypeError(
            f"method: expected the function pqtr, pqtr_cv or pqtr_refined, got {method!r:.60}"
        )
    for name, given, owner in [("u", u, pqtr), ("u_grid", u_grid, pqtr_cv)]:
        if given is not None and method is not owner:
            raise ValueError(
                f"{name}: expected only with method={owner.__name__}, got {method.__name__}"
            )
    return method.__name__, dimensions("u", u), grid(u_grid)


def build_validation(
    found: dict[str, Any], recipe: Recipe, tau: Any, problem: Problem
) -> Validation:
    found["dropped"] = problem.names(found["dropped"])
    return Validation(**found, method=recipe[0], tau=tau, y=problem.y.copy())
