"""Each estimator's own options, for its fit and for the inference that is given it."""

from collections.abc import Iterable
from typing import Any, Literal, TypedDict

from .._common.arguments import choice, integer, is_several, real
from .._records import Method

Dimensions = int | Iterable[int]
Ties = Literal["share", "strict"]

OWN_OPTIONS = {
    "pqtr": ("u", "ridge", "ties", "maxit", "tol"),
    "pqtr_cv": ("u_grid", "ridge", "ties", "maxit", "tol"),
    "pqtr_refined": (),
    "pqtr_distribution": (),
}
_STRICT = {"share": False, "strict": True}


class SolverOptions(TypedDict, total=False):
    u_grid: Iterable[Dimensions] | None
    ridge: float | Iterable[float]
    ties: Ties
    maxit: int
    tol: float


class MethodOptions(SolverOptions, total=False):
    u: Dimensions | None


def make_method(
    name: str,
    u: Dimensions | None = None,
    u_grid: Iterable[Dimensions] | None = None,
    ridge: Any = 1e-8,
    ties: Ties = "share",
    maxit: int = 200,
    tol: float = 1e-8,
) -> Method:
    if u_grid is not None and not is_several(u_grid):
        raise TypeError(f"u_grid: expected a sequence of candidates for u, got {u_grid!r}")
    is_grid = name == "pqtr_cv" and is_several(ridge)
    return Method(
        name,
        None if u is None else _counts("u", u),
        None if u_grid is None else [_counts("u_grid", candidate) for candidate in u_grid],
        0.0 if is_grid else real("ridge", ridge),
        [real("ridge", value) for value in ridge] if is_grid else None,
        choice("ties", ties, _STRICT),
        integer("maxit", maxit),
        real("tol", tol),
    )


def given_method(function: Any, options: MethodOptions) -> Method:
    """The method of a `method=` argument, which takes only its own options."""
    name = getattr(function, "__name__", None)
    if name not in OWN_OPTIONS or not function.__module__.startswith("pqtr."):
        *others, last = OWN_OPTIONS
        raise TypeError(
            f"method: expected the function {', '.join(others)} or {last}, got {function!r:.60}"
        )
    for option, value in options.items():
        owners = [owner for owner, own in OWN_OPTIONS.items() if option in own]
        if not owners:
            raise TypeError(f"unexpected keyword argument {option!r}")
        if value is not None and name not in owners:
            raise ValueError(
                f"{option}: expected only with method={' or '.join(owners)}, got {name}"
            )
    return make_method(name, **options)


def _counts(name: str, u: Any) -> list[int]:
    return [integer(name, count, 1) for count in (u if is_several(u) else [u])]
