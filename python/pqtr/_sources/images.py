"""NIfTI images and .npy files, in and out."""

import math
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.arguments import Floats
from .._common.extras import optional
from .geometry import Geometry, Space

# A map spares a copy, but holds a file descriptor, so small files are read.
_LEAST_MAPPED = 1 << 20
_UNITS = {1: "meter", 2: "mm", 3: "micron"}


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


class _Layout(NamedTuple):
    """Where a file holds plain values, with no compression or scaling."""

    path: str
    offset: int
    dtype: np.dtype[Any]
    order: Literal["C", "F"]

    def head(self) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return file.read(self.offset)


class File:
    """An array in a file or an image, of which only the header has been read."""

    def __init__(self, item: Any, name: str) -> None:
        self.name = os.fspath(item) if is_path(item) else item.get_filename() or name
        self.space, self.layout, self._data = None, None, None
        with naming(self.name):
            if is_path(item) and self.name.endswith(".npy"):
                mapped = np.load(self.name, mmap_mode="r")
                self.shape, self.itemsize = mapped.shape, mapped.itemsize
                order: Any = "C" if mapped.flags.c_contiguous else "F"
                self.layout = _Layout(self.name, mapped.offset, mapped.dtype, order)
                return
            image = optional("nibabel").load(self.name) if is_path(item) else item
            self._data = data = image.dataobj
            self.space = _space(image)
        # Some programs write a volume as a series of one, or skip the time axis.
        self.shape = (*data.shape[:3], *(size for size in data.shape[3:] if size != 1))
        self.itemsize = 8 if is_scaled(data) else data.dtype.itemsize
        if _is_proxy(data) and not is_scaled(data) and str(data.file_like).endswith(".nii"):
            self.layout = _Layout(str(data.file_like), data.offset, data.dtype, data.order)

    def twin(self, item: Any) -> "File | None":
        """The file at a path, if its header is this one's: parsing takes as long as a small fit."""
        if self.layout is None or not is_path(item):
            return None
        other = copy(self)
        other.name = os.fspath(item)
        other.layout = self.layout._replace(path=other.name)
        with naming(other.name):
            return other if other.layout.head() == self.layout.head() else None

    @property
    def array(self) -> Any:
        """Something to take slices of, in turn."""
        if (proxy := self._data) is None:
            return np.load(self.name, mmap_mode="r")
        if not _is_proxy(proxy):
            return proxy if tuple(proxy.shape) == self.shape else np.reshape(proxy, self.shape)
        # Reopening a compressed file would decompress it from the start for every slice.
        spec = self.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
        return type(proxy)(proxy.file_like, spec, order=proxy.order, keep_file_open=True)

    def read(self) -> NDArray[Any]:
        with naming(self.name):
            if self.layout is None:
                return np.asarray(self._data).reshape(self.shape)
            path, offset, dtype, order = self.layout
            with open(path, "rb", buffering=0) as file:
                is_small = self.itemsize * math.prod(self.shape) < _LEAST_MAPPED
                held = (
                    file.read()
                    if is_small
                    else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                )
            return np.ndarray(self.shape, dtype, held, offset, order=order)


def is_scaled(array: Any) -> bool:
    return (getattr(array, "slope", 1), getattr(array, "inter", 0)) != (1, 0)


def _is_proxy(data: Any) -> bool:
    return type(data) is optional("nibabel.arrayproxy").ArrayProxy


def open_files(items: list[Any]) -> list[File]:
    """One file or image for each subject, all on one grid."""
    files: list[File] = []
    for subject, item in enumerate(items):
        if not (is_path(item) or is_image(item)):
            raise TypeError(
                f"X: expected a path or an image for subject {subject}, got {item!r:.60}"
            )
        twin = files[-1].twin(item) if files else None
        files.append(twin or File(item, f"the image of subject {subject}"))
    first = next((file for file in files if file.space), files[0])
    for file in files:
        if file.shape != first.shape or not math.prod(file.shape):
            raise ValueError(
                f"{file.name} has shape {file.shape}, but {first.name} has {first.shape}"
            )
        if first.space is not None and file.space is not first.space:
            first.space.check(file.space, file.name, first.name)
    return files


def _space(image: Any) -> Space | None:
    if image.affine is None:
        return None
    code, unit = 0, "mm"
    if hasattr(image.header, "get_xyzt_units"):
        code = int(image.header["sform_code"]) or int(image.header["qform_code"])
        unit = _UNITS.get(int(image.header["xyzt_units"]) % 8, "unknown")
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
