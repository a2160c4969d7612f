"""The layering of the packages, and the links of the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = ["stvs_sim.sweep", "stvs_sim.verify"]
COMMANDS += [f"stvs_learn.{name}" for name in ("label", "sample", "fit", "study", "assess", "replay")]


def packages_loaded_by(*arguments):
    trace = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    assert trace.returncode == 0, trace.stderr
    return set(re.findall(r"\| +(\w+)", trace.stderr))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_heavy_library(command):
    loaded = packages_loaded_by("-m", command, "--help")
    assert "typer" in loaded
    assert not loaded & {"andes", "tensorflow", "numba", "xarray", "sklearn"}


def test_workers_load_neither_andes_nor_tensorflow():
    loaded = packages_loaded_by(
        "-c", "import stvs_sim.sweeps.workers, stvs_sim.sweeps.batch_file, stvs_sim.engines.compiled.engine"
    )
    assert "numba" in loaded
    assert not loaded & {"andes", "tensorflow", "pandapower", "xarray"}


def test_imports_run_one_way():
    def imported(package):
        sources = (file.read_text(encoding="utf-8") for file in (ROOT / package).rglob("*.py"))
        return {
            name for source in sources for name in re.findall(r"(?m)^ *(?:from|import) (stvs_[\w.]+)", source)
        }

    simulating, learning = imported("stvs_sim"), imported("stvs_learn")
    assert not any(name.startswith("stvs_learn") for name in simulating)
    shared = {"stvs_sim.common.cli", "stvs_sim.dataset", "stvs_sim.common.errors", "stvs_sim.common.files"}
    shared |= {"stvs_sim", "stvs_sim.common.validation", "stvs_sim.common.options"}
    assert {name for name in learning if name.startswith("stvs_sim")} <= shared
    assert not (simulating | learning) & set(COMMANDS)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("[cd]*/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
