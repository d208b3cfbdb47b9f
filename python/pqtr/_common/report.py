"""Reports, in plain text and for notebooks, and warnings."""

import warnings
from collections.abc import Iterable, Sequence


class FitWarning(UserWarning):
    """A fit went ahead, but not quite as asked."""


class Table(str):
    """Plain text that remembers its cells, for a notebook to show."""

    caption: str
    rows: list[list[str]]
    has_header: bool

    @classmethod
    def of(
        cls, title: str, rows: list[list[str]], lines: Iterable[str], has_header: bool
    ) -> "Table":
        text = cls("\n".join([title, *(f"  {line}" for line in lines)]))
        text.caption, text.rows, text.has_header = title, rows, has_header
        return text

    def html(self) -> str:
        lines = [f"<table><caption>{_escaped(self.caption)}</caption>"]
        for index, row in enumerate(self.rows):
            tag = "th" if self.has_header and index == 0 else "td"
            lines.append(f"<tr>{''.join(f'<{tag}>{_escaped(cell)}</{tag}>' for cell in row)}</tr>")
        return "\n".join([*lines, "</table>"])


class Report(str):
    """Text that a console or a notebook shows as it is, without quotes."""

    parts: Sequence[str] = ()

    @classmethod
    def of(cls, *parts: str) -> "Report":
        report = cls("\n\n".join(parts))
        report.parts = parts
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(map(as_html, self.parts))


def as_html(text: str) -> str:
    if isinstance(text, Report):
        return text._repr_html_()
    return text.html() if isinstance(text, Table) else f"<p>{_escaped(text)}</p>"


def _escaped(text: str) -> str:
    from html import escape

    # Notebooks read $...$ as mathematics, unless the two signs are in different elements.
    return escape(text.strip()).replace("$", "<span>$</span>")


def fields(title: str, entries: Sequence[tuple[str, object]]) -> Table:
    width = max(len(name) for name, _ in entries) + 1
    lines = (f"{name + ':':<{width}} {value}" for name, value in entries)
    return Table.of(title, [[name, str(value)] for name, value in entries], lines, False)


def table(title: str, rows: Iterable[Sequence[object]]) -> Table:
    """The first row is the header. Users' names cannot break a line."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return Table.of(title, cells, lines, True)


def _cell(value: object) -> str:
    text = f"{value: .6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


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
