"""Formulas, predictions, diagnostics, reports and errors of Q-estimation."""

import dataclasses
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pqtr import (
    FitWarning,
    Qgamma,
    Qnorm,
    Qpois,
    Qunif,
    invert_quantiles,
    qcoxph,
    qest,
    qlm,
    wtrunc,
)
from support import assert_close
from survival_support import COX, DATA, LIFELINES, MODELS, draw, fit_model, normal


@pytest.mark.parametrize("model", MODELS)
def test_the_distribution_function_inverts_the_quantiles(model):
    data, formula = draw(model, 120)
    fit = fit_model(model, data, formula)
    for level in (0.001, 0.4, 0.97):
        assert_allclose(fit.cdf(data.assign(y=fit.predict(data, level)[:, 0])), level, rtol=1e-8)
    assert_array_equal(fit.cdf(), fit.levels)
    up, down = (fit.cdf(data.assign(y=data["y"] + step)) for step in (1e-8, -1e-8))
    assert_close(fit.density, (up - down) / 2e-8, 1e-5)


def test_inverting_a_function():
    levels = invert_quantiles(normal, [0, 1, 2], DATA["y"], DATA, args=(["x"],))
    assert_allclose(levels, stats.norm.cdf(DATA["y"] - 1 - 2 * DATA["x"]), rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "hold",
    [
        lambda data: data.to_dict("list"),
        lambda data: pl.DataFrame(data.to_dict("list")),
        lambda data: data.convert_dtypes(),
        lambda data: data.astype(object),
        lambda data: data.astype(
            {"site": pd.CategoricalDtype(["avon", "bath", "leeds", "york"]), "d": int}
        ),
        lambda data: data.set_axis([7] * len(data)),
        lambda data: data.to_records(),
    ],
)
def test_any_table_gives_the_same_fit_and_codes_new_rows_alike(hold):
    fit, expected = qcoxph(COX, hold(DATA)), qcoxph(COX, DATA)
    assert fit.names == ["x", "site[T.leeds]", "site[T.york]"]
    assert_close(fit.theta, expected.theta, 1e-12)
    york = (DATA["site"] == "york").to_numpy()
    assert_close(fit.predict(hold(DATA[york])), expected.predict()[york], 1e-12)
    assert fit.predict({"x": DATA["x"][0], "site": "york"}) == pytest.approx(expected.predict()[0])


def test_transforms_local_names_and_quoted_columns():
    def double(values):
        return 2 * values

    data = DATA.rename(columns={"y": "days alive"}).assign(status=DATA["d"] + 1)
    fit = qcoxph("Surv(z, `days alive`, status == 2) ~ center(double(x)) + C(site)", data)
    assert_close(fit.coef * [2, 1, 1], qcoxph(COX, DATA).coef, 1e-7)
    assert_close(fit.predict(data[:2]), fit.predict()[:2], 1e-12)
    assert_close(
        qlm("np.log(y) ~ .", DATA[["y", "x", "site"]]).coef,
        qlm("ly ~ x + site", DATA.assign(ly=np.log(DATA["y"]))).coef,
        1e-12,
    )


def test_dropped_rows_are_counted_and_the_data_are_untouched():
    data = DATA.assign(w=1.0, unused=np.nan)
    data.loc[[3, 4], "x"], data.loc[5, "site"], data.loc[6, "y"], data.loc[[7, 8], "w"] = (
        np.nan,
        None,
        np.nan,
        0,
    )
    before = data.copy()
    fit = qcoxph(COX, data, weights="w")
    assert "234 (dropped 4 for a missing value and 2 for weight 0)" in fit.summary()
    assert_array_equal(fit.theta, qcoxph(COX, DATA.drop(range(3, 9))).theta)
    assert list(fit.index) == [0, 1, 2, *range(9, 240)]
    pd.testing.assert_frame_equal(data, before)


