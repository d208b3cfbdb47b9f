"""Missing cells take the training mean, and incomplete subjects are left out."""

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pqtr import (
    FitWarning,
    Surv,
    bootstrap,
    cross_validate,
    load,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_distribution,
    pqtr_refined,
    prediction_intervals,
)
from pqtr.sklearn import PQTRRegressor
from support import assert_close, assert_same_fit, simulate

WHOLE, y, Z = simulate(90, (6, 5), covariates=1)
X = np.where(np.random.default_rng(1).random(WHOLE.shape) < 0.1, np.nan, WHOLE)


def filled(arrays, training):
    return np.where(np.isnan(arrays), np.nanmean(training, axis=0), arrays)


@pytest.mark.parametrize("method", [pqtr, pqtr_cv, pqtr_refined, pqtr_distribution])
def test_a_missing_cell_takes_the_training_mean(method, tmp_path):
    method(X[:70], y[:70], missing="allow").save(tmp_path / "fit.npz")
    fit, expected = load(tmp_path / "fit.npz"), method(filled(X[:70], X[:70]), y[:70])
    assert_close(fit.coef, expected.coef, 1e-6)
    assert_close(fit.predict(X[70:]), expected.predict(filled(X[70:], X[:70])), 1e-6)


def test_complete_training_data_still_let_new_cells_be_missing():
    model = PQTRRegressor(missing="allow").fit(WHOLE, y)
    assert_close(model.predict(X), pqtr(WHOLE, y).predict(filled(X, WHOLE)), 1e-9)
    with pytest.raises(ValueError, match="X is NaN"):
        pqtr(WHOLE, y).predict(X)


def test_each_fold_has_its_own_means():
    found = cross_validate(X, y, method=pqtr, missing="allow")
    for out in (found.folds == fold for fold in range(5)):
        fit = pqtr(filled(X[~out], X[~out]), y[~out])
        assert_close(found.predictions[out], fit.predict(filled(X[out], X[~out])), 1e-8)


def test_weights_weigh_the_means_and_a_cell_that_no_one_has_is_masked():
    arrays, counts = X.copy(), np.arange(90) % 3
    arrays[:, 2, 2] = np.nan
    fit = pqtr(arrays, y, u=2, weights=counts, missing="allow")
    repeated = pqtr(arrays.repeat(counts, 0), y.repeat(counts), u=2, missing="allow")
    assert_close(fit.coef, repeated.coef, 1e-8)
    assert (fit.coef[2, 2], fit.mask[2, 2], fit.mask.sum()) == (0, False, 29)


TABLE = pd.DataFrame(
    {"y": y, "age": Z[:, 0], "site": [*"ab" * 44, "c", None], "family": np.arange(90.0) // 3}
)
TABLE.loc[[3, 88], "y"] = TABLE.loc[[3, 7], "age"] = TABLE.loc[11, "family"] = np.nan
LEFT_OUT = [3, 7, 11, 88, 89]
CALLS = {
    pqtr_cv: lambda fit: fit.fitted,
    permutation_test: lambda test: test.uncorrected_p_values,
    bootstrap: lambda found: found.confint(),
    cross_validate: lambda found: found.predictions,
    prediction_intervals: lambda found: np.array(found.margin),
}


@pytest.mark.parametrize("call", CALLS)
def test_incomplete_subjects_are_left_out(call):
    def run(arrays, table, **options):
        return call(arrays, table.y, Z=table[["age", "site"]], groups=table.family, **options)

    found, rest = run(WHOLE, TABLE, missing="allow"), TABLE.dropna()
    assert_close(CALLS[call](found), CALLS[call](run(WHOLE[rest.index], rest)), 1e-8)
    owner = getattr(found, "fit", getattr(found, "validation", found))
    assert owner.left_out == LEFT_OUT
    assert "(5): subjects 3, 7, 11, 88, 89" in owner.summary()


def test_subjects_are_left_out_of_any_source(tmp_path):
    paths = [str(tmp_path / f"{subject}.npy") for subject in range(90)]
    for subject in TABLE.y.dropna().index:
        np.save(paths[subject], WHOLE[subject])
    expected = pqtr(np.delete(WHOLE, [3, 88], 0), TABLE.y.dropna())
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for source in (paths, file.create_dataset("x", data=WHOLE), da.from_array(WHOLE, 20)):
            assert_same_fit(pqtr(source, TABLE.y, missing="allow"), expected)
    paths[3] = paths[88] = None
    assert_same_fit(pqtr(pd.Series(paths), y, missing="allow"), expected)


def test_classes_and_times_may_be_missing():
    names = pd.Series(np.where(y > np.median(y), "high", "low")).mask(TABLE.y.isna())
    times = Surv(np.exp(y / y.std()), np.where(TABLE.y.isna(), np.nan, 1))
    for outcome in (names, times):
        assert permutation_test(WHOLE, outcome, missing="allow").left_out == [3, 88]
        with pytest.raises(ValueError, match="y is missing for subjects 3, 88"):
            permutation_test(WHOLE, outcome)


def test_the_default_lists_all_that_is_missing():
    expected = (
        "y is missing for subjects 3, 88; Z column 'age' is missing for subjects 3, 7; "
        "Z column 'site' is missing for subject 89. .* missing=\"allow\""
    )
    with pytest.raises(ValueError, match=expected):
        pqtr(WHOLE, TABLE.y, Z=TABLE[["age", "site"]])
    with pytest.raises(ValueError, match=f'Missing cells: {np.isnan(X).sum()}, .*missing="allow"'):
        pqtr(X, y)


def test_messages_count_subjects_as_they_were_given():
    arrays = WHOLE.copy()
    arrays[20] *= 1e4
    with pytest.warns(FitWarning, match="subject 20 "):
        assert "weight: subject 20." in pqtr_refined(arrays, TABLE.y, missing="allow").summary()
    arrays[20, 1, 1] = np.inf
    with pytest.raises(ValueError, match="inf for subject 20 "):
        pqtr(arrays, TABLE.y, missing="allow")


def test_a_mask_may_be_nan_outside():
    inside = WHOLE[0] > 0
    assert_array_equal(pqtr(WHOLE, y, mask=np.where(inside, 1, np.nan)).mask, inside)


def test_the_text_that_bids_uses_is_a_gap():
    covariates = TABLE[["age", "site"]]
    typed = {
        name: ["n/a" if pd.isna(v) else str(v) for v in own] for name, own in covariates.items()
    }
    assert_same_fit(
        pqtr(WHOLE, TABLE.y, Z=typed, missing="allow"),
        pqtr(WHOLE, TABLE.y, Z=covariates, missing="allow"),
    )
    with pytest.raises(ValueError, match="X is missing for subject 1"):
        pqtr(["0.nii", None, "2.nii"], y[:3])
