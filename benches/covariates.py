"""The coverage of the bootstrap's intervals for a covariate that shifts the arrays."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np

import designs
from pqtr import FitWarning, bootstrap
from support import real_data
from timing import Array, Shape, header, row

LEVELS = [0.1, 0.5]


class Design(NamedTuple):
    kind: str
    n: int
    shape: Shape
    confounding: float
    """The correlation of the covariate with the arrays' part of the outcome."""


DESIGNS = [
    Design("patch", 400, (12, 10), 0.85),
    Design("patch", 200, (12, 10), 0.5),
    Design("patch", 200, (30, 30), 0.4),
    Design("patch", 200, (12, 10), 0.0),
    Design("patch", 150, (30, 30), 0.0),
    Design("scattered", 300, (8, 6), 0.7),
    Design("scattered", 200, (12, 10), 0.5),
    Design("scattered", 200, (20, 20), 0.6),
    Design("smooth", 150, (20, 20), 0.6),
    Design("families", 210, (12, 10), 0.5),
    Design("abide_age", 200, (), 0.6),
    Design("oasis_axial_age", 200, (), 0.6),
    Design("faint patch", 200, (20, 20), 0.5),
    # The allowance for bias was not designed on these.
    Design("skewed", 250, (10, 8), 0.7),
    Design("scattered", 120, (8, 8), 0.3),
    Design("hcp_vocabulary", 200, (), 0.5),
]


@cache
def _real_arrays(name: str) -> Array:
    X = real_data(name)["X"]
    step = int(np.ceil(len(X[0]) / 24))
    return X[:, ::step, ::step].astype(float)


def draw(design: Design, seed: int) -> tuple[Array, Array, Array, Array | None]:
    """Both covariates have the effect 1 given the arrays. The second is independent of them."""
    kind, n, shape, confounding = design
    rng = np.random.default_rng([seed, n, *kind.encode()])
    X = rng.standard_normal((n, *shape)) if shape else rng.permutation(_real_arrays(kind))[:n]
    n = len(X)
    errors, own, groups = rng.standard_normal(n), rng.standard_normal(n), None
    B = designs.boxes(X.shape[1:], (1, 4, 1, 4) if shape else (8, 14, 8, 14))
    if kind == "scattered":
        B = rng.standard_normal(shape)
    elif kind == "smooth":
        X = designs.arrays(B, "autoregressive", n, rng)
    elif kind == "skewed":
        X = np.exp(0.7 * X)
    elif kind == "families":
        groups = np.arange(n) // 3
        X, errors, own = (
            (v + rng.standard_normal(v.shape)[groups]) / 2**0.5 for v in (X, errors, own)
        )
    part = np.tensordot(X, B, B.ndim)
    part = (part - part.mean()) / part.std()
    Z = np.column_stack(
        [confounding * part + (1 - confounding**2) ** 0.5 * own, rng.integers(2, size=n)]
    )
    part *= 0.4 if kind == "faint patch" else 1
    return X, Z.sum(1) + part / (1 - confounding**2) ** 0.5 + errors, Z, groups


def covariates(sets: int = 150, first_seed: int = 1000, each: list[Design] = DESIGNS) -> None:
    header(
        "Arrays",
        "Work",
        "Confounding",
        "Offered",
        "Covers, 0.1",
        "Covers, 0.5",
        "Width",
        "Other covers",
    )
    for design in each:
        limits = []
        for seed in range(first_seed, first_seed + sets):
            X, y, Z, groups = draw(design, seed)
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                found = bootstrap(X, y, LEVELS, Z, 1, replicates=100, groups=groups, seed=seed)
            limits.append([one.confint() for one in found])
        lower, upper = np.moveaxis(limits, 3, 0)
        offered = np.isfinite(lower)
        covers = (offered & (lower < 1) & (upper > 1)).sum(0) / offered.sum(0)
        rates = (f"{rate:.1%}" for rate in [offered[..., 0].mean(), *covers[:, 0]])
        work, width = f"{len(X)} x {X.shape[1:]}", np.median((upper - lower)[:, 1, 0])
        row(
            design.kind,
            work,
            f"{design.confounding}",
            *rates,
            f"{width:.2f}",
            f"{covers[:, 1].mean():.1%}",
        )
