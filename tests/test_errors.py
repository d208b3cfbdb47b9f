"""Bad input gets an error that names the cause."""

import numpy as np
import pytest

from pqtr import pqtr, pqtr_cv, quantile_regression
from support import simulate

X, y, Z = simulate(60, (8, 9), covariates=2)


def spoiled(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[:50]}, r"len\(y\) = 50, got shape \(60, 8, 9\)"),
        ({"X": list(X), "y": y[:50]}, "y: expected an entry for each of 60 subjects, got 50"),
        (
            {"X": [*X[:9], X[9].T, *X[10:]]},
            r"shape \(8, 9\) for every subject, got \(9, 8\) for subject 9",
        ),
        ({"X": [X[0].astype(">f4"), *X[1:9], X[9].T, *X[10:]]}, r"got \(9, 8\) for subject 9"),
        ({"X": np.zeros((60, 3, 60))}, "pass subject_axis=0 or subject_axis=-1"),
        ({"subject_axis": 3}, "subject_axis"),
        ({"X": y}, r"X\[:, None\]"),
        ({"X": list(y)}, "non-empty axes"),
        ({"X": X[:, :0]}, "non-empty axes"),
        ({"X": X[:, :0].astype("f2")}, "non-empty axes"),
        ({"X": [], "y": []}, "at least one subject"),
        ({"X": X[:0], "y": []}, "at least one subject"),
        ({"X": X[:1], "y": y[:1]}, "2 coefficients but only 1 subjects"),
        ({"X": np.broadcast_to(0.0, (60, 17_000, 300))}, "no longer than 16384"),
        ({"y": Z}, r"y: expected one value for each subject, got shape \(60, 2\)"),
        ({"y": spoiled(y, 4, np.inf)}, "y is inf for subject 4"),
        ({"y": [None, *y[1:]]}, "y is missing for subject 0"),
        ({"y": np.ma.masked_equal(y, y[4])}, "y is masked for subject 4"),
        ({"Z": spoiled(Z, (5, 1), np.nan)}, "Z column 'z1' is missing for subject 5"),
        *[
            ({"tau": tau}, "tau: expected a value strictly between 0 and 1")
            for tau in (0, 1, 50, np.nan, [0.5, -1])
        ],
        ({"tau": []}, "tau: expected at least one"),
        ({"u": 0}, "u: expected an integer from 1"),
        ({"u": 9}, r"up to the axis lengths \(8, 9\), got \(9, 9\)"),
        ({"u": (1, 2, 3)}, "one for each of the 2 axes"),
        ({"u": (7, 8), "Z": np.c_[Z, Z[:, 0] ** 2]}, "60 coefficients but only 60 subjects"),
        ({"y": np.full(60, 0.3)}, "y is constant"),
        ({"y": np.resize([0.3, 0.1 + 0.2], 60)}, "y is constant"),
        ({"X": np.broadcast_to(X[0], X.shape)}, "X is constant"),
        ({"X": np.ones((60, 5))}, "X is constant"),
        ({"X": X[0] * y[:, None, None] / y[:, None, None]}, "X is constant"),
        ({"X": X * 1e200}, "X is too large or too small"),
        ({"X": X * 1e-200}, "X is too large or too small"),
        ({"y": np.maximum(y, np.median(y)), "tau": 0.2, "ties": "strict"}, "same side"),
        ({"y": Z @ [1.0, 2.0], "Z": Z}, "covariates determine y"),
        ({"ties": "both"}, "ties: expected"),
        ({"ridge": -1}, "ridge: expected"),
        ({"tol": np.nan}, "tol: expected"),
        ({"maxit": -1}, "maxit: expected"),
        ({"n_jobs": 0}, "n_jobs: expected"),
    ],
)
def test_bad_values(arguments, message):
    with pytest.raises(ValueError, match=message):
        pqtr(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X + 0j}, "X: expected real numbers.*complex"),
        ({"X": {"a": X}}, "X: expected an array or a list of arrays, got dict"),
        ({"X": X.astype(str)}, "X: expected real numbers, got text"),
        ({"y": y.astype(str)}, "y: expected real numbers, got text"),
        ({"tau": "0.5"}, "tau: expected a number"),
        ({"u": 1.5}, "u: expected an integer"),
    ],
)
def test_bad_types(arguments, message):
    with pytest.raises(TypeError, match=message):
        pqtr(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize("subject", [0, 41])
@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        np.asfortranarray,
        list,
        lambda X: X.astype(">f4"),
        lambda X: np.moveaxis(X, 0, -1).copy(),
    ],
)
@pytest.mark.parametrize(("value", "text"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "-inf")])
def test_a_bad_cell_is_named(value, text, hold, subject):
    bad = hold(spoiled(spoiled(X, (subject, 2, 5), value), (55, 0, 0), np.nan))
    for call in (lambda: pqtr(bad, y), lambda: pqtr_cv(bad, y), lambda: pqtr(X, y).predict(bad)):
        with pytest.raises(
            ValueError, match=rf"X is {text} for subject {subject} at cell \(2, 5\)"
        ):
            call()


