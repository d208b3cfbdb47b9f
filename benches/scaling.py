"""How time and memory change with the layout, the threads, the quantiles and the size."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fits import read
from pqtr import pqtr, pqtr_cv, quantile_regression
from timing import Array, check, header, label, ms, race, row, study

LARGE: list[tuple[Any, ...]] = [
    (300, (279, 279)),
    (20_000, (32, 32)),
    (400, (64, 64, 64)),
    (200, (91, 109, 91), np.float32),
]


def extra_memory(call: Callable[[], object]) -> int:
    """The rise in peak resident memory during a call, in bytes (Linux with glibc)."""

    def status(name: str) -> int:
        return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse memory that earlier ones freed
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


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
        ("quantile_regression", quantile_regression, 100_000, (20,)),
    ]
    for name, function, n, shape in cases:
        X, y = study(10 * n, shape)
        cells = []
        for call in (partial(function, X[:count], y[:count]) for count in (n, 10 * n)):
            cells += [ms(race(call)[0]), f"{extra_memory(call) / 1e6:.1f} MB"]
        row(name, label(X[:n]), *cells)
