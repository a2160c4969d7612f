"""Each dynamic model on the compiled engine against ANDES's solver, in a fault that drives its limiters."""

from collections import defaultdict
from functools import cache
from importlib.resources import files

import andes
import numpy as np
import pytest
import yaml
from andes.core.discrete import Limiter

from stvs_sim import Simulator
from stvs_sim.andes_adapter.solver import Solver
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.devices.registry import dyr_models
from stvs_sim.grid.records import Grid

SATURATION = {"E1": 2.3, "SE1": 0.1, "E2": 3.1, "SE2": 0.3}
TIGHT = {"VRMAX": 3.5, "VRMIN": -1.0}
MACHINE = {"GENROU": {"H": 3.5, "xl": 0.1, "xd2": 0.2, "xq2": 0.2, "ra": 0.003, "S10": 0.05, "S12": 0.3}}
STABILISED = {"LSMAX": 0.02, "LSMIN": -0.02}
NO_FILTER = dict.fromkeys(("A1", "A2", "A3", "A4", "A5", "A6"), 0)

# Each plant lists its models from the machine outwards.
PLANTS = {
    "GENCLS": {"GENCLS": {"H": 3.5, "D": 2}, "TGOV1": {"VMIN": 0.58, "VMAX": 0.62, "T3": 1}},
    "IEEET1": MACHINE | {"IEEET1": SATURATION | TIGHT | {"KA": 50}, "GAST": {"VMIN": 0.58, "T3": 3}},
    "IEEET3": MACHINE | {"IEEET3": {"KA": 40, "VRMAX": 3, "VRMIN": -6, "KP": 1.5, "VBMAX": 3.5, "KI": 1.0}},
    "SEXS": MACHINE | {"SEXS": {"K": 100, "TE": 0.05, "EMAX": 3}, "HYGOV": {"r": 0.05, "GMIN": 0.69, "VELM": 0.2}},
    "SEXS with no lags": MACHINE | {"SEXS": {"K": 30, "TB": 0, "TE": 0, "EMAX": 3}, "TGOV1": {"T1": 0, "VMIN": 0.58}},
    "EXAC1": MACHINE | {"EXAC1": SATURATION | {"VRMAX": 5, "KD": 0.4, "KC": 0.2}},
    "EXAC2": MACHINE | {"EXAC2": SATURATION | {"VRMAX": 5, "VLR": 9, "KH": 0.5, "KB": 2, "VAMAX": 4}},
    "EXAC4": MACHINE | {"EXAC4": {"VIMAX": 0.2, "VRMAX": 4, "TB": 5, "KC": 0.1}},
    "ESAC1A": MACHINE | {"ESAC1A": SATURATION | {"VAMAX": 6, "VRMAX": 5, "KD": 0.4}},
    "ESST3A": MACHINE | {"ESST3A": {"KM": 8, "TM": 0.4, "KA": 200, "VIMAX": 0.2, "VMMIN": 0, "VRMAX": 5}},
    "ESST4B": MACHINE | {"ESST4B": {"KPR": 20, "KIR": 5, "KIM": 2, "KG": 0.3, "VRMAX": 2, "VMMAX": 1, "TA": 0.02}},
    "EXST1": MACHINE | {
        "EXST1": {"VIMIN": -0.2, "VRMAX": 4, "TA": 0.002, "KF": 0.01},
        "IEEEST": STABILISED | NO_FILTER | {"MODE": 1, "KS": 10, "T1": 0.2, "T2": 0.05, "T5": 5, "T6": 5},
    },
    "IEEEST on frequency": MACHINE | {
        "SEXS": {"K": 100, "TE": 0.05, "EMAX": 3},
        "IEEEST": STABILISED | {"MODE": 2, "KS": 10, "A1": 0.05, "A2": 0.002, "A4": 0.01, "A6": 0.01, "A3": 0.2},
    },
    "ST2CUT": MACHINE | {
        "SEXS": {"K": 100, "TE": 0.05, "EMAX": 3},
        "ST2CUT": STABILISED | {"MODE": 1, "MODE2": 3, "K1": 10, "K2": -0.2, "T1": 0, "T2": 0.05, "T3": 3, "T4": 3},
    },
}  # fmt: skip
REFERENCES = ("syn", "avr", "reg", "ree", "rego", "rea", "rep")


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
        wiring = dict.fromkeys(REFERENCES, "plant") | {
            "idx": "plant",
            "bus": 2,
            "gen": "2",
            "busr": 2,
            "busr2": 2,
        }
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


@pytest.mark.parametrize("name", PLANTS)
def test_plant_matches_andes_through_its_limits(name, run, limiters_hit):
    plant = PLANTS[name]
    assert_engines_agree(run, Simulator(case_with(), grid=grid_with(plant)))
    without_limits = {"GENCLS", "GENROU", "IEEEVC"}
    assert set(plant) - without_limits <= set(limiters_hit)


def test_every_model_of_the_dyr_table_is_covered():
    table = yaml.safe_load(files("andes.io").joinpath("psse-dyr.yaml").read_text())
    mapped = {entry["destination"] for entry in table.values()} - {"Toggle", "Fault"} - dyr_models().keys()
    assert mapped <= {model for plant in PLANTS.values() for model in plant}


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
            {"closed_x_limit", "a_left_x_limit", "stalled_b_timer_limit"},
        ),
    ],
    ids=["InductionMotor", "AirConditioner"],
)
def test_load_matches_andes_through_its_limits(load, limiters, run, limiters_hit):
    case = case_with(load={"level": 1.0, "motor_share": 0.6} | load)
    assert_engines_agree(run, Simulator(case, grid=grid_with(PLANTS["SEXS"])), 0.003)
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


def test_the_pilot_gives_a_stiff_grid_a_smaller_step(run):
    # The rate feedback closes a loop through two fast lags, which the implicit diagonal does not cover.
    grid = grid_with(
        MACHINE
        | {"IEEET1": {"KA": 400, "TA": 0.02, "TE": 0.02, "KF": 0.1, "TF": 0.5, "VRMAX": 50, "VRMIN": -50}}
    )
    sweep = {"duration": 1.5, "record": []}
    piloted = Simulator(case_with(sweep=sweep), grid=grid)
    exact, careless = (run(piloted.with_engine("compiled", step), 1).voltage for step in (2e-4, 0.01))
    assert piloted.step < 0.01
    assert abs(run(piloted, 1).voltage - exact).max() < 0.003 < abs(careless - exact).max()


def test_a_model_with_no_kernel_form_is_refused_by_name():
    grid = grid_with(MACHINE)
    grid.devices["Motor3"] = [{"idx": "m", "bus": 3}]
    with pytest.raises(StvsError, match="Motor3"):
        Simulator(case_with(), grid=grid)
