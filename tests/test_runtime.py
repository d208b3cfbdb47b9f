"""The GIL, Ctrl-C, fork, memory and imports. Most run in a fresh interpreter."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pqtr import pqtr
from support import run, simulate

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_import_loads_numpy_alone():
    code = """
        import subprocess, sys
        show = "import sys, {}; print(*{{name.split('.')[0] for name in sys.modules}})"
        def loaded(name):
            return subprocess.check_output([sys.executable, "-c", show.format(name)], text=True)
        ours, base = (set(loaded(name).split()) for name in ("pqtr", "numpy"))
        print({name for name in ours - base - sys.stdlib_module_names if name[0] != "_"})
    """
    assert run(code) == "{'pqtr'}"


def test_the_gil_is_released():
    X, y, _ = simulate(200, (120, 120))
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: go.wait() and ran.append(True))
    thread.start()
    interval = sys.getswitchinterval()
    # The other thread now runs only when this one gives up the GIL by itself.
    sys.setswitchinterval(1000)
    try:
        go.set()
        pqtr(X, y, n_jobs=1)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_fits_from_several_threads():
    X, y, _ = simulate(200, (40, 40))
    with ThreadPoolExecutor(4) as pool:
        fits = list(
            pool.map(lambda i: pqtr(X.astype("<>"[i % 2] + "f8"), y, n_jobs=1 + i % 3), range(12))
        )
    for index, fit in enumerate(fits):
        assert_array_equal(fit.coef, fits[index % 2].coef)


LONG_CALLS = {
    "pass": "X = [*rng.random((9, 300, 300))] * 3000; call = lambda: pqtr(X, y[:27000])",
    "blocks": "X = [*rng.random((9, 300, 300)).astype('f2')] * 3000; call = lambda: pqtr(X, y)",
    "folds": "X = rng.random((3000, 40, 40)); call = lambda: pqtr_cv(X, y[:3000], u_grid=[40])",
    "refined": "X = rng.random((3000, 60, 60)); call = lambda: pqtr_refined(X, y[:3000])",
    "distribution": "X = rng.random((3000, 60, 60)); call = lambda: pqtr_distribution(X, y[:3000])",
    "bootstrap": "X = rng.random((99, 9)); call = lambda: bootstrap(X, y[:99], replicates=10**6)",
    "test": "X = [*rng.random((9, 99, 99))] * 3000; call = lambda: permutation_test(X, y)",
    "intervals": "X = [*rng.random((9, 99, 99))] * 3000; call = lambda: prediction_intervals(X, y)",
    "solver": "A = rng.random((6000, 2500)); call = lambda: quantile_regression(A, y[:6000])",
    "factorisation": "X = rng.random((20, 4000, 200), 'f4'); call = lambda: pqtr(X, y[:20])",
}


@posix_only
@pytest.mark.parametrize("kind", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_within_a_second(kind):
    code = f"""
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        y = rng.random(27000)
        {LONG_CALLS[kind]}
        sent = []
        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.7, interrupt).start()
        try:
            call()
        except KeyboardInterrupt:
            print(time.monotonic() - sent[0])
        assert pqtr(rng.random((200, 30, 30)), y[:200]).converged
    """
    assert float(run(code)) < 1


@posix_only
def test_a_parallel_fit_after_fork():
    code = """
        import multiprocessing
        X, y = rng.random((300, 50, 50)), rng.random(300)
        def loss(threads):
            return pqtr(X, y, n_jobs=threads).loss
        expected = loss(2)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map_async(loss, [2, 3, 2]).get(60)) == {expected} == {loss(2)})
    """
    assert run(code) == "True"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("held", ["X", "X.T", "list(X)", "X.astype('f4')", "X.astype('>f8')"])
def test_a_fit_makes_no_copy(held):
    code = f"""
        import re
        X, y = rng.random((25_000, 50, 40)), rng.random(25_000)
        held = {held}
        open("/proc/self/clear_refs", "w").write("5")
        peak = lambda: int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
        before = peak()
        pqtr(held, y, u=2, n_jobs=2)
        print(1024 * (peak() - before) / X.nbytes)
    """
    assert float(run(code)) < 0.1


def test_a_fit_does_not_alias_its_input():
    X, y, Z = simulate(80, (5, 4), covariates=1)
    fit = pqtr(X, y, Z=Z)
    arrays = [value for value in vars(fit).values() if isinstance(value, np.ndarray)]
    assert not any(np.shares_memory(array, given) for array in arrays for given in (X, y, Z))
