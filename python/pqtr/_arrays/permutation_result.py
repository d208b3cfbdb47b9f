"""The result of a permutation test."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, choice, probability
from .._common.report import Report, fields, table
from .._common.result import Entries, Result
from .._plots import maps
from .._sources.geometry import Geometry, Indices, is_symmetric
from .._sources.writers import to_image, to_nifti
from .cautions import subject_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Correction = Literal["cluster", "fwe", "fdr", "none"]

SCHEMES = {
    "subjects": "of all subjects",
    "within groups": "within groups, as for sites; their differences are not tested",
    "whole groups": "of whole groups' signs, as for families or visits",
}
_ATTRIBUTES = {
    "cluster": "cluster_p_values",
    "fwe": "cell_p_values",
    "fdr": "cell_q_values",
    "none": "uncorrected_p_values",
}


@dataclass(eq=False, repr=False)
class PermutationTest(Result, kind="permutation_test"):
    """A cell's p-values are for its own association, not for its entry in the coefficient array."""

    tau: float | list[float]
    """The level, or the levels that `difference_test` compared."""
    p_value: float
    """For the array as a whole."""
    correlations: Floats
    """Each cell's partial correlation with the subjects' rank scores; 0 if it does not vary."""
    cell_p_values: Floats
    """Corrected for the family-wise error."""
    cell_q_values: Floats
    """Corrected for the false discovery rate."""
    uncorrected_p_values: Floats
    cluster_p_values: Floats | None
    """Corrected for the family-wise error by threshold-free cluster enhancement, if asked for."""
    trust: Floats | None
    """The factor on each subject's weight: 1, unless its array lies far from the others."""
    permutations: int
    scheme: str
    """What was rearranged: "subjects", "within groups" or "whole groups"."""
    dropped: list[str]
    _geometry: Geometry
    _neighbours: str | None

    @property
    def left_out(self) -> list[int]:
        """The places of the subjects that ``missing="allow"`` left out. They have no rows here."""
        return self._geometry.left_out or []

    def significant(self, alpha: float = 0.05, correction: Correction = "fwe") -> Any:
        """Whether each cell passes at the level `alpha`."""
        return self._p_values(correction) <= probability("alpha", alpha)

    def clusters(self, alpha: float = 0.05, correction: Correction | None = None) -> DataFrame:
        """A row for each set of neighbouring significant cells of one sign, the strongest first.

        It has the peak's labels or coordinates, and the `size` in cells or edges. The correction
        is "cluster" if the test had ``clusters=True``, and else "fwe".
        """
        return self._geometry.table(*self._clusters(alpha, correction))

    def cluster_labels(self, alpha: float = 0.05, correction: Correction | None = None) -> Indices:
        """Each cell's row in `clusters`, from 1, or 0 if it is not significant."""
        self._geometry.require_mesh()
        chosen = self.significant(alpha, correction or self._best_correction)
        neighbours = self._geometry.neighbours(chosen.ndim, self._neighbours)
        found = _core.connected_cells(self.correlations, chosen, neighbours).astype(np.intp)
        if is_symmetric(self.correlations):
            found = np.triu(found) + np.triu(found, 1).T
        ranked = found[self._ranked()]
        labels, first = np.unique(ranked[ranked > 0], return_index=True)
        places = np.zeros(found.max() + 1, np.intp)
        places[labels[first.argsort()]] = np.arange(1, len(labels) + 1)
        return places[found]

    def table(self) -> DataFrame:
        """The cells, or each edge of symmetric matrices once, with the strongest first."""
        return self._geometry.table(self._ranked(), self._columns())

    def summary(self) -> Report:
        """The global test, the number of significant cells, and the strongest cells."""
        cells = self._ranked()
        counts = [int(self.significant(0.05, kind)[cells].sum()) for kind in ("fwe", "fdr")]
        peaks, columns = (
            self._clusters(0.05, None) if self.cluster_p_values is not None else ((), {})
        )
        return Report.of(
            self.__repr__(),
            *subject_notes(self.trust, self.left_out),
            *([table("Clusters at 5%", self._geometry.rows(peaks, columns, 10))] if peaks else []),
            table("Strongest cells", self._geometry.rows(cells, self._columns(), 10)),
            f"At 5%, {counts[0]} of {len(cells[0])} pass the family-wise correction and "
            f"{counts[1]} the false discovery rate.\nA cell is tested for its own association, "
            "not for its entry in the coefficient array.",
        )

    def plot(
        self,
        ax: Axes | None = None,
        alpha: float = 0.05,
        correction: Correction | None = None,
        *,
        networks: Any = None,
        background: Any = None,
    ) -> Axes:
        """Draws the correlations of the significant cells, and the others as zero.

        The keywords are those of `Fit.plot`.
        """
        correction = correction or self._best_correction
        values = np.where(self.significant(alpha, correction), self.correlations, 0)
        kind = {"none": "uncorrected", "cluster": "TFCE"}.get(correction, correction.upper())
        return maps.draw(
            values,
            self._geometry,
            f"Correlation, where {kind} p ≤ {alpha:g}",
            ax,
            networks=networks,
            background=background,
            faint=1e-9,
        )

    def to_nifti(self, path: Any = None, kind: str | None = None, *, affine: Any = None) -> Any:
        """The map of one of the attributes as an image. A p-value is written as -log10 p.

        By default it is `cluster_p_values`, or else `cell_p_values`.
        """
        return to_nifti(self._map(kind), self._geometry, path, affine)

    def to_image(self, path: Any = None, kind: str | None = None) -> Any:
        """As `to_nifti`, in the format of `X`."""
        return to_image({kind or "-log10 p": self._map(kind)}, self._geometry, path)

    def __repr__(self) -> str:
        question = "a difference between levels" if isinstance(self.tau, list) else "any effect"
        entries = [
            ("tau", self.tau),
            ("permutations", f"{self.permutations} ({SCHEMES[self.scheme]})"),
            ("p-value", f"{self.p_value:.3g}"),
        ]
        return fields(f"Permutation test of the array for {question}", entries)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(cells=self._geometry, neighbours=self._neighbours, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_geometry"] = Geometry.restored(entries.pop("cells"))
        fields["_neighbours"] = entries.pop("neighbours")
        return super()._restored(entries, **fields)

    @property
    def _best_correction(self) -> Correction:
        return "fwe" if self.cluster_p_values is None else "cluster"

    def _p_values(self, correction: str) -> Floats:
        found: Floats | None = getattr(self, choice("correction", correction, _ATTRIBUTES))
        if found is None:
            raise ValueError("clusters were not tested; run the test with clusters=True")
        return found

    def _map(self, kind: str | None) -> Floats:
        corrections = {"correlations": "", **{name: own for own, name in _ATTRIBUTES.items()}}
        if correction := choice("kind", kind or _ATTRIBUTES[self._best_correction], corrections):
            return np.log10(1 / self._p_values(correction))
        return self.correlations

    def _clusters(
        self, alpha: float, correction: Correction | None
    ) -> tuple[tuple[Indices, ...], dict[str, Any]]:
        labels, cells = self.cluster_labels(alpha, correction), self._ranked()
        found, first, counts = np.unique(labels[cells], return_index=True, return_counts=True)
        sizes = np.append(0, counts[found > 0])[labels]
        peaks = tuple(indices[first[found > 0]] for indices in cells)
        p_values = self._p_values(correction or self._best_correction)
        return peaks, {"size": sizes, "correlation": self.correlations, "p_value": p_values}

    def _ranked(self) -> tuple[Indices, ...]:
        symmetric = is_symmetric(self.correlations)
        return self._geometry.ranked(-np.abs(self.correlations), symmetric=symmetric)

    def _columns(self) -> dict[str, Floats]:
        return {
            "correlation": self.correlations,
            **({} if self.cluster_p_values is None else {"p_cluster": self.cluster_p_values}),
            "p_fwe": self.cell_p_values,
            "q_fdr": self.cell_q_values,
            "p_uncorrected": self.uncorrected_p_values,
        }
