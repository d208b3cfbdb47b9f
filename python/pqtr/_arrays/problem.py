"""The arguments that every function on arrays takes, as the core reads them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from .._common.arguments import (
    check_same_index,
    integer,
    is_several,
    label_codes,
    real,
    thread_count,
    vector,
)
from .._common.covariates import Covariates, training_covariates
from .._records import Draws, Observations, Problem, Split
from .._sources.geometry import Geometry
from .._sources.scans import SubjectAxis, training_scans


class Arrays(NamedTuple):
    """`X`, and the arguments that say how to read it."""

    X: Any
    subject_axis: SubjectAxis
    mask: Any
    labels: Any


class Study(NamedTuple):
    """A problem for the core, and what turns its answers back into the user's terms."""

    problem: Problem
    covariates: Covariates
    geometry: Geometry

    def names(self, covariates: Iterable[int]) -> list[str]:
        return [self.covariates.names[index] for index in covariates]


def make_study(
    arrays: Arrays,
    y: ArrayLike | Observations,
    Z: Any,
    n_jobs: int | None,
    weights: ArrayLike | None = None,
    **paired: Any,
) -> Study:
    """`paired` holds any other arguments that have an entry for each subject."""
    X, subject_axis, mask, labels = arrays
    seen = y if isinstance(y, Observations) else Observations(vector("y", y))
    scans = training_scans(X, subject_axis, len(seen.y), mask, labels)
    check_same_index(
        X=X if scans.subjects is None else scans.subjects,
        y=y if seen.labelled is None else seen.labelled,
        Z=Z,
        weights=weights,
        **paired,
    )
    covariates, z = training_covariates(Z, scans.size)
    weights = None if weights is None else vector("weights", weights)
    neighbours, threads = scans.geometry.neighbours(len(scans.shape)), thread_count(n_jobs)
    problem = Problem(scans, seen.y, z, weights, threads, seen.event, seen.entry, neighbours)
    return Study(problem, covariates, scans.geometry)


def quantile_levels(tau: Any) -> list[float]:
    return [real("tau", level) for level in (tau if is_several(tau) else [tau])]


def make_split(nfolds: int, folds: ArrayLike | None, groups: ArrayLike | None, seed: int) -> Split:
    return Split(
        integer("nfolds", nfolds),
        label_codes("folds", folds),
        label_codes("groups", groups),
        integer("seed", seed),
    )


def make_draws(name: str, number: int, groups: ArrayLike | None, seed: int) -> Draws:
    return Draws(integer(name, number), label_codes("groups", groups), integer("seed", seed))
