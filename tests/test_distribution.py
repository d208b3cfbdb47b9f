"""`pqtr_distribution`: numbers, classes and censored times."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import stats

from pqtr import (
    FitWarning,
    Surv,
    cross_validate,
    load,
    pqtr,
    pqtr_distribution,
    pqtr_refined,
    prediction_intervals,
)
from support import assert_close, real_data

OLD, NEW = slice(1000), slice(1000, None)
TAUS = [0.025, 0.1, 0.5, 0.9, 0.975]


def study(n=5000, seed=0):
    """Arrays, a covariate, a standard index in one corner, and standard errors."""
    rng = np.random.default_rng(seed)
    X, Z = rng.standard_normal((n, 8, 6)), rng.standard_normal((n, 1))
    return X, Z, X[:, :3, :3].sum(axis=(1, 2)) / 3, rng.standard_normal(n)


SCALES = {"linear": lambda v: v, "skewed": np.exp, "bounded": lambda v: stats.norm.cdf(v / 2)}


@pytest.mark.parametrize("scale", SCALES)
def test_learns_the_scale_of_the_outcome(scale):
    X, Z, index, errors = study()
    centre = index + 0.5 * Z[:, 0]
    y = SCALES[scale](centre + 0.5 * errors)
    fit = pqtr_distribution(X[OLD], y[OLD], Z[OLD])
    found = fit.predict(X[NEW], Z[NEW], TAUS)
    truth = SCALES[scale](centre[NEW, None] + 0.5 * stats.norm.ppf(TAUS))
    losses = [
        np.mean((y[NEW, None] - q) * (TAUS - 1.0 * (y[NEW, None] < q))) for q in (found, truth)
    ]
    assert losses[0] < 1.1 * losses[1]
    assert_close((y[NEW, None] < found).mean(axis=0), TAUS, 0, 0.035)
    assert stats.kstest(fit.cdf(X[NEW], y[NEW], Z[NEW]), "uniform").statistic < 0.05
    assert np.corrcoef(fit.z_scores(X[NEW], y[NEW], Z[NEW]), errors[NEW])[0, 1] > 0.95
    assert fit.gamma[0] / fit.coef[:3, :3].mean() == pytest.approx(1.5, rel=0.12)


def test_quantiles_centiles_and_survival_agree():
    X, Z, index, errors = study(300)
    fit = pqtr_distribution(X, np.exp(index + np.exp(X[:, 7, 5] / 2) * errors), Z)
    taus = np.linspace(0.01, 0.99, 99)
    assert (np.diff(fit.predict(5 * X, Z, taus)) >= 0).all()
    upper = fit.predict(X, Z, 0.8)
    assert_close(fit.cdf(X, upper, Z), np.full(300, 0.8), 1e-9)
    assert_close(fit.z_scores(X, upper, Z), np.full(300, stats.norm.ppf(0.8)), 1e-8)
    assert_close(fit.survival(X[:5], upper[:5], Z[:5]).diagonal(), np.full(5, 0.2), 1e-9)
    assert np.isfinite(fit.z_scores(X[:2], [-1e300, 1e300], Z[:2])).all()


def test_the_spread_has_a_map_only_where_it_follows_the_array():
    X, _, index, errors = study()
    spread = np.exp(X[:, 5:, 4:].sum(axis=(1, 2)) / 5)
    y = index + spread * errors
    fit = pqtr_distribution(X[:1500], y[:1500])
    assert fit.spread_coef[5:, 4:].mean() > 4 * np.abs(fit.spread_coef[:5]).mean()
    low, high = fit.predict(X[1500:], tau=[0.1, 0.9]).T
    for half in (spread[1500:] < 1, spread[1500:] > 1):
        assert np.mean(((low < y[1500:]) & (y[1500:] < high))[half]) == pytest.approx(0.8, abs=0.05)
    even = [pqtr_distribution(X[k::10], (index + errors)[k::10]) for k in range(10)]
    assert sum(fit.spread_coef.any() for fit in even) <= 2


def test_noise_mostly_gives_no_map():
    X, Z, _, errors = study(1500)
    fits = [pqtr_distribution(X[k::10], errors[k::10], Z[k::10]) for k in range(10)]
    blank = [fit for fit in fits if not fit.coef.any()]
    assert len(blank) >= 6
    assert "coef is zero" in blank[0].summary()


@pytest.mark.parametrize("wild", [[9e9], [9999] * 5, [-999, -9999]])
def test_a_few_wild_outcomes_do_not_stretch_the_bands(wild):
    X, _, index, errors = study(600)
    y = index + errors
    y[: len(wild)] = wild
    found = pqtr_distribution(X, y).predict(X, tau=[0.05, 0.5, 0.95])
    assert (np.median(np.abs(found - index[:, None] - [-1.645, 0, 1.645]), axis=0) < 0.35).all()


def test_an_exact_relation_is_fitted_almost_exactly():
    X, _, index, _ = study(1500)
    fit = pqtr_distribution(X[OLD], index[OLD])
    assert np.abs(fit.predict(X[NEW]) - index[NEW]).mean() < 0.01


def test_a_floor_is_a_value_with_its_own_probability():
    X, _, index, errors = study()
    y = np.maximum(index + errors, 0)
    fit = pqtr_distribution(X[OLD], y[OLD])
    assert np.abs(fit.survival(X[NEW], 0)[:, 0] - stats.norm.cdf(index[NEW])).mean() < 0.06
    assert (fit.predict(X[NEW][index[NEW] < -1]) == 0).all()


def test_probabilities_of_ordered_classes():
    X, _, index, errors = study()
    edges, values = np.array([-np.inf, -1, 0.5, 2, np.inf]), np.array([0, 0.5, 1, 3])
    y = values[np.searchsorted(edges, index + errors) - 1]
    fit = pqtr_distribution(X[OLD], y[OLD])
    assert_array_equal(fit.classes, values)
    found = fit.probabilities(X[NEW])
    assert_close(found.sum(axis=1), np.ones(4000), 1e-12)
    assert np.abs(found - np.diff(stats.norm.cdf(edges - index[NEW, None]))).mean() < 0.04
    assert set(fit.predict(X[NEW], tau=TAUS).ravel()) == set(values)


HELD_AS = {
    "flags": lambda ill: ill,
    "text": lambda ill: np.where(ill, "patient", "control").tolist(),
    "ordered": lambda ill: pd.Categorical(np.where(ill, "ill", "well"), ["well", "ill"], True),
}


@pytest.mark.parametrize("held", HELD_AS)
def test_a_rare_diagnosis_however_it_is_held(held, tmp_path):
    X, _, index, errors = study()
    ill = index + errors > 1.2
    y = HELD_AS[held](ill[OLD])
    pqtr_distribution(X[OLD], y).save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    assert fit.classes[1] == y[ill.argmax()]
    assert np.abs(fit.probabilities(X[NEW])[:, 1] - stats.norm.cdf(index[NEW] - 1.2)).mean() < 0.06
    assert set(fit.predict(X[NEW])) == set(fit.classes)
    assert ((fit.cdf(X[OLD], y) > 0.5) == ill[OLD]).all()


def lifetimes(end):
    X, _, index, errors = study(6000)
    times = np.exp(0.7 * (index + errors))
    ends = np.random.default_rng(1).uniform(0, end, 6000)
    return X, times, ends, np.exp(0.7 * index)


@pytest.mark.parametrize("late", [False, True])
def test_censoring_and_late_entry_do_not_bias_the_medians(late):
    X, times, ends, medians = lifetimes(4)
    entry = np.random.default_rng(2).uniform(-0.5, 1.5, 6000).clip(0) * late
    rows = np.flatnonzero(np.minimum(times, ends) > entry)[:1500]
    y = Surv(entry[rows], np.minimum(times, ends)[rows], (times <= ends)[rows])
    fit = pqtr_distribution(X[rows], y)
    found = fit.predict(X)
    assert np.median((found / medians)[medians < 2.5]) == pytest.approx(1, abs=0.07)
    truth = stats.norm.cdf(np.log(medians[:, None] / [0.5, 1, 2]) / 0.7)
    assert np.abs(fit.survival(X, [0.5, 1, 2]) - truth).mean() < 0.04
    assert_array_equal(fit.survival(X[:3], 0), np.ones((3, 1)))
    expected, observed = fit.plot_calibration(Figure().add_subplot()).lines[1].get_data()
    assert abs(np.mean(expected - observed)) < 0.05


def test_nothing_is_said_beyond_the_follow_up():
    X, times, _, medians = lifetimes(1)
    fit = pqtr_distribution(X[:800], Surv(times[:800].clip(max=0.6), times[:800] <= 0.6))
    found = fit.predict(X)
    assert fit.follow_up == 0.6
    assert_array_equal(fit.survival(X[:4], pd.Timedelta(hours=12)), fit.survival(X[:4], 0.5))
    assert np.isinf(found[medians > 1.2]).all()
    assert (found[medians < 0.3] <= 0.6).all()
    with pytest.warns(FitWarning, match="follow-up ended at 0.6"):
        curves = fit.survival(X[:4], [0.6, 0.7])
    assert_array_equal(np.isnan(curves), [[False, True]] * 4)


def test_coarse_times_and_times_of_zero():
    X, times, ends, _ = lifetimes(8)
    years = np.floor(np.minimum(times, ends))[:1000]
    fit = pqtr_distribution(X[:1000], Surv(years, times[:1000] <= np.floor(ends[:1000]) + 1))
    found = fit.survival(X, [0, 1, 2]).mean(axis=0)
    assert_close(found, (np.floor(times)[:, None] > [0, 1, 2]).mean(axis=0), 0, 0.05)
    assert {0, 1, 2} <= set(fit.predict(X).round(12))


def test_glitches_get_clipped_cells():
    X, _, index, errors = study(1500)
    X = X + 30 * (np.random.default_rng(1).random(X.shape) < 0.02)
    y = index + 0.3 * errors
    fit = pqtr_distribution(X[OLD], y[OLD])
    assert fit.cells == "clipped"
    linear = pqtr_refined(X[OLD], y[OLD])
    found, plain = (np.abs(one.predict(X[NEW]) - y[NEW]).mean() for one in (fit, linear))
    assert found < 0.7 * plain
    X[1002, 3, 1] = np.inf
    with pytest.raises(ValueError, match=r"subject 2 at cell \(3, 1\)"):
        fit.predict(X[NEW])


def test_covariance_matrices_get_their_tangent_space(tmp_path):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.3, (600, 6, 6))
    logs = logs + logs.transpose(0, 2, 1)
    values, vectors = np.linalg.eigh(logs)
    X = vectors * np.exp(values)[:, None] @ vectors.transpose(0, 2, 1)
    y = logs[:, 0, 1] - logs[:, 2, 3] + 0.05 * rng.standard_normal(600)
    pqtr_distribution(X[:300], y[:300]).save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    assert fit.cells == "tangent"
    assert "log(R X R)" in fit.summary()
    assert np.std(fit.predict(X[300:]) - y[300:]) < 0.15
    assert set(map(tuple, fit.edges().iloc[:2, :2].to_numpy())) == {(0, 1), (2, 3)}


@pytest.fixture(scope="module")
def small():
    X, Z, index, errors = study(200)
    y = np.exp(index + errors / 2)
    return X, y, Z, pqtr_distribution(X, y, Z)


def test_units_layout_threads_and_masks_do_not_matter(small):
    X, y, Z, fit = small
    expected = fit.predict(X, Z, TAUS)
    assert_array_equal(pqtr_distribution(X, y, Z, n_jobs=3).coef, fit.coef)
    X2, Z2 = np.asfortranarray(1e9 * (X + 5)), Z / 1e6
    assert_close(pqtr_distribution(X2, 1e-20 * y, Z2).predict(X2, Z2, TAUS) * 1e20, expected, 1e-5)
    padded = np.pad(X, ((0, 0), (2, 0), (0, 3)), constant_values=np.nan)
    masked = pqtr_distribution(padded, y, Z, mask=np.isfinite(padded[0]))
    assert_close(masked.predict(padded, Z, TAUS), expected, 1e-6)


def test_a_whole_weight_repeats_the_subject(small):
    X, y, Z, _ = small
    weights, folds = np.random.default_rng(1).integers(3, size=200), np.arange(200) % 4
    rows = np.repeat(np.arange(200), weights)
    fit = pqtr_distribution(X, y, Z, folds=folds, weights=weights)
    expected = pqtr_distribution(X[rows], y[rows], Z[rows], folds=folds[rows])
    assert_close(fit.predict(X, Z, TAUS), expected.predict(X, Z, TAUS), 1e-5)


def test_groups_keep_copies_from_narrowing_the_bands():
    X, _, _, errors = study(60)
    groups = np.arange(240) // 4
    fit = pqtr_distribution(X[groups], errors[groups], groups=groups)
    assert np.median(np.diff(fit.predict(tau=[0.1, 0.9]))) > 2


def test_a_wild_subject_is_resisted_and_named(small):
    X, y, Z, fit = small
    with pytest.warns(FitWarning, match="subject 3 "):
        found = pqtr_distribution(X * np.where(np.arange(200) == 3, 1e4, 1)[:, None, None], y, Z)
    assert np.corrcoef(found.coef.ravel(), fit.coef.ravel())[0, 1] > 0.98


def test_validation_and_intervals(small, tmp_path):
    X, y, Z, _ = small
    found = cross_validate(X, y, [0.1, 0.9], Z, method=pqtr_distribution)
    assert (found.gain > cross_validate(X, y, [0.1, 0.9], Z).gain).all()
    assert "pqtr_distribution" in found.summary()
    X, Z, index, errors = study()
    y = np.exp(index + errors / 2)
    bands = prediction_intervals(X[OLD], y[OLD], Z[OLD], method=pqtr_distribution, nfolds=5)
    bands.save(tmp_path / "bands.npz")
    low, high = load(tmp_path / "bands.npz").predict(X[NEW], Z[NEW])
    assert np.mean((low < y[NEW]) & (y[NEW] < high)) == pytest.approx(0.8, abs=0.04)


def test_plots(small):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y, Z, fit = small
    assert_array_equal(fit.plot()[0].images[0].get_array(), fit.coef)
    assert_array_equal(fit.plot_calibration().lines[1].get_xdata(), np.sort(fit.cdf()))
    assert len(fit.plot_centiles([0.1, 0.9]).lines) == 3
    timed = pqtr_distribution(X, Surv(y.clip(max=2), y < 2), Z)
    highest, _, lowest = (line.get_ydata() for line in timed.plot_survival().lines)
    assert (highest[1:] < lowest[1:]).all()
    assert len(timed.plot_survival(X[:2], Z[:2]).lines) == 2
    assert len(timed.plot_centiles([0.5]).lines) == 3
    for own in (timed, pqtr_distribution(X, np.where(y > 1, "ill $", "at ease"))):
        expected, observed = own.plot_calibration().lines[1].get_data()
        assert np.abs(expected - observed).mean() < 0.1
    pyplot.close("all")


TIMES, EVENTS = np.arange(1.0, 61), np.arange(60) % 2


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Surv(TIMES, 0 * EVENTS), "at least one event, got only censored"),
        (Surv(TIMES, TIMES == 9), "events at two or more times"),
        (Surv(TIMES - 3, EVENTS), "no negative time, got -2.*subject 0"),
        (Surv(TIMES, TIMES, EVENTS), "entry: expected a time before"),
        (Surv(np.where(TIMES == 5, np.nan, TIMES), EVENTS), "subject 4"),
        (np.ones(60), "at least two classes"),
        (["ill"] * 60, "at least two classes"),
        (["a", "b", "c"] * 20, "order them"),
        (["ill", "Ill ", "well"] * 20, "spells a level in two ways"),
        (["ill", None, "well"] * 20, "y is missing for subjects 1, 4"),
    ],
)
def test_refusals(y, message):
    with pytest.raises(ValueError, match=message):
        pqtr_distribution(study(60)[0], y)


def test_misuse_is_named(small):
    X, y, Z, fit = small
    with pytest.raises(ValueError, match="a few values"):
        fit.probabilities(X, Z)
    with pytest.raises(ValueError, match="tau"):
        fit.predict(X, Z, 50)
    with pytest.raises(ValueError, match="y: expected the outcomes that go with X"):
        fit.cdf(X, Z=Z)
    for call in (pqtr, pqtr_refined, cross_validate):
        with pytest.raises(ValueError, match="only pqtr_distribution fits"):
            call(X, Surv(y, y > 1))
    with pytest.raises(ValueError, match="different indexes"):
        pqtr_distribution(X, Surv(pd.Series(y)[::-1], y > 1), pd.DataFrame(Z))


def test_real_survival_times_are_ranked():
    data = real_data("pbc_survival")
    fit = pqtr_distribution(data["X"], Surv(data["y"], data["event"]), data["Z"])
    earlier = (data["y"][:, None] < data["y"]) & (data["event"][:, None] == 1)
    assert (fit.locations[:, None] < fit.locations)[earlier].mean() > 0.8
