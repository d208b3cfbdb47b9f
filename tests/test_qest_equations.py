"""The estimating equations, their Jacobians, the starts and the solver."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from pqtr import FitWarning, Qgamma, Qlognormal, Qnorm, Qpois, Qweibull, qest, qlm, wtrunc
from support import assert_close
from survival_support import CENSORABLE, MODELS, draw, fit_model, normal, weibull

WEIGHTS = {
    "flat": None,
    "step": wtrunc(0.1, 0.05),
    "smooth": wtrunc(0.1, 0.1, smooth=True, sigma=0.03),
    "function": lambda tau: 0.2 + np.sin(np.pi * tau) * (tau < 0.7),
}
SETTINGS = [(model, "") for model in MODELS] + [
    (model, how) for model in CENSORABLE for how in ("c", "ct")
]


def unsolved(fit, *arguments, **options):
    """The equations at the start."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return fit(*arguments, maxit=0, **options)


def assert_jacobian(at, theta, step, tolerance):
    change = [
        (at(theta + h).score - at(theta - h).score) / (2 * step) for h in step * np.eye(len(theta))
    ]
    assert_close(at(theta).jacobian, np.transpose(change), tolerance)


@pytest.mark.parametrize("weight", WEIGHTS)
@pytest.mark.parametrize(("model", "observed"), [pair for pair in SETTINGS if pair[0] != "cox"])
def test_family_jacobians_match_finite_differences(model, observed, weight):
    data, formula = draw(model, 150, observed=observed)
    options = {"wtau": WEIGHTS[weight], "weights": 0.5 + data["x"]}
    theta = np.add(MODELS[model][1], 0.1)
    assert_jacobian(
        lambda start: unsolved(fit_model, model, data, formula, start=start, **options),
        theta,
        1e-5,
        2e-5,
    )


def cox_score(theta, knots, data, weight):
    """The response-scale form of the equations, by quadrature."""
    lengths, total = np.append(np.diff(knots)[:-1], np.inf), 0
    for x, y, z, event in data[["x", "y", "z", "d"]].to_numpy(float):
        rates = np.exp(x * theta[0] + theta[1:])
        cuts = np.unique([*knots[:-1], y, max(z, knots[0]), knots[-1] + 40 / rates[-1]])
        nodes, shares = special.roots_legendre(40)
        t = (cuts[:-1, None] + np.outer(np.diff(cuts), nodes + 1) / 2).ravel()
        parts = rates * np.clip(np.append(t, [y, z])[:, None] - knots[:-1], 0, lengths)
        *hazard, at_y, at_z = parts.sum(axis=1)
        hazard = np.array(hazard)
        c = (t > z) * -np.expm1(at_z - hazard) - (t > y) * (1 - (1 - event) * np.exp(at_y - hazard))
        kernel = (
            np.outer(np.diff(cuts) / 2, shares).ravel()
            * c
            * np.exp(-hazard)
            * weight(-np.expm1(-hazard))
        )
        total = total + kernel @ np.column_stack([x * hazard, parts[:-2]])
    return total / len(data)


@pytest.mark.parametrize("weight", [np.ones_like, lambda tau: 1.1 - tau**2])
@pytest.mark.parametrize("on_knots", [False, True])
def test_cox_equations_match_quadrature_and_finite_differences(weight, on_knots):
    data, formula = draw("cox", 60, observed="ct")
    knots = np.array([0.01, 0.3, 0.6, 1.0, 9])
    if on_knots:
        data = data.assign(y=np.ceil(10 * data["y"]) / 10, z=np.floor(10 * data["z"]) / 10)
    options = {"knots": knots, "start": [0.3], "wtau": weight, "resolution": 0}
    fit = unsolved(fit_model, "cox", data, formula, **options)
    assert_close(fit.score, cox_score(fit.theta, knots, data, weight), 1e-6)
    change = [
        (
            cox_score(fit.theta + h, knots, data, weight)
            - cox_score(fit.theta - h, knots, data, weight)
        )
        / 2e-5
        for h in 1e-5 * np.eye(5)
    ]
    assert_close(fit.jacobian, np.transpose(change), 1e-6)


