"""A mask, however it is held."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._common.arguments import Floats, floats
from .geometry import Geometry, Mask, described
from .subjects import has_files, is_lazy, read_subject


def masked(geometry: Geometry, mask: Any, shape: tuple[int, ...]) -> Geometry:
    if has_files(mask) or is_lazy(mask):
        mask, own, name, _ = read_subject(mask, "the mask")
        geometry.check(replace(own, keys=None), name, "X")
        if geometry.origin is None and mask.shape == shape:
            geometry = replace(geometry, origin=own.origin)
        geometry = replace(geometry, space=geometry.space or own.space)
    else:
        geometry.check(described(mask), "the mask", "X")
    is_boolean = type(mask) is np.ndarray and mask.dtype == bool
    inside = mask.copy() if is_boolean else _non_zero(floats("mask", mask))
    if geometry.space is not None and inside.shape == shape[:3]:
        # One volume serves every modality.
        inside = np.broadcast_to(inside.T, shape[::-1]).T.copy()
    if inside.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(f"mask: expected one subject's shape, {shape}, got {inside.shape}")
    return replace(geometry, mask=inside.reshape(shape))


def _non_zero(values: Floats) -> Mask:
    values = np.where(np.isnan(values), 0, values)  # as SPM writes the outside
    # A scaled image holds its ones only to the rounding of its slope.
    if (odd := values[~(np.abs(values - values.round()) < 1e-3)]).size:
        raise ValueError(
            f"mask: expected True, False or whole numbers, got {odd[0]:g}; threshold it"
        )
    inside: Mask = values.round() != 0
    return inside
