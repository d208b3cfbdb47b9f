"""Targeted principal components regression.

The expected values are the highest likelihoods known; 100 further random starts did not improve
them. diabetes is from Efron, Hastie, Johnstone and Tibshirani (2004); the rest are simulated.
"""

import json
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import multivariate_normal

from pqtr import FitWarning, tpcr
from support import CASES, assert_close, real_file, spiked

EXPECTED = json.loads((CASES / "tpcr/expected.json").read_text("utf-8"))
X, Y, _ = spiked(120, 9, 2, 2)
any_boundary = pytest.mark.filterwarnings("ignore:at k = .* no variance above the noise")


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["file"])
def test_case(case):
    path = CASES / "tpcr" / case["file"]
    with np.load(path if path.exists() else real_file(case["file"])) as data:
        X, Y = data["X"], data["Y"]
    for fit, best in zip(tpcr(X, Y, **case["options"]).path, case["fits"], strict=True):
        assert (fit.k, fit.n_params, fit.boundary) == (
            best["k"],
            best["n_params"],
            best["boundary"],
        )
        assert_close(fit.coef, best["beta"], 1e-4)
        assert_close(fit.noise_variance, best["tau"], 1e-4)
        for name in ("intercept", "Sigma", "spikes"):
            assert_close(getattr(fit, name), best[name], 1e-4)
        for name, allowed in [
            ("loglik", 1e-6),
            ("penalized_loglik", 1e-6),
            ("aic", 2e-6),
            ("bic", 2e-6),
        ]:
            assert abs(getattr(fit, name) - best[name]) <= allowed
        if best["std_errors"] is None:
            assert fit.std_errors is fit.cov is None
        else:
            assert_close(fit.std_errors, best["std_errors"], 1e-4)
    for criterion, k in (case["selected_k"] or {}).items():
        assert tpcr(X, Y, **case["options"], criterion=criterion).k == k


@any_boundary
@pytest.mark.parametrize("seed", range(32))
def test_the_likelihood_is_that_of_the_estimates_and_never_falls_with_k(seed):
    rng = np.random.default_rng(seed)
    n, rho = [(80, 0.0), (80, 4.0), (12, 4.0)][seed % 3]
    X, Y, _ = spiked(n, 15, 1 + seed % 4, 2, seed)
    X, Y = X * rng.uniform(0.5, 2, 15) + 1, Y + 2
    flags = dict(
        zip(["center_X", "center_Y", "scale_X", "scale_Y"], rng.random(4) < 0.6, strict=True)
    )
    path = tpcr(X, Y, [6, 1, 2, 3, 4, 2], rho=rho, **flags).path
    assert [fit.k for fit in path] == [1, 2, 3, 4, 6]
    assert np.all(np.diff([fit.penalized_loglik for fit in path]) > -1e-8)
    # The likelihood is in working units, and the densities here in the original ones.
    change = n * sum(
        np.log(data.std(axis=0, ddof=1)).sum() * flags[f"scale_{name}"]
        for name, data in [("X", X), ("Y", Y)]
    )
    for fit in path:
        predictors = multivariate_normal(X.mean(axis=0) * flags["center_X"], fit.Sigma_X).logpdf(X)
        responses = multivariate_normal(cov=fit.Sigma).logpdf(Y - fit.predict(X))
        assert fit.loglik == pytest.approx(predictors.sum() + responses.sum() + change, abs=1e-7)


def test_the_covariance_has_the_standard_errors_on_its_diagonal_and_the_models_form():
    fit = tpcr(X * np.arange(1, 10), Y * [1, 50], 2, scale_X=True, scale_Y=True)
    assert_close(np.sqrt(fit.cov.diagonal()), fit.std_errors.ravel("F"), 1e-12)
    fit = tpcr(X, Y, 2)
    U, variances = fit.directions, fit.spikes + fit.noise_variance
    G = U.T @ fit.coef
    J = fit.noise_variance * G @ np.linalg.solve(fit.Sigma, G.T) + np.diag(
        fit.spikes**2 / variances / fit.noise_variance
    )
    expected = np.kron(fit.Sigma, U / variances @ U.T) + np.kron(
        G.T @ np.linalg.solve(J, G), np.eye(9) - U @ U.T
    )
    assert_close(fit.cov, expected / 120, 1e-10)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_offsets_layout_and_threads(unit):
    fit = tpcr(X, Y, 2)
    other = tpcr(np.asfortranarray((X + 1e3) * unit), Y * [1, unit], 2)
    assert_close(other.coef * unit / [1, unit], fit.coef, 1e-6)
    assert_close(other.std_errors * unit / [1, unit], fit.std_errors, 1e-6)
    big = spiked(600, 60, 3, 3)[:2]
    assert_array_equal(*(tpcr(*big, [2, 3], n_jobs=threads).coef for threads in (1, 3)))


