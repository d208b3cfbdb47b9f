"""Where in a brain the cells lie, and the kind of file that said so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Space:
    """Where the voxels of an image lie."""

    affine: Floats
    code: int
    """NIfTI's code for the space that the affine maps to."""
    unit: str
    codes: list[int] | None = None
    """A NIfTI header's codes for its sform and its qform."""
    qform: Floats | None = None

    def check(self, other: Space | None, what: str, expected: str) -> None:
        # Headers hold single precision, so equal grids can differ by a little.
        slack = 1e-3 * np.linalg.norm(self.affine[:3, :3], axis=0).min()
        if other is not None and not np.allclose(other.affine, self.affine, 1e-6, slack):
            raise ValueError(
                f"{what} has a different affine from {expected}; resample them to one grid"
            )


@dataclass(frozen=True, eq=False)
class Origin:
    """The format of a subject's files, in which maps are written."""

    kind: str
    headers: list[str]
    """For each file, what it says of its cells: GIFTI's structure, or CIFTI's axes."""
    nesting: int = 0
    """How many of the last axes run over the files."""
    space: Space | None = None
    """Of a volume's header that holds vertices. It says nothing of where they are."""

    @property
    def has_vertices(self) -> bool:
        return self.space is not None or self.kind in ("gifti", "morph", "dense cifti", "nilearn")


@dataclass(frozen=True, eq=False)
class Part:
    """A hemisphere, or another of CIFTI's structures."""

    name: str
    cells: Indices
    """Each vertex's cell in row-major order, or -1; a row for each of a subject's maps."""
    coordinates: Floats | None
    faces: Indices | None
    """The corners of each triangle, or pairs of neighbouring voxels."""

    def sides(self) -> Indices:
        assert self.faces is not None
        first, second = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel()
        count = self.cells.shape[1]
        codes = np.unique(np.minimum(first, second) * count + np.maximum(first, second))
        sides: Indices = self.cells[:, np.column_stack(np.divmod(codes, count))].reshape(-1, 2)
        return sides[(sides >= 0).all(axis=1)]
