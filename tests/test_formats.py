"""Every brain format gives its values, and takes its maps back; surfaces and long axes."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nibabel import cifti2, gifti
from nilearn.surface import InMemoryMesh, SurfaceImage
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull

from pqtr import load, permutation_test, pqtr, pqtr_cv, pqtr_refined
from pqtr.sklearn import PQTRRegressor
from support import assert_close, assert_same_fit, simulate

SAMPLES = Path(nib.__file__).parent
VALID = [
    *(
        f"tests/data/{name}"
        for name in [
            "anatomical.nii",
            "functional.nii",
            "example4d.nii.gz",
            "example_nifti2.nii.gz",
            "standard.nii.gz",
            "reoriented_anat_moved.nii",
            "resampled_anat_moved.nii",
            "test.mgz",
            "row_major.dconn.nii",
            "example4d+orig.HEAD",
            "scaled+tlrc.HEAD",
            "phantom_EPI_asc_CLEAR_2_1.PAR",
            "phantom_varscale.PAR",
        ]
    ),
    *(
        f"tests/data/{path.name}"
        for path in sorted(SAMPLES.glob("tests/data/*.mnc"))
        if "baddim" not in path.name
    ),
    *(
        f"gifti/tests/data/{name}.gii"
        for name in ["label", "rh.aparc.annot", "rh.shape.curv", "task.func"]
    ),
]


def values_of(image):
    if hasattr(image, "darrays"):
        return np.column_stack([array.data for array in image.darrays])
    return image.get_fdata()


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # nibabel leaves a REC file open
@pytest.mark.parametrize("name", VALID)
def test_nibabels_own_files_give_their_values_and_take_maps_back(name, tmp_path):
    image = nib.load(SAMPLES / name)
    values = values_of(image).squeeze()
    rng, finite = np.random.default_rng(0), np.isfinite(values)
    others = [tmp_path / f"{subject}.npy" for subject in range(7)]
    arrays = [
        values,
        *(values + rng.normal(size=values.shape) * values[finite].std() for _ in others),
    ]
    for path, array in zip(others, arrays[1:], strict=True):
        np.save(path, array)
    y, mask = rng.normal(size=8), None if finite.all() else finite
    fit = pqtr([SAMPLES / name, *others], y, u=1, mask=mask)
    assert_same_fit(fit, pqtr(arrays, y, u=1, mask=mask), 1e-5)
    suffix = next((end for end in (".gii", ".dconn.nii", ".mgz") if name.endswith(end)), ".nii")
    fit.to_image(tmp_path / f"map{suffix}")
    written = nib.load(tmp_path / f"map{suffix}")
    assert_close(values_of(written).squeeze(), fit.coef, 1e-6)
    if hasattr(image, "affine"):
        assert_allclose(written.affine, image.affine, atol=1e-4)
    elif hasattr(image, "nifti_header"):
        assert written.header.get_axis(1) == image.header.get_axis(1)


def sphere(count, centre):
    turns, heights = np.arange(count) * np.pi * (3 - 5**0.5), np.linspace(-0.999, 0.999, count)
    points = np.column_stack(
        [np.sqrt(1 - heights**2) * f(turns) for f in (np.cos, np.sin)] + [heights]
    )
    return 30 * points + [centre, 0, 0], ConvexHull(points).simplices


MESHES = sphere(300, -35), sphere(300, 35)
PATCH = np.linalg.norm(MESHES[1][0] - MESHES[1][0][100], axis=1) < 12
rng = np.random.default_rng(0)
y = rng.normal(size=60)
X = rng.normal(size=(60, 300, 2)).astype(np.float32)
X[:, PATCH, 1] += 3 * y[:, None]
X[:, 100, 1] += 20 * y
CORTEX = [
    cifti2.BrainModelAxis.from_surface(np.arange(20, 300), 300, f"cortex_{s}")
    for s in ("left", "right")
]


def write_gifti(path, values, side):
    meta = gifti.GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side.title()}")
    gifti.GiftiImage(darrays=[gifti.GiftiDataArray(values)], meta=meta).to_filename(path)


WRITERS = {
    ".gii": (write_gifti, lambda path: nib.load(path).agg_data()),
    ".mgz": (
        lambda path, values, _: nib.MGHImage(values[:, None, None], np.eye(4)).to_filename(path),
        lambda path: nib.load(path).get_fdata().ravel(),
    ),
    ".thickness": (
        lambda path, values, _: nib.freesurfer.write_morph_data(path, values),
        nib.freesurfer.read_morph_data,
    ),
}


def hemispheres(folder, suffix):
    table = pd.DataFrame(
        {side: [folder / f"{side}{i}{suffix}" for i in range(60)] for side in ("left", "right")}
    )
    for (subject, side), path in table.stack().items():
        WRITERS[suffix][0](path, X[subject, :, int(side == "right")], side)
    return table


def assert_finds_the_patch(test):
    first = test.clusters(0.001, "fwe").iloc[0]
    assert first[["part", "vertex", "size"]].tolist() == ["right", 100, PATCH.sum()]
    assert_allclose(first[[*"xyz"]].astype(float), MESHES[1][0][100], atol=1e-4)
    assert "(right, 100)" in test.summary()


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_left_and_a_right_file_for_each_subject(suffix, tmp_path):
    table = hemispheres(tmp_path, suffix)
    pairs = list(table.itertuples(index=False, name=None))
    pqtr(pairs, y, u=1).save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    assert_close(fit.coef.squeeze(), pqtr(X, y, u=1).coef, 1e-9)
    assert_close(fit.predict(pairs[3]), fit.fitted[3:4], 1e-9)
    fit.to_image(paths := [tmp_path / f"{side}{suffix}" for side in "lr"])
    assert_close(np.column_stack(list(map(WRITERS[suffix][1], paths))), fit.coef.squeeze(), 1e-6)
    assert "(100, 1)" in fit.summary()
    assert fit.plot(Figure().gca()).images[0].get_array().shape == (300, 2)
    with pytest.raises(ValueError, match="mesh="):
        permutation_test(table, y, clusters=True)
    meshes = [tmp_path / name for name in ("lh.white", "rh.white")]
    for path, mesh in zip(meshes, MESHES, strict=True):
        nib.freesurfer.write_geometry(path, *mesh)
    permutation_test(table[["right", "left"]], y, mesh=meshes, clusters=True).save(
        tmp_path / "test.npz"
    )
    assert_finds_the_patch(load(tmp_path / "test.npz"))


def test_swapped_hemispheres_and_a_wrong_mesh_are_refused(tmp_path):
    pairs = hemispheres(tmp_path, ".gii").to_numpy().copy()
    with pytest.raises(ValueError, match="mesh: expected a vertex for each cell"):
        pqtr(pairs, y, mesh=sphere(200, 0))
    pairs[9] = pairs[9, ::-1].copy()
    with pytest.raises(ValueError, match=r"right9\.gii has other brain structures"):
        pqtr(pairs, y)


def test_cifti_with_a_medial_wall_and_voxels(tmp_path):
    voxels = cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 2)), "thalamus_left", np.eye(4))
    axis = CORTEX[0] + CORTEX[1] + voxels
    values = np.hstack([X[:, 20:, 0], X[:, 20:, 1], X[:, :8, 0] - 3 * y[:, None]])
    images = [cifti2.Cifti2Image(row[None], (cifti2.ScalarAxis(["a"]), axis)) for row in values]
    stack = cifti2.Cifti2Image(values, (cifti2.ScalarAxis(np.arange(60).astype(str)), axis))
    for source in (images, stack):
        assert_finds_the_patch(test := permutation_test(source, y, mesh=MESHES))
        assert test.clusters(0.001).iloc[1][["part", "size"]].tolist() == ["thalamus_left", 8]
    (fits := pqtr(images, y, [0.3, 0.7])).to_image(tmp_path / "map.dscalar.nii")
    written = nib.load(tmp_path / "map.dscalar.nii")
    assert_close(written.get_fdata()[1], pqtr(values, y, 0.7).coef, 1e-6)
    assert written.header.get_axis(1) == axis
    assert fits[0].table().loc[0, "vertex"] == 100


def test_nilearns_surface_images():
    mesh = {side: InMemoryMesh(*own) for side, own in zip(["left", "right"], MESHES, strict=True)}
    each = [SurfaceImage(mesh, {"left": x[:, 0], "right": x[:, 1]}) for x in X]
    stack = SurfaceImage(mesh, {"left": X[..., 0].T, "right": X[..., 1].T})
    expected = pqtr(X.mT.reshape(60, -1), y).coef
    for source in (each, stack):
        assert_finds_the_patch(permutation_test(source, y))
        assert_close(pqtr(source, y).to_image().data.parts["right"], expected[300:], 1e-9)
        assert_close(PQTRRegressor().fit(source, y).coef_, expected, 1e-9)


def test_a_mesh_gives_the_smoothing_its_neighbours():
    rng = np.random.default_rng(1)
    points, faces = sphere(2000, 0)
    order = rng.permutation(2000)
    points, faces = points[order], order.argsort()[faces]
    truth = np.exp(-((points - points[0]) ** 2).sum(axis=1) / 200)
    arrays = rng.normal(size=(150, 2000))
    outcomes = arrays @ truth + rng.normal(size=150)
    plain, smooth = (
        np.abs(pqtr_refined(arrays, outcomes, mesh=mesh).coef - truth).mean()
        for mesh in (None, (points, faces))
    )
    assert smooth < plain
    assert np.corrcoef(pqtr_refined(arrays, outcomes, mesh=(points, faces)).coef, truth)[0, 1] > 0.6


def test_several_modalities_lie_along_a_last_axis(tmp_path):
    volumes, outcomes, _ = simulate(40, (5, 4, 3, 2))
    files = {
        name: [nib.Nifti1Image(v[..., k], np.eye(4)) for v in volumes]
        for k, name in enumerate(["fa", "md"])
    }
    fit = pqtr(files, outcomes)
    assert_same_fit(fit, pqtr(volumes, outcomes))
    assert_array_equal(fit.to_image()[1].get_fdata(), fit.coef[..., 1])
    assert set(fit.table()["axis3"]) == {"fa", "md"}
    inside = volumes[0, ..., 0] > 0
    assert_array_equal(pqtr(files, outcomes, mask=inside).mask, np.stack([inside, inside], -1))


@pytest.mark.parametrize("codes", [(0, 0), (0, 1), (4, 1), (2, 0)])
def test_a_written_map_keeps_both_orientations(codes):
    volumes, outcomes, _ = simulate(30, (5, 4, 3))
    images = [nib.Nifti1Image(volume, np.diag([2.0, 2, 3, 1])) for volume in volumes]
    for image in images:
        image.set_qform(nib.affines.from_matvec(np.diag([2.0, 2, 3]), [1, 2, 3]), codes[1])
        image.set_sform(np.diag([2.0, 2, 3, 1]), codes[0])
    written = pqtr(images, outcomes).to_image()
    assert (written.header["sform_code"], written.header["qform_code"]) == codes
    assert_allclose(written.affine, images[0].affine)
    if codes[1]:
        assert_allclose(written.get_qform(), images[0].get_qform())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    volumes, outcomes, _ = simulate(30, (5, 4, 3))
    (path := tmp_path / "map.nii").write_text("old")
    monkeypatch.setattr(nib.Nifti1Header, "write_to", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pqtr(volumes, outcomes).to_nifti(path, affine=np.eye(4))
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("suffix", "advice"), [(".csv", "numpy.loadtxt"), (".mat", "scipy.io.loadmat")]
)
def test_text_and_matlab_files_get_the_line_that_loads_them(suffix, advice):
    with pytest.raises(ValueError, match=advice):
        pqtr([f"{subject}{suffix}" for subject in range(60)], y)


@pytest.mark.parametrize("shape", [(20_000, 1, 1), (1, 20_000), (1, 40, 1)])
def test_axes_of_length_one_make_a_plain_vector(shape):
    arrays, outcomes, _ = simulate(50, (max(shape),))
    fit, expected = pqtr_cv(arrays.reshape(50, *shape), outcomes), pqtr_cv(arrays, outcomes)
    assert_close(fit.coef.ravel(), expected.coef, 1e-9)
    assert_allclose(fit.cv_loss, expected.cv_loss, 1e-9)


@pytest.mark.parametrize("shape", [(1100, 3), (2, 1100), (2, 1100, 3)])
@pytest.mark.parametrize("case", ["independent", "ridge", "low rank"])
@pytest.mark.filterwarnings("ignore:.*different units")
def test_a_long_axis_gives_the_fit_of_its_whole_covariance(shape, case):
    arrays, outcomes, Z = simulate(40, shape, covariates=1)
    axis = 1 + shape.index(1100)
    if case == "low rank":
        arrays = np.moveaxis(
            np.moveaxis(arrays, axis, -1)[..., :25]
            @ np.random.default_rng(0).normal(size=(25, 1100)),
            -1,
            axis,
        )
    # A rotation keeps the first 1,000 coordinates, which are few enough for the whole covariance.
    turn = np.linalg.svd(np.moveaxis(arrays, axis, -1).reshape(-1, 1100))[2][:1000]
    short = np.moveaxis(np.moveaxis(arrays, axis, -1) @ turn.T, -1, axis)
    options = {"Z": Z, "u_grid": [1, 2], "ridge": 0.3 if case == "ridge" else 1e-8}
    fit, expected = pqtr_cv(arrays, outcomes, **options), pqtr_cv(short, outcomes, **options)
    assert_close(
        np.moveaxis(np.moveaxis(fit.coef, axis - 1, -1) @ turn.T, -1, axis - 1), expected.coef, 1e-6
    )
    assert_close(fit.cv_loss, expected.cv_loss, 1e-6)
    assert_close(fit.predict(arrays, Z), fit.fitted, 1e-8)
