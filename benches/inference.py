"""The coverage of prediction intervals and of the gain's error, and the cost of the inference."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

import designs
from pqtr import (
    FitWarning,
    bootstrap,
    cross_validate,
    permutation_test,
    pqtr,
    pqtr_cv,
    prediction_intervals,
)
from support import real_data
from timing import Array, Shape, header, label, ms, race, row, study

SETTINGS = [
    "independent",
    "confounded",
    "spread follows Z",
    "tied",
    "skewed cells",
    "families",
]


class Study(NamedTuple):
    X: Array
    y: Array
    Z: Array
    groups: Array | None


def draw(
    setting: str,
    seed: int,
    shift: float = 0,
    spread: float = 0,
    n: int = 200,
    shape: Shape = (12, 10),
) -> Study:
    """A block of cells moves the outcome by about `shift`, and its log scale by `spread`."""
    rng = np.random.default_rng([seed, SETTINGS.index(setting)])
    B = designs.boxes(shape, tuple(end for size in shape for end in (1, 1 + size // 3)))
    X, noise, groups = designs.arrays(B, "autoregressive", n, rng), rng.standard_normal(n), None
    Z = np.column_stack([rng.uniform(0, 2, n), rng.integers(2, size=n)])
    if setting == "families":
        # Groups of unequal sizes share half of the variance of the cells and of the errors.
        count = n // 3
        groups = rng.integers(count, size=n)
        X = (X + designs.arrays(B, "autoregressive", count, rng)[groups]) / 2**0.5
        noise = (noise + rng.standard_normal(count)[groups]) / 2**0.5
        Z[:, 1] = rng.integers(2, size=count)[groups]
    if setting == "skewed cells":
        X = np.exp(0.7 * X)
    if setting == "confounded":
        X += np.multiply.outer(Z[:, 0], 0.5 + B)
    score = np.tensordot(X, B, B.ndim)
    score = (score - score.mean()) / B.sum() ** 0.5 / 2
    widening = 0.5 * (setting == "spread follows Z")
    y = Z.sum(axis=1) + shift * score + noise * np.exp(spread * score) * (1 + widening * Z[:, 0])
    y = np.round(y) if setting == "tied" else y
    return Study(X, y, Z, groups)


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

    for setting in SETTINGS:
        studies = (draw(setting, seed, 2, 0.3, n=600) for seed in range(100))
        report(
            setting,
            [(*s, (np.arange(600) if s.groups is None else s.groups) % 3 > 0) for s in studies],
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


def new_sites() -> None:
    """Sites hold a share of the variance of the cells and of the errors."""
    shares = (0, 0.2, 0.5, 0.8)
    header("Sites", *(f"Covers, share {share}" for share in shares))
    for sites in (2, 3, 5, 10):
        covered = np.zeros((300, len(shares)))
        for seed, k in np.ndindex(covered.shape):
            rng, site = (
                np.random.default_rng([seed, sites]),
                np.r_[np.arange(150) % sites, sites:450],
            )
            X, errors = (
                rng.normal(0, (1 - shares[k]) ** 0.5, (len(site), *shape))
                + rng.normal(0, shares[k] ** 0.5, (450, *shape))[site]
                for shape in [(7, 6), ()]
            )
            y = 0.4 * X[:, :3, :2].sum((1, 2)) + errors
            lower, upper = prediction_intervals(X[:150], y[:150], groups=site[:150]).predict(
                X[150:]
            )
            covered[seed, k] = np.mean((lower <= y[150:]) & (y[150:] <= upper))
        row(sites, *(f"{rate:.1%}" for rate in covered.mean(0)))


def gain_errors() -> None:
    """The truth is the mean gain over all the data sets."""
    header("Setting", "Effect", "Gain", "Its spread", "Mean std. error", "Covers")
    for setting in ("independent", "skewed cells", "families"):
        for shift in (0, 0.5, 2):
            studies = (draw(setting, seed, shift) for seed in range(500))
            found = [cross_validate(s.X, s.y, 0.5, s.Z, groups=s.groups) for s in studies]
            gains, errors = np.transpose([[one.gain, one.gain_std_error] for one in found])
            covers = np.mean(np.abs(gains - gains.mean()) < 1.96 * errors)
            figures = (f"{value:.3f}" for value in (gains.mean(), gains.std(), errors.mean()))
            row(setting, shift, *figures, f"{covers:.1%}")


def cluster_times() -> None:
    import nibabel
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    header("Work", "Permutations", "permutation_test", "nilearn's permuted_ols", "Ratio")
    for n, shape, count in [(100, (20, 24, 20), 199), (200, (40, 48, 40), 39)]:
        X, y = study(n, shape)
        masker = NiftiMasker(nibabel.Nifti1Image(np.ones(shape, np.uint8), np.eye(4))).fit()
        own, peer = race(
            partial(permutation_test, X, y, permutations=count, clusters=True),
            partial(
                permuted_ols,
                y[:, None],
                X.reshape(n, -1),
                n_perm=count,
                masker=masker,
                tfce=True,
                n_jobs=-1,
            ),
            rounds=2,
        )
        row(label(X), count, ms(own), ms(peer), f"{peer / own:.0f}")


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
            "500 bootstrap refits": lambda X=X, y=y: bootstrap(X, y, u=2),
            "The same, with intervals for the covariates": lambda X=X, y=y, Z=Z: bootstrap(
                X, y, Z=Z, u=2
            ),
            "cross_validate": lambda X=X, y=y, Z=Z: cross_validate(X, y, Z=Z, method=pqtr_cv),
            "prediction_intervals": lambda X=X, y=y, Z=Z: prediction_intervals(X, y, Z),
        }
        found = race(*calls.values(), rounds=1 if n > 1000 else 3)
        for name, seconds in zip(calls, found, strict=True):
            row(label(X), name, ms(seconds), f"{seconds / found[0]:.0f}")