@pytest.mark.parametrize("hold", [np.ma.asarray, list, lambda X: np.moveaxis(X, 0, -1)])
def test_a_masked_cell_is_named(hold):
    with pytest.raises(ValueError, match=r"X is masked for subject 41 at cell \(2, 5\)"):
        pqtr(hold(np.ma.masked_equal(X, X[41, 2, 5])), y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_more_directions_than_an_axis_holds(dtype):
    flat = np.einsum("nij,ki->nkj", X[:, :2], np.random.default_rng(0).random((8, 2))).astype(dtype)
    assert pqtr(flat, y, u=2).converged
    with pytest.raises(ValueError, match="3 directions in mode 0, but the data hold only 2"):
        pqtr(flat, y, u=3)


@pytest.mark.parametrize("size", [20, 2000])
def test_more_directions_than_a_vector_holds(size):
    flat = X[:, 0, :3] @ np.random.default_rng(0).random((3, size))
    with pytest.raises(ValueError, match="4 directions in mode 0, but the data hold only 3"):
        pqtr(flat, y, u=4)


@pytest.mark.parametrize("shape", [(72,), (8, 9)])
def test_no_direction_is_made_from_rounding(shape):
    twice = np.concatenate([X[:30], X[29::-1]]).reshape(60, *shape)
    with pytest.raises(ValueError, match="no direction can be estimated"):
        pqtr(twice, np.arange(60))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nfolds": 1}, "nfolds: expected a value from 2"),
        ({"groups": np.arange(60) % 3}, r"number of groups \(3\), got 5"),
        ({"groups": [1, 2]}, "groups: expected an entry for each of 60"),
        ({"groups": spoiled(y, 3, np.nan)}, "groups is missing for subject 3"),
        ({"folds": np.zeros(60)}, "at least 2 different labels"),
        (
            {"folds": np.arange(60) % 2, "groups": np.arange(60) // 2},
            "subjects 0 and 1 of one group",
        ),
        ({"u_grid": []}, "at least one candidate"),
        ({"u_grid": [1, 20]}, "u_grid: expected values from 1 up to"),
        ({"u_grid": [7]}, "no candidate.*50 coefficients but only 48 subjects"),
        ({"y": np.arange(60) < 3, "folds": np.arange(60) // 20}, "without fold 0, y is constant"),
        ({"seed": -1}, "seed: expected"),
    ],
)
def test_bad_cross_validation(arguments, message):
    with pytest.raises(ValueError, match=message):
        pqtr_cv(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X.swapaxes(1, 2)}, r"shape \(8, 9\) for each subject"),
        ({"X": list(X[:, :4])}, r"shape \(8, 9\) for each subject, got \(4, 9\)"),
        ({"X": X, "Z": Z}, "the fit had no covariates"),
        ({"Z": Z}, "X: expected the arrays"),
    ],
)
def test_bad_predictions(arguments, message):
    with pytest.raises(ValueError, match=message):
        pqtr(X, y).predict(**arguments)


def test_an_ambiguous_axis_in_predict():
    with pytest.raises(ValueError, match="subject_axis"):
        pqtr(X[:, :, :8], y).predict(X[:8, :, :8])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A": spoiled(Z, (5, 1), np.nan)}, r"A is NaN for subject 5 at cell \(1\)"),
        ({"A": X}, "A: expected a matrix"),
        ({"A": Z[:, :0]}, "at least one column"),
        ({"A": Z[:2], "y": y[:2]}, "2 coefficients but only 2 subjects"),
        ({"y": y[:9]}, "each of 60 subjects, got 9"),
        ({"weights": spoiled(np.ones(60), 8, -1)}, "-1 for subject 8"),
        ({"weights": np.zeros(60)}, "only 0 subjects"),
        ({"tau": 1.0}, "tau: expected"),
    ],
)
def test_bad_quantile_regressions(arguments, message):
    with pytest.raises(ValueError, match=message):
        quantile_regression(**{"A": Z, "y": y, **arguments})


@pytest.mark.parametrize("name", ["groups", "weights"])
def test_a_column_name_gets_advice(name):
    with pytest.raises(TypeError, match=rf"{name}: .* such as table\['site'\]"):
        pqtr_cv(X, y, **{name: "site"})
