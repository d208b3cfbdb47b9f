"""The one reading of a table's columns and their types, for formulas, covariates and `tpcr`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arguments import (
    Floats,
    as_array,
    describe_type,
    flatten,
    is_missing,
    is_number,
    is_several,
    sorted_levels,
)
from .errors import TextError

Place = Callable[[int], str]
"""How the user knows a row, such as "subject 7"."""

# Whole numbers in text are taken as codes, such as those of sites, only if there are this few.
_MOST_CODES = 20
_NUMERAL = re.compile(r"[-+−(]?[$€£]? ?[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)? ?[%$€£)]?")  # noqa: RUF001
_MISSING_MARKS = {"na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", ".", "-", "--", "?"}


def subject(position: int) -> str:
    return f"subject {position}"


class Column(NamedTuple):
    values: Any
    """Floats, booleans or a pandas array of dates or durations; with `levels`, codes from 0."""
    missing: NDArray[np.bool_]
    kind: Literal["number", "time", "text", "category", "ordered"]
    levels: list[Any] | None = None

    def rows(self, chosen: Any) -> "Column":
        return self._replace(values=self.values[chosen], missing=self.missing[chosen])

    def without_unused_levels(self) -> "Column":
        if self.levels is None:
            return self
        used = np.bincount(self.values[~self.missing], minlength=len(self.levels)) > 0
        codes = np.append(np.cumsum(used) - 1, -1)[self.values]
        return self._replace(values=codes, levels=[self.levels[at] for at in np.flatnonzero(used)])

    def with_bids_gaps(self) -> "Column":
        """The text "n/a" as a missing value, and as numbers any column that only it made text."""
        if self.kind != "text" or self.levels is None or "n/a" not in self.levels:
            return self
        missing = self.missing | (self.values == self.levels.index("n/a"))
        rest = self._replace(
            values=np.where(missing, -1, self.values), missing=missing
        ).without_unused_levels()
        if not all(map(is_plain_number, levels := rest.levels or [])):
            return rest
        return Column(np.array([*map(float, levels), np.nan])[rest.values], missing, "number")

    def series(self) -> Any:
        """As pandas holds such a column."""
        import pandas as pd

        if self.levels is None:
            return pd.Series(self.values, copy=True)
        levels = pd.Index(self.levels, tupleize_cols=False)
        coded = pd.Series(pd.Categorical.from_codes(self.values, levels, self.kind == "ordered"))
        return coded.astype(levels.dtype) if self.kind == "text" else coded

    def numbers(self, where: str, place: Place = subject) -> Floats:
        """A duration is in days."""
        if self.levels is not None:
            if not (odd := [level for level in self.levels if not is_number(level)]):
                return np.asarray(np.array([*self.levels, np.nan], np.float64)[self.values])
            raise TextError(f"{where}: expected real numbers, got {self._culprit(odd, place)}")
        if self.kind == "time" and self.values.dtype.kind == "M":
            found = describe_type(self.values.dtype)
            raise TypeError(f"{where}: expected real numbers, got {found}; subtract a date")
        days = self.values / np.timedelta64(1, "D") if self.kind == "time" else self.values
        return np.where(self.missing, np.nan, days) if days.dtype == bool else np.asarray(days)

    def codes(self, levels: list[Any], where: str, place: Place = subject) -> NDArray[np.intp]:
        """Each row's place among the `levels` of a fit."""
        own, known = self.as_factor(), {level: code for code, level in enumerate(levels)}
        codes: NDArray[np.intp] = np.array([known.get(one, -1) for one in own.levels or ()] + [-1])[
            own.values
        ]
        if own.missing.any():
            raise ValueError(f"{where} is missing for {place(int(own.missing.argmax()))}")
        if (codes < 0).any():
            row = int(codes.argmin())
            found = (own.levels or [])[own.values[row]]
            alike = [level for level in levels if _spelling(level) == _spelling(found)]
            advice = (
                f"it saw {alike[0]!r}" if alike else "to predict for new levels, fit without it"
            )
            raise ValueError(
                f"{where} is {found!r} for {place(row)}, a level that the fit never saw; {advice}"
            )
        return codes

    def as_factor(self) -> "Column":
        """With a level for each value in use."""
        if self.levels is not None:
            return self.without_unused_levels()
        codes, distinct = self.series().factorize(sort=True)
        whole = all(isinstance(one, float) and one.is_integer() for one in distinct.tolist())
        return Column(
            codes,
            self.missing,
            "category",
            [int(one) if whole else one for one in distinct.tolist()],
        )

    def check_levels(
        self, where: str, place: Place = subject, may_be_numerals: bool = False
    ) -> None:
        """Refuses text that was probably meant as numbers, as missing or as another level."""
        levels = self.without_unused_levels().levels or []
        if self.kind == "text":
            marks = [level for level in levels if _spelling(level) in _MISSING_MARKS]
            if not may_be_numerals and _looks_numeric(
                [one for one in levels if one not in marks], bool(marks)
            ):
                raise TextError(
                    f"{where} looks numeric but holds text such as {self._culprit(levels, place)}; "
                    "convert it to numbers, with NaN for a missing one, or to a categorical column"
                )
            if marks:
                raise ValueError(
                    f"{where} holds {self._culprit(marks, place)}; make that None if it is "
                    "missing, or else make the column categorical"
                )
        # The letter case of declared levels, such as genotypes, is meant.
        spelled = {
            level: _spelling(level, fold=self.kind == "text")
            for level in levels
            if isinstance(level, str)
        }
        for spelling, count in Counter(spelled.values()).most_common(1):
            if count > 1:
                alike = [level for level, own in spelled.items() if own == spelling]
                first, second = (self._culprit([level], place) for level in alike[:2])
                raise ValueError(
                    f"{where} spells a level in two ways, {first} and {second}; mend one, "
                    "or make the column categorical if their letter case matters"
                )

    def _culprit(self, suspects: list[Any], place: Place) -> str:
        """The first of them in the column that is not a plain number, if any is not."""
        levels, odd = (
            self.levels or [],
            {one for one in suspects if not is_plain_number(one)} or set(suspects),
        )
        row = int(np.array([level in odd for level in levels] + [False])[self.values].argmax())
        return f"{levels[self.values[row]]!r:.60} for {place(row)}"


