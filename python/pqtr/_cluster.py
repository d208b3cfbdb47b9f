"""The passes over a Dask array. They run on its workers, and only their results come back."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import Floats

Totals = tuple[Floats, Floats, list[list[Floats]]]
# A chunk of subjects, and the mask, as the core reads them.
Wrap = Callable[[NDArray[Any], Any], Any]


class Cluster:
    def __init__(self, array: Any, mask: Any, wrap: Wrap) -> None:
        """`array` has its subjects first."""
        from dask.delayed import delayed

        if array.numblocks[0] < array.npartitions or 0 in array.chunks[0]:
            array = array.rechunk(["auto", *array.shape[1:]])
        ends = list(accumulate(array.chunks[0], initial=0))
        self._rows = list(map(slice, ends, ends[1:]))
        self._delayed: Any = delayed
        self._chunks, self._array = array.to_delayed().ravel(), array
        self._wrap = self._delayed((wrap, mask), traverse=False)

    def _each(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared = [self._delayed(argument, traverse=False) for argument in arguments]
        pairs = zip(self._chunks, self._rows, strict=True)
        return [self._delayed(_on)(job, chunk, self._wrap, rows, *shared) for chunk, rows in pairs]

    def totals(self, sums: Floats, grams: Floats, squares: bool) -> Totals:
        # A subject with no weight may hold anything, so it must not set the centre.
        first = np.flatnonzero(sums.any(axis=1) | (not sums.any()))[:3]
        centre = self._delayed(_on)(_centre, self._array[first], self._wrap)
        parts = self._each(_totals, centre, (sums, grams, squares))
        # A fixed tree gives the same sums on any cluster.
        while len(parts) > 1:
            parts = [self._delayed(_add)(*parts[at : at + 4]) for at in range(0, len(parts), 4)]
        found: Totals = _compute(parts)[0]
        return found

    def project(self, centre: Floats, sets: list[list[Floats]]) -> list[Floats]:
        parts = _compute(self._each(_scores, centre, sets))
        return [np.concatenate(rows) for rows in zip(*parts, strict=True)]

    def inner_products(self, centre: Floats, arrays: list[Floats]) -> Floats:
        return np.concatenate(_compute(self._each(_products, centre, arrays)))


def _compute(tasks: list[Any]) -> Any:
    import dask
    from dask.base import compute

    # The graph carries a mean array or two. Scattering them would lose them with a worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}):
        return compute(*tasks)  # type: ignore[no-untyped-call]


def _on(
    job: Callable[..., Any], chunk: NDArray[Any], how: tuple[Wrap, Any], *arguments: Any
) -> Any:
    # Wrapped in a task of its own, a chunk would look small, and be sent between workers.
    return job(how[0](chunk, how[1]), *arguments)


def _centre(share: Any) -> Floats:
    none = np.empty((share.size, 0))
    return _core.share_totals(share, 0, None, (none, none, True))[0]


def _totals(share: Any, rows: slice, centre: Floats, tally: tuple[Floats, Floats, bool]) -> Totals:
    return _core.share_totals(share, rows.start, centre, (tally[0][rows], tally[1][rows], tally[2]))


def _add(*parts: Totals) -> Totals:
    centres, sums, grams = zip(*parts, strict=True)
    by_column = zip(*grams, strict=True)
    added = [[sum(same[1:], same[0]) for same in zip(*each, strict=True)] for each in by_column]
    return centres[0], sum(sums[1:], sums[0]), added


def _scores(share: Any, rows: slice, centre: Floats, sets: list[list[Floats]]) -> list[Floats]:
    return _core.share_scores(share, rows.start, centre, sets)


def _products(share: Any, rows: slice, centre: Floats, arrays: list[Floats]) -> Floats:
    return _core.share_products(share, rows.start, centre, arrays)
