"""Data and comparisons that the tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parent / "cases"


def simulate(n, shape, seed=0, covariates=0):
    """Correlated arrays with a rank-two signal and heavy-tailed noise. Returns X, y and Z."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, *shape))
    for axis in range(1, X.ndim):
        X += 0.5 * np.roll(X, 1, axis)
    X += rng.standard_normal(shape)
    B = np.zeros(shape)
    for weight in (2, 1):
        term = np.array(float(weight))
        for size in shape:
            term = np.multiply.outer(term, rng.standard_normal(size) / np.sqrt(size))
        B += term
    Z = rng.standard_normal((n, covariates))
    y = np.tensordot(X, B, len(shape)) + Z.sum(axis=1) + rng.standard_t(3, n)
    return X, y, Z if covariates else None


def real_file(name):
    """A data set that may not be redistributed, from anywhere under the folder PQTR_DATA."""
    folder = os.environ.get("PQTR_DATA")
    if not folder:
        pytest.skip("PQTR_DATA does not name the folder of real data sets")
    return next(Path(folder).rglob(name))


def real_data(name):
    with np.load(real_file(f"{name}.npz")) as data:
        return dict(data)


def assert_close(found, expected, tolerance, floor=0.0):
    """The largest error is within `tolerance` of the largest expected value, or below `floor`."""
    assert np.shape(found) == np.shape(expected)
    allowed = max(floor, tolerance * np.abs(np.asarray(expected)).max(initial=0))
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed, equal_nan=False)


def assert_same_fit(found, expected, tolerance=1e-9):
    assert found.u == expected.u
    for name in ("coef", "gamma", "fitted", "loss"):
        assert_close(getattr(found, name), getattr(expected, name), tolerance)


def spiked(n, p, r, k, seed=0):
    """X, Y and the coefficients, from the model of targeted principal components regression."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((p, k)))[0]
    factors = rng.standard_normal((n, k)) * np.sqrt(np.linspace(9, 3, k))
    X = factors @ directions.T + rng.standard_normal((n, p))
    coef = directions @ rng.standard_normal((k, r))
    return X, X @ coef + rng.standard_normal((n, r)), coef


SETUP = """
import numpy as np
from pqtr import *
rng = np.random.default_rng(0)
"""


def run(code):
    """What some code prints in a fresh interpreter."""
    command = [sys.executable, "-c", SETUP + textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
