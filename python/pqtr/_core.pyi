from collections.abc import Sequence
from typing import Any

from ._arguments import Floats
from ._fit import Fit
from ._partial import Problem
from ._scans import Scans

__all__ = ["VERSION", "fit", "fit_cv", "predict", "quantile_regression", "uncross"]

VERSION: str

def fit(problem: Problem, u: Sequence[int] | None) -> list[dict[str, Any]]: ...
def fit_cv(
    problem: Problem,
    u_grid: Sequence[Sequence[int]] | None,
    nfolds: int,
    folds: Sequence[int] | None,
    groups: Sequence[int] | None,
    seed: int,
) -> list[dict[str, Any]]: ...
def predict(fits: Sequence[Fit], x: Scans, z: Floats, n_jobs: int | None) -> Floats: ...
def uncross(quantiles: Floats, taus: Sequence[float]) -> tuple[Floats, int]: ...
def quantile_regression(
    design: Floats, y: Floats, tau: float, weights: Floats | None, maxit: int, tol: float
) -> tuple[Floats, float, Floats, Floats, tuple[int, ...], bool]: ...
