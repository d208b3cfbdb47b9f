"""How time and memory change with the layout, the threads, the quantiles and the size."""

import ctypes
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fits import read
from pqtr import (
    bootstrap,
    cross_validate,
    difference_test,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_distribution,
    pqtr_refined,
    prediction_intervals,
    quantile_regression,
    tpcr,
)
from timing import Array, check, header, label, ms, race, row, study

LARGE: list[tuple[Any, ...]] = [
    (300, (279, 279)),
    (20_000, (32, 32)),
    (400, (64, 64, 64)),
    (200, (91, 109, 91), np.float32),
]
LONGER = [
    pqtr_distribution,
    pqtr_refined,
    permutation_test,
    difference_test,
    bootstrap,
    cross_validate,
    prediction_intervals,
]


class _Heap(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("_between", ctypes.c_size_t * 2),
        ("used", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


def extra_memory(call: Callable[[], object]) -> int:
    """The peak rise in allocated bytes during a call, sampled from glibc's allocator.

    Resident memory would miss what the allocator kept from earlier calls.
    """
    report = ctypes.CDLL(None).mallinfo2
    report.restype = _Heap

    def now() -> int:
        return (heap := report()).mapped + heap.used

    def repeat() -> None:
        end = time.perf_counter() + 0.05
        while time.perf_counter() < end:
            call()
            gc.collect(1)  # formulas leave cycles, which repeats would pile up

    gc.collect()
    seen = [now()]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        while not running.done():
            seen.append(now())
            time.sleep(1e-4)
        running.result()
    # A lone sample may have caught the untouched trial with which a call checks for room.
    return max(map(min, pairwise(seen))) - seen[0]


def _layouts(X: Array) -> dict[str, Any]:
    last = np.moveaxis(X, 0, -1)
    return {
        "First, C": X,
        "First, Fortran": np.asfortranarray(X),
        "Last, C": np.ascontiguousarray(last),
        "Last, Fortran": np.asfortranarray(last),
        "List": [scan.copy() for scan in X],
    }


def layouts() -> None:
    print("Time over the fastest layout's, and extra memory as a share of X.\n")
    header("Work", *_layouts(np.zeros((1, 1))))
    for case in LARGE:
        X, y = study(*case)
        calls = [partial(pqtr, held, y, u=2) for held in _layouts(X).values()]
        for call in calls:
            check(call().coef, calls[0]().coef, 1e-8)
        times = race(*calls)
        shares = [extra_memory(call) / X.nbytes for call in calls]
        row(
            label(X),
            *(f"{t / min(times):.2f}, {s:.1%}" for t, s in zip(times, shares, strict=True)),
        )


def threads() -> None:
    header("Work", "One thread", "Two threads", "Gain", "Extra memory on 64 threads")
    for case in [*LARGE, (16, (128, 128, 128))]:
        X, y = study(*case)
        one, two = race(*(partial(pqtr, X, y, u=2, n_jobs=count) for count in (1, 2)), rounds=5)
        memory = extra_memory(partial(pqtr, X, y, u=2, n_jobs=64))
        row(label(X), ms(one), ms(two), f"{one / two:.2f}", f"{memory / 1e6:.0f} MB")


def quantiles_and_predict() -> None:
    header("Work", "One quantile", "Nine", "Nine / one", "predict", "One read", "predict / read")
    for case in LARGE:
        X, y = study(*case)
        one, nine, predict, one_read = race(
            partial(pqtr, X, y, u=2),
            partial(pqtr, X, y, np.arange(1, 10) / 10, u=2),
            partial(pqtr(X, y, u=2).predict, X),
            partial(read, X),
        )
        ratios = f"{nine / one:.2f}", f"{predict / one_read:.2f}"
        row(label(X), ms(one), ms(nine), ratios[0], ms(predict), ms(one_read), ratios[1])


def growth() -> None:
    header("Call", "Work", "Time", "Memory", "Time at ten times the subjects", "Memory")
    cases: list[tuple[str, Callable[..., object], int, tuple[int, ...]]] = [
        ("pqtr", pqtr, 4_000, (50, 50)),
        ("pqtr", pqtr, 200, (64, 64, 64)),
        ("pqtr", pqtr, 200, (200_000,)),
        ("pqtr_cv", pqtr_cv, 400, (50, 50)),
        ("pqtr, weights", lambda X, y: pqtr(X, y, weights=1 + np.abs(y)), 400, (47, 53)),
        ("pqtr, mask", lambda X, y: pqtr(X, y, mask=X[0] > -1), 400, (47, 53)),
        *((call.__name__, call, 300, (37, 29)) for call in [pqtr, *LONGER]),
        ("tpcr, k = 3", lambda X, y: tpcr(X, y, 3), 5_000, (211,)),
        ("quantile_regression", quantile_regression, 100_000, (20,)),
    ]
    for name, function, n, shape in cases:
        X, y = study(10 * n, shape)
        cells = []
        for call in (partial(function, X[:count], y[:count]) for count in (n, 10 * n)):
            cells += [ms(race(call, rounds=2)[0]), f"{extra_memory(call) / 1e6:.1f} MB"]
        row(name, label(X[:n]), *cells)