def test_collinear_columns_are_dropped_and_named():
    data = DATA.assign(twice=2 * DATA["x"] + 1, fixed=0.1)
    for fit_with in (lambda f: qcoxph(f, data), lambda f: qest(f, data, Qgamma())):
        with pytest.warns(FitWarning, match="twice, fixed"):
            fit = fit_with("Surv(y, d) ~ x + twice + fixed")
        expected = fit_with("Surv(y, d) ~ x")
        assert_allclose(fit.coef, [*expected.coef, np.nan, np.nan], rtol=1e-7)
        assert_close(fit.predict(data, 0.3), expected.predict(p=0.3), 1e-7)
        assert "twice" in fit.summary()


def test_new_rows_are_coded_as_the_fit_coded_them():
    doses = np.resize([1, 2, 4], 240)
    fit = qlm("y ~ dose", DATA.assign(dose=pd.Categorical(doses)))
    assert_close(fit.predict({"dose": doses[:3]}), fit.fitted[:3], 1e-12)
    with pytest.raises(ValueError, match="site is 1 for row 0, a level that the fit never saw"):
        qlm("y ~ site", DATA).predict({"site": [1, 2]})
    with pytest.raises(TypeError, match="'x': expected real numbers"):
        qlm("y ~ x", DATA).predict({"x": "tall"})
    cox = qcoxph(COX, DATA)
    assert cox.cdf({"x": [0.1, 0.2], "site": "york", "y": 1.0}).shape == (2,)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "float32"])
def test_narrow_numbers_do_not_overflow(dtype):
    wide = DATA.assign(age=np.arange(240) % 70 + 20.0, dose=np.resize([1, 5, 9], 240))
    narrow, formula = (
        wide.astype({"age": dtype, "dose": dtype}),
        "age * 9 + y ~ age:dose + I(age**2)",
    )
    fit = qlm(formula, wide)
    assert_close(qlm(formula, narrow).coef, fit.coef, 1e-12)
    assert_close(fit.predict(narrow), fit.fitted, 1e-12)


def test_negation_dotted_names_and_blank_text():
    data = DATA.assign(censored=~DATA["d"]).rename(columns={"y": "follow.up", "x": "log.dose"})
    data.loc[3, "site"] = " "
    fit = qcoxph("Surv(z, follow.up, ~censored) ~ I(2 * log.dose) + site", data)
    assert_close(fit.coef * [2, 1, 1], qcoxph(COX, DATA.drop(3)).coef, 1e-7)


def test_qlm():
    fit, full = qlm("y ~ x", DATA, start=[1, 1]), qest("y ~ x", DATA, Qnorm())
    assert_close(np.append(np.log(fit.sigma), fit.coef), full.coef, 1e-8)
    assert_close(fit.predict({"x": [0, 1]}), np.cumsum(fit.coef), 1e-12)
    assert_close(
        fit.predict_std_errors({"x": [0, 1]}), [fit.std_errors[0], np.sqrt(fit.cov.sum())], 1e-12
    )
    assert_close(fit.predict(p=0.9)[:, 0], fit.fitted + fit.sigma * special.ndtri(0.9), 1e-12)
    reach = stats.t.ppf(0.95, fit.degrees_of_freedom) * fit.std_errors
    assert_close(fit.confint(0.9)[:, 1], fit.coef + reach, 1e-12)
    assert (fit.rank, fit.df_residual) == (2, 238)
    z = fit.coef[1] / fit.std_errors[1]
    row = [
        "x",
        f"{fit.coef[1]:.6g}",
        f"{fit.std_errors[1]:.6g}",
        f"{z:.2f}",
        f"{2 * stats.t.sf(abs(z), fit.degrees_of_freedom[1]):.2g}",
    ]
    assert row in [line.split() for line in fit.summary(cov=True).splitlines()]


@pytest.mark.parametrize("model", [model for model in MODELS if model not in ("cox", "function")])
def test_the_mean_averages_the_quantiles(model):
    data, formula = draw(model, 120)
    fit = fit_model(model, data, formula)
    quantiles = fit.predict(data[:3], (np.arange(2000) + 0.5) / 2000)
    counted = np.floor(quantiles) if model == "poisson" else quantiles
    assert_close(fit.mean(data[:3]), counted.mean(axis=1), 5e-3)
    assert_array_equal(fit.mean(data.iloc[0]), fit.mean(data[:1]))


