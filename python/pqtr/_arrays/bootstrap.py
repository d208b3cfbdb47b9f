"""The spread of a fit over resamples, and intervals for the covariates."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._archive import Saved
from .._common import wald
from .._common.arguments import Floats, choice, is_several
from .._common.report import FitWarning, Report, fields, table
from .._common.result import Entries, Result
from .._plots import maps
from .._records import Estimates, Observations
from .._sources.geometry import Indices, edge_sums, is_symmetric
from .._sources.scans import Arrays, SubjectAxis
from .._sources.writers import to_image, to_nifti
from .cautions import subject_notes, warn_of_wild
from .classes import coded
from .distribution import build_distribution
from .distribution_fit import DistributionFit
from .estimators import build_fits, pqtr
from .fit import Fit
from .methods import Dimensions, SolverOptions, given_method
from .missing import Missing
from .problem import make_study, quantile_levels
from .progress import watched

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Kind = Literal["sign_stability", "std_errors"]

_WITHHELD = {
    None: "",
    "dropped": "dropped",
    "scarce": "too few subjects or groups bear on it",
    "censored": "the outcome is censored",
    # Only in files of earlier releases.
    "confounded": "the arrays predict it, and have too many cells to adjust for",
}


class Effect(TypedDict):
    estimate: float
    std_error: float
    degrees_of_freedom: float
    bias: float | None
    withheld: str | None


@dataclass(eq=False, repr=False)
class Bootstrap(Result, kind="bootstrap"):
    """The result of `bootstrap`."""

    fit: Fit | DistributionFit
    tau: float
    std_errors: Floats
    """The spread of each cell of ``fit.coef``. The fit is biased, so this gives no interval."""
    sign_stability: Floats
    """The fraction of replicates in which each cell has the sign that it has in ``fit.coef``."""
    replicates: int
    failures: int
    """The replicates that could not be fitted, and were left out."""
    trust: Floats | None
    """The factor on each subject's weight: 1, unless its array lies far from the others."""
    _effects: list[Effect]

    @property
    def gamma(self) -> Floats:
        """The covariates' cross-fitted effects, on which `confint` is centred."""
        return np.array([effect["estimate"] for effect in self._effects])

    @property
    def gamma_std_errors(self) -> Floats:
        return np.array([effect["std_error"] for effect in self._effects])

    @property
    def gamma_bias(self) -> Floats:
        """The bias that errors in the arrays' fits may have left. It widens `confint` each way."""
        return np.array([effect["bias"] or 0.0 for effect in self._effects])

    def confint(self, level: float = 0.95) -> Floats:
        """A row of (lower, upper) for each covariate.

        The limits are infinite where no interval would hold its level; `covariates` says why.
        """
        # No degrees of freedom give infinite limits.
        degrees = [0.0 if one["withheld"] else one["degrees_of_freedom"] for one in self._effects]
        estimates = Estimates(self.gamma, self.gamma_std_errors, np.array(degrees))
        return wald.intervals(estimates, level) + np.outer(self.gamma_bias, [-1, 1])

    def covariates(self, level: float = 0.95) -> DataFrame:
        """Each covariate's effect and interval, or the reason that it has none."""
        import pandas as pd

        columns = ["term", "estimate", "std_error", "bias", "lower", "upper", "note"]
        return pd.DataFrame(self._terms(level), columns=columns).set_index("term")

    def table(self) -> DataFrame:
        """The cells, the most stable first. An edge of symmetric matrices sums its two cells."""
        return self.fit._geometry.table(*self._cells())

    def summary(self) -> Report:
        """The covariates' intervals and the most stable cells."""
        header = ("term", " estimate", " std. error", " bias", " 2.5%", " 97.5%", "")
        terms = [table("Covariates, cross-fitted", [header, *self._terms(0.95)])]
        return Report.of(
            self.__repr__(),
            *subject_notes(self.trust, self.fit.left_out),
            *terms * bool(self._effects),
            table("Most stable cells or edges", self.fit._geometry.rows(*self._cells(), 10)),
            "The cells' errors show spread, not bias: they give no intervals or p-values.",
        )

    def plot(self, ax: Axes | None = None, kind: Kind = "sign_stability") -> Axes:
        """Draws how far each sign's stability is above chance, or the standard errors."""
        geometry = self.fit._geometry
        if self._map(kind) is self.std_errors:
            return maps.draw(self.std_errors, geometry, "Standard error", ax, signed=False)
        values = np.sign(self.fit.coef) * np.maximum(2 * self.sign_stability - 1, 0)
        return maps.draw(values, geometry, "Mean sign, where it agrees with the fit", ax, limit=1)

    def to_nifti(
        self, path: Any = None, kind: Kind = "sign_stability", *, affine: Any = None
    ) -> Any:
        """One of the two maps as an image, as in `Fit.to_nifti`."""
        return to_nifti(self._map(kind), self.fit._geometry, path, affine)

    def to_image(self, path: Any = None, kind: Kind = "sign_stability") -> Any:
        """As `to_nifti`, in the format of `X`."""
        return to_image({kind: self._map(kind)}, self.fit._geometry, path)

    def __repr__(self) -> str:
        failed = f" ({self.failures} failed)" * bool(self.failures)
        entries = [
            ("tau", self.tau),
            *([("u", self.fit.u)] if isinstance(self.fit, Fit) else []),
            ("replicates", f"{self.replicates}{failed}"),
        ]
        return fields(f"Bootstrap of {self.fit._kind}", entries)

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(effects=self._effects, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields["_effects"] = entries.pop("effects")
        entries["tau"] = entries["tau"] or entries["fit"].tau
        return super()._restored(entries, **fields)

    def _map(self, kind: Kind) -> Floats:
        return choice(
            "kind", kind, {"sign_stability": self.sign_stability, "std_errors": self.std_errors}
        )

    def _terms(self, level: float) -> list[tuple[Any, ...]]:
        rows = zip(
            self.fit.covariate_names, self._effects, self.confint(level).tolist(), strict=True
        )
        return [
            (
                name,
                effect["estimate"],
                effect["std_error"],
                effect["bias"] or 0.0,
                *limits,
                _WITHHELD[effect["withheld"]],
            )
            for name, effect, limits in rows
        ]

    def _cells(self) -> tuple[tuple[Indices, ...], dict[str, Floats]]:
        coef, errors = self.fit.coef, self.std_errors
        if symmetric := is_symmetric(coef) and is_symmetric(errors):
            coef, errors = edge_sums(coef), edge_sums(errors)
        cells = self.fit._geometry.ranked(-self.sign_stability, -np.abs(coef), symmetric=symmetric)
        return cells, {
            "effect" if symmetric else "coef": coef,
            "std_error": errors,
            "sign_stability": self.sign_stability,
        }


def bootstrap(
    X: Any,
    y: ArrayLike | Observations,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    u: Dimensions | None = None,
    *,
    method: Callable[..., Any] = pqtr,
    replicates: int = 500,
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
    **options: Unpack[SolverOptions],
) -> Any:
    """Refit a method, tuning included, to resamples of the subjects.

    It gives a `Bootstrap`, or a list for a sequence of `tau`. Without `u`, each resample chooses
    its own. The other arguments are `pqtr`'s.

    Parameters
    ----------
    method, **options
        As in `cross_validate`. Each replicate of `pqtr_refined` or `pqtr_distribution` takes as
        long as a fit, so ask for fewer.
    replicates
        The number of resamples, at least 19.
    groups
        A label for each subject. Whole groups are resampled, so there must be at least 5.
    """
    estimator, taus = given_method(method, {"u": u, **options}), quantile_levels(tau)
    arrays, (y, names) = Arrays(X, subject_axis, mask, labels, mesh, missing), coded(y)
    study = make_study(arrays, y, Z, n_jobs, weights, groups=groups)
    draws = study.draws("replicates", replicates, seed)
    with watched(study.problem, "bootstrap", progress) as problem:
        described = _core.bootstrap(problem, taus, estimator, draws)
    fitted = [found.pop("fit") for found in described]
    fits: Iterable[Fit | DistributionFit]
    if estimator.name == "pqtr_distribution":
        fits = [build_distribution(fitted[0], study, names, stacklevel=3)] * len(taus)
    else:
        fits = build_fits(fitted, study, stacklevel=3)
    each = zip(fits, taus, described, strict=True)
    results = [
        Bootstrap(fit, level, **found, replicates=draws.number) for fit, level, found in each
    ]
    warn_of_wild(results[0].trust, study.geometry.left_out, 2)
    if failures := results[0].failures:
        message = f"{failures} of {draws.number} resamples could not be fitted and were left out"
        warnings.warn(message, FitWarning, stacklevel=2)
    return results if is_several(tau) else results[0]