def test_a_given_penalty_and_the_boundary():
    assert tpcr(X, Y, [1, 2], criterion=1e6).k == 1
    even = np.linalg.qr(X - X.mean(axis=0))[0] * np.linspace(10, 9, 9)
    with pytest.warns(FitWarning, match="no variance above the noise"):
        fit = tpcr(even, even[:, -1] + 0.1 * np.sin(np.arange(120)), 1)
    assert fit.boundary
    assert fit.std_errors is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_tables_keep_their_names(frame):
    columns = dict(zip("abcdefghi", X.T, strict=True))
    fit = tpcr(frame(columns), frame({"u": Y[:, 0], "v": Y[:, 1]}), [1, 2, 3])
    assert fit.table().loc[("v", "c"), "estimate"] == fit.coef[2, 1]
    assert ["c", f"{fit.coef[2, 1]:.6g}", f"{fit.std_errors[2, 1]:.6g}"] in [
        line.split() for line in fit.summary().splitlines()
    ]
    shuffled = frame({"note": ["x"] * 120, **dict(reversed(columns.items()))})
    assert_close(
        pickle.loads(pickle.dumps(fit)).predict(shuffled), fit.intercept + X @ fit.coef, 1e-12
    )
    with pytest.raises(ValueError, match="lacks a"):
        fit.predict(frame({name: columns[name] for name in "bcdefghi"}))


def test_one_response_and_one_new_row():
    fit = tpcr(X, Y[:, 0], 2)
    assert (fit.coef.shape, fit.predict(X).shape) == ((9, 1), (120,))
    assert_close(fit.predict(X[3]), fit.predict(X)[3:4], 1e-12)


def test_the_plot():
    matplotlib.use("Agg")
    fit = tpcr(X, Y, range(1, 5), criterion="aic")
    assert_array_equal(fit.plot().lines[0].get_xydata(), [(one.k, one.aic) for one in fit.path])
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:8], "Y": Y[:8]}, "unbounded.*rho > 0"),
        ({"X": X[:11], "Y": Y[:11]}, "unbounded.*rho > 0"),
        ({"Y": Y[:, [0, 0]], "rho": 1}, "unbounded.*repeats others"),
        ({"X": np.c_[X, np.full(120, 0.1)], "scale_X": True}, "drop it, or do not scale.*column 9"),
        ({"X": pd.DataFrame(X).assign(dose=0.1), "scale_X": True}, "column 'dose'"),
        ({"Y": np.c_[Y, np.full(120, 0.1)]}, "Y: expected no constant column.*column 2"),
        ({"X": np.where(X[4, 2] == X, np.nan, X)}, r"X is NaN for subject 4 at cell \(2\)"),
        (
            {"X": np.where(X[4, 2] == X, np.nan, X)[:6], "Y": Y[:6], "rho": 1},
            "X is NaN for subject 4",
        ),
        ({"Y": np.where(Y[4, 1] == Y, np.inf, Y)}, r"Y is inf for subject 4 at cell \(1\)"),
        ({"X": pd.DataFrame(X).assign(site="a")}, "X column 'site': expected real numbers"),
        ({"X": np.ones((120, 4))}, "X is constant"),
        ({"X": X * 1e200}, "X is too large"),
        ({"Y": Y * 1e200}, "Y is too large"),
        ({"X": X[:, 0]}, "X: expected a matrix"),
        ({"X": X[:, :1]}, "at least 3 rows and 2 columns"),
        ({"Y": Y[:50]}, "each of 120 subjects, got 50"),
        ({"k": 9}, "below the rank of X, which is 9"),
        ({"X": np.tile(X[:, :2], 3)}, "below the rank of X, which is 2"),
        ({"k": 0}, "k: expected"),
        ({"k": []}, "k: expected"),
        ({"rho": -1}, "rho: expected"),
        ({"criterion": "cv"}, "criterion: expected"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tpcr(**{"X": X, "Y": Y, "k": 2, **arguments})
