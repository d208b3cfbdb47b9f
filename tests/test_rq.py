"""Quantile regression from a formula."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pqtr import FitWarning, quantile_regression, rq
from support import CASES, assert_close, real_file

QUANTREG = json.loads((CASES / "qest" / "quantreg.json").read_text("utf-8"))


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, n)
    y = 1 + x + (1 + x) * rng.standard_normal(n)
    return pd.DataFrame({"x": x, "y": y, "site": np.resize(list("abc"), n)})


@pytest.mark.parametrize("case", QUANTREG, ids=lambda case: f"{case['table']}-{case['tau']}")
def test_it_matches_quantreg(case):
    fit = rq(case["formula"], pd.read_csv(real_file(f"{case['table']}.csv")), case["tau"])
    assert_allclose(fit.coef, case["coef"], rtol=1e-8)
    assert fit.loss == pytest.approx(case["loss"], 1e-9)
    # quantreg's own methods differ by more than this factor.
    assert np.all(np.abs(np.log(fit.std_errors / case["bootstrap"])) < np.log(2))


@pytest.mark.parametrize("tau", [0.1, 0.5])
def test_the_errors_tend_to_the_true_sandwich(tau):
    data = draw(100_000)
    X = np.column_stack([np.ones(len(data)), data["x"]])
    bread = np.linalg.inv(X.T * (stats.norm.pdf(stats.norm.ppf(tau)) / X.sum(axis=1)) @ X)
    expected = np.sqrt(np.diag(tau * (1 - tau) * bread @ X.T @ X @ bread))
    assert_allclose(rq("y ~ x", data, tau).std_errors, expected, rtol=0.07)


@pytest.mark.parametrize("tau", [0.05, 0.5])
def test_intervals_cover_in_a_small_sample(tau):
    limits = np.array([rq("y ~ x", draw(60, seed), tau).confint() for seed in range(400)])
    truth = 1 + stats.norm.ppf(tau)
    assert np.all(np.mean((limits[..., 0] < truth) & (truth < limits[..., 1]), axis=0) > 0.92)


def test_several_levels_are_the_single_fits_and_do_not_cross():
    data, levels = draw(80), [0.5, 0.1, 0.9]
    fits = rq("y ~ x + site", data, levels)
    for fit, tau in zip(fits, levels, strict=True):
        assert_close(fit.cov, rq("y ~ x + site", data, tau).cov, 1e-9)
    far = fits.predict({"x": [-50, 1, np.nan], "site": "b"})
    assert np.all(np.diff(far[:2, [1, 0, 2]]) >= 0)
    assert np.isnan(far[2]).all()
    assert_array_equal(fits.table().loc[0.1, "estimate"], fits[1].coef)
    assert [axes.get_title() for axes in fits.plot()] == fits.names


def test_weights_are_the_array_solvers():
    data = draw(90).assign(w=np.arange(90) % 4)
    expected = quantile_regression(
        np.column_stack([np.ones(90), data["x"]]), data["y"], 0.3, weights=data["w"]
    )
    assert_close(rq("y ~ x", data, 0.3, weights="w").coef, expected.coef, 1e-9)


def test_repeated_rows_in_clusters_add_no_certainty():
    data = draw(2000).assign(id=range(2000))
    fit = partial(rq, "y ~ x", cov_type="sandwich")
    once, repeated = fit(data), pd.concat([data] * 4, ignore_index=True)
    assert_allclose(fit(repeated, cluster="id").std_errors, once.std_errors, rtol=0.05)
    assert np.all(fit(repeated).std_errors < 0.6 * once.std_errors)


def test_an_exact_line_has_no_errors():
    with pytest.warns(FitWarning, match="exact"):
        fit = rq("y ~ x", {"x": range(30), "y": 2.0 * np.arange(30)})
    assert_allclose(fit.coef, [0, 2], atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "tau", "message"),
    [
        ("y ~ x", 1, "tau"),
        ("y ~ x", [], "tau"),
        ("y * 1e-200 ~ x", 0.5, "too small"),
        ("y * 1e200 ~ x", 0.5, "too large"),
        ("Surv(y, x > 1) ~ site", 0.5, "complete data"),
    ],
)
def test_bad_input(formula, tau, message):
    with pytest.raises(ValueError, match=message):
        rq(formula, draw(40), tau)
