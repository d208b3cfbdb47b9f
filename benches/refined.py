"""The accuracy and the time of `pqtr_refined`."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import NormalDist, geometric_mean

import numpy as np

from designs import COVARIANCES, PLANE, SHAPES, arrays, boxes, distance, draw
from pqtr import pqtr_cv, pqtr_refined, quantile_regression
from support import real_data
from timing import Array, header, label, ms, race, row

DRAWS = 5
LEVELS = [0.1, 0.5, 0.9]
METHODS = (pqtr_cv, pqtr_refined)
DESIGNS = list(product(SHAPES, COVARIANCES, (200, 800)))

Predict = Callable[[Array, Array, Array | None, Array | None, Array, Array | None], Array]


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


def _ours(method: Callable[..., object]) -> Predict:
    def predict(X, y, Z, groups, X_new, Z_new):
        fits = method(X, y, LEVELS, Z, groups=groups, subject_axis=0)
        return np.column_stack([fit.predict(X_new, Z_new, subject_axis=0) for fit in fits])

    return predict


def _design(X: Array, Z: Array | None) -> Array:
    return np.column_stack([np.ones(len(X))] + ([] if Z is None else [Z]))


def _covariates_only(X, y, Z, groups, X_new, Z_new):
    fits = [quantile_regression(_design(X, Z), y, tau) for tau in LEVELS]
    return _design(X_new, Z_new) @ np.column_stack([fit.coef for fit in fits])


def _ridge(X, y, Z, groups, X_new, Z_new):
    """Tuned by leaving one out, plus a quantile of those residuals. Z has no penalty."""
    A, flat, new = _design(X, Z), X.reshape(len(X), -1), X_new.reshape(len(X_new), -1)
    inverse = np.linalg.pinv(A)
    shares, basis = inverse @ flat, np.linalg.qr(A)[0]
    U, d, Vt = np.linalg.svd(flat - A @ shares, full_matrices=False)
    left = y - A @ (inverse @ y)

    def residuals(penalty: float) -> Array:
        kept = d**2 / (d**2 + penalty)
        return (left - U @ (kept * (left @ U))) / (1 - U**2 @ kept - (basis**2).sum(axis=1))

    best = min(np.mean(d**2) * np.logspace(-5, 4, 37), key=lambda p: np.mean(residuals(p) ** 2))
    coef = Vt.T @ (d / (d**2 + best) * (left @ U))
    mean = new @ coef + _design(X_new, Z_new) @ (inverse @ y - shares @ coef)
    return mean[:, None] + np.quantile(residuals(best), LEVELS)


def _tucker(X, y, Z, groups, X_new, Z_new):
    """Rank 2, with the penalty and the residuals' quantiles from a fifth of the subjects."""
    from tensorly.regression import TuckerRegressor

    gamma = np.linalg.lstsq(_design(X, Z), y)[0]
    left, centre = y - _design(X, Z) @ gamma, X.mean(axis=0)
    X, X_new = ((values - centre) / (X - centre).std() for values in (X, X_new))
    labels = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    aside = labels % 5 == 0

    def fitted(penalty: float, rows: Array) -> TuckerRegressor:
        model = TuckerRegressor([2, 2], 1e-4, penalty, n_iter_max=30, random_state=0, verbose=0)
        with np.errstate(all="ignore"):  # a heavy penalty takes its weights to zero
            return model.fit(X[rows], left[rows] / left.std())

    missed = {
        penalty: left[aside] - left.std() * fitted(penalty, ~aside).predict(X[aside])
        for penalty in (1.0, 10.0, 100.0, 1000.0)
    }
    best = min(missed, key=lambda penalty: np.mean(missed[penalty] ** 2))
    mean = left.std() * fitted(best, aside | ~aside).predict(X_new) + _design(X_new, Z_new) @ gamma
    return mean[:, None] + np.quantile(missed[best], LEVELS)


def _held_out_loss(predict: Predict, data: dict[str, Array], folds: Array) -> Array:
    X, y, Z, groups = data["X"].astype(float), data["y"], data.get("Z"), data.get("groups")
    loss = np.zeros(len(LEVELS))
    for out in (folds == fold for fold in np.unique(folds)):
        training = [None if part is None else part[~out] for part in (X, y, Z, groups)]
        missed = y[out, None] - predict(*training, X[out], None if Z is None else Z[out])
        loss += (missed * (LEVELS - 1.0 * (missed < 0))).sum(axis=0)
    return loss


PREDICTORS = {
    "pqtr_refined": _ours(pqtr_refined),
    "pqtr_cv": _ours(pqtr_cv),
    "Ridge": _ridge,
    "TensorLy's Tucker": _tucker,
}
SPLITS = [
    ("abide_age", "random", 3),
    ("hcp_vocabulary", "random", 10),
    ("dti_pasat", "by patient", 30),
    ("sugar_ash", "random", 3),
    ("sugar_ash", "blocks of time", 1),
]


def drops(name: str, split: str, seed: int, predictors: list[Predict]) -> Array:
    """Each predictor's fractional drop in held-out check loss at each level."""
    data = real_data(name)
    count, rng = len(data["y"]), np.random.default_rng(seed)
    if split == "random":
        data.pop("groups", None)
        folds = rng.permutation(count) % 5
    elif split == "by patient":
        folds = (rng.permutation(data["groups"].max() + 1) % 5)[data["groups"]]
    else:
        folds = np.arange(count) * 5 // count
    base = _held_out_loss(_covariates_only, data, folds)
    return np.array([1 - _held_out_loss(predict, data, folds) / base for predict in predictors])


def real() -> None:
    header("Data", "Five folds", "Repeats", *PREDICTORS)
    for name, split, repeats in SPLITS:
        found = [drops(name, split, seed, [*PREDICTORS.values()]) for seed in range(repeats)]
        row(name, split, repeats, *(f"{drop:.3f}" for drop in np.mean(found, axis=(0, 2))))


def times() -> None:
    header("Work", "Signal", "pqtr_refined")
    cube, small = boxes((64, 64, 64), (20, 32, 24, 36, 28, 40)), boxes((12, 10), (2, 6, 3, 7))
    cases = [(name, B, 400) for name, B in SHAPES.items()]
    cases += [("square", small, 150), ("square", SHAPES["square"], 4000), ("cube", cube, 400)]
    for name, B, n in cases:
        X, y, Z = draw(B, "autoregressive", n, np.random.default_rng(0))
        (seconds,) = race(lambda X=X, y=y, Z=Z: pqtr_refined(X, y, 0.5, Z), rounds=2)
        row(label(X), name, ms(seconds))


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
