"""The arguments that every PQTR function takes, as the core reads them."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from ._arguments import Floats, integer, is_several, label_codes, real, thread_count, vector
from ._covariates import Covariates, training_covariates
from ._scans import Scans, training_scans

Dimensions = int | Iterable[int]
Ties = Literal["share", "strict"]
Split = tuple[int, list[int] | None, list[int] | None, int]
Watcher = Callable[[int, int], None]


class Problem(NamedTuple):
    x: Scans
    y: Floats
    covariates: Covariates
    z: Floats
    taus: list[float]
    ridge: float
    maxit: int
    tol: float
    strict: bool
    n_jobs: int | None
    watcher: Watcher | None = None


def make_problem(
    X: Any,
    y: ArrayLike,
    tau: Any,
    Z: Any,
    subject_axis: int | None,
    n_jobs: int | None,
    ties: Ties = "share",
    ridge: float = 1e-8,
    maxit: int = 200,
    tol: float = 1e-8,
) -> Problem:
    if ties not in ("share", "strict"):
        raise ValueError(f'ties: expected "share" or "strict", got {ties!r}')
    outcomes = vector("y", y)
    scans = training_scans(X, subject_axis, len(outcomes))
    return Problem(
        scans,
        outcomes,
        *training_covariates(Z, len(scans.data)),
        [real("tau", level) for level in (tau if is_several(tau) else [tau])],
        real("ridge", ridge),
        integer("maxit", maxit),
        real("tol", tol),
        ties == "strict",
        thread_count(n_jobs),
    )


def dimensions(name: str, u: Any) -> list[int]:
    return [integer(name, count, 1) for count in (u if is_several(u) else [u])]


def make_split(nfolds: int, folds: ArrayLike | None, groups: ArrayLike | None, seed: int) -> Split:
    count = integer("nfolds", nfolds)
    return count, label_codes("folds", folds), label_codes("groups", groups), integer("seed", seed)
