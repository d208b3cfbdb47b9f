"""A fitted model of each subject's whole outcome distribution."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._archive import Saved
from .._common.arguments import Floats, as_array, is_several, thread_count, vector
from .._common.columns import read_column
from .._common.covariates import Covariates
from .._common.report import FitWarning, Report, fields, table
from .._common.result import Entries, Result
from .._plots import distributions, maps
from .._records import Observations
from .._sources.geometry import Geometry
from .._sources.scans import SubjectAxis
from . import cautions
from .classes import class_codes
from .mapped import Mapped, Trial, prior_table, prior_weights
from .problem import quantile_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_UNITS = {
    "given": "per unit of a cell of X",
    "clipped": "per unit of a cell of X near its centre; less further out",
    "tangent": "per unit of a cell of log(R X R), where R is the mean matrix to the power -1/2",
}
_CENTILES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


@dataclass(eq=False, repr=False)
class DistributionFit(Mapped, kind="pqtr_distribution"):
    """The model ``g(y) = location(X, z) + spread(X, z) * error``.

    Without `X`, each method answers for the training subjects, from indices fitted without them.
    """

    coef: Floats
    """The mean rise of the location for a unit rise of each cell. `map_units` names the units."""
    spread_coef: Floats
    """The same for the log of the spread. It is zero unless the data show an effect."""
    gamma: Floats
    """The rise of the location for a unit rise of each of `covariate_names`."""
    locations: Floats
    """Each training subject's held-out location, on the scale g."""
    spreads: Floats
    """Its held-out spread."""
    y: Floats
    """The training outcomes; for named classes, their places in `classes`."""
    event: NDArray[np.bool_] | None
    """For survival times, whether each was observed."""
    entry: Floats | None
    """The time that each subject had to outlive, if they entered late."""
    trust: Floats
    """The factor on each subject's weight: 1, unless its array lies far from the others."""
    folds: NDArray[np.int64]
    """The fold of each subject, from 0."""
    converged: bool
    dropped: list[str]
    """The covariates that the intercept and the other covariates explain."""
    _model: dict[str, Any]
    _names: list[Any] | None
    _trials: list[Trial]
    _covariates: Covariates
    _geometry: Geometry

    def __post_init__(self) -> None:
        self.x_mean = self._model["x_mean"]

    @property
    def cells(self) -> str:
        """What predicted best: the cells as "given", "clipped", or in their "tangent" space."""
        return str(self._model["cells"])

    @property
    def map_units(self) -> str:
        """The units of `coef`, in words."""
        return f"log odds of a higher outcome, {_UNITS[self.cells]}"

    @property
    def classes(self) -> NDArray[Any] | None:
        """The values of an outcome that has up to 12, in the order of `probabilities`."""
        values = self._model["classes"] if self._names is None else self._names
        return np.array(values) if values else None

    @property
    def follow_up(self) -> float | None:
        """The last time of which the model can speak, if any was censored."""
        horizon: float | None = self._model["horizon"]
        return horizon

    @property
    def priors(self) -> dict[str, float]:
        """The weight of each kind of penalty in the location's map."""
        return prior_weights(self._trials)

    def predict(
        self,
        X: Any = None,
        Z: Any = None,
        tau: float | Iterable[float] = 0.5,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> NDArray[Any]:
        """Each subject's quantile, with a column for each level if `tau` is a sequence.

        They never cross. A time that is not reached within the follow-up is ``inf``.
        """
        subjects = self._subjects(X, Z, subject_axis, n_jobs)
        found = self._figures(subjects, "quantiles", quantile_levels(tau))
        found = found if is_several(tau) else found[:, 0]
        return found if self._names is None else np.array(self._names)[found.round().astype(int)]

    def cdf(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The centile of each subject's outcome, from 0 to 1.

        A value that many subjects share counts half of its own probability.
        """
        subjects = self._subjects(X, Z, subject_axis, n_jobs, y=y)
        return self._figures(subjects, "cdf", self._outcomes(X, y))[:, 0]

    def z_scores(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The standard normal quantile of each subject's centile."""
        subjects = self._subjects(X, Z, subject_axis, n_jobs, y=y)
        return self._figures(subjects, "z_scores", self._outcomes(X, y))[:, 0]

    def survival(
        self,
        X: Any,
        times: ArrayLike,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The probability that each subject's outcome exceeds each of `times`: a column each."""
        given = times if is_several(times) else [times]
        is_duration = as_array("times", given).dtype.kind in "mO"
        values = (
            read_column("times", given).numbers("times") if is_duration else vector("times", given)
        )
        return self._figures(self._subjects(X, Z, subject_axis, n_jobs), "survival", values)

    def probabilities(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """Each subject's probability of each of `classes`."""
        return self._figures(self._subjects(X, Z, subject_axis, n_jobs), "probabilities", [])

    def table(self) -> "DataFrame":
        """The cells inside the mask, by their labels, with the largest `coef` first."""
        cells = self._geometry.ranked(-np.abs(self.coef), symmetric=False)
        return self._geometry.table(cells, {"coef": self.coef, "spread_coef": self.spread_coef})

    def plot(
        self, ax: "Sequence[Axes] | None" = None, *, networks: Any = None, background: Any = None
    ) -> "list[Axes]":
        """Draws `coef` and `spread_coef`, each on its own scale. `ax` holds an axes for each."""
        panels = distributions.pair(ax)
        drawn = {"Location": self.coef, "Log spread": self.spread_coef}
        for (title, values), panel in zip(drawn.items(), panels, strict=True):
            maps.draw(
                values,
                self._geometry,
                "Coefficient",
                panel,
                networks=networks,
                background=background,
                mean=self.x_mean,
            ).set_title(title)
        return panels

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """Draws how often the training outcomes were below their held-out quantiles."""
        if self.classes is None and self.event is None:
            return distributions.centile_calibration(self.cdf(), ax)
        # Ties and censoring hide a centile, but not whether the middle outcome was passed.
        middle = np.sort(self.y if self.event is None else self.y[self.event])
        cut = min(middle[len(middle) // 2], np.unique(middle)[-2])
        name = cut if self._names is None else self._names[int(cut)]
        chances = self.survival(None, [cut])[:, 0]
        seen = Observations(self.y, self.event, self.entry)
        return distributions.risk_calibration(chances, seen, cut, name, ax)

    def plot_centiles(self, tau: Iterable[float] = _CENTILES, ax: "Axes | None" = None) -> "Axes":
        """Draws the training outcomes against their held-out locations, with centile curves."""
        taus, (grid, spreads) = (
            quantile_levels(tau),
            distributions.trend(self.locations, self.spreads),
        )
        curves = self._figures([grid, spreads], "quantiles", taus)
        return distributions.centile_chart(
            self.locations, self.y, self.event, grid, curves, taus, ax
        )

    def plot_survival(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draws each subject's survival curve, or without `X` the mean of each third by risk."""
        times = np.linspace(min(0.0, self.y.min()), self.follow_up or self.y.max(), 200)
        curves = self.survival(X, times, Z, subject_axis=subject_axis)
        return distributions.survival(times, curves, self.locations if X is None else None, ax)

    def summary(self) -> Report:
        """The model, the covariates' coefficients and the largest cells of `coef`."""
        terms = [
            (name, " dropped" if name in self.dropped else estimate)
            for name, estimate in zip(self.covariate_names, self.gamma.tolist(), strict=True)
        ]
        parts: list[str] = (
            [table("Covariates, in log odds", [("term", " estimate"), *terms])] if terms else []
        )
        if self.coef.any():
            parts += [
                self._largest(),
                f"The units are {self.map_units}.",
                *prior_table(self.priors),
            ]
        else:
            parts.append("The arrays did not help to locate held-out subjects, so coef is zero.")
        return Report.of(
            self.__repr__(), *parts, *cautions.subject_notes(self.trust, self.left_out)
        )

    def __repr__(self) -> str:
        if self.event is not None:
            outcome = f"times, with {self.event.sum()} events"
        else:
            outcome = "numbers" if self.classes is None else f"{len(self.classes)} classes"
        entries = [
            ("subjects", len(self.y)),
            ("outcome", outcome),
            ("array shape", " x ".join(map(str, self.coef.shape))),
            ("cells", self.cells),
            ("spread", "follows the array" if self.spread_coef.any() else "ignores the array"),
            ("covariates", len(self.gamma) - len(self.dropped)),
        ]
        return fields("Distributional tensor regression", entries)

    def _subjects(
        self, X: Any, Z: Any, subject_axis: SubjectAxis, n_jobs: int | None, **paired: Any
    ) -> list[Floats]:
        new = self._new_subjects(X, Z, subject_axis, **paired)
        if new is None:
            return [self.locations, self.spreads]
        return _core.locate_subjects(self._model, *new, thread_count(n_jobs))

    def _outcomes(self, X: Any, y: ArrayLike | None) -> Floats:
        if y is None and X is not None:
            raise ValueError("y: expected the outcomes that go with X, got None")
        if y is None:
            return self.y
        if isinstance(y, Observations):
            raise TypeError("y: expected plain times, since a censored one has no centile")
        return vector("y", y) if self._names is None else class_codes(y, self._names)

    def _figures(self, subjects: list[Floats], figure: str, values: ArrayLike) -> Floats:
        found = _core.distribution_figures(self._model, subjects, figure, np.array(values, float))
        if np.isnan(found).any():
            message = f"the follow-up ended at {self.follow_up:g}, so later times get NaN"
            warnings.warn(message, FitWarning, stacklevel=3)
        return found

    def _saved(self, **entries: Any) -> Saved:
        return super()._saved(model=self._model, names=self._names, trials=self._trials, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        fields |= {f"_{name}": entries.pop(name) for name in ("model", "names", "trials")}
        return super()._restored(entries, **fields)


@dataclass(eq=False, repr=False)
class DistributionLevels(Result, kind="distribution_levels"):
    """Some quantile levels of one `DistributionFit`."""

    fit: DistributionFit
    tau: list[float]

    def predict(
        self,
        X: Any = None,
        Z: Any = None,
        *,
        subject_axis: SubjectAxis = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """A column for each level."""
        return self.fit.predict(X, Z, self.tau, subject_axis=subject_axis, n_jobs=n_jobs)

    def __repr__(self) -> str:
        return repr(self.fit)
