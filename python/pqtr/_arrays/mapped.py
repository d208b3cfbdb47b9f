"""What the fits with a coefficient for each cell share."""

from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np

from .._archive import Saved
from .._common.arguments import Floats, check_same_index
from .._common.covariates import Covariates
from .._common.report import table
from .._common.result import Entries, Result
from .._sources.geometry import Geometry, Indices, Mask, edge_sums, is_symmetric, is_triangle
from .._sources.networks import network_codes
from .._sources.scans import Scans, SubjectAxis, new_scans
from .._sources.writers import to_image, to_nifti

if TYPE_CHECKING:
    from pandas import DataFrame


class Mapped(Result):
    coef: Floats
    x_mean: Floats
    _covariates: Covariates
    _geometry: Geometry

    @property
    def mask(self) -> Mask | None:
        """The cells in use, if the fit had a mask."""
        return self._geometry.mask

    @property
    def left_out(self) -> list[int]:
        """The places of the subjects that ``missing="allow"`` left out. They have no rows here."""
        return self._geometry.left_out or []

    @property
    def covariate_names(self) -> list[str]:
        """The names for `gamma`. An indicator is ``column[level]``."""
        return self._covariates.names

    def table(self) -> "DataFrame":
        """The cells inside the mask, by their labels, with the largest coefficient first."""
        cells = self._geometry.ranked(-np.abs(self.coef), symmetric=False)
        return self._geometry.table(cells, {"coef": self.coef})

    def edges(self) -> "DataFrame":
        """Each edge of symmetric matrices, the strongest first. Its effect sums its two cells."""
        if not (self._has_edges or is_triangle(self.mask)):
            raise ValueError(
                "edges need symmetric matrices, and any mask must be symmetric or one triangle; "
                "use table()"
            )
        return self._geometry.table(*self._edges())

    def networks(self, assignment: Any) -> "DataFrame":
        """The sum of the edges' effects within each network, and between each pair.

        `assignment` has each node's network: a list in the nodes' order, or a dict or a series by
        their labels.
        """
        import pandas as pd

        codes, names = network_codes(assignment, self._geometry, self.coef.shape)
        members = np.eye(len(names))[codes]
        sums = edge_sums(members.T @ (self.coef - np.diag(self.coef.diagonal())) @ members)
        return pd.DataFrame(sums, pd.Index(names, name="network"), names)

    def to_image(self, path: Any = None) -> Any:
        """`coef` as an image in the format and the space of `X`. A path saves it too.

        If each subject had several files, it takes a path for each and gives a list.
        """
        return to_image({"coef": self.coef}, self._geometry, path)

    def to_nifti(self, path: Any = None, *, affine: Any = None) -> Any:
        """`coef` as a nibabel image with the affine of `X` or the mask. A path saves it too."""
        return to_nifti(self.coef, self._geometry, path, affine)

    def _new_subjects(
        self, X: Any, Z: Any, subject_axis: SubjectAxis, **paired: Any
    ) -> tuple[Scans, Floats] | None:
        """Their arrays and covariates as the core reads them, or None for the training subjects."""
        if X is None:
            if Z is not None:
                raise ValueError("X: expected the arrays that go with Z, got None")
            return None
        scans = new_scans(X, subject_axis, self.coef.shape, self._geometry)
        check_same_index(X=X if scans.subjects is None else scans.subjects, Z=Z, **paired)
        return scans, self._covariates.encode(Z, scans.size)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(
            covariates=self._covariates.entries(), cells=self._geometry, **entries
        )

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_covariates"] = Covariates.restored(entries.pop("covariates"))
        fields["_geometry"] = Geometry.restored(entries.pop("cells"))
        return super()._restored(entries, **fields)

    @property
    def _has_edges(self) -> bool:
        # Centred matrices have a mean of rounding noise, but still give a symmetric fit.
        return any(values.any() and is_symmetric(values) for values in (self.x_mean, self.coef))

    def _edges(self) -> tuple[tuple[Indices, ...], dict[str, Floats]]:
        effects = edge_sums(self.coef)
        rows, columns = self._geometry.ranked(-np.abs(effects), symmetric=True)
        return (rows[rows != columns], columns[rows != columns]), {"effect": effects}

    def _largest(self) -> str:
        if self._has_edges:
            title, (cells, columns) = "Largest edges (the sums of two cells of coef)", self._edges()
        else:
            title, columns = "Largest cells of coef", {"estimate": self.coef}
            cells = self._geometry.ranked(-np.abs(self.coef), symmetric=False)
        return table(title, self._geometry.rows(cells, columns, 5))


class Trial(TypedDict):
    prior: str
    target: str | None
    tau: float
    penalty: float
    cv_loss: float
    weight: float


def prior_weights(trials: list[Trial]) -> dict[str, float]:
    weights = dict.fromkeys((trial["prior"] for trial in trials), 0.0)
    for trial in trials:
        weights[trial["prior"]] += trial["weight"]
    return weights


def prior_table(weights: dict[str, float]) -> list[str]:
    """A table of the priors that matter, if any does."""
    order = sorted(weights, key=lambda prior: -weights[prior])
    rows = [(prior, round(weights[prior], 3)) for prior in order if weights[prior] >= 0.01]
    return [table("Penalties in the fit", [("prior", " weight"), *rows])] if rows else []
