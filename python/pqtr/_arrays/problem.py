"""The arguments that every function on arrays takes, as the core reads them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._common.arguments import (
    check_same_index,
    choice,
    integer,
    is_several,
    label_codes,
    real,
    thread_count,
    vector,
)
from .._common.columns import Column, read_column
from .._common.covariates import Covariates, read_covariates, training_covariates
from .._records import Draws, Observations, Problem, Split
from .._sources.geometry import Geometry, Mask
from .._sources.scans import Arrays, training_scans
from .._sources.subjects import absent_files
from .missing import complete_subjects, fill_cells


class Study(NamedTuple):
    """A problem for the core, and what turns its answers back into the user's terms."""

    problem: Problem
    covariates: Covariates
    geometry: Geometry
    folds: list[int] | None
    groups: list[int] | None

    def names(self, covariates: Iterable[int]) -> list[str]:
        return [self.covariates.names[index] for index in covariates]

    def split(self, nfolds: int, seed: int) -> Split:
        return Split(integer("nfolds", nfolds), self.folds, self.groups, integer("seed", seed))

    def draws(self, name: str, number: int, seed: int) -> Draws:
        return Draws(integer(name, number), self.groups, integer("seed", seed))


def make_study(
    arrays: Arrays,
    y: ArrayLike | Observations,
    Z: Any,
    n_jobs: int | None,
    weights: ArrayLike | None = None,
    **paired: Any,
) -> Study:
    """`paired` holds any other arguments that have an entry for each subject."""
    is_allowed = choice("missing", arrays.missing, {"error": False, "allow": True})
    seen, threads = (
        y if isinstance(y, Observations) else Observations(vector("y", y)),
        thread_count(n_jobs),
    )
    (columns, named), count = read_covariates(Z), len(seen.y)
    if is_allowed:
        columns = {name: own.with_bids_gaps() for name, own in columns.items()}
    kept = complete_subjects(_gaps(arrays.X, seen, columns, paired, is_allowed), count, is_allowed)
    scans = training_scans(arrays, count, kept, threads)
    check_same_index(
        X=arrays.X if scans.subjects is None else scans.subjects,
        y=y if seen.labelled is None else seen.labelled,
        Z=Z,
        weights=weights,
        **paired,
    )
    rows: list[Any] = [
        seen.y,
        seen.event,
        seen.entry,
        None if weights is None else vector("weights", weights),
    ]
    if kept is not None:
        sized = zip(["y", "event", "entry", "weights"], rows, strict=True)
        rows = [_kept(name, values, kept, count) for name, values in sized]
        paired = {name: _kept(name, values, kept, count) for name, values in paired.items()}
        columns = {
            name: own.rows(_kept("Z", np.arange(len(own.missing)), kept, count))
            for name, own in columns.items()
        }
        scans.geometry = replace(scans.geometry, left_out=sorted(set(range(count)) - set(kept)))
    outcomes, event, entry, masses = rows
    covariates, z = training_covariates(columns, named, scans.size)
    if is_allowed:
        fill_cells(scans, masses, threads)
    neighbours = scans.geometry.neighbours(len(scans.shape))
    problem = Problem(scans, outcomes, z, masses, threads, event, entry, neighbours)
    folds, groups = (label_codes(name, paired.get(name)) for name in ("folds", "groups"))
    return Study(problem, covariates, scans.geometry, folds, groups)


def _gaps(
    X: Any, seen: Observations, columns: dict[Any, Column], paired: dict[str, Any], is_allowed: bool
) -> dict[str, Mask]:
    gaps = {
        "y": np.isnan(seen.y),
        **{f"Z column {name!r}": own.missing for name, own in columns.items()},
    }
    if seen.entry is not None:
        gaps["entry"] = np.isnan(seen.entry)
    if is_allowed or any(own.any() for own in gaps.values()):
        given = {name: own for name, own in paired.items() if is_several(own)}
        gaps |= {name: read_column(name, own).missing for name, own in given.items()}
    if absent := absent_files(X):
        gaps["X"] = np.array(absent)
    return gaps


def _kept(name: str, values: Any, kept: list[int], count: int) -> Any:
    if not is_several(values):
        return values
    if len(values) != count:
        raise ValueError(
            f"{name}: expected an entry for each of {count} subjects, got {len(values)}"
        )
    return (
        values[kept] if isinstance(values, np.ndarray) else [*map(list(values).__getitem__, kept)]
    )


def quantile_levels(tau: Any) -> list[float]:
    return [real("tau", level) for level in (tau if is_several(tau) else [tau])]
