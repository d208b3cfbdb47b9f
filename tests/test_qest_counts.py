"""The Poisson family on counts, however rare, common or rounded."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pqtr import (
    FitWarning,
    Qnegbin,
    Qpois,
    qest,
    wtrunc,
)
from support import assert_close
from survival_support import draw


def test_an_offset_reaches_predictions():
    data, formula = draw("poisson", 200)
    data["exposure"] = 0.5 * data["x"]
    fit, plain = qest(formula, data, Qpois(), offset="exposure"), qest(formula, data, Qpois())
    assert_close(fit.coef + np.array([0, 0.5]), plain.coef, 1e-7)
    assert_close(fit.predict(data[:4]), plain.predict()[:4], 1e-7)
    with pytest.raises(ValueError, match="offset: expected a value for each new row"):
        qest(formula, data, Qpois(), offset=data["exposure"]).predict(data)


@pytest.mark.parametrize("level", [-4, -2, 0, 1, 5])
@pytest.mark.parametrize("wtau", [None, wtrunc(0.1, 0.2)])
def test_counts_give_the_true_rate_however_rare(level, wtau):
    rng = np.random.default_rng(0)
    x, jitter = rng.uniform(size=(2, 50_000))
    counts = rng.poisson(np.exp(level + 0.8 * x))
    for y in (counts, counts + jitter):
        fit = qest("y ~ x", {"x": x, "y": y}, Qpois(), wtau=wtau)
        assert np.all(np.abs(fit.coef - [level, 0.8]) < 3 * fit.std_errors)


def test_a_rare_group_beside_a_common_one_and_wild_counts():
    rng = np.random.default_rng(0)
    common = np.arange(20_000) % 2
    y = rng.poisson(np.where(common, 10, 0.1)) + rng.uniform(size=20_000)
    y[1::1000] = 1e6
    assert_close(np.exp(qest("y ~ x", {"x": common, "y": y}, Qpois()).coef), [0.1, 100], 0.05)


def test_counts_rebuilt_from_rates_are_counts_but_rates_are_refused():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.5, 5, 2000)
    counts = rng.poisson(0.05 * years)
    fit, *others = (
        qest("y ~ 1", {"y": y}, Qpois(), offset=np.log(years))
        for y in (counts, counts / years * years, (counts / years).round(4) * years - 1e-16)
    )
    for other in others:
        assert_array_equal([other.coef, other.levels[:1]], [fit.coef, fit.levels[:1]])
    assert fit.mean({"x": [0]}, offset=0) == pytest.approx(counts.sum() / years.sum(), rel=0.03)
    with pytest.raises(ValueError, match=r"whole counts \(for rates"):
        qest("y ~ 1", {"y": counts / years}, Qpois(), weights=years)
    table = fit.uniformity()
    assert np.abs(table["observed"] - table["expected"]).max() < 0.04


def test_rows_with_almost_no_exposure_change_nothing():
    y = np.random.default_rng(0).poisson(3, 200)
    alone = qest("y ~ 1", {"y": y}, Qpois())
    for offset in np.arange(-30, -15, 0.11):
        fit = qest("y ~ 1", {"y": [*y, 0]}, Qpois(), offset=[0] * 200 + [offset])
        assert_allclose([fit.coef, fit.std_errors], [alone.coef, alone.std_errors], rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_rows_of_a_far_higher_rate_are_no_outliers(seed):
    rng = np.random.default_rng(seed)
    for x, slope in [
        (1.0 * (np.arange(500) < 25), 3),
        (rng.normal(size=500), 2),
        (rng.exponential(size=500), 1),
    ]:
        fit = qest("y ~ x", {"x": x, "y": rng.poisson(np.exp(1 + slope * x))}, Qpois())
        assert_close(fit.coef, [1, slope], 0.1)


def test_a_few_events_give_no_false_certainty():
    x = np.linspace(0, 1, 500)
    with pytest.warns(FitWarning, match="fewer events than coefficients"):
        one = qest("y ~ x", {"x": x, "y": x == x[400]}, Qpois())
    assert np.all(one.std_errors > np.abs(one.coef))
    with pytest.warns(FitWarning, match="do not fix x"):
        none = qest("y ~ x", {"x": x > 0.5, "y": (x < 0.5) * (np.arange(500) % 3)}, Qpois())
    assert not none.converged
    assert none.table()["p_value"].isna().all()


def test_poisson_quantiles_round_down_to_the_counts():
    x, levels = np.linspace(-9, 9, 400), np.array([0.001, 0.1, 0.5, 0.9, 0.999])
    fit = qest("y ~ x", {"x": [0, 0, 1, 1], "y": [1, 2, 3, 4]}, Qpois())
    fit = dataclasses.replace(fit, theta=np.array([0.0, 1.0]))
    quantiles, rates = fit.predict({"x": x}, levels), np.exp(x)[:, None]
    assert np.array_equal(np.floor(quantiles), stats.poisson.ppf(levels, rates))
    assert np.abs(special.gammaincc(quantiles, rates) - levels).max() < 1e-7
    assert fit.predict({"x": [-40.0]}, 0.5)[0, 0] < 0.02


def overdispersed(n, size, seed=0):
    rng = np.random.default_rng(seed)
    x, log_years = rng.standard_normal(n), rng.uniform(0, 1, n)
    y = rng.negative_binomial(size, size / (size + np.exp(1.5 + 0.5 * x + log_years)))
    return {"x": x, "y": y, "log_years": log_years}


@pytest.mark.parametrize("size", [0.4, 3])
def test_the_negative_binomial_finds_its_parameters_and_its_quantiles(size):
    fit = qest("y ~ x", overdispersed(20_000, size), Qnegbin(), offset="log_years")
    assert np.all(np.abs(fit.coef - [np.log(size), 1.5, 0.5]) < 3 * fit.std_errors)
    assert np.all(fit.std_errors < 0.025)
    found, levels = np.exp(fit.coef[0]), [0.1, 0.5, 0.95]
    law = stats.nbinom(found, found / (found + fit.mean()[:50, None]))
    assert_close(np.floor(fit.predict(p=levels)[:50]), law.ppf(levels), 0)


def test_the_negative_binomial_of_poisson_counts_is_the_poisson_fit():
    data = overdispersed(2000, 1e9)
    fit, poisson = (qest("y ~ x", data, Q, offset="log_years") for Q in (Qnegbin(), Qpois()))
    assert np.all(np.abs(fit.coef[1:] - poisson.coef) < poisson.std_errors)


def test_overdispersion_is_warned_of():
    with pytest.warns(FitWarning, match=r"fits badly.*Qnegbin\(\)"):
        qest("y ~ x", overdispersed(500, 0.5), Qpois(), offset="log_years")
