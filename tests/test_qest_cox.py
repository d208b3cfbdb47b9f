"""Knots, predictions, curves and concordance of proportional hazards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from pqtr import (
    FitWarning,
    Surv,
    qcoxph,
)
from support import assert_close
from survival_support import COX, DATA, LIFELINES


def test_rounded_times_have_a_hazard_before_the_first():
    rng = np.random.default_rng(0)
    months = {"t": np.ceil(rng.exponential(15, 3000)), "x": rng.normal(size=3000), "d": 1}
    fit = qcoxph("Surv(t, d) ~ x", months)
    assert fit.knots[0] == 0
    assert fit.survfit(times=1).survival.item() == pytest.approx(np.exp(-1 / 15), abs=0.015)


def test_cox_predictions_agree():
    fit = qcoxph(COX, DATA)
    curves = fit.survfit(DATA[:1], [DATA["z"][0], DATA["y"][0]])
    expected = fit.predict(kind="expected")
    assert expected[0] == pytest.approx(np.diff(curves.cumhaz[0]).item())
    assert_close(fit.predict(kind="survival"), np.exp(-expected), 1e-14)
    assert_close(fit.predict(kind="risk"), np.exp(fit.predict()), 1e-14)
    assert_close(
        fit.predict_std_errors(kind="risk"), np.exp(fit.predict()) * fit.predict_std_errors(), 1e-14
    )
    assert fit.predict().mean() == pytest.approx(0, abs=1e-12)
    martingale, event = DATA["d"].to_numpy() - expected, DATA["d"].to_numpy()
    deviance = np.sign(martingale) * np.sqrt(-2 * (martingale + special.xlogy(event, expected)))
    assert_close(fit.residuals("deviance"), deviance, 1e-12)
    centred, at_zero = fit.basehaz(), fit.basehaz(centered=False)
    assert_close(centred["hazard"], at_zero["hazard"] * np.exp(fit.means @ fit.coef), 1e-12)
    assert_close(centred["variance"], fit.survfit().cumhaz_std_errors[0] ** 2, 1e-12)


def test_new_rows_need_no_event():
    fit = qcoxph(COX, DATA)
    for kind in ("expected", "survival"):
        assert_close(fit.predict(DATA.drop(columns="d"), kind=kind), fit.predict(kind=kind), 1e-14)
    assert_close(fit.cdf(DATA.drop(columns=["z", "d"])), fit.levels, 1e-14)
    span = Surv  # noqa: F841  (the formula reads it)
    other = qcoxph(COX.replace("Surv", "span"), DATA)
    assert_close(other.predict(DATA, kind="expected"), fit.predict(kind="expected"), 1e-14)


def test_the_table_of_curves():
    curves = qcoxph(COX, DATA).survfit(DATA[:3], [0.5, 1], band="none")
    last = curves.table().iloc[-1]
    assert (last["curve"], last["time"]) == (curves.labels[2], 1)
    assert (last["survival"], last["at_risk"]) == (curves.survival[2, 1], curves.at_risk[1])
    assert curves.table()["survival"].tolist() == curves.survival.ravel().tolist()


def test_survival_bands():
    fit, times = qcoxph(COX, DATA), [0, 0.5, 1, 4]
    curves = {
        band: fit.survfit(times=times, band=band, level=0.9)
        for band in ("log-log", "plain", "none")
    }
    hazard, reach = (
        curves["none"].cumhaz[0, 1:],
        special.ndtri(0.95) * curves["none"].cumhaz_std_errors[0, 1:],
    )
    assert_close(curves["log-log"].lower[0], [1, *np.exp(-hazard * np.exp(reach / hazard))], 1e-12)
    assert_close(
        curves["plain"].upper[0], [1, *np.minimum(1, np.exp(-hazard) * (1 + reach))], 1e-12
    )
    assert curves["none"].lower is None
    assert_array_equal(
        curves["none"].at_risk, [np.sum((DATA["z"] < t) & (t <= DATA["y"])) for t in times]
    )
    assert_array_equal(
        curves["none"].events.cumsum(), [np.sum(DATA["d"] & (DATA["y"] <= t)) for t in times]
    )


def test_knots_on_tied_times_leave_an_event_in_every_piece():
    data = DATA.assign(y=np.ceil(5 * DATA["y"]))
    with pytest.warns(FitWarning, match="after 0 steps"):
        fit = qcoxph("Surv(y, d) ~ x", data, knots=15, maxit=0)
    # An event belongs to the step that ends at its time.
    assert np.all(np.histogram(data["y"][data["d"]] - 0.5, fit.knots)[0] > 0)


def test_concordance_matches_lifelines():
    data = DATA.assign(y=DATA["y"].round(1) + 0.1, x=DATA["x"].round(1))
    fit = qcoxph("Surv(y, d) ~ x", data)
    assert fit.concordance.estimate == pytest.approx(LIFELINES["concordance"], 1e-12)


def test_concordance_with_entry_and_weights_matches_the_jackknife_over_all_pairs():
    data = DATA.assign(y=np.ceil(5 * DATA["y"]), z=np.floor(5 * DATA["z"]), x=DATA["x"].round(1))
    weights = 1.0 + np.arange(240) % 4
    fit = qcoxph("Surv(z, y, d) ~ x", data, weights=weights)
    y, z, d, risk = *(data[name].to_numpy() for name in "yzd"), fit.predict()
    pairs = d[:, None] & (z < y[:, None]) & ((y > y[:, None]) | ((y == y[:, None]) & ~d))
    agree = pairs * (1 + np.sign(risk[:, None] - risk)) / 2

    def share(w):
        return (w @ agree @ w) / (w @ pairs @ w)

    influence = [
        (share(weights * (1 + h)) - share(weights * (1 - h))) / 2e-5 for h in 1e-5 * np.eye(240)
    ]
    assert_allclose(fit.concordance, [share(weights), np.linalg.norm(influence)], rtol=1e-7)
