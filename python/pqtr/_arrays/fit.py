"""Fitted partial quantile tensor regressions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, thread_count
from .._common.covariates import Covariates
from .._common.report import Report, fields, table
from .._common.result import Entries, Result
from .._plots import charts, maps
from .._sources.geometry import Geometry
from .._sources.scans import SubjectAxis, new_scans
from .._sources.writers import to_image, to_nifti
from . import cautions
from .mapped import Mapped, Trial, prior_table, prior_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


@dataclass(eq=False, repr=False)
class Fit(Mapped, kind="pqtr"):
    """The `tau`-quantile ``alpha + gamma @ (z - z_mean) + sum(coef * (x - x_mean))``."""

    tau: float
    coef: Floats
    """The coefficient array, shaped like one subject."""
    core: Floats
    """The coefficients of the latent scores, of shape `u`."""
    W: list[Floats]
    """For each axis, a matrix of orthonormal directions."""
    alpha: float
    gamma: Floats
    """A coefficient for each of `covariate_names`; 0 for a dropped one."""
    x_mean: Floats
    z_mean: Floats
    scores: Floats
    """A row of latent scores for each subject, in the order of ``core.ravel()``."""
    fitted: Floats
    residuals: Floats
    loss: float
    """The sum of the check losses."""
    converged: bool
    """Whether the last regression was proved to be at its minimum."""
    dropped: list[str]
    """The covariates that the intercept and the other covariates explain."""
    _covariates: Covariates
    _geometry: Geometry

    _title = "Partial quantile tensor regression"

    @property
    def u(self) -> tuple[int, ...]:
        """The number of directions on each axis."""
        return self.core.shape

    @property
    def tucker(self) -> tuple[Floats, list[Floats]]:
        """`coef` as a Tucker tensor, in the form that TensorLy reads; before any mask."""
        return self.core, self.W

    def predict(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The quantile of each new subject, or without `X` of each training subject.

        `Z` is needed if the fit had covariates. A table's columns are matched by name.
        """
        return _predict([self], X, Z, subject_axis, n_jobs)[:, 0]

    def transform(
        self, X: Any, *, subject_axis: SubjectAxis = None, n_jobs: int | None = None
    ) -> Floats:
        """The latent scores of new subjects, like `scores`."""
        scans = new_scans(X, subject_axis, self.coef.shape, self._geometry)
        return _core.project(self.x_mean, self.W, scans, thread_count(n_jobs))

    def plot(
        self, ax: "Axes | None" = None, *, networks: Any = None, background: Any = None
    ) -> "Axes":
        """Draws `coef` on a scale that is symmetric about zero: in slices, on its mesh, or flat.

        `networks` is an assignment of nodes, as for `networks`, by which a matrix is sorted and
        divided. `background` is a volume's anatomical image: by default the template for MNI
        space, and else the subjects' mean.
        """
        style = {"networks": networks, "background": background, "mean": self.x_mean}
        return maps.draw(self.coef, self._geometry, "Coefficient", ax, **style)

    def summary(self) -> Report:
        """The fit's figures, the covariates' coefficients and the largest cells of `coef`."""
        notes = cautions.subject_notes(getattr(self, "trust", None), self.left_out)
        return Report.of(self.__repr__(), *self._tables(), *notes)

    def __repr__(self) -> str:
        entries = [
            ("tau", self.tau),
            ("subjects", len(self.fitted)),
            ("array shape", _shape(self.coef)),
            ("u", f"{self.u}, {self.core.size} latent score{'s' * (self.core.size > 1)}"),
            ("covariates", len(self.gamma) - len(self.dropped)),
            ("check loss", f"{self.loss:.6g}" + ("" if self.converged else " (not certified)")),
        ]
        return fields(self._title, entries)

    def _tables(self) -> list[str]:
        terms: list[tuple[str, object]] = [("term", " estimate"), ("Intercept", self.alpha)]
        for name, estimate in zip(self.covariate_names, self.gamma.tolist(), strict=True):
            terms.append((name, " dropped" if name in self.dropped else estimate))
        return [
            table("Coefficients (the intercept is at the mean array and covariates)", terms),
            self._largest(),
        ]


