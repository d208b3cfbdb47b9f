"""Q-estimation and `rq` on true models, with the covariates and the censoring of real tables."""

import json
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from pqtr import FitWarning, Qgamma, Qlognormal, Qnegbin, Qnorm, Qweibull, qcoxph, qest, qlm, rq
from support import real_file
from timing import Array, header, row

FAMILIES = {"Weibull": Qweibull(), "log-normal": Qlognormal(), "gamma": Qgamma(), "normal": Qnorm()}
MODELS = [*FAMILIES, "Cox"]
SAMPLES = int(os.environ.get("PQTR_SAMPLES", 500))


class Design(NamedTuple):
    table: str
    model: str
    events: float | None = None
    """The fraction to aim for, in place of the table's own censoring."""
    follow_up: str = "own"


class Outcome(NamedTuple):
    design: Design
    samples: int
    events_per_parameter: float
    without_root: int
    """Samples in which a start at the truth finds none, mostly for a group with no events."""
    missed: int
    silently_wrong: int
    coverage: float
    """Of the worst covered coefficient, over all samples."""
    balanced: float


def _tables(kind: str) -> dict[str, Any]:
    listed = json.loads(real_file("peers.json").read_text("utf-8"))
    return {own["id"]: own for own in listed if own["kind"] == kind}


def _real(kind: str, name: str) -> tuple[str, pd.DataFrame]:
    own = _tables(kind)[name]
    return own["formula"], pd.read_csv(real_file(own["file"]))


def _fit(model: str, formula: str, data: Any, **options: Any) -> Any:
    if model == "Cox":
        return qcoxph(formula, data, n_jobs=1, **options)
    return qest(formula, data, FAMILIES[model], n_jobs=1, **options)


def _law(model: str, log_shape: float, location: Array) -> Any:
    shape = np.exp(log_shape)
    if model == "normal":
        return stats.norm(location, shape)
    kinds = {"Weibull": stats.weibull_min, "log-normal": stats.lognorm, "gamma": stats.gamma}
    return kinds[model](shape, scale=np.exp(location))


def _truth(design: Design) -> Any:
    return _fit(design.model, *_real("surv", design.table), weighting="balanced")


def _samples(design: Design, count: int) -> Iterator[tuple[dict[str, Array], Array]]:
    """Each with the true coefficients. They are those of the model's fit to the real table."""
    real = _truth(design)
    X, rows, rng = real._study.design, real._study.rows, np.random.default_rng(0)
    columns = {f"x{j}": column for j, column in enumerate(X.T) if np.ptp(column)}
    entry = np.full(len(X), -np.inf) if rows.entry is None else rows.entry
    if design.model == "Cox":
        knots = np.append(real.knots[:-1], 1e9)
        baseline = np.append(0, np.cumsum(np.exp(real.theta[X.shape[1] :]) * np.diff(knots)))
        ratio = np.exp(X @ real.coef)
        met = np.interp(entry, knots, baseline)

        def lives() -> Array:
            return np.interp(met + rng.exponential(size=len(X)) / ratio, baseline, knots).clip(0)
    else:
        law = _law(design.model, real.coef[0], X @ real.coef[1:])
        left = law.sf(entry)

        def lives() -> Array:
            return law.isf(left * rng.uniform(size=len(X)))

    censored = np.sort(np.append(rows.y[~rows.event], rows.y.max()))
    later = np.searchsorted(censored, rows.y)
    start = np.concatenate([lives() for _ in range(20)])
    origin = np.quantile(start, (design.events or 0) / 20) if design.model == "normal" else 0
    factors = rng.uniform(size=len(start)) if design.follow_up == "random" else 1
    span = np.quantile((start - origin) / factors, design.events or 0.5)
    for _ in range(count):
        if design.events is None:
            # A row with an event is censored as some row was that outlived it.
            ends = np.where(rows.event, censored[rng.integers(later, len(censored))], rows.y)
        else:
            ends = origin + span * (rng.uniform(size=len(X)) if design.follow_up == "random" else 1)
        life = lives()
        yield columns | {"s": entry, "t": np.minimum(life, ends), "d": life <= ends}, real.coef


def _simulate(design: Design) -> Outcome:
    warnings.simplefilter("ignore", FitWarning)
    rows = len(_real("surv", design.table)[1])
    count, found = SAMPLES if rows < 2000 else SAMPLES // 2, []
    for data, truth in _samples(design, count):
        left = "Surv(s, t, d)" if np.isfinite(data["s"][0]) else "Surv(t, d)"
        formula = f"{left} ~ {' + '.join(name for name in data if name[0] == 'x')}"
        if not data["d"].any():
            continue
        fit, right = (_fit(design.model, formula, data, start=start) for start in (None, truth))
        gap = np.max(np.abs(fit.coef - right.coef) / right.std_errors)
        lower, upper = fit.confint().T
        is_far = np.any(np.abs(fit.coef - truth) > 6 * fit.std_errors)
        found.append(
            (
                data["d"].sum() / len(fit.theta),
                not right.converged,
                right.converged and not (fit.converged and gap < 0.01),
                fit.converged and (is_far or (right.converged and gap > 2)),
                fit.balanced,
                *((lower < truth) & (truth < upper)),
            )
        )
    table = np.array(found)
    events, _, _, _, balanced, *covered = table.mean(axis=0)
    return Outcome(
        design, len(table), events, *table[:, 1:4].sum(axis=0).astype(int), min(covered), balanced
    )


