"""The entry points of Q-estimation."""

import warnings
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import choice, floats, integer, is_several, real, thread_count, vector
from .._common.report import FitWarning, warn_about
from .._records import Controls
from .coxfit import CoxFit
from .diagnosis import diagnose
from .families import (
    Evaluator,
    Family,
    Qgamma,
    Qlognormal,
    Qnorm,
    QuantileFunction,
    Qweibull,
    WeightFunction,
    level_weight,
)
from .formula_fit import CovType, Uncertainty
from .frames import naming_rows
from .qfit import QFit, QLinearFit
from .study import Study, caller_names, read

Weighting = Literal["auto", "published", "balanced"]


class Options(TypedDict, total=False):
    """The controls that `qest` describes."""

    tol: float
    maxit: int | None
    restart: bool
    display: bool
    deriv_step: float
    n_jobs: int | None
    weighting: Weighting
    resolution: float | None


def qest(
    formula: str,
    data: Any,
    Q: Family | QuantileFunction,
    *,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    cluster: str | ArrayLike | None = None,
    cov_type: CovType = "adjusted",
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
        A pandas, Polars or Arrow table, or a dict of columns. Incomplete rows are dropped.
    Q
        `Qnorm()`, `Qlognormal()`, `Qgamma()`, `Qweibull()`, `Qpois()`, `Qnegbin()`, `Qunif()`,
        or a function ``Q(theta, tau, data, *args)``. That gets a data frame of some rows and a 2-D
        `tau` that broadcasts against (rows, 1), and returns the quantiles in the broadcast shape.
    start
        Starting values; a NaN asks for one from the data. A function needs it, since its length is
        the number of parameters. A dict also names them.
    weights, offset
        A column's name, or a value for each row. Weights are sampling weights, whose scale changes
        nothing. Only the families of counts take an offset.
    cluster
        A column's name, or a label for each row. Rows that share one, such as a patient's, need not
        be independent.
    cov_type
        "adjusted" allows for leverage and few events, with t tests. "sandwich" gives the published
        large-sample standard errors.
    weighting
        "published" is the integrated check loss, and "balanced" the likelihood's score tapered in
        both tails. By default it is the first where that is sound, or if `wtau` is given, and
        otherwise the second. `summary()` says which.
    resolution
        An event fell at most this long before its recorded time: 1 for years rounded up, and 0 for
        exact times. By default heavy ties among the events show it.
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
    is_family = isinstance(Q, Family)
    study = read(
        formula,
        data,
        caller_names(1),
        from_zero=Q in (Qlognormal(), Qgamma(), Qweibull()),
        keep_frame=not is_family,
        weights=weights,
        offset=offset,
        cluster=cluster,
    )
    if isinstance(Q, Family):
        found = _fit_family(Q, study, _controls(start, wtau, cov_type, ntau, **options), Q.name)
        return QFit(
            **found, Q=Q, _args=(), _offset_column=offset if isinstance(offset, str) else None
        )
    if not callable(Q) or getattr(Q, "__module__", "") == Family.__module__:
        raise TypeError(
            f"Q: expected a family such as Qnorm(), or a function Q(theta, tau, data), got {Q!r}"
        )
    given = list(start.values()) if isinstance(start, dict) else start
    controls = _controls(given, wtau, cov_type, ntau, **options)
    names = (
        start
        if isinstance(start, dict)
        else (f"theta{j}" for j in range(len(controls.start or ())))
    )
    with naming_rows(study.index):
        found = _core.fit_function(
            Evaluator(Q, study.frame, args), study.design, study.rows, controls
        )
    found = _checked(found, list(map(str, names)), study, controls, None, 3)
    return QFit(**found, Q=Q, _args=args, _offset_column=None, _whole_counts=False)


def qlm(
    formula: str,
    data: Any,
    *,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    cluster: str | ArrayLike | None = None,
    cov_type: CovType = "adjusted",
    wtau: WeightFunction | None = None,
    **options: Unpack[Options],
) -> QLinearFit:
    """A robust linear model with normal errors: `qest` with `Qnorm`, on complete data.

    `coef`, `cov` and `start` cover the linear coefficients alone. It fits the centre of the
    responses, which for skewed errors is not their mean.
    """
    study = read(formula, data, caller_names(1), weights=weights, cluster=cluster)
    if study.rows.event is not None:
        raise ValueError("formula: qlm needs complete data; for Surv(...), use qest with Qnorm()")
    if start is not None:
        if len(start := vector("start", start)) != study.design.shape[1]:
            raise ValueError(f"start: expected {study.design.shape[1]} values, got {len(start)}")
        start = np.append(np.nan, start)
    found = _fit_family(Qnorm(), study, _controls(start, wtau, cov_type, **options), None)
    return QLinearFit(**found, Q=Qnorm(), _args=(), _offset_column=None)


def qcoxph(
    formula: str,
    data: Any,
    *,
    knots: int | ArrayLike | None = None,
    start: ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    cluster: str | ArrayLike | None = None,
    cov_type: CovType = "adjusted",
    wtau: WeightFunction | None = None,
    **options: Unpack[Options],
) -> CoxFit:
    """Robust proportional hazards, with a baseline hazard that is constant between knots.

    `knots` is the number of inner knots (by default one for every 30 events, from 1 to 3), or all
    the knots, covering every time. `start` covers the log hazard ratios. The right side may be
    just 1. The rest is as in `qest`.
    """
    study = read(
        formula,
        data,
        caller_names(1),
        intercept=False,
        from_zero=True,
        weights=weights,
        cluster=cluster,
    )
    controls = _controls(start, wtau, cov_type, **options)
    inner = None if knots is None or is_several(knots) else integer("knots", knots)
    listed = vector("knots", knots).tolist() if is_several(knots) else None
    with naming_rows(study.index):
        found = _core.fit_cox(inner, listed, study.design, study.rows, controls)
    names = study.names + [f"log_hazard{j}" for j in range(1, len(found["knots"]))]
    return CoxFit(**_checked(found, names, study, controls, None, 3))


def _controls(
    start: ArrayLike | None,
    wtau: WeightFunction | None,
    cov_type: CovType,
    ntau: int = 199,
    *,
    weighting: Weighting = "auto",
    resolution: float | None = None,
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
        choice("weighting", weighting, {name: name for name in get_args(Weighting)}),
        choice("cov_type", cov_type, {name: name for name in get_args(CovType)}),
        None if resolution is None else real("resolution", resolution),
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


def _fit_family(
    family: Family, study: Study, controls: Controls, model: str | None
) -> dict[str, Any]:
    with naming_rows(study.index):
        found = _core.fit_family(family.name, study.design, study.rows, controls)
    names = family.parameter_names(study.names)
    return _checked(found, names, study, controls, model, 4)


def _checked(
    found: dict[str, Any],
    names: list[str],
    study: Study,
    controls: Controls,
    model: str | None,
    stacklevel: int,
) -> dict[str, Any]:
    """The fields of a fit, after a warning for anything that went wrong."""
    found["dropped"] = [names[index] for index in found["dropped"]]
    warn_about(found["dropped"], True, stacklevel)
    for message in diagnose(found, names, model):
        warnings.warn(message, FitWarning, stacklevel=stacklevel)
    found["theta"], found["theta_cov"] = found.pop("coef"), found.pop("cov")
    found["_uncertainty"] = Uncertainty.taken(found, controls.cov_type)
    return found | {"theta_names": names, "_study": study}
