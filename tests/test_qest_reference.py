"""Q-estimation against roots of the exact equations, found by Gauss-Legendre quadrature.

In the cases' files y is the response, d the event flag, z the entry time and w the case weight.
lung and veteran are from the R package survival; the rest are simulated.
"""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import survival_support
from pqtr import Qgamma, Qnorm, Qpois, Qunif, Qweibull, qcoxph, qest, qlm, wtrunc
from support import CASES, real_file

EXPECTED = {
    case["name"]: case for case in json.loads((CASES / "qest/expected.json").read_text("utf-8"))
}
FAMILIES = {
    "qnorm": Qnorm(),
    "qgamma": Qgamma(),
    "qpois": Qpois(),
    "qunif": Qunif(),
    "qunif_zero": Qunif(min=False),
}


def inputs(case):
    path = CASES / "qest" / case["file"]
    data = pd.read_csv(path if path.exists() else real_file(case["file"]))
    left = "Surv(z, y, d)" if "z" in data else "Surv(y, d)" if "d" in data else "y"
    options = {
        "weights": "w" if "w" in data else None,
        "wtau": case["wtrunc"] and wtrunc(**case["wtrunc"]),
        "cov_type": "sandwich",
    }
    return f"{left} ~ {' + '.join(case['covariates'])}", data, options


def fit_case(case):
    formula, data, options = inputs(case)
    model = case["model"]
    if model == "qlm":
        return qlm(formula, data, **options), data
    if model == "qcoxph":
        knots = None if case["inner_knots"] == "default" else case["inner_knots"]
        return qcoxph(formula, data, knots=knots, **options), data
    if model in FAMILIES:
        offset = "offset" if "offset" in data else None
        return qest(formula, data, FAMILIES[model], offset=offset, **options), data
    # Coded once, since a few new rows do not hold every level.
    coded = pd.get_dummies(data[case["covariates"]], drop_first=True, dtype=float)
    data = data.assign(**coded)
    Q, start = (
        getattr(survival_support, model.removeprefix("user_")),
        np.full(len(case["reference"]["coef"]), np.nan),
    )
    return qest(formula, data, Q, start=start, args=(list(coded),), **options), data


def assert_meets(theta, cov, loss, case):
    reference, tolerance = case["reference"], case["tolerance"]
    errors = np.array(reference["se"])
    assert np.all(np.abs(theta - reference["coef"]) <= tolerance["coef_in_se"] * errors)
    assert_allclose(np.sqrt(cov.diagonal()), errors, rtol=tolerance["se_relative"])
    assert np.all(
        np.abs(cov - reference["cov"]) <= 2 * tolerance["se_relative"] * np.outer(errors, errors)
    )
    assert_allclose(loss, reference["loss"], rtol=tolerance["loss_relative"])


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    case = EXPECTED[name]
    (fit, data), reference, derived = fit_case(case), case["reference"], case["derived"]
    assert fit.converged
    assert_meets(fit.theta, fit.theta_cov, fit.loss, case)

    exact = dataclasses.replace(
        fit, theta=np.array(reference["coef"]), theta_cov=np.array(reference["cov"])
    )
    assert_allclose(exact.predict(data[:3], derived["p"]), derived["quantiles"], rtol=1e-7)
    assert_allclose(exact.cdf(data[:3]), derived["cdf"], rtol=1e-7)
    if case["model"] == "qcoxph":
        assert_allclose(fit.knots, reference["knots"], rtol=case["tolerance"]["knots_relative"])
        assert_allclose(exact.residuals()[:3], derived["martingale"], rtol=1e-7)
        expected = derived["first_row_curve"]
        curves = exact.survfit(data[:1], expected["times"])
        found = [curves.survival, curves.cumhaz_std_errors, curves.lower, curves.upper]
        for values, key in zip(
            found, ["survival", "cumhaz_se", "lower_95_log", "upper_95_log"], strict=True
        ):
            assert_allclose(values[0], expected[key], rtol=1e-7)


@pytest.mark.parametrize(
    "name", [name for name, case in EXPECTED.items() if case["model"] == "user_weibull"]
)
def test_the_weibull_family_is_the_proportional_hazards_weibull(name):
    formula, data, options = inputs(EXPECTED[name])
    fit = qest(formula, data, Qweibull(), **options)
    shape = np.exp(fit.coef[0])
    theta = np.append(fit.coef[0], -shape * fit.coef[1:])
    change = np.diag([1, *[-shape] * (len(theta) - 1)])
    change[1:, 0] = theta[1:]
    strict = {"tolerance": {"coef_in_se": 1e-4, "se_relative": 1e-4, "loss_relative": 1e-4}}
    assert_meets(theta, change @ fit.cov @ change.T, fit.loss, EXPECTED[name] | strict)
