"""One piece of Python in a formula, with what each of its names meant at the time of the fit."""

import ast
import builtins
import difflib
import reprlib
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._common.columns import Column
from .survival import Surv

Names = Mapping[str, Any]

# A script's own function of such a name would not remember the fit.
_RESERVED = ("C", "I", "center", "scale", "standardize", "Surv")
_FROM_R = {
    **dict.fromkeys(["factor", "as_factor"], "write C(x)"),
    **{name: f"pass {name}= to the fit" for name in ("cluster", "offset")},
    "ns": "write cr(x, df=3, constraints='center')",
    "relevel": "write C(x, Treatment('reference'))",
    "ifelse": "write np.where(test, yes, no)",
    "TRUE": "write True",
    "FALSE": "write False",
}
POWER = "^ and ** outside I() cross terms, and ^ is no power in Python; write I(x**2)"


class Coded(NamedTuple):
    """What ``C(values, ...)`` asks for."""

    values: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Scope:
    """The names that a formula may use, and those of the caller's that it did."""

    def __init__(self, columns: Collection[str], names: Names, quoted: Mapping[str, str]) -> None:
        self.columns, self._names, self.quoted = columns, names, quoted
        self.used: dict[str, Any] = {}

    def column(self, name: str) -> str | None:
        """Python reads some letters of a bare name, such as the micro sign, as others."""
        if name in self.quoted or name in self.columns:
            return self.quoted.get(name, name)
        alike = (own for own in self.columns if unicodedata.normalize("NFKC", own) == name)
        return None if name.isascii() else next(alike, None)

    def value(self, name: str, is_called: bool) -> Any:
        from formulaic.transforms import TRANSFORMS

        own = {
            **vars(builtins),
            **TRANSFORMS,
            "sqrt": np.sqrt,
            "Surv": Surv,
            "C": lambda values, *rest, **more: Coded(values, rest, more),
        }
        if name in self._names and not (
            is_called and (name in _RESERVED or not callable(self._names[name]))
        ):
            value = self._names[name]
            # Modules and open files cannot be copied, and need not be.
            with suppress(TypeError):
                value = value if callable(value) else deepcopy(value)
            return self.used.setdefault(name, value)
        if name in own and (
            is_called or name in ("np", "contr", "float", "int", "str", "bool") or name.istitle()
        ):
            return own[name]
        raise self.unknown(name, is_called)

    def unknown(self, name: str, is_called: bool = False) -> ValueError:
        folded = {own.strip().casefold(): own for own in self.columns}
        near = [] if is_called else difflib.get_close_matches(name.casefold(), folded, 1)
        advice = _FROM_R.get(name) or (near and f"did you mean {folded[near[0]]!r}?")
        if not (advice or is_called):
            advice = f"the table has {reprlib.repr(list(self.columns))}"
        problem = (
            f"{name}() terms are not supported"
            if is_called
            else f"no column or variable is named {name!r}"
        )
        return ValueError(f"formula: {problem}" + (f"; {advice}" if advice else ""))


class Expression(ast.NodeTransformer):
    """Every use of a name gets a plain name of its own, so that no two calls share a state."""

    def __init__(self, tree: ast.expr, scope: Scope, label: str) -> None:
        self.label, self._scope = label, scope
        self.columns: dict[str, str] = {}
        self.as_text: set[str] = set()
        """The columns that it only codes as a factor, or calls a method of."""
        self.is_stateful = False
        self._values: dict[str, Any] = {}
        nodes = [] if isinstance(tree, ast.Name) else list(ast.walk(tree))
        self._local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id
            for node in nodes
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        tree = self.visit(tree)
        self.bare = self.columns.get(tree.id) if isinstance(tree, ast.Name) else None
        """The column that it merely names."""
        self._code = self.bare or compile(
            ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval"
        )

    def __call__(self, columns: Mapping[str, Column]) -> Any:
        if self.bare is not None:
            return columns[self.bare]
        given = {alias: columns[name].series() for alias, name in self.columns.items()}
        try:
            with np.errstate(all="ignore"):
                return eval(self._code, self._values | given)
        except Exception as error:  # it runs any function of the user's
            raise ValueError(
                f"formula: {self.label} failed with {type(error).__name__}: {error}"
            ) from error

    def _alias(self, into: dict[str, Any], meaning: Any) -> ast.Name:
        into[alias := f"_{len(self.columns) + len(self._values)}"] = meaning
        return ast.Name(alias, ast.Load())

    def _column(self, name: str) -> ast.Name:
        if name not in self._scope.columns:
            raise self._scope.unknown(name)
        return self._alias(self.columns, name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._local:
            return node
        if (name := self._scope.column(node.id)) is not None:
            return self._column(name)
        return self._alias(self._values, self._scope.value(node.id, is_called=False))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        # A column named as in R, with a dot, is not an attribute.
        if (name := self._scope.column(ast.unparse(node))) is not None:
            return self._column(name)
        if ast.unparse(node.value) == "np":
            return ast.Attribute(self._alias(self._values, np), node.attr, ast.Load())
        return ast.Attribute(self._as_text(self.visit(node.value)), node.attr, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = (
            node.func.id
            if isinstance(node.func, ast.Name) and node.func.id not in self._local
            else None
        )
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        if name is None:
            node.func = self.visit(node.func)
        else:
            function = self._scope.value(name, is_called=True)
            if getattr(function, "__is_stateful_transform__", False):
                function, self.is_stateful = partial(function, _state={}), True
            node.func = self._alias(self._values, function)
        node.args, node.keywords = (
            list(map(self.visit, node.args)),
            list(map(self.visit, node.keywords)),
        )
        if name == "C" and node.args:
            self._as_text(node.args[0])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor) and isinstance(
            getattr(node.right, "value", None), int | float
        ):
            raise ValueError(f"formula: in {self.label}, {POWER}")
        return self.generic_visit(node)

    def _as_text(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in self.columns:
            self.as_text.add(self.columns[node.id])
        return node
