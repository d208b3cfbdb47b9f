"""The recommended calls on smoothed float32 arrays, beside ridge regression and nilearn."""

import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import RidgeCV

from pqtr import (
    cross_validate,
    difference_test,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_distribution,
    pqtr_refined,
)
from timing import Array, Shape, header, label, row

LEVELS = [0.1, 0.5, 0.9]


def smoothed(n: int, shape: Shape, seed: int = 0) -> tuple[Array, Array]:
    """A block of cells explains half of the outcome's variance."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, *shape), np.float32)
    gaussian_filter(X, (0, *[1.5] * len(shape)), output=X)
    signal = X[:, *(slice(size // 3, size // 2) for size in shape)].reshape(n, -1).sum(1)
    return X, signal / signal.std() + rng.standard_normal(n)


def seconds(call: Callable[[], object], rounds: int = 2) -> float:
    def once() -> float:
        time.sleep(0.25)  # for OpenBLAS's threads to stop spinning
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(rounds))


def recommended() -> None:
    header("Work", "Call", "Seconds", "RidgeCV fits", "Its own fits")
    for n, shape in [(400, (61, 73, 61)), (800, (200, 200))]:
        X, y = smoothed(n, shape)
        ridge = seconds(partial(RidgeCV().fit, X.reshape(n, -1), y))
        row(label(X), "RidgeCV", f"{ridge:.2f}", 1, "")
        fits = {
            pqtr_refined: seconds(partial(pqtr_refined, X, y, LEVELS)),
            pqtr_distribution: seconds(partial(pqtr_distribution, X, y)),
        }
        for method, own in fits.items():
            row(label(X), method.__name__, f"{own:.2f}", f"{own / ridge:.1f}", 1)
            nested = seconds(partial(cross_validate, X, y, LEVELS, method=method), 1)
            row(
                label(X),
                "its cross_validate",
                f"{nested:.1f}",
                f"{nested / ridge:.0f}",
                f"{nested / own:.1f}",
            )
        test = seconds(partial(difference_test, X, y), 1)
        row(
            label(X),
            "difference_test",
            f"{test:.1f}",
            f"{test / ridge:.0f}",
            f"{test / fits[pqtr_refined]:.1f}",
        )


def masks_and_symmetry() -> None:
    """Each call's time over that of the same cells cropped by hand, or of unsymmetric matrices."""
    header("Call", "With a mask", "Symmetric")
    X, y = smoothed(200, (64, 72, 64))
    mask, box = np.zeros(X.shape[1:], bool), np.s_[16:40, 20:48, 16:44]
    mask[box] = True
    cropped, (plain, outcomes) = X[:, *box].copy(), smoothed(400, (120, 120))
    symmetric = plain + plain.mT
    for call in (pqtr, pqtr_cv, permutation_test, pqtr_refined, pqtr_distribution):
        masked = seconds(partial(call, X, y, mask=mask)) / seconds(partial(call, cropped, y))
        mirrored = seconds(partial(call, symmetric, outcomes)) / seconds(
            partial(call, plain, outcomes)
        )
        row(call.__name__, f"{masked:.2f}", f"{mirrored:.2f}")


def from_files() -> None:
    """From compressed files and a mask to a map."""
    from nilearn.decoding import DecoderRegressor, FREMRegressor

    X, y = smoothed(200, (46, 55, 46))
    affine, inside = (
        np.diag([4.0, 4, 4, 1]),
        np.linalg.norm(np.indices(X.shape[1:]).T / X.shape[1:] - 0.5, axis=-1).T < 0.45,
    )
    mask = nib.Nifti1Image(inside.astype(np.uint8), affine)
    header("Work", "Call", "Seconds")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        paths = [str(Path(folder, f"{subject}.nii.gz")) for subject in range(len(X))]
        for path, volume in zip(paths, X, strict=True):
            nib.Nifti1Image(volume, affine).to_filename(path)
        calls = {
            "pqtr_cv": partial(pqtr_cv, paths, y, mask=mask),
            "pqtr_refined, three levels": partial(pqtr_refined, paths, y, LEVELS, mask=mask),
            "pqtr_distribution": partial(pqtr_distribution, paths, y, mask=mask),
            "nilearn's DecoderRegressor": partial(
                DecoderRegressor("ridge", mask=mask, n_jobs=-1).fit, paths, y
            ),
            "nilearn's FREMRegressor": partial(
                FREMRegressor("ridge", mask=mask, n_jobs=-1).fit, paths, y
            ),
        }
        for name, call in calls.items():
            row(f"{label(X)}, .nii.gz", name, f"{seconds(call, 1):.1f}")
