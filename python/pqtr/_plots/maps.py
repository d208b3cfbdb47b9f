"""Figures of arrays shaped like one subject."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._common.arguments import Floats
from .._common.extras import optional
from .._sources.geometry import Geometry, Indices
from .._sources.networks import network_codes
from . import brains
from .charts import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 36
_MOST_ABOVE_USUAL = 2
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
    networks: Any = None,
    background: Any = None,
    mean: Floats | None = None,
    faint: float = brains.FAINT,
) -> list[Axes]:
    """Maps on one scale, which is symmetric about zero if they are `signed`."""
    stack = (
        np.stack(maps) if geometry.mask is None else np.where(geometry.mask, np.stack(maps), np.nan)
    )
    if geometry.lacks_mesh and stack.shape[2:4] == (1, 1):
        # FreeSurfer holds vertices as a volume with two idle axes.
        stack, geometry = stack[:, :, 0, 0], geometry.without_axis(1).without_axis(1)
    division = None if networks is None else network_codes(networks, geometry, maps[0].shape)
    surfaces = brains.surfaces(geometry)
    space = geometry.space if stack.ndim == 4 and 1 not in stack.shape[1:] else None
    is_large = bool(surfaces or space or division) or (
        stack.ndim == 3 and len(geometry.axis_labels(0) or ()) > 20
    )
    panels = _panels(axes, len(maps), is_large)
    sizes = np.abs(np.nan_to_num(stack))
    top = limit or _scale_limit(sizes)
    if stack.ndim == 2 and not surfaces:
        for values, ax in zip(stack, panels, strict=True):
            _vector(values, geometry, ax)
            if sizes.max() > top:
                ax.set_yscale("symlog", linthresh=top)
            ax.set_ylim(np.array([-1.05 * signed, 1.05]) * max(top, sizes.max()))
        panels[0].set_ylabel(label)
        return panels

    colours = optional("matplotlib").colormaps["RdBu_r" if signed else "viridis"]
    scale: dict[str, Any] = {
        "cmap": colours if surfaces or space else colours.with_extremes(bad="0.8"),
        "vmin": -top * signed,
        "vmax": top,
    }
    if surfaces:
        for values, ax in zip(stack, panels, strict=True):
            brains.on_surfaces(values, surfaces, ax, scale, faint)
            ax.set_axis_off()
    elif space:
        brains.slices(
            stack, space, brains.anatomy(geometry, space, background, mean), panels, scale, faint
        )
        for ax in panels:
            ax.set_axis_off()
    elif stack.ndim == 3:
        _matrices(stack, geometry, division, panels, scale)
    else:
        pictures, corners = _mosaics(stack, geometry)
        for picture, ax in zip(pictures, panels, strict=True):
            ax.imshow(picture, interpolation="nearest", **scale)
            ax.set(xticks=[], yticks=[])
            for row, column, name in corners:
                ax.text(column, row, literal(name), fontsize="x-small", verticalalignment="top")
    norm = optional("matplotlib.colors").Normalize(scale["vmin"], top)
    extend = "neither" if sizes.max() <= top else "both" if signed else "max"
    key = optional("matplotlib.cm").ScalarMappable(norm, colours)
    panels[0].figure.colorbar(key, ax=panels, label=label, shrink=0.7, extend=extend)
    return panels


def _panels(axes: Sequence[Axes] | None, count: int, is_large: bool) -> list[Axes]:
    if axes is None:
        size = (6 * count + 2, 6) if is_large else (3.8 * count + 2, 4.4)
        pyplot = optional("matplotlib.pyplot")
        axes = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1]
    panels: list[Axes] = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != count:
        raise ValueError(f"ax: expected {count} axes, one for each level, got {len(panels)}")
    return panels


def _scale_limit(sizes: Floats) -> float:
    """The largest size, unless a cell or an edge is so extreme that it would blank the rest."""
    ordered = np.sort(sizes.max(axis=0), axis=None)[::-1]
    usual = ordered[min(max(2, len(ordered) // 2000), len(ordered) - 1)]
    return float(min(ordered[0], _MOST_ABOVE_USUAL * usual) or ordered[0] or 1)


def _matrices(
    stack: Floats,
    geometry: Geometry,
    division: tuple[Indices, list[Any]] | None,
    panels: list[Axes],
    scale: dict[str, Any],
) -> None:
    for matrix, ax in zip(stack, panels, strict=True):
        order = slice(None) if division is None else np.argsort(division[0], kind="stable")
        aspect: Any = "auto" if max(matrix.shape) > 3 * min(matrix.shape) else "equal"
        ax.imshow(matrix[order][:, order], aspect=aspect, interpolation="nearest", **scale)
        if division is None:
            _label(ax.yaxis, geometry, 0, 2)
            _label(ax.xaxis, geometry, 1, 2)
        else:
            counts, names = np.bincount(division[0]), [literal(str(name)) for name in division[1]]
            ends = np.cumsum(counts) - 0.5
            for draw_lines in (ax.hlines, ax.vlines):
                draw_lines(ends[:-1], -0.5, ends[-1], colors="0.2", linewidth=0.7)
            ax.set_xticks(ends - counts / 2, names, rotation=45, ha="right", rotation_mode="anchor")
            ax.set_yticks(ends - counts / 2, names)
        ax.tick_params(labelleft=ax is panels[0])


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
    size = "medium" if len(texts) <= 12 else "x-small"
    turn = 90 * (axis.axis_name == "x" and not is_scale)
    axis.set_ticks(range(0, len(labels), step), texts, fontsize=size, rotation=turn)


def _mosaics(stack: Floats, geometry: Geometry) -> tuple[Floats, list[tuple[int, int, str]]]:
    """The same slices of each volume in a grid, and each slice's corner and name.

    This is for arrays with no space, and for images with further axes, whose slices are turned to
    be axial with the subject's left on the left. Of a long axis, each stretch gives its strongest
    slice, so that no peak is missed.
    """
    if geometry.space is not None and stack.ndim > 4:
        tools = optional("nibabel.orientations")
        turn = tools.io_orientation(geometry.space.affine)
        stack = np.stack([np.rot90(tools.apply_orientation(volume, turn)) for volume in stack])
    each = [geometry.axis_labels(k) or range(stack.shape[k + 1]) for k in range(2, stack.ndim - 1)]
    cells = np.ndindex(stack.shape[3:])
    names = [", ".join(str(own[k]) for own, k in zip(each, at, strict=True)) for at in cells]
    if stack.ndim == 4 and 1 in stack.shape[1:3] and stack.shape[3] > 1:
        # One slice, across the usual ones.
        stack, names = np.moveaxis(stack, stack.shape.index(1, 1), 3), [""]
    count, height, width = stack.shape[:3]
    stack = stack.reshape(count, height, width, -1)
    strength = np.abs(np.nan_to_num(stack)).max(axis=(0, 1, 2))
    filled = np.flatnonzero(strength > 0 if strength.any() else strength == 0)
    stretches = np.array_split(filled, min(len(filled), _MOST_SLICES))
    across = min(len(stretches), math.ceil(math.sqrt(len(stretches) * height / width)))
    down, corners = math.ceil(len(stretches) / across), []
    pictures = np.full((count, down * (height + 1) - 1, across * (width + 1) - 1), np.nan)
    for place, stretch in enumerate(stretches):
        chosen = stretch[strength[stretch].argmax()]
        row, column = place // across * (height + 1), place % across * (width + 1)
        pictures[:, row : row + height, column : column + width] = stack[..., chosen]
        corners.append((row, column, names[chosen]))
    return pictures, corners
