"""Charts of curves, criteria and calibration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._common.arguments import Floats
from .._common.extras import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_MOST_LABELS = 10


def axes_or_new(ax: Axes | None) -> Axes:
    axes: Axes = (
        optional("matplotlib.pyplot").subplots(layout="constrained")[1] if ax is None else ax
    )
    return axes


def literal(text: str) -> str:
    """Users' text as it is: Matplotlib reads $...$ as mathematics."""
    return text.replace("$", r"\$")


def uniformity(table: DataFrame, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    level, observed, error = (
        np.append(0.0, table[name]) for name in ("level", "observed", "std_error")
    )
    lower, upper = (np.clip(observed + side * 1.96 * error, 0, 1) for side in (-1, 1))
    ax.fill_between(level, lower, upper, step="post", alpha=0.25, linewidth=0, label="95% band")
    ax.step(level, observed, where="post", label="Kaplan-Meier")
    # The line through the table's expected values, from where it leaves 0.
    first, expected = table["level"].iloc[0], table["expected"].iloc[0]
    origin = (first - expected) / (1 - expected) if expected < 1 else 0
    ax.plot([origin, 1], [0, 1], "--", color="0.3", linewidth=1, label="Correct model")
    ax.set(xlabel="Fitted level F(y | x)", ylabel="Fraction of responses at or below it")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.legend(loc="upper left")
    return ax


def survival(
    times: Floats,
    curves: Floats,
    lower: Floats | None,
    upper: Floats | None,
    labels: list[str],
    ax: Axes | None,
) -> Axes:
    ax, order, lines = axes_or_new(ax), np.argsort(times), []
    for index, curve in enumerate(curves):
        lines += ax.plot(times[order], curve[order])
        if lower is not None and upper is not None:
            limits = lower[index, order], upper[index, order]
            ax.fill_between(
                times[order], *limits, color=lines[-1].get_color(), alpha=0.2, linewidth=0
            )
    ax.set(xlabel="Time", ylabel="Survival", xlim=(0, None), ylim=(0, 1.02))
    if len(labels) <= _MOST_LABELS:
        ax.legend(lines, map(literal, labels), loc="best")
    return ax


def criterion(
    points: list[tuple[int, float, bool]], chosen: int, name: str, ax: Axes | None
) -> Axes:
    """`points` holds each k, its criterion, and whether its fit is on the boundary."""
    ax = axes_or_new(ax)
    ks, values, boundary = (np.array(series) for series in zip(*points, strict=True))
    (line,) = ax.plot(ks, values, "o-")
    if boundary.any():
        ax.plot(
            ks[boundary],
            values[boundary],
            "o",
            color=line.get_color(),
            markerfacecolor="white",
            label="On the boundary",
        )
    ax.axvline(chosen, linestyle="--", color="0.3", linewidth=1, label=f"k = {chosen}")
    ax.set(xlabel="Components k", ylabel=name if name.isupper() else f"-2 log L with {name}")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend()
    return ax


def tuning(names: list[str], losses: Floats, chosen: int, label: str, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.plot(np.where(np.isfinite(losses), losses, np.nan), "o-")
    ax.axvline(chosen, linestyle="--", color="0.3", linewidth=1, label=f"Chosen: {names[chosen]}")
    ax.set_xticks(range(len(names)), names, rotation=45 * (sum(map(len, names)) > 50))
    ax.set(xlabel=label, ylabel="Held-out check loss (a tuning score)")
    ax.legend()
    return ax


def calibration(taus: list[float], below: Floats, by_fold: Floats, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], "--", color="0.3", linewidth=1, label="Calibrated")
    ax.plot(np.tile(taus, len(by_fold)), by_fold.ravel(), ".", color="0.6", label="Each fold")
    ax.plot(taus, below, "o", label="All subjects")
    ax.set(xlabel="Quantile level", ylabel="Fraction of held-out outcomes below the prediction")
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02), aspect="equal")
    ax.legend(loc="upper left")
    return ax


def bands(y: Floats, quantiles: Floats, ax: Axes | None) -> Axes:
    ax, order = axes_or_new(ax), np.argsort(quantiles.sum(axis=1))
    places = np.arange(len(y))
    ax.vlines(places, *quantiles[order].T, alpha=0.35, label="Held-out interval")
    ax.plot(places, y[order], ".", color="0.2", markersize=3, label="Outcome")
    ax.set(xlabel="Subjects, in order of their predictions", ylabel="Outcome")
    ax.legend(loc="upper left")
    return ax


def coefficient_paths(
    taus: list[float], names: list[str], coef: Floats, limits: Floats, axes: Sequence[Axes] | None
) -> list[Axes]:
    """A panel for each name, from its row of `coef` and of (lower, upper) `limits`."""
    if axes is None:
        across = min(len(names), 3)
        down = -(-len(names) // across)
        figure = optional("matplotlib.pyplot").figure(
            figsize=(3.4 * across, 2.8 * down), layout="constrained"
        )
        axes = [figure.add_subplot(down, across, at + 1) for at in range(len(names))]
    panels: list[Axes] = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != len(names):
        raise ValueError(f"ax: expected {len(names)} axes, one for each term, got {len(panels)}")
    order = np.argsort(taus)
    levels = np.array(taus)[order]
    for ax, name, values, band in zip(panels, names, coef[:, order], limits[:, order], strict=True):
        ax.plot(levels, values, "o-", markersize=3)
        ax.fill_between(
            levels, band[:, 0], band[:, 1], alpha=0.25, linewidth=3 * (len(taus) == 1), color="C0"
        )
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set(title=literal(name), xlabel="Quantile level", xlim=(0, 1))
    return panels
