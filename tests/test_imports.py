"""Imports run one way, between files and between folders."""

import ast
import re
from collections import defaultdict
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
    for name in re.findall(r"^(?:pub\S* )?mod (\w+);", code, re.MULTILINE):
        yield from [file.parent / f"{name}.rs", file.parent / name / "mod.rs"]


def python_imports(file):
    """Those for type annotations too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                endings = (".py", ".pyi", "/__init__.py")
                paths = (
                    Path(f"{at}{end}") for at in (module / alias.name, module) for end in endings
                )
                yield next(filter(Path.exists, paths))


def between_siblings(graph):
    """Each import, as one between the two files or folders at which its ends' paths part."""
    siblings = defaultdict(set)
    for file, imports in graph.items():
        for other in filter(Path.exists, imports - {file}):
            depth = [a == b for a, b in zip(file.parts, other.parts, strict=False)].index(False)
            siblings[file.parts[: depth + 1]].add(other.parts[: depth + 1])
    return siblings


def rust_graph(crate):
    source = ROOT / "rust" / crate / "src"
    graph = {file: set(rust_imports(file, source)) for file in source.rglob("*.rs")}
    graph.pop(source / "linalg" / "tests.rs", None)
    return graph


@pytest.mark.parametrize("crate", ["pqtr", "pqtr-python"])
def test_no_cycle_among_the_rust_files(crate):
    graph = rust_graph(crate)
    assert sum(map(len, graph.values())) > len(graph) > 10
    TopologicalSorter(graph).prepare()
    TopologicalSorter(between_siblings(graph)).prepare()


def test_the_inference_knows_no_estimator():
    folders = between_siblings(rust_graph("pqtr"))
    used = {parts[-1] for parts in folders[(ROOT / "rust/pqtr/src/inference").parts]}
    assert "method" in used
    assert not used & {"partial", "refined", "distribution", "ensemble"}


def test_no_cycle_among_the_python_files():
    package = ROOT / "python" / "pqtr"
    files = [*package.rglob("*.py"), *package.rglob("*.pyi")]
    graph = {file: set(python_imports(file)) for file in files}
    assert package / "_plots/charts.py" in graph[package / "_arrays/fit.py"]
    TopologicalSorter(graph).prepare()
    TopologicalSorter(between_siblings(graph)).prepare()
