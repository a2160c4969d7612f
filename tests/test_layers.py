"""Imports run one way, between the packages and inside each of their folders."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).resolve().parents[1]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in sorted(ROOT.glob("stvs_*/**/*.py"))
}
COMMANDS = [
    name for name, file in FILES.items() if '__name__ == "__main__"' in file.read_text(encoding="utf-8")
]


def imports_of(module):
    """Wherever in the file they stand."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


IMPORTS = {(module, other) for module in FILES for other in imports_of(module)}


def importers(pattern):
    return {module for module, other in IMPORTS if re.match(rf"({pattern})(\.|$)", other)}


def packages_loaded_by(*arguments):
    trace = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    assert trace.returncode == 0, trace.stderr
    return set(re.findall(r"\| +(\w+)", trace.stderr))


def test_no_two_files_or_folders_import_each_other():
    graph = nx.DiGraph()
    for module, other in IMPORTS:
        ours, theirs = module.split("."), other.split(".")
        depth = next(
            (i for i, pair in enumerate(zip(ours, theirs, strict=False)) if len(set(pair)) > 1), None
        )
        if other in FILES:
            graph.add_edge(module, other)
        if other in FILES and depth is not None:  # the two siblings that hold them
            graph.add_edge(tuple(ours[: depth + 1]), tuple(theirs[: depth + 1]))
    assert len(graph) > 100
    assert [cycle for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1] == []


def test_each_layer_keeps_to_its_own():
    assert len(COMMANDS) >= 8 and not importers("|".join(COMMANDS))
    assert all(name.startswith("stvs_learn") for name in importers("stvs_learn"))
    # Models are written in ANDES's notation, and one reader opens its files.
    knowing = r"stvs_sim\.(andes_adapter|devices|readers\.andes)"
    assert [name for name in importers("andes") if not re.match(knowing, name)] == []
    compiling = r"stvs_sim\.(codegen|engines\.compiled|simulator)"
    assert [name for name in importers("stvs_sim.codegen") if not re.match(compiling, name)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_heavy_library(command):
    loaded = packages_loaded_by("-m", command, "--help")
    assert "typer" in loaded
    assert not loaded & {"andes", "tensorflow", "numba", "xarray", "sklearn"}


def test_workers_load_neither_andes_nor_tensorflow():
    loaded = packages_loaded_by("-c", "import stvs_sim.simulator, stvs_sim.engines.compiled.engine")
    assert "numba" in loaded
    assert not loaded & {"andes", "tensorflow", "pandapower", "xarray"}
