"""What must not change a fit: units, offsets, row order, threads, layout and element type."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pqtr import pqtr, pqtr_cv
from support import assert_close, assert_same_fit, real_data, simulate


def study(kind):
    """X, y, Z and u. All but the first have minima or directions that are not unique."""
    X, y, Z = simulate(200, (9, 9), covariates=2)
    if kind == "tied":
        y, Z = y.round(), (Z > 0).astype(float)
    elif kind == "symmetric":
        X = X + X.transpose(0, 2, 1)
    elif kind == "antisymmetric":
        X = X - X.transpose(0, 2, 1)
    elif kind == "saturated":
        X, y, Z = simulate(60, (300, 4), covariates=2)
    elif kind == "real":
        data = real_data("dti_pasat")
        X, y, Z = data["X"], data["y"], data["Z"]
    return X, y, Z, 2


KINDS = ["plain", "tied", "symmetric", "antisymmetric", "saturated", "real"]


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("kind", KINDS)
def test_units(kind, unit):
    X, y, Z, u = study(kind)
    for tau in (0.25, 0.5):
        fit = pqtr(X, y, tau, Z, u)
        assert_close(pqtr(X * unit, y, tau, Z, u).coef * unit, fit.coef, 1e-8)
        assert_close(pqtr(X, y * unit, tau, Z, u).coef / unit, fit.coef, 1e-8)
        other = pqtr(X, y, tau, Z * [unit, 1 / unit], u)
        assert_close(other.coef, fit.coef, 1e-8)
        assert_close(other.gamma * [unit, 1 / unit], fit.gamma, 1e-8)
        assert pqtr(X * unit, y / unit, tau).u == pqtr(X, y, tau).u


@pytest.mark.parametrize("shape", [(30,), (9, 7), (20, 21, 22)])
def test_a_huge_offset_costs_no_digit(shape):
    X, y, Z = simulate(120, shape, covariates=1)
    X, y, Z = ((values + 1e9) - 1e9 for values in (X, y, Z))  # what survives the offset
    fit, moved = pqtr(X, y, 0.3, Z, 2), pqtr(X + 1e9, y + 1e9, 0.3, Z + 1e9, 2)
    assert_close(moved.coef, fit.coef, 1e-10)
    assert_close(moved.gamma, fit.gamma, 1e-10)
    assert_close(moved.predict(X + 1e9, Z + 1e9) - 1e9, fit.fitted, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_row_order(kind):
    X, y, Z, u = study(kind)
    for seed, tau in enumerate([0.1, 0.25, 0.5]):
        order = np.random.default_rng(seed).permutation(len(y))
        fit, shuffled = pqtr(X, y, tau, Z, u), pqtr(X[order], y[order], tau, Z[order], u)
        assert_close(shuffled.coef, fit.coef, 1e-8)
        assert_close(shuffled.fitted, fit.fitted[order], 1e-8)


@pytest.mark.parametrize(("n", "shape"), [(3000, (20, 20)), (50, (40, 41, 42)), (200, (700, 4))])
def test_thread_count_changes_no_bit(n, shape):
    X, y, Z = simulate(n, shape, covariates=1)
    one = pqtr_cv(X, y, [0.2, 0.5], Z, [1, 2], n_jobs=1)
    for threads in (2, 7, -1):
        for found, expected in zip(
            pqtr_cv(X, y, [0.2, 0.5], Z, [1, 2], n_jobs=threads), one, strict=True
        ):
            assert_array_equal(found.cv_loss, expected.cv_loss)
            assert_array_equal(found.coef, expected.coef)


def misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def record_field(X):
    records = np.zeros(X.shape, [("flag", "u1"), ("value", X.dtype)])
    records["value"] = X
    return records["value"]


HOLDERS = {
    "fortran": np.asfortranarray,
    "last": lambda X: np.ascontiguousarray(np.moveaxis(X, 0, -1)),
    "last fortran": lambda X: np.asfortranarray(np.moveaxis(X, 0, -1)),
    "permuted": lambda X: np.ascontiguousarray(X.swapaxes(1, -1)).swapaxes(1, -1),
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "sliced": lambda X: np.repeat(X, 2, -1)[..., ::2],
    "cropped": lambda X: np.pad(X, 1)[(slice(1, -1),) * X.ndim],
    "list": lambda X: [scan.copy() for scan in X],
    "mixed list": lambda X: [np.asfortranarray(s) if i % 3 else s for i, s in enumerate(X)],
    "mixed types": lambda X: [s.astype("fdh"[i % 3]) for i, s in enumerate(X)],
    "tuple": tuple,
    "generator": lambda X: (scan for scan in X),
    "nested": lambda X: X.tolist(),
    "series": lambda X: pd.Series(list(X)),
    "unmasked": np.ma.masked_invalid,
    "misaligned": misaligned,
    "record": record_field,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f4", "f2", "g", "u1", "i1", "i2", "u2", "i4", "i8", ">f8", ">f4", ">i2"]
    },
}


@pytest.mark.parametrize("shape", [(37,), (13, 10), (17, 1, 9), (18, 19, 15)])
@pytest.mark.parametrize("holder", HOLDERS)
def test_layout_and_element_type(holder, shape):
    X, y, _ = simulate(43, shape)
    X = np.clip(8 * X + 60, 0, 127).round()
    u, original = [min(2, size) for size in shape], X.copy()
    expected, fit = pqtr(X, y, u=u), pqtr(HOLDERS[holder](X), y, u=u)
    assert_same_fit(fit, expected)
    assert_close(fit.scores, expected.scores, 1e-9)
    assert_close(expected.predict(HOLDERS[holder](X)), expected.fitted, 1e-12)
    assert_close(fit.predict(X), expected.fitted, 1e-9)
    assert_array_equal(X, original)


def test_a_read_only_big_endian_file_of_several_blocks(tmp_path):
    X, y, _ = simulate(45, (70, 60, 50))
    X.astype(">f4").tofile(tmp_path / "scans")
    mapped = np.memmap(tmp_path / "scans", ">f4", "r", shape=X.shape)
    found, expected = (pqtr_cv(held, y, u_grid=[1, 2]) for held in (mapped, X.astype("f4")))
    assert_same_fit(found, expected)
    assert_close(found.cv_loss, expected.cv_loss, 1e-9)


def test_booleans_and_a_middle_subject_axis():
    X, y, _ = simulate(80, (6, 5))
    assert_same_fit(pqtr((X > 0).swapaxes(0, 1), y, subject_axis=1), pqtr(1.0 * (X > 0), y))


def test_matrices_that_are_symmetric_only_to_single_precision():
    X, y, _ = simulate(150, (12, 12))
    X = X + X.transpose(0, 2, 1)
    noise = 1 + 1e-7 * np.random.default_rng(0).standard_normal(X.shape)
    fit = pqtr((X * noise).astype(np.float32), y, u=3)
    assert_close(fit.coef, pqtr(X, y, u=3).coef, 1e-5)
    assert_close(fit.coef, fit.coef.T, 1e-14)


def test_a_single_precision_tau_means_the_level_that_was_typed():
    X, y, _ = simulate(101, (6, 5))
    assert_same_fit(pqtr(X, y, np.float32(0.1)), pqtr(X, y, 0.1))


def test_pickling():
    X, y, Z = simulate(100, (6, 5), covariates=1)
    table = {"age": Z[:, 0], "site": np.resize(["a", "b", "c"], 100)}
    for fit in (pqtr(X, y, Z=table), pqtr_cv(X, y, [0.2, 0.8], table)):
        restored = pickle.loads(pickle.dumps(fit))
        assert restored.summary() == fit.summary()
        assert_array_equal(restored.predict(X, table), fit.predict(X, table))
