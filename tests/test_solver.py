"""The quantile regression solver against HiGHS and against its own certificate."""

import numpy as np
import pytest

import oracle
from pqtr import FitWarning, quantile_regression
from support import assert_close

KINDS = [
    "normal",
    "tied",
    "duplicated",
    "indicators",
    "scaled",
    "floor",
    "cauchy",
    "sorted",
    "bare",
]


def problem(kind, n, k, seed):
    rng = np.random.default_rng(seed)
    A = np.column_stack([np.ones(n), rng.standard_normal((n, k - 1))])
    y = A @ rng.standard_normal(k) + rng.standard_normal(n)
    if kind == "tied":
        A, y = A.round(), (y / np.sqrt(k)).round()
    elif kind == "duplicated":
        rows = rng.integers(0, max(2 * k, n // 8), n)
        rows[:k] = range(k)
        A, y = A[rows], y[rows].round()
    elif kind == "indicators":
        level = np.minimum(rng.geometric(3 / (k + 3), n), k) - 1
        level[:k] = range(k)
        A, y = np.eye(k)[level], rng.integers(0, 4, n).astype(float)
    elif kind == "scaled":
        A *= 10.0 ** rng.integers(-12, 13, k)
    elif kind == "floor":
        y = np.maximum(y - np.quantile(y, 0.7), 0)
    elif kind == "cauchy":
        A[:, 1:], y = rng.standard_t(1, (n, k - 1)), rng.standard_t(1, n)
    elif kind == "sorted":
        A, y = A[np.argsort(y)], np.sort(y)
    elif kind == "bare":
        A[:, 0] = rng.standard_normal(n)
        A[::7] = 0
    return A, y


def assert_certified(fit, A, y, weights=1.0):
    """Rank scores that balance, and agree with the residuals' signs, prove a minimum."""
    assert fit.converged
    residuals, slopes = y - A @ fit.coef, weights * (fit.rank_scores - (1 - fit.tau))
    assert np.all((fit.rank_scores >= 0) & (fit.rank_scores <= 1))
    assert np.all(np.abs(A.T @ slopes) <= 1e-9 * np.abs(A).sum(axis=0))
    rounding = 1e-14 * np.sum(weights * np.abs(y))
    assert oracle.check_loss(weights * residuals, fit.tau) == pytest.approx(
        fit.loss, 1e-9, rounding
    )
    assert slopes @ residuals == pytest.approx(fit.loss, 1e-9, rounding)


@pytest.mark.parametrize("tau", [0.001, 0.1, 0.5, 0.75, 0.999])
@pytest.mark.parametrize(("n", "k"), [(12, 1), (30, 4), (200, 7), (150, 60), (1500, 6)])
@pytest.mark.parametrize("kind", KINDS)
def test_reaches_the_highs_optimum(kind, n, k, tau):
    A, y = problem(kind, n, k, seed=n + k)
    fit = quantile_regression(A, y, tau)
    assert_certified(fit, A, y)
    optimum = oracle.check_loss(y - A @ oracle.quantile_regression(A, y, tau)[0], tau)
    # One-sided, since HiGHS's own coefficients can miss the certified minimum by 1e-8.
    assert oracle.check_loss(y - A @ fit.coef, tau) <= optimum * (1 + 1e-9) + 1e-12


@pytest.mark.parametrize("tau", [1e-4, 0.3, 0.5, 0.99])
@pytest.mark.parametrize("kind", KINDS)
def test_tall_problems_are_certified(kind, tau):
    A, y = problem(kind, 30_000, 12, seed=1)
    assert_certified(quantile_regression(A, y, tau), A, y)


@pytest.mark.parametrize("n", [16_385, 32_768, 50_003])
def test_threads_change_no_bit_of_a_tall_problem(n):
    A, y = problem("normal", n, 7, seed=1)
    one, three = (quantile_regression(A, y, 0.3, n_jobs=count) for count in (1, 3))
    assert_certified(one, A, y)
    assert np.array_equal(one.coef, three.coef)


@pytest.mark.parametrize("tau", [1e-7, 1e-13, 1e-200, 1 - 1e-13])
@pytest.mark.parametrize("kind", ["normal", "tied", "cauchy"])
def test_every_tau_past_the_last_subject_gives_one_fit(kind, tau):
    A, y = problem(kind, 300, 6, seed=2)
    fit = quantile_regression(A, y, tau)
    assert fit.converged
    assert_close(fit.coef, quantile_regression(A, y, 1e-3 if tau < 0.5 else 0.999).coef, 1e-9)


@pytest.mark.parametrize("kind", ["tied", "duplicated", "indicators", "floor"])
@pytest.mark.parametrize("n", [40, 400, 4000])
def test_the_choice_among_minima_ignores_row_order_units_and_the_path(kind, n):
    A, y = problem(kind, n, 5, seed=3)
    y += 1
    fit = quantile_regression(A, y)
    order, units = np.random.default_rng(0).permutation(n), np.array([1e-12, 3, 1e12, 0.1, 7])
    for maxit in (0, 2, 200):
        other = quantile_regression(A[order] * units, 1e6 * y[order], maxit=maxit)
        assert_close(other.coef * units / 1e6, fit.coef, 1e-9)
        assert_close(other.rank_scores, fit.rank_scores[order], 1e-8)


@pytest.mark.parametrize("kind", ["tied", "indicators", "floor"])
def test_rank_scores_are_those_nearest_one_half(kind):
    A, y = problem(kind, 120, 3, seed=4)
    expected = oracle.central_rank_scores(A, y, 0.4)
    assert_close(quantile_regression(A, y, 0.4).rank_scores, expected, 1e-6)


@pytest.mark.parametrize("kind", ["normal", "tied", "indicators"])
def test_an_integer_weight_equals_repeating_the_row(kind):
    A, y = problem(kind, 200, 4, seed=5)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    rows = np.repeat(np.arange(200), weights)
    fit, repeated = (
        quantile_regression(A, y, 0.3, weights=weights),
        quantile_regression(A[rows], y[rows], 0.3),
    )
    assert_certified(fit, A, y, weights)
    assert_close(fit.loss, repeated.loss, 1e-12)
    assert_close(fit.coef, repeated.coef, 1e-9)
    assert_close(fit.rank_scores[rows], repeated.rank_scores, 1e-8)
    assert_close(fit.residuals, y - A @ fit.coef, 1e-12)


def test_weights_that_span_many_orders():
    A, y = problem("normal", 300, 5, seed=6)
    weights = 10.0 ** np.random.default_rng(0).uniform(-8, 0, 300)
    assert_certified(quantile_regression(A, y, 0.2, weights=weights), A, y, weights)


def test_a_wild_outcome_counts_only_by_its_side():
    A, y = problem("normal", 300, 5, seed=7)
    y[0] = 1e3
    expected = quantile_regression(A, y).coef
    for y[0] in (1e9, 1e15, 1e30, 1e300):
        fit = quantile_regression(A, y)
        assert fit.converged
        assert_close(fit.coef, expected, 1e-9)


def test_an_exact_fit():
    A, _ = problem("normal", 100, 4, seed=8)
    for coef in ([1.0, -2, 3, 0.5], [0.0] * 4):
        fit = quantile_regression(A, A @ coef, 0.3)
        assert fit.converged
        assert_close(fit.coef, coef, 1e-13)


def test_nearly_collinear_columns():
    year = np.random.default_rng(9).uniform(1990, 2020, 300)
    y = np.sin(year / 5) + np.random.default_rng(0).standard_normal(300)
    raw, centred = (quantile_regression(np.vander(t, 4), y) for t in (year, year - 2005))
    assert raw.converged
    assert_close(raw.loss, centred.loss, 1e-8)


def test_a_redundant_column_is_dropped_and_named():
    A, y = problem("normal", 100, 3, seed=10)
    with pytest.warns(FitWarning, match="column 3, column 4"):
        fit = quantile_regression(np.column_stack([A, A[:, 1] - A[:, 0], np.zeros(100)]), y)
    assert fit.dropped == (3, 4)
    assert_close(fit.coef, [*quantile_regression(A, y).coef, 0, 0], 1e-12)
    with pytest.warns(FitWarning, match="column 0"):
        assert quantile_regression(np.zeros(100), y).loss == pytest.approx(np.abs(y).sum() / 2)
