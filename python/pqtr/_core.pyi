from collections.abc import Callable, Sequence
from typing import Any, final

from ._arguments import Floats
from ._families import Evaluator
from ._fit import Fit
from ._formula import Observations
from ._problem import Draws, Problem, Recipe, Split
from ._qest import Controls
from ._scans import Scans
from ._targeted import Request

__all__ = [
    "VERSION",
    "Hazards",
    "Weight",
    "bootstrap",
    "coef_covariance",
    "concordance",
    "cross_validate",
    "difference_test",
    "effect_interval",
    "family_distribution",
    "family_means",
    "family_quantiles",
    "fit",
    "fit_cox",
    "fit_cv",
    "fit_family",
    "fit_function",
    "fit_refined",
    "fit_targeted",
    "function_distribution",
    "function_quantiles",
    "linear_predictor",
    "permutation_test",
    "predict",
    "predict_targeted",
    "prediction_intervals",
    "project",
    "quantile_regression",
    "risk_table",
    "share_products",
    "share_scores",
    "share_totals",
    "spiked_covariance",
    "uncross",
    "uniformity",
    "widen",
]

VERSION: str

def fit(problem: Problem, u: Sequence[int] | None) -> list[dict[str, Any]]: ...
def fit_cv(
    problem: Problem, u_grid: Sequence[Sequence[int]] | None, split: Split
) -> list[dict[str, Any]]: ...
def fit_refined(problem: Problem, split: Split) -> list[dict[str, Any]]: ...
def predict(fits: Sequence[Fit], x: Scans, z: Floats, n_jobs: int | None) -> Floats: ...
def project(
    centre: Floats, directions: Sequence[Floats], x: Scans, n_jobs: int | None
) -> Floats: ...
def permutation_test(problem: Problem, draws: Draws) -> list[dict[str, Any]]: ...
def difference_test(problem: Problem, draws: Draws) -> dict[str, Any]: ...
def bootstrap(
    problem: Problem, u: Sequence[int] | None, draws: Draws
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]: ...
def effect_interval(effect: tuple[float, float, float], level: float) -> list[float]: ...
def cross_validate(problem: Problem, recipe: Recipe, split: Split) -> dict[str, Any]: ...
def prediction_intervals(
    problem: Problem, recipe: Recipe, split: Split
) -> tuple[list[dict[str, Any]], dict[str, Any], list[float]]: ...
def widen(quantiles: Floats, margin: float) -> Floats: ...
def share_totals(
    x: Scans, first: int, centre: Floats | None, tally: tuple[Floats, Floats, bool]
) -> tuple[Floats, Floats, list[list[Floats]]]: ...
def share_scores(
    x: Scans, first: int, centre: Floats, sets: Sequence[Sequence[Floats]]
) -> list[Floats]: ...
def share_products(x: Scans, first: int, centre: Floats, arrays: Sequence[Floats]) -> Floats: ...
def uncross(quantiles: Floats, taus: Sequence[float]) -> tuple[Floats, int]: ...
def quantile_regression(
    design: Floats,
    y: Floats,
    tau: float,
    weights: Floats | None,
    limits: tuple[int, float],
    n_jobs: int | None,
) -> tuple[Floats, float, Floats, Floats, tuple[int, ...], bool]: ...

@final
class Weight:
    @staticmethod
    def truncated(delta_left: float, delta_right: float, sigma: float | None) -> Weight: ...
    @staticmethod
    def sampled(function: Callable[[Floats], Floats]) -> Weight: ...
    def at(self, levels: Sequence[float]) -> list[float]: ...

@final
class Hazards:
    def __new__(cls, knots: Floats, coef: Floats, cov: Floats) -> Hazards: ...
    def quantiles(self, design: Floats, levels: Sequence[float]) -> Floats: ...
    def distribution(self, design: Floats, times: Floats) -> list[Floats]: ...
    def expected(self, design: Floats, rows: Observations) -> list[Floats]: ...
    def residuals(self, design: Floats, rows: Observations) -> list[Floats]: ...
    def curves(self, design: Floats, times: Floats, band: str, level: float) -> list[Floats]: ...

def fit_family(
    name: str, design: Floats, rows: Observations, controls: Controls
) -> dict[str, Any]: ...
def fit_function(
    function: Evaluator, design: Floats, rows: Observations, controls: Controls
) -> dict[str, Any]: ...
def fit_cox(
    inner: int | None,
    knots: Sequence[float] | None,
    design: Floats,
    rows: Observations,
    controls: Controls,
) -> dict[str, Any]: ...
def family_quantiles(
    name: str, coef: Floats, design: Floats, offset: Floats | None, levels: Sequence[float]
) -> Floats: ...
def family_means(name: str, coef: Floats, design: Floats, offset: Floats | None) -> Floats: ...
def family_distribution(
    name: str, coef: Floats, design: Floats, offset: Floats | None, y: Floats
) -> list[Floats]: ...
def function_quantiles(
    function: Evaluator, theta: Sequence[float], count: int, levels: Sequence[float]
) -> Floats: ...
def function_distribution(
    function: Evaluator, theta: Sequence[float], y: Floats
) -> list[Floats]: ...
def linear_predictor(design: Floats, coef: Floats, cov: Floats) -> list[Floats]: ...
def uniformity(rows: Observations, levels: Floats, entry_levels: Floats) -> list[Floats]: ...
def risk_table(rows: Observations, times: Floats) -> list[Floats]: ...
def concordance(rows: Observations, risk: Floats) -> tuple[float, float]: ...
def fit_targeted(request: Request) -> tuple[list[dict[str, Any]], int]: ...
def predict_targeted(coef: Floats, intercept: Floats, x: Floats) -> Floats: ...
def spiked_covariance(
    directions: Floats, spikes: Floats, noise: float, scale: Floats
) -> Floats: ...
def coef_covariance(
    directions: Floats, scale: Floats, factors: tuple[Floats, Floats, Floats]
) -> Floats: ...
