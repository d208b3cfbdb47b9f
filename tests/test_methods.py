"""Validation and intervals run the method that they are given, with its own options."""

import numpy as np
import pytest

from pqtr import RefinedFit, cross_validate, pqtr, pqtr_cv, pqtr_refined, prediction_intervals
from support import assert_close, simulate

X, y, _ = simulate(90, (5, 4))
y = y.round()


@pytest.mark.parametrize(("method", "own"), [(pqtr, {"u": 2}), (pqtr_cv, {"u_grid": [1, 2]})])
def test_options_reach_each_fold(method, own):
    options = {"ridge": 0.9, "ties": "strict", **own}
    found = cross_validate(X, y, method=method, **options)
    inside = found.folds == 3
    expected = method(X[~inside], y[~inside], **options).predict(X[inside])
    assert_close(found.predictions[inside], expected, 1e-9)
    assert not np.allclose(
        found.predictions, cross_validate(X, y, method=method, **own).predictions
    )


def test_refined_intervals_hold_refined_fits():
    fits = prediction_intervals(X, y, method=pqtr_refined).fits
    for fit, expected in zip(fits, pqtr_refined(X, y, fits.tau), strict=True):
        assert type(fit) is RefinedFit
        assert fit.priors == expected.priors


def test_an_option_of_another_method_is_refused():
    with pytest.raises(ValueError, match="ridge: expected only with method=pqtr or pqtr_cv"):
        cross_validate(X, y, method=pqtr_refined, ridge=0.1)
    with pytest.raises(TypeError, match="unexpected keyword argument 'rigde'"):
        prediction_intervals(X, y, rigde=0.1)
