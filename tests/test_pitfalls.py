"""Faults reported against neighbouring software, where no other test file covers them."""

import pickle

import numpy as np
import pytest

from pqtr import FitWarning, bootstrap, pqtr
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


def test_buffers_at_odd_addresses():
    def odd(array):
        return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)

    X, y, Z = simulate(60, (4, 3), covariates=2)
    assert_same_fit(fit := pqtr(odd(X), odd(y), Z=odd(Z)), pqtr(X, y, Z=Z))
    fit.coef, fit.x_mean = odd(fit.coef), odd(fit.x_mean)
    assert_close(fit.predict(X, Z), fit.fitted, 1e-9)
    with pytest.raises(ValueError, match="at least one subject"):
        fit.predict(pickle.loads(pickle.dumps(X[:0])), Z[:0])
