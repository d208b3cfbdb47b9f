"""Timing, test data and tables."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def race(*calls: Callable[[], object], rounds: int = 3, seconds: float = 0.3) -> list[float]:
    """The best time of each call. They take turns, so that a slow spell of the machine hits all."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            # OpenBLAS's threads spin for a while after their last job, on the cores we need.
            time.sleep(0.25)
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                call()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def study(n: int, shape: Shape, dtype: Any = np.float64) -> tuple[Array, Array]:
    """Independent normal cells, and an outcome that follows a corner of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, *shape), dtype=dtype)
    corner = X[(slice(None), *(slice(3) for _ in shape))].reshape(n, -1)
    return X, corner.sum(axis=1) + rng.standard_t(3, n)


def check(found: Any, expected: Any, tolerance: float) -> None:
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def label(X: Array) -> str:
    kind = "" if X.dtype == np.float64 else f", {X.dtype}"
    return f"{len(X):,} x ({'x'.join(map(str, X.shape[1:]))}){kind}"


def ms(seconds: float) -> str:
    return f"{float(f'{1e3 * seconds:.3g}'):,g} ms"


def header(*names: str) -> None:
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
