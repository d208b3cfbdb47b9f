"""The networks that the nodes of a connectivity matrix belong to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._common.arguments import labels
from .geometry import Geometry, Indices


def network_codes(
    assignment: Any, geometry: Geometry, shape: tuple[int, ...]
) -> tuple[Indices, list[Any]]:
    """Each node's network from 0, and the networks' names as they first appear."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"networks need a square matrix for each subject, not shape {shape}")
    nodes = geometry.axis_labels(0)
    is_labelled = nodes and hasattr(assignment, "iloc") and assignment.index.isin(nodes).any()
    if isinstance(assignment, Mapping) or is_labelled:
        if absent := [node for node in nodes or range(shape[0]) if node not in assignment]:
            raise ValueError(
                f"assignment: expected a network for each node, but {absent[0]!r} has none"
            )
        assignment = [assignment[node] for node in nodes or range(shape[0])]
    if len(entries := labels("assignment", assignment)) != shape[0]:
        raise ValueError(
            f"assignment: expected a network for each of {shape[0]} nodes, got {len(entries)}"
        )
    names = list(dict.fromkeys(entries))
    return np.array([names.index(entry) for entry in entries]), names