@pytest.mark.parametrize("weight", WEIGHTS)
@pytest.mark.parametrize("observed", ["", "c", "ct"])
def test_the_grid_jacobian_matches_finite_differences(observed, weight):
    data, formula = draw("weibull", 100, observed=observed)
    options = {"wtau": WEIGHTS[weight], "args": (["x"],)}
    assert_jacobian(
        lambda start: unsolved(qest, formula, data, weibull, start=start, **options),
        np.array([0.3, -0.2, -0.5]),
        1e-6,
        1e-4,
    )


def test_the_normal_tables_match_the_closed_form():
    data, formula = draw("normal", 200)
    fit = unsolved(qest, formula, data, Qnorm(), start=[0.2, 2.5, 1.3])
    sigma, x = np.exp(0.2), data["x"]
    e = (data["y"] - 2.5 - 1.3 * x) / sigma
    side = 0.5 - stats.norm.cdf(e)
    expected = [
        sigma * np.mean(stats.norm.pdf(e) - 0.5 / np.sqrt(np.pi)),
        side.mean(),
        np.mean(x * side),
    ]
    assert_close(fit.score, expected, 1e-7)


@pytest.mark.parametrize("shape", [0.05, 0.7, 3, 400, 1e5])
def test_the_gamma_tables_match_the_closed_form(shape):
    y = np.random.default_rng(0).gamma(shape, 2, 200)

    def loss(log_shape, log_scale):
        a, e = np.exp(log_shape), y / np.exp(log_scale)
        rows = e * (special.gammainc(a, e) - 0.5) - a * (special.gammainc(a + 1, e) - 0.5)
        return np.exp(log_scale) * np.sum(rows - 0.5 / special.beta(0.5, a))

    spread = min(1, shape**-0.5)
    theta, step = np.log([shape, 2]) + 0.3 * spread, 1e-3 * spread
    fit = unsolved(qest, "y ~ 1", {"y": y}, Qgamma(), start=theta)
    assert fit.loss == pytest.approx(loss(*theta), 1e-5)
    gradient = [(loss(*theta + h) - loss(*theta - h)) / (2 * step) for h in step * np.eye(2)]
    assert_close(200 * fit.score, gradient, 1e-4)


@pytest.mark.parametrize("rate", [0.02, 0.9, 17, 5000])
def test_the_poisson_tables_match_quadrature(rate):
    rng = np.random.default_rng(0)
    y = rng.poisson(rate, 12) + rng.uniform(size=12)
    rate += 0.7 * min(rate, np.sqrt(rate))

    def row(t, side):
        return -np.exp(t * np.log(rate) - rate - special.gammaln(t)) * (
            special.gammaincc(t, rate) - side
        )

    ends = max(0, rate - 12 * np.sqrt(rate)), rate + 12 * np.sqrt(rate) + 20
    rows = [
        integrate.quad(row, ends[0], v, 0)[0] + integrate.quad(row, v, ends[1], 1)[0] for v in y
    ]
    score = unsolved(qest, "y ~ 1", {"y": y}, Qpois(), start=[np.log(rate)]).score
    assert score[0] == pytest.approx(np.mean(rows), abs=1e-3 * np.std(rows))


@pytest.mark.parametrize("rate", [0.002, 0.9, 17, 39, 5000])
@pytest.mark.parametrize(("left", "right"), [(0, 0), (0.1, 0.05)])
def test_the_equations_of_counts_match_their_sums(rate, left, right):
    y = np.append(np.random.default_rng(0).poisson(rate, 30), [0, 1])

    def h(counts):
        return np.clip(stats.poisson.cdf(counts - 1, rate), left, 1 - right)

    def at(start):
        return unsolved(qest, "y ~ 1", {"y": y}, Qpois(), start=start, wtau=wtrunc(left, right))

    mean = stats.poisson.pmf(np.arange(10_000), rate) @ h(np.arange(10_000))
    rows = np.sqrt(1 + rate) * (mean - h(y))
    assert at(np.log([rate])).score[0] == pytest.approx(rows.mean(), abs=1e-3 * rows.std())
    assert_jacobian(at, np.log([rate]), 1e-7, 1e-4)


