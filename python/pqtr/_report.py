"""Plain-text reports and warnings."""

import warnings
from collections.abc import Iterable, Sequence

from ._arguments import real


class FitWarning(UserWarning):
    """A fit went ahead, but not quite as asked."""


class Report(str):
    """Text that a console or a notebook shows as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def fields(title: str, entries: Sequence[tuple[str, object]]) -> str:
    width = max(len(name) for name, _ in entries) + 1
    return "\n".join([title, *(f"  {name + ':':<{width}} {value}" for name, value in entries)])


def table(title: str, rows: Iterable[Sequence[object]]) -> str:
    """The first row is the header. Users' names cannot break a line."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join([title, *(f"  {line}" for line in lines)])


def _cell(value: object) -> str:
    text = f"{value: .6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


def normal_reach(level: float) -> float:
    """The standard errors on each side of an interval of this level."""
    from statistics import NormalDist

    if not 0 < real("level", level) < 1:
        raise ValueError(f"level: expected a value strictly between 0 and 1, got {level}")
    return NormalDist().inv_cdf(0.5 + level / 2)


def warn_about(dropped: Sequence[object], converged: bool, stacklevel: int) -> None:
    if dropped:
        names = ", ".join(map(str, dropped))
        message = f"dropped as constant or as combinations of other columns: {names}"
        warnings.warn(message, FitWarning, stacklevel=stacklevel + 1)
    if not converged:
        message = (
            "the quantile regression could not be proved to be at its minimum; "
            "look for nearly collinear columns or wild values"
        )
        warnings.warn(message, FitWarning, stacklevel=stacklevel + 1)
