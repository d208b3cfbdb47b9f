"""Exact linear quantile regression."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import (
    Floats,
    check_same_index,
    floats,
    integer,
    real,
    thread_count,
    vector,
)
from .._common.report import fields, warn_about
from .._common.result import Entries, Result
from .._records import Limits


@dataclass(eq=False, repr=False)
class QuantileRegression(Result, kind="quantile_regression"):
    """The result of `quantile_regression`."""

    tau: float
    coef: Floats
    """A coefficient for each column; 0 for a dropped one."""
    loss: float
    """The minimum: the weighted sum of the check losses."""
    rank_scores: Floats
    """The dual solution: 1 above the fit, 0 below. Of several, the one nearest one half."""
    residuals: Floats
    dropped: tuple[int, ...]
    """The columns that the others explain."""
    converged: bool
    """Whether the rank scores prove that the fit is a minimum."""

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        return super()._restored(entries, dropped=tuple(entries["dropped"]), **fields)

    def __repr__(self) -> str:
        entries = [
            ("tau", self.tau),
            ("subjects", len(self.residuals)),
            ("coef", self.coef),
            ("check loss", f"{self.loss:.6g}"),
        ]
        return fields("Quantile regression", entries)


def quantile_regression(
    A: ArrayLike,
    y: ArrayLike,
    tau: float = 0.5,
    *,
    weights: ArrayLike | None = None,
    maxit: int = 200,
    tol: float = 1e-8,
    n_jobs: int | None = None,
) -> QuantileRegression:
    """Minimise ``sum(weights * r * (tau - (r < 0)))`` over ``r = y - A @ coef``, exactly.

    No intercept is added. Where several `coef` reach the minimum, the choice among them depends
    neither on the order of the rows nor on the units. `maxit` and `tol` limit the MM steps that
    come before the exact finish: they change the time taken, not the result. Nor does `n_jobs`,
    which is as in `pqtr`.
    """
    check_same_index(A=A, y=y, weights=weights)
    design, tau = floats("A", A), real("tau", tau)
    if design.ndim not in (1, 2):
        raise ValueError(f"A: expected a matrix with a row per subject, got shape {design.shape}")
    result = _core.quantile_regression(
        design[:, None] if design.ndim == 1 else design,
        vector("y", y),
        tau,
        None if weights is None else vector("weights", weights),
        Limits(integer("maxit", maxit), real("tol", tol)),
        thread_count(n_jobs),
    )
    fit = QuantileRegression(tau, **result)
    if fit.dropped or not fit.converged:
        names = list(getattr(A, "columns", range(len(fit.coef))))
        warn_about([f"column {names[index]}" for index in fit.dropped], fit.converged, 2)
    return fit
