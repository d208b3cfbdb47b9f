"""Faults reported against neighbouring software, where no other test file covers them."""

import pickle

import numpy as np
import pytest

import oracle
from pqtr import FitWarning, bootstrap, pqtr, pqtr_cv, pqtr_refined, quantile_regression
from support import assert_close, assert_same_fit, simulate


def test_a_bootstrap_of_integer_scores_and_repeated_rows_ends():
    X, y, Z = simulate(40, (4, 3), covariates=1)
    rows = np.arange(160) % 40
    found = bootstrap(X[rows], (y[rows] / 2).round(), [0.25, 0.5], Z[rows] > 0, replicates=300)
    assert [(one.failures, one.fit.converged) for one in found] == [(0, True)] * 2


def test_a_full_set_of_site_indicators_survives_resampling():
    X, y, _ = simulate(90, (4, 3))
    sites = np.eye(4)[np.minimum(np.arange(90) // 29, 3)]
    with pytest.warns(FitWarning, match="z3"):
        found = bootstrap(X, y, Z=sites, replicates=200)
    assert found.failures == 0
    assert np.isfinite(found.gamma_std_errors).all()


def test_a_far_tail_gets_no_interval():
    X, y, Z = simulate(100, (4, 3), covariates=1)
    tail, middle = bootstrap(X, y, [0.02, 0.5], Z, replicates=50)
    assert np.isinf(tail.confint()).all()
    assert np.isfinite(middle.confint()).all()


def test_unequal_variance_at_an_upper_quantile_reaches_the_optimum():
    rng = np.random.default_rng(0)
    A = np.column_stack([np.ones(1000), rng.standard_normal((1000, 9))])
    y = A.sum(axis=1) + (1 + A[:, 1] ** 2) * rng.standard_normal(1000)
    dual = oracle.linprog(-y, A_eq=A.T, b_eq=0.1 * A.sum(axis=0), bounds=(0, 1))
    fit = quantile_regression(A, y, 0.9)
    assert fit.converged
    assert fit.loss == pytest.approx(-dual.fun - 0.1 * y.sum(), rel=1e-10)


def test_a_handful_of_subjects_is_refused_by_count():
    X, y, Z = simulate(4, (3, 2), covariates=1)
    with pytest.raises(ValueError, match="4 coefficients but only 4 subjects"):
        pqtr(X, y, Z=Z, u=(2, 1))
    with pytest.raises(ValueError, match="at least 5 subjects to resample, got 4"):
        bootstrap(X, y, Z=Z)


def test_two_ranks_for_three_axes():
    X, y, _ = simulate(10, (10, 20, 20))
    with pytest.raises(ValueError, match=r"one for each of the 3 axes of a subject, got \(1, 2\)"):
        pqtr(X, y, u=[1, 2])


@pytest.mark.parametrize("fit", [pqtr, pqtr_cv, pqtr_refined])
def test_a_background_a_constant_diagonal_and_an_empty_slice(fit):
    X, _, _ = simulate(200, (8, 8, 3))
    X[:, :2], X[..., 0], X[:, range(8), range(8)] = 0, 0, 1
    y = X[:, 5:, 2:4, 1:].sum(axis=(1, 2, 3))
    assert np.corrcoef(fit(X[:150], y[:150]).predict(X[150:]), y[150:])[0, 1] > 0.7


def test_buffers_at_odd_addresses():
    def odd(array):
        return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)

    X, y, Z = simulate(60, (4, 3), covariates=2)
    assert_same_fit(fit := pqtr(odd(X), odd(y), Z=odd(Z)), pqtr(X, y, Z=Z))
    fit.coef, fit.x_mean = odd(fit.coef), odd(fit.x_mean)
    assert_close(fit.predict(X, Z), fit.fitted, 1e-9)
    with pytest.raises(ValueError, match="at least one subject"):
        fit.predict(pickle.loads(pickle.dumps(X[:0])), Z[:0])
