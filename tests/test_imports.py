"""Imports run one way."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def rust_imports(file, source):
    code = re.sub(r"//.*", "", file.read_text("utf-8").split("#[cfg(test)]\nmod tests {")[0])
    for start, path in re.findall(r"\b(super|crate)::([\w:]*)", code):
        place = file.parents[file.stem == "mod"] if start == "super" else source
        for part in filter(None, path.split("::")):
            if (place / part).is_dir() or (place / f"{part}.rs").exists():
                place /= part
        yield place / "mod.rs" if place.is_dir() else place.with_suffix(".rs")
    for name in re.findall(r"^(?:pub )?mod (\w+);", code, re.MULTILINE):
        yield from [file.parent / f"{name}.rs", file.parent / name / "mod.rs"]


@pytest.mark.parametrize("crate", ["pqtr", "pqtr-python"])
def test_no_cycle_among_the_rust_files(crate):
    source = ROOT / "rust" / crate / "src"
    graph = {file: set(rust_imports(file, source)) for file in source.rglob("*.rs")}
    graph.pop(source / "linalg" / "tests.rs", None)
    assert sum(map(len, graph.values())) > len(graph) > 10
    TopologicalSorter(graph).prepare()


def test_no_cycle_among_the_python_files():
    graph = {}
    for file in (ROOT / "python" / "pqtr").glob("*.py"):
        found = re.findall(r"from \.(\w+) import|from \. import (.*)", file.read_text("utf-8"))
        graph[file.stem] = {name for pair in found for name in "".join(pair).split(", ")}
    assert "_plots" in graph["_fit"]
    TopologicalSorter(graph).prepare()
