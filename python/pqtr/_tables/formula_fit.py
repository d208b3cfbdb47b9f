"""What every fit of a formula has: named coefficients with their tests, and its rows."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from .. import _archive, _core
from .._archive import Saved
from .._common import wald
from .._common.report import Report, fields, table
from .._common.result import Entries, Result
from .._records import Estimates, Floats
from .saving import Probe, restored_rows, saved_rows
from .study import Study, caller_names

if TYPE_CHECKING:
    from pandas import DataFrame

CovType = Literal["adjusted", "sandwich"]

_MOST_NAMED = 10


class Uncertainty(NamedTuple):
    cov_type: str
    degrees_of_freedom: Floats
    influence: Floats | None
    influential: list[int]

    @classmethod
    def taken(cls, found: dict[str, Any], cov_type: str) -> Uncertainty:
        """Out of the core's fields."""
        return cls(cov_type, *map(found.pop, cls._fields[1:]))


class WaldTest(NamedTuple):
    """The test that some coefficients are all 0."""

    statistic: float
    """In large samples, chi-squared with `df` degrees of freedom."""
    df: int
    p_value: float


@dataclass(eq=False, repr=False)
class FormulaFit(Result, ABC):
    """Entries for a dropped parameter are NaN."""

    theta: Floats
    """All the parameters, in the order of `theta_names`."""
    theta_names: list[str]
    theta_cov: Floats
    """Their covariance."""
    loss: float
    dropped: list[str]
    converged: bool
    _study: Study
    _uncertainty: Uncertainty

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @property
    def _reported(self) -> slice:
        return slice(None)

    @property
    def _linear_parts(self) -> list[int]:
        """Where in `theta` each run of the design's coefficients starts."""
        return [0]

    @property
    def coef(self) -> Floats:
        """The estimates, in the order of `names`."""
        return self.theta[self._reported]

    @property
    def names(self) -> list[str]:
        return self.theta_names[self._reported]

    @property
    def cov(self) -> Floats:
        return self.theta_cov[self._reported, self._reported]

    @property
    def cov_type(self) -> str:
        return self._uncertainty.cov_type

    @property
    def std_errors(self) -> Floats:
        return np.sqrt(np.abs(self.cov.diagonal()))

    @property
    def degrees_of_freedom(self) -> Floats:
        """Of each coefficient's t distribution; infinite for the plain sandwich."""
        return self._uncertainty.degrees_of_freedom[self._reported]

    @property
    def index(self) -> Any:
        """The labels of the rows in use, which predictions without new data follow."""
        return self._study.index

    @property
    def influential(self) -> Any:
        """The labels of the rows, or clusters' rows, with a third of a parameter's variance."""
        return self.index[self._uncertainty.influential]

    def influence(self) -> DataFrame:
        """How far each row moves each coefficient, to first order (dfbeta)."""
        import pandas as pd

        if (values := self._uncertainty.influence) is None:
            raise ValueError("the file of this fit holds no influence; fit it again")
        return pd.DataFrame(values[:, self._reported], self.index, self.names)

    @property
    def _estimates(self) -> Estimates:
        return Estimates(self.coef, self.std_errors, self.degrees_of_freedom)

    def confint(self, level: float = 0.95) -> Floats:
        """Wald intervals: a row of (lower, upper) for each of `coef`."""
        return wald.intervals(self._estimates, level)

    def table(self, level: float = 0.95) -> DataFrame:
        """Each of `coef` by name, with its standard error, Wald interval and p-value.

        A fit that did not converge has no p-values.
        """
        import pandas as pd

        columns = wald.columns(self._estimates, level)
        if not self.converged:
            columns["p_value"][:] = np.nan
        return pd.DataFrame(columns, pd.Index(self.names, name="term"))

    def wald_test(self, term: str | Sequence[str]) -> WaldTest:
        """Test that all the coefficients of a term are 0, such as a factor's or a spline's.

        `term` is as in the formula, or one of `names`, or a list of those to test together.
        """
        if not self.converged:
            raise ValueError("a fit that did not converge has no tests")
        owners = self._study.predictors(caller_names(1)).term_of
        owners = owners[len(owners) - len(self._study.names) :]
        groups: dict[str, list[int]] = {}
        for start in self._linear_parts:
            for at, owner in enumerate(owners, start):
                groups.setdefault(owner, []).append(at)
        known = {_term_key(name): [at] for at, name in enumerate(self.theta_names)}
        known |= {
            _term_key(f"{name[2:-1]}"): own for name, own in groups.items() if name[:2] == "C("
        }
        known |= {_term_key(name): own for name, own in groups.items()}
        terms = [term] if isinstance(term, str) else list(term)
        if unknown := [name for name in terms if _term_key(name) not in known]:
            raise ValueError(
                f"term: expected one of {list(groups) or self.names}, got {unknown[0]!r}"
            )
        chosen = {
            at for name in terms for at in known[_term_key(name)] if not np.isnan(self.theta[at])
        }
        if not chosen:
            raise ValueError(f"term: expected one that was not dropped, got {term!r}")
        degrees = self._uncertainty.degrees_of_freedom
        return WaldTest(**_core.joint_wald(sorted(chosen), self.theta, self.theta_cov, degrees))

    def summary(self, cov: bool = False) -> Report:
        """The rows used, the estimates with their tests, and on request their covariance."""
        parts: list[str] = [fields(self._title, self._figures()), *self._tables()]
        if cov:
            rows = ([name, *row] for name, row in zip(self.names, self.cov.tolist(), strict=True))
            parts.append(table("Covariance", [["", *self.names], *rows]))
        if labels := self.influential.tolist():
            listed = ", ".join(map(str, labels[:_MOST_NAMED])) + ", ..." * (
                len(labels) > _MOST_NAMED
            )
            parts.append(f"A few rows carry part of the fit (see influence()): {listed}.")
        return Report.of(*parts)

    def __repr__(self) -> str:
        estimates = zip(self.names, self.coef.tolist(), self.std_errors.tolist(), strict=True)
        title = f"{self._title}: {self._study.formula}" + " (not converged)" * (not self.converged)
        return table(title, [("term", " estimate", " std. error"), *estimates])

    def save(self, path: str | os.PathLike[str], *, row_labels: bool = False) -> None:
        """Write one .npz file for `load`. It replaces an old one only once it is whole.

        The data frame's index often identifies people, so it is left out unless `row_labels`. The
        loaded fit's `index` then holds the rows' positions in the data.
        """
        _archive.write(self._saved(row_labels=row_labels), path)

    @property
    def _probe(self) -> Probe | None:
        """The predictions of a model that reads the data frame itself."""
        return None

    def _saved(self, row_labels: bool = False, **entries: Any) -> Saved:
        rows = saved_rows(self._study, row_labels, self._probe)
        return super()._saved(rows=rows, uncertainty=self._uncertainty, **entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        plain = Uncertainty("sandwich", np.full(len(entries["theta"]), np.inf), None, [])
        own = entries.pop("uncertainty", None)
        fields["_uncertainty"] = plain if own is None else Uncertainty(**own)
        fields["_study"] = restored_rows(entries.pop("rows"), keep_frame=callable(fields.get("Q")))
        return super()._restored(entries, **fields)

    def _figures(self) -> list[tuple[str, object]]:
        rows, left_out = self._study.rows, self._study.left_out
        reasons = " and ".join(f"{count} for {why}" for why, count in left_out.items() if count)
        return [
            ("formula", self._study.formula),
            ("rows", f"{len(rows.y)}" + (f" (dropped {reasons})" if reasons else "")),
            *([] if rows.event is None else [("events", int(rows.event.sum()))]),
            *([] if rows.cluster is None else [("clusters", int(rows.cluster.max()) + 1)]),
            ("parameters", len(self.theta) - len(self.dropped)),
            ("covariance", self.cov_type),
        ]

    def _tables(self) -> list[str]:
        statistic = " z" if self.cov_type == "sandwich" else " t"
        rows: list[tuple[object, ...]] = [("term", " estimate", " std. error", statistic, "p")]
        columns = np.transpose([self.coef, self.std_errors, _core.wald_p_values(self._estimates)])
        for name, (estimate, error, p) in zip(self.names, columns.tolist(), strict=True):
            test = (
                (f"{estimate / error: .2f}", f"{p:.2g}")
                if self.converged and error > 0
                else ("", "")
            )
            cells = (" dropped", "", "", "") if name in self.dropped else (estimate, error, *test)
            rows.append((name, *cells))
        return [table("Coefficients", rows)]


class LinearFit(FormulaFit, ABC):
    """A fit that predicts the design times `coef`."""

    @property
    def fitted(self) -> Floats:
        """What `predict` gives for the rows of the fit."""
        return self._linear(None, "values")

    @property
    def residuals(self) -> Floats:
        return self._study.rows.y - self.fitted

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.dropped)

    @property
    def df_residual(self) -> int:
        return len(self.index) - self.rank

    def predict_std_errors(self, newdata: Any = None) -> Floats:
        """The standard error of each prediction."""
        return self._linear(newdata, "std_errors")

    def _linear(self, newdata: Any, part: str) -> Floats:
        """The design times `coef`: its "values" or its "std_errors"."""
        rows = self._study.new_rows(newdata, caller_names(2))
        return rows.spread(_core.linear_predictor(rows.design, self.coef, self.cov)[part])


def _term_key(term: str) -> tuple[str, ...]:
    """Neither spaces nor the order of an interaction matter."""
    return tuple(sorted(term.replace(" ", "").replace("`", "").replace('"', "'").split(":")))
