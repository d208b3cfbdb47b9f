"""The accuracy and the time of `pqtr_refined`."""

from functools import partial
from itertools import product
from pathlib import Path
from statistics import NormalDist, geometric_mean

import numpy as np

import realistic
from designs import COVARIANCES, PLANE, SHAPES, arrays, boxes, distance, draw
from peers import ridge
from pqtr import pqtr_cv, pqtr_refined
from skill import SETS, groups_of, predictor, skill
from support import real_data
from timing import Array, header, label, ms, race, row

DRAWS = 5
LEVELS = [0.1, 0.5, 0.9]
METHODS = (pqtr_cv, pqtr_refined)
DESIGNS = list(product(SHAPES, COVARIANCES, (200, 800)))


def _error(found: Array, truth: Array) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def errors(
    B: Array, covariance: str, n: int, tau: float, shuffled: bool = False, draws: int = DRAWS
) -> Array:
    """The mean relative error of each method."""
    found = []
    for seed in range(draws):
        rng = np.random.default_rng([seed, n])
        (X, y, Z), truth = draw(B, covariance, n, rng), B
        for axis in range(B.ndim * shuffled):
            order = rng.permutation(B.shape[axis])
            X, truth = X.take(order, axis + 1), truth.take(order, axis)
        found.append([_error(method(X, y, tau, Z).coef, truth) for method in METHODS])
    return np.mean(found, axis=0)


def simulated() -> None:
    header("Shape", "Covariance", "n", "pqtr_cv", "pqtr_refined", "Ratio", "Shuffled", 0.1, 0.9)
    ratios = []
    for shape, covariance, n in DESIGNS:
        settings = [(0.5, False), (0.5, True), (0.1, False), (0.9, False)]
        found = [errors(SHAPES[shape], covariance, n, *setting) for setting in settings]
        ratios.append([refined / plain for plain, refined in found])
        row(shape, covariance, n, *(f"{value:.3f}" for value in [*found[0], *ratios[-1]]))
    for name, summary in [("Geometric mean", geometric_mean), ("Largest", max)]:
        row(name, *[""] * 4, *(f"{summary(column):.3f}" for column in np.transpose(ratios)))


def other_designs() -> None:
    rng, odd = np.random.default_rng(0), (37, 61)
    shapes = {
        "Cube in 16x16x16": boxes((16, 16, 16), (4, 10, 5, 11, 6, 12)),
        "Ball in 16x16x16": 1.0 * (distance((16, 16, 16), (7, 8, 9)) <= 4),
        "Ring in 37x61": 1.0 * (abs(distance(odd, (18, 25)) - 11) <= 3),
        "Two smooth bumps in 37x61": sum(
            sign * np.exp(-(distance(odd, centre) ** 2) / 40)
            for sign, centre in [(1, (10, 15)), (-1, (25, 45))]
        ),
        "Triangle in 50x50": np.tri(*PLANE) * boxes(PLANE, (10, 40, 10, 40)),
        "Random of rank 2, 37x61": rng.standard_normal((37, 2)) @ rng.standard_normal((2, 61)),
        "Ten random cells of 50x50": 3.0 * (rng.permutation(2500) < 10).reshape(PLANE),
    }
    header("Coefficients, n = 400", "pqtr_cv", "pqtr_refined", "Ratio")

    def report(name: str, plain: float, refined: float) -> None:
        row(name, f"{plain:.3f}", f"{refined:.3f}", f"{refined / plain:.3f}")

    for name, B in shapes.items():
        report(name, *errors(B, "autoregressive", 400, 0.5))
    changing = np.mean([_changing_errors(seed) for seed in range(DRAWS)], axis=0)
    for tau, found in zip(LEVELS, changing, strict=True):
        report(f"Changing with tau, at {tau}", *found)


def _changing_errors(seed: int) -> Array:
    """One square shifts the outcome, and another sets its spread."""
    rng = np.random.default_rng(seed)
    shift, spread = boxes(PLANE, (5, 13, 5, 13)), boxes(PLANE, (30, 38, 30, 38)) / 2
    X = arrays(shift, "autoregressive", 400, rng)
    # A common level in the second square keeps the spread positive and far from constant.
    X = np.abs(X) + (spread > 0) * rng.exponential(2, (400, 1, 1)) - 0.5
    y = np.tensordot(X, shift, 2) + np.tensordot(X, spread / 8, 2) * rng.standard_normal(400)
    truths = [shift + NormalDist().inv_cdf(tau) * spread / 8 for tau in LEVELS]
    fits = [method(X, y, LEVELS) for method in METHODS]
    return np.array([[_error(fit[k].coef, B) for fit in fits] for k, B in enumerate(truths)])


