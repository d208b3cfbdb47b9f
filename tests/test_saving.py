"""Saved results come back whole, old files keep opening, and bad files are refused."""

import json
import pickle
import re
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pqtr
from results import FOLDER, KINDS, ROWS, X, Z, line, load, y
from support import assert_close


@pytest.mark.parametrize("name", KINDS)
def test_round_trip(name, tmp_path):
    make, use = KINDS[name]
    (result := make()).save(tmp_path / f"{name}.npz")
    loaded = load(tmp_path / f"{name}.npz")
    assert type(loaded) is type(result)
    assert_array_equal(use(loaded), use(result))
    # The rows' labels are not saved, so influential rows are then named by position.
    shown, again = (getattr(own, "summary", own.__repr__)() for own in (result, loaded))
    assert again == re.sub(r"\bs(\d+)\b", r"\1", shown)
    for field in fields(result):
        value = getattr(result, field.name)
        if field.name[0] != "_" and field.name != "path" and not is_dataclass(value):
            np.testing.assert_equal(getattr(loaded, field.name), value)
    with np.load(tmp_path / f"{name}.npz", allow_pickle=False) as archive:
        assert all(array.dtype != object for array in archive.values())
    assert "<table>" in loaded._repr_html_()


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.npz")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_old_file_opens(path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    assert_close(KINDS[path.stem][1](load(path)), expected, 1e-9)


def test_each_kind_has_a_file_of_this_version():
    assert {path.stem for path in FOLDER.glob(f"version{pqtr._archive.VERSION}/*.npz")} == set(
        KINDS
    )


def test_a_loaded_fit_keeps_its_mask_labels_and_space():
    fit = load(FOLDER / "version1" / "fit.npz")
    assert_array_equal(fit.to_nifti().affine, np.diag([2, 2, 3, 1]))
    assert set(fit.table()["k"]) == {1.5, 2.5}
    assert_close(fit.predict(np.where(fit.mask, X, np.nan), Z), fit.fitted, 1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)


LEVELS = {
    "intervals": pd.cut(ROWS["age"], 3),
    "dates": pd.Categorical([date(2020, 1, 1 + i % 2) for i in range(60)]),
    "times": pd.Categorical(
        pd.to_datetime(["2020-01-01 10:00", "2021-01-01 09:30"] * 30, utc=True)
    ),
    "decimals": pd.Categorical([Decimal("1.5"), Decimal(2)] * 30),
    "bytes": [b"a", b"\xff"] * 30,
    "nullable": pd.array(range(60), "Int64"),
    "string": pd.array(["x", "y"] * 30, "string"),
}


@pytest.mark.parametrize("kind", LEVELS)
def test_columns_of_any_type(kind, tmp_path):
    rows = ROWS.assign(extra=LEVELS[kind]).set_index(
        pd.date_range("2020", periods=60, tz="UTC"), append=True
    )
    pqtr.pqtr(X, rows["y"], Z=rows[["extra"]]).save(tmp_path / "a")
    pqtr.qlm("y ~ extra", rows).save(tmp_path / "b", row_labels=True)
    first, second = pqtr.load(tmp_path / "a"), pqtr.load(tmp_path / "b")
    assert_close(first.predict(X, rows[["extra"]]), first.fitted, 1e-9)
    assert_close(second.predict(rows), second.fitted, 1e-9)
    assert second.index.equals(rows.index)


def test_the_methods_tables_agree_with_their_intervals():
    for fit in (KINDS[name][0]() for name in ("qlm", "cox", "tpcr")):
        assert_array_equal(fit.table(0.9)[["lower", "upper"]], fit.confint(0.9).reshape(-1, 2))


def test_unused_columns_stay_out_of_the_file(tmp_path):
    pqtr.qlm("y ~ age", ROWS.assign(name="confidential")).save(tmp_path / "fit")
    assert b"confidential" not in (tmp_path / "fit").read_bytes()


def test_a_formulas_variables_keep_their_values_of_the_fit(tmp_path):
    cut = 40
    (fit := pqtr.qlm("y ~ I(age > cut)", ROWS)).save(tmp_path / "fit")
    cut += 5
    assert_close(pqtr.load(tmp_path / "fit").predict(ROWS), fit.fitted, 1e-12)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (fit := pqtr.pqtr(X, y)).save(tmp_path / "fit.npz")
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match=r"No space.*fit\.npz"):
        pqtr.pqtr(X, -y).save(tmp_path / "fit.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.npz"]
    assert_array_equal(pqtr.load(tmp_path / "fit.npz").coef, fit.coef)


