"""Whole composite loads in faults: against their specification, on both engines, and in the bundled cases."""

import numpy as np
import pytest
from pytest import approx

import stvs_sim
from stvs_sim.case import Case
from stvs_sim.sweeps.agreement import EARLY_TOLERANCE, compare
from tests.loads import specification
from tests.loads.records import Rig, cmld, constants, contingency

# The fault's reactance in pu and its length in s: stalls with the contactors open and closed, and no stall.
FAULTS = [(0.02, 0.1), (0.1, 0.07), (0.16, 0.1), (0.3, 0.2)]
TABLES = "sweep = { duration = 0.8, record = ['feeder_voltage'] }\n" + "".join(
    contingency(x, [f"{{ at = 0, fault = 'bus 2', reactance = {x} }}", f"{{ at = {time}, clear = 'bus 2' }}"])
    for x, time in FAULTS
)


@pytest.mark.parametrize(
    ("con", "voltage"),
    [(constants("N", Bss=0.1), 1.05), (constants("N", Bss=0.1), 0.97), (constants("R"), 1.05)],
    ids=["tap in its band", "tap at its limit", "fixed tap, short feeder, reconnection"],
)
def test_a_composite_load_follows_its_specification(rig, con, voltage):
    runs = stvs_sim.simulate(rig.case(cmld(1, con), TABLES, voltage=voltage), jobs=1).sel(bus=1, feeder="1")
    for (reactance, duration), (_, run) in zip(FAULTS, runs.groupby("scenario"), strict=True):
        run, power = run.squeeze("scenario"), 0.5 + 0.15j
        start, times = complex(run.prefault_voltage), run.time.values
        theirs, remaining = specification.bus_voltages(
            con, power, start, Rig.GRID, Rig.LINE, 1j * reactance, duration, times
        )
        errors = abs(run.voltage - theirs).sel(time=slice(0.02, None))
        assert errors.max() < 0.005  # a relay may act a few milliseconds apart
        assert errors.median() < 0.0003
        assert run.load_lost == approx(50 * (1 - remaining), abs=0.1)
        assert run.feeder_voltage[0] == approx(
            abs(specification.CompositeLoad(con, power, start).far), abs=3e-4
        )


def test_the_engines_agree_on_every_load_model_at_once(rig):
    dyr = (
        cmld(1, constants("R", LTC=1, Tth=1, Vrst=0.7, UVtr2=1.1, Ftr1C=0, Vtr1C=1.1))
        + "1 'IEELBL' 2 0.2 0.3 0.5 1 0 0 1.5 -1 2 1 0.5 2 0 0 /\n"
    )
    dyr += (
        "1 'CIM6BL' 3 2 0.03 0.1 3.2 0.15 0.08 0.02 0.1 1 0.06 1.2 0.6 8 0 0.5 0 0 0 0.5 0.2 0.1 3 0.2 0 /\n"
    )
    dyr += "1 'LVSHBL' 1 2 0.7 0.05 0.1 0 0 0 0 0 0 0.1 /"
    tables = (
        "sweep = { duration = 0.2, step = 0.04 }\nfault = { buses = [2], reactance = 0.1, duration = 0.07 }"
    )
    case = rig.case(dyr, tables, ("1,40,12", "2,5,2", "3,6,2"))
    ours, theirs = (stvs_sim.simulate(case, n=1, engine=engine, jobs=1) for engine in ("compiled", "andes"))
    assert compare(ours, theirs).whole < EARLY_TOLERANCE
    assert ours.load_lost.item() == approx(theirs.load_lost.item(), abs=0.1)
    assert ours.load_lost > 10


def test_the_summer_case_runs_long_enough_to_show_delayed_recovery():
    runs = stvs_sim.simulate(
        stvs_sim.load_case("ieee9_summer", ["sweep.record=['stalled_share']"]), n=64, jobs=1
    )
    assert (runs.time[-1], runs.attrs["needed_duration"]) == (30, 30)
    runs = runs.isel(scenario=(runs.status != 1).values)  # an outage may leave no power flow
    assert not runs.status.any()
    assert np.ptp(runs.device_value.sel(parameter="load.composite.summer.air_conditioner.share").values) > 0.3
    lowest, stalled = runs.voltage.min("bus"), runs.stalled_share.max("feeder")
    delayed = (lowest.sel(time=3) < 0.85) & (lowest.sel(time=30) > 0.95)
    assert delayed.sum() > 5
    assert (stalled.sel(time=3)[delayed] > 0.2).all()
    assert (runs.load_lost[delayed] > 10).all()


@pytest.mark.parametrize(("overrides", "duration"), [([], 30), (["sweep.duration=5"], 5)])
def test_the_default_duration_is_long_only_where_heat_trips_loads(rig, overrides, duration):
    tables = "fault.buses = [2]\nsweep = { step = 0.04, record = ['feeder_voltage'] }\n"
    case = rig.case(cmld(1, constants("R")), tables, overrides=overrides)
    assert stvs_sim.Simulator(case).case.sweep.duration == duration


@pytest.mark.parametrize(
    ("folder", "model", "count", "relaxed"),
    [("ieee39_rlgc", "AirConditioner", 3, []), ("ieee300_rlgc", "CompositeLoad", 47, ["IEEET1"])],
)
def test_a_public_grid_starts_flat_with_its_own_loads(samples, folder, model, count, relaxed):
    raw, dyr = (str(next((samples / "cases" / folder).glob(kind))) for kind in ("*.raw", "*.dyr"))
    tables = {
        "grid": {"network": raw, "dynamics": dyr, "relax_limits": relaxed},
        "load": {"level": 1, "motor_share": 0},
        "sweep": {"duration": 2, "step": 0.04, "scenarios": 32, "record": ["stalled_share"]},
    }
    simulator = stvs_sim.Simulator(Case.model_validate(tables))
    assert len(simulator.model.study.grid[model]) == count
    at_rest = simulator.run([{}], jobs=1)
    assert abs(at_rest.voltage - at_rest.prefault_voltage).max() < 1e-4
    faulted = simulator.run(jobs=1)
    assert not faulted.status.any()
    assert faulted.stalled_share.max() > 0.5
