"""Simulations with a known coefficient array. The planar ones follow Sun et al. (2024)."""

import numpy as np

from timing import Array


def boxes(shape: tuple[int, ...], *corners: tuple[int, ...]) -> Array:
    """Ones inside each box, which is given as a start and a stop for each axis."""
    B = np.zeros(shape)
    for box in corners:
        B[tuple(map(slice, box[::2], box[1::2]))] = 1
    return B


def distance(shape: tuple[int, ...], centre: tuple[int, ...]) -> Array:
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1)


PLANE = (50, 50)
SHAPES = {
    "square": boxes(PLANE, (17, 33, 17, 33)),
    "cross": boxes(PLANE, (29, 34, 0, 50), (0, 50, 15, 20)),
    "three squares": boxes(PLANE, (32, 48, 2, 18), (14, 30, 20, 36), (1, 10, 39, 48)),
    "two discs": 1.0 * (np.minimum(distance(PLANE, (9, 9)), distance(PLANE, (39, 39))) <= 8),
}
COVARIANCES = ("autoregressive", "envelope")


def _root(B: Array, axis: int, covariance: str) -> Array:
    """Under "envelope", the arrays vary least in the directions that matter."""
    places = np.arange(B.shape[axis])
    if covariance == "autoregressive":
        return np.linalg.cholesky(0.5 ** np.abs(places[:, None] - places))
    vectors, values, _ = np.linalg.svd(np.moveaxis(B, axis, 0).reshape(len(places), -1), False)
    inside = vectors[:, values > 1e-10 * values[0]]
    return 10 * np.eye(len(places)) - (10 - 20**0.5) * inside @ inside.T


def arrays(B: Array, covariance: str, n: int, rng: np.random.Generator) -> Array:
    X = rng.standard_normal((n, *B.shape))
    for axis in range(B.ndim):
        X = np.moveaxis(np.moveaxis(X, axis + 1, -1) @ _root(B, axis, covariance).T, -1, axis + 1)
    return np.ascontiguousarray(X)


def draw(B: Array, covariance: str, n: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """X, y and Z, with Cauchy errors. B is the truth at every quantile."""
    X = arrays(B, covariance, n, rng)
    Z = np.column_stack([rng.standard_normal(n), rng.integers(2, size=n)])
    return X, 0.5 - Z[:, 0] + Z[:, 1] + np.tensordot(X, B, B.ndim) + rng.standard_cauchy(n), Z
