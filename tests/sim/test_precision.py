"""Single precision is used only where it gives what double precision gives."""

from copy import deepcopy

import numpy as np
import pytest

from stvs_sim import Simulator, load_case
from stvs_sim.readers import read_grid


def precision_of(simulator):
    return simulator.engine.precision(simulator.step)


@pytest.mark.parametrize(("name", "count"), [("ieee9", 64), ("ne39", 64)])
def test_single_precision_moves_voltages_by_about_the_stored_resolution(
    simulator_for, run, monkeypatch, name, count
):
    simulator = simulator_for(name)
    assert precision_of(simulator) == "float32"
    single = run(simulator, count)
    monkeypatch.setattr("stvs_sim.engines.compiled.engine.SINGLE_FROM_STEP", np.inf)
    assert precision_of(simulator) == "float64"
    double = run(simulator, count)
    assert single.status.equals(double.status) and single.lost_synchronism.equals(double.lost_synchronism)
    gaps = abs(single.voltage - double.voltage)
    assert gaps.sel(time=slice(None, 0.35)).max() < 2.5e-4
    assert gaps.max(["time", "bus"]).quantile(0.9) < 3.5e-4


def test_short_steps_are_taken_in_double_precision(simulator_for):
    simulator = simulator_for("ieee9")
    assert [simulator.engine.precision(step) for step in (0.01, 0.005)] == ["float32", "float64"]


@pytest.mark.parametrize("reactance", [1e-3, 1e-4, 1e-5, 1e-7])
def test_a_tie_of_next_to_no_impedance_does_not_move_the_start(run, reactance):
    case = load_case("ieee9", ["sweep.step=0.04"])
    grid = deepcopy(read_grid(case.grid))
    grid["Line"][4] |= {"r": 0.0, "x": reactance}
    for bus in grid["Bus"]:
        bus["a0"] = 0.0  # the stored angles are those of the line
    grid["Bus"][3:] = [bus | {"v0": 1.0} for bus in grid["Bus"][3:]]
    runs = run(Simulator(case, grid=grid), 8)
    assert (runs.status == 0).all()
    assert abs(runs.voltage.isel(time=0) - runs.prefault_voltage).max() < 1.01e-4


def test_a_run_leaves_the_callers_arithmetic_as_it_was(simulator_for, run):
    run(simulator_for("ieee9"), 1)
    assert (np.full(1, np.finfo(float).tiny) / 4 > 0).all()