@dataclass(eq=False, repr=False)
class CVFit(Fit, kind="pqtr_cv"):
    """A fit at the `u` that cross-validation chose."""

    u_grid: list[tuple[int, ...]]
    cv_loss: Floats
    """For each candidate, the mean over folds of the summed held-out loss; inf if it failed."""
    cv_failures: dict[tuple[int, ...], str]
    """Why each failed candidate failed."""
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    ridge: float | None
    """The value that was given or chosen. `cv_loss` is at this one."""
    ridge_loss: dict[float, float]
    """For each value of `ridge`, the least `cv_loss`."""

    @property
    def u_min(self) -> tuple[int, ...]:
        """The first candidate with the least `cv_loss`."""
        return self.u

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Draws `cv_loss` against `u`."""
        is_even = all(len(set(u)) == 1 for u in self.u_grid)
        names = [str(u[0] if is_even else u) for u in self.u_grid]
        return charts.tuning(names, self.cv_loss, self.u_grid.index(self.u), "Directions u", ax)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(
            failures=[{"u": u, "reason": why} for u, why in self.cv_failures.items()],
            ridges=[{"ridge": ridge, "loss": loss} for ridge, loss in self.ridge_loss.items()],
            **entries,
        )

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["u_grid"] = list(map(tuple, entries["u_grid"]))
        fields["cv_failures"] = {tuple(one["u"]): one["reason"] for one in entries.pop("failures")}
        fields["ridge_loss"] = {one["ridge"]: one["loss"] for one in entries.pop("ridges") or ()}
        return super()._restored(entries, **fields)

    def _tables(self) -> list[str]:
        rows: list[tuple[object, ...]] = [("u", " loss per fold", "")]
        for u, loss in zip(self.u_grid, self.cv_loss.tolist(), strict=True):
            rows.append((u, loss, "chosen" if u == self.u else self.cv_failures.get(u, "")))
        parts = [*super()._tables(), table(_tuning_title(self.folds), rows)]
        if len(self.ridge_loss) > 1:
            rows = [(f"{k:g}", v, "chosen" * (k == self.ridge)) for k, v in self.ridge_loss.items()]
            parts.append(
                table("The best u at each ridge", [("ridge", " loss per fold", ""), *rows])
            )
        if len(self.u_grid) > 1 and all(u <= self.u for u in self.u_grid):
            parts.append("The largest candidate won, so try a wider u_grid or pqtr_refined.")
        return parts


@dataclass(eq=False, repr=False)
class RefinedFit(Fit, kind="pqtr_refined"):
    """A stack of penalised fits. `core`, `W` and `scores` are of its leading directions."""

    rank: int
    """The most of those directions on an axis, up to 16. At 0, `coef` is zero."""
    cv_loss: Floats
    """For `coef` cut to each rank from 0, the mean over folds of the summed held-out loss. The
    last is for all of `coef`."""
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    trust: Floats
    """The factor on each subject's weight: 1, unless its array lies far from the others."""
    _trials: list[Trial]
    _is_tied: bool

    _title = "Refined quantile tensor regression"

    @property
    def tucker(self) -> tuple[Floats, list[Floats]]:
        """All of `coef` as a Tucker tensor, in the form that TensorLy reads."""
        return _core.tucker(self.coef)

    @property
    def priors(self) -> dict[str, float]:
        """The weight of each kind of penalty in the map that all levels start from.

        The rest of 1 shrinks it towards zero.
        """
        return {k: v * (self.rank > 0) for k, v in prior_weights(self._trials).items()}

    @property
    def trials(self) -> "DataFrame":
        """Each prior that was tried, with its typical penalty, its held-out loss and its weight."""
        from pandas import DataFrame

        return DataFrame(self._trials)

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Draws `cv_loss` against the rank."""
        names = [*map(str, range(len(self.cv_loss)))]
        names[self.rank] = "all" if self.rank else "0"
        return charts.tuning(names, self.cv_loss, self.rank, "Rank", ax)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(trials=self._trials, tied=self._is_tied, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_trials"], fields["_is_tied"] = entries.pop("trials"), bool(entries.pop("tied"))
        if entries["trust"] is None:
            fields["trust"] = np.ones(len(entries["fitted"]))
        return super()._restored(entries, **fields)

    def _tables(self) -> list[str]:
        losses = [
            ("covariates alone", self.cv_loss[0]),
            ("with the arrays", self.cv_loss[self.rank]),
        ]
        tuning = table(_tuning_title(self.folds), [("model", " loss per fold"), *losses])
        if self.rank == 0:
            verdict = "The arrays did not help to predict held-out subjects, so coef is zero."
            return [
                super()._tables()[0],
                f"Note that {cautions.TIED}." if self._is_tied else verdict,
            ]
        return [*super()._tables(), tuning, *prior_table(self.priors)]


def _tuning_title(folds: NDArray[np.int64]) -> str:
    return f"{folds.max() + 1}-fold cross-validation (a tuning score, not an accuracy)"


F = TypeVar("F", bound=Fit, covariant=True)


@dataclass(eq=False, repr=False)
class QuantileFits(Result, Sequence[F], Generic[F], kind="levels"):
    """A fit for each of several quantile levels, in the order given."""

    _fits: tuple[F, ...]

    def __len__(self) -> int:
        return len(self._fits)

    @overload
    def __getitem__(self, index: int) -> F: ...
    @overload
    def __getitem__(self, index: slice) -> "QuantileFits[F]": ...
    def __getitem__(self, index: int | slice) -> "F | QuantileFits[F]":
        return QuantileFits(self._fits[index]) if isinstance(index, slice) else self._fits[index]

    @property
    def tau(self) -> list[float]:
        return [fit.tau for fit in self]

    @property
    def crossings(self) -> int:
        """The training subjects whose separately fitted quantiles are out of order."""
        return _core.uncross(np.column_stack([fit.fitted for fit in self]), self.tau)[1]

    def predict(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """As `Fit.predict`, with a column for each level. Quantiles that cross are sorted."""
        return _predict(self._fits, X, Z, subject_axis, n_jobs)

    def table(self) -> "DataFrame":
        """Each level's `Fit.table`, one after another."""
        return self._stacked([fit.table() for fit in self])

    def edges(self) -> "DataFrame":
        """Each level's `Fit.edges`, one after another."""
        return self._stacked([fit.edges() for fit in self])

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(fits=self._fits, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_fits"] = tuple(entries.pop("fits"))
        return super()._restored(entries, **fields)

    def _stacked(self, tables: "list[DataFrame]") -> "DataFrame":
        import pandas as pd

        return pd.concat(tables, keys=self.tau, names=["tau"]).reset_index(0).reset_index(drop=True)

    def plot(
        self, ax: "Sequence[Axes] | None" = None, *, networks: Any = None, background: Any = None
    ) -> "list[Axes]":
        """Draws each level's `coef` on one scale. `ax` holds an axes for each."""
        panels = maps.side_by_side(
            [fit.coef for fit in self],
            self[0]._geometry,
            "Coefficient",
            ax,
            networks=networks,
            background=background,
            mean=self[0].x_mean,
        )
        for fit, panel in zip(self, panels, strict=True):
            panel.set_title(f"tau = {fit.tau:g}")
        return panels

    def to_nifti(self, path: Any = None, *, affine: Any = None) -> Any:
        """As `Fit.to_nifti`, with a volume for each level."""
        shape = self[0].coef.shape + (1,) * (3 - self[0].coef.ndim)
        volumes = np.stack([fit.coef.reshape(shape) for fit in self], axis=-1)
        return to_nifti(volumes, self[0]._geometry, path, affine)

    def to_image(self, path: Any = None) -> Any:
        """As `Fit.to_image`, with a map for each level."""
        each = {f"{place + 1}: tau = {fit.tau:g}": fit.coef for place, fit in enumerate(self)}
        return to_image(each, self[0]._geometry, path)

    def summary(self) -> Report:
        """The summary of each fit, and the number of crossings."""
        crossings = f"The fitted quantiles cross for {self.crossings} subjects; predict sorts them."
        return Report.of(*(fit.summary() for fit in self), crossings)

    def __repr__(self) -> str:
        rows = [(str(fit.tau), fit.u, fit.loss) for fit in self]
        title = self[0]._title if self else "Fits"
        return table(f"{title} at {len(self)} levels", [("tau", "u", " check loss"), *rows])


def _shape(array: Floats) -> str:
    return " x ".join(map(str, array.shape))


def _predict(
    fits: Sequence[Fit], X: Any, Z: Any, subject_axis: SubjectAxis, n_jobs: int | None
) -> Floats:
    new = fits[0]._new_subjects(X, Z, subject_axis)
    if new is None:
        fitted = np.column_stack([fit.fitted for fit in fits])
        return _core.uncross(fitted, [fit.tau for fit in fits])[0]
    return _core.predict(fits, *new, thread_count(n_jobs))
