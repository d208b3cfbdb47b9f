"""Figures of arrays shaped like one subject."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._common.arguments import Floats
from .._common.extras import optional
from .._sources.geometry import Geometry
from .charts import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 45
_MOST_SLICES = 12


def draw(values: Floats, geometry: Geometry, label: str, ax: Axes | None, **style: Any) -> Axes:
    """One map with its scale. NaN is left blank."""
    return side_by_side([values], geometry, label, None if ax is None else [ax], **style)[0]


def side_by_side(
    maps: Sequence[Floats],
    geometry: Geometry,
    label: str,
    axes: Sequence[Axes] | None,
    limit: float | None = None,
    signed: bool = True,
) -> list[Axes]:
    """Maps on one scale, which is symmetric about zero if they are `signed`."""
    if axes is None:
        # Many names need room.
        names = len(geometry.axis_labels(0) or ()) > 20 and maps[0].ndim == 2
        size = (5 * len(maps) + 2.5, 6.5) if names else (3.8 * len(maps) + 2, 4.4)
        pyplot = optional("matplotlib.pyplot")
        axes = pyplot.subplots(1, len(maps), figsize=size, layout="constrained", squeeze=False)[1]
    panels: list[Axes] = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != len(maps):
        raise ValueError(f"ax: expected {len(maps)} axes, one for each level, got {len(panels)}")
    stack = (
        np.stack(maps) if geometry.mask is None else np.where(geometry.mask, np.stack(maps), np.nan)
    )
    top = limit or float(np.abs(np.nan_to_num(stack)).max()) or 1.0
    if stack.ndim == 2:
        for values, ax in zip(stack, panels, strict=True):
            _vector(values, geometry, ax)
            ax.set_ylim(-1.05 * top * signed, 1.05 * top)
        panels[0].set_ylabel(label)
        return panels
    colours = optional("matplotlib").colormaps["RdBu_r" if signed else "viridis"]
    scale = {"cmap": colours.with_extremes(bad="0.8"), "vmin": -top * signed, "vmax": top}
    pictures, corners = (stack, []) if stack.ndim == 3 else _mosaics(stack, geometry)
    for picture, ax in zip(pictures, panels, strict=True):
        is_oblong = stack.ndim == 3 and max(picture.shape) > 3 * min(picture.shape)
        aspect: Any = "auto" if is_oblong else "equal"
        image = ax.imshow(picture, aspect=aspect, interpolation="nearest", **scale)
        if stack.ndim == 3:
            _label(ax.yaxis, geometry, 0, 2)
            _label(ax.xaxis, geometry, 1, 2)
            ax.tick_params(labelleft=ax is panels[0])
            continue
        ax.set(xticks=[], yticks=[])
        for row, column, name in corners:
            ax.text(column, row, literal(name), fontsize="x-small", verticalalignment="top")
    panels[0].figure.colorbar(image, ax=panels, label=label, shrink=0.85)
    return panels


def _vector(values: Floats, geometry: Geometry, ax: Axes) -> None:
    places = np.arange(len(values))
    if len(values) <= _MOST_TICKS:
        ax.bar(places, values, color=["tab:red" if value > 0 else "tab:blue" for value in values])
    else:
        # A lone value among blanks draws no line.
        ax.plot(places, values, marker="." if np.isnan(values).any() else "")
    ax.axhline(0, color="0.3", linewidth=0.8)
    _label(ax.xaxis, geometry, 0, 1)


def _label(axis: Any, geometry: Geometry, index: int, order: int) -> None:
    if geometry.names:
        axis.set_label_text(literal(str(geometry.axis_names(order)[index])))
    labels = geometry.axis_labels(index)
    if labels is None or labels == list(range(len(labels))):
        axis.set_major_locator(optional("matplotlib.ticker").MaxNLocator("auto", integer=True))
        return
    is_scale = all(isinstance(label, int | float) for label in labels)
    step = math.ceil(len(labels) / (8 if is_scale else _MOST_TICKS))
    texts = [f"{one:g}" if isinstance(one, float) else literal(str(one)) for one in labels[::step]]
    size = "medium" if len(texts) <= 12 else "xx-small"
    turn = 90 * (axis.axis_name == "x" and not is_scale)
    axis.set_ticks(range(0, len(labels), step), texts, fontsize=size, rotation=turn)


def _mosaics(stack: Floats, geometry: Geometry) -> tuple[Floats, list[tuple[int, int, str]]]:
    """The same slices of each volume in a grid, and each slice's corner and name.

    An image is shown in axial slices, with the subject's left on the left. Of a long axis, each
    stretch gives its strongest slice, so that no peak is missed.
    """
    if geometry.space is not None and stack.ndim == 4:
        tools, affine = optional("nibabel.orientations"), geometry.space.affine
        turn = tools.io_orientation(affine)
        affine = affine @ tools.inv_ornt_aff(turn, stack.shape[1:])
        stack = np.stack([np.rot90(tools.apply_orientation(volume, turn)) for volume in stack])
        middle = (stack.shape[2] - 1) / 2, (stack.shape[1] - 1) / 2
        names = [f"z = {affine[2] @ [*middle, k, 1]:.3g}" for k in range(stack.shape[3])]
    else:
        each = [
            geometry.axis_labels(k) or range(stack.shape[k + 1]) for k in range(2, stack.ndim - 1)
        ]
        cells = np.ndindex(stack.shape[3:])
        names = [", ".join(str(own[k]) for own, k in zip(each, at, strict=True)) for at in cells]
    if stack.ndim == 4 and 1 in stack.shape[1:3] and stack.shape[3] > 1:
        # One slice, across the usual ones.
        stack, names = np.moveaxis(stack, stack.shape.index(1, 1), 3), [""]
    count, height, width = stack.shape[:3]
    stack = stack.reshape(count, height, width, -1)
    strength = np.abs(np.nan_to_num(stack)).max(axis=(0, 1, 2))
    stretches = np.array_split(np.arange(len(names)), min(len(names), _MOST_SLICES))
    across = min(len(stretches), math.ceil(math.sqrt(len(stretches) * height / width)))
    down, corners = math.ceil(len(stretches) / across), []
    pictures = np.full((count, down * (height + 1) - 1, across * (width + 1) - 1), np.nan)
    for place, stretch in enumerate(stretches):
        chosen = stretch[strength[stretch].argmax()]
        row, column = place // across * (height + 1), place % across * (width + 1)
        pictures[:, row : row + height, column : column + width] = stack[..., chosen]
        corners.append((row, column, names[chosen]))
    return pictures, corners
