"""Q-estimation on survival data as studies have them: few events, ties, zeros and repeated rows."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pqtr import FitWarning, Qgamma, Qlognormal, Qnorm, Qweibull, qcoxph, qest, qlm
from support import assert_close, real_file
from survival_support import COX, DATA, weibull

FITS = {
    "coxph": qcoxph,
    "weibull": lambda *given, **options: qest(*given, Qweibull(), **options),
    "lognormal": lambda *given, **options: qest(*given, Qlognormal(), **options),
}


def weibull_rows(n, events, seed=0):
    """Follow-up ends for all at once. The log hazard ratio is -1, and the slope of log time 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(n)
    life = np.exp(0.5 * x) * rng.weibull(2, n)
    end = np.quantile(life, events)
    return pd.DataFrame({"x": x, "t": np.minimum(life, end), "d": life <= end, "id": range(n)})


@pytest.mark.parametrize("model", FITS)
@pytest.mark.parametrize("table", ["pbc", "rats", "ovarian", "rossi", "nafld1", "larynx", "kidney"])
def test_real_tables_agree_with_the_likelihood(table, model):
    listed = json.loads(real_file("peers.json").read_text("utf-8"))
    case = next(own for own in listed if own["id"] == table)
    fit, peer = (
        FITS[model](case["formula"], pd.read_csv(real_file(case["file"]))),
        case["peers"][model],
    )
    lower, upper = fit.confint(0.99)[-len(peer["coef"]) :].T
    assert fit.converged
    assert np.all((lower < peer["coef"]) & (peer["coef"] < upper))
    assert np.all(fit.std_errors[-len(lower) :] < 2.5 * np.array(peer["se"]))


@pytest.mark.parametrize("events", [0.02, 0.25])
@pytest.mark.parametrize(("model", "truth"), [("coxph", -1), ("weibull", 0.5)])
def test_rare_events_are_fitted_and_covered(model, truth, events):
    fits = [FITS[model]("Surv(t, d) ~ x", weibull_rows(1500, events, seed)) for seed in range(150)]
    lower, upper = np.transpose([fit.confint()[-1] for fit in fits])
    assert np.mean((lower < truth) & (truth < upper)) >= 0.92
    assert np.mean([fit.coef[-1] for fit in fits]) == pytest.approx(truth, 0.08)


@pytest.mark.parametrize("events", [0.03, 0.7])
def test_a_users_function_has_the_familys_balanced_fit(events):
    given = ("Surv(t, d) ~ x", weibull_rows(800, events))
    family = qest(*given, Qweibull(), weighting="balanced")
    own = qest(*given, weibull, start=[np.nan] * 3, args=(["x"],), weighting="balanced")
    assert_close(own.predict(), family.predict(), 1e-3)
    assert own.std_errors[0] == pytest.approx(family.std_errors[0], 0.02)


@pytest.mark.parametrize("family", [Qweibull(), Qlognormal(), Qgamma(), Qnorm(), None])
def test_the_balanced_jacobian_is_the_slope_of_its_equations(family):
    def at(start):
        options = {"start": start, "maxit": 0, "weighting": "balanced"}
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return qest(COX, DATA, family, **options) if family else qcoxph(COX, DATA, **options)

    # Each weighted score is a martingale, so its mean is near 0 at the fit of either weighting.
    fit = qest(COX, DATA, family) if family else qcoxph(COX, DATA)
    found = at(fit.coef)
    step = np.linalg.solve(found.jacobian, found.score)[: len(fit.coef)]
    assert np.all(np.abs(step) < 3 * fit.std_errors)
    if family:
        steps = 1e-5 * np.eye(len(fit.coef))
        change = [(at(fit.coef + h).score - at(fit.coef - h).score) / 2e-5 for h in steps]
        assert_close(found.jacobian, np.transpose(change), 1e-4)


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize("weighting", ["auto", "balanced"])
def test_wild_times_are_resisted(weighting, factor):
    data = weibull_rows(2000, 0.9)
    spoilt = data.assign(t=np.where(data["id"] % 25 == 0, factor * data["t"], data["t"]))
    fit = qest("Surv(t, d) ~ x", spoilt, Qweibull(), weighting=weighting)
    assert_allclose(fit.coef, [np.log(2), 0, 0.5], atol=0.15)


