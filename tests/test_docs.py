"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import nibabel as nib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(examples(page), page, "exec"), {})
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_connectivity_example_finds_the_coupled_regions():
    coef = runpy.run_path(str(ROOT / "examples" / "connectivity.py"))["fit"].coef
    coupled = [coef[row, column] for row in range(5) for column in range(row)]
    assert min(coupled) > 3 * abs(coef[5:]).max()


def test_the_study_example_writes_the_map(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["study.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "study.py"))
    pyplot.close("all")
    coef = nib.load(tmp_path / "coef.nii.gz").get_fdata()
    assert coef[4:9, 9:15, 7:12].min() > 0.8
    assert (tmp_path / "coef.png").stat().st_size > 5000


def test_the_surface_example_finds_one_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["surfaces.py", str(tmp_path)])
    test = runpy.run_path(str(ROOT / "examples" / "surfaces.py"))["test"]
    pyplot.close("all")
    assert (test.left_out, test.clusters()["part"].tolist()) == ([4, 17, 31], ["left"])
    assert nib.freesurfer.read_morph_data(tmp_path / "lh.log_p").max() == 3
    assert (tmp_path / "clusters.png").stat().st_size > 5000
