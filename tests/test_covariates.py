"""Covariates as vectors, matrices and tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pqtr import FitWarning, pqtr
from support import assert_close, assert_same_fit, simulate

X, y, Z = simulate(120, (6, 5), covariates=1)
AGE, SITE = Z[:, 0], np.resize(["york", "bath", "leeds"], 120)
COLUMNS = {"age": AGE, "site": SITE}
CODED = np.column_stack([AGE, SITE == "leeds", SITE == "york"])

TABLES = {
    "dict": COLUMNS,
    "pandas": pd.DataFrame(COLUMNS),
    "pandas category": pd.DataFrame(COLUMNS).astype({"site": "category"}),
    "pandas nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas object": pd.DataFrame(COLUMNS).astype(object),
    "polars": pl.DataFrame(COLUMNS),
    "polars category": pl.DataFrame(COLUMNS).cast({"site": pl.Categorical}),
    "records": pd.DataFrame(COLUMNS).to_records(index=False),
}


@pytest.mark.parametrize("kind", TABLES)
def test_text_and_categories_become_indicators(kind):
    fit = pqtr(X, y, Z=TABLES[kind])
    assert fit.covariate_names == ["age", "site[leeds]", "site[york]"]
    assert_same_fit(fit, pqtr(X, y, Z=CODED))
    for table in TABLES.values():
        assert_close(fit.predict(X, table), fit.fitted, 1e-12)


def test_rows_that_mix_numbers_and_text():
    rows = [list(row) for row in zip(AGE.tolist(), SITE.tolist(), strict=True)]
    assert_same_fit(pqtr(X, y, Z=rows), pqtr(X, y, Z=CODED))


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, np.vstack])
def test_one_covariate_and_the_outcome_in_any_container(hold):
    assert_same_fit(pqtr(X, hold(y), Z=hold(AGE)), pqtr(X, y, Z=AGE))


def test_the_first_category_in_use_is_the_reference():
    codes = pd.Categorical(np.resize([10, 20, 30], 120), categories=[40, 30, 10, 20])
    assert pqtr(X, y, Z=pd.DataFrame({"dose": codes})).covariate_names == ["dose[10]", "dose[20]"]


def test_predict_matches_columns_by_name_and_keeps_the_coding():
    fit, york = pqtr(X, y, Z=pd.DataFrame(COLUMNS)), SITE == "york"
    new = pd.DataFrame({"note": "unused", "site": SITE[york], "age": AGE[york]})
    assert_close(fit.predict(X[york], new), fit.fitted[york], 1e-12)
    for row in (new.iloc[0], {"site": "york", "age": AGE[0]}):
        assert_close(fit.predict(X[0], row), fit.fitted[:1], 1e-12)


def test_redundant_covariates_are_dropped_and_named():
    every_site = {site: site == SITE for site in ["leeds", "york", "bath"]}
    table = {
        "age": AGE,
        **every_site,
        "months": 12 * AGE + 3,
        "scanner": ["a"] * 120,
        "tesla": np.full(120, 0.1),
    }
    with pytest.warns(FitWarning, match=r"bath, months, scanner\[a\], tesla$"):
        fit = pqtr(X, y, Z=table)
    assert fit.dropped == ["bath", "months", "scanner[a]", "tesla"]
    assert_close(fit.gamma, [*pqtr(X, y, Z=CODED).gamma, 0, 0, 0, 0], 1e-9)
    assert_close(fit.predict(X, table), fit.fitted, 1e-12)


def test_a_covariate_that_is_also_a_cell():
    fit = pqtr(X[:, :3, 0], y, Z=X[:, 0, 0], u=2)
    assert_close(fit.predict(X[:, :3, 0], X[:, 0, 0]), fit.fitted, 1e-10)
    assert fit.converged


def spoiled(values, value):
    return [*values[:7], value, *values[8:]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"age": spoiled(AGE, np.nan)}, "'age' is missing for subject 7"),
        (pd.DataFrame({"age": spoiled(AGE, pd.NA)}), "'age' is missing for subject 7"),
        ({"site": spoiled(SITE, np.nan)}, "'site' is missing for subject 7"),
        ({"site": spoiled(SITE, " ")}, "'site' is missing for subject 7"),
        (pl.DataFrame({"site": spoiled(SITE.tolist(), None)}), "'site' is missing for subject 7"),
        (np.ma.masked_equal(CODED, AGE[7]), r"Z is masked for subject 7 at cell \(0\)"),
        ({"age": (np.arange(120) % 40).astype(str)}, "'age' looks numeric"),
        ({"age": AGE.astype(str)}, "'age' looks numeric"),
        (pd.DataFrame({"age": spoiled(AGE, "n/a")}), "'age' looks numeric.*'n/a'"),
        ({"id": [f"s{i}" for i in range(120)]}, "'id' is a factor of 120 levels"),
        ({"day": np.arange(120).astype("datetime64[D]")}, "'day'.*datetime64"),
        (pd.DataFrame(CODED, columns=["a", "b", "a"]), "more than one column named a"),
        (CODED[:100], "a row for each of 120 subjects, got 100"),
    ],
)
def test_bad_covariates(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pqtr(X, y, Z=table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, r"the covariates of the fit \(age, site\)"),
        ({"age": AGE}, "lacks site"),
        (
            {"age": AGE, "site": spoiled(SITE, "hull")},
            "'hull' for subject 7, a level that the fit never saw",
        ),
        (CODED, "got 3 columns"),
    ],
)
def test_predict_needs_the_covariates_of_the_fit(table, message):
    with pytest.raises(ValueError, match=message):
        pqtr(X, y, Z=COLUMNS).predict(X, table)


def test_a_table_of_features_is_matched_by_name():
    features = pd.DataFrame(X[:, 0], columns=list("abcde"))
    fit = pqtr(features, y)
    assert_close(fit.predict(features[list("ecdba")]), fit.fitted, 1e-12)


def test_tables_in_different_orders_are_refused():
    with pytest.raises(ValueError, match=r"y and Z\['age'\] have different indexes"):
        pqtr(X, pd.Series(y), Z={"age": pd.Series(AGE)[::-1]})
    with pytest.raises(ValueError, match="y and Z have different indexes"):
        pqtr(X, pd.Series(y), Z=pd.DataFrame(COLUMNS).sort_values("age"))
