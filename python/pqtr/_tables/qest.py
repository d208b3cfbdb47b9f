"""The entry points of Q-estimation."""

import warnings
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import floats, integer, is_several, real, thread_count, vector
from .._common.report import FitWarning, warn_about
from .._records import Controls
from .coxfit import CoxFit
from .families import (
    Evaluator,
    Family,
    Qnorm,
    QuantileFunction,
    WeightFunction,
    level_weight,
)
from .formula import Study, caller_names, read
from .frames import naming_rows
from .qfit import QFit, QLinearFit


class Options(TypedDict, total=False):
    """The solver's controls, which `qest` describes."""

    tol: float
    maxit: int | None
    restart: bool
    display: bool
    deriv_step: float
    n_jobs: int | None


def qest(
    formula: str,
    data: Any,
    Q: Family | QuantileFunction,
    *,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    wtau: WeightFunction | None = None,
    ntau: int = 199,
    args: tuple[Any, ...] = (),
    **options: Unpack[Options],
) -> QFit:
    """Fit a parametric quantile function by minimising the check loss over all quantile levels.

    Parameters
    ----------
    formula
        Such as ``"y ~ age + site"``. The left side may be ``Surv(time, event)`` or
        ``Surv(entry, time, event)``. For a function `Q`, the right side serves only to find a start
        and the rows with missing values.
    data
        A pandas or Polars data frame, or a dict of columns. Rows with a missing value are dropped.
    Q
        `Qnorm()`, `Qlognormal()`, `Qgamma()`, `Qweibull()`, `Qpois()`, `Qunif()`, or a function
        ``Q(theta, tau, data, *args)``. That gets a data frame of some rows and a 2-D `tau` that
        broadcasts against (rows, 1), and returns the quantiles in the broadcast shape.
    start
        Starting values; a NaN asks for one from the data. A function needs it, since its length is
        the number of parameters. A dict also names them.
    weights, offset
        A column's name, or a value for each row. Weights are sampling weights, whose scale changes
        nothing. Only `Qpois` takes an offset.
    wtau
        The weight on each level: `wtrunc(...)`, or a function of an array of levels.
    ntau
        The number of levels at which a function is evaluated.
    tol, maxit
        The fit has converged within `tol` (1e-8) standard errors of the root. It takes at most
        `maxit` steps: 50, and 25 more for each parameter.
    restart
        Find a start from the data even if `start` has no NaN.
    display
        Print the distance from the root at each step.
    deriv_step
        A function is differenced over steps that move it by this fraction (1e-4) of its spread.
    n_jobs
        The number of threads for a built-in model, as in `pqtr`.
    """
    study = read(formula, data, caller_names(1), weights=weights, offset=offset)
    column = offset if isinstance(offset, str) else None
    if isinstance(Q, Family):
        found = _fit_family(Q, study, _controls(start, wtau, ntau, **options))
        return QFit(**found, Q=Q, _args=(), _offset_column=column)
    if not callable(Q) or getattr(Q, "__module__", "") == Family.__module__:
        raise TypeError(
            f"Q: expected a family such as Qnorm(), or a function Q(theta, tau, data), got {Q!r}"
        )
    given = list(start.values()) if isinstance(start, dict) else start
    controls = _controls(given, wtau, ntau, **options)
    names = (
        start
        if isinstance(start, dict)
        else (f"theta{j}" for j in range(len(controls.start or ())))
    )
    study = study._replace(frame=study.frame.copy())
    with naming_rows(study.frame):
        found = _core.fit_function(
            Evaluator(Q, study.frame, args), study.design, study.rows, controls
        )
    found = _checked(found, list(map(str, names)), study, 3)
    return QFit(**found, Q=Q, _args=args, _offset_column=None, _whole_counts=False)