@pytest.mark.parametrize(
    "left", ["I(y / 2)", "{y / 2}", "Q('half y')", "`half y`", "I(Q('y') / 2)"]
)
def test_formulaic_quoting_on_the_left(left):
    fit = qlm(f"{left} ~ x", data := DATA.assign(**{"half y": DATA["y"] / 2}))
    assert_close(2 * fit.coef, qlm("y ~ x", DATA).coef, 1e-7)
    assert_close(fit.cdf(data), fit.levels, 1e-12)


@pytest.mark.parametrize("shape", [999, 1001, 3e4, 2e5])
def test_the_distribution_function_at_a_large_shape(shape):
    fit = qest("y ~ 1", {"y": [1, 2, 3, 5]}, Qgamma())
    fit = dataclasses.replace(fit, theta=np.array([np.log(shape), 0]))
    y = shape + np.sqrt(shape) * np.linspace(-8, 8, 33)
    assert_allclose(fit.cdf({"y": y}), special.gammainc(shape, y), rtol=1e-8)


def test_the_table_has_the_wald_p_values():
    adjusted, published = (qcoxph(COX, DATA, cov_type=kind) for kind in ("adjusted", "sandwich"))
    for fit, law in [(adjusted, stats.t(adjusted.degrees_of_freedom)), (published, stats.norm)]:
        expected = 2 * law.sf(np.abs(fit.coef / fit.std_errors))
        assert_allclose(fit.table()["p_value"], expected, rtol=1e-10)


@pytest.mark.parametrize("observed", ["", "c", "ct"])
def test_uniformity_matches_lifelines(observed):
    data, formula = draw("gamma", 300, observed=observed)
    fit = qest(formula, data, Qgamma())
    found = fit.uniformity()
    peer = LIFELINES[f"uniformity {observed}"]
    assert_close(found["observed"], peer["distribution"], 1e-12)
    greenwood = peer["greenwood"] * (1 - found["observed"])
    assert_close(found["std_error"][:-1], greenwood[:-1], 1e-10)
    assert np.abs(found["observed"] - found["expected"]).max() < 0.15


def test_plots():
    matplotlib.use("Agg")
    fit = qcoxph(COX, DATA.replace({"site": {"york": "$york$"}}))
    ax = fit.plot()
    assert_array_equal(ax.lines[0].get_ydata()[1:], fit.uniformity()["observed"])
    curves = fit.survfit({"x": [0.2, 0.8], "site": ["bath", "$york$"]})
    ax = curves.plot()
    assert_array_equal(ax.lines[1].get_ydata(), curves.survival[1])
    assert ax.get_legend().get_texts()[1].get_text() == r"x = 0.8, site = \$york\$"
    matplotlib.pyplot.close("all")


def test_pickling_and_named_parameters(capsys):
    start = {"log_sigma": np.nan, "level": 1, "slope": 0}
    fit = qest("y ~ x", DATA, normal, start=start, args=(["x"],), display=True)
    assert fit.names == list(start)
    assert len(capsys.readouterr().out.splitlines()) == fit.iterations + 1
    for original in (fit, qcoxph(COX, DATA)):
        assert_array_equal(
            pickle.loads(pickle.dumps(original)).predict(DATA), original.predict(DATA)
        )


