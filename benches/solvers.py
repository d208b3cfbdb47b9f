"""`quantile_regression` beside R's quantreg, statsmodels and scikit-learn."""

import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import QuantileRegressor
from statsmodels.regression.quantile_regression import QuantReg

from oracle import check_loss
from pqtr import quantile_regression, rq
from timing import Array, check, header, ms, race, row


def _quantreg(A: Array, y: Array, tau: float, loss: float) -> tuple[float, str]:
    """The time of the fastest exact method, and its name."""
    # The simplex method needs minutes on tall problems.
    methods = ["fn", "pfn"] + (["br"] if len(y) < 10_000 else [])
    times = []
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([y, A.T]).tofile(file.name)
        for method in methods:
            arguments = [Path(__file__).with_name("quantreg.R"), file.name, *A.shape, tau, method]
            output = subprocess.check_output(["Rscript", *map(str, arguments)])
            their_loss, seconds = map(float, output.split())
            check(loss, their_loss, 1e-7)
            times.append((seconds, method))
    return min(times)


def _compare(n: int, k: int, tau: float, target: int) -> None:
    rng = np.random.default_rng(0)
    A = np.column_stack([np.ones(n), rng.standard_normal((n, k - 1))])
    y = A @ rng.standard_normal(k) + rng.standard_t(3, n)
    loss = quantile_regression(A, y, tau).loss
    (ours,) = race(lambda: quantile_regression(A, y, tau))
    theirs, method = _quantreg(A, y, tau, loss)

    def statsmodels() -> None:
        with warnings.catch_warnings(action="ignore"):  # it often reaches its iteration limit
            check(loss, check_loss(y - A @ QuantReg(y, A).fit(tau).params, tau), 1e-4)

    def sklearn() -> None:
        model = QuantileRegressor(quantile=tau, alpha=0, fit_intercept=False).fit(A, y)
        check(loss, check_loss(y - A @ model.coef_, tau), 1e-7)

    others = [*map(ms, race(statsmodels, *[sklearn] * (n < 10_000), rounds=1)), "not run"][:2]
    row(
        f"{n:,} x {k}",
        tau,
        ms(ours),
        f"{ms(theirs)} ({method})",
        f"{theirs / ours:.1f}",
        target,
        *others,
    )


def exact_solvers() -> None:
    header(
        "Design", "tau", "pqtr", "quantreg", "Times faster", "Target", "statsmodels", "scikit-learn"
    )
    _compare(200, 5, 0.5, target=3)
    for n, k in [(500, 26), (500, 145), (5_000, 50), (100_000, 20)]:
        _compare(n, k, 0.5, target=5)
    for n, k in [(701, 37), (3_001, 11), (31_013, 41)]:
        _compare(n, k, 0.1, target=5)


def beside_quantreg_summary() -> None:
    """From a formula to a table of intervals, against quantreg's default and fastest ways."""
    header(
        "Design", "tau", "`rq`", "quantreg's default", "Times faster", "Its fastest", "Times faster"
    )
    rng, script = np.random.default_rng(0), Path(__file__).with_name("quantreg_summary.R")
    for n, k, tau in [
        (235, 1, 0.5),
        (161, 5, 0.25),
        (900, 8, 0.9),
        (5_000, 10, 0.5),
        (50_000, 10, 0.1),
    ]:
        data = pd.DataFrame(rng.gamma(2, size=(n, k))).add_prefix("x")
        data["y"] = data.sum(axis=1) + data["x0"] * rng.standard_t(3, n)
        fit = partial(rq, "y ~ .", data, tau)
        (ours,), theirs = race(lambda fit=fit: fit().confint()), []
        with tempfile.NamedTemporaryFile() as file:
            data.to_csv(file.name, index=False)
            for way in [("br", "default"), ("br", "nid"), ("fn", "nid"), ("fn", "ker")]:
                output = subprocess.check_output(["Rscript", script, file.name, str(tau), *way])
                loss, seconds = map(float, output.split())
                check(fit().loss, loss, 1e-7)
                theirs.append(seconds)
        cells = [
            cell for own in (theirs[0], min(theirs)) for cell in (ms(own), f"{own / ours:.1f}")
        ]
        row(f"{n:,} x {k + 1}", tau, ms(ours), *cells)
