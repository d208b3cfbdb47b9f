"""Surface meshes, and which of a subject's cells is at each of their vertices."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._common.arguments import Floats
from .._common.extras import optional
from .formats import cifti_axes, is_path, naming
from .geometry import Geometry, Indices
from .places import Part

_SIDES = {"l": "left", "lh": "left", "r": "right", "rh": "right"}


class Mesh(NamedTuple):
    coordinates: Floats
    faces: Indices


def brain_parts(mesh: Any, geometry: Geometry, shape: tuple[int, ...]) -> list[Part] | None:
    meshes = {} if mesh is None else _read_all(mesh)
    cells = np.arange(math.prod(shape)).reshape(shape) if meshes or geometry.lacks_mesh else None
    if cells is not None and (origin := geometry.origin) and origin.kind == "dense cifti":
        return _structures(origin.headers[0], _by_vertex(cells, -1 - origin.nesting), meshes)
    if cells is None or not meshes:
        return None
    counts = [len(one.coordinates) for one in meshes.values()]
    if sum(counts) in shape:
        each = np.split(_by_vertex(cells, shape.index(sum(counts))), np.cumsum(counts)[:-1], axis=1)
    elif len(set(counts)) == 1 and counts[0] in shape and len(meshes) in shape:
        axis, places = _hemisphere_axis(list(meshes), geometry, shape)
        each = [_by_vertex(cells.take([at], axis), shape.index(counts[0])) for at in places]
    else:
        found = " and ".join(map(str, counts))
        raise ValueError(
            f"mesh: expected a vertex for each cell along an axis of shape {shape}, got {found}"
        )
    return [Part(name, own, *meshes[name]) for name, own in zip(meshes, each, strict=True)]


def _by_vertex(cells: Indices, axis: int) -> Indices:
    return np.moveaxis(cells, axis, -1).reshape(-1, cells.shape[axis])


def _side(name: Any) -> str:
    text = str(name).casefold().removeprefix("cortex").strip("_")
    return _SIDES.get(text, text)


def _hemisphere_axis(
    names: list[str], geometry: Geometry, shape: tuple[int, ...]
) -> tuple[int, list[int]]:
    """The axis that runs over the meshes, and each one's place along it."""
    axes = [axis for axis, size in enumerate(shape) if size == len(names)]
    for axis in axes:
        labels = geometry.axis_labels(axis) or (
            geometry.origin.headers if geometry.origin and len(axes) == 1 else []
        )
        if sorted(sides := list(map(_side, labels))) == sorted(names):
            return axis, list(map(sides.index, names))
    if len(axes) > 1:
        raise ValueError(
            f"mesh: more than one axis of shape {shape} could hold the hemispheres; "
            'label them, or give each pair of files as {"left": ..., "right": ...}'
        )
    return axes[0], list(range(len(names)))


def _structures(header: str, cells: Indices, meshes: dict[str, Mesh]) -> list[Part]:
    (axis,), parts = cifti_axes(header), []
    for structure, span, model in axis.iter_structures():
        name = structure.removeprefix("CIFTI_STRUCTURE_").lower()
        if structure not in axis.nvertices:
            points = optional("nibabel.affines").apply_affine(axis.affine, model.voxel)
            parts.append(Part(name, cells[:, span], points, _touching(model.voxel)))
            continue
        own = np.full((len(cells), count := axis.nvertices[structure]), -1)
        own[:, model.vertex] = cells[:, span]
        mesh = meshes.get(_side(name), meshes.get("surface") if len(axis.nvertices) == 1 else None)
        if meshes and (mesh is None or len(mesh.coordinates) != count):
            raise ValueError(f"mesh: expected one of {count} vertices for {name}")
        parts.append(Part(_side(name), own, *(mesh or (None, None))))
    return parts


def _touching(voxels: Indices) -> Indices:
    places = np.full(voxels.max(axis=0) + 2, -1)
    places[*voxels.T] = own = np.arange(len(voxels))
    pairs = np.concatenate(
        [np.column_stack([own, places[*(voxels + step).T]]) for step in np.eye(3, dtype=int)]
    )
    return pairs[pairs[:, 1] >= 0]


def _read_all(mesh: Any) -> dict[str, Mesh]:
    mesh = getattr(mesh, "parts", mesh)
    if isinstance(mesh, Mapping):
        return {_side(name): _read(one) for name, one in mesh.items()}
    # A pair is two meshes, unless it is one's coordinates and faces.
    if isinstance(mesh, list | tuple) and len(mesh) == 2 and not isinstance(mesh[0], np.ndarray):
        return {"left": _read(mesh[0]), "right": _read(mesh[1])}
    return {"surface": _read(mesh)}


def _read(mesh: Any) -> Mesh:
    if is_path(mesh):
        nibabel, path = optional("nibabel"), Path(mesh).expanduser()
        with naming(str(mesh)):
            mesh = (
                nibabel.load(path)
                if ".gii" in path.suffixes
                else nibabel.freesurfer.read_geometry(path)
            )
    if hasattr(mesh, "agg_data"):
        mesh = mesh.agg_data(("pointset", "triangle"))
    elif hasattr(mesh, "faces"):
        mesh = mesh.coordinates, mesh.faces
    arrays = list(map(np.asarray, mesh)) if isinstance(mesh, list | tuple) else []
    if [one.shape[1:] for one in arrays] != [(3,), (3,)] or not np.isin(
        arrays[1], np.arange(len(arrays[0]))
    ).all():
        raise ValueError(
            "mesh: expected a surface file, or coordinates and triangles; or a left and a right"
        )
    return Mesh(arrays[0].astype(np.float64), arrays[1].astype(np.intp))
