"""The tests' error rates and power, over a grid of designs and on real arrays."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import designs
from pqtr import FitWarning, InputError, Surv, difference_test, permutation_test
from support import real_data
from timing import Array, header, row

SETS = 1000
LEVELS = [0.1, 0.5]
SHAPE = (12, 10)
PATCH = designs.boxes(SHAPE, (1, 5, 1, 4))
STRUCTURES = ["independent", "2 sites", "19 sites", "36 sites", "families", "visits"]
REAL = ["abide_age", "soop_lesion_nihss", "oasis_axial_age", "sugar_ash"]

OUTCOMES: dict[str, Callable[[Array, np.random.Generator], Any]] = {
    "continuous": lambda latent, _: latent,
    "floor": lambda latent, _: np.maximum(latent, 0),
    "binary": lambda latent, _: latent > 0,
    "count": lambda latent, rng: rng.poisson(np.exp(0.7 * latent)),
}


class Design(NamedTuple):
    structure: str
    """Or the name of a real data set."""
    outcome: str
    noisy: bool
    """Whether the scans' noise follows the covariates."""


class Study(NamedTuple):
    X: Array
    y: Any
    Z: dict[str, Array]
    groups: Array | None


def grid(structures: list[str]) -> Iterator[Design]:
    return itertools.starmap(Design, itertools.product(structures, OUTCOMES, [False, True]))


@cache
def _real_arrays(name: str) -> Array:
    """Every few cells along each axis, for at most 2,000."""
    X = real_data(name)["X"]
    step = int(np.ceil((X[0].size / 2000) ** (1 / (X.ndim - 1))))
    return X[:, *[slice(None, None, step)] * (X.ndim - 1)].astype(float)


def _subjects(structure: str, rng: np.random.Generator) -> tuple[Array, Array, Array | None]:
    """Arrays, errors, and the groups that share part of both."""
    if structure in REAL:
        X = rng.permutation(_real_arrays(structure))[:200]
        return X, rng.standard_normal(len(X)), None
    n = {"36 sites": 600, "19 sites": 300, "visits": 76}.get(structure, 200)
    X, errors = designs.arrays(PATCH, "autoregressive", n, rng), rng.standard_normal(n)
    if structure == "independent":
        return X, errors, None
    if structure == "visits":
        # Each of 19 people wanders from a start of their own, so visits are not exchangeable.
        X, errors = (v.reshape(19, 4, -1).cumsum(1).reshape(v.shape) / 1.6 for v in (X, errors))
        return X, errors, np.arange(n) // 4
    count = n // 3 if structure == "families" else int(structure.split()[0])
    sizes = np.geomspace(1, 1 if structure == "families" else 6, count)
    groups = rng.choice(count, n, p=sizes / sizes.sum())
    X = (X + designs.arrays(PATCH, "autoregressive", count, rng)[groups]) / 2**0.5
    return X, (errors + rng.standard_normal(count)[groups]) / 2**0.5, groups


def draw(design: Design, seed: int, shift: float = 0, spread: float = 0) -> Study:
    """A patch of cells moves the latent outcome by about `shift`, and its log scale by `spread`."""
    rng = np.random.default_rng([seed, *"".join(map(str, design)).encode()])
    X, errors, groups = _subjects(design.structure, rng)
    age = rng.standard_normal(len(X))
    scanner = (np.arange(len(X)) if groups is None else groups) % 2
    patch = X.reshape(len(X), -1)[:, : X[0].size // 2] if design.structure in REAL else X * PATCH
    score = patch.reshape(len(X), -1).sum(1)
    score = (score - score.mean()) / score.std()
    if design.noisy:
        mean, factors = X.mean(0), np.exp(0.4 * scanner + 0.15 * age)
        X = mean + ((X - mean).T * factors).T
    latent = 1.5 * scanner - 0.75 + 0.3 * age + shift * score + errors * np.exp(spread * score)
    y = OUTCOMES.get(design.outcome, _censored)(latent, rng)
    return Study(X, y, {"scanner": scanner, "age": age}, groups)


def _censored(latent: Array, rng: np.random.Generator) -> Any:
    times, ends = np.exp(latent), rng.exponential(2, len(latent))
    return Surv(np.minimum(times, ends), times <= ends)


def rejections(design: Design, sets: int, shift: float = 0) -> Array:
    """For each level, the rates of the global test, the maximum and the clusters."""
    found = []
    for seed in range(sets):
        X, y, Z, groups = draw(design, seed, shift)
        # Now and then the site determines a binary outcome, and the test is refused.
        with warnings.catch_warnings(action="ignore", category=FitWarning), suppress(InputError):
            tests = permutation_test(
                X, y, LEVELS, Z, permutations=99, groups=groups, clusters=True, seed=seed
            )
            found.append(
                [[t.p_value, t.cell_p_values.min(), t.cluster_p_values.min()] for t in tests]
            )
    return np.mean(np.array(found) <= 0.05, axis=0)


def _report(each: Iterator[Design]) -> None:
    names = [f"{kind}, {tau}" for tau in LEVELS for kind in ("Global", "Cells", "Clusters")]
    header("Structure", "Outcome", "Noise follows Z", *names, "Power, 0.1", "Power, 0.5")
    for design in each:
        rates = [*rejections(design, SETS).ravel(), *rejections(design, SETS // 5, 0.4)[:, 0]]
        row(*map(str, design), *(f"{rate:.1%}" for rate in rates))


def tests() -> None:
    _report(grid(STRUCTURES))


def tests_on_real_arrays() -> None:
    _report(grid(REAL))


def censored_tests() -> None:
    _report(Design(structure, "censored", True) for structure in STRUCTURES)


def differences(sets: int = 100) -> None:
    """The arrays only shift the latent outcome. With ties, they do nothing: a shift would move the
    levels unequally."""
    header("Structure", "Outcome", "Noise follows Z", "Answered", "Global", "Cells")
    for design in (one for one in grid(STRUCTURES) if one.outcome != "binary"):
        found = []
        for seed in range(sets):
            X, y, Z, groups = draw(design, seed, 0.5 * (design.outcome == "continuous"))
            try:
                test = difference_test(
                    X, y, [0.5, 0.9], Z, permutations=99, groups=groups, seed=seed
                )
            except InputError:
                continue
            found.append([test.p_value, test.cell_p_values.min()])
        rates = np.mean(np.array(found) <= 0.05, axis=0)
        row(*map(str, design), str(len(found)), *(f"{rate:.1%}" for rate in rates))


def cluster_power() -> None:
    """How often any cell of an extended effect is found, and the share of its cells."""
    header("Effect", "Found by cells", "By clusters", "Share by cells", "By clusters")
    ball = ((np.indices((16, 16, 16)) - 6) ** 2).sum(0) <= 12
    clique = np.outer(*[np.arange(40) % 5 == 0] * 2) & ~np.eye(40, dtype=bool)
    for name, inside in {"A ball in 16³": ball, "8 of 40 nodes": clique}.items():
        found = []
        for seed in range(100):
            rng = np.random.default_rng(seed)
            X, y = rng.standard_normal((150, *inside.shape)), rng.standard_normal(150)
            X = (X + X.mT) / 2**0.5 if inside.ndim == 2 else X
            X += np.multiply.outer(y, inside) * (0.12 if inside.ndim == 3 else 0.2)
            test = permutation_test(X, y, permutations=199, clusters=True, seed=seed)
            found.append(
                [test.significant(0.05, kind)[inside].mean() for kind in ("fwe", "cluster")]
            )
        row(name, *(f"{v:.0%}" for v in [*np.mean(np.array(found) > 0, 0), *np.mean(found, 0)]))
