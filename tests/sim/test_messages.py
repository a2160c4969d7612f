"""What a user is told while a grid is made ready."""

import logging
import subprocess
import sys

import pytest

from stvs_sim import Simulator, StvsError, load_case
from stvs_sim.readers import read_grid
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.simulator import preparation, trial

CASE = load_case("ieee9", ["sweep.step=0.04"])


def test_a_readers_warning_comes_once_in_every_run_cached_or_not(tmp_path, monkeypatch, caplog):
    case = load_case("ieee9", [f"grid.ignore=['{tmp_path.name}']"])
    monkeypatch.setattr(preparation, "prepare", lambda *_: "prepared")
    monkeypatch.setattr("stvs_sim.common.cache.folder", lambda: tmp_path)
    for _ in range(2):
        monkeypatch.setattr(preparation, "_heard", set())  # as in a new process
        caplog.clear()
        assert [preparation.prepare_cached(case, True) for _ in range(2)] == ["prepared"] * 2
        assert [(each.levelno, each.message) for each in caplog.records] == [
            (logging.WARNING, f"grid.ignore: '{tmp_path.name}' changes nothing in this grid.")
        ]
        monkeypatch.setattr("stvs_sim.readers.read_grid", None)  # only the cache is left


def test_a_large_grid_announces_its_stages_and_tries_fewer_operating_points(monkeypatch, caplog):
    draw, counts = Sampler.draw, []
    monkeypatch.setattr(Sampler, "draw", lambda self, first, n: counts.append(n) or draw(self, first, n))
    monkeypatch.setattr(preparation, "LARGE_GRID", 9)
    monkeypatch.setattr(trial, "TRIAL_BUSES", 9)
    with caplog.at_level(logging.INFO, "stvs_sim"):
        Simulator(CASE, grid=read_grid(CASE.grid))
    for stage in (
        "Read 9 buses and 3 generators",
        "Working out the equations",
        "Trying the operating points",
    ):
        assert stage in caplog.text
    assert counts == [trial.FEWEST_SCENARIOS]


def test_running_out_of_memory_is_no_traceback():
    program = "from stvs_sim.common.cli import run; run(lambda: bytes(2**60))"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr[:31]) == (2, "error: out of memory. Free some")


def test_a_device_that_gives_no_current_is_not_dropped_in_silence():
    grid = read_grid(CASE.grid)
    grid.devices["Toggle"] = [{"idx": "trip", "model": "Line", "dev": "5-7", "t": 0.5}]
    with pytest.raises(StvsError, match="Toggle belongs to no generator or load"):
        Simulator(CASE, grid=grid)
