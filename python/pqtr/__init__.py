"""Regression beyond the mean: quantiles from one array per subject, and robust parametric fits."""

from ._core import VERSION as __version__
from ._coxfit import CoxFit, SurvivalCurves
from ._families import Qgamma, Qlognormal, Qnorm, Qpois, Qunif, Qweibull, invert_quantiles, wtrunc
from ._fit import CVFit, Fit, QuantileFits, RefinedFit
from ._formula import Surv
from ._partial import pqtr, pqtr_cv, pqtr_refined
from ._qest import qcoxph, qest, qlm
from ._qfit import QFit, QLinearFit
from ._quantile import QuantileRegression, quantile_regression
from ._report import FitWarning
from ._targeted import TPCRFit, tpcr

__all__ = [
    "CVFit",
    "CoxFit",
    "Fit",
    "FitWarning",
    "QFit",
    "QLinearFit",
    "Qgamma",
    "Qlognormal",
    "Qnorm",
    "Qpois",
    "QuantileFits",
    "QuantileRegression",
    "Qunif",
    "Qweibull",
    "RefinedFit",
    "Surv",
    "SurvivalCurves",
    "TPCRFit",
    "__version__",
    "invert_quantiles",
    "pqtr",
    "pqtr_cv",
    "pqtr_refined",
    "qcoxph",
    "qest",
    "qlm",
    "quantile_regression",
    "tpcr",
    "wtrunc",
]