def qlm(
    formula: str,
    data: Any,
    *,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    wtau: WeightFunction | None = None,
    **options: Unpack[Options],
) -> QLinearFit:
    """A robust linear model with normal errors: `qest` with `Qnorm`, on complete data.

    `coef`, `cov` and `start` cover the linear coefficients alone.
    """
    study = read(formula, data, caller_names(1), weights=weights, offset=None)
    if study.rows.event is not None:
        raise ValueError("formula: qlm needs complete data; for Surv(...), use qest with Qnorm()")
    if start is not None:
        if len(start := vector("start", start)) != study.design.shape[1]:
            raise ValueError(f"start: expected {study.design.shape[1]} values, got {len(start)}")
        start = np.append(np.nan, start)
    found = _fit_family(Qnorm(), study, _controls(start, wtau, **options))
    return QLinearFit(**found, Q=Qnorm(), _args=(), _offset_column=None)


def qcoxph(
    formula: str,
    data: Any,
    *,
    knots: int | ArrayLike | None = None,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    wtau: WeightFunction | None = None,
    **options: Unpack[Options],
) -> CoxFit:
    """Robust proportional hazards, with a baseline hazard that is constant between knots.

    `knots` is the number of inner knots (by default one for every 30 events, from 1 to 3), or all
    the knots, covering every time. `start` covers the log hazard ratios. The rest is as in `qest`.
    """
    study = read(formula, data, caller_names(1), weights=weights, offset=None, intercept=False)
    inner = None if knots is None or is_several(knots) else integer("knots", knots)
    listed = vector("knots", knots).tolist() if is_several(knots) else None
    with naming_rows(study.frame):
        found = _core.fit_cox(
            inner, listed, study.design, study.rows, _controls(start, wtau, **options)
        )
    names = study.terms.names + [f"log_hazard{j}" for j in range(1, len(found["knots"]))]
    return CoxFit(**_checked(found, names, study, 3))


def _controls(
    start: ArrayLike | None,
    wtau: WeightFunction | None,
    ntau: int = 199,
    *,
    tol: float = 1e-8,
    maxit: int | None = None,
    restart: bool = False,
    display: bool = False,
    deriv_step: float = 1e-4,
    n_jobs: int | None = None,
    **unknown: object,
) -> Controls:
    for name in unknown:
        controls = ", ".join(Options.__annotations__)
        raise TypeError(f"unexpected keyword argument {name!r}; the controls are {controls}")
    return Controls(
        level_weight(wtau),
        None if start is None else floats("start", start).ravel().tolist(),
        bool(restart),
        real("tol", tol),
        None if maxit is None else integer("maxit", maxit),
        integer("ntau", ntau),
        real("deriv_step", deriv_step),
        _show_progress if display else None,
        thread_count(n_jobs),
    )


def _show_progress(iteration: int, distance: float) -> None:
    print(f"iteration {iteration}: {distance:.3g} standard errors from the root")


def _fit_family(family: Family, study: Study, controls: Controls) -> dict[str, Any]:
    with naming_rows(study.frame):
        found = _core.fit_family(family.name, study.design, study.rows, controls)
    names = family.parameter_names(study.terms.names)
    return _checked(found, names, study, 4)


def _checked(
    found: dict[str, Any], names: list[str], study: Study, stacklevel: int
) -> dict[str, Any]:
    """The fields of a fit, after a warning for anything that went wrong."""
    dropped = [names[index] for index in found.pop("dropped")]
    distance, identified, smooth = (found.pop(key) for key in ("distance", "identified", "smooth"))
    warn_about(dropped, True, stacklevel)
    problems = {
        f"the fit did not converge after {found['iterations']} steps (distance {distance:.3g}). "
        "A group without events, many tied responses or too many knots can leave the equations "
        "with no root": found["converged"],
        "the parameters are not all identified, so the covariance is NaN": identified,
        "Q does not seem smooth in theta; the covariance uses differences of the equations": smooth,
    }
    for message in (message for message, sound in problems.items() if not sound):
        warnings.warn(message, FitWarning, stacklevel=stacklevel)
    theta, cov = found.pop("coef"), found.pop("cov")
    return {
        **found,
        "theta": theta,
        "theta_cov": cov,
        "theta_names": names,
        "dropped": dropped,
        "_study": study,
    }