def _spelling(level: Any, fold: bool = True) -> str:
    words = unicodedata.normalize("NFKC", str(level)).split()
    text = " ".join("".join(filter(str.isprintable, word)) for word in words).strip()
    return text.casefold() if fold else text


def is_plain_number(level: Any) -> bool:
    try:
        return bool(np.isfinite(float(level)))
    except (TypeError, ValueError):
        return False


def _looks_numeric(levels: list[Any], has_marks: bool) -> bool:
    numerals = [text for text in map(_spelling, levels) if _NUMERAL.fullmatch(text)]
    are_codes = len(levels) <= _MOST_CODES and all(one.lstrip("+-").isdigit() for one in numerals)
    is_clean = len(numerals) == len(levels) and not has_marks
    return any(map(is_number, levels)) or (
        2 * len(numerals) > len(levels) and not (are_codes and is_clean)
    )


def read_column(where: str, given: Any) -> Column:
    """Any container of one value for each row. Blank text is missing."""
    if isinstance(dtype := getattr(given, "dtype", None), np.dtype) and dtype.kind in "biuf":
        given = given.to_numpy() if hasattr(given, "iloc") else given
        # Narrow integers would overflow in a product. Booleans stay, for ~, & and |.
        values = flatten(where, as_array(where, given)).astype(
            bool if dtype.kind == "b" else np.float64
        )
        return Column(values, np.isnan(values), "number")
    series = as_series(where, given)
    if series.dtype.kind in "mM":
        return Column(series.array.copy(), series.isna().to_numpy(), "time")
    if series.dtype == "category":
        levels = series.cat.categories.tolist()
        codes, kind = series.cat.codes.to_numpy(), "ordered" if series.cat.ordered else "category"
        order = [level for level in levels if not is_missing(level)]
    else:
        codes, distinct = series.factorize()
        levels, kind = distinct.tolist(), "text"
        order = sorted_levels([level for level in levels if not is_missing(level)])
    places = {level: code for code, level in enumerate(order)}
    codes = np.array([places.get(level, -1) for level in levels] + [-1])[codes]
    if kind == "text" and all(map(is_number, order)):
        is_flag = bool(order) and all(isinstance(level, bool | np.bool_) for level in order)
        return Column(
            np.array([*order, False if is_flag else np.nan], bool if is_flag else np.float64)[
                codes
            ],
            codes < 0,
            "number",
        )
    if kind == "text" and all(isinstance(level, date | timedelta) for level in order):
        import pandas as pd

        return read_column(
            where, (pd.to_datetime if isinstance(order[0], date) else pd.to_timedelta)(series)
        )
    return Column(codes, codes < 0, kind, order)  # type: ignore[arg-type]


def as_series(where: str, given: Any) -> Any:
    """Polars' and Arrow's categories become those of pandas."""
    import pandas as pd

    dtype = getattr(given, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        given = (
            given.array.__arrow_array__() if hasattr(given, "array") else given.__arrow_array__()
        )
    if hasattr(given, "null_count") and hasattr(given, "type"):
        return given.to_pandas()
    if hasattr(given, "null_count"):  # Polars, whose own conversion needs PyArrow
        if str(dtype).startswith("Enum"):
            return pd.Series(
                pd.Categorical(given.to_list(), given.dtype.categories.to_list(), ordered=True)
            )
        return pd.Series(
            given.to_numpy(), dtype="category" if str(dtype).startswith("Categorical") else None
        )
    if isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(given)
    # As objects, or a NaN among text would become "nan".
    return pd.Series(
        flatten(
            where,
            np.array(given, object) if isinstance(given, list | tuple) else as_array(where, given),
        )
    )


def table_columns(name: str, data: Any, one_row: bool = False) -> dict[Any, Any] | None:
    """A table's columns by name, or None for anything else. With `one_row`, a series is a row."""
    if one_row and hasattr(data, "iloc") and data.ndim == 1:
        data = data.to_dict()
    if isinstance(data, Mapping):
        return {key: own if is_several(own) else [own] for key, own in data.items()}
    names = (
        data.dtype.names
        if isinstance(data, np.ndarray)
        else getattr(
            data, "column_names" if hasattr(type(data), "column_names") else "columns", None
        )
    )
    if names is None:
        return None
    if repeated := [str(own) for own, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} has more than one column named {', '.join(sorted(repeated))}")
    return {own: data[own] for own in names}
