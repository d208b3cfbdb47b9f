"""Permutation tests of whether the arrays matter, and where."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, choice, is_several, probability
from .._common.report import Report, fields, table, warn_about
from .._common.result import Entries, Result
from .._plots import maps
from .._records import Draws
from .._sources.geometry import Geometry, Indices, is_symmetric
from .._sources.images import to_nifti
from .._sources.scans import SubjectAxis
from .problem import Arrays, Study, make_draws, make_study, quantile_levels
from .progress import watched

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Correction = Literal["fwe", "fdr", "none"]

_SCHEMES = {
    "subjects": "of all subjects",
    "within groups": "within groups; differences between groups are not tested",
    "whole groups": "of whole groups' signs",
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
    permutations: int
    scheme: str
    """What was rearranged: "subjects", "within groups" or "whole groups"."""
    dropped: list[str]
    _geometry: Geometry

    def significant(self, alpha: float = 0.05, correction: Correction = "fwe") -> Any:
        """Whether each cell passes at the level `alpha`."""
        kinds = {
            "fwe": self.cell_p_values,
            "fdr": self.cell_q_values,
            "none": self.uncorrected_p_values,
        }
        return choice("correction", correction, kinds) <= probability("alpha", alpha)

    def table(self) -> DataFrame:
        """The cells, or each edge of symmetric matrices once, with the strongest first."""
        return self._geometry.table(self._ranked(), self._columns())

    def summary(self) -> Report:
        """The global test, the number of significant cells, and the strongest cells."""
        cells = self._ranked()
        counts = [int(self.significant(0.05, kind)[cells].sum()) for kind in ("fwe", "fdr")]
        return Report.of(
            self.__repr__(),
            table("Strongest cells", self._geometry.rows(cells, self._columns(), 10)),
            f"At 5%, {counts[0]} of {len(cells[0])} pass the family-wise correction and "
            f"{counts[1]} the false discovery rate.\nA cell is tested for its own association, "
            "not for its entry in the coefficient array.",
        )

    def plot(
        self, ax: Axes | None = None, alpha: float = 0.05, correction: Correction = "fwe"
    ) -> Axes:
        """Draws the correlations of the significant cells, and the others as zero."""
        values = np.where(self.significant(alpha, correction), self.correlations, 0)
        kind = "uncorrected" if correction == "none" else correction.upper()
        return maps.draw(values, self._geometry, f"Correlation, where {kind} p ≤ {alpha:g}", ax)

    def to_nifti(self, path: Any = None, kind: str = "cell_p_values", *, affine: Any = None) -> Any:
        """The map of one of the attributes as an image, as in `Fit.to_nifti`."""
        names = ("correlations", "cell_p_values", "cell_q_values", "uncorrected_p_values")
        values = choice("kind", kind, {name: getattr(self, name) for name in names})
        return to_nifti(values, self._geometry, path, affine)

    def __repr__(self) -> str:
        question = "a difference between levels" if isinstance(self.tau, list) else "any effect"
        entries = [
            ("tau", self.tau),
            ("permutations", f"{self.permutations} ({_SCHEMES[self.scheme]})"),
            ("p-value", f"{self.p_value:.3g}"),
        ]
        return fields(f"Permutation test of the array for {question}", entries)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(cells=self._geometry, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_geometry"] = Geometry.restored(entries.pop("cells"))
        return super()._restored(entries, **fields)

    def _ranked(self) -> tuple[Indices, ...]:
        symmetric = is_symmetric(self.correlations)
        return self._geometry.ranked(-np.abs(self.correlations), symmetric=symmetric)

    def _columns(self) -> dict[str, Floats]:
        return {
            "correlation": self.correlations,
            "p_fwe": self.cell_p_values,
            "q_fdr": self.cell_q_values,
            "p_uncorrected": self.uncorrected_p_values,
        }


def permutation_test(
    X: Any,
    y: ArrayLike,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    *,
    permutations: int = 999,
    groups: ArrayLike | None = None,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Test whether the arrays matter at a quantile, given the covariates, and in which cells.

    It gives a `PermutationTest`, or a list for a sequence of `tau`, which are not corrected for
    each other. The other arguments are `pqtr`'s.

    Parameters
    ----------
    permutations
        At least 19. No p-value is below ``1 / (permutations + 1)``.
    groups
        A label for each subject. With 20 or more groups, whole groups change sign. With fewer,
        subjects are permuted within groups, and differences between groups are not tested.
    """
    study = make_study(Arrays(X, subject_axis, mask, labels), y, Z, n_jobs, groups=groups)
    taus, draws = quantile_levels(tau), make_draws("permutations", permutations, groups, seed)
    with watched(study.problem, "permutation_test", progress) as problem:
        described = _core.permutation_test(problem, taus, draws)
    tests = [_build(one, level, study, draws) for one, level in zip(described, taus, strict=True)]
    warn_about(tests[0].dropped, True, 2)
    return tests if is_several(tau) else tests[0]


def difference_test(
    X: Any,
    y: ArrayLike,
    tau: Iterable[float] = (0.1, 0.9),
    Z: Any = None,
    *,
    permutations: int = 999,
    groups: ArrayLike | None = None,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PermutationTest:
    """Test whether the arrays' effect differs between quantiles, or only shifts the outcome.

    With more than two levels it tests for a trend. A cell's correlation is positive if its effect
    grows with the level. It costs four `pqtr_refined` fits more than `permutation_test`.
    """
    study = make_study(Arrays(X, subject_axis, mask, labels), y, Z, n_jobs, groups=groups)
    taus, draws = quantile_levels(tau), make_draws("permutations", permutations, groups, seed)
    with watched(study.problem, "difference_test", progress) as problem:
        test = _build(_core.difference_test(problem, taus, draws), taus, study, draws)
    warn_about(test.dropped, True, 2)
    return test


def _build(found: dict[str, Any], tau: Any, study: Study, draws: Draws) -> PermutationTest:
    found["dropped"] = study.names(found["dropped"])
    return PermutationTest(**found, tau=tau, permutations=draws.number, _geometry=study.geometry)
