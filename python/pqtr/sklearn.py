"""Estimators for scikit-learn. The subjects of an array are always on its first axis."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ._arrays.distribution import pqtr_distribution
from ._arrays.estimators import pqtr, pqtr_cv, pqtr_refined
from ._common.arguments import Floats, check_same_index, probability, real, refuse_masked
from ._common.errors import InputError
from ._common.extras import optional
from ._common.report import FitWarning
from ._records import Observations
from ._sources.formats import is_file
from ._sources.subjects import has_files
from ._tables.survival import Surv
from ._targeted import tpcr

optional("sklearn")

from sklearn.base import (  # noqa: E402
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.metrics import d2_pinball_score  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402  (public, despite its name)
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

__all__ = [
    "DistributionRegressor",
    "PQTRRegressor",
    "PQTRRegressorCV",
    "RefinedPQTRRegressor",
    "TPCRRegressor",
]

Columns = Sequence[int | str] | int | None
Shape = tuple[int, ...] | None


class _QuantileRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    tau: float
    shape: Shape
    covariates: Columns
    mask: Any
    mesh: Any
    missing: Any
    n_jobs: int | None
    fit_: Any

    # With metadata routing on, covariates arrive without being asked for.
    __metadata_request__fit = {"Z": True}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__score = {"Z": True}  # noqa: RUF012

    def predict(self, X: Any, Z: Any = None) -> Floats:
        """Each subject's quantile. A fit with `Z` refuses to predict without it."""
        check_is_fitted(self)
        arrays, Z = self._split(X, Z, reset=False)
        found: Floats = self.fit_.predict(
            arrays, Z, subject_axis=_subject_axis(arrays), n_jobs=self.n_jobs
        )
        return found

    def score(self, X: Any, y: Any, sample_weight: Any = None, Z: Any = None) -> float:
        """The fractional drop in check loss against the best constant: 1 is perfect."""
        found = self.predict(X, Z)
        return float(d2_pinball_score(y, found, sample_weight=sample_weight, alpha=self.tau))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.missing == "allow"
        return tags

    def _fit(self, method: Any, X: Any, y: Any, Z: Any, **settings: Any) -> Self:
        if y is None:
            raise ValueError("requires y to be passed, but the target y is None")
        check_same_index(X=X, y=y)
        arrays, Z = self._split(X, Z, reset=True)
        shared = {name: getattr(self, name) for name in ("mask", "mesh", "missing", "n_jobs")}
        shared |= {"subject_axis": _subject_axis(arrays), "progress": False}
        self._keep(method, arrays, y, Z, **shared, **settings)
        self.coef_, self.gamma_ = self.fit_.coef, self.fit_.gamma
        return self

    def _keep(self, method: Any, arrays: Any, y: Any, Z: Any, **settings: Any) -> None:
        self.fit_ = method(arrays, _outcomes(y), real("tau", self.tau), Z, **settings)
        self.u_ = self.fit_.u

    def _split(self, X: Any, Z: Any, reset: bool) -> tuple[Any, Any]:
        """The arrays, and the covariates from `Z` or from the columns of `X`."""
        check_same_index(X=X, Z=Z)
        if _is_rich(X) and self.covariates is None and self.shape is None:
            return X, Z
        refuse_masked("X", X)
        # A mask may hide NaN, so the core checks the cells.
        is_strict = self.mask is None and self.missing == "error"
        rules = {"allow_nd": True, "ensure_all_finite": is_strict, "estimator": self}
        rules["ensure_min_samples"] = 3 if reset else 1
        if self.covariates is None:
            arrays = validate_data(self, X, reset=reset, **rules)
        elif Z is not None:
            raise ValueError("Z: expected none, since `covariates` names columns of X")
        else:
            table = (
                X if hasattr(X, "columns") else check_array(X, dtype=None, ensure_all_finite=False)
            )
            validate_data(self, table, reset=reset, skip_check_array=True)
            names = list(getattr(table, "columns", ()))
            wanted = (
                [self.covariates] if isinstance(self.covariates, str | int) else self.covariates
            )
            if absent := [c for c in wanted if isinstance(c, str) and c not in names]:
                raise ValueError(
                    f"covariates: expected columns of X, but it lacks {absent}; in a pipeline, "
                    'give positions, or keep the names with set_output(transform="pandas")'
                )
            places = np.arange(table.shape[1])
            own = places[[names.index(c) if isinstance(c, str) else c for c in wanted]]
            Z = _safe_indexing(table, own.tolist(), axis=1)
            arrays = check_array(
                _safe_indexing(table, np.delete(places, own).tolist(), axis=1), **rules
            )
        if self.shape is not None and arrays.shape[1:] != tuple(self.shape):
            if arrays.shape[1:] != (np.prod(self.shape),):
                raise ValueError(
                    f"shape: expected {arrays[0].size} cells in one row, got {self.shape}"
                )
            arrays = arrays.reshape(len(arrays), *self.shape)
        return arrays, Z


