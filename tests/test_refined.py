"""`pqtr_refined`: what it recovers, what it declines to find, and what cannot change it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from pqtr import FitWarning, RefinedFit, pqtr_cv, pqtr_distribution, pqtr_refined
from pqtr._arrays import progress as _progress
from support import assert_close, simulate


def block_study(n, shape, seed=0):
    """A block of ones over the first half of each axis. Returns X, y, Z and the truth."""
    rng = np.random.default_rng(seed)
    X, Z, B = rng.standard_normal((n, *shape)), rng.standard_normal((n, 2)), np.zeros(shape)
    B[tuple(slice((size + 1) // 2) for size in shape)] = 1
    return X, np.tensordot(X, B, B.ndim) + Z @ [1, -2] + rng.standard_t(2, n), Z, B


def error(fit, B):
    return np.linalg.norm(fit.coef - B) / np.linalg.norm(B)


@pytest.mark.parametrize("shape", [(30,), (14, 9), (1, 12), (6, 7, 5), (4, 3, 5, 4)])
def test_recovers_a_block_of_any_order(shape):
    X, y, Z, B = block_study(250, shape)
    fit = pqtr_refined(X, y, Z=Z)
    assert error(fit, B) < 0.15
    assert_close(fit.gamma, [1, -2], 0.15)
    assert_close(fit.predict(X, Z), fit.fitted, 1e-9)
    assert_close(
        fit.scores @ fit.core.ravel(), np.tensordot(X - fit.x_mean, fit.coef, B.ndim), 1e-9
    )
    for W in fit.W:
        assert_close(W.T @ W, np.eye(W.shape[1]), 1e-10)


def test_a_vector_too_long_for_a_covariance():
    X, y, Z, B = block_study(150, (1500,))
    assert error(pqtr_refined(X, y, Z=Z), B) < 0.5 * error(pqtr_cv(X, y, Z=Z), B)


@pytest.mark.parametrize("tau", [0.1, 0.5, 0.9])
def test_has_a_quarter_of_the_error_and_is_calibrated(tau):
    X, y, Z, B = block_study(300, (25, 21))
    fit = pqtr_refined(X, y, tau, Z)
    assert error(fit, B) < 0.25 * error(pqtr_cv(X, y, tau, Z), B)
    X, y, Z, _ = block_study(4000, (25, 21), seed=1)
    assert abs(np.mean(y < fit.predict(X, Z)) - tau) < 3 * np.sqrt(tau * (1 - tau) / 300)


def test_smooths_an_image_but_not_a_shuffled_one():
    X, y, Z, _ = block_study(200, (40, 36))
    rng = np.random.default_rng(1)
    shuffled = X[:, rng.permutation(40)][:, :, rng.permutation(36)]
    assert pqtr_refined(X, y, Z=Z).priors["smooth"] > 0.9
    assert pqtr_refined(shuffled, y, Z=Z).priors["smooth"] < 0.1


def test_follows_an_effect_that_changes_with_the_level():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1500, 4, 3))
    y = 4 * X[:, 0, 0] * rng.standard_normal(1500)
    low, median, high = (fit.coef[0, 0] for fit in pqtr_refined(X, y, [0.1, 0.5, 0.9]))
    assert low < -3.5
    assert abs(median) < 0.5
    assert high > 3.5


def test_noise_mostly_gives_zero():
    rng = np.random.default_rng(0)
    fits = [pqtr_refined(rng.normal(size=(120, 8, 7)), rng.normal(size=120)) for _ in range(12)]
    zeros = [fit for fit in fits if fit.rank == 0]
    assert len(zeros) >= 6
    assert not zeros[0].coef.any()
    assert np.ptp(zeros[0].fitted) == 0
    assert "coef is zero" in zeros[0].summary()


def test_symmetric_matrices_give_a_symmetric_map():
    X, y, Z, _ = block_study(200, (12, 12))
    fit = pqtr_refined(X + X.transpose(0, 2, 1), y, Z=Z)
    assert fit.rank > 0
    assert_close(fit.coef, fit.coef.T, 1e-12)


@pytest.fixture(scope="module")
def study():
    X, y, Z = simulate(150, (9, 7, 4), covariates=2)
    return X, y, Z, pqtr_refined(X, y, 0.3, Z)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "last": lambda X: np.moveaxis(X, 0, -1).copy(),
    "mixed list": lambda X: [np.asfortranarray(x) if i % 3 else x for i, x in enumerate(X)],
    "reversed": lambda X: X[:, ::-1].copy()[:, ::-1],
    "swapped bytes": lambda X: X.astype(">f8"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(study, layout):
    X, y, Z, expected = study
    assert_close(pqtr_refined(LAYOUTS[layout](X), y, 0.3, Z).coef, expected.coef, 1e-6)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e12), (1e40, 1e-30), (3.7, 0.21)])
def test_units_do_not_matter(study, x_unit, y_unit):
    X, y, Z, expected = study
    fit = pqtr_refined(x_unit * (X + 50), y_unit * (y - 20), 0.3, Z * [1e6, 1e-4])
    assert_close(fit.coef * x_unit / y_unit, expected.coef, 1e-6)


def test_threads_and_other_levels_do_not_matter(study):
    X, y, Z, expected = study
    assert_array_equal(pqtr_refined(X, y, 0.3, Z, n_jobs=3).coef, expected.coef)
    fits = pqtr_refined(X, y, [0.8, 0.3, 0.5], Z)
    assert fits.tau == [0.8, 0.3, 0.5]
    assert isinstance(fits[1], RefinedFit)
    assert_close(fits[1].coef, expected.coef, 1e-6)


def test_reports_its_tuning(study):
    fit = study[3]
    assert len(fit.cv_loss) == fit.rank + 1
    assert fit.cv_loss[fit.rank] < 0.7 * fit.cv_loss[0]
    assert max(fit.u) == fit.rank
    assert set(fit.trials["target"]) == {"outcome", "ranks"}
    assert 0.9 < fit.trials["weight"].sum() < 1 + 1e-12
    assert "Penalties in the fit" in fit.summary()


def test_groups_stay_together_so_copies_cannot_leak():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(50, 8, 8)), rng.normal(size=50), np.arange(200) // 4
    fit = pqtr_refined(X[groups], y[groups], groups=groups)
    assert all(len(set(fit.folds[groups == group])) == 1 for group in range(50))
    assert fit.loss > 5 * pqtr_refined(X[groups], y[groups]).loss


def test_awkward_data():
    X, y, Z, B = block_study(120, (6, 5))
    rare = np.arange(120) == 7
    with pytest.warns(FitWarning, match="z3"):
        fit = pqtr_refined(X, y, Z=np.column_stack([Z, rare, Z[:, 0]]))
    assert error(fit, B) < 0.3
    assert error(pqtr_refined(X, np.tensordot(X, B)), B) < 1e-3
    assert pqtr_refined(X, np.maximum(y - 3, 0), 0.9).coef[:3, :3].mean() > 0.1
    X[5, 2, 1] = np.nan
    with pytest.raises(ValueError, match=r"subject 5 at cell \(2, 1\)"):
        pqtr_refined(X, y)


def test_shows_progress_only_when_wanted(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_DELAY", 0)
    X, y, _, _ = block_study(400, (50, 50))
    pqtr_refined(X, y, n_jobs=1, progress=True)
    assert "pqtr_refined" in capsys.readouterr().err
    pqtr_refined(X, y)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("method", [pqtr_refined, pqtr_distribution])
def test_large_smooth_arrays_give_a_good_map_and_honest_held_out_figures(method):
    rng = np.random.default_rng(0)
    X = ndimage.gaussian_filter(rng.normal(size=(550, 150, 130)), (0, 2.5, 2.5))
    X *= np.linspace(1, 5, 130)
    B = np.zeros((150, 130))
    B[40:70, 50:80] = 1
    signal = np.tensordot(X, B)
    y = signal + 0.5 * signal.std() * rng.normal(size=550)
    fit = method(X[:250], y[:250])
    assert np.corrcoef(fit.coef.ravel(), B.ravel())[0, 1] > 0.85
    misses = np.abs(fit.predict(X[250:]) - y[250:]).mean()
    assert misses < 1.2 * np.abs(signal - y).mean()
    if method is pqtr_refined:
        assert fit.cv_loss[-1] / 50 == pytest.approx(misses / 2, rel=0.2)
