"""The entry points of partial quantile tensor regression."""

import warnings
from collections.abc import Iterable
from typing import Any, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import is_several
from .._common.report import FitWarning, warn_about
from .._common.result import result_class
from .._records import Method, Split
from .._sources.scans import Arrays, SubjectAxis
from .cautions import warn_of
from .fit import CVFit, Fit, QuantileFits, RefinedFit
from .methods import Dimensions, Ties, make_method
from .missing import Missing
from .problem import Study, make_study, quantile_levels
from .progress import watched


class Common(TypedDict, total=False):
    subject_axis: SubjectAxis
    mask: Any
    mesh: Any
    missing: Missing
    weights: ArrayLike | None
    labels: Any
    n_jobs: int | None
    progress: bool | None


class Solving(Common, total=False):
    maxit: int
    tol: float
    ties: Ties


class Settings(Solving, total=False):
    ridge: float


class Splitting(TypedDict, total=False):
    folds: ArrayLike | None
    groups: ArrayLike | None
    seed: int


class CVSettings(Solving, Splitting, total=False):
    ridge: float | Iterable[float]


class RefinedSettings(Common, Splitting, total=False):
    nfolds: int


@overload
def pqtr(
    X: Any,
    y: ArrayLike,
    tau: float = ...,
    Z: Any = ...,
    u: Dimensions | None = ...,
    **settings: Unpack[Settings],
) -> Fit: ...
@overload
def pqtr(
    X: Any,
    y: ArrayLike,
    tau: Iterable[float],
    Z: Any = ...,
    u: Dimensions | None = ...,
    **settings: Unpack[Settings],
) -> QuantileFits[Fit]: ...
def pqtr(
    X: Any,
    y: ArrayLike,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    u: Dimensions | None = None,
    *,
    ridge: float = 1e-8,
    maxit: int = 200,
    tol: float = 1e-8,
    ties: Ties = "share",
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Fit | QuantileFits[Fit]:
    """Fit the `tau`-quantile of `y` as a linear function of one array per subject.

    The coefficient array lies in `u` directions along each axis. The directions come from which
    side of the quantile each subject is on; an exact quantile regression then weighs them.

    Parameters
    ----------
    X
        A list of equally shaped arrays, or one array with the subjects on its first or last axis.
        It may be on disk (any brain format that nibabel reads, .npy, HDF5, Zarr), sparse, xarray,
        Dask or nilearn's. A subject may have several files, such as a left and a right one.
    y
        An outcome for each subject.
    tau
        A level between 0 and 1. A sequence gives a sequence of fits for about the cost of one.
    Z
        Covariates that are never reduced: a vector, a matrix or a table, without an intercept.
        Text and categorical columns become indicators.
    u
        The number of directions for each axis, or one number for all. By default the
        eigenvalue-ratio rule chooses; `pqtr_cv` chooses by cross-validation.
    ridge
        Eigenvalues of an axis's covariance are raised to this fraction of the largest.
    maxit, tol
        Limits on the solver's MM steps. They change the time taken, not the result.
    ties
        "share" lets outcomes tied at the quantile share the weight; "strict" counts each subject
        as below the quantile or not.
    subject_axis
        The axis of `X` that holds the subjects. By default, the end whose length is ``len(y)``.
    mask
        True for the cells to use: an array, an image or a path. The others may hold anything, and
        get the coefficient 0.
    mesh
        For vertices, their surface: a GIFTI or FreeSurfer file, its coordinates and triangles, or a
        left and a right one. It gives the neighbours for smoothing and clusters, and the figures.
    missing
        With "allow", a cell that is NaN takes the training mean of that cell, and subjects without
        `y`, a covariate or a file are left out. By default all of these are refused.
    weights
        A weight for each subject. A whole number equals repeating the subject.
    labels
        Names for summaries, tables and plots: a list for each axis, or one list for all.
    n_jobs
        The number of threads; by default ``RAYON_NUM_THREADS``, ``OMP_NUM_THREADS`` or all cores.
        It never changes the result.
    progress
        Whether to show a bar once the call has run for a second. By default, only in a
        terminal or a notebook.
    """
    method = make_method("pqtr", u, None, ridge, ties, maxit, tol)
    study = make_study(Arrays(X, subject_axis, mask, labels, mesh, missing), y, Z, n_jobs, weights)
    fits: QuantileFits[Fit] = _fit(study, tau, method, None, progress)
    return fits if is_several(tau) else fits[0]


@overload
def pqtr_cv(
    X: Any,
    y: ArrayLike,
    tau: float = ...,
    Z: Any = ...,
    u_grid: Iterable[Dimensions] | None = ...,
    nfolds: int = ...,
    **settings: Unpack[CVSettings],
) -> CVFit: ...
@overload
def pqtr_cv(
    X: Any,
    y: ArrayLike,
    tau: Iterable[float],
    Z: Any = ...,
    u_grid: Iterable[Dimensions] | None = ...,
    nfolds: int = ...,
    **settings: Unpack[CVSettings],
) -> QuantileFits[CVFit]: ...
def pqtr_cv(
    X: Any,
    y: ArrayLike,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    u_grid: Iterable[Dimensions] | None = None,
    nfolds: int = 5,
    *,
    folds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    ridge: float | Iterable[float] = 1e-8,
    maxit: int = 200,
    tol: float = 1e-8,
    ties: Ties = "share",
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CVFit | QuantileFits[CVFit]:
    """Choose `u` by cross-validation, for each level, and refit to all subjects.

    Each fold redoes the whole fit on its training subjects. The other arguments are `pqtr`'s.

    Parameters
    ----------
    u_grid
        The values of `u` to try. By default 1, 2, ... on every axis, up to at most 12.
    nfolds
        The number of random folds, of near-equal size.
    folds
        A fold label for each subject, in place of random folds.
    groups
        A label for each subject. Those who share one (a family, a site, one patient's visits)
        stay in one fold.
    seed
        The seed of the random folds.
    ridge
        As in `pqtr`, or several values to choose among. Sparse or smooth images gain from
        ``[1e-8, 1e-3, 0.1]``.
    """
    arrays = Arrays(X, subject_axis, mask, labels, mesh, missing)
    study = make_study(arrays, y, Z, n_jobs, weights, folds=folds, groups=groups)
    method = make_method("pqtr_cv", None, u_grid, ridge, ties, maxit, tol)
    fits: QuantileFits[CVFit] = _fit(study, tau, method, study.split(nfolds, seed), progress)
    # Where the data hold few directions, the default grid only ends early.
    failures = {
        u: why
        for fit in fits
        for u, why in fit.cv_failures.items()
        if u_grid is not None
        or any(later > u and later not in fit.cv_failures for later in fit.u_grid)
    }
    if failures:
        reasons = "; ".join(f"u = {u}: {why}" for u, why in list(failures.items())[:3])
        message = f"{len(failures)} candidates failed and were left out ({reasons})"
        warnings.warn(message, FitWarning, stacklevel=2)
    return fits if is_several(tau) else fits[0]


@overload
def pqtr_refined(
    X: Any, y: ArrayLike, tau: float = ..., Z: Any = ..., **settings: Unpack[RefinedSettings]
) -> RefinedFit: ...
@overload
def pqtr_refined(
    X: Any, y: ArrayLike, tau: Iterable[float], Z: Any = ..., **settings: Unpack[RefinedSettings]
) -> QuantileFits[RefinedFit]: ...
def pqtr_refined(
    X: Any,
    y: ArrayLike,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    *,
    nfolds: int = 5,
    folds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> RefinedFit | QuantileFits[RefinedFit]:
    """Fit a coefficient array to each level, with nothing to tune.

    It stacks low-rank, sparse, smooth and dense fits by how well they predict held-out subjects,
    and can give an array of zeros. The levels share that map, and depart from it as far as the
    data show. It resists mixed units and wild subjects. The arguments are `pqtr_cv`'s.
    """
    arrays = Arrays(X, subject_axis, mask, labels, mesh, missing)
    study = make_study(arrays, y, Z, n_jobs, weights, folds=folds, groups=groups)
    split = study.split(nfolds, seed)
    fits: QuantileFits[RefinedFit] = _fit(study, tau, make_method("pqtr_refined"), split, progress)
    return fits if is_several(tau) else fits[0]


def _fit(
    study: Study, tau: Any, method: Method, split: Split | None, progress: bool | None
) -> QuantileFits[Any]:
    with watched(study.problem, method.name, progress) as problem:
        described = _core.fit(problem, quantile_levels(tau), method, split)
    return build_fits(described, study, stacklevel=4)


def build_fits(described: list[dict[str, Any]], study: Study, stacklevel: int) -> QuantileFits[Any]:
    fits, cautions = [], [fields.pop("cautions") for fields in described]
    for fields in described:
        kind, fields["dropped"] = result_class(fields.pop("kind")), study.names(fields["dropped"])
        fits.append(kind(**fields, _covariates=study.covariates, _geometry=study.geometry))
    warn_about(fits[0].dropped, all(fit.converged for fit in fits), stacklevel)
    if any(cautions):
        warn_of(cautions, isinstance(fits[0], RefinedFit), study.geometry.left_out, stacklevel)
    return QuantileFits(tuple(fits))