def _outcomes(y: Any) -> Any:
    is_rich = hasattr(y, "iloc") or hasattr(y, "mask") or hasattr(y, "dims")
    return y if is_rich else column_or_1d(y, warn=True)


def _subject_axis(arrays: Any) -> int | None:
    """One image of all subjects has them where its format does."""
    return None if is_file(arrays) else 0


def _is_rich(X: Any) -> bool:
    """Whether converting X to an array would fail, load it, or lose its labels or its mask."""
    if has_files(X) or hasattr(X, "chunks") or np.ma.isMaskedArray(X):
        return True
    is_series = isinstance(X, list) or (getattr(X, "ndim", 0) == 1 and not hasattr(X, "nnz"))
    first = next(iter(X), None) if is_series else None
    return isinstance(first, str) or any(
        hasattr(first, name)
        for name in ("__fspath__", "dataobj", "axes", "dims", "mask", "toarray")
    )


class PQTRRegressor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _QuantileRegressor):  # type: ignore[misc]
    """`pqtr` as an estimator. `fit_` is the whole fit, and `transform` gives the latent scores.

    Parameters
    ----------
    tau, u, mask, mesh, missing, n_jobs
        As in `pqtr`.
    shape
        One subject's shape, if `X` is a table with a row of cells, in C order, for each subject.
    covariates
        The columns of such a table that are covariates, by name or position. Packed like this they
        pass through any pipeline, splitter and scorer, which the argument `Z` does not.
    """

    def __init__(
        self,
        tau: float = 0.5,
        u: int | Sequence[int] | None = None,
        *,
        shape: Shape = None,
        covariates: Columns = None,
        mask: Any = None,
        mesh: Any = None,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.tau, self.u, self.shape = tau, u, shape
        self.covariates, self.mask, self.n_jobs = covariates, mask, n_jobs
        self.mesh, self.missing = mesh, missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, Z: Any = None) -> Self:
        self._fit(pqtr, X, y, Z, u=self.u, weights=sample_weight)
        self._n_features_out = self.fit_.core.size
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # by default a plain vector gets one direction
        return tags

    def transform(self, X: Any) -> Floats:
        """The latent scores, without the covariates."""
        check_is_fitted(self)
        arrays, _ = self._split(X, None, reset=False)
        scores: Floats = self.fit_.transform(
            arrays, subject_axis=_subject_axis(arrays), n_jobs=self.n_jobs
        )
        return scores


