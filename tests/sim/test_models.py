"""The two engines on loads, relaxed limits and ANDES's own models. tests/devices has the DYR models."""

from collections import defaultdict
from functools import cache

import andes
import numpy as np
import pytest
from andes.core.discrete import Limiter

from stvs_sim import Simulator
from stvs_sim.andes_adapter.solver import Solver
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import Grid

MACHINE = {"GENROU": {"H": 3.5, "xl": 0.1, "xd2": 0.2, "ra": 0.003, "S10": 0.05, "S12": 0.3}}
EXCITED = MACHINE | {"SEXS": {"K": 100, "TE": 0.05, "EMAX": 3}}


@cache
def andes_defaults(model):
    stock = getattr(andes.System(default_config=True, no_undill=True, no_output=True), model)
    return {name: float(each.default) for name, each in stock.num_params.items() if each.default is not None}


def grid_with(plant):
    """The plant at bus 2, a large classical machine at bus 1, and a load at bus 3."""
    static = {"Sn": 100.0, "Vn": 110.0, "v0": 1.02, "q0": 0.0, "pmin": 0.0, "pmax": 9.0}
    static |= {"qmin": -9.0, "qmax": 9.0}
    branch = {"r": 0.01, "x": 0.15, "g": 0.0, "b": 0.02, "tap": 1.0, "phi": 0.0, "trans": 0}
    devices = {
        "Bus": [{"idx": bus, "Vn": 110.0, "v0": 1.0, "a0": 0.0} for bus in (1, 2, 3)],
        "Line": [
            branch | {"idx": f"{a}-{b}", "name": f"{a}-{b}", "bus1": a, "bus2": b}
            for a, b in ((2, 1), (2, 3), (1, 3))
        ],
        "PQ": [{"idx": "3", "name": "3", "bus": 3, "p0": 1.0, "q0": 0.3}],
        "Slack": [static | {"idx": "1", "name": "1", "bus": 1, "p0": 0.4, "Sn": 500.0}],
        "PV": [static | {"idx": "2", "name": "2", "bus": 2, "p0": 0.6}],
        "GENCLS": [
            {"idx": "grid", "bus": 1, "gen": "1", "Sn": 500.0, "H": 5, "xd1": 0.302, "Vn": 110.0, "D": 5}
        ],
    }
    for model, values in plant.items():
        wiring = {"idx": "plant", "bus": 2, "gen": "2", "syn": "plant"}
        devices.setdefault(model, []).append(andes_defaults(model) | wiring | values)
    return Grid(100.0, 60.0, devices)


def case_with(**tables):
    return Case.model_validate(
        {
            "sweep": {
                "duration": 0.9,
                "step": 0.005,
                "record": ["rotor_speed", "converter_current", "bus_angle"],
            },
            "load": {"level": 1.0, "motor_share": 0.0},
            "fault": {"buses": [3], "reactance": 0.03, "duration": 0.15},
        }
        | tables
    )


@pytest.fixture
def limiters_hit(monkeypatch):
    """The limiters that ANDES found at a limit after the start, by model."""
    hit, record = defaultdict(set), Solver.rotor_spread

    def watching(self):
        for name, model in self.system.exist.tds.items():
            for label, limiter in model.discrete.items():
                if isinstance(limiter, Limiter) and not limiter.zi.all() and self.system.dae.t > 1e-5:
                    hit[name].add(label)
        return record(self)

    monkeypatch.setattr(Solver, "rotor_spread", watching)
    return hit


def assert_engines_agree(run, simulator, tolerance=0.002):
    ours, theirs = run(simulator, 1), run(simulator.with_engine("andes"), 1)
    assert (ours.status.item(), theirs.status.item()) == (0, 0)
    assert float(ours.voltage.min()) < 0.6
    for name, allowed in {
        "voltage": tolerance,
        "rotor_speed": 5e-5,
        "converter_current": 0.03,
        "bus_angle": 0.5,
    }.items():
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=allowed, err_msg=name)


def test_a_governor_that_only_andes_has_runs_on_our_machine(run, limiters_hit):
    governor = {"TGOV1N": {"VMIN": 0.58, "VMAX": 0.62, "T3": 1}}
    assert_engines_agree(run, Simulator(case_with(), grid=grid_with(EXCITED | governor)))
    assert limiters_hit["TGOV1N"]


@pytest.mark.parametrize(
    ("load", "limiters"),
    [
        (
            {"motors": {"pump": {"trips": [{"voltage": 0.7, "delay": 0.05, "share": 0.3}]}}},
            {"speed_limit"},
        ),
        (
            {
                "motors": {kind: {"share": 0} for kind in ("compressor", "pump", "fan")},
                "air_conditioner": {"share": 1, "thermal_constant": 1.0, "restart_voltage": 0.6},
            },
            {"stalled_b_timer_limit"},
        ),
    ],
    ids=["InductionMotor", "AirConditioner"],
)
def test_load_matches_andes_through_its_limits(load, limiters, run, limiters_hit):
    case = case_with(load={"level": 1.0, "motor_share": 0.6} | load)
    assert_engines_agree(run, Simulator(case, grid=grid_with(EXCITED)), 0.003)
    assert limiters <= limiters_hit["InductionMotor"] | limiters_hit["AirConditioner"]


def test_a_limit_that_the_start_breaks_is_named_and_can_be_relaxed(run):
    grid = grid_with(MACHINE | {"SEXS": {"EMAX": 1.0}})
    with pytest.raises(
        StvsError, match=r'(?s)SEXS plant needs vout = \d\.\d+, above its limit EMAX = 1\n.*\["SEXS"\]'
    ):
        Simulator(case_with(), grid=grid)
    simulator = Simulator(case_with(grid={"relax_limits": ["SEXS"]}), grid=grid)
    assert "SEXS" in simulator.attrs["consents"]
    assert_engines_agree(run, simulator)


def test_a_stiff_plant_gets_steps_that_are_short_enough(run):
    # The rate feedback closes a loop through two fast lags, which the implicit diagonal does not cover.
    grid = grid_with(
        MACHINE
        | {"IEEET1": {"KA": 400, "TA": 0.02, "TE": 0.02, "KF": 0.1, "TF": 0.5, "VRMAX": 50, "VRMIN": -50}}
    )
    sweep = {"duration": 1.5, "record": []}
    simulator = Simulator(case_with(sweep=sweep), grid=grid)
    exact = run(simulator.with_engine("compiled", 2e-4), 1).voltage
    assert abs(run(simulator, 1).voltage - exact).max() < 0.001


def test_a_model_with_no_kernel_form_is_refused_by_name():
    grid = grid_with(MACHINE)
    grid.devices["Motor3"] = [{"idx": "m", "bus": 3}]
    with pytest.raises(StvsError, match="Motor3"):
        Simulator(case_with(), grid=grid)
