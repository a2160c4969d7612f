"""The loads that stand directly on a bus, and the relay that sheds them."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import brentq

import stvs_sim
from tests.devices import references
from tests.loads.records import acmt, constants, contingency, sag

TINY = 1e-4  # MW, which moves no voltage
POWERS = "sweep = { duration = 3, step = 0.005, record = ['load_p', 'load_q'] }\n"
MOTOR_CASES = ["CIM5_single_recovers", "CIM5_single_stalls", "CIM5_double_recovers", "CIM5_double_stalls"]


def powers(case):
    runs = stvs_sim.simulate(case, jobs=1)
    assert not runs.status.any()
    return ((runs.load_p + 1j * runs.load_q) / TINY).squeeze()


@pytest.mark.parametrize("folder", [*MOTOR_CASES, "CIM6_double_recovers"])
def test_a_motor_matches_openipsl(samples, folder):
    assert references.errors(folder)["voltage"] < 0.003


@pytest.mark.parametrize(("name", "weights"), [("constantcurrent", [0, 1, 0]), ("constantpower", [0, 0, 1])])
def test_a_static_load_matches_psse(samples, tmp_path, name, weights):
    files = samples / "reference" / "linetrip_LOAD"
    (tmp_path / "case.toml").write_text(
        f"grid = {{ network = '{files}/ThreeBusMulti.raw', dynamics = '{files}/ThreeBus_GENROU.dyr' }}\n"
        f"load = {{ level = 1, motor_share = 0, static = {{ active = {weights}, reactive = {weights} }} }}\n"
        "sweep.duration = 9\n" + contingency("trip", ["{ at = 0, open = 'line 101-102' }"])
    )
    ours = (
        stvs_sim.simulate(stvs_sim.load_case(tmp_path / "case.toml"), jobs=1)
        .voltage[0]
        .sel(time=slice(0, None))
    )
    time, *theirs = np.loadtxt(files / f"{name}.csv", delimiter=",", usecols=(0, 1, 3))[201:].T
    for bus, voltage in zip((102, 103), theirs, strict=True):
        assert abs(ours.sel(bus=bus) - np.interp(ours.time, time - 1, voltage)).max() < 0.001


def test_ieel_follows_its_exponents_and_the_frequency_and_a_zip_load_its_shares(rig):
    dyr = "1 'IEELBL' 1 0.2 0.3 0.5 0.4 0.6 0 1.5 -2 0.8 1.7 2.4 3 1 0 /"
    tables = "load.static = { active = [1, 1, 2], reactive = [0, 1, 0] }\nload.composite = {}\n"
    tables += "sweep = { duration = 3, record = ['load_p', 'load_q', 'rotor_speed'] }\n"
    tables += contingency("sag", sag((1, 0.8), (1, 0.4), (1, 1)))
    case = rig.case(dyr, tables, [f"1,{TINY},{TINY}", f"2,{TINY},{TINY}"], source="3 'GENCLS' 1 5 10 /")
    run = stvs_sim.simulate(case, jobs=1).isel(scenario=0).sel(bus=1)
    start, sagged, low = (run.sel(time=time) for time in (-1.05, -0.1, 0.9))
    v0, v, deviation = float(start.voltage), float(sagged.voltage), float(sagged.rotor_speed[0]) - 1
    assert deviation < -0.005

    def ieel(v):
        return np.array([0.2 * v**0.8 + 0.3 * v**1.7 + 0.5 * v**2.4, 0.4 * v**3 + 0.6 * v])

    drawn = np.array([sagged.load_p, sagged.load_q]).T / TINY
    assert drawn[0] == approx(ieel(v) / ieel(v0) * (1 + np.array([1.5, -2]) * deviation), abs=2e-3)
    assert drawn[1] == approx([((v / v0) ** 2 + v / v0 + 2) / 4, v / v0], abs=3e-4)
    v = float(low.voltage)  # constant current and power have become impedances
    assert low.load_p[1] / TINY == approx(
        ((v / v0) ** 2 + v**2 / 0.5 / v0 + 2 * (v / 0.7) ** 2) / 4, abs=3e-4
    )


def test_a_saturated_motor_follows_its_circuit_and_its_relay_trips_it(rig):
    dyr = f"1 'CIM5BL' 1 1 0.03 0.1 3 0.02 0.2 0.15 0.12 1 0.06 1.2 0.6 {TINY / 0.8} 0 0.5 0.7 12 6 0 0 /"
    tables = POWERS + contingency("sag", sag((2, 0.8), (0.21, 0.5), (1, 1)))
    drawn = powers(rig.case(dyr, tables, [f"1,{TINY},0"], voltage=1.2))
    knee = (1.2 * 0.06**0.5 - 0.72**0.5) / (0.06**0.5 - 0.72**0.5)

    def circuit(voltage, slip):
        """Its power and torque. Saturation adds to the magnetising current, by the subtransient voltage."""
        subtransient = 0.1 + 1 / (1 / 3 + 1 / 0.2 + 1 / 0.12)
        rotor = 1 / (1 / 3j + 1 / (0.02 / slip + 0.2j) + 1 / (0.15 / slip + 0.12j)) + 1j * (
            0.1 - subtransient
        )
        level = voltage
        for _ in range(50):
            saturation = 0.06 * (max(level - knee, 0) / (1 - knee)) ** 2 / level
            behind = 1 / (1 / rotor + saturation / (1j * (3.1 - subtransient)))
            current = voltage / (0.03 + 1j * subtransient + behind)
            level = abs(behind * current)
        return voltage * current.conjugate(), behind.real * abs(current) ** 2

    first, torque = circuit(1.2, brentq(lambda slip: circuit(1.2, slip)[0].real - 0.8, 1e-4, 0.05))
    then, _ = circuit(0.96, brentq(lambda slip: circuit(0.96, slip)[1] - torque, 1e-4, 0.05))
    capacitors = first.imag / 1.2**2
    assert complex(drawn.sel(time=-0.1)) == approx((then - 1j * capacitors * 0.96**2) / 0.8, abs=1e-3)
    # The relay picks up after 12 cycles, and the breaker opens 6 later although the voltage is back.
    assert drawn.sel(time=0.29).real > 0.5
    assert complex(drawn.sel(time=0.32)) == approx(-1j * capacitors * 1.2**2 / 0.8, abs=1e-3)


def test_relays_shed_every_part_of_a_load_in_stages(rig):
    dyr = acmt(1, constants(Fuvr=0)) + "1 'LVSHBL' 1 0 0.9 1 0.1 0.85 0.5 0.2 0.7 0.1 0.3 0.1 /"
    tables = POWERS + contingency("sag", sag((0.45, 0.8), (0.1, 1), (1.5, 0.8), (1, 1)))
    tables += "[[uvls]]\nload = '1#2'\nbus = 2\nstages = [{ voltage = 0.9, delay = 0.5, share = 0.4 }]"
    drawn = powers(rig.case(dyr, tables, [f"{id},{TINY},{TINY / 2}" for id in "123"], voltage=1))
    sagged = drawn.sel(time=[0.68, 0.73, 1.18, 1.23], load="1").real
    assert (sagged / sagged[0]).values == approx([1, 0.8, 0.8, 0.7], abs=1e-3)
    assert drawn.sel(time=3).values == approx(np.array([0.7, 0.6, 1]) * (1 + 0.5j), abs=1e-3)


def test_the_weights_of_motor_kinds_may_be_ranges():
    overrides = ["load.motors.fan.share=[0,3]", "load.motor_share=0.5", "load.level=1", "sweep.duration=0.1"]
    simulator = stvs_sim.Simulator(stvs_sim.load_case("ieee9", overrides))
    scenarios = simulator.sampler.draw(0, 8)
    power, names = simulator.dispatcher.solve(scenarios).power.real, simulator.model.study.unit_names
    weight = scenarios.values["load.motors.fan.share"]
    assert power[:, names.index("fan 5")] == approx(1.25 * 0.5 * weight / (weight + 0.7))
