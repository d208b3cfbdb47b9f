"""A reader for each format of file or image. Each gives something to slice, and its geometry."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from .._common.extras import optional
from .geometry import PLAIN, Geometry
from .places import Origin, Space

KEPT_BYTES = 1 << 31
"""The most that is kept in memory of what is read from files."""

_UNITS = {1: "meter", 2: "mm", 3: "micron"}
_COMPRESSED = (".gz", ".mgz", ".bz2", ".zst")
_MORPH_MAGIC = b"\xff\xff\xff"
_LOADERS = {
    ".csv": 'numpy.loadtxt(path, delimiter=",")',
    **dict.fromkeys([".tsv", ".txt", ".1d"], "numpy.loadtxt(path)"),
    ".mat": 'scipy.io.loadmat(path)["name"]',
    ".npz": 'numpy.load(path)["name"]',
    **dict.fromkeys([".h5", ".hdf5"], 'h5py.File(path)["name"]'),
}


class Scratch(SpooledTemporaryFile[bytes]):
    """Memory up to a size, and beyond it a file with no name. It goes with its last user."""

    def __del__(self) -> None:
        self.close()


class Opened(NamedTuple):
    array: Any
    geometry: Geometry
    name: str
    is_plain: bool = False
    """Whether reading it again costs no more than a copy."""

    def read(self) -> "Opened":
        """With its values in memory."""
        array = self.array
        with naming(self.name):
            if not (
                is_path(getattr(array, "file_like", None)) and (array.slope, array.inter) == (1, 0)
            ):
                return self._replace(array=np.asarray(array))
            # Unlike nibabel, NumPy neither clears the memory first nor holds the GIL.
            count = math.prod(array.shape)
            values = np.fromfile(array.file_like, array.dtype, count, offset=array.offset)
            return self._replace(array=values.reshape(array.shape, order=array.order))


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_file(value: Any) -> bool:
    """A path, or an image of nibabel's or nilearn's."""
    return is_path(value) or hasattr(value, "file_map") or _is_surface_image(value)


def _is_surface_image(value: Any) -> bool:
    return hasattr(value, "mesh") and hasattr(getattr(value, "data", None), "parts")


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each format and each compression has errors of its own
        raise ValueError(f"{name} is unreadable: {error}") from error


def open_file(item: Any, name: str) -> Opened:
    """`name` is for an image that has no file."""
    if _is_surface_image(item):
        values = np.concatenate(list(item.data.parts.values()))
        origin = Origin("nilearn", [" ".join(item.data.parts)])
        return Opened(_without_idle_axes(values, 1), Geometry(origin=origin), name, True)
    name = os.fspath(item) if is_path(item) else item.get_filename() or name
    if loader := _LOADERS.get(Path(name).suffix.lower()):
        raise ValueError(f"{name} has no one layout, so load it yourself: {loader}")
    with naming(name):
        image = _load(Path(item).expanduser()) if is_path(item) else item
        if isinstance(image, tuple):
            array, geometry = image
        elif hasattr(image, "darrays"):
            array, geometry = _gifti(image)
        else:
            array, geometry = _cifti(image) if hasattr(image, "nifti_header") else _volume(image)
    return Opened(
        array,
        geometry,
        name,
        name.endswith((".npy", ".nii", ".mgh", ".img")) and not geometry.lacks_mesh,
    )


def _load(path: Path) -> Any:
    """An image, or the values and the geometry of a format that has none."""
    if path.suffix == ".npy":
        return np.load(path, "r" if path.stat().st_size > KEPT_BYTES else None), PLAIN
    nibabel = optional("nibabel")
    try:
        return nibabel.load(path)
    except nibabel.filebasedimages.ImageFileError:
        # FreeSurfer names such a file for its measure, as in lh.thickness.
        with path.open("rb") as file:
            if file.read(3) != _MORPH_MAGIC:
                raise
    return nibabel.freesurfer.read_morph_data(path), Geometry(origin=Origin("morph", [""]))


def _volume(image: Any) -> tuple[Any, Geometry]:
    nibabel, space = optional("nibabel"), _space(image)
    # Some programs write a volume as a series of one, or skip the time axis.
    array = _without_idle_axes(_values(image), 3)
    kind = "mgh" if isinstance(image, nibabel.MGHImage) else "nifti"
    if array.shape[1:3] == (1, 1):
        return array, Geometry(origin=Origin(kind, [""], space=space))
    return array, Geometry(space=space, origin=Origin(kind, [""]))


def _gifti(image: Any) -> tuple[Any, Geometry]:
    if image.get_arrays_from_intent("triangle") or not image.darrays:
        raise ValueError("it holds a mesh and no measures; pass it as mesh=")
    values = np.column_stack([array.data for array in image.darrays])
    structure = {**image.darrays[0].meta, **image.meta}.get("AnatomicalStructurePrimary", "")
    return _without_idle_axes(values, 1), Geometry(origin=Origin("gifti", [structure]))


def _cifti(image: Any) -> tuple[Any, Geometry]:
    cifti, values = optional("nibabel.cifti2"), _values(image)
    axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
    of_brain = [one for one in axes if isinstance(one, cifti.BrainModelAxis | cifti.ParcelsAxis)]
    if values.shape[0] == 1 and len(of_brain) < len(axes):
        values, axes = values.reshape(values.shape[1:]), axes[1:]
    keys = [one.name.tolist() if isinstance(one, cifti.ParcelsAxis) else None for one in axes]
    is_dense = len(of_brain) == 1 and isinstance(axes[-1], cifti.BrainModelAxis)
    header = cifti.Cifti2Header.from_axes(of_brain).to_xml().decode()
    return values, Geometry(
        keys=keys, origin=Origin("dense cifti" if is_dense else "cifti", [header])
    )


def cifti_axes(header: str) -> list[Any]:
    parser = optional("nibabel.cifti2.parse_cifti2").Cifti2Parser()
    parser.parse(string=header.encode())
    return [parser.header.get_axis(axis) for axis in parser.header.mapped_indices]


def _values(image: Any) -> Any:
    """They are never mapped, since a file that is cut short would then kill the interpreter."""
    nibabel, proxy = optional("nibabel"), image.dataobj
    if type(proxy) is not nibabel.arrayproxy.ArrayProxy:
        return np.asarray(proxy).copy() if nibabel.is_proxy(proxy) else proxy
    source, offset = proxy.file_like, proxy.offset
    if isinstance(image, nibabel.Nifti1Image) and offset == 0:
        offset = image.header.single_vox_offset  # as the standard says
    if is_path(source) and os.fspath(source).endswith(_COMPRESSED):
        # Only a read to the end compares the checksum.
        with nibabel.openers.ImageOpener(source) as file:
            shutil.copyfileobj(file, source := Scratch(KEPT_BYTES), 1 << 22)
    spec = proxy.shape, proxy.dtype, offset, proxy.slope, proxy.inter
    return type(proxy)(source, spec, order=proxy.order, mmap=False)


def _without_idle_axes(array: Any, first: int) -> Any:
    shape = (*array.shape[:first], *(size for size in array.shape[first:] if size != 1))
    return array if shape == tuple(array.shape) else array.reshape(shape)


def _space(image: Any) -> Space | None:
    if image.affine is None:
        return None
    affine, header = np.array(image.affine, np.float64), image.header
    if not hasattr(header, "get_xyzt_units"):
        return Space(affine, 0, "mm")
    codes = [int(header["sform_code"]), int(header["qform_code"])]
    unit = _UNITS.get(int(header["xyzt_units"]) % 8, "unknown")
    return Space(affine, codes[0] or codes[1], unit, codes, header.get_qform(coded=True)[0])
