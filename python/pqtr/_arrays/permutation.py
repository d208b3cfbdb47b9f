"""Permutation tests of whether the arrays matter, and where."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import choice, is_several
from .._common.report import warn_about
from .._records import Draws, Observations
from .._sources.scans import Arrays, SubjectAxis
from .cautions import warn_of_wild
from .classes import coded
from .missing import Missing
from .permutation_result import SCHEMES, PermutationTest
from .problem import Study, make_study, quantile_levels
from .progress import watched

Scheme = Literal["subjects", "within groups", "whole groups"]
Clusters = bool | Literal["grid", "edges"]


def permutation_test(
    X: Any,
    y: ArrayLike | Observations,
    tau: float | Iterable[float] = 0.5,
    Z: Any = None,
    *,
    permutations: int = 999,
    groups: ArrayLike | None = None,
    scheme: Scheme | None = None,
    clusters: Clusters = False,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Test whether the arrays matter at a quantile, given the covariates, and in which cells.

    It gives a `PermutationTest`, or a list for a sequence of `tau`, which are not corrected for
    each other. The other arguments are `pqtr`'s.

    Parameters
    ----------
    y
        Numbers, ``Surv(time, event)``, two named classes, or an ordered categorical column.
    permutations
        At least 19. No p-value is below ``1 / (permutations + 1)``.
    groups
        A label for each subject. Small groups, such as families or one person's visits, change
        sign as a whole. In large ones, such as sites, subjects are permuted within the group.
    scheme
        "subjects", "within groups" or "whole groups", to make that choice yourself.
    clusters
        Whether to test clusters of neighbouring cells too. Symmetric matrices are taken as the
        edges of a network, and other arrays as a grid, unless it is "grid" or "edges".
    weights
        Sampling weights. Each subject stays one independent draw, whatever its weight.
    """
    arrays, taus = Arrays(X, subject_axis, mask, labels, mesh, missing), quantile_levels(tau)
    study = make_study(arrays, coded(y)[0], Z, n_jobs, weights, groups=groups)
    study, draws = _planned(
        study, study.draws("permutations", permutations, seed), scheme, clusters
    )
    with watched(study.problem, "permutation_test", progress) as problem:
        described = _core.permutation_test(problem, taus, draws)
    tests = [_build(one, level, study, draws) for one, level in zip(described, taus, strict=True)]
    warn_about(tests[0].dropped, True, 2)
    warn_of_wild(tests[0].trust, study.geometry.left_out, 2)
    return tests if is_several(tau) else tests[0]


def difference_test(
    X: Any,
    y: ArrayLike,
    tau: Iterable[float] = (0.1, 0.9),
    Z: Any = None,
    *,
    permutations: int = 999,
    groups: ArrayLike | None = None,
    scheme: Scheme | None = None,
    clusters: Clusters = False,
    seed: int = 0,
    subject_axis: SubjectAxis = None,
    mask: Any = None,
    mesh: Any = None,
    missing: Missing = "error",
    weights: ArrayLike | None = None,
    labels: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PermutationTest:
    """Test whether the arrays' effect differs between quantiles, or only shifts the outcome.

    With more than two levels it tests for a trend. A cell's correlation is positive if its effect
    grows with the level. It costs three or four `pqtr_refined` fits more than `permutation_test`.
    """
    arrays, taus = Arrays(X, subject_axis, mask, labels, mesh, missing), quantile_levels(tau)
    study = make_study(arrays, coded(y)[0], Z, n_jobs, weights, groups=groups)
    study, draws = _planned(
        study, study.draws("permutations", permutations, seed), scheme, clusters
    )
    with watched(study.problem, "difference_test", progress) as problem:
        test = _build(_core.difference_test(problem, taus, draws), taus, study, draws)
    warn_about(test.dropped, True, 2)
    warn_of_wild(test.trust, study.geometry.left_out, 2)
    return test


def _planned(
    study: Study, draws: Draws, scheme: Scheme | None, clusters: Clusters
) -> tuple[Study, Draws]:
    if scheme is not None:
        choice("scheme", scheme, SCHEMES)
    is_flag, order = isinstance(clusters, bool | np.bool_), len(study.problem.x.shape)
    kind = None if is_flag else choice("clusters", clusters, {"grid": "grid", "edges": "edges"})
    if clusters:
        study.geometry.require_mesh()
    problem = study.problem
    if kind is not None:
        problem = problem._replace(neighbours=study.geometry.neighbours(order, kind))
    return study._replace(problem=problem), draws._replace(scheme=scheme, clusters=bool(clusters))


def _build(found: dict[str, Any], tau: Any, study: Study, draws: Draws) -> PermutationTest:
    found["dropped"] = study.names(found["dropped"])
    return PermutationTest(
        **found,
        tau=tau,
        permutations=draws.number,
        _geometry=study.geometry,
        _neighbours=study.problem.neighbours.kind,
    )
