"""Simulations like real studies, each with a known map. A design gives X, the map and any mask."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from designs import arrays, boxes, distance
from support import real_data
from timing import Array

Design = tuple[Array, Array, Array | None]
Generator = np.random.Generator

CUBE = (24, 24, 24)
BRAIN = distance(CUBE, (12, 12, 12)) <= 10
EIGHT_MM = 1.7
"""The standard deviation of an 8 mm kernel, in 2 mm voxels."""


def _smoothed(rng: Generator, n: int, shape: tuple[int, ...], width: float) -> Array:
    noise = rng.standard_normal((n, *(size + 8 for size in shape)), "f4")
    inside = (slice(None), *[slice(4, -4)] * len(shape))
    return gaussian_filter(noise, (0, *[width] * len(shape)))[inside].copy()


def smoothed_volumes(rng: Generator) -> Design:
    return _smoothed(rng, 200, CUBE, EIGHT_MM), boxes(CUBE, (5, 11, 7, 13, 10, 16)), None


def masked_volumes(rng: Generator) -> Design:
    B = 1.0 * (distance(CUBE, (8, 9, 13)) <= 4) - (distance(CUBE, (16, 15, 10)) <= 3)
    return _smoothed(rng, 200, CUBE, EIGHT_MM), B * BRAIN, BRAIN


def faded_volumes(rng: Generator) -> Design:
    """Smoothed after masking, so the variance fades to nothing outside, and no mask is given."""
    noise = rng.standard_normal((200, *CUBE), "f4") * (distance(CUBE, (12, 12, 12)) <= 8)
    B = 1.0 * (distance(CUBE, (10, 10, 13)) <= 4)
    return gaussian_filter(noise, (0, *[EIGHT_MM] * 3)), B, None


def smoothed_slices(rng: Generator) -> Design:
    B = 1.0 * (distance((60, 50), (20, 18)) <= 7) + (distance((60, 50), (42, 33)) <= 5)
    return _smoothed(rng, 300, B.shape, 2.5), B, None


def lesions(rng: Generator) -> Design:
    """A ball around a voxel that is often lesioned, in 300 of the real maps."""
    data = real_data("soop_lesion_nihss")
    X, mask = data["X"][rng.permutation(len(data["X"]))[:300]], data["mask"]
    common = np.argwhere((data["X"] > 0).mean(axis=0) > 0.06)
    return X, 1.0 * (distance(mask.shape, tuple(rng.choice(common))) <= 3) * mask, mask


def dense(rng: Generator) -> Design:
    B = rng.standard_normal((20, 24))
    return arrays(B, "autoregressive", 400, rng), B, None


def dense_and_smooth(rng: Generator) -> Design:
    B = _smoothed(rng, 1, (48, 40), 2)[0].astype(float)
    return _smoothed(rng, 300, B.shape, 1), B, None


def _correlations(rng: Generator, n: int = 300, regions: int = 40) -> Array:
    """Of 150 time points, from five networks whose loadings differ between subjects."""
    loadings = np.eye(5)[np.arange(regions) * 5 // regions] + rng.normal(0, 0.25, (n, regions, 5))
    series = loadings @ rng.standard_normal((n, 5, 150)) + rng.standard_normal((n, regions, 150))
    return np.array([np.corrcoef(own) for own in series])


def _among(regions: int, chosen: Array) -> Array:
    inside = np.isin(np.arange(regions), chosen)
    return np.outer(inside, inside) * (1 - np.eye(regions))


def subnetwork(rng: Generator) -> Design:
    return _correlations(rng), _among(40, rng.permutation(40)[:8]), None


def few_edges(rng: Generator) -> Design:
    pairs = rng.permutation(40)[:12].reshape(6, 2)
    return _correlations(rng), sum(rng.choice([-1, 1]) * _among(40, pair) for pair in pairs), None


def real_connectomes(rng: Generator) -> Design:
    X = real_data("abide_age")["X"]
    return X[rng.permutation(len(X))[:400]], _among(45, rng.permutation(45)[:8]), None


DESIGNS: dict[str, Callable[[Generator], Design]] = {
    "A cube in volumes smoothed by 8 mm": smoothed_volumes,
    "Two balls in such volumes, with a mask": masked_volumes,
    "A ball in volumes that fade out": faded_volumes,
    "Two discs in smoothed slices": smoothed_slices,
    "A ball in real lesion maps": lesions,
    "A random effect in every cell": dense,
    "A smooth effect in every cell": dense_and_smooth,
    "A subnetwork of correlations": subnetwork,
    "Six edges of correlations": few_edges,
    "A subnetwork of real connectomes": real_connectomes,
}


def outcomes(X: Array, B: Array, noise: float, rng: Generator) -> Array:
    """With t errors on 5 degrees of freedom, `noise` times as wide as the signal."""
    signal = np.tensordot(X, B, B.ndim)
    return signal + noise * signal.std() * rng.standard_t(5, len(X)) * 0.6**0.5
