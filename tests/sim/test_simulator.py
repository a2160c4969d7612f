"""Tables of scenarios, and batches that are paused, steered and branched."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from stvs_sim import StvsError

TRIP = [{"at": 0.0, "fault": "line 7-8", "location": 0.2}, {"at": 0.08, "open": "line 7-8"}]
RANGES = ("load.motors.fan.inertia=[0.2,0.9]", "load.motors.pump.rr=[0.015,0.03]")


@pytest.fixture(scope="module")
def simulator(simulator_for):
    mixed = ("fault.trip_line=0.5", "fault.single_phase=0.3", "fault.single_phase_duration=[0.15,0.2]")
    return simulator_for("ieee9", "sweep.duration=1.5", "grid.random_outages=[0,1]", *mixed)


def test_a_sampled_table_runs_as_the_sweep_does(simulator):
    sweep = simulator.sweep()
    runs = simulator.run(simulator.sample(40, first=7))
    assert runs.scenario.values.tolist() == list(range(7, 47))
    np.testing.assert_array_equal(np.rint(runs.voltage.fillna(-3.2768) * 1e4), sweep.run(7, 40)["voltage"])
    assert 0 < runs.fault_opens_line.sum() < 40 and set(runs.fault_phases.values) == {1, 3}
    assert ((runs.fault_duration > 0.1) == (runs.fault_phases == 1)).all()


@settings(max_examples=12)
@given(
    pauses=st.lists(st.floats(-0.3, 1.5) | st.sampled_from([-0.1, 0.0, 0.5]), max_size=5),
    seed=st.integers(0, 99),
)
def test_a_paused_and_branched_run_equals_the_unbroken_one_exactly(simulator, pauses, seed):
    table, rng = simulator.sample(20), np.random.default_rng(seed)
    batch, rows = simulator.start(table), np.arange(20)
    for pause in sorted(pauses):
        chosen = rng.integers(len(rows), size=rng.integers(1, 30))
        batch, rows = batch.advance(pause).branch(chosen), rows[chosen]
    xr.testing.assert_identical(batch.advance().dataset(), simulator.run(table).isel(scenario=rows))


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_events_that_are_added_on_the_way_equal_those_known_from_the_start(simulator_for, engine):
    simulator = simulator_for("ieee9", "sweep.duration=0.15").with_engine(engine)
    batch = simulator.start([{"events": TRIP}]).advance(0.053)
    before, untouched = batch.voltage, batch.branch()
    batch.shed([0.5 * (load == "8") for load in batch.loads]).add_events([{"at": 0.1, "close": "line 7-8"}])
    assert (batch.voltage > before).all() and batch.load_lost >= 50
    later = [{"at": 0.133, "shed": "load 8", "share": 0.5}, {"at": 0.18, "close": "line 7-8"}]
    known = simulator.run([{"events": TRIP + later}, {"events": TRIP}], jobs=1)
    for row, steered in enumerate((batch, untouched)):
        np.testing.assert_array_equal(steered.advance().dataset().voltage[0], known.voltage[row])


def test_a_long_sequence_is_taken_in_parts_with_the_same_result(simulator, monkeypatch):
    sheds = [{"at": 0.1 + 0.02 * step, "shed": "load 5", "share": 0.01} for step in range(50)]
    table = [{"events": TRIP + sheds, "motor_share": 0.0}, {"events": TRIP}]
    in_parts = simulator.run(table)
    monkeypatch.setattr("stvs_sim.simulator.batch.EVENTS_AT_A_TIME", 99)
    xr.testing.assert_identical(simulator.run(table), in_parts)
    assert in_parts.load_lost[0] == pytest.approx(62.5)


def test_what_a_row_leaves_out_is_mid_range_and_what_it_gives_takes_effect(simulator):
    runs = simulator.run(
        [{}, {"events": TRIP, "load_level": 0.9, "outages": "line 4-5", "fault_duration": 0.05}]
    )
    np.testing.assert_allclose(runs.load_level, [[1.0] * 3, [0.9] * 3])
    assert abs(runs.voltage[0] - runs.prefault_voltage[0]).max() < 0.6e-4
    assert runs.fault_duration[1] == 0.05 and runs.fault_bus.values.tolist() == [-1, 7]
    assert runs.in_service.sum("branch").values.tolist() == [9, 8]
    np.testing.assert_allclose(runs.prefault_p.sel(bus=5), [-125, -112.5], rtol=1e-5)


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_a_drawn_device_value_acts_as_that_number_would(simulator_for, engine):
    ranged = simulator_for("ieee9", "sweep.duration=0.2", *RANGES).with_engine(engine)
    fixed = simulator_for(
        "ieee9", "sweep.duration=0.2", "load.motors.fan.inertia=0.2", "load.motors.pump.rr=0.03"
    )
    drawn = {"load.motors.fan.inertia": 0.2, "load.motors.pump.rr": 0.03}
    ours = ranged.run([{"events": TRIP} | drawn, {"events": TRIP}], jobs=1)
    expected = fixed.with_engine(engine).run([{"events": TRIP}]).voltage[0]
    assert abs(ours.voltage[0] - expected).max() < 3e-4 and abs(ours.voltage[1] - expected).max() > 3e-3
    np.testing.assert_allclose(ours.device_value.sel(parameter="load.motors.fan.inertia"), [0.2, 0.55])


def test_device_values_fill_their_ranges_and_other_ranges_need_no_new_kernel(simulator_for):
    ranged = simulator_for("ieee9", "sweep.duration=0.2", *RANGES)
    drawn = ranged.sample(500)[["load.motors.fan.inertia", "load.motors.pump.rr", "motor_share"]]
    np.testing.assert_allclose(drawn.iloc[:, 0].quantile([0, 0.5, 1]), [0.2, 0.55, 0.9], atol=0.04)
    assert abs(drawn.corr() - np.eye(3)).max(axis=None) < 0.15
    other = simulator_for("ieee9", "load.motors.fan.inertia=[0.3,0.6]", RANGES[1])
    assert [each.source for each in other.programs] == [each.source for each in ranged.programs]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"motor_shar": 0.1}, "unknown column 'motor_shar'. Did you mean 'motor_share'"),
        ({"motor_share": 1.5}, "row 0: motor_share is 1.5, .* from 0 to 1"),
        ({"load_level[5]": "high"}, r"load_level\[5\] is high"),
        ({"outages": "line 4-5; line 5-7"}, "row 0: outages: .* splits"),
        ({"events": [{"at": 0, "open": "generator 3"}], "outages": "generator 3"}, "already disconnected"),
        ({"events": "line 7-8"}, "events must be a list"),
        ({"events": TRIP[:1], "contingency": "mine"}, "row 0: contingency 'mine': .* never cleared"),
        ({"events": TRIP, "outages": ["line 7-8"]}, "fault at 0 s: line 7-8 is open"),
    ],
)
def test_a_wrong_row_is_named(simulator, row, message):
    with pytest.raises(StvsError, match=message):
        simulator.run([row])


def test_a_batch_refuses_the_past_and_the_impossible_and_is_none_the_worse(simulator):
    batch = simulator.start([{"events": TRIP}]).advance(0.2)
    for act, message in (
        (lambda: batch.advance(0.1), "is at 0.2 s"),
        (lambda: batch.add_events([{"at": 0.1, "open": "load 5"}]), "takes no event at 0.1 s"),
        (lambda: batch.add_events([{"at": 0.3, "open": "line 8-7"}]), "line 7-8 is already open"),
        (lambda: batch.shed([2, 0, 0]), "shares from 0 to 1"),
        (lambda: batch.branch([1]), "positions among the batch's 1 scenarios"),
    ):
        with pytest.raises(StvsError, match=message):
            act()
    xr.testing.assert_identical(batch.advance().dataset(), simulator.run([{"events": TRIP}]))


def test_the_reference_engine_needs_no_compiler():
    program = """
import sys, stvs_sim
runs = stvs_sim.simulate(stvs_sim.load_case("ieee9", ["sweep.duration=0.02"]), n=1, engine="andes")
assert runs.status == 0 and "stvs_sim.codegen.compiler" not in sys.modules
assert "stvs_sim.engines.compiled" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
