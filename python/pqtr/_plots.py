"""Figures. Matplotlib is loaded only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._arguments import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_MOST_LABELS = 10


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        message = "plots need Matplotlib, from pqtr's extra `plot`: pip install matplotlib"
        raise ImportError(message) from error
    return pyplot.subplots(layout="constrained")[1]


def _literal(text: str) -> str:
    """Users' text as it is: Matplotlib reads $...$ as mathematics."""
    return text.replace("$", r"\$")


def uniformity(table: DataFrame, ax: Axes | None) -> Axes:
    ax = _axes(ax)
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
    ax.set(xlabel="Fitted level F(y | x)", ylabel="Share of responses at or below it")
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
    ax, order, lines = _axes(ax), np.argsort(times), []
    for index, curve in enumerate(curves):
        lines += ax.plot(times[order], curve[order])
        if lower is not None and upper is not None:
            limits = lower[index, order], upper[index, order]
            ax.fill_between(
                times[order], *limits, color=lines[-1].get_color(), alpha=0.2, linewidth=0
            )
    ax.set(xlabel="Time", ylabel="Survival", xlim=(0, None), ylim=(0, 1.02))
    if len(labels) <= _MOST_LABELS:
        ax.legend(lines, map(_literal, labels), loc="upper right")
    return ax


def criterion(
    points: list[tuple[int, float, bool]], chosen: int, name: str, ax: Axes | None
) -> Axes:
    """`points` holds each k, its criterion, and whether its fit is on the boundary."""
    ax = _axes(ax)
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