@pytest.mark.parametrize("model", FITS)
def test_a_level_with_one_patient_is_not_significant_and_is_named(model):
    data = weibull_rows(200, 0.8).assign(rare=lambda rows: rows["id"] == rows["d"].idxmax())
    fit = FITS[model]("Surv(t, d) ~ x + rare", data)
    assert fit.table()["p_value"].iloc[-1] > 0.01
    assert fit.influential.tolist() == [data["d"].idxmax()]


@pytest.mark.parametrize("model", FITS)
def test_a_group_without_events_is_named_and_spoils_no_other_estimate(model):
    data = weibull_rows(300, 0.5).assign(spared=lambda rows: ~rows["d"] & (rows["id"] % 9 == 0))
    with pytest.warns(FitWarning, match=r"events do not fix spared\S*, as when"):
        fit = FITS[model]("Surv(t, d) ~ spared + x", data, weighting="balanced")
    rest = FITS[model]("Surv(t, d) ~ x", data[~data["spared"]], weighting="balanced")
    assert abs(fit.coef[-1] - rest.coef[-1]) < 0.05 * rest.std_errors[-1]
    assert fit.std_errors[-1] == pytest.approx(rest.std_errors[-1], 0.1)
    assert fit.std_errors[-2] > 100


def test_influence_is_the_change_without_the_row():
    fit = qlm("y ~ x", DATA)
    change = [fit.coef - qlm("y ~ x", DATA.drop(row)).coef for row in range(20)]
    assert_close(fit.influence()[:20], change, 0.1)


@pytest.mark.parametrize("model", FITS)
def test_splitting_follow_up_within_clusters_changes_nothing(model):
    data = weibull_rows(600, 0.7).assign(s=0.0)
    cut = 0.6 * data["t"].median()
    late = data[data["t"] > cut]
    split = pd.concat([data.drop(late.index), late.assign(t=cut, d=False), late.assign(s=cut)])
    whole, parts = (
        FITS[model]("Surv(s, t, d) ~ x", rows, cluster="id", weighting="balanced")
        for rows in (data, split)
    )
    assert_close(parts.coef, whole.coef, 1e-5)
    assert_allclose(parts.std_errors, whole.std_errors, rtol=0.02)


@pytest.mark.parametrize("model", FITS)
def test_copies_of_a_patient_add_no_certainty(model):
    data = weibull_rows(400, 0.7)
    once = FITS[model]("Surv(t, d) ~ x", data, resolution=0)
    copies = FITS[model]("Surv(t, d) ~ x", pd.concat([data] * 4), cluster="id", resolution=0)
    assert_allclose(copies.std_errors, once.std_errors, rtol=0.1)


@pytest.mark.parametrize("model", FITS)
def test_rows_with_no_time_at_risk_are_left_out_and_counted(model):
    data = weibull_rows(200, 0.7).assign(s=0.0)
    more = pd.concat([data, data[:3].assign(s=data["t"][:3])], ignore_index=True)
    fit = FITS[model]("Surv(s, t, d) ~ x", more)
    assert_close(fit.coef, FITS[model]("Surv(s, t, d) ~ x", data).coef, 1e-12)
    assert "3 for no time at risk" in fit.summary()


@pytest.mark.parametrize("model", FITS)
def test_an_event_at_time_zero_counts(model):
    data = weibull_rows(400, 0.7)
    fit = FITS[model](
        "Surv(t, d) ~ x", data.assign(t=data["t"].where(data["t"] > data["t"].min(), 0))
    )
    exact = FITS[model]("Surv(t, d) ~ x", data)
    assert len(fit.index) == 400
    assert np.all(np.abs(fit.coef - exact.coef) < 0.3 * exact.std_errors)


