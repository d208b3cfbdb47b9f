"""Quantile functions and simulated data for the tests of Q-estimation."""

import json

import numpy as np
import pandas as pd
from scipy import special, stats

from pqtr import Qgamma, Qlognormal, Qnorm, Qpois, Qunif, Qweibull, qcoxph, qest
from support import CASES

LIFELINES = json.loads((CASES / "qest/lifelines.json").read_text("utf-8"))


def linear(coef, data, columns):
    """An intercept plus the columns, text ones as indicators, as a column."""
    design = pd.get_dummies(data[columns], drop_first=True, dtype=float).to_numpy(float)
    return (coef[0] + design @ coef[1:])[:, None]


def normal(theta, tau, data, columns):
    return linear(theta[1:], data, columns) + np.exp(theta[0]) * special.ndtri(tau)


def weibull(theta, tau, data, columns):
    """Proportional hazards."""
    return np.exp((np.log(-np.log1p(-tau)) - linear(theta[1:], data, columns)) / np.exp(theta[0]))


def logistic(theta, tau, data, columns):
    scale = np.exp(linear(theta[2:], data, columns))
    return linear(theta[:2], data, columns) + scale * special.logit(tau)


# For each model: its family, its parameters, and its distribution given x.
MODELS = {
    "normal": (Qnorm(), [np.log(0.8), 3, 1], lambda x: stats.norm(3 + x, 0.8)),
    "lognormal": (
        Qlognormal(),
        [np.log(0.7), 0.3, 0.5],
        lambda x: stats.lognorm(0.7, scale=np.exp(0.3 + 0.5 * x)),
    ),
    "gamma": (
        Qgamma(),
        [np.log(2), 0.3, 0.5],
        lambda x: stats.gamma(2, scale=np.exp(0.3 + 0.5 * x)),
    ),
    "weibull": (
        Qweibull(),
        [np.log(1.5), 0.3, 0.5],
        lambda x: stats.weibull_min(1.5, scale=np.exp(0.3 + 0.5 * x)),
    ),
    "uniform": (Qunif(), [1, 1, 3, 2], lambda x: stats.uniform(1 + x, 2 + x)),
    "uniform0": (Qunif(min=False), [3, 2], lambda x: stats.uniform(0, 3 + 2 * x)),
    "poisson": (Qpois(), [1, 0.8], lambda x: stats.poisson(np.exp(1 + 0.8 * x))),
    "cox": (None, [0.7], lambda x: stats.expon(scale=np.exp(-0.7 * x))),
}
CENSORABLE = ["normal", "lognormal", "gamma", "weibull", "cox"]


def draw(model, n, seed=0, observed=""):
    """A data frame and its formula. `observed` holds c for censoring and t for truncation."""
    rng, distribution = np.random.default_rng(seed), MODELS[model][2]
    x = rng.uniform(size=3 * n)
    y = distribution(x).rvs(random_state=rng) + (
        rng.uniform(size=3 * n) if model == "poisson" else 0
    )
    data, left = pd.DataFrame({"x": x, "y": y}), "y"
    if observed:
        entry = distribution(0.5).ppf(rng.uniform(0, 0.5, 3 * n)) if "t" in observed else -np.inf
        end = distribution(0.5).ppf(rng.uniform(0.5, 1, 3 * n))
        data = data.assign(z=entry, y=np.minimum(y, end), d=y <= end)[y > entry]
        left = "Surv(z, y, d)" if "t" in observed else "Surv(y, d)"
    return data.iloc[:n].reset_index(drop=True), f"{left} ~ x"


def fit_model(model, data, formula, **options):
    family = MODELS[model][0]
    return qest(formula, data, family, **options) if family else qcoxph(formula, data, **options)


DATA, _ = draw("weibull", 240, observed="ct")
DATA["site"] = np.resize(["york", "bath", "leeds"], 240)
COX = "Surv(z, y, d) ~ x + site"
