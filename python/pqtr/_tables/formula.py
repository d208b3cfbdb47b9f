"""A formula's two sides. formulaic parses it and codes its factors, under generated plain names."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._common.columns import Column, Place, read_column
from .._records import Floats, Observations
from .expression import Coded, Expression, Names, Scope
from .survival import observations, roles

Columns = Mapping[str, Column]

_QUOTED = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_GENERATED = re.compile(r"_pq\d+_")


class Sides(NamedTuple):
    left: str
    right: str


@lru_cache(256)
def sides(formula: str) -> Sides:
    """Splits at the ~ that is outside all brackets and quotes."""
    masked = _QUOTED.sub(lambda quote: "q" * len(quote[0]), formula)
    places = [
        token.source_start
        for token in _tokens(masked)
        if token.kind.value == "operator" and "~" in token.token
    ]
    at = masked.index("~", places[0]) if len(places) == 1 else 0
    if not all(found := Sides(formula[:at].strip(), formula[at + 1 :].strip())):
        raise ValueError(f"formula: expected text such as 'y ~ age + site', got {formula!r}")
    return found


@lru_cache(256)
def _tokens(text: str) -> tuple[Any, ...]:
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        return tuple(tokenize(text))
    except FormulaicError as error:
        raise ValueError(f"formula: {str(error).splitlines()[0]}") from None


@lru_cache(256)
def _terms(algebra: str) -> Any:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        return Formula(algebra)
    except (FormulaicError, IndexError) as error:
        raise ValueError(f"formula: {str(error).splitlines()[0]}") from None


class _Side:
    """Each quotation has a generated name while formulaic reads the side, and is never code."""

    def __init__(self, text: str, columns: Collection[str], names: Names) -> None:
        self._quotes: dict[str, str] = {}
        self._text = _QUOTED.sub(lambda quote: self._named(quote[0]), text)
        quoted = {name: own[1:-1] for name, own in self._quotes.items() if own[0] == "`"}
        self.scope = Scope(columns, names, quoted)

    def _named(self, quote: str) -> str:
        self._quotes[name := f"_pq{len(self._quotes)}_"] = quote
        return name

    def _restored(self, text: str, quotes: str = "`'\"") -> str:
        def quote(name: re.Match[str]) -> str:
            return own if (own := self._quotes.get(name[0], " "))[0] in quotes else name[0]

        return _GENERATED.sub(quote, text)

    def _tree(self, code: str) -> ast.expr:
        if self.scope.column(code) is not None:
            return ast.Name(code, ast.Load())
        try:
            return ast.parse(f"({self._restored(code, _STRINGS)})", mode="eval").body
        except SyntaxError as error:
            advice = "; write C(x)" if "as.factor" in code else "; put an odd name in backticks"
            raise ValueError(
                f"formula: {self._restored(code)} is not Python ({error.msg}){advice}"
            ) from None

    def _expression(self, tree: ast.expr) -> Expression:
        name = self.scope.column(tree.id) if isinstance(tree, ast.Name) else None
        return Expression(
            tree, self.scope, self._restored(ast.unparse(tree)) if name is None else name
        )


_STRINGS = "'\""


class Response(_Side):
    """The left side. The arguments of `Surv` are read apart, as predictions need no event."""

    def __init__(self, text: str, columns: Collection[str], names: Names) -> None:
        super().__init__(text, columns, names)
        tree = self._tree(
            self._text.removeprefix("{").removesuffix("}") if self._text[0] == "{" else self._text
        )
        parts = {"y": tree}
        is_surv = isinstance(tree, ast.Call) and ast.unparse(tree.func) == "Surv"
        if (
            isinstance(tree, ast.Call)
            and is_surv
            and not any(isinstance(own, ast.Starred) for own in tree.args)
        ):
            parts = roles(tree.args, {keyword.arg: keyword.value for keyword in tree.keywords})
        self.parts = {role: self._expression(part) for role, part in parts.items()}
        if any(part.is_stateful for part in self.parts.values()):
            raise ValueError(f"formula: {text} uses a transform that is only for the right side")

    def columns(self, wanted: Collection[str] = ("entry", "y", "event")) -> list[str]:
        return [
            name
            for role in self.parts
            if role in wanted
            for name in self.parts[role].columns.values()
        ]

    def observe(
        self,
        columns: Columns,
        count: int,
        place: Place,
        wanted: Collection[str] = ("entry", "y", "event"),
    ) -> Observations:
        values = {role: part(columns) for role, part in self.parts.items() if role in wanted}
        if isinstance(values["y"], Observations):
            return values["y"]
        return observations(
            {role: _column(self.parts[role], own, count) for role, own in values.items()}, place
        )


class Predictors(_Side):
    """The right side. Its first `design` fixes the levels and the state of each transform."""

    def __init__(
        self, text: str, columns: Collection[str], names: Names, others: list[str]
    ) -> None:
        """A dot stands for the `others`."""
        super().__init__(text, columns, names)
        self._generated: dict[tuple[str, bool], str] = {}
        self.factors: dict[str, Expression] = {}
        self.has_dot = any(token.token == "." for token in _tokens(self._text))
        words = [self._word(token, others) for token in _tokens(self._text)]
        for left, operator, right in zip(words, words[1:], words[2:], strict=False):
            if left in self.factors and (
                operator in ("^", "**") or (operator in ":*" and left == right)
            ):
                own = self.factors[left].label
                raise ValueError(
                    f"formula: {own} crossed with itself is no square; write I({own}**2)"
                )
        if "|" in words:
            raise ValueError(
                f"formula: expected text such as 'y ~ age + site', got a | in {text!r}"
            )
        self._terms = _terms(" ".join(words))
        in_use = {factor.expr for term in self._terms for factor in term.factors}
        self.factors = {name: own for name, own in self.factors.items() if name in in_use}
        self.columns = list(
            dict.fromkeys(name for own in self.factors.values() for name in own.columns.values())
        )
        self.names: list[str] = []
        self.term_of: list[str] = []
        """For each column of the design, its name and its term's."""
        self._levels: dict[str, list[Any] | None] = {}
        self._spec: Any = None

    def _word(self, token: Any, others: list[str]) -> str:
        if token.token == ".":
            quoted = {self._named(f"`{name}`"): name for name in others}
            self.scope.quoted = {**self.scope.quoted, **quoted}
            return f"({' + '.join(map(self._factor, quoted)) or 1})"
        return (
            self._factor(token.token)
            if token.kind.value in ("name", "python")
            else str(token.token)
        )

    def _factor(self, code: str) -> str:
        factor = self._expression(self._tree(code))
        key = (factor.label, False) if factor.bare is None else (factor.bare, True)
        name = self._generated.setdefault(key, f"_pq{len(self._generated)}_")
        self.factors.setdefault(name, factor)
        return name

    def design(self, columns: Columns, count: int, place: Place) -> Floats:
        values = {
            name: self._coded(name, own(columns), count, place)
            for name, own in self.factors.items()
        }
        terms = [[factor.expr for factor in term.factors] for term in self._terms]
        if all(type(own) is np.ndarray and own.ndim == 1 for own in values.values()):
            # With nothing to code, formulaic would take longer than a small fit.
            design = np.ones((len(terms), count)).T
            for column, term in zip(design.T, terms, strict=True):
                for name in term:
                    column *= values[name] if name in values else float(name)
            names = owners = [
                ":".join(name for name in term if name in values) or "Intercept" for term in terms
            ]
        else:
            design, names, owners = self._materialised(values, count)
        self.names, self.term_of = (
            [_GENERATED.sub(lambda name: self.factors[name[0]].label, one) for one in each]
            for each in (names, owners)
        )
        if not (finite := np.isfinite(design)).all():
            row, at = np.argwhere(~finite)[0]
            raise ValueError(f"formula: {self.names[at]} is {design[row, at]} for {place(row)}")
        return design

    @property
    def has_intercept(self) -> bool:
        return len(self._terms) > 0 and str(self._terms[0]) == "1"

    def _materialised(
        self, values: dict[str, Any], count: int
    ) -> tuple[Floats, list[str], list[str]]:
        import pandas as pd

        rows = pd.DataFrame(index=pd.RangeIndex(count))
        matrix = (self._spec or self._terms).get_model_matrix(
            rows, context=values, output="numpy", na_action="ignore"
        )
        self._spec = matrix.model_spec
        owners = [str(part.term) for part in self._spec.structure for _ in part.columns]
        return (
            np.asarray(matrix, np.float64).reshape(count, -1),
            list(self._spec.column_names),
            owners,
        )

    def _coded(self, name: str, value: Any, count: int, place: Place) -> Any:
        """Numbers, a block of them, or a factor with the levels of the fit."""
        from formulaic.transforms import C

        if _is_block(value):
            return value
        factor, coding = (
            self.factors[name],
            value if isinstance(value, Coded) else Coded(value, (), {}),
        )
        column = _column(factor, coding.values, count)
        if name not in self._levels:
            is_factor = coding is value or column.levels is not None
            self._levels[name] = (
                list(coding.keywords.get("levels") or column.as_factor().levels or ())
                if is_factor
                else None
            )
        if (levels := self._levels[name]) is None:
            return column.numbers(repr(factor.label), place)
        codes = column.codes(levels, factor.label, place)
        return C(
            Column(codes, codes < 0, "category", levels).series(),
            *coding.arguments,
            **coding.keywords,
        )


