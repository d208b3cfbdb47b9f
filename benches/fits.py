"""PQTR beside the NumPy baseline and the machine's floor."""

from functools import cache
from typing import Any

import numpy as np

import numpy_baseline
from pqtr import pqtr, pqtr_cv
from timing import Array, Shape, check, header, label, ms, race, row, study


@cache
def flop_rate() -> float:
    matrix = np.random.default_rng(0).random((3000, 3000))
    return 2 * 3000**3 / race(lambda: matrix @ matrix)[0]


def read(X: Array) -> object:
    """One read of X, as a threaded BLAS product with a vector."""
    return X.reshape(len(X), -1) @ np.ones(X[0].size, X.dtype)


def _compare(n: int, shape: Shape, dtype: Any = np.float64, target: object = "") -> None:
    X, y = study(n, shape, dtype)
    # The baseline works in the precision of X.
    tolerance = 1e-5 if dtype == np.float64 else 0.02
    check(pqtr(X, y, u=2).coef, numpy_baseline.pqtr(X, y, u=2)[0], tolerance)
    ours, theirs, one_read = race(
        lambda: pqtr(X, y, u=2), lambda: numpy_baseline.pqtr(X, y, u=2), lambda: read(X), rounds=5
    )
    floor = max(X.size * sum(shape) / flop_rate(), one_read) + one_read
    row(
        label(X),
        ms(ours),
        ms(theirs),
        f"{theirs / ours:.1f}",
        target,
        ms(floor),
        f"{ours / floor:.2f}",
    )


def single() -> None:
    print(f"Large matrix products run at {flop_rate() / 1e9:.0f} Gflop/s.\n")
    header("Work", "pqtr", "Baseline", "Times faster", "Target", "Floor", "pqtr / floor")
    _compare(150, (8, 6), target=10)
    _compare(400, (50, 50), target=5)
    _compare(400, (16, 16, 16), target=5)
    _compare(300, (279, 279), target=2.5)
    _compare(20_000, (32, 32), target=4)
    _compare(400, (64, 64, 64), target=4)
    _compare(200, (91, 109, 91), np.float32, target=2)


def other_shapes() -> None:
    """Each target is that of the nearest row of `single`."""
    header("Work", "pqtr", "Baseline", "Times faster", "Target", "Floor", "pqtr / floor")
    _compare(131, (7, 5), target=10)
    _compare(383, (47, 53), target=5)
    _compare(397, (13, 17, 19), target=5)
    _compare(211, (199, 331), target=2.5)
    _compare(15_013, (29, 37), target=4)
    _compare(307, (61, 73, 59), target=4)
    _compare(268, (571, 7), target=2.5)
    _compare(300, (11, 2003), target=2.5)
    _compare(250, (17, 19, 13, 23), target=4)
    _compare(150, (41, 47, 43, 6), target=4)


def _compare_cv(n: int, shape: Shape, largest: int, target: int) -> None:
    X, y = study(n, shape)
    grid, folds = range(1, largest + 1), np.arange(n) % 5
    results: list[Any] = [None]

    def baseline() -> None:
        results[0] = numpy_baseline.pqtr_cv(X, y, 0.5, grid, folds)

    ours, theirs = race(lambda: pqtr_cv(X, y, u_grid=grid, folds=folds), baseline, rounds=2)
    check(pqtr_cv(X, y, u_grid=grid, folds=folds).cv_loss, results[0][0], 1e-3)
    row(f"{label(X)}, d = 1 to {largest}", ms(ours), ms(theirs), f"{theirs / ours:.1f}", target)


def cross_validated() -> None:
    header("Five folds", "pqtr", "Baseline", "Times faster", "Target")
    _compare_cv(400, (50, 50), 12, target=15)
    _compare_cv(400, (64, 64, 64), 6, target=40)
    _compare_cv(383, (47, 53), 12, target=15)
