"""The passes over a Dask array. They run on its workers, and only their results come back."""

import threading
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._records import Floats, Totals, TotalsRequest

# A chunk of subjects, and the mask, as the core reads them.
Wrap = Callable[[NDArray[Any], Any], Any]

_CONFIGURING = threading.Lock()


class Cluster:
    def __init__(self, array: Any, mask: Any, wrap: Wrap) -> None:
        """`array` has its subjects first."""
        from dask.base import get_scheduler
        from dask.delayed import delayed

        if array.numblocks[0] < array.npartitions or 0 in array.chunks[0]:
            array = array.rechunk(["auto", *array.shape[1:]])
        ends = list(accumulate(array.chunks[0], initial=0))
        self._rows = list(map(slice, ends, ends[1:]))
        self._delayed: Any = delayed
        # Passes start on other threads, which do not see a client that is current on this one.
        self._scheduler = get_scheduler(collections=[array])  # type: ignore[no-untyped-call]
        self._chunks, self._array = array.to_delayed().ravel(), array
        self._wrap = self._delayed((wrap, mask), traverse=False)

    def _each(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared = [self._delayed(argument, traverse=False) for argument in arguments]
        pairs = zip(self._chunks, self._rows, strict=True)
        return [self._delayed(_on)(job, chunk, self._wrap, rows, *shared) for chunk, rows in pairs]

    def fetch(self, part: slice) -> NDArray[Any]:
        found: NDArray[Any] = self._compute([self._array[part]])[0]
        return found

    def totals(self, sums: Floats, grams: Floats, squares: bool, centring: list[int]) -> Totals:
        """About a centre from the `centring` subjects."""
        centre = self._delayed(_on)(_centre, self._array[centring], self._wrap)
        parts = self._each(_totals, centre, TotalsRequest(sums, grams, squares))
        # A fixed tree gives the same sums on any cluster.
        while len(parts) > 1:
            parts = [self._delayed(_add)(*parts[at : at + 4]) for at in range(0, len(parts), 4)]
        found: Totals = self._compute(parts)[0]
        return found

    def project(self, centre: Floats, sets: list[list[Floats]]) -> list[Floats]:
        parts = self._compute(self._each(_scores, centre, sets))
        return [np.concatenate(rows) for rows in zip(*parts, strict=True)]

    def inner_products(self, centre: Floats, arrays: list[Floats], squared: bool) -> Floats:
        return np.concatenate(self._compute(self._each(_products, centre, arrays, squared)))

    def _compute(self, tasks: list[Any]) -> Any:
        import dask
        from dask.base import compute

        client: Any = getattr(self._scheduler, "__self__", None)
        if not hasattr(client, "gather"):
            return compute(*tasks, scheduler=self._scheduler)  # type: ignore[no-untyped-call]
        # The graph carries a mean array or two. Scattering them would lose them with a worker.
        # Settings are shared by all threads, so two that overlap would never be undone.
        with (
            _CONFIGURING,
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}),
        ):
            futures = client.compute(tasks)
        return client.gather(futures)


def _on(
    job: Callable[..., Any], chunk: NDArray[Any], how: tuple[Wrap, Any], *arguments: Any
) -> Any:
    # Wrapped in a task of its own, a chunk would look small, and be sent between workers.
    return job(how[0](chunk, how[1]), *arguments)


def _centre(subjects: Any) -> Floats:
    none = np.empty((subjects.size, 0))
    return _core.partition_totals(subjects, 0, None, TotalsRequest(none, none, True))["centre"]


def _totals(subjects: Any, rows: slice, centre: Floats, request: TotalsRequest) -> Totals:
    own = request._replace(sums=request.sums[rows], grams=request.grams[rows])
    return _core.partition_totals(subjects, rows.start, centre, own)


def _add(*parts: Totals) -> Totals:
    return _core.add_totals(parts)


def _scores(subjects: Any, rows: slice, centre: Floats, sets: list[list[Floats]]) -> list[Floats]:
    return _core.partition_scores(subjects, rows.start, centre, sets)


def _products(
    subjects: Any, rows: slice, centre: Floats, arrays: list[Floats], squared: bool
) -> Floats:
    return _core.partition_products(subjects, rows.start, centre, arrays, squared)
