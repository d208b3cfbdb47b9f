"""Ordinary covariates: vectors, matrices and tables as a numeric matrix with named columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arguments import Floats, as_array, floats, is_missing, labels, sorted_levels, vector

# Whole numbers in text are taken as codes, such as those of sites, only if there are this few.
_MOST_CODES = 20
_NUMERAL = re.compile(r"\s*[-+]?\d*([.,]\d+)?([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Covariates:
    """How the covariates of a fit were coded, so that new ones are coded alike."""

    levels: dict[Any, list[Any] | None]
    """For each column, the levels of a factor (the first is the reference), or None."""
    named: bool

    def entries(self) -> dict[str, Any]:
        return {"columns": column_entries(self.levels), "named": self.named}

    @classmethod
    def restored(cls, entries: dict[str, Any]) -> "Covariates":
        return cls(column_levels(entries["columns"]), entries["named"])

    @property
    def names(self) -> list[str]:
        """A name for each column of the numeric matrix."""
        names = []
        for column, levels in self.levels.items():
            if levels is None:
                names.append(str(column))
            else:
                names += [f"{column}[{level}]" for level in _indicated(levels)]
        return names

    def encode(self, Z: Any, count: int) -> Floats:
        if not self.levels:
            if Z is not None and _split(Z)[0]:
                raise ValueError("Z: expected none, since the fit had no covariates")
            return np.empty((count, 0))
        wanted = ", ".join(map(str, self.levels))
        if Z is None:
            raise ValueError(f"Z: expected the covariates of the fit ({wanted}), got None")
        columns, named = _split(Z, one_row=count == 1 and len(self.levels) > 1)
        if named and self.named:
            if absent := [str(name) for name in self.levels if name not in columns]:
                raise ValueError(f"Z: expected columns {wanted}, but it lacks {', '.join(absent)}")
            return self._matrix([columns[name] for name in self.levels], count)
        if len(columns) != len(self.levels):
            raise ValueError(f"Z: expected the covariates {wanted}, got {len(columns)} columns")
        return self._matrix(list(columns.values()), count)

    def _matrix(self, columns: list[Any], count: int) -> Floats:
        blocks: list[Floats] = []
        for (name, levels), column in zip(self.levels.items(), columns, strict=True):
            where = f"Z column {name!r}" if self.named else f"Z column {len(blocks)}"
            block = (
                _numeric(where, column) if levels is None else _indicators(where, column, levels)
            )
            if len(block) != count:
                raise ValueError(
                    f"Z: expected a row for each of {count} subjects, got {len(block)}"
                )
            blocks.append(block)
        return np.column_stack(blocks)


def column_entries(levels: Mapping[Any, list[Any] | None]) -> list[dict[str, Any]]:
    return [{"name": name, "levels": own} for name, own in levels.items()]


def column_levels(entries: list[dict[str, Any]]) -> dict[Any, list[Any] | None]:
    return {column["name"]: column["levels"] for column in entries}


_NONE = Covariates({}, named=False)


def training_covariates(Z: Any, count: int) -> tuple[Covariates, Floats]:
    columns, named = ({}, False) if Z is None else _split(Z)
    if not columns:
        return _NONE, np.empty((count, 0))
    coding = Covariates(
        {name: levels_of(f"Z column {name!r}", column) for name, column in columns.items()}, named
    )
    if len(coding.names) + 2 >= count > 0:
        widest = max(coding.levels, key=lambda name: len(coding.levels[name] or ()))
        levels = coding.levels[widest]
        raise ValueError(
            f"the model has at least {len(coding.names) + 2} coefficients but only {count} subjects"
            + (f"; column {widest!r} is a factor of {len(levels)} levels" if levels else "")
        )
    return coding, coding._matrix(list(columns.values()), count)


def _split(Z: Any, one_row: bool = False) -> tuple[dict[Any, Any], bool]:
    """The columns by name, and whether the names are the user's."""
    if one_row and hasattr(Z, "iloc") and Z.ndim == 1:
        Z = Z.to_dict()
    if isinstance(Z, Mapping):
        return {name: [v] if np.isscalar(v) else v for name, v in Z.items()}, True
    names = Z.dtype.names if isinstance(Z, np.ndarray) else getattr(Z, "columns", None)
    if names is not None:
        names = list(names)
        if repeated := {str(name) for name in names if names.count(name) > 1}:
            raise ValueError(f"Z has more than one column named {', '.join(sorted(repeated))}")
        return {name: Z[name] for name in names}, True
    if hasattr(Z, "name") and hasattr(Z, "to_numpy"):
        return {Z.name or "z0": Z}, False
    array = as_array("Z", Z)
    if array.dtype.kind == "U" and not isinstance(Z, np.ndarray):
        array = np.array(Z, dtype=object)  # keeps the numbers in mixed rows
    if array.ndim > 2:
        raise ValueError(f"Z: expected a vector, a matrix or a table, got shape {array.shape}")
    if array.ndim < 2:
        array = array.reshape((1, -1) if one_row else (-1, 1))
    return {f"z{index}": column for index, column in enumerate(array.T)}, False


def levels_of(where: str, column: Any) -> list[Any] | None:
    """The levels of a text or categorical column."""
    dtype = getattr(column, "dtype", None)
    # Polars' Categorical, unlike its Enum and pandas' category, has no order of its own.
    ordered = str(dtype).startswith(("category", "Enum"))
    declared = ordered or str(dtype).startswith("Categorical")
    values = np.asarray(column)
    if not declared and (
        values.dtype.kind not in "OSUT"
        or not any(isinstance(v, str | bytes) and not is_missing(v) for v in values.flat)
    ):
        return None
    levels = sorted_levels(labels(where, column))
    if declared:
        present = set(levels)
        order = list(getattr(dtype, "categories", ())) if ordered else levels
        return [level for level in order if level in present]
    numerals = [found for level in levels if (found := _NUMERAL.fullmatch(str(level)))]
    mixed = any(not isinstance(level, str | bytes) for level in levels)
    if mixed or (
        2 * len(numerals) > len(levels)
        and (len(numerals) > _MOST_CODES or any(found[1] for found in numerals))
    ):
        odd = [level for level in levels if not _NUMERAL.fullmatch(str(level))] or levels[-1:]
        raise TypeError(
            f"{where} looks numeric but holds text such as {odd[0]!r}; "
            "convert it to numbers, or to a categorical column"
        )
    return levels


def _numeric(where: str, column: Any) -> Floats:
    values = vector(where, column)
    if not (finite := np.isfinite(values)).all():
        subject = finite.argmin()
        raise ValueError(
            f"{where} is {values[subject]} for subject {subject}; values must be finite"
        )
    return values


def _indicated(levels: list[Any]) -> list[Any]:
    # A lone level gives a constant column, which the fit drops and names.
    return levels[1:] or levels


def _indicators(where: str, column: Any, levels: list[Any]) -> Floats:
    codes = {level: code for code, level in enumerate(levels)}
    entries = labels(where, column)
    for subject, entry in enumerate(entries):
        if entry not in codes:
            raise ValueError(
                f"{where} is {entry!r} for subject {subject}, a level that the fit never saw; "
                "to predict for new levels, fit without that column"
            )
    indicated = [codes[level] for level in _indicated(levels)]
    return floats(where, np.array([codes[entry] for entry in entries])[:, None] == indicated)
