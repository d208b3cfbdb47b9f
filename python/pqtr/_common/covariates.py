"""Ordinary covariates: vectors, matrices and tables as a numeric matrix with named columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arguments import Floats, as_array
from .columns import Column, read_column, table_columns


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
            return self._matrix(_read({name: columns[name] for name in self.levels}), count)
        if len(columns) != len(self.levels):
            raise ValueError(f"Z: expected the covariates {wanted}, got {len(columns)} columns")
        return self._matrix(_read(columns), count)

    def _matrix(self, columns: list[Column], count: int) -> Floats:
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


def read_covariates(Z: Any) -> tuple[dict[Any, Column], bool]:
    """The columns by name, and whether the names are the user's."""
    columns, named = ({}, False) if Z is None else _split(Z)
    return dict(zip(columns, _read(columns), strict=True)), named


def training_covariates(
    columns: dict[Any, Column], named: bool, count: int
) -> tuple[Covariates, Floats]:
    if not columns:
        return _NONE, np.empty((count, 0))
    typed = [column.without_unused_levels() for column in columns.values()]
    for name, column in zip(columns, typed, strict=True):
        if column.levels is not None:
            column.check_levels(f"Z column {name!r}")
    coding = Covariates({name: own.levels for name, own in zip(columns, typed, strict=True)}, named)
    if len(coding.names) + 2 >= count > 0:
        widest = max(coding.levels, key=lambda name: len(coding.levels[name] or ()))
        levels = coding.levels[widest]
        raise ValueError(
            f"the model has at least {len(coding.names) + 2} coefficients but only {count} subjects"
            + (f"; column {widest!r} is a factor of {len(levels)} levels" if levels else "")
        )
    return coding, coding._matrix(typed, count)


def _split(Z: Any, one_row: bool = False) -> tuple[dict[Any, Any], bool]:
    """The columns by name, and whether the names are the user's."""
    if (columns := table_columns("Z", Z, one_row)) is not None:
        return columns, True
    if hasattr(Z, "name") and hasattr(Z, "to_numpy") and len(Z.shape) == 1:
        return {Z.name or "z0": Z}, False
    array = as_array("Z", Z)
    if array.dtype.kind == "U" and not isinstance(Z, np.ndarray):
        array = np.array(Z, dtype=object)  # keeps the numbers in mixed rows
    if array.ndim > 2:
        raise ValueError(f"Z: expected a vector, a matrix or a table, got shape {array.shape}")
    if array.ndim < 2:
        array = array.reshape((1, -1) if one_row else (-1, 1))
    return {f"z{index}": column for index, column in enumerate(array.T)}, False


def _read(columns: dict[Any, Any]) -> list[Column]:
    return [read_column(f"Z column {name!r}", column) for name, column in columns.items()]


def _numeric(where: str, column: Column) -> Floats:
    values = column.numbers(where)
    if column.missing.any() or not np.isfinite(values).all():
        subject = (column.missing | ~np.isfinite(values)).argmax()
        found = np.nan if column.missing[subject] else values[subject]
        raise ValueError(f"{where} is {found} for subject {subject}; values must be finite")
    return values


def _indicated(levels: list[Any]) -> list[Any]:
    # A lone level gives a constant column, which the fit drops and names.
    return levels[1:] or levels


def _indicators(where: str, column: Column, levels: list[Any]) -> Floats:
    indicated = np.arange(len(levels) - len(_indicated(levels)), len(levels))
    indicators: Floats = (column.codes(levels, where)[:, None] == indicated).astype(np.float64)
    return indicators