def spoiled(column, value):
    data = DATA.set_axis(DATA.index + 100).astype(
        {column: object if isinstance(value, str) else float}
    )
    data.loc[107, column] = value
    data.loc[101, "site"] = None
    return data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "x + site"}, "formula: expected text"),
        ({"formula": "y ~ nothing"}, "formula: .*nothing"),
        ({"formula": "Surv(time, d) ~ x"}, "formula: .*time"),
        ({"formula": "site ~ x"}, "y: expected real numbers"),
        ({"formula": "y ~ np.log(x - 0.5)"}, r"np.log\(x - 0.5\) is nan for row 0"),
        ({"formula": "Surv(y, d + 1) ~ x"}, "status == 2"),
        ({"formula": "Surv(y, x > 2) ~ x"}, "at least one event"),
        ({"formula": "y ~ pd.cut(x, [0, 0.3, 0.6])"}, "is missing for row 2"),
        ({"formula": "y ~ x | site"}, "formula: expected text"),
        ({"formula": "y ~ 0"}, "a column that is not zero"),
        ({"formula": "y ~ x + strata(site)"}, r"strata\(\) terms are not supported"),
        ({"data": spoiled("y", np.inf)}, "y is inf for row 107"),
        ({"data": spoiled("x", "n/a")}, "'x' looks numeric.*'n/a'"),
        ({"data": spoiled("z", 99)}, "entry: expected a value below the response.*row 107"),
        ({"data": spoiled("y", -1), "formula": "y ~ site"}, "positive values.*-1 for row 107"),
        ({"data": DATA[:5]}, "5 coefficients but only 5"),
        ({"data": DATA[:0]}, "expected a row"),
        ({"data": DATA.assign(y=9.0)}, "y is constant"),
        ({"data": DATA.to_numpy()}, "data: expected a data frame"),
        ({"weights": -DATA["x"]}, "no negative value"),
        ({"weights": "w"}, "weights: expected a column"),
        ({"offset": "x"}, "only the Poisson family"),
        ({"Q": Qpois()}, "complete data"),
        ({"seed": 1}, "unexpected keyword argument 'seed'; the controls are tol"),
        ({"Q": Qunif()}, "complete data"),
        ({"Q": Qnorm}, r"a family such as Qnorm\(\)"),
        ({"start": [0, 1]}, "start: expected 5 values"),
        ({"wtau": lambda tau: tau - 0.5}, "wtau: expected finite values of at least 0"),
        ({"wtau": lambda tau: 0}, "0 everywhere"),
        ({"tol": 0}, "tol: expected"),
        ({"ntau": 3}, "ntau: expected"),
        ({"deriv_step": 1}, "deriv_step: expected"),
        ({"Q": lambda theta, tau, data: tau}, "start: expected"),
        ({"Q": lambda theta, tau, data: theta[0] - tau, "start": [0]}, "Q decreases in tau"),
        ({"Q": lambda theta, tau, data: theta[0] - tau, "start": [np.nan]}, "Q decreases in tau"),
        ({"Q": lambda theta, tau, data: theta[0] * tau, "start": [0]}, "Q does not depend on tau"),
        ({"Q": lambda theta, tau, data: np.log(tau - 0.5), "start": [0]}, "Q is NaN for row 0"),
        (
            {"Q": lambda theta, tau, data: tau.T, "start": [0]},
            r"shape \(240, 199\), got \(199, 1\)",
        ),
        ({"Q": lambda theta, tau, data: None, "start": [0]}, "Q: expected a result of shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qest(**{"formula": COX, "data": DATA, "Q": Qgamma(), **arguments})


def test_an_exception_in_q_reaches_the_caller_with_a_note():
    with pytest.raises(KeyError, match="Q raised this at theta"):
        qest("y ~ x", DATA, lambda theta, tau, data: data["age"], start=[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qcoxph(COX, DATA, knots=[1, 2]), "cover the times"),
        (lambda: qcoxph(COX, DATA, knots=[0, 50, 60]), "none from 50 to 60"),
        (lambda: qcoxph(COX, DATA, knots=100), "fewer than 32"),
        (lambda: qlm(COX, DATA), "complete data"),
        (lambda: wtrunc(0.6, 0.5), "a sum below 1"),
        (lambda: wtrunc(0.05, 0.95), "shares to leave out"),
        (lambda: qlm("center(y) ~ x", DATA), "only for the right side"),
        (lambda: qcoxph("Surv(d, y) ~ x", DATA), "the event comes last"),
        (lambda: qcoxph(COX, DATA).predict({"x": 0.5, "site": "hull"}), "never saw"),
        (lambda: qlm("y ~ C(d + 0)", DATA).predict({"d": 7}), "is 7 for row 0, a level that"),
        (lambda: qcoxph(COX, DATA).predict({"site": "york"}), "a column named x"),
        (lambda: qcoxph(COX, DATA).survfit(times=[]), "times: expected"),
        (lambda: qcoxph(COX, DATA).predict(p=50), "p: expected"),
        (lambda: qcoxph(COX, DATA).cdf({"x": 0.5, "site": "york"}), "a column named"),
        (lambda: qcoxph(COX, DATA).survfit(band="logit"), "band: expected"),
    ],
)
def test_other_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
