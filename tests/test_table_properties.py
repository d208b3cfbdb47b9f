"""Seeded awkward tables: each call gives finite results, a warning or a ValueError."""

import warnings

import numpy as np
import pandas as pd
import pytest

import pqtr


def awkward(seed):
    """A table and the keywords: any size, type and unit, with ties, outliers and low rank."""
    rng = np.random.default_rng(seed)

    def maybe(share=0.2):
        return rng.random() < share

    n = int(rng.choice([3, 6, 15, 60, 300], p=[0.03, 0.07, 0.2, 0.4, 0.3]))
    x = rng.standard_t(rng.choice([2, 30]), n).clip(-9, 9)
    others = [rng.normal(size=n), np.arange(n) == 1, np.arange(n) % 2, np.ones(n), 2 * x]
    time = np.exp(0.5 * x * maybe(0.7)) * rng.gamma(rng.choice([0.3, 2, 500]), size=n)
    time = [time, np.ceil(time), time.clip(None, np.median(time))][rng.choice(3, p=[0.6, 0.3, 0.1])]
    time[0] *= 1e9 if maybe() else 1
    time *= 10.0 ** rng.choice([0, 0, 0, -30, 30, 200])
    table = {
        "x": (x + 2000 * maybe()) * 10.0 ** rng.choice([0, 0, -80, 80]),
        "z": others[rng.choice(5, p=[0.5, 0.1, 0.2, 0.1, 0.1])].astype(
            rng.choice(["f8", "f4", "i1"])
        ),
        "time": time,
        "entry": time * rng.random(n) * rng.choice([0, 0.3, 1]),
        "event": rng.random(n) < rng.choice([0.2, 0.8, 1]),
        "count": rng.poisson(np.exp(0.5 * x + rng.choice([-3, 0, 2, 9]))) + rng.random(n) * maybe(),
    }
    keywords = {
        "weights": rng.integers(3, size=n) * rng.choice([1, 1e-8, 1e8]) if maybe() else None,
        "wtau": pqtr.wtrunc(*rng.choice([0, 0.1, 0.4], 2), maybe()) if maybe(0.3) else None,
    }
    return pd.DataFrame(table), keywords


def estimated(fit, table):
    fit.summary()
    quantiles, levels = fit.predict(None, [0.1, 0.9]), fit.cdf()
    assert np.all(quantiles[:, 0] <= quantiles[:, 1])
    assert np.all((levels >= 0) & (levels <= 1))
    return fit.coef, fit.std_errors, fit.loss, quantiles, fit.uniformity()


def family(left, Q):
    return lambda table, k: estimated(pqtr.qest(f"{left} ~ x + z", table, Q, **k), table)


def cox(table, keywords):
    fit = pqtr.qcoxph("Surv(entry, time, event) ~ x + z", table, **keywords)
    curves = fit.survfit(table[:2])
    return *estimated(fit, table), curves.survival, curves.lower, fit.residuals("deviance")


def targeted(table, _):
    X = table[["x", "z", "entry", "event"]]
    fit = pqtr.tpcr(
        X, table[["time", "count"]], [1, 2], scale_X=len(table) % 2, rho=1.0 * (len(table) < 20)
    )
    return fit.coef, fit.loglik, fit.predict(X), fit.table()


def regression(table, keywords):
    fit = pqtr.quantile_regression(table[["x", "z"]], table["time"], weights=keywords["weights"])
    return fit.coef, fit.loss, fit.rank_scores


CALLS = {
    "normal": family("Surv(entry, time, event)", pqtr.Qnorm()),
    "log-normal": family("Surv(time, event)", pqtr.Qlognormal()),
    "gamma": family("Surv(entry, time, event)", pqtr.Qgamma()),
    "Weibull": family("Surv(time, event)", pqtr.Qweibull()),
    "uniform": family("time", pqtr.Qunif()),
    "Poisson": family("count", pqtr.Qpois()),
    "cox": cox,
    "tpcr": targeted,
    "regression": regression,
}


def succeeds(name, seed):
    table, keywords = awkward(seed)
    before = table.copy()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", pqtr.FitWarning)
            found = CALLS[name](table, keywords)
    except ValueError:
        return False
    assert caught or all(np.isfinite(np.asarray(values)).all() for values in found)
    assert table.equals(before)
    return not caught


@pytest.mark.parametrize("name", CALLS)
def test_awkward_tables(name):
    assert sum(succeeds(name, seed) for seed in range(100)) > 15
