"""Maps on anatomical slices and on surfaces, drawn by nilearn."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .._common.arguments import Floats
from .._common.extras import optional
from .._sources.geometry import Geometry
from .._sources.places import Part, Space
from .._sources.writers import nifti

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SLICES = 6
_MNI = 4
FAINT = 0.15
"""Values below this share of the scale let the anatomy show."""


def surfaces(geometry: Geometry) -> list[Part]:
    return [
        one for one in geometry.parts or () if one.faces is not None and one.faces.shape[1] == 3
    ]


def anatomy(geometry: Geometry, space: Space, background: Any, mean: Floats | None) -> Any:
    if background is not None:
        return background
    if space.code == _MNI:
        return optional("nilearn.datasets").load_mni152_template(resolution=2)
    # Lesions or contrasts have no anatomy in their mean, so the mask's outline goes with it.
    layers = [
        one / one.max()
        for one in (geometry.mask, mean)
        if one is not None and one.min() >= 0 < one.max()
    ]
    image = np.sum(layers, axis=0)
    return nifti(image, space) if np.ptp(image) > 0 else None


def slices(
    maps: Floats,
    space: Space,
    background: Any,
    panels: list[Axes],
    scale: dict[str, Any],
    faint: float,
) -> None:
    """The same axial slices of each map, with the subject's left on the left."""
    plotting, maps = optional("nilearn.plotting"), np.nan_to_num(maps)
    cuts = _heights(np.abs(maps).max(axis=0), space)
    across = min(len(cuts), SLICES // 2)
    down = math.ceil(len(cuts) / across)
    for values, ax in zip(maps, panels, strict=True):
        corners = ((at % across / across, 1 - (1 + at // across) / down) for at in range(len(cuts)))
        insets = [ax.inset_axes((*corner, 1 / across, 1 / down)) for corner in corners]
        with warnings.catch_warnings():
            # A map with nothing significant is a result like any other.
            warnings.filterwarnings("ignore", "(?i).*(empty mask|must not exceed|all-nan)")
            display = plotting.plot_stat_map(
                nifti(values, space),
                background,
                cuts.tolist(),
                display_mode="z",
                axes=insets[0],
                threshold=faint * scale["vmax"],
                colorbar=False,
                black_bg=False,
                dim=-0.3,
                resampling_interpolation="nearest",
                **scale,
            )
        # nilearn fixes each slice's place in the figure, but the layout may still move `ax`.
        for cut, inset in zip(display.axes.values(), insets, strict=True):
            inset.set_axis_off()
            cut.ax.set(axes_locator=inset.get_axes_locator(), in_layout=False)


def _heights(sizes: Floats, space: Space) -> Floats:
    """The strongest slice in each stretch of those that hold something."""
    shown = sizes >= FAINT * np.quantile(sizes[sizes > 0], 0.99) if sizes.any() else sizes == 0
    heights = space.affine[2, :3] @ np.nonzero(shown) + space.affine[2, 3]
    stretches = np.digitize(heights, np.linspace(heights.min(), heights.max(), SLICES + 1)[1:-1])
    each = (stretches == stretch for stretch in np.unique(stretches))
    return np.array([heights[own][sizes[shown][own].argmax()] for own in each])


def on_surfaces(
    values: Floats, parts: list[Part], ax: Axes, scale: dict[str, Any], faint: float
) -> None:
    """Each hemisphere from outside and from inside. Of several measures, the strongest."""
    plotting, padded = optional("nilearn.plotting"), np.append(np.nan_to_num(values), 0)
    measure = np.max([np.abs(padded[part.cells]).max(axis=1) for part in parts], axis=0).argmax()
    for column, part in enumerate(parts):
        assert part.coordinates is not None
        side = (
            part.name
            if part.name in ("left", "right")
            else ["left", "right"][int(part.coordinates[:, 0].mean() > 0)]
        )
        for row, view in enumerate(["lateral", "medial"]):
            bounds = column / len(parts), 0.5 - row / 2, 1 / len(parts), 0.5
            inset: Any = ax.inset_axes(bounds, projection="3d")
            plotting.plot_surf(
                (part.coordinates, part.faces),
                padded[part.cells[measure]],
                _shading(part),
                side,
                view,
                axes=inset,
                threshold=faint * scale["vmax"],
                colorbar=False,
                **scale,
            )
            inset.text2D(
                0.5, 0.05, f"{side}, {view}", transform=inset.transAxes, ha="center", size="small"
            )


def _shading(part: Part) -> Floats:
    """From 0 to 1, and darker where the surface turns away from a view from the side."""
    assert part.coordinates is not None
    assert part.faces is not None
    first, second, third = part.coordinates[part.faces.T]
    normals = np.zeros_like(part.coordinates)
    np.add.at(normals, part.faces.T, np.cross(second - first, third - first))
    facing = np.abs(normals[:, 0]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
    shades: Floats = 0.9 - 0.6 * facing
    return shades
