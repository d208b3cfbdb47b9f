"""Subjects and cells that are missing: leaving them out, filling them in, or listing them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import _core
from .._common.arguments import Floats
from .._common.errors import InputError
from .._records import Problem
from .._sources.geometry import Mask
from .._sources.scans import Scans
from .cautions import subject_list

Missing = Literal["error", "allow"]

_OPTION = 'missing="allow"'


def complete_subjects(gaps: dict[str, Mask], count: int, is_allowed: bool) -> list[int] | None:
    """Those who lack nothing, or None for everyone. `gaps` says who lacks each argument."""
    gaps = {name: own for name, own in gaps.items() if own.any()}
    if not gaps:
        return None
    if not is_allowed:
        each = (
            f"{name} is missing for {subject_list(np.flatnonzero(own).tolist())}"
            for name, own in gaps.items()
        )
        name, first = next(iter(gaps.items()))
        raise InputError(
            f"{'; '.join(each)}. To leave such subjects out, pass {_OPTION}",
            kind="non_finite",
            argument=name.split()[0],
            subject=int(first.argmax()),
        )
    for name, own in gaps.items():
        if len(own) != count:
            raise ValueError(
                f"{name}: expected an entry for each of {count} subjects, got {len(own)}"
            )
    if not (kept := np.flatnonzero(~np.any(list(gaps.values()), axis=0)).tolist()):
        raise ValueError(f"every subject lacks one of {', '.join(gaps)}")
    return kept


def fill_cells(scans: Scans, weights: Floats | None, n_jobs: int | None) -> None:
    """A cell that no subject has goes outside the mask."""
    means, counts = _core.gaps(scans, weights, n_jobs)
    if (unseen := np.isnan(means)).all():
        raise ValueError("X: expected some values, but every cell is missing")
    mask = scans.mask
    if unseen.any():
        mask = ~unseen if mask is None else mask & ~unseen
    scans.geometry = replace(scans.geometry, mask=mask, fill=means)
    scans.fill = means if any(counts) else None


@contextmanager
def listing_missing_cells(problem: Problem) -> Iterator[None]:
    """The core stops at the first cell that is not finite."""
    try:
        yield
    except InputError as error:
        if (error.kind, error.argument) == ("non_finite", "X") and any(
            counts := _core.gaps(problem.x, None, problem.n_jobs)[1]
        ):
            who = subject_list(np.flatnonzero(counts).tolist())
            error.args = (
                f"{error}. Missing cells: {sum(counts):,}, in {who}. "
                f"To fill each with its mean, pass {_OPTION}",
            )
        raise
