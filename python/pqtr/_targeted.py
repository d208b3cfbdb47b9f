"""Targeted principal components regression."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from . import _core
from ._archive import Saved
from ._common import wald
from ._common.arguments import (
    Floats,
    by_name,
    check_same_index,
    floats,
    integer,
    is_several,
    real,
    thread_count,
)
from ._common.columns import read_column, table_columns
from ._common.errors import InputError
from ._common.report import FitWarning, Report, fields, table
from ._common.result import Entries, Result
from ._plots import charts
from ._records import Estimates, TargetedRequest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_TITLE = "Targeted principal components regression"
_MOST_SHOWN = 20


class _Setting(NamedTuple):
    """What the fits of a path share."""

    rows: int
    rho: float
    criterion: str
    x_names: list[Any] | None
    y_names: list[Any] | None
    one_response: bool


@dataclass(eq=False, repr=False)
class TPCRFit(Result, kind="tpcr"):
    """The result of `tpcr`.

    `coef`, `intercept`, `Sigma`, `Sigma_X` and the errors are in the original units. The
    likelihood, the criteria, `directions`, `spikes` and `noise_variance` are after any scaling.
    """

    k: int
    coef: Floats
    """A row for each predictor, and a column for each response."""
    intercept: Floats
    std_errors: Floats | None
    """Shaped like `coef`; None with a ridge or on the boundary."""
    Sigma: Floats
    """The responses' covariance given the predictors."""
    directions: Floats
    spikes: Floats
    """Each component's variance above `noise_variance`."""
    noise_variance: float
    x_scale: Floats
    loglik: float
    penalized_loglik: float
    n_params: int
    aic: float
    bic: float
    criterion: float
    boundary: bool
    """Whether a spike is 0, so that `coef` uses a direction with no excess variance."""
    converged: bool
    _factors: dict[str, Floats] | None
    _setting: _Setting
    path: list[TPCRFit] = field(default_factory=list)
    """The fit at each `k` that was tried, in increasing order."""

    @property
    def x_names(self) -> list[Any]:
        return self._setting.x_names or [f"x{index}" for index in range(len(self.coef))]

    @property
    def y_names(self) -> list[Any]:
        return self._setting.y_names or [f"y{index}" for index in range(len(self.Sigma))]

    @property
    def Sigma_X(self) -> Floats:
        """The predictors' covariance under the model."""
        return _core.spiked_covariance(
            self.directions, self.spikes, self.noise_variance, self.x_scale
        )

    @property
    def cov(self) -> Floats | None:
        """The covariance of ``coef.ravel(order="F")``; None when `std_errors` is."""
        if self._factors is None:
            return None
        return _core.coef_covariance(self.directions, self.x_scale, self._factors)

    def predict(self, X: Any) -> Floats:
        """A column for each response, or a vector if `Y` was one. Columns are matched by name."""
        values, _ = _matrix("X", X, self._setting.x_names)
        predictions = _core.predict_targeted(self.coef, self.intercept, np.atleast_2d(values))
        return predictions[:, 0] if self._setting.one_response else predictions

    def confint(self, level: float = 0.95) -> Floats:
        """Wald intervals: shaped like `coef`, with a last axis of (lower, upper)."""
        if self.std_errors is None:
            raise ValueError("a fit with a ridge or on the boundary has no standard errors")
        estimates = Estimates(self.coef.ravel(), self.std_errors.ravel())
        return wald.intervals(estimates, level).reshape(*self.coef.shape, 2)

    def table(self, level: float = 0.95) -> DataFrame:
        """Each coefficient by response and predictor, with any error, interval and p-value."""
        import pandas as pd

        index = pd.MultiIndex.from_product(
            [self.y_names, self.x_names], names=["response", "predictor"]
        )
        if self.std_errors is None:
            return pd.DataFrame({"estimate": self.coef.ravel("F")}, index)
        estimates = Estimates(self.coef.ravel("F"), self.std_errors.ravel("F"))
        return pd.DataFrame(wald.columns(estimates, level), index)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the criterion against k."""
        points = [(fit.k, fit.criterion, fit.boundary) for fit in self.path]
        return charts.criterion(points, self.k, self._setting.criterion, ax)

    def summary(self) -> Report:
        """The fit's figures, the criteria along the path, and each response's coefficients."""
        path = [
            (fit.k, fit.loglik, fit.aic, fit.bic, "boundary" * fit.boundary) for fit in self.path
        ]
        parts = [
            self.__repr__(),
            table("Path", [("k", " log-likelihood", " AIC", " BIC", ""), *path]),
        ]
        if len(self.path) > 1 and self is self.path[-1]:
            parts.append("The largest k won, so try larger ones, and judge them on held-out rows.")
        return Report.of(*parts, *map(self._coefficients, range(len(self.Sigma))))

    def __repr__(self) -> str:
        chosen = f", chosen by {self._setting.criterion}" * (len(self.path) > 1)
        entries = [
            ("rows", self._setting.rows),
            ("predictors", len(self.coef)),
            ("responses", len(self.Sigma)),
            ("k", f"{self.k}{chosen}" + " (on the boundary)" * self.boundary),
            ("rho", self._setting.rho),
            ("log-likelihood", f"{self.loglik:.6g}" + " (not converged)" * (not self.converged)),
        ]
        return fields(_TITLE, entries)

    def _saved(self, **entries: Any) -> Saved:
        path = [{**vars(fit), "cov_factors": fit._factors} for fit in self.path]
        return super()._saved(path=path, setting=self._setting, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        setting = _Setting(**entries["setting"])
        path = [
            cls(_factors=fit.pop("cov_factors"), _setting=setting, **fit) for fit in entries["path"]
        ]
        _link(path)
        return next(fit for fit in path if fit.k == entries["k"])

    def _coefficients(self, response: int) -> str:
        title, names, shown = (
            f"Coefficients for {self.y_names[response]!r}",
            self.x_names,
            np.arange(len(self.coef)),
        )
        if len(shown) > _MOST_SHOWN:
            title += f" (the {_MOST_SHOWN} largest; table() has all)"
            shown = np.sort(
                np.argsort(-np.abs(self.coef[:, response] * self.x_scale))[:_MOST_SHOWN]
            )
        errors = self.std_errors
        rows = [
            (names[i], self.coef[i, response], "" if errors is None else errors[i, response])
            for i in shown
        ]
        header = ("term", " estimate", "" if errors is None else " std. error")
        return table(title, [header, ("Intercept", self.intercept[response], ""), *rows])


def tpcr(
    X: Any,
    Y: Any,
    k: int | Iterable[int],
    *,
    rho: float = 0.0,
    center_X: bool = True,
    center_Y: bool = True,
    scale_X: bool = False,
    scale_Y: bool = False,
    criterion: Literal["aic", "bic"] | float = "bic",
    n_jobs: int | None = None,
) -> TPCRFit:
    """Regress `Y` on `k` principal components of `X` that are estimated with the help of `Y`.

    Parameters
    ----------
    X, Y
        Matrices or data frames of numbers, with a row for each subject. `Y` may be a vector.
    k
        The number of components, below the rank of `X`, or several to choose from.
    rho
        The ridge penalty ``rho / 2 * trace(inv(Sigma) @ coef.T @ coef)``, in working units. It is
        needed unless there are more rows than predictors and responses together.
    center_X, center_Y, scale_X, scale_Y
        Whether to subtract each column's mean, and to divide it by its standard deviation. The
        model takes the predictors to share a unit, so scale those that do not.
    criterion
        "aic", "bic", or the penalty on each parameter that is added to -2 log-likelihood.
    n_jobs
        The number of threads, as in `pqtr`.
    """
    check_same_index(X=X, Y=Y)
    (x, x_names), (y, y_names) = _matrix("X", X), _matrix("Y", Y)
    if x.ndim != 2:
        raise ValueError(f"X: expected a matrix with a row for each subject, got shape {x.shape}")
    penalty, criterion_name = _penalty(criterion)
    ks = [
        integer("k", count, 1)
        for count in (k if isinstance(k, Iterable) and is_several(k) else [k])
    ]
    center, scale = (bool(center_X), bool(center_Y)), (bool(scale_X), bool(scale_Y))
    responses = y[:, None] if y.ndim == 1 else y
    request = TargetedRequest(
        x, responses, ks, real("rho", rho), *center, *scale, penalty, thread_count(n_jobs)
    )
    try:
        described, best = _core.fit_targeted(request)
    except InputError as error:
        if error.cell and (names := x_names if error.argument == "X" else y_names):
            subject = "" if error.subject is None else f" for subject {error.subject} at"
            error._reword(f"{subject or ' in'} column {names[error.cell[0]]!r}")
        raise
    setting = _Setting(len(x), request.rho, criterion_name, x_names, y_names, y.ndim == 1)
    path = [TPCRFit(**found, _setting=setting) for found in described]
    _link(path)
    if path[best].boundary:
        message = (
            f"at k = {path[best].k} a component has no variance above the noise, so the fit drifts "
            "towards least squares and has no standard errors; k may be too large for the model"
        )
        warnings.warn(message, FitWarning, stacklevel=2)
    if stalled := [fit.k for fit in path if not fit.converged]:
        warnings.warn(f"the search did not converge for k = {stalled}", FitWarning, stacklevel=2)
    return path[best]


def _link(path: list[Any]) -> None:
    for fit in path:
        fit.path = path


def _penalty(criterion: Any) -> tuple[float | None, str]:
    """The penalty on each parameter (None for BIC's), and the criterion's name."""
    if not isinstance(criterion, str):
        return real("criterion", criterion), f"a penalty of {criterion:g}"
    if criterion.lower() not in ("aic", "bic"):
        raise ValueError(f'criterion: expected "aic", "bic" or a number, got {criterion!r}')
    return (2.0 if criterion.lower() == "aic" else None), criterion.upper()


def _matrix(
    name: str, data: Any, wanted: list[Any] | None = None
) -> tuple[Floats, list[Any] | None]:
    """A vector or a matrix of numbers, and any names of its columns. It picks the `wanted` ones."""
    is_frame = hasattr(data, "to_numpy") and hasattr(data, "columns")
    if is_frame and len(set(data.columns)) == len(data.columns):
        # A spectrum has thousands of columns, and nothing to learn from their types.
        data = by_name(name, data, wanted)
        if (whole := np.asarray(data)).dtype.kind == "f":
            return floats(name, whole), list(data.columns)
    if (columns := table_columns(name, data, one_row=bool(wanted))) is None:
        values = floats(name, data)
        if values.ndim not in (1, 2):
            raise ValueError(
                f"{name}: expected a matrix with a row for each subject, got shape {values.shape}"
            )
        return values, [data.name] if getattr(data, "name", None) else None
    check_same_index(**{name: data})
    if absent := [str(own) for own in wanted or () if own not in columns]:
        raise ValueError(
            f"{name}: expected the columns of the fit, but it lacks {', '.join(absent)}"
        )
    wheres = {own: f"{name} column {own!r}" for own in wanted or columns}
    each = [read_column(where, columns[own]).numbers(where) for own, where in wheres.items()]
    if len(set(map(len, each))) > 1:
        raise ValueError(f"{name}: expected columns of one length")
    return np.column_stack(each) if each else np.empty((0, 0)), list(wheres)
