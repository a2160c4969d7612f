"""Physics checked without ANDES's solver, since both engines share their equations."""

import numpy as np
import pandapower
import pandapower.networks
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import spearmanr

from stvs_sim.case.load import DEFAULT_MOTORS
from stvs_sim.dataset import Status
from stvs_sim.engines.compiled import engine as compiled
from stvs_sim.grid.network import Faults

NO_FAULT = "fault.reactance=1e9"


def dense(network, values):
    matrix = np.diag(values[: network.size])
    for (a, b), entries in zip(network.ends, network.entries, strict=True):
        matrix[a, b], matrix[b, a] = values[entries[1:3]]
    return matrix


@pytest.mark.parametrize("outage", ["", "line 16-17", "generator 38"])
def test_power_flow_matches_pandapower(simulator_for, outage):
    simulator = simulator_for("ne39", f"grid.outages={[outage] if outage else []}")
    grid, scenarios = simulator.model.study.grid, simulator.sampler.draw(0, 3)
    points = simulator.dispatcher.solve(scenarios)
    buses = np.array(list(simulator.model.network.position)) - 1
    for row in range(3):
        net = pandapower.networks.case39()
        levels = {
            load["bus"] - 1: level for load, level in zip(grid["PQ"], scenarios.load_level[row], strict=True)
        }
        net.load["scaling"] = net.load.bus.map(levels)
        net.line["in_service"] = ~(
            (net.line.from_bus == 15) & (net.line.to_bus == 16) & (outage == "line 16-17")
        )
        net.gen["in_service"] = (net.gen.bus != 37) | (outage != "generator 38")
        for unit, power in zip(grid.generators, points.power[row] * 100, strict=False):
            if unit["name"] in simulator.model.study.plant_names:
                pandapower.create_sgen(net, unit["bus"] - 1, power.real)
            net.gen.loc[net.gen.bus == unit["bus"] - 1, "p_mw"] = power.real
        pandapower.runpp(net, numba=False, tolerance_mva=1e-8, enforce_q_lims=True)
        np.testing.assert_allclose(points.magnitude[row], net.res_bus.vm_pu[buses], atol=1e-6)
        angles = np.radians(net.res_bus.va_degree[buses].to_numpy())
        np.testing.assert_allclose(points.angle[row] - points.angle[row, 0], angles - angles[0], atol=1e-6)
        slack = net.res_ext_grid.iloc[0]
        assert points.power[row, 0] * 100 == pytest.approx(slack.p_mw + 1j * slack.q_mvar, abs=1e-3)


def test_generators_share_the_change_in_demand_within_their_limits(simulator_for):
    simulator = simulator_for("ne39")
    dispatcher = simulator.dispatcher
    output = dispatcher.solve(simulator.sampler.draw(0, 500)).power.real[:, :10]
    assert (output >= dispatcher.lowest - 1e-3).all() and (output <= dispatcher.highest + 1e-3).all()
    assert spearmanr(output).statistic.min() > 0.99


@given(line=st.integers(0, 8), location=st.floats(0.01, 0.99), resistance=st.floats(0, 1))
def test_a_line_fault_equals_a_grounded_extra_bus(simulator_for, line, location, resistance):
    network, fault = simulator_for("ieee9").model.network, resistance + 1e-4j
    values = network.intact[None].copy()
    network.apply_faults(values, Faults._make(np.array([each]) for each in (0, line, 0, location, fault)))
    split = np.pad(dense(network, network.intact), (0, 1))
    (a, b), whole = network.ends[line], network.impedance[line]
    for ends, admittance in (
        ([a, b], -1 / whole),
        ([a, 9], 1 / (location * whole)),
        ([9, b], 1 / ((1 - location) * whole)),
    ):
        split[np.ix_(ends, ends)] += admittance * np.array([[1, -1], [-1, 1]])
    split[9, 9] += 1 / fault
    reduced = split[:9, :9] - np.outer(split[:9, 9], split[9, :9]) / split[9, 9]
    np.testing.assert_allclose(dense(network, values[0]), reduced, rtol=1e-7, atol=1e-7)


def circuit(motor, slip):
    """A motor's admittance, and its torque at 1 pu, from the textbook equivalent circuit."""
    rotor = motor.rr / slip + 1j * motor.xr
    behind_stator = 1 / (1 / rotor + 1 / (1j * motor.xm))
    admittance = 1 / (motor.rs + 1j * motor.xs + behind_stator)
    return admittance, abs(admittance * behind_stator / rotor) ** 2 * motor.rr / slip


def test_motors_follow_their_equivalent_circuit_from_running_to_standstill(simulator_for, run):
    trips = [f"load.motors.{kind}.trips=[]" for kind in DEFAULT_MOTORS]
    record = 'sweep.record=["motor_slip", "rotor_speed", "bus_angle"]'
    simulator = simulator_for(
        "ieee9", *trips, record, "sweep.duration=40", "load.motor_share=0.5", "fault.buses=[5]"
    )
    runs = run(simulator, 1).isel(scenario=0)
    first, last = runs.isel(time=0), runs.isel(time=-1)
    assert runs.motor_slip.max() == 1  # it stalls, and does not turn backwards
    for name in runs.motor.values:
        kind, bus = DEFAULT_MOTORS[name.split()[0]], int(name.split()[1])
        before, after = (float(moment.voltage.sel(bus=bus)) for moment in (first, last))
        running = brentq(lambda s: circuit(kind, s)[0].real * before**2 - kind.load_factor, 1e-4, 0.05)  # noqa: B023
        assert float(first.motor_slip.sel(motor=name)) == pytest.approx(running, rel=1e-3)

        load_torque = circuit(kind, running)[1] * before**2
        slip, frequency = float(last.motor_slip.sel(motor=name)), float(last.rotor_speed.mean())
        torque = circuit(kind, slip + frequency - 1)[1] * after**2
        demanded = load_torque * ((1 - slip) / (1 - running)) ** kind.torque_exponent
        assert torque < demanded if slip == 1 else torque == pytest.approx(demanded, rel=0.01)


