"""The arguments that every PQTR function takes, as the core reads them."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from ._arguments import (
    Floats,
    check_same_index,
    choice,
    integer,
    is_several,
    label_codes,
    real,
    thread_count,
    vector,
)
from ._covariates import Covariates, training_covariates
from ._scans import Scans, SubjectAxis, training_scans

Dimensions = int | Iterable[int]
Ties = Literal["share", "strict"]
Split = tuple[int, list[int] | None, list[int] | None, int]
Draws = tuple[int, list[int] | None, int]
Recipe = tuple[str, list[int] | None, list[list[int]] | None]
Watcher = Callable[[int, int], None]


class Arrays(NamedTuple):
    """`X`, and the arguments that say how to read it."""

    X: Any
    subject_axis: SubjectAxis
    mask: Any
    labels: Any


class Tuning(NamedTuple):
    ridge: float = 1e-8
    ties: Ties = "share"
    maxit: int = 200
    tol: float = 1e-8


_USUAL = Tuning()
_STRICT = {"share": False, "strict": True}


class Problem(NamedTuple):
    x: Scans
    y: Floats
    covariates: Covariates
    z: Floats
    weights: Floats | None
    taus: list[float]
    ridge: float
    maxit: int
    tol: float
    strict: bool
    n_jobs: int | None
    watcher: Watcher | None = None

    def names(self, covariates: Iterable[int]) -> list[str]:
        return [self.covariates.names[index] for index in covariates]


def make_problem(
    arrays: Arrays,
    y: ArrayLike,
    tau: Any,
    Z: Any,
    n_jobs: int | None,
    tuning: Tuning = _USUAL,
    weights: ArrayLike | None = None,
    **paired: Any,
) -> Problem:
    """`paired` holds any other arguments that have an entry for each subject."""
    X, subject_axis, mask, labels = arrays
    strict = choice("ties", tuning.ties, _STRICT)
    outcomes = vector("y", y)
    scans = training_scans(X, subject_axis, len(outcomes), mask, labels)
    check_same_index(
        X=X if scans.subjects is None else scans.subjects, y=y, Z=Z, weights=weights, **paired
    )
    return Problem(
        scans,
        outcomes,
        *training_covariates(Z, scans.size),
        None if weights is None else vector("weights", weights),
        [real("tau", level) for level in (tau if is_several(tau) else [tau])],
        real("ridge", tuning.ridge),
        integer("maxit", tuning.maxit),
        real("tol", tuning.tol),
        strict,
        thread_count(n_jobs),
    )


def dimensions(name: str, u: Any) -> list[int] | None:
    return None if u is None else _counts(name, u)


def _counts(name: str, u: Any) -> list[int]:
    return [integer(name, count, 1) for count in (u if is_several(u) else [u])]


def grid(u_grid: Any) -> list[list[int]] | None:
    if u_grid is None:
        return None
    if not is_several(u_grid):
        raise TypeError(f"u_grid: expected a sequence of candidates for u, got {u_grid!r}")
    return [_counts("u_grid", u) for u in u_grid]


def make_split(nfolds: int, folds: ArrayLike | None, groups: ArrayLike | None, seed: int) -> Split:
    count = integer("nfolds", nfolds)
    return count, label_codes("folds", folds), label_codes("groups", groups), integer("seed", seed)


def make_draws(name: str, count: int, groups: ArrayLike | None, seed: int) -> Draws:
    return integer(name, count), label_codes("groups", groups), integer("seed", seed)