def _report(designs: list[Design], by: Any) -> None:
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(_simulate, designs))
    header(
        "Designs",
        "Samples",
        "No root",
        "Root missed",
        "Silently wrong",
        "Lowest coverage",
        "With under 5 events a parameter",
        "Balanced",
    )
    for name in dict.fromkeys(map(by, designs)):
        own = [one for one in outcomes if by(one.design) == name]
        lowest = [
            min(
                (one for one in own if (one.events_per_parameter >= 5) == enough),
                key=lambda one: one.coverage,
                default=None,
            )
            for enough in (True, False)
        ]
        row(
            name,
            *(
                f"{sum(getattr(one, part) for one in own):,}"
                for part in ("samples", "without_root", "missed", "silently_wrong")
            ),
            *(
                f"{one.coverage:.1%} ({one.design.table}, {one.design.model})" if one else ""
                for one in lowest
            ),
            f"{np.mean([one.balanced for one in own]):.0%}",
        )


def real_censoring() -> None:
    """A model that has no root on the real table has no truth to simulate, and is named."""
    warnings.simplefilter("ignore", FitWarning)
    designs = [Design(*pair) for pair in product(_tables("surv"), MODELS)]
    rootless = [own for own in designs if not _truth(own).converged]
    _report([own for own in designs if own not in rootless], lambda own: own.table)
    print("\nNo truth:", ", ".join(f"{own.table} ({own.model})" for own in rootless))


def rare_events() -> None:
    settings = product(
        ["gbsg", "rotterdam", "flchain"], MODELS, [0.01, 0.05, 0.25], ["fixed", "random"]
    )
    _report(
        [Design(*own) for own in settings],
        lambda own: f"{own.events:.0%} events, {own.follow_up} follow-up",
    )


def _lowest_coverage(fit: Any, draw: Any, truth: Array) -> str:
    limits = np.array([fit(draw()).confint() for _ in range(2 * SAMPLES)])
    return f"{np.mean((limits[..., 0] < truth) & (truth < limits[..., 1]), axis=0).min():.1%}"


def small_designs() -> None:
    """The lowest coverage among the coefficients, for errors that are normal, skewed or uneven."""
    levels = [0.1, 0.25, 0.5, 0.9]
    header("Design", "Errors", "qlm", *(f"rq at {tau}" for tau in levels))
    rng = np.random.default_rng(0)
    for name, errors in product(_tables("lin"), ["normal", "t3", "gamma", "uneven"]):
        X = qlm(*_real("lin", name))._study.design
        columns = {f"x{j}": X[:, j] for j in range(1, X.shape[1])}
        formula = f"y ~ {' + '.join(columns)}"
        law = {"t3": stats.t(3), "gamma": stats.gamma(2)}.get(errors, stats.norm())
        spread = np.eye(X.shape[1])[0]
        if errors == "uneven":  # it triples along the first covariate
            spread[:2] = 1 - 2 * X[:, 1].min() / np.ptp(X[:, 1]), 2 / np.ptp(X[:, 1])

        def draw(X: Array = X, law: Any = law, spread: Array = spread, own: Any = columns) -> Any:
            return own | {"y": X @ spread * law.rvs(len(X), random_state=rng)}

        cells = [
            _lowest_coverage(
                lambda data, tau=tau, text=formula: rq(text, data, tau), draw, law.ppf(tau) * spread
            )
            for tau in levels
        ]
        centre = (
            ""
            if errors == "gamma"
            else _lowest_coverage(lambda data, text=formula: qlm(text, data), draw, 0 * spread)
        )
        row(f"{name}, {X.shape[0]} x {X.shape[1]}", errors, centre, *cells)


def counts() -> None:
    """`Qnegbin` beside R's glm.nb on each real table, and on counts drawn from its own fit."""
    warnings.simplefilter("ignore", FitWarning)
    header(
        "Table",
        "Size",
        "Largest gap to glm.nb, in its errors",
        "Errors over glm.nb's",
        "Lowest coverage",
    )
    rng = np.random.default_rng(0)
    for name, own in _tables("count").items():
        formula, data = _real("count", name)
        if exposure := own["exposure"]:
            data = data[data[exposure] > 0].assign(
                offset=lambda rows, at=exposure: np.log(rows[at])
            )
        offset, peer = exposure and "offset", own["peers"]["negbin"]
        fit = qest(formula, data, Qnegbin(), offset=offset)
        size, response = np.exp(fit.coef[0]), formula.split("~")[0]
        draws = (
            data.assign(**{response: rng.negative_binomial(size, size / (size + fit.mean()))})
            for _ in range(SAMPLES)
        )
        limits = np.array(
            [qest(formula, rows, Qnegbin(), offset=offset).confint()[1:] for rows in draws]
        )
        covered = np.mean((limits[..., 0] < fit.coef[1:]) & (fit.coef[1:] < limits[..., 1]), axis=0)
        gap, errors = (
            np.abs(fit.coef[1:] - peer["coef"]) / peer["se"],
            fit.std_errors[1:] / peer["se"],
        )
        row(
            name,
            f"{size:.3g}",
            f"{gap.max():.2f}",
            f"{np.median(errors):.2f}",
            f"{covered.min():.1%}",
        )
