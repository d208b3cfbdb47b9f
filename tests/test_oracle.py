"""Agreement with the plain NumPy and HiGHS rendering of the method."""

import numpy as np
import pytest

import oracle
from pqtr import pqtr, pqtr_cv
from support import assert_close, real_data, simulate

TAUS = [0.1, 0.5, 0.9]


def is_unique(fit, Z, y):
    """Whether tilting the loss a little in two opposite ways leaves the minimiser where it is."""
    columns = np.column_stack([np.ones(len(y)), *([] if Z is None else [Z]), fit.scores])
    basis, sizes, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), full_matrices=False)
    basis = basis[:, sizes > 1e-8]
    tilt = 1e-5 * np.random.default_rng(0).standard_normal(basis.shape[1])
    target = (1 - fit.tau) * basis.sum(axis=0)
    ends = [
        oracle.linprog(-y / np.ptp(y), A_eq=basis.T, b_eq=target + side, bounds=(0, 1))
        for side in (tilt, -tilt)
    ]
    return np.allclose(*(end.eqlin.marginals for end in ends), rtol=0, atol=1e-9)


def compare(X, y, Z, u, **options):
    for fit in pqtr(X, y, TAUS, Z, u, subject_axis=0, **options):
        expected = oracle.pqtr(X, y, fit.tau, Z, u, **options)
        assert fit.converged
        assert fit.u == expected.u
        assert_close(fit.loss, expected.loss, 1e-6)
        for found, wanted in zip(fit.W, expected.W, strict=True):
            assert_close(found, wanted * np.sign(np.sum(found * wanted, axis=0)), 1e-6)
        if is_unique(fit, Z, y):
            assert_close(fit.coef, expected.coef, 1e-6, floor=1e-15 * np.std(y) / np.std(X))
            assert_close(fit.gamma, expected.gamma, 1e-6)
            assert_close(fit.fitted, expected.fitted, 1e-6)


@pytest.mark.parametrize("seed", range(48))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    order = 1 + seed % 4
    shape = tuple(rng.integers(1 if order > 2 else 2, [40, 20, 11, 7][order - 1], order).tolist())
    u = None if seed % 3 == 0 else [rng.integers(1, min(size, 3) + 1) for size in shape]
    X, y, Z = simulate(int(rng.integers(100, 220)), shape, seed, covariates=seed // 4 % 3)
    compare(X, y, Z, u)


@pytest.mark.parametrize(
    "shape", [(130, 110), (41, 37, 29), (500, 3), (2, 450), (3, 650, 5), (11, 13, 9, 17), (1500,)]
)
def test_shapes_that_span_several_tiles(shape):
    X, y, Z = simulate(61 if np.prod(shape) > 2000 else 251, shape, covariates=1)
    compare(X, y, Z, 2)
    compare(np.asfortranarray(X), y, Z, 2)


@pytest.mark.parametrize("ties", ["share", "strict"])
@pytest.mark.parametrize("factor", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_tied_outcomes(seed, factor, ties):
    X, y, Z = simulate(160, (7, 5), seed, covariates=2)
    compare(X, y.round(), (Z > 0).astype(float) if factor else None, 2, ties=ties)


@pytest.mark.parametrize("ridge", [1e-8, 1e-3, 1.0])
def test_singular_covariances(ridge):
    X, y, _ = simulate(120, (8, 6))
    X[:, 3], X[:, :, 1] = 7.0, X[:, :, 0]
    compare(X, y, None, (3, 2), ridge=ridge)


@pytest.mark.parametrize("u", [3, (3, 2), (1, 4)])
def test_symmetric_matrices(u):
    X, y, _ = simulate(150, (9, 9))
    compare(X + X.transpose(0, 2, 1), y, None, u)


def test_symmetric_moments_of_subjects_that_are_not_symmetric():
    X, y, _ = simulate(75, (6, 6))
    X, y = np.concatenate([X, X.transpose(0, 2, 1)]), np.tile(y, 2)
    fit = pqtr(X, y, 0.3, u=2)
    assert_close(fit.loss, oracle.pqtr(X, y, 0.3, u=2).loss, 1e-9)
    assert_close(fit.predict(X), fit.fitted, 1e-12)


@pytest.mark.parametrize("u", [None, 2, 6])
@pytest.mark.parametrize("with_covariates", [False, True])
@pytest.mark.parametrize("name", ["abide_age", "hcp_vocabulary", "dti_pasat", "sugar_ash"])
def test_real_data(name, with_covariates, u):
    data = real_data(name)
    X, y = data["X"], data["y"]
    # The sugar samples have no covariates but their order in time.
    Z = data.get("Z", np.arange(len(y))[:, None]).astype(float) if with_covariates else None
    compare(X, y, Z, u and [min(u, size) for size in X.shape[1:]])


@pytest.mark.parametrize(
    ("shape", "grid"),
    [
        ((12,), [1, 2, 4]),
        ((1100,), [1, 3]),
        ((9, 7), [1, (3, 1), (2, 4), 5]),
        ((5, 6, 4), [1, 2, (1, 3, 2)]),
    ],
)
@pytest.mark.parametrize("covariates", [0, 2])
def test_cross_validation_equals_refitting_each_fold(shape, grid, covariates):
    X, y, Z = simulate(133, shape, covariates=covariates)
    for fit in pqtr_cv(X, y, [0.27, 0.61], Z, grid, nfolds=3):
        losses = np.zeros(len(grid))
        for test in (fit.folds == fold for fold in range(3)):
            z_train, z_test = (None, None) if Z is None else (Z[~test], Z[test])
            for index, u in enumerate(grid):
                model = oracle.pqtr(X[~test], y[~test], fit.tau, z_train, u)
                errors = y[test] - model.predict(X[test], z_test)
                losses[index] += oracle.check_loss(errors, fit.tau) / 3
        assert_close(fit.cv_loss, losses, 1e-6)
        assert_close(fit.coef, oracle.pqtr(X, y, fit.tau, Z, grid[losses.argmin()]).coef, 1e-6)
