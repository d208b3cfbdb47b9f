"""The values printed in the manual and the article of the R package tensory.

The inputs were regenerated with R's random number generator. The long figures carry R's own solver
error, hence 2e-6.
"""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from oracle import check_loss
from pqtr import pqtr, pqtr_cv
from support import CASES

with np.load(CASES / "manual.npz") as file:
    MANUAL = dict(file)
with np.load(CASES / "article.npz") as file:
    ARTICLE = dict(file)


def test_manual_median():
    fit = pqtr(MANUAL["X"], MANUAL["y"])
    assert fit.u == (1, 2)
    assert round(fit.loss, 4) == 77.0592
    expected = [-0.3207214, 0.1966758, -1.7688387, -2.0864251, -0.3739961]
    assert_allclose(fit.predict(MANUAL["X"][:5]), expected, rtol=0, atol=2e-6)
    corner = [[1.21, -0.27, -0.26], [0.02, -0.01, -0.01], [-0.14, 0.03, 0.03]]
    assert_array_equal(fit.coef[:3, :3].round(2), corner)


def test_manual_upper_quantile():
    corner = [[1.64, -0.54, 0.10], [0.15, -0.04, 0.01], [0.47, -0.15, 0.04]]
    assert_array_equal(pqtr(MANUAL["X"], MANUAL["y"], 0.9).coef[:3, :3].round(2), corner)


def test_article_median():
    fit = pqtr(ARTICLE["X"], ARTICLE["y"])
    assert fit.u == (1, 1)
    assert round(fit.loss, 3) == 423.395
    assert_array_equal(fit.coef[:4, 0].round(2), [2.54, 0.77, -0.14, -0.64])


def test_article_three_quantiles():
    fits = pqtr(ARTICLE["X"], ARTICLE["y"], [0.1, 0.5, 0.9], u=1)
    norms = [np.linalg.norm(fit.coef) for fit in fits]
    assert_allclose(norms, [1.749349, 3.234018, 3.685464], rtol=0, atol=2e-6)


def test_article_cross_validation():
    fit = pqtr_cv(ARTICLE["X"], ARTICLE["y"], u_grid=range(1, 5), folds=ARTICLE["folds"])
    assert_allclose(fit.cv_loss, [95.07699, 97.52210, 98.54563, 102.36129], rtol=0, atol=5e-5)
    assert fit.u_min == (1, 1)


def test_article_held_out_loss():
    X, y, train = ARTICLE["X"], ARTICLE["y"], ARTICLE["train"]
    fit = pqtr(X[train], y[train], u=1)
    held_out = check_loss(y[~train] - fit.predict(X[~train]), 0.5) / (~train).sum()
    assert_allclose([fit.loss / train.sum(), held_out], [1.351274, 1.811210], rtol=0, atol=2e-6)


def test_article_covariates():
    fit = pqtr(ARTICLE["X"], ARTICLE["y_with_Z"], Z=ARTICLE["Z"], u=1)
    assert round(fit.gamma[0], 2) == 1.46
    assert_allclose(fit.fitted[[0, 3, 4]], [-2.3004607, 4.6204792, -0.7537684], rtol=0, atol=2e-6)


def test_printing():
    assert repr(pqtr(MANUAL["X"], MANUAL["y"])).splitlines() == [
        "Partial quantile tensor regression",
        "  tau:         0.5",
        "  subjects:    150",
        "  array shape: 8 x 6",
        "  u:           (1, 2), 2 latent scores",
        "  covariates:  0",
        "  check loss:  77.0592",
    ]
