"""A response that may be censored, and may have entered late."""

from typing import Any

import numpy as np

from .._common.arguments import check_same_index
from .._common.columns import Column, Place, read_column, subject
from .._records import Observations


def Surv(*columns: Any, **named: Any) -> Observations:
    """Survival times, as `y` or as a formula's left side: ``Surv(time, event)``.

    Late entry is ``Surv(entry, time, event)``.
    `event` is 1 or True where the time was observed, and 0 or False where it is right-censored.
    `entry` is the time that a subject had to outlive to be in the data. Each may be given by name.
    Durations are taken in days.
    """
    given = roles(columns, named)
    check_same_index(**given)
    read = {role: read_column(role, own) for role, own in given.items()}
    # A time whose status is unknown is missing itself.
    unknown = read["event"].missing
    if read["event"].levels is None:
        read["event"] = read["event"]._replace(
            values=np.where(unknown, 0.0, read["event"].values), missing=np.zeros_like(unknown)
        )
    seen = observations(read)
    y = np.where(unknown, np.nan, seen.y) if len(unknown) == len(seen.y) else seen.y
    return seen._replace(y=y, labelled=given["y"])


def roles(given: Any, named: dict[Any, Any]) -> dict[str, Any]:
    """The arguments of `Surv`, as "entry", "y" and "event". R calls them time, time2 and event."""
    names = ["entry", "time", "event"][3 - len(given) - len(named) :]
    if "time2" in named:
        named = {
            {"time": "entry", "time2": "time"}.get(name, name): own for name, own in named.items()
        }
    if len(given) + len(named) not in (2, 3) or not set(named) <= set(names):
        found = ", ".join([f"{len(given)} arguments", *named])
        raise ValueError(f"Surv: expected (time, event) or (entry, time, event), got {found}")
    every = dict(zip((name for name in names if name not in named), given, strict=True)) | named
    return {"y" if name == "time" else name: own for name, own in every.items()}


def observations(columns: dict[str, Column], place: Place = subject) -> Observations:
    values = {role: column.numbers(role, place) for role, column in columns.items()}
    if (event := values.get("event")) is not None and (
        odd := event[(event != 0) & (event != 1)]
    ).size:
        advice = (
            f"write a condition, as in Surv(time, status == {event.max():g})"
            if len(np.unique(event)) <= 5
            else "the event comes last, as in Surv(time, event)"
        )
        raise ValueError(f"event: expected 0 (censored) or 1, got {odd[0]:g}; {advice}")
    return Observations(values["y"], None if event is None else event == 1, values.get("entry"))
