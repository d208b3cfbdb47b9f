"""A cohort of 8 GB on disk, beside the same in memory. It writes to a temporary folder."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import h5py
import nibabel as nib
import numpy as np
import zarr
from distributed import Client, LocalCluster

from pqtr import pqtr
from scaling import extra_memory
from timing import Array, check, header, ms, race, row

COUNT, SHAPE, CHUNK = 4000, (64, 64, 64), 50


def read_twice(folder: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in [path for path in folder.rglob("*") if path.is_file()] * 2:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _images(X: Array, folder: Path) -> list[Path]:
    paths = [folder / f"{index}.nii" for index in range(COUNT)]
    for path, scan in zip(paths, X, strict=True):
        nib.Nifti1Image(scan, np.eye(4)).to_filename(path)
    return paths


def _vectors(X: Array, folder: Path) -> list[Path]:
    paths = [folder / f"{index}.npy" for index in range(COUNT)]
    for path, scan in zip(paths, X, strict=True):
        np.save(path, scan)
    return paths


def _mapped(X: Array, folder: Path) -> Array:
    np.save(folder / "all.npy", X)
    return np.load(folder / "all.npy", mmap_mode="r")


def _stack(X: Array, folder: Path) -> da.Array:
    da.to_npy_stack(folder, da.from_array(X, (CHUNK, *SHAPE), name=False))
    return da.from_npy_stack(folder)


WRITERS = {
    "NIfTI files": _images,
    ".npy files": _vectors,
    "Memory map": _mapped,
    "HDF5": lambda X, folder: h5py.File(folder / "all.h5", "w").create_dataset("X", data=X),
    "Zarr, uncompressed": lambda X, folder: zarr.create_array(
        folder, data=X, chunks=(4, *SHAPE), compressors=None
    ),
    "Dask, two workers": _stack,
}


def sources() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((COUNT, *SHAPE))
    y = X[:, :3, :3, :3].sum(axis=(1, 2, 3)) + rng.standard_t(3, COUNT)
    expected = pqtr(X, y, u=2).coef
    header("Source", "pqtr", "In memory", "Two reads", "pqtr / the larger", "Allocated")
    for name, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as text:
            folder = Path(text)
            source = write(X, folder)

            def measure(name: str = name, source: object = source, folder: Path = folder) -> None:
                memory = extra_memory(lambda: check(pqtr(source, y, u=2).coef, expected, 1e-8))
                calls = (
                    lambda: pqtr(source, y, u=2),
                    lambda: pqtr(X, y, u=2, n_jobs=-1),
                    lambda: read_twice(folder),
                )
                ours, *others = race(*calls, rounds=2)
                row(
                    name,
                    ms(ours),
                    *map(ms, others),
                    f"{ours / max(others):.2f}",
                    f"{memory / 1e6:.0f} MB",
                )

            if not isinstance(source, da.Array):
                measure()
                continue
            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            # Starting a cluster sets OMP_NUM_THREADS here too.
            with (
                patch.dict(os.environ),
                LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
                Client(cluster),
            ):
                measure()