def _ridge_map(X: Array, y: Array, mask: Array | None) -> Array:
    from sklearn.linear_model import RidgeCV

    flat = (X if mask is None else X * mask).reshape(len(y), -1).astype(float)
    penalties = flat.var(axis=0).sum() * np.logspace(-4, 2.5, 18)
    return RidgeCV(penalties).fit(flat, y).coef_.reshape(X.shape[1:])


def maps() -> None:
    """The seeds differ from those on which the estimator was designed."""
    header("Design", "pqtr_refined", "Its worst", "Ridge", "pqtr_cv")
    means = []
    for name, design in realistic.DESIGNS.items():
        found = []
        for seed in range(200, 200 + DRAWS):
            rng = np.random.default_rng(seed)
            X, B, mask = design(rng)
            for y in (realistic.outcomes(X, B, noise, rng) for noise in (0.5, 1.5)):
                plain, refined = (method(X, y, mask=mask).coef for method in METHODS)
                found.append([_error(own, B) for own in (refined, _ridge_map(X, y, mask), plain)])
        means.append(np.mean(found, axis=0))
        figures = np.insert(means[-1], 1, np.max(found, axis=0)[0])
        row(name, *(f"{value:.2f}" for value in figures))
    refined, *others = (f"{value:.2f}" for value in np.mean(means, axis=0))
    row("Mean", refined, "", *others)


def noise() -> None:
    """The skill where the outcomes are shuffled, on the sets that are quick to fit."""
    header("Data, with shuffled outcomes", "pqtr_refined", "Ridge")
    for name in ("abide_age", "dti_pasat", "hcp_vocabulary", "impac_cortex_age", "pixar_fc_age"):
        data = real_data(name)
        data["y"] = np.random.default_rng(0).permutation(data["y"])
        row(name, *(f"{skill(one, data):.3f}" for one in (predictor(pqtr_refined), ridge)))


def seeds() -> None:
    header("Data", "Correlation of two seeds' maps at 0.1", "0.5", "0.9")
    for name in SETS:
        data = real_data(name)
        shared = {"Z": data.get("Z"), "groups": groups_of(data), "subject_axis": 0}
        both = (pqtr_refined(data["X"], data["y"], LEVELS, seed=k, **shared) for k in (0, 1))
        pairs = [[fit.coef.ravel() for fit in pair] for pair in zip(*both, strict=True)]
        row(name, *(f"{np.corrcoef(pair)[0, 1]:.3f}" if np.any(pair) else "zero" for pair in pairs))


def times() -> None:
    header("Work", "Signal", "One level", "Three")
    cube, small = boxes((64, 64, 64), (20, 32, 24, 36, 28, 40)), boxes((12, 10), (2, 6, 3, 7))
    cases = [(name, B, 400) for name, B in SHAPES.items()]
    cases += [("square", small, 150), ("square", SHAPES["square"], 4000), ("cube", cube, 400)]
    for name, B, n in cases:
        X, y, Z = draw(B, "autoregressive", n, np.random.default_rng(0))
        calls = (partial(pqtr_refined, X, y, tau, Z) for tau in (0.5, LEVELS))
        row(label(X), name, *map(ms, race(*calls, rounds=2)))


def picture() -> None:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(3, 4, figsize=(7.2, 5.2), layout="constrained")
    for column, (name, B) in zip(panels.T, SHAPES.items(), strict=True):
        X, y, Z = draw(B, "autoregressive", 400, np.random.default_rng(0))
        maps = [B, *(method(X, y, 0.5, Z).coef for method in METHODS)]
        for ax, values in zip(column, maps, strict=True):
            image = ax.imshow(values, cmap="RdBu_r", vmin=-1.5, vmax=1.5)
            ax.set(xticks=[], yticks=[])
        column[0].set_title(name)
    for ax, name in zip(panels[:, 0], ["Truth", "pqtr_cv", "pqtr_refined"], strict=True):
        ax.set_ylabel(name)
    figure.colorbar(image, ax=panels, shrink=0.6, label="Coefficient")
    figure.savefig(Path(__file__).parents[1] / "docs" / "maps.png", dpi=100)
