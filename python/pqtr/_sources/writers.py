"""Maps as images, in the format and the space of the subjects' own files."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._archive import replacing
from .._common.arguments import Floats
from .._common.extras import optional
from .formats import cifti_axes, is_path
from .geometry import Geometry
from .places import Origin, Part, Space

Maps = dict[str, Floats]
"""By name. Several go into one file."""

_LONGEST_NIFTI1 = 32767
_ALIGNED = 2


def to_nifti(values: Floats, geometry: Geometry, path: Any, affine: Any) -> Any:
    space = geometry.space or (geometry.origin.space if geometry.origin else None)
    if affine is not None:
        space = Space(np.asarray(affine, np.float64), 0, "mm")
    elif space is None:
        raise ValueError("affine: expected a 4 x 4 matrix, since X and the mask were not volumes")
    return _saved(nifti(values, space), path)


def to_image(maps: Maps, geometry: Geometry, path: Any) -> Any:
    if (origin := geometry.origin) is None:
        raise ValueError("X and the mask were not images; use to_nifti with an affine")
    if origin.kind == "nilearn":
        return _surface_image(maps, geometry.parts or [], path)
    count = len(origin.headers)
    paths = (
        [None] * count
        if path is None
        else [path]
        if is_path(path)
        else np.ravel(np.array(path, object)).tolist()
    )
    if len(paths) != count:
        raise ValueError(
            f"path: expected one for each of a subject's {count} files, got {len(paths)}"
        )
    images = []
    for place, (header, target) in enumerate(zip(origin.headers, paths, strict=True)):
        own = {
            name: one.reshape(*one.shape[: one.ndim - origin.nesting], count)[..., place]
            for name, one in maps.items()
        }
        images.append(_saved(_FORMATS[origin.kind](own, header, origin, geometry.space), target))
    return images if origin.nesting else images[0]


def nifti(values: Floats, space: Space) -> Any:
    nibabel = optional("nibabel")
    kind = nibabel.Nifti2Image if max(values.shape) > _LONGEST_NIFTI1 else nibabel.Nifti1Image
    image, codes = kind(values.copy(), space.affine), space.codes or [space.code or _ALIGNED, 0]
    image.set_qform(space.affine if space.qform is None else space.qform, codes[1])
    image.set_sform(space.affine, codes[0])
    image.header.set_xyzt_units(space.unit)
    return image


def _volumes(maps: Maps) -> Floats:
    first, *others = maps.values()
    shape = first.shape + (1,) * (3 - first.ndim)
    return np.stack([one.reshape(shape) for one in maps.values()], axis=-1) if others else first


def _volume(maps: Maps, _: str, origin: Origin, space: Space | None) -> Any:
    space = space or origin.space or Space(np.eye(4), 0, "unknown", [0, 0])
    if origin.kind == "nifti":
        return nifti(_volumes(maps), space)
    return optional("nibabel").MGHImage(_volumes(maps).astype(np.float32), space.affine)


def _gifti(maps: Maps, structure: str, *_: Any) -> Any:
    gifti = optional("nibabel.gifti")
    arrays = [
        gifti.GiftiDataArray(column.astype(np.float32), meta={"Name": name})
        for name, values in maps.items()
        for column in values.reshape(len(values), -1).T
    ]
    meta = gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    return gifti.GiftiImage(darrays=arrays, meta=meta)


def _cifti(maps: Maps, header: str, *_: Any) -> Any:
    cifti, axes = optional("nibabel.cifti2"), cifti_axes(header)
    values = np.stack(list(maps.values())).reshape(-1, *map(len, axes))
    if len(axes) > 1 and len(values) == 1:
        values = values[0]
    elif len(axes) > 1:
        values = np.moveaxis(values, 0, -1)
        axes = [*axes, cifti.ScalarAxis(np.repeat(list(maps), values.shape[-1] // len(maps)))]
    else:
        axes = [cifti.ScalarAxis(np.repeat(list(maps), len(values) // len(maps))), *axes]
    image = cifti.Cifti2Image(values.astype(np.float32), axes)
    letters = "".join(type(axis).__name__[0] for axis in axes)
    intents = {"SB": "DenseScalar", "SP": "ParcelScalr", "PP": "Parcels", "BB": "Dense"}
    image.nifti_header.set_intent("Conn" + intents.get(letters, "Unknown"))
    return image


def _morph(maps: Maps, *_: Any) -> Any:
    if len(maps) > 1:
        raise ValueError("FreeSurfer's format holds one map; write each level's fit on its own")
    return next(iter(maps.values())).astype(np.float32)


def _surface_image(maps: Maps, parts: list[Part], path: Any) -> Any:
    surface = optional("nilearn.surface")
    meshes = {part.name: surface.InMemoryMesh(part.coordinates, part.faces) for part in parts}
    values = {
        part.name: np.concatenate([one.ravel()[part.cells] for one in maps.values()]).T.squeeze()
        for part in parts
    }
    image = surface.SurfaceImage(meshes, values)
    if path is not None:
        with replacing(path) as draft:
            image.data.to_filename(draft)
    return image


_FORMATS: dict[str, Callable[[Maps, str, Origin, Space | None], Any]] = {
    **dict.fromkeys(["nifti", "mgh"], _volume),
    **dict.fromkeys(["cifti", "dense cifti"], _cifti),
    "gifti": _gifti,
    "morph": _morph,
}


def _saved(image: Any, path: Any) -> Any:
    if path is not None:
        nibabel = optional("nibabel")
        with replacing(path) as draft:
            if isinstance(image, np.ndarray):
                nibabel.freesurfer.write_morph_data(draft, image)
            else:
                try:
                    nibabel.save(image, draft)
                except (NotImplementedError, nibabel.filebasedimages.ImageFileError):
                    expected = " or ".join(image.valid_exts)
                    raise ValueError(
                        f"path: expected a name ending in {expected}, got {path}"
                    ) from None
    return image