class PQTRRegressorCV(_QuantileRegressor):
    """`pqtr_cv` as an estimator, with `PQTRRegressor`'s conventions. `u_` is its choice."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        tau: float = 0.5,
        u_grid: Sequence[int | Sequence[int]] | None = None,
        nfolds: int = 5,
        *,
        seed: int = 0,
        shape: Shape = None,
        covariates: Columns = None,
        mask: Any = None,
        mesh: Any = None,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.tau, self.u_grid, self.nfolds, self.seed, self.shape = tau, u_grid, nfolds, seed, shape
        self.covariates, self.mask, self.n_jobs = covariates, mask, n_jobs
        self.mesh, self.missing = mesh, missing

    def fit(self, X: Any, y: Any, Z: Any = None, groups: Any = None) -> Self:
        return self._fit(
            pqtr_cv, X, y, Z, u_grid=self.u_grid, nfolds=self.nfolds, groups=groups, seed=self.seed
        )


class _SelfTuning(_QuantileRegressor):
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        tau: float = 0.5,
        nfolds: int = 5,
        *,
        seed: int = 0,
        shape: Shape = None,
        covariates: Columns = None,
        mask: Any = None,
        mesh: Any = None,
        missing: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        self.tau, self.nfolds, self.seed, self.shape = tau, nfolds, seed, shape
        self.covariates, self.mask, self.n_jobs = covariates, mask, n_jobs
        self.mesh, self.missing = mesh, missing


class RefinedPQTRRegressor(_SelfTuning):
    """`pqtr_refined` as an estimator, with `PQTRRegressor`'s conventions."""

    def fit(self, X: Any, y: Any, Z: Any = None, groups: Any = None) -> Self:
        return self._fit(pqtr_refined, X, y, Z, nfolds=self.nfolds, groups=groups, seed=self.seed)


class DistributionRegressor(_SelfTuning):
    """`pqtr_distribution` as an estimator, with `PQTRRegressor`'s conventions.

    `predict` gives the `tau`-quantile, and `fit_` gives centiles, curves and probabilities.
    Times are a `Surv`, or for a splitter a record array of (event, time), as scikit-survival has.
    """

    def fit(self, X: Any, y: Any, Z: Any = None, groups: Any = None) -> Self:
        if isinstance(y, np.ndarray) and len(y.dtype) == 2:
            event, time = (y[name] for name in y.dtype.names or ())
            y = Surv(time, event)
        settings = {"nfolds": self.nfolds, "groups": groups, "seed": self.seed}
        return self._fit(pqtr_distribution, X, y, Z, **settings)

    def predict(self, X: Any, Z: Any = None) -> Any:
        """Each subject's quantile. A fit with `Z` refuses to predict without it."""
        check_is_fitted(self)
        arrays, Z = self._split(X, Z, reset=False)
        return self.fit_.predict(
            arrays, Z, self.tau, subject_axis=_subject_axis(arrays), n_jobs=self.n_jobs
        )

    def _keep(self, method: Any, arrays: Any, y: Any, Z: Any, **settings: Any) -> None:
        probability("tau", self.tau)
        self.fit_ = method(
            arrays, y if isinstance(y, Observations) else _outcomes(y), Z, **settings
        )
        self.spread_coef_ = self.fit_.spread_coef


class TPCRRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`tpcr` as an estimator. `fit_` is the whole fit, and `k_` the number of components.

    By default `rho` is 0, or, with a warning, a light ridge where `X` could fit `y` exactly.
    """

    intercept_: Any

    def __init__(
        self,
        k: int | Sequence[int] = 1,
        *,
        rho: float | None = None,
        scale_X: bool = False,
        scale_Y: bool = False,
        criterion: Any = "bic",
        n_jobs: int | None = None,
    ) -> None:
        self.k, self.rho, self.scale_X, self.scale_Y = k, rho, scale_X, scale_Y
        self.criterion, self.n_jobs = criterion, n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        check_same_index(X=X, y=y)
        refuse_masked("X", X)
        refuse_masked("y", y)
        X, y = validate_data(
            self,
            X,
            y,
            multi_output=True,
            y_numeric=True,
            ensure_min_samples=3,
            ensure_min_features=2,
        )
        settings = self.get_params()
        try:
            fit = tpcr(X, y, **settings | {"rho": self.rho or 0.0})
        except InputError as error:
            if self.rho is not None or error.kind != "unbounded_likelihood":
                raise
            rho = 1.0 if self.scale_X else float(X.var(axis=0).mean())
            warnings.warn(f"X could fit y exactly, so rho is {rho:.3g}", FitWarning, stacklevel=2)
            fit = tpcr(X, y, **settings | {"rho": rho})
        self.fit_ = fit
        self.coef_, self.intercept_ = (
            (fit.coef.T, fit.intercept) if y.ndim > 1 else (fit.coef[:, 0], fit.intercept[0])
        )
        self.k_ = fit.k
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.fit_.predict(validate_data(self, X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