def test_bad_files(tmp_path):
    path, whole = tmp_path / "bad.npz", (FOLDER / "version1" / "fit.npz").read_bytes()
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    for content in (b"", b"text", whole[:-30], whole[:2000], flipped, pickle.dumps(X)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.npz is damaged, or was not saved by pqtr"):
            pqtr.load(path)
    np.savez(path, X=X)
    with pytest.raises(ValueError, match="was not saved by pqtr"):
        pqtr.load(path)
    np.savez(path, pqtr=np.frombuffer(b'{"version": 999}', np.uint8))
    with pytest.raises(ValueError, match=r"format version 999.*upgrade pqtr"):
        pqtr.load(path)
    with pytest.raises(ValueError, match="Q: expected the quantile function"):
        pqtr.load(FOLDER / "version1" / "function.npz")
    with pytest.raises(ValueError, match="Q: expected none"):
        pqtr.load(FOLDER / "version1" / "fit.npz", Q=line)


LABELS = {
    "nanoseconds": pd.to_timedelta(np.arange(4) / 512, unit="s"),
    "stamps": pd.date_range("2020", periods=4, freq="7ns", tz="Europe/Paris"),
    "periods": pd.period_range("2020", periods=4, freq="M"),
    "spans": pd.interval_range(pd.Timedelta(0), periods=4, freq="h"),
    "times": pd.date_range("2020", periods=4, freq="min").time,
    "days": np.arange(4).astype("M8[D]"),
    "pairs": pd.MultiIndex.from_product([["l", "r"], [1, 2]]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type(kind, tmp_path):
    table = pd.DataFrame(X[:, :, 0, 0], columns=LABELS[kind])
    (fit := pqtr.pqtr(table, y.to_numpy(), labels=[LABELS[kind]])).save(tmp_path / "fit")
    loaded = pqtr.load(tmp_path / "fit")
    assert_close(loaded.predict(table.iloc[:, ::-1]), fit.fitted, 1e-9)
    assert loaded.table().iloc[:, 0].tolist() == fit.table().iloc[:, 0].tolist()


def test_row_labels_and_unused_levels_stay_out_of_the_file(tmp_path):
    rows = ROWS.set_axis([f"patient-{i}" for i in range(60)]).assign(name="confidential")
    rows["site"] = rows["site"].cat.add_categories("withdrawn")
    rows.loc["patient-1", "y"] = np.nan
    fits = {
        None: pqtr.qlm("y ~ site", rows),
        line: pqtr.qest("y ~ site", rows, line, start=[0, 1, 1], args=(9,)),
    }
    for Q, fit in fits.items():
        fit.save(tmp_path / "fit")
        content, loaded = (tmp_path / "fit").read_bytes(), pqtr.load(tmp_path / "fit", Q=Q)
        assert not [
            word for word in (b"patient-", b"confidential", b"withdrawn") if word in content
        ]
        assert list(loaded.index) == [0, *range(2, 60)]
        assert_array_equal(loaded.predict(), fit.predict())


def test_what_a_function_reads_stays_in_the_file(tmp_path):
    def by_label(theta, tau, data):
        odd = np.array([[int(str(label)[-1]) % 2] for label in data.index])
        return line(theta, tau, data, 9) + odd + data["site"].cat.codes.to_numpy()[:, None]

    rows = ROWS[1:].assign(site=pd.Categorical(ROWS["site"][1:], ["unused", "a", "b", "c"]))
    (fit := pqtr.qest("y ~ 1", rows[::-1], by_label, start=[0, 1, 1])).save(tmp_path / "fit")
    assert_array_equal(pqtr.load(tmp_path / "fit", Q=by_label).predict(), fit.predict())


@pytest.mark.parametrize("extra", [np.log, [np.log], {"link": np.log}])
def test_a_function_among_the_arguments_is_refused(extra, tmp_path):
    fit = pqtr.qest("y ~ age", ROWS, lambda *own: line(*own[:4]), start=[0, 1, 1], args=(9, extra))
    with pytest.raises(TypeError, match=r"cannot be saved.*call it from within Q"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("version1/*.npz")))
def test_an_upgraded_file_holds_all_that_a_new_one_does(name, tmp_path):
    old = load(FOLDER / "version1" / f"{name}.npz")
    old.save(tmp_path / f"{name}.npz")
    again = load(tmp_path / f"{name}.npz")
    assert again.summary() == old.summary()
    assert_array_equal(KINDS[name][1](again), KINDS[name][1](old))


def test_a_new_private_field_does_not_outdate_a_file(monkeypatch):
    @dataclass(eq=False, repr=False)
    class Later(pqtr.QuantileRegression):
        _hint: int = 3

    monkeypatch.setitem(pqtr._common.result._CLASSES, "quantile_regression", Later)
    assert [load(path)._hint for path in FOLDER.glob("*/regression.npz")] == [3, 3]


def test_a_kind_from_a_later_release(tmp_path):
    text = b'{"version": 2, "kind": "oracle", "entries": {}}'
    np.savez(tmp_path / "new.npz", pqtr=np.frombuffer(text, np.uint8))
    with pytest.raises(ValueError, match=r"kind 'oracle'.*upgrade pqtr"):
        pqtr.load(tmp_path / "new.npz")
