"""Seeded awkward data: every call gives finite results or a ValueError, and changes no input."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pqtr
from support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::pqtr.FitWarning")


def awkward(seed):
    """X, y, tau and the keywords: any shape, type, layout and unit, with ties and low rank."""
    rng = np.random.default_rng(seed)

    def maybe(share=0.2):
        return rng.random() < share

    n = int(rng.choice([3, 6, 12, 25, 60, 110], p=[0.03, 0.05, 0.1, 0.2, 0.32, 0.3]))
    shape = tuple(rng.choice([1, 2, 3, 5, 9], rng.integers(1, 5)))
    X = rng.standard_t(rng.choice([1, 30]), (n, *shape))
    if maybe():
        X = np.tensordot(rng.normal(size=(n, rank := rng.integers(1, 3))), X[:rank], 1)
    if maybe() and len(shape) > 1 and shape[0] == shape[1]:
        X = X + rng.choice([-1, 1]) * X.swapaxes(1, 2)
    if maybe():
        X = X * (rng.random(shape) < 0.5)
    if maybe():
        X = X[rng.integers(1 + n // 3, size=n)]
    y = X.reshape(n, -1)[:, 0] * maybe(0.7) + rng.normal(size=n) * maybe(0.9)
    y = [y, y.round(), np.maximum(y, 0), 1.0 * (y > 1)][rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])]
    columns = [
        rng.normal(size=n),
        np.arange(n) == 1,
        np.arange(n) % 2,
        np.ones(n),
        X.reshape(n, -1)[:, -1],
    ]
    Z = np.transpose([columns[j] for j in rng.integers(5, size=3)]) * 10.0 ** rng.integers(
        -80, 80, 3
    )
    if maybe(0.4):
        X = X.clip(-100, 100).astype(rng.choice(["f4", "f2", ">f8", "i2", "i8", "?"]))
    else:
        X = (X + 1e6 * maybe()) * 10.0 ** rng.choice([0, 0, -100, 100, -200, 160])
    X = [X, np.asfortranarray(X), X[:, ::-1]][rng.integers(3)]
    keywords = {
        "Z": Z if maybe(0.5) else None,
        "mask": rng.random(shape) < 0.7 if maybe() else None,
    }
    y = y * 10.0 ** rng.choice([0, 0, 0, -100, 100, 250])
    groups = rng.integers(rng.choice([2, 7, 40]), size=n) if maybe(0.3) else None
    weights = rng.integers(3, size=n) * rng.choice([1, 0.3, 1e8]) if maybe() else None
    return (
        X,
        y,
        rng.choice([0.5, 0.5, 0.1, 0.9, 0.999]),
        keywords | {"subject_axis": 0},
        groups,
        weights,
    )


def fitted(fit, X, Z):
    assert_close(
        fit.predict(X, Z, subject_axis=0), fit.fitted, 1e-5, 1e-7 * abs(fit.residuals).max()
    )
    return fit.coef, fit.gamma, fit.loss


def p_values(test):
    found = test.p_value, test.cell_p_values, test.cell_q_values, test.uncorrected_p_values
    assert all(np.all((values > 0) & (values <= 1)) for values in found)
    assert abs(test.correlations).max() < 1.001
    return found


def spread(found):
    assert not np.isnan(found.confint()).any()
    return found.std_errors, found.sign_stability, found.gamma, found.gamma_std_errors


def distribution(X, y, tau, keywords, groups, weights):
    """The level stands in for the share of the times that are events."""
    events = np.random.default_rng(0).random(len(y)) < tau
    outcome = y if tau == 0.5 else pqtr.Surv(np.abs(y), events)
    fit = pqtr.pqtr_distribution(X, outcome, groups=groups, weights=weights, **keywords)
    quantiles = fit.predict(X, keywords["Z"], [0.01, 0.3, 0.5, 0.99], subject_axis=0)
    assert (quantiles[:, 1:] >= quantiles[:, :-1]).all()
    reached = quantiles.clip(max=fit.follow_up)
    return (
        fit.coef,
        fit.spread_coef,
        fit.gamma,
        reached,
        fit.cdf(X, reached[:, 1], keywords["Z"], subject_axis=0),
    )


CALLS = {
    "distribution": distribution,
    "pqtr": lambda X, y, t, k, g, w: fitted(pqtr.pqtr(X, y, t, weights=w, **k), X, k["Z"]),
    "cv": lambda X, y, t, k, g, w: fitted(
        pqtr.pqtr_cv(X, y, t, groups=g, weights=w, **k), X, k["Z"]
    ),
    "refined": lambda X, y, t, k, g, w: fitted(
        pqtr.pqtr_refined(X, y, t, groups=g, weights=w, **k), X, k["Z"]
    ),
    "test": lambda X, y, t, k, g, w: p_values(
        pqtr.permutation_test(X, y, t, permutations=39, groups=g, weights=w, clusters=True, **k)
    ),
    "difference": lambda X, y, t, k, g, w: p_values(
        pqtr.difference_test(X, y, [0.2, t], permutations=39, groups=g, weights=w, **k)
    ),
    "bootstrap": lambda X, y, t, k, g, w: spread(
        pqtr.bootstrap(X, y, t, replicates=20, groups=g, weights=w, **k)
    ),
    "validation": lambda X, y, t, k, g, w: [
        (v := pqtr.cross_validate(X, y, t, groups=g, weights=w, **k)).predictions,
        v.loss,
        v.gain,
        v.gain_std_error,
        v.correlation,
        v.concordance,
    ],
    "intervals": lambda X, y, t, k, g, w: pqtr.prediction_intervals(
        X, y, groups=g, weights=w, **k
    ).predict(X, k["Z"], subject_axis=0),
}


def succeeds(name, seed):
    X, y, *rest = awkward(seed)
    before = X.copy(), y.copy()
    try:
        found = CALLS[name](X, y, *rest)
    except ValueError:
        return False
    assert all(np.isfinite(values).all() for values in found)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])
    return True


@pytest.mark.parametrize("name", CALLS)
def test_awkward_data(name):
    assert sum(succeeds(name, seed) for seed in [*range(150), 224, 503, 958, 2887]) > 35