@pytest.mark.parametrize("observed", ["", "ct"])
def test_the_log_normal_family_matches_its_quantile_function(observed):
    data, formula = draw("lognormal", 300, observed=observed)
    fit = qest(formula, data, Qlognormal(), wtau=wtrunc())
    plain = qest(
        formula,
        data,
        lambda *given: np.exp(normal(*given, ["x"])),
        start=[np.nan] * 3,
        wtau=wtrunc(),
    )
    assert np.all(np.abs(fit.coef - plain.coef) < 0.01 * fit.std_errors)
    assert_allclose(fit.std_errors, plain.std_errors, rtol=0.015)
    assert_close(fit.density, plain.density, 1e-3)


@pytest.mark.parametrize(("model", "observed"), SETTINGS)
@pytest.mark.parametrize("n", [40, 400])
def test_the_starts_lead_to_the_root_near_the_truth(model, observed, n):
    for seed in range(10):
        fit = fit_model(model, *draw(model, n, seed, observed))
        assert np.all(np.abs(fit.coef - MODELS[model][1]) < 8 * fit.std_errors)


@pytest.mark.parametrize(
    ("family", "distribution", "truth"),
    [
        (Qgamma(), stats.gamma(0.1), [np.log(0.1), 0]),
        (Qgamma(), stats.gamma(5000, scale=1e-3), np.log([5000, 1e-3])),
        (Qweibull(), stats.weibull_min(0.4), [np.log(0.4), 0]),
        (Qweibull(), stats.weibull_min(300), [np.log(300), 0]),
        (Qlognormal(), stats.lognorm(2.0), [np.log(2), 0]),
        (Qlognormal(), stats.lognorm(1e-5), [np.log(1e-5), 0]),
    ],
)
def test_extreme_shapes(family, distribution, truth):
    fit = qest("y ~ 1", {"y": distribution.rvs(2000, random_state=0)}, family)
    assert np.all(np.abs(fit.coef - truth) < 4 * fit.std_errors)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(("model", "observed"), [pair for pair in SETTINGS if pair[0] != "poisson"])
def test_a_fit_follows_the_units(model, observed, unit):
    data, formula = draw(model, 200, observed=observed)
    scaled = data.assign(
        **{name: data[name] * unit for name in ("y", "z") if name in data}, x=data["x"] / unit
    )
    fit, other = fit_model(model, data, formula), fit_model(model, scaled, formula)
    assert_allclose(other.predict(p=[0.2, 0.7]) / unit, fit.predict(p=[0.2, 0.7]), rtol=1e-6)
    assert other.coef[-1] / other.std_errors[-1] == pytest.approx(
        fit.coef[-1] / fit.std_errors[-1], 1e-6
    )


@pytest.mark.parametrize("x_unit", [1, 1e5])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(
    ("Q", "observed"), [(normal, ""), (normal, "ct"), (weibull, "c"), (weibull, "ct")]
)
def test_a_function_follows_the_units(Q, observed, unit, x_unit):
    data, formula = draw(Q.__name__, 150, observed=observed)
    scaled = data.assign(
        **{name: data[name] * unit for name in ("y", "z") if name in data}, x=data["x"] * x_unit
    )
    fit, other = (
        qest(formula, rows, Q, start=[np.nan] * 3, args=(["x"],)) for rows in (data, scaled)
    )
    assert_allclose(other.predict() / unit, fit.predict(), rtol=1e-5)
    assert other.std_errors[0] == pytest.approx(fit.std_errors[0], 1e-4)


@pytest.mark.parametrize("Q", [Qweibull(), lambda *given: weibull(*given, ["x"])])
def test_a_start_far_away_still_ends_at_the_root(Q):
    data, formula = draw("weibull", 100, observed="ct")
    root = qest(formula, data, Q, start=[np.nan] * 3, ntau=49)
    for start in np.random.default_rng(0).uniform(-3, 3, (4, 3)):
        assert_allclose(qest(formula, data, Q, start=start, ntau=49).coef, root.coef, rtol=1e-5)


def test_running_out_of_steps_is_reported():
    with pytest.warns(FitWarning, match="did not converge.*after 1 steps"):
        assert not fit_model("gamma", *draw("gamma", 150, observed="ct"), maxit=1).converged


