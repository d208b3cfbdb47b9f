"""What the user wrote is what is fitted, and predictions agree with the fit."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import pqtr
from pqtr import qlm
from support import assert_close

N = 90
_rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "a": _rng.integers(20, 120, N).astype(float),
        "b": _rng.integers(1, 400, N) / 8,
        "g": _rng.choice(["leeds", "bath", "york"], N),
        "f": _rng.uniform(size=N) < 0.5,
    }
)
CLEAN["y"] = 5 + CLEAN["a"] / 20 + (CLEAN["g"] == "york") + _rng.uniform(size=N)

NAMES = [
    *["CD4+", "CD4-", "1", "0", "a.b", "a b", "a_b", "C", "I", "center", "scale", "np", "log", "Q"],
    *[
        "class",
        "Intercept",
        "µg",
        "μg",
        "年齢",
        "x[0]",
        "x:y",
        "y ~ x",
        "it's",
        '"',
        "{a}",
        ".",
        " a",
    ],
    *["print(1)", "_pq0_", "_0", "a\\b", "a\nb", "100%", "Surv", "lambda", "None", "#"],
]
TERMS = [
    *["{a}", "{b}", "{g}", "{f}", "{a}:{b}", "{b}*{g}", "scale({a})", "scale({b})", "log({b})"],
    *["I(center({a}) * center({a}))", "center({b}):{f}", "I({a}**2)", "I({a} > 60)", "C({f})"],
    *["bs({b}, df=4)", "poly({a}, 2)", "C({g}, Treatment('york'))", "I({g} == 'bath')"],
]
TYPES = {
    "a": ["int8", "uint8", "Int64", "float32", "int64[pyarrow]", "object"],
    "b": ["float32", "Float64", "double[pyarrow]", "object"],
    "g": ["object", "string", "category", "string[pyarrow]"],
    "f": ["bool", "boolean", "bool[pyarrow]", "object"],
}


@pytest.mark.filterwarnings("ignore:.*(collinear|dropped)")
@pytest.mark.parametrize("seed", range(60))
def test_names_and_types_change_no_fit_and_any_rows_predict_their_fitted_values(seed, tmp_path):
    rng = np.random.default_rng(seed)
    left = rng.choice(["{y}", "log10({y})", "{y} / 2"])
    formula = f"{left} ~ {' + '.join(rng.choice(TERMS, 3, replace=False))}"
    names = dict(zip(CLEAN, rng.choice(NAMES, 5, replace=False).tolist(), strict=True))
    types = {name: str(rng.choice(choices)) for name, choices in TYPES.items()}
    data = CLEAN.astype(types).rename(columns=names)

    fit = qlm(formula.format(**{key: f"`{name}`" for key, name in names.items()}), data)
    plain = qlm(formula.format(**{name: name for name in CLEAN}), CLEAN)
    assert_array_equal(fit.coef, plain.coef)
    fit.save(tmp_path / "fit")
    for model in (fit, pqtr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        for count in (1, 2, 17):
            rows = rng.choice(N, count)
            assert_close(model.predict(data.iloc[rows]), plain.fitted[rows], 1e-10)


@pytest.mark.parametrize("name", [*NAMES, 1])
def test_a_dot_takes_any_name_as_text(name):
    fit = qlm("y ~ .", CLEAN[["y", "b", "g"]].rename(columns={"b": name}))
    assert_array_equal(fit.coef, qlm("y ~ b + g", CLEAN).coef)
    assert fit.names[1] == str(name)


def test_the_callers_names_mean_what_they_did_at_the_fit():
    def scale(values):
        return values / values.std()

    def fitted(cut=60):
        return qlm("y ~ scale(b) + I(a > cut)", CLEAN)

    fit, cut = fitted(), 100
    assert_close(fit.predict(CLEAN[:5].assign(cut=cut)), fit.fitted[:5], 1e-12)


def test_rows_with_a_missing_value_are_predicted_as_nan():
    fit, new = qlm("y ~ a + g", CLEAN), CLEAN[:4].copy()
    new.loc[1, "a"], new.loc[2, "g"] = np.nan, None
    assert_array_equal(fit.predict(new), fit.fitted[:4] * [1, np.nan, np.nan, 1])


CSV = CLEAN.to_csv(index=False)
TABLES = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "pandas, nullable": lambda text: pd.read_csv(io.StringIO(text)).convert_dtypes(),
    "pandas on Arrow": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"),
    "Polars": lambda text: pl.read_csv(io.StringIO(text), infer_schema_length=None),
    "Arrow": lambda text: pa.Table.from_pandas(pd.read_csv(io.StringIO(text))),
}


def typed(column, cell):
    data = CLEAN.astype(object)
    data.loc[70, column] = cell
    return data.to_csv(index=False)


@pytest.mark.parametrize("read", TABLES)
def test_any_library_gives_the_clean_fit(read):
    formula = "y ~ a + b + g + f"
    assert_close(qlm(formula, TABLES[read](CSV)).coef, qlm(formula, CLEAN).coef, 1e-10)
    assert_close(
        qlm(formula, TABLES[read](typed("b", ""))).coef, qlm(formula, CLEAN.drop(70)).coef, 1e-10
    )


def test_categories_of_numbers_stay_categories():
    codes = np.arange(N) % 3
    expected = qlm("y ~ C(k)", CLEAN.assign(k=codes)).coef
    arrow = pa.table({"y": CLEAN["y"], "k": pa.array(codes).dictionary_encode()})
    for table in (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_array_equal(qlm("y ~ k", table).coef, expected)


@pytest.mark.parametrize("read", TABLES)
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("a", "1,200", "'1,200' for (row|subject) 70"),
        ("b", "3,5", "'3,5' for (row|subject) 70"),
        ("b", ".", r"'\.' for (row|subject) 70"),
        ("b", "<0.1", "'<0.1' for (row|subject) 70"),
        ("b", "#DIV/0!", "'#DIV/0!' for (row|subject) 70"),
        ("g", "york ", "two ways, 'york' for .* and 'york ' for (row|subject) 70"),
        ("g", "york\u200e", "two ways, 'york' for"),
        ("g", "Bath", "two ways, 'Bath' for (row|subject) 70 and 'bath'"),
    ],
)
def test_a_mistyped_cell_is_named(read, column, cell, message):
    table = TABLES[read](typed(column, cell))
    with pytest.raises((ValueError, TypeError), match=message):
        qlm("y ~ a + b + g", table)
    with pytest.raises((ValueError, TypeError), match=message):
        pqtr.pqtr(np.random.default_rng(0).normal(size=(N, 3, 2)), CLEAN["y"], Z=table)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + a^2", r"write I\(a\*\*2\)"),
        ("y ~ I(a^2)", r"write I\(x\*\*2\)"),
        ("y ~ factor(a)", r"write C\(x\)"),
        ("y ~ ns(a, 3)", r"write cr\("),
        ("y ~ G", "did you mean 'g'"),
        ("y ~ weight", r"the table has \['a', 'b'"),
        ("y ~ empty", "'empty' is empty"),
        ("y ~ I(a - a.mean())", r"a\.mean\(\)\) changes with the other rows"),
        ("y ~ a.rank()", "changes with the other rows"),
        ("y ~ pd.qcut(b, 3)", "changes with the other rows|pd.qcut.* failed"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        qlm(formula, CLEAN.assign(empty=np.nan))


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ .*f", "y ~ (a + b + g) * f"),
        ("y ~ Q('a')", "y ~ a"),
        ("y ~ I(grade >= 'mid')", "y ~ I(g != 'york')"),
        ("y ~ C(numeral)", "y ~ g"),
        ("wait ~ b", "a ~ b"),
    ],
)
def test_ordinary_formulas(formula, plain):
    ranks = CLEAN["g"].map({"york": 0, "bath": 1, "leeds": 2})
    more = {
        "grade": pd.Categorical.from_codes(ranks, ["low", "mid", "high"], ordered=True),
        "numeral": ranks.astype(str),
        "wait": pd.to_timedelta(CLEAN["a"], "D"),
    }
    data = CLEAN if "." in formula else CLEAN.assign(**more)
    assert_close(qlm(formula, data).fitted, qlm(plain, CLEAN).fitted, 1e-7)
