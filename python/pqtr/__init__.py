"""Partial quantile tensor regression: quantiles of an outcome from one array per subject."""

from ._core import VERSION as __version__
from ._fit import CVFit, Fit, QuantileFits
from ._partial import pqtr, pqtr_cv
from ._quantile import QuantileRegression, quantile_regression
from ._report import FitWarning

__all__ = [
    "CVFit",
    "Fit",
    "FitWarning",
    "QuantileFits",
    "QuantileRegression",
    "__version__",
    "pqtr",
    "pqtr_cv",
    "quantile_regression",
]
