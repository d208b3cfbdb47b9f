"""The error rates, the power, the coverage and the cost of the inference."""

import warnings
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import designs
from pqtr import (
    FitWarning,
    bootstrap,
    cross_validate,
    difference_test,
    permutation_test,
    pqtr,
    pqtr_cv,
    prediction_intervals,
)
from support import real_data
from timing import Array, Shape, header, label, ms, race, row, study

SETS = 1000
LEVELS = [0.1, 0.5]
SETTINGS = [
    "independent",
    "confounded",
    "spread follows Z",
    "tied",
    "skewed cells",
    "families",
    "8 sites",
]


class Study(NamedTuple):
    X: Array
    y: Array
    Z: Array
    groups: Array | None
    slope: Callable[[float], float]
    """The first covariate's effect at a level. The second's is always 1."""


def draw(
    setting: str,
    seed: int,
    shift: float = 0,
    spread: float = 0,
    n: int = 200,
    shape: Shape = (12, 10),
) -> Study:
    """A block of cells moves the outcome by about `shift`, and its log scale by `spread`."""
    rng = np.random.default_rng([seed, [*SETTINGS, "faintly confounded"].index(setting)])
    B = designs.boxes(shape, tuple(end for size in shape for end in (1, 1 + size // 3)))
    X, noise, groups = designs.arrays(B, "autoregressive", n, rng), rng.standard_normal(n), None
    Z = np.column_stack([rng.uniform(0, 2, n), rng.integers(2, size=n)])
    if setting in ("families", "8 sites"):
        # Groups of unequal sizes share half of the variance of the cells and of the errors.
        count = 8 if setting == "8 sites" else n // 3
        groups = rng.integers(count, size=n)
        X = (X + designs.arrays(B, "autoregressive", count, rng)[groups]) / 2**0.5
        noise = (noise + rng.standard_normal(count)[groups]) / 2**0.5
        Z[:, 1] = rng.integers(2, size=count)[groups] if count > 8 else Z[:, 1]
    if setting == "skewed cells":
        X = np.exp(0.7 * X)
    if setting.endswith("confounded"):
        X += np.multiply.outer(Z[:, 0], 0.5 + B) * (1 if setting == "confounded" else 0.1)
    score = np.tensordot(X, B, B.ndim)
    score = (score - score.mean()) / B.sum() ** 0.5 / 2
    widening = 0.5 * (setting == "spread follows Z")
    y = Z.sum(axis=1) + shift * score + noise * np.exp(spread * score) * (1 + widening * Z[:, 0])
    y = np.round(y) if setting == "tied" else y
    return Study(X, y, Z, groups, lambda tau: 1 + widening * NormalDist().inv_cdf(tau))


def _rates(sets: int, outcome: Callable[[int], object]) -> list[str]:
    return [f"{rate:.1%}" for rate in np.ravel(np.mean([outcome(seed) for seed in range(sets)], 0))]


def tests() -> None:
    names = [f"{kind}, {tau}" for tau in LEVELS for kind in ("Global", "FWE", "FDR")]
    header("Setting", *names, "Power, 0.1", "Power, 0.5")
    for setting in SETTINGS:

        def rejections(seed: int, shift: float = 0, setting: str = setting) -> Array:
            X, y, Z, groups, _ = draw(setting, seed, shift)
            found = permutation_test(X, y, LEVELS, Z, groups=groups, seed=seed)
            least = [[t.p_value, t.cell_p_values.min(), t.cell_q_values.min()] for t in found]
            return np.array(least) <= 0.05

        power = _rates(SETS // 2, lambda seed: rejections(seed, 0.6)[:, 0])
        row(setting, *_rates(2 * SETS, rejections), *power)


def differences() -> None:
    header("Setting", "Global", "FWE", "Power")
    for setting in SETTINGS:

        def rejections(seed: int, spread: float = 0, setting: str = setting) -> Array:
            X, y, Z, groups, _ = draw(setting, seed, 1, spread)
            test = difference_test(X, y, [0.1, 0.9], Z, groups=groups, seed=seed)
            return np.array([test.p_value, test.cell_p_values.min()]) <= 0.05

        row(setting, *_rates(400, rejections), *_rates(50, lambda s: rejections(s, 0.5)[0]))


def covariates() -> None:
    header(
        "Setting", "Work", *(f"{name}, {tau}" for tau in LEVELS for name in ("Offered", "Covers"))
    )
    cases = [
        (setting, 200, (12, 10)) for setting in ("independent", "spread follows Z", "families")
    ]
    cases += [
        ("confounded", 400, (8, 6)),
        ("confounded", 200, (12, 10)),
        ("independent", 200, (30, 30)),
    ]
    for setting, n, shape in [*cases, ("faintly confounded", 200, (12, 10))]:
        limits, truths = [], []
        for seed in range(SETS):
            X, y, Z, groups, slope = draw(setting, seed, 1, n=n, shape=shape)
            found = bootstrap(X, y, LEVELS, Z, replicates=200, groups=groups, seed=seed)
            limits.append([one.confint() for one in found])
            truths.append([[slope(tau), 1] for tau in LEVELS])
        lower, upper = np.moveaxis(limits, (3, 1), (0, 1))
        truth, offered = np.swapaxes(truths, 0, 1), np.isfinite(lower)
        covers = (offered & (lower < truth) & (truth < upper)).sum(1) / np.maximum(
            offered.sum(1), 1
        )
        both = np.stack([offered.mean(1), np.where(offered.sum(1) > 50, covers, np.nan)], 1)
        cells = (
            " / ".join("-" if np.isnan(v) else f"{v:.1%}" for v in pair)
            for pair in both.reshape(-1, 2)
        )
        row(setting, label(X), *cells)


def cells() -> None:
    """Why the cells of B get no intervals."""
    B, covered = designs.SHAPES["square"], []
    for seed in range(20):
        X, y, Z = designs.draw(B, "autoregressive", 400, np.random.default_rng(seed))
        found = bootstrap(X, y, 0.5, Z, u=2, seed=seed)
        covered.append(np.abs(found.fit.coef - B) < 1.96 * found.std_errors)
    header("coef ± 1.96 errors, 400 x (50x50)", "Covers")
    for name, chosen in [("Cells with an effect", B != 0), ("Cells without", B == 0)]:
        row(name, f"{np.mean(covered, axis=0)[chosen].mean():.1%}")


def intervals() -> None:
    header("Data", "Covers", "Width", "Width without the arrays")

    def report(name: str, splits: list[tuple[Array, ...]]) -> None:
        found = []
        for X, y, Z, groups, out in splits:
            fitted = prediction_intervals(
                X[~out], y[~out], _rows(Z, ~out), groups=_rows(groups, ~out)
            )
            lower, upper = fitted.predict(X[out], _rows(Z, out))
            inside = (lower <= y[out]) & (y[out] <= upper)
            found.append([inside.mean(), np.mean(upper - lower), fitted.baseline_width])
        covers, width, plain = np.mean(found, axis=0)
        row(name, f"{covers:.1%}", f"{width:.3g}", f"{plain:.3g}")

    for setting in SETTINGS[:-1]:
        studies = (draw(setting, seed, 2, 0.3, n=600) for seed in range(100))
        report(
            setting,
            [(*s[:4], (np.arange(600) if s.groups is None else s.groups) % 3 > 0) for s in studies],
        )
    planes = (
        designs.draw(designs.SHAPES["cross"], "autoregressive", 600, np.random.default_rng(s))
        for s in range(20)
    )
    report("cross, 200 x (50x50)", [(*plane, None, np.arange(600) >= 200) for plane in planes])
    for name in ("abide_age", "hcp_vocabulary", "dti_pasat", "sugar_ash"):
        data = real_data(name)
        folds = [np.random.default_rng(seed).permutation(len(data["y"])) % 5 for seed in range(3)]
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            report(
                name,
                [
                    (data["X"], data["y"], data.get("Z"), None, f == k)
                    for f in folds
                    for k in range(5)
                ],
            )


def _rows(values: Array | None, chosen: Array) -> Array | None:
    return None if values is None else values[chosen]


def times() -> None:
    header("Work", "Call", "Time", "Single fits")
    for n, shape in [(400, (50, 50)), (4000, (50, 50)), (307, (19, 23, 17))]:
        X, y = study(n, shape)
        Z = np.random.default_rng(1).standard_normal((n, 2))
        calls = {
            "pqtr, u = 2, two covariates": lambda X=X, y=y, Z=Z: pqtr(X, y, Z=Z, u=2),
            "999 permutations": lambda X=X, y=y, Z=Z: permutation_test(X, y, Z=Z),
            "500 bootstrap refits": lambda X=X, y=y, Z=Z: bootstrap(X, y, Z=Z, u=2),
            "cross_validate": lambda X=X, y=y, Z=Z: cross_validate(X, y, Z=Z, method=pqtr_cv),
            "prediction_intervals": lambda X=X, y=y, Z=Z: prediction_intervals(X, y, Z),
        }
        found = race(*calls.values())
        for name, seconds in zip(calls, found, strict=True):
            row(label(X), name, ms(seconds), f"{seconds / found[0]:.0f}")
