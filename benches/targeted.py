"""Targeted PCR beside scikit-learn: time, coverage and held-out error."""

import os
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from pqtr import FitWarning, tpcr
from support import real_data, spiked
from timing import Array, header, ms, race, row


def _pcr(X: Array, Y: Array, k: int) -> Any:
    pca = PCA(k, random_state=0)
    model = LinearRegression().fit(pca.fit_transform(X), Y)
    return lambda new: model.predict(pca.transform(new))


def speed() -> None:
    header(
        "(n, p, r, k)",
        "tpcr",
        "PCA and least squares",
        "Times faster",
        "Target",
        "k = 1 to 10",
        "Path / one fit",
    )
    for size, target in [
        ((200, 50, 3, 2), 2),
        ((1000, 200, 3, 5), 2),
        ((5000, 500, 5, 5), 1),
        ((701, 113, 2, 3), 2),
    ]:
        (X, Y, _), k = spiked(*size), size[3]
        # The likelihood of the responses can only gain on that at the principal components.
        assert np.var(Y - tpcr(X, Y, k).predict(X)) < np.var(Y - _pcr(X, Y, k)(X))
        ours, theirs, path = race(
            partial(tpcr, X, Y, k), partial(_pcr, X, Y, k), partial(tpcr, X, Y, range(1, 11))
        )
        row(
            size,
            ms(ours),
            ms(theirs),
            f"{theirs / ours:.1f}",
            target,
            ms(path),
            f"{path / ours:.1f}",
        )


def _coverage(n: int, scaled: bool) -> float:
    """In 16 predictors of equal variance, so that the model holds after scaling too."""
    rng = np.random.default_rng(0)
    directions = np.column_stack([np.ones(16), np.resize([1, -1], 16)]) / 4
    units, covered = np.geomspace(0.1, 10, 16) ** scaled, []
    for _ in range(1000):
        X = rng.standard_normal((n, 2)) * [3, 2] @ directions.T + rng.standard_normal((n, 16))
        coef = directions @ [[1, 0.5], [-0.5, 1]]
        fit = tpcr(
            X * units, X @ coef + rng.standard_normal((n, 2)), 2, scale_X=scaled, scale_Y=scaled
        )
        assert fit.std_errors is not None
        covered.append(np.abs(fit.coef - coef / units[:, None]) < 1.96 * fit.std_errors)
    return float(np.mean(covered))


def _errors(X: Array, Y: Array, splits: Any, k: int, rho: float = 0.0) -> list[str]:
    """The held-out root mean squared errors of the three methods."""
    squares = np.zeros(3)
    for train, test in (splits := list(splits)):
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            ours = tpcr(X[train], Y[train], k, rho=rho).predict
        others = (
            _pcr(X[train], Y[train], k),
            PLSRegression(k, scale=False).fit(X[train], Y[train]).predict,
        )
        squares += [np.mean((Y[test] - predict(X[test])) ** 2) for predict in (ours, *others)]
    return [f"{error:.3f}" for error in np.sqrt(squares / len(splits))]


def accuracy() -> None:
    header("Rows", "95% intervals that cover", "With scaling")
    for n in (200, 1000):
        row(n, *(f"{_coverage(n, scaled):.1%}" for scaled in (False, True)))
    print()
    header("Data", "k", "tpcr", "PCR", "PLS")
    for n, p, r, k in [(100, 30, 2, 3), (200, 50, 3, 2), (1000, 200, 3, 5)]:
        split = [(slice(n), slice(n, None))]
        errors = [_errors(*spiked(n + 2000, p, r, k, seed)[:2], split, k) for seed in range(20)]
        row(
            f"Simulated, n = {n}, p = {p}, r = {r}",
            k,
            *(f"{mean:.3f}" for mean in np.array(errors, float).mean(axis=0)),
        )
    if not os.environ.get("PQTR_DATA"):
        return
    sugar = real_data("sugar_ash")
    X, y = sugar["X"].reshape(268, -1).astype(float), sugar["y"]
    rho = X.var(axis=0).sum()
    for name, folds in [
        ("random", KFold(5, shuffle=True, random_state=0)),
        ("contiguous", KFold(5)),
    ]:
        for k in (3, 6, 10):
            row(f"sugar_ash, {name} folds", k, *_errors(X, y, folds.split(X), k, rho))