@pytest.mark.parametrize("model", ["cox", "weibull", "gamma", "lognormal"])
def test_a_group_without_events_never_converges(model):
    data, formula = draw(model, 200, observed="c")
    data["x"] = 1.0 * (~data["d"] & (data.index % 2 == 0))
    with pytest.warns(FitWarning) as caught:
        assert not fit_model(model, data, formula).converged
    assert "did not converge" in str(caught[0].message)


def test_a_level_with_one_row_converges():
    data, _ = draw("normal", 80)
    fit = qlm("y ~ x + lone", data.assign(lone=data.index == 5))
    assert fit.residuals[5] == pytest.approx(0, abs=1e-7)


def test_a_parameter_without_effect_is_not_identified():
    data, formula = draw("normal", 100)
    with pytest.warns(FitWarning, match="not all identified"):
        fit = qest(
            formula, data, lambda theta, *rest: normal(theta[:3], *rest, ["x"]), start=[np.nan] * 4
        )
    assert fit.converged
    assert np.isnan(fit.cov).all()


def test_a_function_that_is_not_smooth_gets_a_jacobian_from_differences():
    data, formula = draw("normal", 300)

    def rippled(theta, tau, data):
        return normal(theta + [0, 4e-4, 0] * np.sin(1000 * theta), tau, data, ["x"])

    smooth = qest(formula, data, Qnorm())
    with pytest.warns(FitWarning, match="not seem smooth"):
        fit = qest(formula, data, rippled, start=smooth.coef)
    assert np.all(np.abs(fit.coef - smooth.coef) < 0.05 * smooth.std_errors)


@pytest.mark.parametrize("model", ["gamma", "cox"])
def test_case_weights_are_sampling_weights(model):
    data, formula = draw(model, 150, observed="ct")
    weights = np.arange(150) % 3 + 1
    options = {"knots": [0, 1, 50]} if model == "cox" else {}
    fit, scaled = (
        fit_model(model, data, formula, weights=w, **options) for w in (weights, 1e9 * weights)
    )
    repeated = fit_model(model, data.loc[data.index.repeat(weights)], formula, **options)
    assert_close(scaled.theta_cov, fit.theta_cov, 1e-7)
    assert_close(repeated.theta, fit.theta, 1e-7)
    assert np.all(fit.std_errors > repeated.std_errors)


@pytest.mark.parametrize("model", MODELS)
def test_a_weight_function_equals_wtrunc_at_any_scale(model):
    data, formula = draw(model, 200)
    fit = fit_model(model, data, formula, wtau=lambda tau: 7.0 * ((tau >= 0.1) & (tau <= 0.85)))
    expected = fit_model(model, data, formula, wtau=wtrunc(0.1, 0.15))
    assert_close(fit.theta, expected.theta, 1e-7)
    assert_close(fit.theta_cov, expected.theta_cov, 1e-6)


@pytest.mark.parametrize("model", ["gamma", "poisson", "cox"])
def test_thread_count_changes_no_bit(model):
    data, formula = draw(model, 5000)
    one, three = (fit_model(model, data, formula, n_jobs=count) for count in (1, 3))
    assert_array_equal(one.theta_cov, three.theta_cov)


def test_a_function_on_more_rows_than_one_chunk():
    data, formula = draw("normal", 9000)
    fit = qest(formula, data, normal, start=[0, 3, 1], args=(["x"],), ntau=49)
    assert np.all(np.abs(fit.coef - qest(formula, data, Qnorm()).coef) < 0.2 * fit.std_errors)
    with pytest.raises(ValueError, match="depend on that row alone"):
        qest(
            formula,
            data,
            lambda theta, tau, rows: normal(theta, tau, rows - rows.mean(), ["x"]),
            start=[np.nan] * 3,
        )


def test_qlm_with_wtrunc_resists_gross_outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2000)
    y = 1 + 2 * x + rng.standard_normal(2000)
    y[np.argsort(x)[-400:][::4]] += 200
    fit = qlm("y ~ x", pd.DataFrame({"x": x, "y": y}), wtau=wtrunc(0.1, 0.1))
    assert np.abs(fit.coef - [1, 2]).max() < 0.6
    assert abs(np.polyfit(x, y, 1)[0] - 2) > 40
