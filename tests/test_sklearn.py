"""The estimators, by scikit-learn's checks and inside its tools."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.model_selection import cross_validate as validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from pqtr import FitWarning, Surv, pqtr, pqtr_cv, pqtr_distribution, pqtr_refined, tpcr
from pqtr.sklearn import (
    DistributionRegressor,
    PQTRRegressor,
    PQTRRegressorCV,
    RefinedPQTRRegressor,
    TPCRRegressor,
)
from support import assert_close, simulate, spiked

X, y, Z = simulate(120, (6, 5), covariates=2)
KINDS = {PQTRRegressor: pqtr, PQTRRegressorCV: pqtr_cv, RefinedPQTRRegressor: pqtr_refined}


@pytest.mark.filterwarnings("ignore::pqtr.FitWarning")
@pytest.mark.parametrize("kind", [*KINDS, DistributionRegressor, TPCRRegressor])
def test_estimator_checks(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("kind", KINDS)
def test_covariates_are_never_dropped(kind):
    model = kind(0.3).fit(X, y, Z=Z)
    assert_close(model.predict(X, Z), KINDS[kind](X, y, 0.3, Z).fitted, 1e-9)
    for call in (lambda: model.predict(X), lambda: model.score(X, y)):
        with pytest.raises(ValueError, match="Z: expected the covariates of the fit"):
            call()


def test_covariates_in_a_table_pass_through_any_scorer():
    table = pd.DataFrame(X.reshape(120, -1)).add_prefix("cell")
    table.insert(3, "age", Z[:, 0])
    table["site"] = np.where(Z[:, 1] > 0, "north", "south")
    model = PQTRRegressor(shape=(6, 5), covariates=["age", "site"])
    search = GridSearchCV(
        model, {"u": [1, 2]}, scoring="neg_mean_absolute_error", error_score="raise"
    )
    expected = pqtr(X, y, Z=table[["age", "site"]], u=search.fit(table, y).best_params_["u"])
    assert_close(search.predict(table), expected.fitted, 1e-9)
    with pytest.raises(ValueError, match="feature names"):
        search.predict(table.drop(columns="age"))
    packed = np.column_stack([X.reshape(120, -1), Z])
    steps = make_pipeline(
        StandardScaler(with_std=False), PQTRRegressor(shape=(6, 5), covariates=[-2, -1])
    )
    assert_close(steps.fit(packed, y).predict(packed), pqtr(X, y, Z=Z).fitted, 1e-9)


def test_routing_carries_covariates_and_groups():
    groups, splitter = np.arange(120) // 4, GroupKFold(3)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            make_pipeline(PQTRRegressorCV()), X, y, cv=splitter, params={"Z": Z, "groups": groups}
        )
    train, test = next(splitter.split(X, y, groups))
    model = PQTRRegressorCV().fit(X[train], y[train], Z[train], groups[train])
    assert scores[0] == model.score(X[test], y[test], Z=Z[test])


def test_scores_feed_another_model():
    steps = make_pipeline(PQTRRegressor(u=2), Ridge()).fit(X, y)
    assert_close(steps[0].transform(X), pqtr(X, y, u=2).scores, 1e-9)
    assert len(steps[0].get_feature_names_out()) == 4


def test_paths_and_masks(tmp_path):
    paths, mask = [tmp_path / f"{index}.npy" for index in range(120)], X[0] > -1
    for path, x in zip(paths, dirty := np.where(mask, X, np.nan), strict=True):
        np.save(path, x)
    model = PQTRRegressor(mask=mask)
    assert_close(cross_val_score(model, paths, y), cross_val_score(model, dirty, y), 1e-9)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="reads /proc")
def test_workers_share_the_cores(monkeypatch):
    def threads(*_):
        names = Path("/proc/self/task").glob("*/comm")
        return sum(name.read_text("utf-8").startswith("pqtr-") for name in names)

    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    found = validate(PQTRRegressorCV(), X, y, cv=KFold(4), scoring=threads, n_jobs=2)["test_score"]
    assert 1 <= found.max() <= max(1, os.cpu_count() // 2)


def test_targeted():
    X, Y, _ = spiked(100, 8, 2, 2)
    assert_close(
        TPCRRegressor([1, 2, 3]).fit(X, Y).predict(X), tpcr(X, Y, [1, 2, 3]).predict(X), 1e-9
    )
    with pytest.warns(FitWarning, match="rho is"):
        TPCRRegressor().fit(X[:7], Y[:7])
    with pytest.raises(ValueError, match="set rho > 0"):
        TPCRRegressor(rho=0).fit(X[:7], Y[:7])


def test_the_guards_of_the_plain_functions_hold():
    frames = [pd.DataFrame(x, list("abcdef")) for x in X]
    table, ages = pd.DataFrame(X[:, 0]), pd.Series(Z[:, 0])
    for call, message in [
        (lambda: PQTRRegressor().fit(np.ma.masked_greater(X, 3), y), "X is masked"),
        (lambda: TPCRRegressor().fit(np.ma.masked_greater(X[:, 0], 2), y), "X is masked"),
        (lambda: PQTRRegressor().fit(X, np.ma.masked_greater(y, 2)), "y is masked"),
        (lambda: PQTRRegressor().fit(frames, y).predict([f[::-1] for f in frames]), "label axis"),
        (lambda: PQTRRegressor().fit(table, y, Z=ages).predict(table, ages[::-1]), "indexes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_distribution_takes_times_as_records():
    times, events = np.exp(y / y.std()), np.arange(120) % 4 > 0
    model = DistributionRegressor(0.3).fit(X, np.rec.fromarrays([events, times]), Z)
    assert_close(
        model.predict(X, Z).clip(max=99),
        pqtr_distribution(X, Surv(times, events), Z).predict(X, Z, 0.3).clip(max=99),
        0,
    )
