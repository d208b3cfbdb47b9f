"""What Q-estimation fits: a built-in family or a user's function, and the weight on each level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._common.arguments import Floats, floats, real, vector
from .frames import as_frame, naming_rows

if TYPE_CHECKING:
    from pandas import DataFrame

QuantileFunction = Callable[..., ArrayLike]
WeightFunction = Callable[[Floats], ArrayLike]


@dataclass(frozen=True)
class Family:
    """A built-in model for `qest`."""

    name: str
    shape: str | None = None
    """The name of the parameter that comes before the coefficients."""
    prefixes: tuple[str, ...] = ("",)
    """One for each linear predictor."""

    def parameter_names(self, columns: list[str]) -> list[str]:
        linear = [prefix + column for prefix in self.prefixes for column in columns]
        return [self.shape, *linear] if self.shape else linear


def Qnorm() -> Family:
    """The normal distribution with mean ``x @ beta``. The parameters are (log sigma, beta)."""
    return Family("normal", "log_sigma")


def Qlognormal() -> Family:
    """A response whose logarithm is normal with mean ``x @ beta``: (log sigma, beta)."""
    return Family("log-normal", "log_sigma")


def Qgamma() -> Family:
    """The gamma distribution with scale ``exp(x @ beta)``: (log shape, beta)."""
    return Family("gamma", "log_shape")


def Qweibull() -> Family:
    """The Weibull distribution with scale ``exp(x @ beta)``: (log shape, beta).

    A positive coefficient lengthens the time. The log hazard ratios are ``-shape * beta``.
    """
    return Family("Weibull", "log_shape")


def Qpois() -> Family:
    """A Poisson count of mean ``exp(x @ beta + offset)``, whole or plus a uniform variable."""
    return Family("Poisson")


def Qnegbin() -> Family:
    """A count of mean ``mu = exp(x @ beta + offset)`` and variance ``mu + mu**2 / size``.

    The parameters are (log size, beta). Counts with no extra variance get a large size.
    """
    return Family("negative binomial", "log_size")


def Qunif(min: bool = True) -> Family:
    """The uniform distribution between two linear predictors, or without `min` from 0 to one."""
    return (
        Family("uniform", None, ("min:", "max:"))
        if min
        else Family("uniform from 0", None, ("max:",))
    )


def family_named(name: str) -> Family:
    families = (Qnorm(), Qlognormal(), Qgamma(), Qweibull(), Qpois(), Qnegbin())
    return {own.name: own for own in (*families, Qunif(), Qunif(min=False))}[name]


@dataclass(frozen=True)
class wtrunc:
    """A weight that leaves out the two tails of the quantile levels, for more robustness.

    It is 1 between `delta_left` and ``1 - delta_right``. With `smooth`, each edge is a normal
    distribution function of standard deviation `sigma`.
    """

    delta_left: float = 0.05
    delta_right: float = 0.05
    smooth: bool = False
    sigma: float = 0.01

    def __post_init__(self) -> None:
        level_weight(self)

    def __call__(self, tau: ArrayLike) -> Floats:
        levels = floats("tau", tau)
        return np.reshape(level_weight(self).at(levels.ravel().tolist()), levels.shape)


def level_weight(wtau: WeightFunction | None) -> _core.Weight:
    if wtau is None:
        return _core.Weight.truncated(0.0, 0.0, None)
    if isinstance(wtau, wtrunc):
        left, right = real("delta_left", wtau.delta_left), real("delta_right", wtau.delta_right)
        return _core.Weight.truncated(
            left, right, real("sigma", wtau.sigma) if wtau.smooth else None
        )
    if not callable(wtau) or isinstance(wtau, type):
        raise TypeError(f"wtau: expected wtrunc(...) or a function of tau, got {wtau!r}")

    def weights(levels: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = floats("wtau", wtau(levels))
        return np.full(len(levels), values) if values.ndim == 0 else vector("wtau", values)

    return _core.Weight.sampled(weights)


class Evaluator:
    """A user's quantile function on some rows, as the core calls it."""

    def __init__(self, Q: QuantileFunction, frame: Any, args: tuple[Any, ...]) -> None:
        self._function, self._frame, self._args = Q, frame, args
        self._chunks: dict[tuple[int, int], DataFrame] = {}

    def __call__(self, theta: Floats, start: int, stop: int, tau: Floats) -> Floats:
        if (start, stop) not in self._chunks:
            self._chunks[start, stop] = self._frame.iloc[start:stop].copy()
        shape = (stop - start, tau.shape[1])
        try:
            # Trial points overflow now and then, and the solver steps back from them.
            with np.errstate(all="ignore"):
                result = self._function(theta, tau, self._chunks[start, stop], *self._args)
        except Exception as error:
            error.add_note(
                f"Q raised this at theta = {theta}. It got tau of shape {tau.shape}, so a value "
                f"for each row must be a NumPy column of shape ({shape[0]}, 1)."
            )
            raise
        values = floats("the result of Q", result)
        if values.shape not in (shape, tau.shape):
            raise ValueError(f"Q: expected a result of shape {shape}, got {values.shape}")
        return np.broadcast_to(values, shape)


def invert_quantiles(
    Q: QuantileFunction, theta: ArrayLike, y: ArrayLike, data: Any, args: tuple[Any, ...] = ()
) -> Floats:
    """Each row's distribution function: the level at which ``Q(theta, tau, data)`` equals `y`."""
    frame, values = as_frame("data", data), vector("y", y)
    if len(values) != len(frame):
        raise ValueError(f"y: expected a value for each of {len(frame)} rows, got {len(values)}")
    with naming_rows(frame.index):
        return _core.function_distribution(
            Evaluator(Q, frame, args), vector("theta", theta).tolist(), values
        )["cdf"]