@pytest.mark.parametrize("name", ["ieee9", "ne39", "ieee9_air_conditioners"])
def test_nothing_drifts_without_a_fault(simulator_for, run, name):
    runs = run(simulator_for(name, NO_FAULT, "sweep.duration=10"), 32)
    assert (runs.status == Status.VALID).all()
    assert abs(runs.voltage - runs.prefault_voltage).max() < 0.6e-4  # half of the stored resolution


def test_the_error_falls_with_the_square_of_the_step(simulator_for, run, monkeypatch):
    monkeypatch.setattr(compiled, "NETWORK_ERROR", 1e-9)
    monkeypatch.setattr(compiled, "STEP_RANGE", 1)
    # A mild fault, in which no limiter or relay breaks the smoothness.
    simulator = simulator_for(
        "ieee9",
        'sweep.record=["bus_angle"]',
        "fault.reactance=0.7",
        "sweep.duration=2",
        "load.motor_share=0.4",
    )
    exact, *angles = (
        run(simulator.with_engine("compiled", step), 8).bus_angle for step in (2e-4, 0.01, 0.005, 0.0025)
    )
    errors = np.array([float(abs(angle - exact).mean()) for angle in angles])
    np.testing.assert_allclose(np.log2(errors[:-1] / errors[1:]), 2, atol=0.25)


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_no_bus_sticks_at_zero_after_a_bolted_fault(simulator_for, run, engine):
    simulator = simulator_for("ne39", "load.motor_share=0", "fault.buses=[19]", "sweep.duration=0.05")
    voltage = run(simulator.with_engine(engine), 1).voltage.sel(bus=19)
    assert voltage.sel(time=-0.05) < 0.02
    assert voltage.sel(time=slice(0, None)).min() > 0.7


@pytest.mark.parametrize("name", ["ieee9", "ne39"])
def test_a_sweep_is_valid_and_no_voltage_is_falsely_zero(simulator_for, run, name):
    runs = run(simulator_for(name), 400)
    assert (runs.status == Status.VALID).mean() >= 0.995
    assert runs.voltage.sel(time=slice(0, 0.1)).min() > 0.2


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_converters_ride_through_a_long_fault_at_their_bus_within_their_limit(simulator_for, run, engine):
    overrides = (
        "fault.buses=[8]",
        "fault.duration=0.3",
        "sweep.duration=0.1",
        'sweep.record=["converter_current"]',
    )
    runs = run(simulator_for("ieee9", *overrides).with_engine(engine), 1)
    assert runs.status.item() == Status.VALID
    assert runs.converter_current.max() < 1.12
    assert runs.converter_current.sel(time=-0.02).min() > 1.05  # full reactive support


def test_a_run_that_loses_synchronism_ends_but_not_before_half_a_second(simulator_for, run):
    runs = run(simulator_for("ne39", "fault.duration=0.4"), 16)
    lost = runs.voltage[runs.lost_synchronism.values]
    assert len(lost) > 8
    assert lost.sel(time=slice(None, 0.5)).notnull().all()
    assert lost.isel(time=-1).isnull().all()


def test_air_conditioners_hold_the_voltage_down_until_heat_trips_them(simulator_for, run):
    overrides = ("fault.buses=[5]", "load.motor_share=0.6", "load.level=1")
    voltage = run(simulator_for("ieee9_air_conditioners", *overrides), 1).voltage.sel(bus=5).squeeze()
    unprotected = simulator_for(
        "ieee9_air_conditioners", *overrides, "load.air_conditioner.thermal_constant=1e6"
    )
    assert voltage.sel(time=slice(0.5, 3)).max() < 0.9
    assert voltage.sel(time=30) > 0.97 > run(unprotected, 1).voltage.sel(bus=5, time=30) + 0.03


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("ieee9", ()),
        ("ne39", ()),
        ("ieee9_operations", ("grid.random_outages=1", "fault.trip_line=true", "fault.resistance=[0, 0.02]")),
    ],
)
def test_the_engines_agree(simulator_for, run, name, overrides):
    simulator = simulator_for(name, "sweep.duration=0.35", *overrides)
    ours, theirs = run(simulator, 3), run(simulator.with_engine("andes"), 3)
    assert ours.status.values.tolist() == theirs.status.values.tolist() == [0, 0, 0]
    np.testing.assert_allclose(ours.voltage, theirs.voltage, atol=0.005)


def test_the_engines_agree_through_a_second_voltage_dip(simulator_for, run):
    # Here the voltage at bus 6 crosses the ride-through threshold again just after clearing.
    simulator = simulator_for("ne39", "sweep.seed=7", "sweep.duration=0.15")
    ours, theirs = (run(each, 1, first=299).voltage for each in (simulator, simulator.with_engine("andes")))
    np.testing.assert_allclose(ours, theirs, atol=0.005)
