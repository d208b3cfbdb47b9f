"""The least of a data frame that a saved fit needs. The rest may identify people."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._records import Floats
from .formula import Study

if TYPE_CHECKING:
    from pandas import DataFrame

Reduction = Callable[["DataFrame"], "DataFrame"]


def minimal_table(
    study: Study, row_labels: bool, quantiles: Callable[[DataFrame], Floats] | None
) -> DataFrame:
    """The columns of the formula's right side, with the rows numbered and no unused levels.

    Only running a user's function shows what else it reads, so whatever its `quantiles` depend on
    stays too.
    """
    table = study.frame
    expected = np.empty(0) if quantiles is None else quantiles(table)
    for reduce in _reductions(table, study.terms.columns, None if row_labels else study.positions):
        smaller = reduce(table)
        try:
            if quantiles is None or np.array_equal(quantiles(smaller), expected):
                table = smaller
        except Exception:  # the function misses what was taken out, in a way of its own
            continue
    return table


def _reductions(
    table: DataFrame, needed: Collection[str], positions: ArrayLike | None
) -> Iterator[Reduction]:
    import pandas as pd

    for name in table:
        if name not in needed:
            yield partial(pd.DataFrame.drop, columns=name)
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            yield partial(_without_unused_levels, name=name)
    if positions is not None:
        yield lambda table: table.set_axis(pd.Index(np.asarray(positions), name="position"))


def _without_unused_levels(table: DataFrame, name: Hashable) -> DataFrame:
    if name not in table:
        return table
    return table.assign(**{str(name): table[name].cat.remove_unused_categories()})
