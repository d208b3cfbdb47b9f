from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._records import (
    Controls,
    Draws,
    Estimates,
    Floats,
    Limits,
    Method,
    Neighbours,
    Observations,
    Problem,
    Split,
    TargetedRequest,
    Totals,
    TotalsRequest,
)

__all__ = [
    "VERSION",
    "FamilyModel",
    "Hazards",
    "Weight",
    "add_totals",
    "bootstrap",
    "coef_covariance",
    "concordance",
    "connected_cells",
    "cross_validate",
    "difference_test",
    "distribution_figures",
    "fit",
    "fit_cox",
    "fit_family",
    "fit_function",
    "fit_targeted",
    "function_distribution",
    "function_quantiles",
    "gain_errors",
    "joint_wald",
    "linear_predictor",
    "locate_subjects",
    "partition_products",
    "partition_scores",
    "partition_totals",
    "permutation_test",
    "predict",
    "predict_targeted",
    "prediction_intervals",
    "project",
    "quantile_regression",
    "risk_table",
    "rq",
    "spiked_covariance",
    "tucker",
    "uncross",
    "uniformity",
    "wald_intervals",
    "wald_p_values",
    "widen",
]

VERSION: str

_Fields: TypeAlias = dict[str, Any]
_Arrays: TypeAlias = dict[str, Floats]
_Function: TypeAlias = Callable[[Floats, int, int, Floats], Floats]

def fit(
    problem: Problem, taus: Sequence[float], method: Method, split: Split | None
) -> list[_Fields]: ...
def predict(fits: Sequence[object], x: object, z: Floats, n_jobs: int | None) -> Floats: ...
def project(
    centre: Floats, directions: Sequence[Floats], x: object, n_jobs: int | None
) -> Floats: ...
def locate_subjects(model: _Fields, x: object, z: Floats, n_jobs: int | None) -> list[Floats]: ...
def distribution_figures(
    model: _Fields, subjects: Sequence[Floats], figure: str, values: Floats
) -> Floats: ...
def tucker(array: Floats) -> tuple[Floats, list[Floats]]: ...
def permutation_test(problem: Problem, taus: Sequence[float], draws: Draws) -> list[_Fields]: ...
def difference_test(problem: Problem, taus: Sequence[float], draws: Draws) -> _Fields: ...
def bootstrap(
    problem: Problem, taus: Sequence[float], method: Method, draws: Draws
) -> list[_Fields]: ...
def cross_validate(
    problem: Problem, taus: Sequence[float], method: Method, split: Split, repeats: int
) -> _Fields: ...
def gain_errors(influence: Floats) -> list[list[float]]: ...
def connected_cells(
    map: Floats, chosen: NDArray[np.bool_], neighbours: Neighbours
) -> NDArray[np.uintp]: ...
def prediction_intervals(
    problem: Problem, coverage: float, method: Method, split: Split
) -> _Fields: ...
def widen(quantiles: Floats, margin: float) -> Floats: ...
def partition_totals(
    x: object, first: int, centre: Floats | None, request: TotalsRequest
) -> Totals: ...
def add_totals(parts: Sequence[Totals]) -> Totals: ...
def partition_scores(
    x: object, first: int, centre: Floats, sets: Sequence[Sequence[Floats]]
) -> list[Floats]: ...
def partition_products(
    x: object, first: int, centre: Floats, arrays: Sequence[Floats], squared: bool
) -> Floats: ...
def uncross(quantiles: Floats, taus: Sequence[float]) -> tuple[Floats, int]: ...
def quantile_regression(
    design: Floats,
    y: Floats,
    tau: float,
    weights: Floats | None,
    limits: Limits,
    n_jobs: int | None,
) -> _Fields: ...
def wald_intervals(estimates: Estimates, level: float) -> Floats: ...
def joint_wald(chosen: Sequence[int], coef: Floats, cov: Floats, degrees: Floats) -> _Fields: ...
def rq(
    design: Floats, rows: Observations, taus: Sequence[float], covariance: str, n_jobs: int | None
) -> list[_Fields]: ...
def wald_p_values(estimates: Estimates) -> Floats: ...

@final
class Weight:
    @staticmethod
    def truncated(delta_left: float, delta_right: float, sigma: float | None) -> Weight: ...
    @staticmethod
    def sampled(function: Callable[[Floats], Floats]) -> Weight: ...
    def at(self, levels: Sequence[float]) -> list[float]: ...

@final
class FamilyModel:
    def __new__(cls, name: str, coef: Floats, whole_counts: bool) -> FamilyModel: ...
    def quantiles(
        self, design: Floats, offset: Floats | None, levels: Sequence[float]
    ) -> Floats: ...
    def means(self, design: Floats, offset: Floats | None) -> Floats: ...
    def distribution(self, design: Floats, offset: Floats | None, y: Floats) -> _Arrays: ...
    def uniform_levels(self, design: Floats, offset: Floats | None, y: Floats) -> Floats: ...

@final
class Hazards:
    def __new__(cls, knots: Floats, coef: Floats, cov: Floats) -> Hazards: ...
    def quantiles(self, design: Floats, levels: Sequence[float]) -> Floats: ...
    def distribution(self, design: Floats, times: Floats) -> _Arrays: ...
    def log_ratios(self, design: Floats, reference: Floats) -> _Arrays: ...
    def ratios(self, design: Floats, reference: Floats) -> _Arrays: ...
    def expected(self, design: Floats, rows: Observations) -> _Arrays: ...
    def survival(self, design: Floats, rows: Observations) -> _Arrays: ...
    def residuals(self, design: Floats, rows: Observations) -> _Arrays: ...
    def curves(self, design: Floats, times: Floats, band: str, level: float) -> _Arrays: ...

def fit_family(name: str, design: Floats, rows: Observations, controls: Controls) -> _Fields: ...
def fit_function(
    function: _Function, design: Floats, rows: Observations, controls: Controls
) -> _Fields: ...
def fit_cox(
    inner: int | None,
    knots: Sequence[float] | None,
    design: Floats,
    rows: Observations,
    controls: Controls,
) -> _Fields: ...
def function_quantiles(
    function: _Function, theta: Sequence[float], count: int, levels: Sequence[float]
) -> Floats: ...
def function_distribution(function: _Function, theta: Sequence[float], y: Floats) -> _Arrays: ...
def linear_predictor(design: Floats, coef: Floats, cov: Floats) -> _Arrays: ...
def uniformity(rows: Observations, levels: Floats, entry_levels: Floats) -> _Arrays: ...
def risk_table(rows: Observations, times: Floats) -> _Arrays: ...
def concordance(rows: Observations, risk: Floats) -> dict[str, float]: ...
def fit_targeted(request: TargetedRequest) -> tuple[list[_Fields], int]: ...
def predict_targeted(coef: Floats, intercept: Floats, x: Floats) -> Floats: ...
def spiked_covariance(
    directions: Floats, spikes: Floats, noise: float, scale: Floats
) -> Floats: ...
def coef_covariance(directions: Floats, scale: Floats, factors: _Arrays) -> Floats: ...
