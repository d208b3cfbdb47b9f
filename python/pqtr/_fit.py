"""Fitted partial quantile tensor regressions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import Floats, by_name, check_same_index, thread_count
from ._covariates import Covariates
from ._report import Report, fields, table
from ._scans import new_scans

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(eq=False, repr=False)
class Fit:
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
    _x_columns: list[Any] | None

    _title = "Partial quantile tensor regression"

    @property
    def u(self) -> tuple[int, ...]:
        """The number of directions on each axis."""
        return self.core.shape

    @property
    def tucker(self) -> tuple[Floats, list[Floats]]:
        """`coef` as a Tucker tensor, in the form that TensorLy reads."""
        return self.core, self.W

    @property
    def covariate_names(self) -> list[str]:
        """The names for `gamma`. An indicator is ``column[level]``."""
        return self._covariates.names

    def predict(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: int | None = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The quantile of each new subject, or without `X` of each training subject.

        `Z` is needed if the fit had covariates. A table's columns are matched by name.
        """
        return _predict([self], X, Z, subject_axis, n_jobs)[:, 0]

    def summary(self) -> Report:
        """The fit's figures, the covariates' coefficients and the largest cells of `coef`."""
        return Report("\n\n".join([repr(self), *self._tables()]))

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
        terms: list[tuple[str, object]] = [("term", " estimate"), ("(intercept)", self.alpha)]
        for name, estimate in zip(self.covariate_names, self.gamma.tolist(), strict=True):
            terms.append((name, " dropped" if name in self.dropped else estimate))
        largest = np.argsort(-np.abs(self.coef), axis=None, kind="stable")[:5]
        cells = [tuple(map(int, np.unravel_index(flat, self.coef.shape))) for flat in largest]
        return [
            table("Coefficients (the intercept is at the mean array and covariates)", terms),
            table(
                "Largest cells of coef",
                [("cell", " estimate"), *((cell, float(self.coef[cell])) for cell in cells)],
            ),
        ]


@dataclass(eq=False, repr=False)
class CVFit(Fit):
    """A fit at the `u` that cross-validation chose."""

    u_grid: list[tuple[int, ...]]
    cv_loss: Floats
    """For each candidate, the mean over folds of the summed held-out loss; inf if it failed."""
    cv_failures: dict[tuple[int, ...], str]
    """Why each failed candidate failed."""
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""

    @property
    def u_min(self) -> tuple[int, ...]:
        """The first candidate with the least `cv_loss`."""
        return self.u

    def _tables(self) -> list[str]:
        rows: list[tuple[object, ...]] = [("u", " held-out loss", "")]
        for u, loss in zip(self.u_grid, self.cv_loss.tolist(), strict=True):
            rows.append((u, loss, "chosen" if u == self.u else self.cv_failures.get(u, "")))
        return [*super()._tables(), table(_tuning_title(self.folds), rows)]


@dataclass(eq=False, repr=False)
class RefinedFit(Fit):
    """A penalised fit of low rank, as cross-validation tuned it."""

    rank: int
    """The most directions that an axis keeps. At 0, `coef` is zero."""
    cv_loss: Floats
    """For each rank from 0, the mean over folds of the summed held-out loss."""
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    _trials: list[tuple[str, float, float, float, float]]

    _title = "Refined quantile tensor regression"

    @property
    def priors(self) -> dict[str, float]:
        """The share of each kind of penalty in the fit. The rest of 1 shrinks it towards zero."""
        shares = dict.fromkeys((prior for prior, *_ in self._trials), 0.0)
        for prior, *_, weight in self._trials:
            shares[prior] += weight * (self.rank > 0)
        return shares

    @property
    def trials(self) -> "DataFrame":
        """Each prior and penalty that was tried, with its held-out loss and its weight."""
        from pandas import DataFrame

        return DataFrame(self._trials, columns=["prior", "tau", "penalty", "cv_loss", "weight"])

    def _tables(self) -> list[str]:
        rows: list[tuple[object, ...]] = [("rank", " held-out loss", "")]
        for rank, loss in enumerate(self.cv_loss.tolist()):
            rows.append((rank, loss, "chosen" if rank == self.rank else ""))
        shares = [("prior", " share"), *((k, round(v, 3)) for k, v in self.priors.items())]
        tuning = table(_tuning_title(self.folds), rows)
        if self.rank == 0:
            verdict = "The arrays did not help to predict held-out subjects, so coef is zero."
            return [super()._tables()[0], tuning, verdict]
        return [*super()._tables(), tuning, table("Penalties in the fit", shares)]


def _tuning_title(folds: NDArray[np.int64]) -> str:
    return f"{folds.max() + 1}-fold cross-validation (a tuning score, not an accuracy)"


F = TypeVar("F", bound=Fit, covariant=True)


@dataclass(eq=False, repr=False)
class QuantileFits(Sequence[F], Generic[F]):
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
        subject_axis: int | None = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """As `Fit.predict`, with a column for each level. Quantiles that cross are sorted."""
        return _predict(self._fits, X, Z, subject_axis, n_jobs)

    def summary(self) -> Report:
        """The summary of each fit, and the number of crossings."""
        crossings = f"The fitted quantiles cross for {self.crossings} subjects; predict sorts them."
        return Report("\n\n".join([*(fit.summary() for fit in self), crossings]))

    def __repr__(self) -> str:
        rows = [(str(fit.tau), fit.u, fit.loss) for fit in self]
        title = self[0]._title if self else "Fits"
        return table(f"{title} at {len(self)} levels", [("tau", "u", " check loss"), *rows])


def _shape(array: Floats) -> str:
    return " x ".join(map(str, array.shape))


def _predict(
    fits: Sequence[Fit], X: Any, Z: Any, subject_axis: int | None, n_jobs: int | None
) -> Floats:
    if X is None:
        if Z is not None:
            raise ValueError("X: expected the arrays that go with Z, got None")
        fitted = np.column_stack([fit.fitted for fit in fits])
        return _core.uncross(fitted, [fit.tau for fit in fits])[0]
    check_same_index(X=X, Z=Z)
    X = by_name("X", X, fits[0]._x_columns)
    scans = new_scans(X, subject_axis, fits[0].coef.shape)
    z = fits[0]._covariates.encode(Z, len(scans.data))
    return _core.predict(fits, scans, z, thread_count(n_jobs))
