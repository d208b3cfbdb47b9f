"""Work past a limit, or too large for the memory, is refused at once."""

import sys

import numpy as np
import pytest

from pqtr import permutation_test, pqtr, pqtr_cv
from support import run, simulate

CAPPED = """
    import os, resource, time, re, pandas as pd, formulaic
    os.environ["RAYON_NUM_THREADS"] = "2"  # each thread reserves address space
    def repeated(n, *shape):
        return [*rng.random((7, *shape), "f4")] * (n // 7), rng.random(n // 7 * 7)
    rows = pd.DataFrame({{"t": rng.random(30000) + 1, "x": rng.random(30000), "e": 1}})
    pqtr_cv(*repeated(70, 30, 30), u_grid=[1], n_jobs=2)
    {setup}
    used = int(re.findall(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[0]) * 1024
    resource.setrlimit(resource.RLIMIT_AS, (used + {room}, resource.RLIM_INFINITY))
    start = time.monotonic()
    try:
        {call}
        print("done")
    except MemoryError as error:
        print(time.monotonic() - start < 2, error)
    assert pqtr(*repeated(70, 5, 5)).converged
"""
TOO_LARGE = {
    "a long axis": ("X, y = repeated(7000, 16000, 2)", "pqtr(X, y)"),
    "many levels": ("X, y = repeated(70, 99, 99, 99)", "pqtr(X, y, np.linspace(0.1, 0.9, 999))"),
    "a large core": ("X, y = repeated(70000, 99, 99)", "pqtr(X, y, u=90)"),
    "leaving one out": ("X, y = repeated(35000, 3, 3)", "pqtr_cv(X, y, nfolds=35000)"),
    "refinement": ("X, y = repeated(140000, 999, 3)", "pqtr_refined(X, y)"),
    "a distribution": ("X, y = repeated(140000, 999, 3)", "pqtr_distribution(X, y)"),
    "permutations": ("X, y = repeated(70, 300, 300, 200)", "permutation_test(X, y)"),
    "bootstrap": ("X, y = repeated(70, 5000, 80)", "bootstrap(X, y)"),
    "validation": ("X, y = repeated(7000, 16000, 2)", "cross_validate(X, y)"),
    "solver": ("A = np.broadcast_to(1.0, (10**7, 99))", "quantile_regression(A, A[:, 0])"),
    "tpcr": ("X = np.broadcast_to(rng.random(15000), (16000, 15000))", "tpcr(X, X[:, 0], 1)"),
    "its covariance": ("f = tpcr(rng.random((9, 16000)), rng.random(9), 1, rho=1)", "f.Sigma_X"),
    "survival curves": ("f = qcoxph('Surv(t, e) ~ x', rows)", "f.survfit(rows)"),
    "quantiles": ("f = qlm('t ~ x', rows)", "f.predict(rows, np.linspace(0.1, 0.9, 10**5))"),
}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")


@linux_only
@pytest.mark.parametrize("kind", TOO_LARGE)
def test_work_that_cannot_fit_is_refused_with_its_size(kind):
    setup, call = TOO_LARGE[kind]
    printed = run(CAPPED.format(setup=setup, call=call, room=10**9))
    assert printed.startswith("True this needs about")
    assert float(printed.split()[4]) >= 1


@linux_only
@pytest.mark.parametrize("room", [300 * 10**6, 450 * 10**6, 700 * 10**6, 2 * 10**9])
@pytest.mark.parametrize("call", ["pqtr(X, y, n_jobs=2)", "pqtr_cv(X, y, u_grid=[1], n_jobs=2)"])
def test_no_cap_falls_between_a_refusal_and_a_fit(call, room):
    printed = run(CAPPED.format(setup="X, y = repeated(70, 1500, 2)", call=call, room=room))
    assert printed == "done" or (printed.startswith("True this needs") and room < 10**9)


@linux_only
def test_a_vector_of_200_000_features_and_millions_of_rows_need_no_square_matrix():
    setup = "X, y = rng.random((50, 200_000)), rng.random(50); A = rng.random((2_900_000, 2))"
    call = "pqtr(X, y, u=3, n_jobs=2), quantile_regression(A, A.sum(axis=1) ** 2)"
    assert run(CAPPED.format(setup=setup, call=call, room=10**9)) == "done"


def test_stated_limits():
    X, y, _ = simulate(40, (3, 2))
    for call, message in [
        (lambda: pqtr(X.reshape(40, 6, *[1] * 16), y), "1 to 16 non-empty axes"),
        (lambda: pqtr([np.broadcast_to(1.0, (16385, 500))] * 40, y), "axes no longer than 16384"),
        (lambda: pqtr(X, y, np.linspace(0.1, 0.9, 1001)), "at most 1000 levels"),
        (lambda: pqtr_cv(X, y, u_grid=[1] * 10001), "at most 10000 candidates"),
        (lambda: permutation_test(X, y, permutations=10**6 + 1), "to 1000000"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
