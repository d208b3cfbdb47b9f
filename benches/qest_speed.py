"""Q-estimation beside the maximum-likelihood fit of the same model, and `Qpois` at any rate."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter, WeibullAFTFitter
from scipy.special import ndtri

from pqtr import Qgamma, Qnorm, Qpois, Qunif, Qweibull, qcoxph, qest, qlm
from scaling import extra_memory
from timing import Array, header, ms, race, row

RIGHT = "x1 + x2"


def table_of_rows(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x1, x2 = rng.uniform(size=n), rng.integers(0, 2, n)
    linear = 0.5 + x1 - 0.5 * x2
    life, end = np.exp(linear) * rng.weibull(1.5, n), rng.exponential(8, n)
    counts = rng.poisson(np.exp(1 + linear))
    columns = {
        "x1": x1,
        "x2": x2,
        "normal": linear + rng.standard_normal(n),
        "gamma": rng.gamma(2, np.exp(linear)),
        "uniform": linear + (1 + x1) * rng.uniform(size=n),
        "counts": counts,
        "jittered": counts + rng.uniform(size=n),
        "time": np.minimum(life, end),
        "event": life <= end,
    }
    return pd.DataFrame(columns)


def _linear(beta: Array, data: pd.DataFrame) -> Any:
    return (beta[0] + beta[1] * data["x1"].to_numpy() + beta[2] * data["x2"].to_numpy())[:, None]


def _normal(theta: Array, tau: Array, data: pd.DataFrame) -> Any:
    return _linear(theta[1:], data) + np.exp(theta[0]) * ndtri(tau)


def _weibull(theta: Array, tau: Array, data: pd.DataFrame) -> Any:
    return (-np.log1p(-tau) * np.exp(-_linear(theta[1:], data))) ** np.exp(-theta[0])


def _glm(response: str, family: Any, data: pd.DataFrame) -> Any:
    return smf.glm(f"{response} ~ {RIGHT}", data, family=family).fit().params["x1"]


SURVIVAL = f"Surv(time, event) ~ {RIGHT}"
OURS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "qlm": partial(qlm, f"normal ~ {RIGHT}"),
    "Qnorm": partial(qest, f"normal ~ {RIGHT}", Q=Qnorm()),
    "Qgamma": partial(qest, f"gamma ~ {RIGHT}", Q=Qgamma()),
    "Qunif": partial(qest, f"uniform ~ {RIGHT}", Q=Qunif()),
    "Qpois": partial(qest, f"counts ~ {RIGHT}", Q=Qpois()),
    "Qpois, jittered": partial(qest, f"jittered ~ {RIGHT}", Q=Qpois()),
    "Qweibull": partial(qest, SURVIVAL, Q=Qweibull()),
    "qcoxph": partial(qcoxph, SURVIVAL),
    "a normal Q": partial(qest, f"normal ~ {RIGHT}", Q=_normal, start=[np.nan] * 4),
    "a Weibull Q": partial(qest, SURVIVAL, Q=_weibull, start=[np.nan] * 4),
}
# Each returns its coefficient of x1.
PEERS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "Qgamma": partial(_glm, "gamma", sm.families.Gamma(sm.families.links.Log())),
    "Qpois": partial(_glm, "counts", sm.families.Poisson()),
    "Qpois, jittered": partial(_glm, "counts", sm.families.Poisson()),
    "Qweibull": lambda data: (
        WeibullAFTFitter().fit(data, "time", "event", formula=RIGHT).params_["lambda_", "x1"]
    ),
    "qcoxph": lambda data: CoxPHFitter().fit(data, "time", "event", formula=RIGHT).params_["x1"],
}


def beside_likelihood() -> None:
    header("Model", "Rows", "pqtr", "Maximum likelihood", "Times faster")
    for name, ours in OURS.items():
        for data in map(table_of_rows, (2_000, 20_000)):
            if name not in PEERS:
                row(name, f"{len(data):,}", ms(race(partial(ours, data))[0]), "", "")
                continue
            fit = ours(data)
            at = fit.names.index("x1")
            assert abs(fit.coef[at] - PEERS[name](data)) < 3 * fit.std_errors[at]
            mine, theirs = race(partial(ours, data), partial(PEERS[name], data))
            row(name, f"{len(data):,}", ms(mine), ms(theirs), f"{theirs / mine:.1f}")


def growth() -> None:
    header("Model", "Rows", "Time", "Memory", "Time at ten times the rows", "Memory")
    for name in ("qlm", "Qgamma", "Qunif", "Qpois", "Qweibull", "qcoxph", "a normal Q"):
        count, cells = 10_000 if name == "a normal Q" else 100_000, []
        for call in (partial(OURS[name], table_of_rows(n)) for n in (count, 10 * count)):
            cells += [ms(race(call, rounds=1)[0]), f"{extra_memory(call) / 1e6:.0f} MB"]
        row(name, f"{count:,}", *cells)


def poisson_rates() -> None:
    header("Rates", "Response", "Mean slope (0.8)", "Covers", "Spread over the likelihood's")
    for level, noise in product((-3, -1, 1, 4), (0, 1)):
        found = np.array([_poisson_slopes(level, noise, seed) for seed in range(1000)])
        slopes, errors, likely = found.T
        row(
            f"{np.exp(level):.2g} to {np.exp(level + 0.8):.3g}",
            "count + uniform" if noise else "count",
            f"{slopes.mean():.3f}",
            f"{np.mean(np.abs(slopes - 0.8) < 1.96 * errors):.1%}",
            f"{slopes.std() / likely.std():.2f}",
        )


def _poisson_slopes(level: int, noise: int, seed: int) -> tuple[float, float, float]:
    """Our slope, its standard error, and the maximum-likelihood slope."""
    rng = np.random.default_rng(seed)
    x, jitter = rng.uniform(size=(2, 2000))
    counts = rng.poisson(np.exp(level + 0.8 * x))
    fit = qest("y ~ x", {"x": x, "y": counts + noise * jitter}, Qpois())
    likely = sm.GLM(counts, sm.add_constant(x), sm.families.Poisson()).fit()
    return fit.coef[1], fit.std_errors[1], likely.params[1]
