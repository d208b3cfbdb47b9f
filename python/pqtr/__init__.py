"""Regression beyond the mean: quantiles from one array per subject, and robust parametric fits."""

from ._arrays.bootstrap import Bootstrap, bootstrap
from ._arrays.distribution import pqtr_distribution
from ._arrays.distribution_fit import DistributionFit
from ._arrays.estimators import pqtr, pqtr_cv, pqtr_refined
from ._arrays.fit import CVFit, Fit, QuantileFits, RefinedFit
from ._arrays.intervals import PredictionIntervals, prediction_intervals
from ._arrays.permutation import difference_test, permutation_test
from ._arrays.permutation_result import PermutationTest
from ._arrays.validation import Validation, cross_validate
from ._common.errors import InputError
from ._common.report import FitWarning
from ._common.result import load
from ._core import VERSION as __version__
from ._tables.coxfit import CoxFit, SurvivalCurves
from ._tables.families import (
    Qgamma,
    Qlognormal,
    Qnegbin,
    Qnorm,
    Qpois,
    Qunif,
    Qweibull,
    invert_quantiles,
    wtrunc,
)
from ._tables.qest import qcoxph, qest, qlm
from ._tables.qfit import QFit, QLinearFit
from ._tables.quantile import QuantileRegression, quantile_regression
from ._tables.rq import RQFit, RQFits, rq
from ._tables.survival import Surv
from ._targeted import TPCRFit, tpcr

__all__ = [
    "Bootstrap",
    "CVFit",
    "CoxFit",
    "DistributionFit",
    "Fit",
    "FitWarning",
    "InputError",
    "PermutationTest",
    "PredictionIntervals",
    "QFit",
    "QLinearFit",
    "Qgamma",
    "Qlognormal",
    "Qnegbin",
    "Qnorm",
    "Qpois",
    "QuantileFits",
    "QuantileRegression",
    "Qunif",
    "Qweibull",
    "RQFit",
    "RQFits",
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
    "pqtr_distribution",
    "pqtr_refined",
    "prediction_intervals",
    "qcoxph",
    "qest",
    "qlm",
    "quantile_regression",
    "rq",
    "tpcr",
    "wtrunc",
]
