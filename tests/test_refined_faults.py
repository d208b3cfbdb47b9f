"""`pqtr_refined` on data as researchers have them: dense, smooth, in mixed units, or corrupt."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from pqtr import FitWarning, load, pqtr, pqtr_cv, pqtr_refined
from support import assert_close, real_data


def error(fit, B):
    return np.linalg.norm(fit.coef - B) / np.linalg.norm(B)


def gain(fit, X, y):
    return 1 - np.abs(y - fit.predict(X)).mean() / np.abs(y - np.median(y)).mean()


def outcomes(X, B, noise, rng):
    signal = np.tensordot(X, B, B.ndim)
    return signal + noise * signal.std() * rng.standard_normal(len(X))


def best_ridge_error(X, y, B):
    """At the penalty that only the truth could choose."""
    U, sizes, Vt = np.linalg.svd((X - X.mean(axis=0)).reshape(len(X), -1), full_matrices=False)
    maps = (Vt.T @ (sizes / (sizes**2 + penalty) * (y @ U)) for penalty in np.logspace(-1, 4, 30))
    return min(np.linalg.norm(own - B.ravel()) for own in maps) / np.linalg.norm(B)


@pytest.mark.parametrize(("n", "shape"), [(300, (22, 24)), (700, (15, 16))])
def test_a_dense_effect_is_found_as_well_as_ridge_can(n, shape):
    rng = np.random.default_rng(0)
    X, B = rng.standard_normal((n, *shape)), rng.standard_normal(shape)
    y = outcomes(X, B, 0.5, rng)
    fit = pqtr_refined(X, y)
    assert error(fit, B) < 1.1 * best_ridge_error(X, y, B)
    core, (left, right) = fit.tucker
    assert_close(left @ core @ right.T, fit.coef, 1e-10)


def test_a_fit_that_nearly_interpolates_is_calibrated_for_new_subjects():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4400, 25, 20))
    y = outcomes(X, rng.standard_normal((25, 20)), 0.1, rng)
    low, high = pqtr_refined(X[:400], y[:400], [0.1, 0.9]).predict(X[400:]).T
    assert np.mean((low < y[400:]) & (y[400:] < high)) == pytest.approx(0.8, abs=0.05)


def test_scattered_cells_are_found():
    rng = np.random.default_rng(0)
    X, B = rng.standard_normal((300, 40, 40)), 1.0 * (rng.permutation(1600) < 8).reshape(40, 40)
    fit = pqtr_refined(X, outcomes(X, B, 0.3, rng))
    assert error(fit, B) < 0.25
    assert fit.priors["few cells"] + fit.priors["few patches"] > 0.8


@pytest.mark.parametrize("fades", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_smoothed_images_give_no_checkerboard(seed, fades):
    rng, B = np.random.default_rng(seed), np.zeros((18, 18, 18))
    B[5:10, 6:11, 7:12] = 1
    inside = np.linalg.norm(np.indices(B.shape) - 8.5, axis=0) < (6 if fades else 99)
    X = gaussian_filter(rng.standard_normal((150, *B.shape)) * inside, (0, 1.7, 1.7, 1.7))
    assert max(error(fit, B) for fit in pqtr_refined(X, outcomes(X, B, 0.5, rng), [0.1, 0.5])) < 0.7


def test_levels_share_a_map_where_the_arrays_only_shift_the_outcome():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 12, 10))
    fits = pqtr_refined(X, X[:, :3, :3].sum(axis=(1, 2)) + rng.normal(0, 2, 300), [0.1, 0.5, 0.9])
    assert np.corrcoef([fit.coef.ravel() for fit in fits]).min() > 0.99


def regions_by_measures():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1200, 30, 4))
    return X, X[:, :5, 0].sum(axis=1) + rng.standard_normal(1200)


UNITS = {
    "measures": np.array([0.2, 300, 1000, 0.03]),
    "teslas beside volts": np.where(np.arange(30) < 20, 1e-13, 1e-5)[:, None],
    "every cell": 10 ** np.random.default_rng(1).uniform(-6, 6, (30, 4)),
}


@pytest.mark.parametrize("units", UNITS)
def test_accuracy_does_not_depend_on_the_units_of_cells(units):
    X, y = regions_by_measures()
    clean, mixed = (
        gain(pqtr_refined(own[:200], y[:200]), own[200:], y[200:]) for own in (X, X * UNITS[units])
    )
    assert mixed > clean - 0.02 > 0.5


@pytest.mark.parametrize("method", [pqtr, pqtr_cv])
@pytest.mark.parametrize("shape", [(30, 4), (120,)])
def test_the_published_fits_warn_of_mixed_units(method, shape):
    X, y = regions_by_measures()
    with pytest.warns(
        FitWarning, match=f"axis {len(shape) - 1} of X seem to be in different units"
    ):
        method((X * UNITS["measures"]).reshape(-1, *shape), y)


def corrupted(kind):
    rng = np.random.default_rng(0)
    X = gaussian_filter(rng.standard_normal((1150, 16, 14)), (0, 1, 1), mode="wrap")
    X = X / X.std() + rng.standard_normal((1150, 1, 1)) + 10
    y, training = 0.15 * X[:, 3:8, 4:9].sum((1, 2)) + rng.standard_normal(1150), X[:150].copy()
    if kind == "cell":
        training[7, 5, 5] = 1e30
    else:
        training[7] *= kind
    return training, y[:150], X[150:], y[150:]


@pytest.mark.parametrize("kind", [-1, 3, 1000, "cell"])
def test_a_wild_subject_is_resisted_and_named(kind, tmp_path):
    X, y, *new = corrupted(kind)
    with pytest.warns(FitWarning, match=r"for subject 7 \(from 0\).*little weight"):
        fit = pqtr_refined(X, y)
    assert gain(fit, *new) > gain(pqtr_refined(*corrupted(1)[:2]), *new) - 0.01
    assert_array_equal(np.flatnonzero(fit.trust < 1), [7])
    fit.save(tmp_path / "fit.npz")
    assert "subject 7" in load(tmp_path / "fit.npz").summary()


def test_wild_subjects_do_not_hide_each_other():
    X, y, *_ = corrupted(1e6)
    X[20] *= 1000
    X[0] *= 10
    with pytest.warns(FitWarning, match="subjects 0, 7, 20 "):
        pqtr_refined(X, y)


@pytest.mark.parametrize("method", [pqtr, pqtr_cv])
@pytest.mark.parametrize("kind", [3, 1000])
def test_the_published_fits_warn_of_a_wild_subject(method, kind):
    with pytest.warns(FitWarning, match="subject 7 .*pqtr_refined resists"):
        method(*corrupted(kind)[:2])


def test_padding_outside_a_mask_changes_nothing():
    rng = np.random.default_rng(0)
    X, mask = rng.standard_normal((120, 9, 8)), rng.random((9, 8)) < 0.8
    y, pad = X[:, 2:5, 2:5].sum(axis=(1, 2)) + rng.standard_normal(120), ((3, 20), (5, 1))
    padded = np.pad(X, ((0, 0), *pad), constant_values=np.nan)
    found = pqtr_refined(padded, y, 0.3, mask=np.pad(mask, pad))
    assert_array_equal(found.coef, np.pad(pqtr_refined(X, y, 0.3, mask=mask).coef, pad))


@pytest.mark.parametrize("method", [pqtr_cv, pqtr_refined])
def test_a_constant_quantile_is_blamed_on_its_ties(method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 10, 10))
    diagnosis = 1.0 * (X[:, :3, :3].sum(axis=(1, 2)) / 3 + 1.2 * rng.standard_normal(400) > 1.4)
    with pytest.warns(FitWarning, match="tied at the quantile.*pqtr_distribution"):
        fit = method(X, diagnosis)
    assert "did not help" not in fit.summary()


def test_pqtr_cv_chooses_ridge(tmp_path):
    rng, B = np.random.default_rng(0), np.zeros((16, 16))
    B[4:9, 5:10] = 1
    X = gaussian_filter(rng.standard_normal((150, 16, 16)), (0, 2, 2))
    y, ridges = outcomes(X, B, 0.5, rng), [1e-8, 0.1, 1e-3]
    fit, each = pqtr_cv(X, y, ridge=ridges), [pqtr_cv(X, y, ridge=ridge) for ridge in ridges]
    assert fit.ridge_loss == {own.ridge: own.cv_loss.min() for own in each}
    assert fit.ridge == 0.1
    assert_array_equal(fit.coef, each[1].coef)
    fit.save(tmp_path / "fit.npz")
    assert load(tmp_path / "fit.npz").ridge_loss == fit.ridge_loss
    for bad in ([], [0.1, 2]):
        with pytest.raises(ValueError, match="ridge: expected"):
            pqtr_cv(X, y, ridge=bad)


def test_real_connectomes_give_one_map_for_any_seed():
    data = real_data("pixar_fc_age")
    first, second = (pqtr_refined(data["X"], data["y"], Z=data["Z"], seed=k) for k in (0, 1))
    assert np.corrcoef(first.coef.ravel(), second.coef.ravel())[0, 1] > 0.95
    assert first.cv_loss[-1] < 0.6 * first.cv_loss[0]
