"""The arguments of the core's functions, which it reads by name."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Neighbours(NamedTuple):
    """Which cells are next to each other."""

    kind: str = "natural"
    """Or "grid", "edges" or "mesh"."""
    axes: tuple[int, ...] = ()
    sides: NDArray[np.uintp] | None = None
    """Pairs of cells, by their places in row-major order."""


class Problem(NamedTuple):
    """The subjects of a call on arrays, and how it runs."""

    x: Any
    """A `Scans`."""
    y: Floats
    z: Floats
    weights: Floats | None
    n_jobs: int | None
    event: NDArray[np.bool_] | None = None
    entry: Floats | None = None
    neighbours: Neighbours = Neighbours()
    watcher: Callable[[int, int], None] | None = None


class Method(NamedTuple):
    """An estimator on arrays, by its function's name, with its options."""

    name: str
    u: list[int] | None
    u_grid: list[list[int]] | None
    ridge: float
    ridge_grid: list[float] | None
    strict: bool
    maxit: int
    tol: float


class Split(NamedTuple):
    nfolds: int
    folds: list[int] | None
    groups: list[int] | None
    seed: int


class Draws(NamedTuple):
    number: int
    groups: list[int] | None
    seed: int
    scheme: str | None = None
    clusters: bool = False


class TotalsRequest(NamedTuple):
    """The subjects' weights in each sum of arrays and of Gram matrices."""

    sums: Floats
    grams: Floats
    squares: bool


class Totals(TypedDict):
    centre: Floats
    sums: Floats
    grams: list[list[Floats]]


class Limits(NamedTuple):
    """On the solver's MM steps."""

    maxit: int
    tol: float


class Estimates(NamedTuple):
    """Without degrees of freedom, their errors are normal."""

    values: Floats
    std_errors: Floats
    degrees_of_freedom: Floats | None = None


class Observations(NamedTuple):
    """What was observed of each row."""

    y: Floats
    event: NDArray[np.bool_] | None = None
    entry: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None
    cluster: NDArray[np.intp] | None = None
    labelled: Any = None
    """A column that carries the rows' labels, if they have any."""


class Controls(NamedTuple):
    """The settings of Q-estimation."""

    weight: Any
    """A `_core.Weight`."""
    weighting: str
    cov_type: str
    resolution: float | None
    start: list[float] | None
    restart: bool
    tol: float
    maxit: int | None
    ntau: int
    deriv_step: float
    observer: Callable[[int, float], None] | None
    n_jobs: int | None


class TargetedRequest(NamedTuple):
    x: Floats
    y: Floats
    ks: list[int]
    rho: float
    center_x: bool
    center_y: bool
    scale_x: bool
    scale_y: bool
    penalty: float | None
    n_jobs: int | None
