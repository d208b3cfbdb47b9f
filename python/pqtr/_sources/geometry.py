"""What the cells of a subject's array stand for: their labels, their place in space, and a mask."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats, is_several, same_labels
from .._records import Neighbours
from .places import Indices as Indices
from .places import Origin, Part, Space

if TYPE_CHECKING:
    from pandas import DataFrame

Mask = NDArray[np.bool_]
Labels = list[Any] | None

_DEFAULT_NAMES = {1: ["cell"], 2: ["row", "column"], 3: ["i", "j", "k"]}


@dataclass(frozen=True, eq=False)
class Geometry:
    names: list[Any] | None = None
    """Of the axes."""
    keys: list[Labels] | None = None
    """For each axis, the labels that came with the arrays. New arrays must agree with them."""
    labels: list[Labels] | None = None
    """Those that the user gave, which are shown in their place."""
    space: Space | None = None
    mask: Mask | None = None
    origin: Origin | None = None
    parts: list[Part] | None = None
    fill: Floats | None = None
    """What a missing cell takes, if any may be missing."""
    left_out: list[int] | None = None
    """The subjects that lacked an outcome or a covariate."""

    @classmethod
    def restored(cls, entries: dict[str, Any]) -> Geometry:
        space, origin, parts = (entries.pop(name) for name in ("space", "origin", "parts"))
        return cls(
            space=space and Space(**space),
            origin=origin
            and Origin(**origin | {"space": origin["space"] and Space(**origin["space"])}),
            parts=parts and [Part(**part) for part in parts],
            **entries,
        )

    def without_axis(self, axis: int) -> Geometry:
        if self.names is None and self.keys is None:
            return self
        names, keys = (None if each is None else list(each) for each in (self.names, self.keys))
        for each in filter(None, (names, keys)):
            del each[axis]
        return replace(self, names=names, keys=keys)

    def labelled(self, labels: Any, shape: tuple[int, ...]) -> Geometry:
        """`labels` has a list or None for each axis, in order or by name, or one for all."""
        if not is_several(labels):
            raise TypeError(f"labels: expected a list of labels for each axis, got {labels!r:.60}")
        names, each = self.names, list(labels)
        if isinstance(labels, Mapping):
            names = names or each
            if not set(labels) <= set(names) or len(names) != len(shape):
                expected = f"the axes {self.names}" if self.names else f"all {len(shape)} axes"
                raise ValueError(f"labels: expected keys for {expected}, got {each}")
            each = [labels.get(name) for name in names]
        if len(each) != len(shape) or not all(one is None or is_several(one) for one in each):
            each = [each] * len(shape)
        lists = [None if one is None else [_plain(label) for label in one] for one in each]
        lengths = tuple(
            size if one is None else len(one) for one, size in zip(lists, shape, strict=True)
        )
        if lengths != shape:
            raise ValueError(f"labels: expected lists of lengths {shape}, got {lengths}")
        return replace(self, names=names, labels=lists)

    def check(self, other: Geometry, what: str, expected: str) -> None:
        """Cells are paired by position, so arrays that say otherwise are refused."""
        if self.space is not None:
            self.space.check(other.space, what, expected)
        if self.origin and other.origin and self.origin.kind == other.origin.kind:
            pairs = zip(self.origin.headers, other.origin.headers, strict=False)
            if any(own and new and own != new for own, new in pairs):
                raise ValueError(
                    f"{what} has other brain structures than {expected}, or another order"
                )
        if self.keys is None or other.keys is None or len(self.keys) != len(other.keys):
            return
        if (
            self.names
            and other.names
            and self.names != other.names
            and set(self.names) == set(other.names)
        ):
            raise ValueError(f"{what} has the axes {other.names}, but {expected} has {self.names}")
        for axis, (own, new) in enumerate(zip(self.keys, other.keys, strict=True)):
            if own is None or new is None or same_labels(own, new):
                continue
            # Mere numbering conflicts only with another order of the same numbers.
            if list(range(len(own))) not in (own, new) or set(own) == set(new):
                raise ValueError(
                    f"{what} and {expected} label axis {axis} differently; put them in one order"
                )

    @property
    def lacks_mesh(self) -> bool:
        if self.parts:
            return any(part.faces is None for part in self.parts)
        return self.origin is not None and self.origin.has_vertices

    def require_mesh(self) -> None:
        if self.lacks_mesh:
            raise ValueError("clusters of vertices need their surface; pass it as mesh=")

    def neighbours(self, order: int, kind: str | None = None) -> Neighbours:
        """An image's further axes, such as time, are no part of its grid."""
        if kind == "edges":
            return Neighbours(kind)
        if self.parts and not self.lacks_mesh:
            sides = np.concatenate([part.sides() for part in self.parts])
            return Neighbours("mesh", (), sides.astype(np.uintp))
        if self.space is not None:
            return Neighbours("grid", tuple(range(min(order, 3))))
        return Neighbours(kind or "natural", tuple(range(order)))

    def axis_labels(self, axis: int) -> Labels:
        return (self.labels and self.labels[axis]) or (self.keys and self.keys[axis]) or None

    def axis_names(self, order: int) -> list[Any]:
        if not self.names and self.origin and (self.origin.nesting or self.origin.has_vertices):
            own = order - self.origin.nesting
            names = list("ijk")[:own] if self.space else ["cell"] * (own == 1)
            return [*names, *(f"axis{axis}" for axis in range(len(names), order))]
        return self.names or _DEFAULT_NAMES.get(order) or [f"axis{axis}" for axis in range(order)]

    def ranked(self, *keys: Floats, symmetric: bool) -> tuple[Indices, ...]:
        """The cells inside the mask by rising `keys`; of a symmetric matrix, one triangle."""
        shown = np.ones(keys[0].shape, bool) if self.mask is None else self.mask
        cells = np.nonzero(np.triu(shown | shown.T) if symmetric else shown)
        order = np.lexsort([key[cells] for key in reversed(keys)])
        return tuple(indices[order] for indices in cells)

    def rows(self, cells: tuple[Indices, ...], columns: dict[str, Floats], most: int) -> list[Any]:
        """A header and the first cells, for a summary."""
        cells, shape = tuple(indices[:most] for indices in cells), _shape_of(columns)
        labels = [
            [at if (own := self.axis_labels(axis)) is None else own[at] for at in indices.tolist()]
            for axis, indices in enumerate(cells)
        ]
        title, places = "cell", self._places(cells, shape)
        if self.parts:
            title, others = (
                "vertex",
                [k for k in range(len(shape)) if self._varies_over_maps(k, shape)],
            )
            labels = [places["part"], places["vertex"], *(labels[axis] for axis in others)]
        elif places and self.space is not None:
            title = "x, y, z" + f" ({self.space.unit})" * (self.space.unit != "unknown")
            labels = [[f"{at:.4g}" for at in place] for place in places.values()] + labels[3:]
        elif self.lacks_mesh:
            title, labels = (
                "vertex",
                [own for own, size in zip(labels, shape, strict=True) if size > 1],
            )
        names = [f"({', '.join(map(str, cell))})" for cell in zip(*labels, strict=True)]
        values = (own[cells].tolist() for own in columns.values())
        return [(title, *(f" {name}" for name in columns)), *zip(names, *values, strict=True)]

    def table(self, cells: tuple[Indices, ...], columns: dict[str, Floats]) -> DataFrame:
        import pandas as pd

        parts = []
        for axis, (name, indices) in enumerate(
            zip(self.axis_names(len(cells)), cells, strict=True)
        ):
            labels = self.axis_labels(axis)
            parts.append(
                pd.Series(
                    indices if labels is None else pd.Series(labels).array[indices], name=name
                )
            )
        places = self._places(cells, _shape_of(columns))
        parts += [pd.Series(values, name=name) for name, values in places.items()]
        parts += [pd.Series(values[cells], name=name) for name, values in columns.items()]
        return pd.concat(parts, axis=1)

    def _places(self, cells: tuple[Indices, ...], shape: tuple[int, ...]) -> dict[str, Any]:
        """Columns that say where the cells are in the brain."""
        if self.parts:
            size, flat = int(np.prod(shape)), np.ravel_multi_index(cells, shape)
            names, vertices = np.empty(size, object), np.zeros(size, np.intp)
            points = np.full((size, 3), np.nan)
            for part in self.parts:
                own, vertex = part.cells[part.cells >= 0], np.nonzero(part.cells >= 0)[1]
                names[own], vertices[own] = part.name, vertex
                points[own] = np.nan if part.coordinates is None else part.coordinates[vertex]
            return {
                "part": names[flat],
                "vertex": vertices[flat],
                **dict(zip("xyz", points[flat].T, strict=True)),
            }
        if self.space is None or len(cells) < 3:
            return {}
        points = self.space.affine[:3] @ np.stack([*cells[:3], np.ones(len(cells[0]))])
        return dict(zip("xyz", points, strict=True))

    def _varies_over_maps(self, axis: int, shape: tuple[int, ...]) -> bool:
        cells = (self.parts or [])[0].cells
        return bool(np.ptp(np.unravel_index(cells.max(axis=1), shape)[axis]))


