"""Permutation tests on tied, grouped, weighted, censored and corrupt data, and their clusters."""

from itertools import pairwise

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage, stats
from scipy.sparse.csgraph import connected_components

from pqtr import FitWarning, Surv, difference_test, load, permutation_test, quantile_regression
from support import assert_close, simulate

OUTCOMES = {"floor": lambda y: np.maximum(y, 0), "binary": lambda y: y > 0}


def assert_uniform(p_values):
    assert min(stats.kstest(own, "uniform").pvalue for own in np.transpose(p_values)) > 0.002


@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
@pytest.mark.parametrize("groups", [None, np.arange(120) % 2, np.arange(120) % 40])
def test_ties_and_a_noisier_site_do_not_reject(outcome, groups):
    site, found = np.arange(120) % 2, []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 20, 15)) * (1 + 0.5 * site)[:, None, None] + site[:, None, None]
        y = outcome(rng.normal(size=120) + 1.5 * site - 1)
        test = permutation_test(X, y, 0.5, site, permutations=99, groups=groups, seed=seed)
        found.append([test.p_value, test.cell_p_values.min()])
    assert_uniform(found)


@pytest.mark.parametrize(
    ("size", "counts", "scheme"),
    [(4, [8, 19, 20, 60], "whole groups"), (20, [2, 19, 20, 36], "within groups")],
)
def test_one_more_group_does_not_change_the_scheme(size, counts, scheme):
    for count in counts:
        X, y, _ = simulate(size * count, (4, 3))
        test = permutation_test(X, y, groups=np.arange(len(y)) // size)
        assert test.scheme == scheme
        assert scheme in repr(test)


def test_the_scheme_can_be_set_and_suits_a_shared_outcome():
    X, y, _ = simulate(200, (4, 3))
    groups = np.arange(200) // 20
    assert permutation_test(X, y[groups], groups=groups).scheme == "whole groups"
    assert permutation_test(X, y, groups=groups, scheme="whole groups").scheme == "whole groups"
    assert_array_equal(
        permutation_test(X, y, groups=groups, scheme="subjects").uncorrected_p_values,
        permutation_test(X, y).uncorrected_p_values,
    )
    with pytest.raises(ValueError, match="groups: expected groups of several"):
        permutation_test(X, y, scheme="within groups")
    with pytest.raises(ValueError, match="scheme: expected one of"):
        permutation_test(X, y, scheme="sites")


@pytest.mark.parametrize("call", [permutation_test, difference_test])
@pytest.mark.parametrize("cells", [np.s_[:], np.s_[2, 1]])
def test_a_corrupt_subject_is_as_good_as_absent(call, cells):
    X, y, Z = simulate(150, (6, 5), covariates=1)
    expected = call(X, y, Z=Z).correlations
    X[7][cells] *= 1e6
    with pytest.warns(FitWarning, match="subject 7 "):
        test = call(X, y, Z=Z)
    assert np.abs(test.correlations - expected).max() < 0.08
    assert "subject 7" in test.summary()


def test_weights_give_weighted_partial_correlations():
    X, y, Z = simulate(150, (6, 5), covariates=2)
    weights = np.random.default_rng(0).exponential(size=150) * (np.arange(150) % 9 > 0)
    test = permutation_test(X, y, 0.3, Z, weights=weights)
    A, roots = np.column_stack([np.ones(150), Z]), np.sqrt(weights)[:, None]
    scores = (quantile_regression(A, y, 0.3, weights=weights).rank_scores - 0.7) * roots[:, 0]
    cells = X.reshape(150, -1) * roots
    left = cells - A * roots @ np.linalg.lstsq(A * roots, cells)[0]
    expected = scores @ left / np.linalg.norm(scores) / np.linalg.norm(left, axis=0)
    assert_close(test.correlations.ravel(), expected, 1e-9)
    scaled = permutation_test(X, y, 0.3, Z, weights=1e3 * weights)
    assert_array_equal(scaled.uncorrected_p_values, test.uncorrected_p_values)


@pytest.mark.parametrize("case", ["weights", "censored", "late entry"])
def test_weighted_and_censored_null_p_values_are_uniform(case):
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X, z = rng.normal(size=(150, 6, 5)), rng.normal(size=150)
        X, y = X + z[:, None, None], rng.exponential(np.exp(0.7 * z))
        weights = rng.exponential(np.exp(0.5 * z)) if case == "weights" else None
        # Follow-up depends on a cell, and tests of the observed times would find that.
        end, entry = rng.exponential(2 * np.exp(X[:, 0, 0] - z)), rng.exponential(0.2, 150)
        time, event = np.minimum(y, end), y <= end
        if case == "late entry":
            X, z, entry, time, event = (v[entry < time] for v in (X, z, entry, time, event))
        if case != "weights":
            y = Surv(time, event) if case == "censored" else Surv(entry, time, event)
        test = permutation_test(X, y, 0.5, z, weights=weights, permutations=99, seed=seed)
        found.append([test.p_value, test.uncorrected_p_values[0, 0]])
    assert_uniform(found)


def test_times_without_censoring_have_the_rank_scores():
    X, y, _ = simulate(101, (6, 5))
    times = np.ceil(np.exp(y / y.std()) * 4)
    for tau in (0.2, 0.5):
        test = permutation_test(X, Surv(times, np.ones(101, bool)), tau)
        assert_close(test.correlations, permutation_test(X, times, tau).correlations, 1e-9)


def enhanced(values, label):
    """By the definition: a sum over every height at which a cluster changes."""
    total = np.zeros(values.shape)
    for signed in (values, -values):
        heights = np.unique(np.append(signed[signed > 0], 0))
        for low, high in pairwise(heights):
            labels = label(signed >= high)
            sizes = np.bincount(labels.ravel())[labels] * (signed >= high)
            total += np.sqrt(sizes) * (high**3 - low**3) / 3
    return total


def edge_labels(chosen):
    return (1 + connected_components(chosen)[1])[:, None] * chosen


@pytest.mark.parametrize("kind", ["grid", "edges"])
def test_cluster_p_values_fall_as_the_naive_enhancement_rises(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, *{"grid": (7, 6, 5), "edges": (14, 14)}[kind])), rng.normal(size=60)
    X[:, :4, :4] += 0.3 * y.reshape(-1, *[1] * (X.ndim - 1))
    X = X + X.mT if kind == "edges" else np.asfortranarray(X)
    mask = np.ones(X.shape[1:], bool)
    mask[5], mask[:, 5] = False, False
    test = permutation_test(X, y, mask=mask, permutations=4999, clusters=True)
    label = edge_labels if kind == "edges" else lambda chosen: ndimage.label(chosen)[0]
    order = enhanced(test.correlations.round(12), label).argsort(axis=None)
    p_values = test.cluster_p_values.ravel()[order]
    assert (np.diff(p_values) <= 0).all()
    assert len(set(p_values)) > 10
    assert_array_equal(test.cluster_p_values[~mask], 1)


