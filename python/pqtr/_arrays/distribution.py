"""The entry point of the distribution model."""

from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .._common.report import warn_about
from .._records import Observations
from .._sources.scans import Arrays, SubjectAxis
from .cautions import warn_of
from .classes import coded
from .distribution_fit import DistributionFit
from .methods import make_method
from .missing import Missing
from .problem import Study, make_study
from .progress import watched


def pqtr_distribution(
    X: Any,
    y: ArrayLike | Observations,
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
) -> DistributionFit:
    """Fit each subject's whole outcome distribution, with nothing to tune.

    One fit gives quantiles at any level, centiles and z-scores, survival curves, and class
    probabilities. It learns the outcome's scale, so `y` needs no transformation.

    Parameters
    ----------
    y
        Numbers, which may be skewed, bounded or tied; ``Surv(time, event)`` or
        ``Surv(entry, time, event)``; two named classes; or an ordered categorical column.
    X, Z, nfolds, folds, groups, seed, subject_axis, mask, mesh, missing, weights, labels, n_jobs
        As in `pqtr_cv`.
    """
    y, names = coded(y)
    arrays = Arrays(X, subject_axis, mask, labels, mesh, missing)
    study = make_study(arrays, y, Z, n_jobs, weights, folds=folds, groups=groups)
    method, split = make_method("pqtr_distribution"), study.split(nfolds, seed)
    with watched(study.problem, method.name, progress) as problem:
        (described,) = _core.fit(problem, [0.5], method, split)
    return build_distribution(described, study, names, stacklevel=3)


def build_distribution(
    fields: dict[str, Any], study: Study, names: list[Any] | None, stacklevel: int
) -> DistributionFit:
    del fields["kind"], fields["tau"]
    fields["dropped"] = study.names(fields["dropped"])
    event, entry = study.problem.event, study.problem.entry
    warn_about(fields["dropped"], True, stacklevel)
    warn_of(
        [fields.pop("cautions") + [("unconverged", [])] * (not fields["converged"])],
        True,
        study.geometry.left_out,
        stacklevel,
    )
    if names is not None:
        if not fields["_model"]["classes"]:
            raise ValueError(
                f"y: expected two subjects for each of {len(names)} classes, got fewer"
            )
        # A class whose subjects all have the weight 0 keeps its column, with the probability 0.
        fields["_model"]["classes"] = list(map(float, range(len(names))))
    return DistributionFit(
        **fields,
        y=study.problem.y.copy(),
        event=None if event is None else event.copy(),
        entry=None if entry is None else entry.copy(),
        _names=names,
        _covariates=study.covariates,
        _geometry=study.geometry,
    )
