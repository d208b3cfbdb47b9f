"""Charts of a distribution model: centiles, calibration and survival."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats
from .._common.extras import optional
from .._records import Observations
from . import charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Events = NDArray[np.bool_] | None


def pair(axes: Sequence[Axes] | None) -> list[Axes]:
    if axes is None:
        pyplot = optional("matplotlib.pyplot")
        axes = pyplot.subplots(1, 2, figsize=(11, 4.4), layout="constrained")[1]
    panels: list[Axes] = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != 2:
        raise ValueError(f"ax: expected 2 axes, for the location and the spread, got {len(panels)}")
    return panels


def _diagonal(ax: Axes | None) -> Axes:
    ax = charts.axes_or_new(ax)
    ax.plot([0, 1], [0, 1], "--", color="0.3", linewidth=1, label="Calibrated")
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def centile_calibration(centiles: Floats, ax: Axes | None) -> Axes:
    ax, count = _diagonal(ax), len(centiles)
    ax.step(np.sort(centiles), np.arange(1, count + 1) / count, where="post", label="Subjects")
    ax.set(xlabel="Quantile level", ylabel="Fraction of outcomes below the held-out quantile")
    ax.legend(loc="upper left")
    return ax


def _outliving(y: Floats, event: NDArray[np.bool_], entry: Floats, cut: float) -> float:
    """Kaplan and Meier's estimate, which without censoring is the share above `cut`."""
    times, deaths = np.unique(y[event & (y <= cut)], return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), times) - np.searchsorted(np.sort(y), times)
    return float(np.prod(1 - deaths / at_risk))


def risk_calibration(
    chances: Floats, seen: Observations, cut: float, name: Any, ax: Axes | None
) -> Axes:
    ax, y = _diagonal(ax), seen.y
    event = np.ones(len(y), bool) if seen.event is None else seen.event
    entry = np.zeros(len(y)) if seen.entry is None else seen.entry
    entry = np.where(entry > 0, entry, -np.inf)
    groups = np.array_split(np.argsort(chances), np.clip(len(y) // 30, 2, 10))
    points = [(chances[k].mean(), _outliving(y[k], event[k], entry[k], cut)) for k in groups]
    ax.plot(*np.transpose(points), "o-", label="Groups of subjects")
    above = charts.literal(f"{name:.3g}" if isinstance(name, float) else str(name))
    ax.set(xlabel=f"Held-out probability of an outcome above {above}", ylabel="Observed")
    ax.legend(loc="upper left")
    return ax


def trend(locations: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """A grid over the locations, and the typical spread along it."""
    grid = np.linspace(locations.min(), locations.max(), 200)
    width = 0.15 * np.ptp(grid) or 1.0
    weights = np.exp(-0.5 * ((grid[:, None] - locations) / width) ** 2)
    return grid, np.exp(weights @ np.log(spreads) / weights.sum(axis=1))


def centile_chart(
    locations: Floats,
    y: Floats,
    event: Events,
    grid: Floats,
    curves: Floats,
    taus: list[float],
    ax: Axes | None,
) -> Axes:
    ax, seen = charts.axes_or_new(ax), np.ones(len(y), bool) if event is None else event
    ax.plot(locations[seen], y[seen], ".", color="0.5", markersize=3)
    if not seen.all():
        ax.plot(locations[~seen], y[~seen], "^", color="0.7", markersize=3, label="Censored")
    colours = optional("matplotlib").colormaps["viridis"]
    for tau, curve in sorted(zip(taus, curves.T, strict=True), key=lambda pair: -pair[0]):
        ax.plot(grid, curve, color=colours(0.9 * tau), label=f"{100 * tau:g}%")
    ax.set(xlabel="Held-out location", ylabel="Outcome")
    ax.legend(title="Centile", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def survival(times: Floats, curves: Floats, locations: Floats | None, ax: Axes | None) -> Axes:
    """A curve for each subject, or given their `locations` the mean of each third."""
    names = [f"Subject {place}" for place in range(len(curves))]
    if locations is not None:
        thirds = np.array_split(np.argsort(locations), 3)
        curves = np.array([curves[own].mean(axis=0) for own in thirds])
        names = [f"{risk} third by risk" for risk in ("Highest", "Middle", "Lowest")]
    return charts.survival(times, curves, None, None, names, ax)