def test_times_in_whole_years_give_the_true_survival():
    life = 3 * np.random.default_rng(0).weibull(1.3, 8000)
    data, years = {"t": np.minimum(np.ceil(life), 5), "d": life <= 5}, np.arange(1.0, 5)
    truth = np.exp(-((years / 3) ** 1.3))
    family, cox = qest("Surv(t, d) ~ 1", data, Qweibull()), qcoxph("Surv(t, d) ~ 1", data)
    assert family.resolution == cox.resolution == 1
    assert_allclose(1 - family.cdf({"t": years, "d": 1}), truth, atol=0.015)
    assert_allclose(cox.survfit(times=years).survival[0], truth, atol=0.015)


def test_an_exact_line_with_an_outlier_is_found():
    x = np.arange(30.0)
    with pytest.warns(FitWarning, match="exact for most rows"):
        fit = qlm("y ~ x", {"x": x, "y": 1 + 2 * x + 50 * (x == 7)})
    assert fit.converged
    assert_close(fit.coef, [1, 2], 1e-9)


def test_the_joint_test_of_a_term():
    fit = qcoxph(COX, DATA, cov_type="sandwich")
    statistic = fit.coef[1:] @ np.linalg.solve(fit.cov[1:, 1:], fit.coef[1:])
    assert fit.wald_test("site") == pytest.approx((statistic, 2, special.chdtrc(2, statistic)))
    adjusted = qcoxph(COX, DATA)
    assert adjusted.wald_test("x").p_value == pytest.approx(adjusted.table().loc["x", "p_value"])
    with pytest.raises(ValueError, match="term: expected one of"):
        fit.wald_test("age")


def test_a_gross_misfit_names_a_family_to_try():
    y = stats.lognorm(2.5).rvs(1000, random_state=0)
    with pytest.warns(FitWarning, match=r"fits badly.*Qlognormal\(\)"):
        qest("y ~ 1", {"y": y}, Qnorm())
    assert qest("y ~ 1", {"y": y}, Qlognormal()).misfit < 0.06


def test_wild_times_do_not_flatten_the_last_piece_of_the_hazard():
    data = weibull_rows(2000, 0.9)
    spoilt = data.assign(t=np.where(data["id"] % 40 == 0, 1000 * data["t"], data["t"]))
    assert_allclose(
        qcoxph("Surv(t, d) ~ x", spoilt).coef, qcoxph("Surv(t, d) ~ x", data).coef, atol=0.05
    )


def test_a_piece_may_hold_only_wild_times():
    data = weibull_rows(1000, 0.9)
    spoilt = data.assign(t=np.where(data["id"] % 40 == 0, 100 + data["t"], data["t"]))
    assert qcoxph("Surv(t, d) ~ x", spoilt, knots=[0, 1, 90, 200]).converged


def test_a_start_cannot_lead_along_the_ridge_that_late_entry_leaves():
    data = pd.read_csv(real_file("rotterdam.csv"))
    given = ("Surv(age, age2, death) ~ size + nodes + grade", data, Qnorm())
    fit = qest(*given)
    for start in fit.coef + 3 * fit.std_errors * np.random.default_rng(0).normal(size=(8, 5)):
        assert_close(qest(*given, start=start).coef, fit.coef, 1e-6)


@pytest.mark.parametrize("shape", [lambda tau: tau, lambda tau: -np.log1p(-tau)])
@pytest.mark.parametrize("left", ["y", "Surv(t, d)"])
def test_a_function_with_a_moving_end_keeps_the_published_fit(shape, left):
    rng = np.random.default_rng(0)
    x, levels, end = rng.uniform(size=(3, 300))
    y = x + 3 * shape(levels)
    data = {"x": x, "y": y, "t": np.minimum(y, 8 * end), "d": y < 8 * end}

    def Q(theta, tau, rows):
        return theta[0] + theta[1] * rows[["x"]].to_numpy() + np.exp(theta[2]) * shape(tau)

    fit, plain = (
        qest(f"{left} ~ x", data, Q, start=[np.nan] * 3, cov_type=kind)
        for kind in ("adjusted", "sandwich")
    )
    assert fit.balanced == 0
    assert np.all(np.abs(fit.coef - [0, 1, np.log(3)]) < 3 * fit.std_errors)
    assert_allclose(fit.std_errors, plain.std_errors, rtol=0.25)
