"""A mask equals zeroing cells, and a whole weight equals repeating the subject."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pqtr import bootstrap, cross_validate, permutation_test, pqtr, pqtr_cv, pqtr_refined
from support import assert_close, simulate


def masked_study():
    X, y, Z = simulate(130, (7, 6, 5), covariates=1)
    mask = np.random.default_rng(0).random(X.shape[1:]) < 0.7
    mask[0] = False
    return np.where(mask, X, [np.nan, np.inf, -1e300, 0, 7]), X * mask, y, Z, mask


@pytest.mark.parametrize("held", [np.asarray, np.asfortranarray, list, lambda X: X.astype(">f8")])
@pytest.mark.parametrize("method", [pqtr, pqtr_cv, pqtr_refined])
def test_cells_outside_a_mask_are_ignored(method, held):
    dirty, zeroed, y, Z, mask = masked_study()
    fit, expected = method(held(dirty), y, Z=Z, mask=mask), method(zeroed, y, Z=Z)
    assert_array_equal(fit.coef[~mask], 0)
    assert_close(fit.coef, expected.coef * mask, 1e-7)
    assert_close(fit.predict(held(dirty), Z), expected.fitted, 1e-7)
    assert_close(fit.transform(dirty), fit.scores, 1e-9)
    assert len(fit.table()) == mask.sum()


def test_inference_under_a_mask():
    dirty, zeroed, y, Z, mask = masked_study()
    assert_array_equal(
        permutation_test(dirty, y, mask=mask).cell_p_values,
        permutation_test(zeroed, y).cell_p_values,
    )
    errors = bootstrap(dirty, y, replicates=30, mask=mask).std_errors
    assert_close(errors, bootstrap(zeroed, y, replicates=30).std_errors * mask, 1e-7)
    assert cross_validate(dirty, y, Z=Z, mask=mask).gain == pytest.approx(
        cross_validate(zeroed, y, Z=Z).gain
    )


def test_the_diagonal_of_a_fisher_transform():
    rng = np.random.default_rng(0)
    with np.errstate(divide="ignore"):
        X = np.arctanh([np.corrcoef(rng.normal(size=(5, 30))).round(12) for _ in range(100)])
    fit = pqtr(X, X[:, 0, 3], u=2, mask=~np.eye(5, dtype=bool), labels=list("abcde"))
    edges = fit.edges()
    assert len(edges) == 10
    assert edges.iloc[0].tolist() == ["a", "d", fit.coef[0, 3] + fit.coef[3, 0]]
    assert "(a, d)" in fit.summary()
    with pytest.raises(ValueError, match="edges need symmetric matrices"):
        pqtr(*simulate(60, (5, 5))[:2]).edges()


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize(("shape", "u"), [((8, 7), None), ((5, 4, 6), 2), ((40,), 3), ((1100,), 2)])
def test_a_whole_weight_repeats_the_subject(shape, u, covariates, tied):
    X, y, Z = simulate(110, shape, covariates=covariates)
    y = y.round() if tied else y
    weights = np.random.default_rng(1).integers(4, size=110)
    rows, taus = np.repeat(np.arange(110), weights), [0.1, 0.25, 0.5, 0.83]
    repeated = pqtr(X[rows], y[rows], taus, Z if Z is None else Z[rows], u)
    for fit, expected in zip(pqtr(X, y, taus, Z, u, weights=weights), repeated, strict=True):
        for name in ("coef", "alpha", "gamma", "loss", "x_mean"):
            assert_close(getattr(fit, name), getattr(expected, name), 1e-8, 1e-10)
        assert_close(fit.fitted[rows], expected.fitted, 1e-8)


@pytest.mark.parametrize("method", [pqtr_cv, pqtr_refined])
def test_weights_reach_the_tuning(method):
    X, y, Z = simulate(140, (5, 4), covariates=1)
    weights, folds = np.random.default_rng(1).integers(4, size=140), np.arange(140) % 4
    rows = np.repeat(np.arange(140), weights)
    fit = method(X, y, 0.4, Z, folds=folds, weights=weights)
    expected = method(X[rows], y[rows], 0.4, Z[rows], folds=folds[rows])
    assert_close(fit.cv_loss, expected.cv_loss, 1e-7)
    assert_close(fit.coef, expected.coef, 1e-7)


@pytest.mark.parametrize("method", [pqtr, pqtr_cv, pqtr_refined])
def test_fractional_weights_have_no_unit(method):
    X, y, _ = simulate(100, (6, 5))
    weights = np.random.default_rng(0).uniform(0.2, 3, 100)
    fit, scaled = (method(X, y, weights=unit * weights) for unit in (1, 1e-30))
    assert_close(scaled.coef, fit.coef, 1e-7)
    assert_close(scaled.loss, 1e-30 * (weights @ np.abs(fit.residuals)) / 2, 1e-7)
    assert_close(method(X, y, weights=np.full(100, 0.01)).coef, method(X, y).coef, 1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": np.ones((3, 4))}, r"mask: expected one subject's shape, \(4, 3\)"),
        ({"mask": np.zeros((4, 3))}, "at least one true cell"),
        ({"mask": np.full((4, 3), 0.6)}, "got 0.6; threshold it"),
        ({"mask": np.full((4, 3), np.nan)}, "at least one true cell"),
        ({"weights": -np.ones(60)}, "no negative value"),
        ({"weights": np.zeros(60)}, "only zeros"),
        ({"weights": np.ones(59)}, "weights: expected an entry for each of 60"),
        ({"labels": list("abcd")}, r"labels: expected lists of lengths \(4, 3\)"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        pqtr(*simulate(60, (4, 3))[:2], **arguments)


@pytest.mark.parametrize("held", [lambda X: X, list])
def test_a_masked_array_may_hide_what_the_mask_leaves_out(held):
    _, zeroed, y, _, mask = masked_study()
    X = np.ma.masked_equal(zeroed, 0)
    fit = pqtr(held(X), y, mask=mask)
    assert_close(fit.predict(held(X)), pqtr(zeroed, y).fitted, 1e-9)
    with pytest.raises(ValueError, match=r"subject 0 at cell \(0, 0, 0\)"):
        pqtr(held(X), y, mask=np.ones_like(mask))


def test_cells_outside_the_mask_leave_no_room_for_bias():
    X, y, Z = simulate(200, (12, 12), covariates=1)
    X, mask = X + Z[:, :, None], np.arange(144).reshape(12, 12) < 9
    masked = bootstrap(X, y, Z=Z, replicates=40, mask=mask)
    assert_close(masked.confint(), bootstrap(X[:, :1, :9], y, Z=Z, replicates=40).confint(), 1e-6)


def test_one_triangle_of_symmetric_matrices_lists_its_edges():
    X, y, _ = simulate(100, (6, 6))
    fit = pqtr(X + X.transpose(0, 2, 1), y, mask=np.tri(6, k=-1))
    edges = fit.edges()
    assert len(edges) == 15
    assert_close(edges["effect"], fit.coef[edges["column"], edges["row"]], 1e-15)


def test_a_small_mask_ends_the_default_grid_without_a_warning():
    X, y, _ = simulate(200, (8, 7, 1))
    fit = pqtr_cv(X, y, mask=np.outer(np.arange(8) < 3, np.arange(7) < 4))
    assert np.isfinite(fit.cv_loss).tolist() == [True] * 3 + [False] * 4


@pytest.mark.parametrize(
    "held", [np.asarray, lambda X: [*map(np.asfortranarray, X[:4]), *X[4:]], da.from_array]
)
def test_wild_subjects_of_no_weight_cost_no_digit(held):
    X, y, _ = simulate(100, (6, 5))
    X[:4] = 3e7
    found = pqtr(held(X), y, weights=np.arange(100) >= 4)
    assert_close(found.coef, pqtr(X[4:], y[4:]).coef, 1e-9)
