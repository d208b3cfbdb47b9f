"""Every way to hold the subjects gives the answer of an array in memory."""

import gzip
import re
import sys

import dask.array as da
import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from pqtr import (
    bootstrap,
    cross_validate,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_distribution,
    pqtr_refined,
)
from pqtr._sources import blocks as _blocks
from pqtr._sources import formats as _formats
from support import assert_close, assert_same_fit, simulate

AFFINE = np.array([[-2.0, 0, 0, 9], [0, 2, 0, -5], [0, 0, 3, 1], [0, 0, 0, 1]])
X, y, Z = simulate(50, (6, 5, 4), covariates=1)
LAST = np.moveaxis(X, 0, -1)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "BLOCK_BYTES", 5000)


def write_images(folder, arrays=X, suffix=".nii", **options):
    paths = [folder / f"scan{index}{suffix}" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        nib.Nifti1Image(array, AFFINE, **options).to_filename(path)
    return paths


def write_series(folder, name):
    nib.Nifti1Image(LAST, AFFINE).to_filename(folder / name)
    return folder / name


def write_npy(path, array):
    np.save(path, array)
    return path


def in_hdf5(folder, array, **options):
    return h5py.File(folder / "x.h5", "w").create_dataset("x", data=array, **options)


SOURCES = {
    "memory map": lambda d: np.load(write_npy(d / "x.npy", X), mmap_mode="r"),
    "swapped map": lambda d: np.load(write_npy(d / "x.npy", LAST.astype(">f8")), mmap_mode="r"),
    "one npy": lambda d: write_npy(d / "x.npy", X),
    "npy paths": lambda d: [str(write_npy(d / f"{i}.npy", x)) for i, x in enumerate(X)],
    "hdf5": lambda d: in_hdf5(d, X),
    "hdf5, last": lambda d: in_hdf5(d, LAST.astype(">f8"), chunks=(3, 3, 2, 7), compression="gzip"),
    "a dataset each": lambda d: [
        file.create_dataset(str(i), data=x)
        for file in [h5py.File(d / "x.h5", "w")]
        for i, x in enumerate(X)
    ],
    "zarr": lambda d: zarr.create_array(d / "x.zarr", data=X, chunks=(8, 4, 5, 2)),
    "nifti paths": write_images,
    "gzip paths": lambda d: write_images(d, suffix=".nii.gz"),
    "series of one": lambda d: write_images(d, X[..., None]),
    "column of paths": lambda d: pd.Series(map(str, write_images(d))),
    "array of paths": lambda d: np.array(list(map(str, write_images(d)))),
    "images": lambda d: [nib.load(path) for path in write_images(d)],
    "images in memory": lambda _: [nib.Nifti1Image(x, AFFINE) for x in X],
    "4-D image": lambda d: nib.load(write_series(d, "x.nii.gz")),
    "4-D path": lambda d: write_series(d, "x.nii"),
    "4-D in memory": lambda _: nib.Nifti1Image(LAST, AFFINE),
    "xarray": lambda _: xr.DataArray(LAST, dims=[*"abc", "subject"]),
    "xarray on dask": lambda _: xr.DataArray(X, dims=["subject", *"abc"]).chunk(subject=9, b=2),
    "dask": lambda _: da.from_array(LAST, chunks=(2, 5, 3, 11)),
    "dask, single subjects": lambda _: da.from_array(X, chunks=((1, 0, 2, 47), -1, -1, -1)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_answer(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    fits = pqtr(source, y, [0.3, 0.6], Z, 2)
    assert_same_fit(fits[1], pqtr(X, y, 0.6, Z, 2), 1e-8)
    assert_close(fits[0].predict(source, Z), fits[0].fitted, 1e-8)
    assert_close(pqtr_cv(source, y).cv_loss, pqtr_cv(X, y).cv_loss, 1e-8)
    assert_array_equal(
        permutation_test(source, y).cell_p_values, permutation_test(X, y).cell_p_values
    )


@pytest.mark.parametrize("kind", ["hdf5", "dask"])
def test_the_other_functions_work_on_blocks(kind, tmp_path):
    mask, source = X[0] > -1, SOURCES[kind](tmp_path)
    for call in (
        lambda X: pqtr_refined(X, y, mask=mask).cv_loss,
        lambda X: pqtr_distribution(X, y, mask=mask).predict(X),
        lambda X: bootstrap(X, y, Z=Z, replicates=30, mask=mask).std_errors,
        lambda X: cross_validate(X, y, method=pqtr, mask=mask).predictions,
        lambda X: pqtr(X, y, weights=np.arange(50) % 3, mask=mask).coef,
    ):
        assert_close(call(source), call(X), 1e-8)


def test_a_source_is_never_loaded_whole():
    class Watched:
        shape, dtype, chunks, lengths = X.shape, X.dtype, None, []

        def __getitem__(self, index):
            self.lengths.append(len(X[index]))
            return X[index]

    pqtr(Watched(), y)
    assert (max(Watched.lengths), sum(Watched.lengths)) == (5, 100)


def test_scaled_and_big_endian_images(tmp_path):
    header = nib.Nifti1Header(endianness=">")
    header.set_data_dtype(np.int16)
    paths = write_images(tmp_path, X * 100 + 5000, ".nii.gz", header=header)
    images = [nib.load(path) for path in paths]
    assert images[0].dataobj.slope != images[1].dataobj.slope
    assert_same_fit(pqtr(paths, y), pqtr([image.get_fdata() for image in images], y))
    nib.Nifti1Image(LAST, AFFINE, header).to_filename(tmp_path / "all.nii")
    series = nib.load(tmp_path / "all.nii")
    assert_same_fit(pqtr(series, y), pqtr(series.get_fdata(), y))


def test_the_map_goes_back_to_the_images_space(tmp_path):
    header = nib.Nifti1Header()
    header.set_sform(AFFINE, "mni")
    header.set_data_dtype(np.uint8)
    paths, inside = write_images(tmp_path, header=header), X[0] > -1
    nib.Nifti1Image(1.0 * inside, AFFINE).to_filename(tmp_path / "mask.nii")
    fit = pqtr(paths, y, mask=tmp_path / "mask.nii")
    fit.to_nifti(tmp_path / "map.nii.gz")
    image = nib.load(tmp_path / "map.nii.gz")
    assert_array_equal(image.get_fdata(), fit.coef)
    assert_array_equal(image.affine, AFFINE)
    assert image.header["sform_code"] == 4
    assert_array_equal(fit.mask, inside)
    top = fit.table().iloc[0]
    assert_array_equal(top[[*"xyz"]], nib.affines.apply_affine(AFFINE, top[[*"ijk"]]))
    assert_close(fit.predict(paths[7]), fit.fitted[7:8], 1e-9)
    elsewhere = nib.Nifti1Image(1.0 * inside, np.eye(4))
    with pytest.raises(ValueError, match="X has a different affine from the fit"):
        fit.predict([elsewhere])
    with pytest.raises(ValueError, match="the mask has a different affine from X"):
        pqtr(paths, y, mask=elsewhere)
    levels = (fits := pqtr(paths, y, [0.2, 0.8])).to_nifti()
    assert_array_equal(levels.get_fdata()[..., 1], fits[1].coef)
    assert_array_equal(levels.affine, AFFINE)
    with pytest.raises(ValueError, match="affine: expected"):
        pqtr(X, y).to_nifti()


@pytest.mark.parametrize("room", [1 << 30, 10_000])
def test_each_compressed_file_is_read_once(room, tmp_path, monkeypatch):
    monkeypatch.setattr(_formats, "KEPT_BYTES", room)
    paths, series = write_images(tmp_path, suffix=".nii.gz"), write_series(tmp_path, "x.nii.gz")
    copies, copy = [], _formats.shutil.copyfileobj
    monkeypatch.setattr(_formats.shutil, "copyfileobj", lambda *all: copies.append(copy(*all)))
    for source, count in [(paths, 50), (series, 51)]:
        assert_close(cross_validate(source, y).predictions, cross_validate(X, y).predictions, 1e-8)
        assert len(copies) == count


@pytest.mark.parametrize("is_series", [False, True])
def test_a_wrong_checksum_is_noticed(is_series, tmp_path):
    source = (
        write_series(tmp_path, "x.nii.gz")
        if is_series
        else write_images(tmp_path, suffix=".nii.gz")
    )
    path = source if is_series else source[20]
    damaged = bytearray(path.read_bytes())
    damaged[-6] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=f"{path.name} is unreadable.*CRC"):
        pqtr(source, y)


def test_paths_from_home_and_a_data_offset_of_zero(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    paths = write_images(tmp_path)
    for path in paths:
        path.write_bytes((old := path.read_bytes())[:108] + bytes(4) + old[112:])
    assert_same_fit(pqtr([f"~/{path.name}" for path in paths], y), pqtr(X, y))


def test_masked_cells_of_a_lazy_array_are_missing():
    masked = np.ma.masked_array(X, np.arange(X.size).reshape(X.shape) == 3 * 120)
    lazy, fit = da.from_array(masked, (10, -1, -1, -1), asarray=False), pqtr(X, y)
    for call in (
        lambda: pqtr(lazy, y),
        lambda: cross_validate(lazy, y),
        lambda: fit.predict(lazy[3]),
    ):
        with pytest.raises(ValueError, match=r"NaN for subject . at cell \(0, 0, 0\)"):
            call()
    assert_same_fit(pqtr(lazy, y, missing="allow"), pqtr(masked, y, missing="allow"))


def test_sparse_matrices():
    dense = np.maximum(X[..., 0], 0)
    assert_same_fit(pqtr(list(map(sparse.csr_array, dense)), y), pqtr(dense, y))
    assert_same_fit(pqtr(sparse.coo_matrix(dense[:, 0]), y), pqtr(dense[:, 0], y))


def test_plain_files_whose_headers_differ(tmp_path):
    paths = write_images(tmp_path)
    paths[3] = write_npy(tmp_path / "3.npy", np.asfortranarray(X[3]).astype(">f8"))
    paths[4] = write_npy(tmp_path / "4.npy", X[4])
    assert_same_fit(pqtr(paths, y), pqtr(X, y))
    paths[8].write_bytes(paths[8].read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"scan8\.nii is unreadable"):
        pqtr(paths, y)
    nib.Nifti1Image(X[7], AFFINE @ np.diag([1, 1, 1.01, 1])).to_filename(paths[7])
    with pytest.raises(ValueError, match=r"scan7\.nii has a different affine"):
        pqtr(paths, y)


DAMAGE = {
    "has shape": lambda path: nib.Nifti1Image(X[0, 1:], AFFINE).to_filename(path),
    "has a different affine": lambda path: nib.Nifti1Image(
        X[0], 2 * AFFINE - np.eye(4)
    ).to_filename(path),
    "is unreadable: No such file": lambda path: path.unlink(),
    "is unreadable.*gzip": lambda path: path.write_text("not an image"),
    "is unreadable: Expected": lambda path: path.write_bytes(
        gzip.compress(gzip.decompress(path.read_bytes())[:-99])
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_named(message, tmp_path):
    paths = write_images(tmp_path, suffix=".nii.gz")
    DAMAGE[message](paths[31])
    with pytest.raises(ValueError, match=re.escape(str(paths[31])) + " " + message):
        pqtr(paths, y)


@pytest.mark.parametrize("held", [lambda X: da.from_array(X, 7), xr.DataArray])
def test_a_bad_cell_is_named_by_its_place_among_all(held):
    bad = X.copy()
    bad[43, 1, 2, 3] = np.nan
    for call in (lambda: pqtr(held(bad), y), lambda: pqtr(X, y).predict(held(bad))):
        with pytest.raises(ValueError, match=r"subject 43 at cell \(1, 2, 3\)"):
            call()


def test_labels_come_with_the_arrays_and_must_agree():
    names, matrices = list("pqrs"), X[:, 0, :4]
    array = xr.DataArray(matrices, dims=["subject", "seed", "target"], coords={"seed": names})
    fit = pqtr(array.transpose("seed", "subject", "target"), y, subject_axis="subject")
    assert_same_fit(fit, pqtr(matrices, y))
    assert list(fit.table()) == ["seed", "target", "coef"]
    assert set(fit.table()["seed"]) == set(names)
    with pytest.raises(ValueError, match="X has the axes"):
        fit.predict(array.transpose("subject", "target", "seed"))
    with pytest.raises(ValueError, match="label axis 0 differently"):
        fit.predict(array[:, ::-1])
    frames = [pd.DataFrame(matrix, names, names) for matrix in matrices]
    assert set(pqtr(frames, y).table()["column"]) == set(names)
    frames[9] = frames[9][names[::-1]]
    with pytest.raises(ValueError, match="subject 9 of X and subject 0 label axis 1 differently"):
        pqtr(frames, y)


def test_a_missing_extra_names_the_command(monkeypatch, tmp_path):
    paths, fit = write_images(tmp_path), pqtr(X, y)
    for name in ("nibabel", "matplotlib.pyplot", "sklearn"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "pqtr.sklearn", raising=False)
    calls = [lambda: pqtr(paths, y), fit.plot, lambda: __import__("pqtr.sklearn")]
    for call, package in zip(calls, ["nibabel", "matplotlib", "scikit-learn"], strict=True):
        with pytest.raises(ImportError, match=f"pip install {package}"):
            call()


def test_subjects_in_another_order_are_refused():
    codes = [f"s{(7 * index) % 50}" for index in range(50)]
    array = xr.DataArray(LAST, dims=[*"abc", "subject"], coords={"subject": codes})
    outcomes = pd.Series(y, codes)
    assert_same_fit(fit := pqtr(array, outcomes, Z=outcomes**2), pqtr(array, pd.Series(y), Z=y**2))
    for call in (
        lambda: pqtr(array, outcomes.sort_index()),
        lambda: pqtr(array, outcomes.sort_index().to_xarray()),
        lambda: fit.predict(array, outcomes.sort_index()),
        lambda: pqtr(array, y, Z={"age": outcomes.sort_index().to_xarray()}),
        lambda: pqtr(array, pd.Series(y, [*codes[1:], "s50"])),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()


def test_cells_in_another_order_are_refused():
    array = xr.DataArray(X[:, :5, :, 0], dims=["subject", *"ab"], coords={"a": range(5)})
    fit, table = (
        pqtr(array, y, labels={"b": list("vwxyz")}),
        pd.DataFrame(X[:, 0, 0], columns=[*"aab", np.nan]),
    )
    assert set(fit.table()["b"]) == set("vwxyz")
    assert_close(pqtr(table, y).predict(table), pqtr(table, y).fitted, 1e-9)
    for call in (
        lambda: fit.predict(array[:, ::-1]),
        lambda: pqtr(array, y, mask=(array[0] > 0)[::-1]),
        lambda: pqtr(table, y).predict(table.iloc[0].iloc[::-1]),
    ):
        with pytest.raises(ValueError, match="label axis 0 differently"):
            call()
    with pytest.raises(ValueError, match=r"labels: expected keys for the axes \['a', 'b'\]"):
        pqtr(array, y, labels={"from": range(5), "to": range(5)})


@pytest.mark.parametrize("shape", [(6, 5, 4, 1, 50), (6, 5, 4, 50, 1)])
def test_idle_axes_and_odd_units_in_a_header(shape, tmp_path):
    image = nib.Nifti1Image(LAST.reshape(shape), AFFINE)
    image.header["xyzt_units"] = 58
    image.to_filename(tmp_path / "all.nii")
    assert_same_fit(fit := pqtr_cv(tmp_path / "all.nii", y), pqtr_cv(X, y))
    assert_close(
        fit.predict(write_images(tmp_path, X[:1, ..., None, None])[0]), fit.fitted[:1], 1e-9
    )