PLAIN = Geometry()


def described(array: Any) -> Geometry:
    """The labels of a data frame, a series or an xarray DataArray."""
    if hasattr(array, "indexes"):
        keys = [array.indexes[dim].tolist() if dim in array.indexes else None for dim in array.dims]
        return Geometry(list(array.dims), keys)
    if hasattr(array, "axes"):
        return Geometry(None, [index.tolist() for index in array.axes])
    return Geometry(None, [None, list(array.columns)]) if hasattr(array, "columns") else PLAIN


def _shape_of(columns: dict[str, Floats]) -> tuple[int, ...]:
    return next(iter(columns.values())).shape


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.str_) else label


def is_symmetric(matrix: Floats) -> bool:
    """Up to the rounding of single precision."""
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        return False
    return bool(np.abs(matrix - matrix.T).max() <= 1e-5 * np.abs(matrix).max())


def is_triangle(mask: Mask | None) -> bool:
    """Whether a mask keeps a square matrix to one side of its diagonal."""
    if mask is None or mask.ndim != 2 or len(mask) != mask.shape[1]:
        return False
    return not (np.tril(mask, -1).any() and np.triu(mask, 1).any())


def edge_sums(matrix: Floats) -> Floats:
    """Each cell plus its mirror image, which the diagonal does not have."""
    return matrix + matrix.T - np.diag(matrix.diagonal())
