"""Warnings about faults of the data that a fit noticed."""

import warnings
from collections.abc import Sequence

import numpy as np

from .._common.arguments import Floats
from .._common.report import FitWarning

Cautions = list[tuple[str, list[int]]]

TIED = (
    "many outcomes are tied at the quantile, so it is the same for every array and coef is zero. "
    "That says nothing of whether the arrays matter: pqtr_distribution fits such outcomes"
)
_MOST_NAMED = 10


def subject_list(subjects: Sequence[int]) -> str:
    named = ", ".join(map(str, subjects[:_MOST_NAMED]))
    more = f" and {len(subjects) - _MOST_NAMED} more" * (len(subjects) > _MOST_NAMED)
    return f"subject{'s' * (len(subjects) > 1)} {named}{more}"


def _among_all(subjects: Sequence[int], left_out: list[int] | None) -> list[int]:
    """Their places among the subjects that were given."""
    absent = left_out or []
    places: list[int] = np.delete(
        np.arange(max([*subjects, *absent], default=0) + len(absent) + 1), absent
    )[list(subjects)].tolist()
    return places


def _distrusted(trust: Floats | None, left_out: list[int] | None) -> list[int]:
    return [] if trust is None else _among_all(np.flatnonzero(trust < 0.5).tolist(), left_out)


def subject_notes(trust: Floats | None, left_out: list[int] | None) -> list[str]:
    notes = {
        "Far from the others, and given little weight": _distrusted(trust, left_out),
        f"Left out for missing values ({len(left_out or ())})": left_out,
    }
    return [f"{title}: {subject_list(subjects)}." for title, subjects in notes.items() if subjects]


def warn_of_wild(trust: Floats | None, left_out: list[int] | None, stacklevel: int) -> None:
    if subjects := _distrusted(trust, left_out):
        warnings.warn(wild(subjects, True), FitWarning, stacklevel=stacklevel + 1)


def wild(subjects: Sequence[int], is_resisted: bool) -> str:
    effect = (
        "Such subjects get little weight (see the result's trust)"
        if is_resisted
        else "One such subject can take over this fit; pqtr_refined resists them"
    )
    return (
        f"X is far from the other subjects' arrays for {subject_list(subjects)} (from 0): "
        f"check for a wrong scale or a corrupt cell. {effect}"
    )


def warn_of(
    cautions: Sequence[Cautions], is_resisted: bool, left_out: list[int] | None, stacklevel: int
) -> None:
    """Warns once of each kind of fault among the fits to several levels."""
    found: dict[str, set[int]] = {}
    for kind, places in (caution for own in cautions for caution in own):
        found.setdefault(kind, set()).update(places)
    for kind, about in found.items():
        if kind == "wild subjects":
            message = wild(_among_all(sorted(about), left_out), is_resisted)
        elif kind == "mixed units":
            message = (
                f"the cells along axis {min(about)} of X seem to be in different units, and this "
                "fit can miss those that vary least. Standardise them, or use pqtr_refined"
            )
        elif kind == "unconverged":
            message = "the likelihood did not reach its maximum; look for wild outcomes"
        else:
            message = TIED
        warnings.warn(message, FitWarning, stacklevel=stacklevel + 1)
