"""Wald intervals and tests."""

from .. import _core
from .._records import Estimates, Floats
from .arguments import real


def intervals(estimates: Estimates, level: float) -> Floats:
    """A row of (lower, upper) for each estimate."""
    return _core.wald_intervals(estimates, real("level", level))


def columns(estimates: Estimates, level: float) -> dict[str, Floats]:
    """The columns of a table of coefficients."""
    lower, upper = intervals(estimates, level).T
    return {
        "estimate": estimates.values,
        "std_error": estimates.std_errors,
        "lower": lower,
        "upper": upper,
        "p_value": _core.wald_p_values(estimates),
    }
