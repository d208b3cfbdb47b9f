"""Tests, the bootstrap, validation and intervals: against naive twins, and by their error rates."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

from pqtr import (
    FitWarning,
    Surv,
    bootstrap,
    cross_validate,
    difference_test,
    load,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_distribution,
    pqtr_refined,
    prediction_intervals,
    quantile_regression,
)
from support import assert_close, simulate


def null_study(seed, setting, n=120):
    """The arrays follow a covariate, or the groups, but not the outcome."""
    rng = np.random.default_rng(seed)
    X, Z, noise = rng.normal(size=(n, 9, 8)), rng.normal(size=(n, 2)), rng.normal(size=n)
    groups = rng.integers(setting, size=n) if isinstance(setting, int) else None
    if groups is not None:
        X, noise = X + rng.normal(size=X.shape)[groups], noise + rng.normal(size=n)[groups]
    y = 2 * Z[:, 0] + noise
    return X + Z[:, :1, None], np.round(y) if setting == "tied" else y, Z, groups


@pytest.mark.parametrize("setting", ["plain", "tied", 40, 6])
def test_null_p_values_are_uniform(setting):
    found = []
    for seed in range(200):
        X, y, Z, groups = null_study(seed, setting)
        test = permutation_test(X, y, 0.25, Z, permutations=199, groups=groups, seed=seed)
        found.append([test.p_value, test.cell_p_values.min(), test.uncorrected_p_values[0, 0]])
    assert test.scheme == {40: "whole groups", 6: "within groups"}.get(setting, "subjects")
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(found)) > 0.002


def test_ignoring_groups_would_reject():
    X, y, Z, _ = null_study(0, 10)
    assert permutation_test(X, y, Z=Z).p_value < 0.01


@pytest.mark.parametrize("shape", [(700,), (6, 5), (21, 13, 9)])
def test_cells_agree_with_partial_correlations(shape):
    X, y, Z = simulate(600, shape, covariates=2)
    X[(slice(None), *[1] * len(shape))] += y
    test = permutation_test(np.asfortranarray(X), y, 0.3, Z, permutations=1999)
    A = np.column_stack([np.ones(600), Z])
    scores = quantile_regression(A, y, 0.3).rank_scores - 0.7
    left = X.reshape(600, -1) - A @ np.linalg.lstsq(A, X.reshape(600, -1))[0]
    expected = scores @ left / np.linalg.norm(scores) / np.linalg.norm(left, axis=0)
    assert_close(test.correlations.ravel(), expected, 1e-10)
    normal = 2 * stats.norm.sf(np.abs(expected) * 597**0.5)
    assert_close(test.uncorrected_p_values.ravel(), normal, 0.06)
    assert_close(test.cell_q_values.ravel(), stats.false_discovery_control(normal), 0.08)
    assert test.p_value == test.cell_p_values[(1,) * len(shape)] == 1 / 2000
    assert np.all(test.cell_p_values >= test.uncorrected_p_values)


def test_symmetric_matrices_list_each_edge_once_by_name():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4, 4))
    X = X + X.transpose(0, 2, 1)
    X[:, range(4), range(4)] = 1
    test = permutation_test(X, X[:, 1, 3] + rng.normal(size=150), labels=list("abcd"))
    table = test.table()
    assert len(table) == 10
    assert table.loc[0, ["row", "column"]].tolist() == ["b", "d"]
    assert_array_equal(test.cell_p_values.diagonal(), 1)
    assert_array_equal(test.cell_q_values.diagonal(), 1)
    assert "(b, d)" in test.summary()


def test_a_shift_is_no_difference_but_a_spread_is():
    shifted = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, noise = rng.normal(size=(250, 6, 5)), rng.normal(size=250)
        shift = X[:, 3:, 2:].sum(axis=(1, 2))
        shifted.append(difference_test(X, shift + noise, permutations=99).p_value)
    assert stats.kstest(shifted, "uniform").pvalue > 0.01
    test = difference_test(X, shift + noise * np.exp(0.8 * X[:, 0, 1]), [0.9, 0.5, 0.1])
    assert test.p_value < 0.01
    assert test.correlations.argmax() == 1
    assert test.cell_p_values[0, 1] == 0.001
    assert not test.significant()[3:, 2:].any()


def test_a_poorly_estimated_shift_by_skewed_cells_is_no_difference():
    p_values = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        X = np.exp(rng.normal(size=(100, 12, 10)) + 0.5 * rng.normal(size=(100, 1, 1)))
        y = X @ rng.normal(size=10) @ rng.normal(size=12) + rng.normal(size=100)
        p_values.append(difference_test(X, y, permutations=99).p_value)
    assert np.sum(np.array(p_values) <= 0.05) <= 3


@pytest.mark.parametrize(("shape", "u"), [((7, 6), None), ((5, 4, 3), 2), ((1100,), 2)])
def test_the_bootstrap_agrees_with_refitting_resamples(shape, u):
    X, y, Z = simulate(150, shape, covariates=1)
    groups = np.arange(150) // 3
    found = bootstrap(X, y, 0.4, Z, u, replicates=600, groups=groups)
    assert_array_equal(found.fit.coef, pqtr(X, y, 0.4, Z, u).coef)
    rng = np.random.default_rng(1)
    draws = ((3 * rng.integers(50, size=(50, 1)) + [0, 1, 2]).ravel() for _ in range(600))
    coefs = np.array([pqtr(X[rows], y[rows], 0.4, Z[rows], u).coef for rows in draws])
    assert np.median(found.std_errors / coefs.std(axis=0)) == pytest.approx(1, abs=0.06)
    assert_close(found.sign_stability, np.mean(coefs * found.fit.coef > 0, axis=0), 0.14)


def test_intervals_for_covariates_hold_their_level():
    covered = []
    for seed in range(100):
        X, y, Z = simulate(120, (7, 6), seed, covariates=2)
        lower, upper = bootstrap(X, y, Z=Z, replicates=60, seed=seed).confint(0.8).T
        covered += [*((lower < 1) & (upper > 1))[np.isfinite(lower)]]
    assert len(covered) > 190
    assert 0.74 < np.mean(covered) < 0.89


@pytest.mark.parametrize("is_scattered", [False, True])
def test_intervals_cover_a_covariate_that_shifts_the_cells_that_matter(is_scattered):
    limits = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        B = rng.normal(size=(10, 8)) if is_scattered else np.pad(np.ones((3, 3)), [(0, 7), (0, 5)])
        B, z = B / np.linalg.norm(B), rng.normal(size=150)
        X = rng.normal(size=(150, 10, 8)) + 0.7 * np.multiply.outer(z, B)
        y = np.tensordot(X, B) + rng.normal(size=150)
        limits.append(bootstrap(X, y, 0.5, z, 1, replicates=50, seed=seed).confint()[0])
    lower, upper = np.transpose(limits)
    assert np.sum((lower < 0) & (upper > 0)) >= 23
    assert np.median(upper - lower) < (1.6 if is_scattered else 0.9)


def test_a_corrupt_subject_does_not_defeat_the_bootstrap():
    X, y, Z = simulate(150, (6, 5), covariates=1)
    clean = bootstrap(X, y, 0.5, Z, 1, replicates=100)
    X[9] *= 1e4
    with pytest.warns(FitWarning, match="subject 9 "):
        found = bootstrap(X, y, 0.5, Z, 1, replicates=100)
    assert np.corrcoef(found.fit.coef.ravel(), clean.fit.coef.ravel())[0, 1] > 0.98
    assert np.median(found.std_errors / clean.std_errors) == pytest.approx(1, abs=0.15)
    assert np.abs(found.confint() - clean.confint()).max() < 0.15


@pytest.mark.parametrize("method", [pqtr_cv, pqtr_refined, pqtr_distribution])
def test_the_bootstrap_takes_any_method(method, tmp_path):
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(120, 5, 4)), rng.normal(size=120)
    y = X[:, :2, :2].sum(axis=(1, 2)) + z + rng.normal(size=120)
    bootstrap(X, y, Z=z, method=method, replicates=20).save(tmp_path / "found.npz")
    found = load(tmp_path / "found.npz")
    assert_array_equal(found.fit.coef, method(X, y, Z=z).coef)
    assert_array_equal(found.sign_stability[:2, :2], 1)
    assert found.confint()[0, 0] < 1 < found.confint()[0, 1]
    assert method.__name__ in found.summary()


def test_a_weight_of_zero_leaves_a_subject_out():
    X, y, Z = simulate(120, (6, 5), covariates=1)
    weights, folds = 1.0 * (np.arange(120) < 100), np.arange(120) % 4
    y[100:] += 50
    kept = X[:100], y[:100]
    found = cross_validate(X, y, 0.3, Z, method=pqtr, folds=folds, weights=weights)
    expected = cross_validate(*kept, 0.3, Z[:100], method=pqtr, folds=folds[:100])
    for name in ("gain", "below", "absolute_error", "correlation", "concordance"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name))
    found = prediction_intervals(X, y, Z, method=pqtr, folds=folds, weights=weights)
    expected = prediction_intervals(*kept, Z[:100], method=pqtr, folds=folds[:100])
    assert found.margin == pytest.approx(expected.margin)
    found = bootstrap(X, y, 0.5, Z, 1, weights=weights)
    expected = bootstrap(*kept, 0.5, Z[:100], 1)
    assert_close(found.fit.coef, expected.fit.coef, 1e-8)
    assert np.abs(found.confint() - expected.confint()).max() < 0.25
    assert difference_test(X, y, Z=Z, weights=weights).p_value > 0.05


def test_no_interval_is_offered_where_none_would_hold():
    X, y, Z = simulate(150, (12, 12), covariates=2)
    Z = {"age": Z[:, 0], "sound": Z[:, 1], "rare": np.arange(150) == 3, "twice": 2 * Z[:, 1]}
    with pytest.warns(FitWarning, match="twice"):
        found = bootstrap(X + Z["age"][:, None, None], y, Z=Z, replicates=100)
    assert found.failures == 0
    assert np.isfinite(found.confint()).all(axis=1).tolist() == [True, True, False, False]
    notes = found.covariates()["note"]
    assert [note[:7] for note in notes] == ["", "", "too few", "dropped"]
    assert notes["rare"] in found.summary()


def test_resamples_that_cannot_be_fitted_are_counted_or_refused():
    X, _, _ = simulate(60, (4, 3))
    with pytest.warns(FitWarning, match="could not be fitted"):
        found = bootstrap(X, np.arange(60.0) < 3, 0.97, replicates=200)
    assert 2 < found.failures < 20  # all three are missed 4.6% of the time
    assert np.isfinite(found.std_errors).all()
    with pytest.raises(ValueError, match=r"over a tenth of the resamples.*constant"):
        bootstrap(X, np.arange(60.0) < 1, 0.99)


@pytest.mark.parametrize("method", [pqtr, pqtr_cv, pqtr_refined])
def test_validation_equals_a_loop(method):
    X, y, Z = simulate(120, (6, 5), covariates=1)
    groups, taus = np.arange(120) // 2, [0.2, 0.7]
    found = cross_validate(X, y, taus, Z, method=method, groups=groups, seed=3)
    expected, plain = np.empty((2, 120, 2))
    for out in (found.folds == fold for fold in range(5)):
        assert not set(groups[out]) & set(groups[~out])
        tuning = {} if method is pqtr else {"groups": groups[~out], "seed": 3}
        expected[out] = method(X[~out], y[~out], taus, Z[~out], **tuning).predict(X[out], Z[out])
        A = np.column_stack([np.ones(120), Z])
        plain[out] = A[out] @ np.transpose(
            [quantile_regression(A[~out], y[~out], t).coef for t in taus]
        )
    assert_close(found.predictions, expected, 1e-7)
    missed = y[:, None] - np.array([expected, np.sort(plain)])
    loss, baseline = (missed * (np.array(taus) - (missed < 0))).mean(axis=1)
    assert_close(found.gain, 1 - loss / baseline, 1e-7)
    assert_close(found.below, (missed[0] < 0).mean(axis=0), 1e-12)
    assert_close(found.table().groupby("tau")["loss"].mean(), loss, 1e-7)


def test_repeats_average_the_splits_of_successive_seeds():
    X, y, Z = simulate(100, (6, 5), covariates=1)
    found = cross_validate(X, y, Z=Z, repeats=3, seed=4)
    each = [cross_validate(X, y, Z=Z, seed=seed) for seed in (4, 5, 6)]
    assert_array_equal(found.predictions, each[0].predictions)
    assert found.loss == pytest.approx(np.mean([one.loss for one in each]))
    assert found.absolute_error == pytest.approx(
        np.mean([abs(y - one.predictions) for one in each])
    )
    assert each[1].correlation == pytest.approx(np.corrcoef(y, each[1].predictions)[0, 1])
    assert each[1].concordance == pytest.approx(
        0.5 + stats.kendalltau(y, each[1].predictions)[0] / 2
    )
    assert len(found.table()) == 15
    with pytest.raises(ValueError, match="1 if folds are given"):
        cross_validate(X, y, folds=np.arange(100) % 3, repeats=2)


def test_the_gains_error_is_about_its_spread_and_pairing_narrows_it():
    found = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 6, 5))
        y = X[:, :2, :2].sum(axis=(1, 2)) + 2 * rng.normal(size=120)
        found.append(cross_validate(X, y, method=pqtr, u=1))
    ratio = np.mean([one.gain_std_error for one in found]) / np.std([one.gain for one in found])
    assert 0.9 < ratio < 1.6
    other = cross_validate(X, y, method=pqtr, u=1, ridge=0.1)
    difference = found[-1].compare(other).loc[0.5]
    assert difference["estimate"] == pytest.approx(found[-1].gain - other.gain)
    assert 0 < difference["std_error"] < 0.5 * other.gain_std_error
    with pytest.raises(ValueError, match="same outcomes"):
        found[1].compare(other)


def test_a_diagnosis_gets_the_auc_of_the_held_out_probabilities():
    X, y, _ = simulate(150, (6, 5))
    names = np.where(y > np.quantile(y, 0.3), "patient", "control")
    found, risks = cross_validate(X, names, method=pqtr_distribution), np.empty(150)
    for out in (found.folds == fold for fold in range(5)):
        risks[out] = pqtr_distribution(X[~out], names[~out]).probabilities(X[out])[:, 1]
    assert found.auc == pytest.approx(roc_auc_score(names, risks))
    assert "auc" in repr(found)


def test_censoring_leaves_the_figures_near_those_of_the_whole_times():
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(600, 4, 3)), rng.normal(size=600)
    times = np.exp(0.4 * (X[:, :2, :2].sum(axis=(1, 2)) + z + rng.normal(size=600)))
    ends = rng.exponential(3, 600)
    whole, cut = (
        cross_validate(X, y, 0.5, z, method=pqtr_distribution)
        for y in (times, Surv(np.minimum(times, ends), times <= ends))
    )
    assert cut.concordance == pytest.approx(whole.concordance, abs=0.02)
    horizon = np.quantile(times[times <= ends], 0.9)
    misses = np.minimum(times, horizon) - np.minimum(cut.predictions, horizon)
    assert cut.absolute_error == pytest.approx(np.abs(misses).mean(), rel=0.05)
    assert cut.below == pytest.approx(0.5, abs=0.06)


def test_wide_intervals_are_given_for_few_subjects():
    covered = []
    for seed in range(60):
        X, y, Z = simulate(260, (6, 5), seed, covariates=3)
        found = prediction_intervals(X[:60], y[:60], Z[:60], coverage=0.95)
        lower, upper = found.predict(X[60:], Z[60:])
        covered.append(np.mean((lower <= y[60:]) & (y[60:] <= upper)))
    assert 0.935 < np.mean(covered) < 0.98


@pytest.mark.parametrize("sites", [2, 5])
def test_intervals_cover_at_new_sites(sites):
    covered, site = [], np.r_[np.arange(100) % sites, sites:200]
    for seed in range(80):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(len(site), 5, 4)) + rng.normal(size=(200, 5, 4))[site]
        y = X[:, 0, 0] + rng.normal(size=len(site)) + rng.normal(size=200)[site]
        lower, upper = prediction_intervals(X[:100], y[:100], groups=site[:100]).predict(X[100:])
        covered.append(np.mean((lower <= y[100:]) & (y[100:] <= upper)))
    assert 0.77 < np.mean(covered) < 0.93


def test_validation_sees_through_an_overfit():
    rng = np.random.default_rng(0)
    assert cross_validate(rng.normal(size=(100, 30, 30)), rng.normal(size=100)).gain < 0


def test_intervals_cover_where_two_quantiles_do_not():
    covered = []
    for seed in range(20):
        X, y, Z = simulate(500, (20, 20), seed, covariates=1)
        found = prediction_intervals(X[:150], y[:150], Z[:150], u_grid=[1, 2])
        both = found.predict(X[150:], Z[150:]), found.fits.predict(X[150:], Z[150:]).T
        covered.append([np.mean((low <= y[150:]) & (y[150:] <= high)) for low, high in both])
    calibrated, plain = np.mean(covered, axis=0)
    assert 0.78 < calibrated < 0.85
    assert plain < 0.78
    held_out = found.table().eval("lower - 1e-9 <= y <= upper + 1e-9")
    assert held_out.sum() == np.ceil(0.8 * 151)


CALLS = {
    "permutation": lambda X, y, Z, **k: permutation_test(X, y, 0.3, Z, **k).uncorrected_p_values,
    "difference": lambda X, y, Z, **k: difference_test(X, y, Z=Z, **k).uncorrected_p_values,
    "bootstrap": lambda X, y, Z, **k: bootstrap(X, y, 0.3, Z, 2, replicates=50, **k).sign_stability,
    "validation": lambda X, y, Z, **k: cross_validate(X, y, 0.3, Z, **k).table()["gain"],
    "intervals": lambda X, y, Z, **k: np.array(
        (found := prediction_intervals(X, y, Z, **k)).width / found.baseline_width
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_only_the_seed_matters(call):
    X, y, Z = simulate(130, (30, 25), covariates=2)
    expected = call(X, y, Z, n_jobs=1)
    assert_array_equal(call(X, y, Z, n_jobs=3), expected)
    mixed = [np.asfortranarray(x) if i % 3 else x for i, x in enumerate(1e-7 * (X + 9))]
    assert_close(call(mixed, 1e9 * (y - 4), Z * [1e5, 1e-5]), expected, 1e-6)
    assert not np.array_equal(call(X, y, Z, seed=1), expected)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_bad_input_is_named(call):
    X, y, Z = simulate(60, (4, 3), covariates=1)
    with pytest.raises(ValueError, match="groups: expected an entry for each of 60"):
        call(X, y, Z, groups=range(59))
    with pytest.raises(ValueError, match=r"constant|no cell of X varies"):
        call(X * 0 + 1, y, Z)
    X[41, 2, 0] = np.inf
    with pytest.raises(ValueError, match=r"subject 41 at cell \(2, 0\)"):
        call(X, y, Z)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (permutation_test, {"permutations": 5}, "permutations: expected a value from 19"),
        (permutation_test, {"permutations": 10**9}, "to 1000000"),
        (difference_test, {"tau": [0.5, 0.5]}, "two different levels"),
        (bootstrap, {"groups": np.arange(60) % 3}, "groups: expected at least 5"),
        (cross_validate, {"u": 2}, "u: expected only with method=pqtr"),
        (prediction_intervals, {"coverage": 0.99}, "for 60 subjects, at most 0.9836"),
        (prediction_intervals, {"coverage": 80}, "coverage: expected"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*simulate(60, (4, 3))[:2], **arguments)


def test_sites_as_a_factor_and_as_groups():
    X, y, _ = simulate(248, (6, 5))
    sites = np.arange(248) // 31  # an odd size gives each site one median
    moved = y + np.array([0, 5, -9, 2, 40, 7, -3, 1])[sites]
    first, second = (np.eye(8)[sites][:, kept] for kept in (slice(1, 8), [0, 1, 2, 3, 5, 6, 7]))
    # Tuning sees neither the sites' own levels nor which is the reference.
    for method in (pqtr_cv, pqtr_refined):
        expected = method(X, y, 0.37, first, groups=sites).cv_loss
        assert_close(method(X, moved, 0.37, second, groups=sites).cv_loss, expected, 1e-6)
    found, other = (cross_validate(X, moved, 0.37, Z, groups=sites) for Z in (first, second))
    assert_close(found.predictions, other.predictions, 1e-7)
    assert np.isinf(bootstrap(X, moved, Z=first, groups=sites, replicates=40).confint()).all()
