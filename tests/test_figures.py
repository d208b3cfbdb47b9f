"""What the figures of PQTR's results draw, and how results show in a notebook."""

import nibabel as nib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal

from pqtr import (
    bootstrap,
    cross_validate,
    permutation_test,
    pqtr,
    pqtr_cv,
    pqtr_refined,
    prediction_intervals,
)
from support import simulate

X, y, _ = simulate(100, (6, 5))


@pytest.fixture(autouse=True)
def rendered():
    pyplot.close("all")
    pyplot.switch_backend("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def drawn(ax):
    return ax.images[0].get_array().filled(np.nan)


def test_a_matrix_is_drawn_on_a_symmetric_scale_with_its_labels():
    names, mask = [r"$\bad{$", *"bcdef"], X[0] > -1
    fit, ax = pqtr(X, y, mask=mask, labels={"region": names, "band": None}), pyplot.gca()
    assert fit.plot(ax) is ax
    assert_array_equal(drawn(ax), np.where(mask, fit.coef, np.nan))
    assert ax.images[0].get_clim() == (-abs(fit.coef).max(), abs(fit.coef).max())
    assert (ax.get_yticklabels()[1].get_text(), ax.get_xlabel()) == ("b", "band")


@pytest.mark.parametrize("shape", [(8,), (200,), (5, 4, 30), (4, 3, 2, 2)])
def test_levels_share_a_scale_and_the_peak_is_shown(shape):
    fits = pqtr(*simulate(90, shape)[:2], [0.2, 0.8])
    top, panels = max(abs(fit.coef).max() for fit in fits), fits.plot()
    assert [ax.get_title() for ax in panels] == ["tau = 0.2", "tau = 0.8"]
    if len(shape) == 1:
        assert {ax.get_ylim() for ax in panels} == {(-1.05 * top, 1.05 * top)}
    else:
        assert {ax.images[0].get_clim() for ax in panels} == {(-top, top)}
        assert max(np.nanmax(abs(drawn(ax))) for ax in panels) == top


def pixels(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[..., :3].astype(int)


def redness(ax):
    """Over the picture, without its colour bar."""
    red, _, blue = np.moveaxis(pixels(ax)[:, :650], -1, 0)
    return red - blue > 40


@pytest.mark.parametrize("further", [(), (2,)])
def test_an_image_is_drawn_alike_however_it_is_stored(further):
    volumes, outcomes, _ = simulate(80, (6, 5, 4, *further))
    images = [nib.Nifti1Image(volume, np.diag([2.0, 2, 2, 1])) for volume in volumes]
    turned = [image.as_reoriented([[2, -1], [0, 1], [1, -1]]) for image in images]
    first, second = (pqtr(each, outcomes, u=2).plot() for each in (images, turned))
    assert redness(first).any()
    assert np.mean(redness(first) != redness(second)) < 0.002


def test_the_subjects_left_is_on_the_left_and_an_empty_map_is_drawn():
    rng, affine = (
        np.random.default_rng(0),
        nib.affines.from_matvec(np.diag([-8, 8, 8]), [36, -36, 0]),
    )
    volumes, outcomes = rng.normal(size=(80, 10, 10, 3)), rng.normal(size=80)
    mask = nib.Nifti1Image(np.ones((10, 10, 3)), affine.astype(float))
    assert not redness(permutation_test(volumes, outcomes, mask=mask).plot(alpha=0.001)).any()
    mask = nib.Nifti1Image(np.pad(np.ones((9, 9, 3)), [(1, 0), (1, 0), (0, 0)]), mask.affine)
    volumes[:, 7:9, 4:6, 1] += 3 * outcomes[:, None, None]
    ax = permutation_test(volumes, outcomes, mask=mask).plot(alpha=0.001)
    assert np.nonzero(redness(ax))[1].max() < (ax.bbox.x0 + ax.bbox.x1) / 2


def test_one_extreme_cell_does_not_blank_the_rest():
    fit = pqtr(X, y)
    usual, fit.coef[0, 0] = abs(fit.coef).max(), 1e6
    assert fit.plot().images[0].get_clim()[1] <= 2 * usual


def test_networks_sum_edges_and_sort_the_matrix():
    matrices = X[:, :5] + X[:, :5].mT
    fit, assignment = (
        pqtr(matrices, y, labels=list("abcde")),
        dict(zip("edcba", "uvuvv", strict=True)),
    )
    edges = fit.edges()
    pairs = [sorted(assignment[node] for node in ends) for ends in edges[["row", "column"]].values]
    for (first, second), total in edges["effect"].groupby(list(map("".join, pairs))).sum().items():
        sums = fit.networks(assignment)
        assert sums.loc[first, second] == sums.loc[second, first] == pytest.approx(total)
    ax, order = fit.plot(networks=assignment), [0, 1, 3, 2, 4]
    assert_array_equal(drawn(ax), fit.coef[order][:, order])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["v", "u"]
    with pytest.raises(ValueError, match="'a' has none"):
        fit.networks({"b": "u"})


@pytest.mark.parametrize("method", [pqtr_cv, pqtr_refined])
def test_the_tuning_curve(method):
    fit = method(X, y)
    assert_array_equal(fit.plot_cv().lines[0].get_ydata(), fit.cv_loss)


def test_the_figures_of_inference():
    test, spread, held_out = (
        permutation_test(X, y),
        bootstrap(X, y),
        cross_validate(X, y, [0.2, 0.8]),
    )
    assert_array_equal(drawn(test.plot(correction="fdr")) != 0, test.cell_q_values <= 0.05)
    assert_array_equal(drawn(spread.plot(kind="std_errors")), spread.std_errors)
    assert_array_equal(drawn(spread.plot()) != 0, spread.sign_stability > 0.5)
    assert_array_equal(held_out.plot().lines[-1].get_ydata(), held_out.below)
    assert sorted(prediction_intervals(X, y).plot().lines[0].get_ydata()) == sorted(y)


def test_users_text_stays_text_in_a_notebook():
    fit = pqtr(
        X, y, Z={"<b>$a$": X[:, 0, 0] ** 2}, labels=[[f"<script>{i}" for i in range(6)], None]
    )
    html = fit.summary()._repr_html_()
    assert html.count("<table>") == 3
    assert not any(raw in html for raw in ("<b>", "<script>", "$a$"))
    assert "&lt;script&gt;" in html


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_one_slice_of_a_volume_fills_the_figure(axis):
    X, y, _ = simulate(60, (6, 5))
    fit = pqtr(np.expand_dims(X, axis), y)
    assert np.array_equal(fit.plot().images[0].get_array(), fit.coef.squeeze())
