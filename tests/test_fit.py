"""The parts of a fit, several quantiles, cross-validation and reports."""

from functools import partial

import numpy as np
import pytest
import tensorly
from numpy.testing import assert_array_equal

from oracle import check_loss
from pqtr import FitWarning, pqtr, pqtr_cv, pqtr_refined
from support import assert_close, assert_same_fit, simulate

X, y, Z = simulate(150, (7, 6, 5), covariates=2)


def test_the_parts_of_a_fit_agree():
    fit = pqtr(X, y, 0.3, Z, (3, 1, 2))
    assert_close(tensorly.tucker_to_tensor(fit.tucker), fit.coef, 1e-13)
    for W in fit.W:
        assert_close(W.T @ W, np.eye(W.shape[1]), 1e-13)
        assert np.all(W.max(axis=0) > -W.min(axis=0))
    base = fit.alpha + (Z - Z.mean(axis=0)) @ fit.gamma
    assert_close(base + fit.scores @ fit.core.ravel(), fit.fitted, 1e-12)
    assert_close(base + np.tensordot(X - X.mean(axis=0), fit.coef, 3), fit.fitted, 1e-12)
    assert_close(fit.residuals, y - fit.fitted, 1e-14)
    assert fit.loss == pytest.approx(check_loss(fit.residuals, 0.3))
    assert np.sum(fit.residuals < -1e-9) <= 0.3 * 150 <= np.sum(fit.residuals < 1e-9)
    assert_array_equal(fit.predict(), fit.fitted)


def test_directions_nest():
    for few, many in zip(pqtr(X, y, u=2).W, pqtr(X, y, u=4).W, strict=True):
        assert_close(few, many[:, :2], 1e-13)


def test_predicting_one_subject():
    fit = pqtr(X, y, Z=Z)
    for one in (X[3], X[3:4], [X[3]], X[3][..., None]):
        assert_close(fit.predict(one, Z[3]), fit.fitted[3:4], 1e-12)


def test_several_quantiles_equal_separate_fits_and_never_cross():
    taus = [0.55, 0.45, 0.5]
    fits = pqtr(X, y, np.array(taus), Z, 2)
    assert fits.tau == taus
    assert fits[1:].tau == taus[1:]
    for fit in fits:
        assert_same_fit(fit, pqtr(X, y, fit.tau, Z, 2))
    separate = np.column_stack([fits[index].fitted for index in (1, 2, 0)])
    assert fits.crossings == np.any(np.diff(separate) < 0, axis=1).sum() > 0
    for predicted in (fits.predict(X, Z), fits.predict()):
        assert_close(predicted[:, [1, 2, 0]], np.sort(separate), 1e-12)


def test_a_very_long_vector():
    wide = np.random.default_rng(0).standard_normal((40, 200_000), dtype=np.float32)
    fit = pqtr_cv(wide, wide[:, 0], u_grid=[1, 2], nfolds=2)
    assert_close(fit.predict(wide), fit.fitted, 1e-10)
    assert np.isfinite(fit.cv_loss).all()


@pytest.mark.parametrize(
    ("n", "shape", "largest"),
    [
        (150, (20, 20), 10),
        (300, (20, 20), 12),
        (125, (9, 9, 9), 3),
        (126, (9, 9, 9), 4),
        (90, (30, 2), 2),
    ],
)
def test_the_default_grid(n, shape, largest):
    X, y, _ = simulate(n, shape)
    assert pqtr_cv(X, y).u_grid == [(d,) * len(shape) for d in range(1, largest + 1)]


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_an_axis_of_length_one_changes_no_fit(axis):
    X, y, _ = simulate(60, (7, 6), seed=3)
    for fit in (pqtr, partial(pqtr, u=3), pqtr_refined, pqtr_cv):
        found, expected = fit(np.expand_dims(X, axis), y), fit(X, y)
        assert_close(found.coef.squeeze(), expected.coef, 1e-9)
    assert len(found.u_grid) == len(expected.u_grid) > 1


def test_random_folds_are_even_and_follow_the_seed():
    first, again, other = (
        pqtr_cv(X, y, u_grid=[1], nfolds=4, seed=seed).folds for seed in (1, 1, 2)
    )
    assert sorted(np.bincount(first)) == [37, 37, 38, 38]
    assert_array_equal(first, again)
    assert np.any(first != other)


def test_groups_stay_in_one_fold():
    family = np.random.default_rng(0).integers(0, 40, 150)
    fit = pqtr_cv(X, y, u_grid=[1], groups=[f"family {number}" for number in family])
    assert all(len(set(fit.folds[family == number])) == 1 for number in set(family))
    assert np.ptp(np.bincount(fit.folds)) <= 2


def test_fold_labels_of_any_type():
    codes = np.arange(150) % 3
    found = pqtr_cv(X, y, u_grid=[1, 2], folds=np.array(["x", "y", "z"])[codes])
    assert_array_equal(found.cv_loss, pqtr_cv(X, y, u_grid=[1, 2], folds=10 * codes - 7).cv_loss)


def test_leaving_one_out():
    fit = pqtr_cv(X[:20], y[:20], 0.3, u_grid=[1], nfolds=20)
    errors = [
        y[i] - pqtr(np.delete(X[:20], i, 0), np.delete(y[:20], i), 0.3, u=1).predict(X[i])
        for i in range(20)
    ]
    assert fit.cv_loss[0] == pytest.approx(check_loss(np.ravel(errors), 0.3) / 20)


def test_an_indicator_that_vanishes_in_a_fold():
    lone = np.arange(150) == 17
    assert np.isfinite(pqtr_cv(X, y, Z=lone, u_grid=[1, 2]).cv_loss).all()


def test_a_candidate_that_fails_in_a_fold_is_out_and_reported():
    with pytest.warns(FitWarning, match=r"u = \(5, 5, 5\).*126 coefficients but only 120"):
        fit = pqtr_cv(X, y, u_grid=[5, 2])
    assert fit.u_min == (2, 2, 2)
    assert fit.cv_loss[0] == np.inf
    assert "126 coefficients" in fit.cv_failures[5, 5, 5]
    assert "126 coefficients" in fit.summary()


def test_the_summary():
    fit = pqtr(X, y, Z={"age": Z[:, 0], "two\nlines": Z[:, 1]})
    lines = [line.split() for line in repr(fit.summary()).splitlines()]
    assert ["age", f"{fit.gamma[0]:.6g}"] in lines
    assert [r"'two\nlines'", f"{fit.gamma[1]:.6g}"] in lines
    peak = np.unravel_index(np.abs(fit.coef).argmax(), fit.coef.shape)
    assert [*str(tuple(map(int, peak))).split(), f"{fit.coef[peak]:.6g}"] in lines


@pytest.mark.parametrize("offset", [0, 1e6])
def test_scores_of_rounding_noise_are_not_fitted(offset):
    X, y, _ = simulate(80, (5, 5))
    X = X - X.transpose(0, 2, 1)
    with pytest.raises(ValueError, match="antisymmetric matrices at u = 1; raise u"):
        pqtr(X + offset, y, u=1)
    assert_close(pqtr(X + offset, y, u=2).coef, pqtr(X, y, u=2).coef, 1e-6)


def test_several_levels_share_a_table():
    fits = pqtr(*simulate(60, (3, 2))[:2], [0.7, 0.2])
    table = fits.table()
    assert list(table) == ["tau", "row", "column", "coef"]
    assert_close(
        table.query("tau == 0.2").sort_values(["row", "column"])["coef"], fits[1].coef.ravel(), 0
    )
