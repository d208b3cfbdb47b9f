"""Regression beyond the mean: quantiles from one array per subject, and robust parametric fits."""

from ._archive import load
from ._bootstrap import Bootstrap, bootstrap
from ._core import VERSION as __version__
from ._coxfit import CoxFit, SurvivalCurves
from ._families import Qgamma, Qlognormal, Qnorm, Qpois, Qunif, Qweibull, invert_quantiles, wtrunc
from ._fit import CVFit, Fit, QuantileFits, RefinedFit
from ._formula import Surv
from ._intervals import PredictionIntervals, prediction_intervals
from ._partial import pqtr, pqtr_cv, pqtr_refined
from ._permutation import PermutationTest, difference_test, permutation_test
from ._qest import qcoxph, qest, qlm
from ._qfit import QFit, QLinearFit
from ._quantile import QuantileRegression, quantile_regression
from ._report import FitWarning
from ._targeted import TPCRFit, tpcr
from ._validation import Validation, cross_validate

__all__ = [
    "Bootstrap",
    "CVFit",
    "CoxFit",
    "Fit",
    "FitWarning",
    "PermutationTest",
    "PredictionIntervals",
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
    "Validation",
    "__version__",
    "bootstrap",
    "cross_validate",
    "difference_test",
    "invert_quantiles",
    "load",
    "permutation_test",
    "pqtr",
    "pqtr_cv",
    "pqtr_refined",
    "prediction_intervals",
    "qcoxph",
    "qest",
    "qlm",
    "quantile_regression",
    "tpcr",
    "wtrunc",
]