def test_cluster_p_values_hold_the_family_wise_error():
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = ndimage.gaussian_filter(rng.normal(size=(50, 12, 10)), (0, 1, 1))
        test = permutation_test(X, rng.normal(size=50), permutations=99, clusters=True, seed=seed)
        found.append([test.cluster_p_values.min()])
    assert_uniform(found)


def test_clusters_have_sizes_and_world_coordinates_and_maps_hold_log_p(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 9, 8, 7)), rng.normal(size=200)
    X[:, 1:4, 1:4, 1:3] += y[:, None, None, None]
    X[:, 4:6, 1:3, 1:3] -= 0.8 * y[:, None, None, None]
    X[:, 2, 2, 1] += 3 * y
    inside = np.ones((9, 8, 7), np.uint8)
    inside[-1] = 0
    mask = nibabel.Nifti1Image(inside, np.diag([2.0, 3, 4, 1]))
    permutation_test(X, y, mask=mask, clusters=True).save(tmp_path / "test.npz")
    test = load(tmp_path / "test.npz")
    table = test.clusters(0.001)
    assert table["size"].tolist() == [18, 8]
    assert np.sign(table["correlation"]).tolist() == [1, -1]
    assert table.loc[0, ["x", "y", "z", "p_value"]].tolist() == [4, 6, 4, 0.001]
    assert_array_equal(test.cluster_labels(0.001)[4:6, 1:3, 1:3], 2)
    written = test.to_nifti().get_fdata()
    assert written[2, 2, 1] == pytest.approx(3)
    assert_array_equal(written[-1], 0)
    assert "Clusters at 5%" in test.summary()


def test_edges_that_share_a_node_are_one_cluster():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 9, 9)), rng.normal(size=200)
    for (row, column), size in {(0, 4): 3, (4, 8): 1, (1, 2): 1}.items():
        X[:, row, column] += size * y
    for arrays, mask in [(X + X.mT, None), (X, np.triu(np.ones((9, 9)), 1))]:
        test = permutation_test(arrays, y, mask=mask, labels=list("abcdefghi"))
        table = test.clusters(0.001)[["row", "column", "size"]]
        assert table.to_numpy().tolist() == [["a", "e", 2], ["b", "c", 1]]
    assert permutation_test(X, y, clusters="edges").clusters(0.001, "fwe")["size"].tolist() == [
        2,
        1,
    ]
    assert permutation_test(X, rng.normal(size=200)).clusters(0.001).empty
    with pytest.raises(ValueError, match="clusters=True"):
        test.significant(correction="cluster")


def test_an_entry_after_the_end_is_refused():
    X, y, _ = simulate(40, (3, 2))
    with pytest.raises(ValueError, match=r"entry: .* subject 0"):
        permutation_test(X, Surv(np.r_[9, np.zeros(39)], np.exp(y / y.max()), np.ones(40)))