def _is_block(value: Any) -> bool:
    return isinstance(value, Mapping) or getattr(value, "ndim", 1) == 2


def _column(factor: Expression, value: Any, count: int) -> Column:
    if not isinstance(value, Column):
        if np.ndim(value) == 0:
            raise ValueError(f"formula: {factor.label} is not a column, but {value!r:.60}")
        value = read_column(factor.label, getattr(value, "__wrapped__", value))
    if len(value.missing) != count:
        raise ValueError(
            f"formula: {factor.label} has {len(value.missing)} values for {count} rows; "
            "make it a column of the data"
        )
    column: Column = value
    return column


def check_rows_are_separate(factor: Expression, columns: Columns, count: int) -> None:
    """New rows come in any company, so each row's value must follow from that row alone."""

    def table(chosen: Any) -> Any:
        value = factor({name: columns[name].rows(chosen) for name in factor.columns.values()})
        value = (
            value.values
            if isinstance(value, Coded)
            else value.y
            if isinstance(value, Observations)
            else value
        )
        parts = list(value.values()) if isinstance(value, Mapping) else [value]
        return np.column_stack([np.asarray(part) for part in parts])

    whole = table(slice(None))
    keys = whole[:, 0] if whole.dtype.kind in "biufmM" else whole[:, 0].astype(str)
    order = np.argsort(keys, kind="stable")
    for chosen in (order[:1], order[-1:], np.arange(count - 1, -1, -1 - count // 20)[1:]):
        found, expected = table(chosen) if len(chosen) else whole[:0], whole[chosen]
        is_real = whole.dtype.kind == found.dtype.kind == "f"
        if found.shape != expected.shape or not (
            np.allclose(found, expected, 1e-9, 1e-12 * np.abs(expected).max(initial=0))
            if is_real
            else (found == expected).all()
        ):
            raise ValueError(
                f"formula: {factor.label} changes with the other rows, so predictions would be "
                "wrong; use center(x) or scale(x), which remember the fit, or make it a column"
            )
