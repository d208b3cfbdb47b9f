"""The rows of a fit in a saved file: the least that it needs, as the rest may identify people."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._common.columns import read_column
from .._records import Floats, Observations
from .study import Study

if TYPE_CHECKING:
    from pandas import DataFrame

Probe = Callable[["DataFrame"], Floats]


def saved_rows(study: Study, row_labels: bool, quantiles: Probe | None) -> dict[str, Any]:
    """Only running a user's function shows what it reads, so what `quantiles` depend on stays."""
    import pandas as pd

    index = study.index if row_labels else pd.Index(study.positions, name="position")
    if quantiles is None or study.frame is None:
        columns = {name: column.series() for name, column in study.columns.items()}
        table = pd.DataFrame(columns, pd.RangeIndex(len(index))).set_axis(index)
    else:
        table, expected = study.frame, quantiles(study.frame)
        for reduce in _reductions(study, table, index):
            try:
                if np.array_equal(quantiles(smaller := reduce(table)), expected):
                    table = smaller
            except Exception:  # the function misses what was taken out, in a way of its own
                continue
    return {
        "formula": study.formula,
        "response": study.left,
        "right": study.right,
        "others": study.others,
        "response_columns": study.response_columns,
        "columns": [
            {"name": name, "levels": own.levels if own.kind == "category" else None}
            for name, own in study.columns.items()
        ],
        "variables": [
            {"name": name, "value": own} for name, own in study.plain_variables().items()
        ],
        "design_names": study.names,
        "table": table,
        "positions": study.positions,
        "design": study.design,
        "observed": study.rows,
        "left_out": [{"reason": why, "count": count} for why, count in study.left_out.items()],
    }


def _reductions(
    study: Study, table: DataFrame, index: Any
) -> Iterator[Callable[[DataFrame], DataFrame]]:
    import pandas as pd

    for name in map(str, table):
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            own = study.columns.get(name)
            if own is None or own.levels == own.without_unused_levels().levels:
                yield partial(
                    pd.DataFrame.assign, **{name: table[name].cat.remove_unused_categories().array}
                )
        if name not in study.columns:
            yield partial(pd.DataFrame.drop, columns=name)
    yield partial(pd.DataFrame.set_axis, labels=index)


def restored_rows(entries: dict[str, Any], keep_frame: bool) -> Study:
    table, columns = entries["table"], {}
    for name, levels in ((own["name"], own["levels"]) for own in entries["columns"]):
        columns[name] = column = read_column(name, table[name])
        if levels is not None:
            columns[name] = column._replace(
                values=column.codes(levels, name), kind="category", levels=levels
            )
    return Study(
        entries["formula"],
        entries["response"],
        entries["right"],
        entries.get("others") or [],
        entries["response_columns"],
        columns,
        {own["name"]: own["value"] for own in entries.get("variables") or ()},
        entries["design_names"],
        table.index,
        entries["positions"],
        entries["design"],
        Observations(**entries["observed"]),
        {own["reason"]: own["count"] for own in entries["left_out"]},
        table if keep_frame else None,
    )
