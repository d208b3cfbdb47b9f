"""NIfTI images and .npy files, in and out."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import Floats
from ._extras import optional
from ._geometry import Geometry, Space

# A map spares a copy, but holds a file descriptor, so small files are read.
_LEAST_MAPPED = 1 << 20


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_image(value: Any) -> bool:
    return hasattr(value, "dataobj") and hasattr(value, "affine")


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each format and each compression has errors of its own
        raise ValueError(f"{name} is unreadable: {error}") from error


class File:
    """An array in a file or an image, of which only the header has been read."""

    def __init__(self, item: Any, name: str) -> None:
        self.space, self._path = None, None
        self.name = os.fspath(item) if is_path(item) else item.get_filename() or name
        with naming(self.name):
            if is_path(item) and self.name.endswith(".npy"):
                self._path = self.name
                mapped = self.array
                self.shape, self.itemsize = mapped.shape, mapped.itemsize
                return
            image = optional("nibabel").load(self.name) if is_path(item) else item
            self._data, self.space = image.dataobj, _space(image)
        # Some programs write a volume as a series of one.
        self.shape = tuple(self._data.shape)
        while len(self.shape) > 3 and self.shape[-1] == 1:
            self.shape = self.shape[:-1]
        scaled = (getattr(self._data, "slope", 1), getattr(self._data, "inter", 0)) != (1, 0)
        self.itemsize = 8 if scaled else self._data.dtype.itemsize

    @property
    def array(self) -> Any:
        """Something to take slices of, in turn."""
        if self._path is not None:
            return np.load(self._path, mmap_mode="r")
        proxy, kind = self._data, optional("nibabel.arrayproxy").ArrayProxy
        if type(proxy) is not kind:
            return proxy
        # Reopening a compressed file would decompress it from the start for every slice.
        spec = proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
        return kind(proxy.file_like, spec, order=proxy.order, keep_file_open=True)

    def read(self) -> NDArray[Any]:
        with naming(self.name):
            values = np.asarray(self.array if self._path else self._data).reshape(self.shape)
            return values.copy("K") if values.nbytes < _LEAST_MAPPED else values


def open_files(items: list[Any]) -> list[File]:
    """One file or image for each subject, all on one grid."""
    for subject, item in enumerate(items):
        if not (is_path(item) or is_image(item)):
            raise TypeError(
                f"X: expected a path or an image for subject {subject}, got {item!r:.60}"
            )
    files = [File(item, f"the image of subject {subject}") for subject, item in enumerate(items)]
    first = next((file for file in files if file.space), files[0])
    for file in files:
        if file.shape != first.shape or not math.prod(file.shape):
            raise ValueError(
                f"{file.name} has shape {file.shape}, but {first.name} has {first.shape}"
            )
        if first.space is not None:
            first.space.check(file.space, file.name, first.name)
    return files


def _space(image: Any) -> Space | None:
    if image.affine is None:
        return None
    code, unit = 0, "mm"
    if hasattr(image.header, "get_xyzt_units"):
        code = int(image.header["sform_code"]) or int(image.header["qform_code"])
        unit = image.header.get_xyzt_units()[0]
    return Space(np.array(image.affine, np.float64), code, unit)


def to_nifti(values: Floats, geometry: Geometry, path: Any, affine: Any) -> Any:
    if affine is not None:
        space = Space(np.asarray(affine, np.float64), 0, "mm")
    elif (space := geometry.space) is None:  # type: ignore[assignment]
        raise ValueError("affine: expected a 4 x 4 matrix, since X and the mask were not images")
    image = optional("nibabel").Nifti1Image(values.copy(), space.affine)
    image.set_sform(space.affine, space.code or "aligned")
    image.header.set_xyzt_units(space.unit)
    if path is not None:
        image.to_filename(path)
    return image
