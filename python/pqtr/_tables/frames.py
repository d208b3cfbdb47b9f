"""Tables as data frames, and their rows as users know them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._common.arguments import check_same_index
from .._common.columns import Place, as_series, table_columns
from .._common.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame


def as_frame(name: str, data: Any) -> DataFrame:
    """With text for the columns' names."""
    import pandas as pd

    if not isinstance(data, pd.DataFrame) or not data.columns.is_unique:
        if (columns := table_columns(name, data, one_row=name == "newdata")) is None:
            raise TypeError(
                f"{name}: expected a data frame or a dict of columns, got {type(data).__name__}"
            )
        check_same_index(**{name: columns})
        longest = max(map(len, columns.values()), default=0)
        own = {
            key: list(one) * longest if len(one) == 1 and isinstance(one, list) else one
            for key, one in columns.items()
        }
        data = pd.DataFrame(
            {
                key: as_series(key, one) if hasattr(one, "null_count") else one
                for key, one in own.items()
            }
        )
    frame: DataFrame = data
    if frame.columns.inferred_type in ("string", "empty"):
        return frame
    return as_frame(name, frame.set_axis(list(map(str, frame.columns)), axis=1))


def row_of(index: Any) -> Place:
    return lambda position: f"row {index[position]}"


@contextmanager
def naming_rows(index: Any) -> Iterator[None]:
    """The core counts the rows that it was given; the user knows them by their labels."""
    try:
        yield
    except InputError as error:
        # An error with a note is the user's own, from their quantile function.
        if error.subject is not None and not hasattr(error, "__notes__"):
            error._reword(f" for row {index[error.subject]}")
        raise
