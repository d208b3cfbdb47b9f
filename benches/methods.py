"""What results do after the fit: predictions, tables, diagnostics and saving."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import pqtr
from qest_speed import OURS, table_of_rows
from scaling import extra_memory
from timing import header, ms, race, row, study

Calls = Iterator[tuple[str, Callable[[], object]]]


def _of_arrays(scale: int, path: Path) -> Calls:
    X, y = study(150, (137, 113 * scale))
    fit, test = pqtr.pqtr(X, y, u=2), pqtr.permutation_test(X, y, permutations=19)
    yield "Fit.transform", partial(fit.transform, X)
    yield "Fit.summary", fit.summary
    yield "Fit.table", fit.table
    yield "Fit.save", partial(fit.save, path)
    yield "load", partial(pqtr.load, path)
    yield "PermutationTest.summary", test.summary
    yield "Bootstrap.table", pqtr.bootstrap(X, y, u=1, replicates=19).table


def _of_rows(scale: int, path: Path) -> Calls:
    data = table_of_rows(20_011 * scale)
    for name in ("qlm", "Qgamma", "Qpois", "a Weibull Q"):
        fit = OURS[name](data[:2_000])
        yield f"{name}: predict", partial(fit.predict, data)
        yield f"{name}: cdf", partial(fit.cdf, data)
    cox, many = OURS["qcoxph"](data), data[:20]
    yield "qcoxph: predict", partial(cox.predict, data)
    yield "qcoxph: predict, survival", partial(cox.predict, data, kind="survival")
    yield "qcoxph: residuals", cox.residuals
    yield "qcoxph: survfit of 20 rows", partial(cox.survfit, many)
    # Concordance and the levels are cached, so each call gets a fresh fit.
    yield "qcoxph: summary", lambda: replace(cox).summary()
    yield "qcoxph: uniformity", lambda: replace(cox).uniformity()
    yield "qcoxph: save", partial(cox.save, path)
    X, y = study(20_011 * scale, (53,))
    X += np.outer(y, np.ones(53))
    yield "tpcr: predict", partial(pqtr.tpcr(X, np.sin(y), 1).predict, X)


def times() -> None:
    header("Call", "Time", "Memory", "Time at ten times the size", "Memory")
    with tempfile.TemporaryDirectory() as folder:
        for calls in (_of_arrays, _of_rows):
            sizes = (calls(scale, Path(folder, f"{scale}.npz")) for scale in (1, 10))
            for (name, small), (_, large) in zip(*sizes, strict=True):
                cells = []
                for call in (small, large):
                    seconds = race(call, rounds=1)[0]
                    cells += [ms(seconds), f"{extra_memory(call) / 1e6:.1f} MB"]
                row(name, *cells)
