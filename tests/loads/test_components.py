"""Each component of the composite load, at voltages that it cannot move, against values worked out apart."""

import math

import numpy as np
import pytest
from pytest import approx

import stvs_sim
from tests.loads.records import Rig, cmld, constants, contingency, sag

TINY = 1e-4  # MW
BARE = {"Xxf": 0, "Xfdr": 0, "FmA": 0, "FmB": 0, "FmC": 0, "FmD": 0, "Fel": 0}
# At 1 pu and 60 Hz: slip, Q, load torque, peak torque, locked torque, locked current and pull-out voltage.
MOTORS = {
    "NA": (0.04866, 0.6101, 0.7313, 3.408, 3.118, 7.01, 0.463),
    "NB": (0.02062, 0.6580, 0.7301, 2.165, 1.453, 5.60, 0.581),
    "RA": (0.04121, 0.5928, 0.7134, 2.889, 2.460, 6.71, 0.497),
    "RB": (0.02066, 0.6486, 0.7205, 2.062, 1.391, 5.48, 0.591),
}
# Stalled at a steady voltage: when tripping starts, and when all have tripped.
THERMAL = {0.5: (11.0, None), 0.6: (6.5, None), 0.7: (4.4, 21.8), 0.8: (3.2, 13.0)}
CROSSING = 0.5232  # pu, of the running and the stalled P
RATIO = math.tan(math.acos(0.98))


def motor(name, inertia):
    """A published motor with a constant torque and no protection, in the place of motor A."""
    own = {key[:-1] + "A": value for key, value in constants(name[0]).items() if key.endswith(name[1])}
    return constants(**own | BARE | {"FmA": 1, "HA": inertia, "EtrqA": 0, "Ftr1A": 0, "Ftr2A": 0})


NO_CONTACTORS = dict.fromkeys(("Vc1off", "Vc2off", "Vc1on", "Vc2on", "Fuvr"), 0)
# Each with its constants, and Q over P. That is its own demand, so it gets no compensation.
LOADS = {
    **{f"heavy {name}": (motor(name, 10), values[1] / 0.75) for name, values in MOTORS.items()},
    **{f"light {name}": (motor(name, 0.5), values[1] / 0.75) for name, values in MOTORS.items()},
    "stalling": (constants(**BARE | NO_CONTACTORS | {"FmD": 1}), RATIO),
    "running": (constants(**BARE | NO_CONTACTORS | {"FmD": 1, "Vstall": 0}), RATIO),
    "contactors": (constants(**BARE | {"FmD": 1, "Vstall": 0, "Tth": 1e6, "UVtr2": 1.1}), RATIO),
    "electronic": (constants(**BARE | {"Fel": 1, "PFel": 0.98}), RATIO),
    "protected": (constants("R", **BARE | {"FmB": 1}), 0.6486 / 0.75),
}
LEVELS = [0.95, 0.8, CROSSING + 0.003, CROSSING - 0.008]
PULL_OUTS = [round(values[-1] + offset, 3) for values in MOTORS.values() for offset in (-0.01, 0.01)]
EVENTS = {
    "standstill": sag((28, 0.001), (1, 1)),
    **{f"stalled at {level}": sag((0.05, 0.1), (24.9, level)) for level in THERMAL},
    **{f"held at {level}": sag((0.01, 0.99), (24.9, level)) for level in LEVELS + PULL_OUTS},
    "stall and recover": sag((0.05, 0.1), (2, 0.9), (1, 1)),
    "too short to stall": sag((0.025, 0.1), (0.02, 0.9), (0.025, 0.1), (1, 1)),
    "contactors": sag((1, 0.45), (1, 0.53), (1, 0.58), (1, 1)),
    "dip": sag((1, 0.6), (1, 0.55), (1, 0.65), (1, 1)),
    "two dips": sag((0.1, 0.45), (0.5, 0.7), (0.5, 0.9), (0.1, 0.55), (1, 1)),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    loads = [f"{number},{TINY},{TINY * ratio}" for number, (_, ratio) in enumerate(LOADS.values())]
    dyr = "".join(cmld(1, con, id=number) for number, (con, _) in enumerate(LOADS.values()))
    tables = "sweep = { duration = 25, step = 0.01, record = ['load_p', 'load_q', 'motor_slip'] }\n"
    tables += "".join(contingency(name, events) for name, events in EVENTS.items())
    found = stvs_sim.simulate(Rig(tmp_path_factory.mktemp("rig")).case(dyr, tables, loads, voltage=1), jobs=1)
    assert not found.status.any()
    found = found.swap_dims(scenario="contingency").assign_coords(load=list(LOADS), motor=list(LOADS))
    return found.assign(p=found.load_p / TINY, q=found.load_q / TINY)


def at(runs, event, load, time):
    """Time counts from the end of the event's first stretch."""
    return runs.sel(contingency=event, load=load, motor=load).sel(time=time, method="nearest")


@pytest.mark.parametrize("name", MOTORS)
def test_a_motor_follows_its_curve_from_standstill_to_its_running_point(runs, name):
    slip, _, load_torque, peak, locked_torque, locked_current, _ = MOTORS[name]
    run = runs.sel(
        contingency="standstill", load=f"heavy {name}", motor=f"heavy {name}", time=slice(0.1, None)
    )
    resistance = constants(name[0])[f"Ra{name[1]}"]
    current = 0.75 * np.hypot(run.p, run.q)
    first = 0.75 * np.hypot(*(at(runs, "dip", f"heavy {name}", -1.05)[part] for part in "pq"))
    torque = 0.75 * run.p - resistance * current**2
    assert at(runs, "standstill", f"heavy {name}", -0.1).motor_slip == 1
    assert at(runs, "dip", f"heavy {name}", -1.05).motor_slip == approx(slip, abs=1e-5)
    assert 0.75 - resistance * first**2 == approx(load_torque, abs=1e-4)
    assert torque.max() == approx(peak, rel=6e-3)  # the flux lags a little as it runs up
    locked = [
        np.polyval(np.polyfit(run.motor_slip[40:200], each[40:200], 2), 1) for each in (torque, current)
    ]
    assert locked == approx([locked_torque, locked_current], rel=2e-3)


@pytest.mark.parametrize("name", MOTORS)
def test_a_motor_pulls_out_below_its_voltage(runs, name):
    levels = (round(MOTORS[name][-1] + offset, 3) for offset in (-0.01, 0.01))
    below, above = (at(runs, f"held at {level}", f"light {name}", 24).motor_slip for level in levels)
    assert below == 1
    assert above < 0.5


@pytest.mark.parametrize("level", THERMAL)
def test_heat_trips_stalled_compressors(runs, level):
    power = runs.p.sel(contingency=f"stalled at {level}", load="stalling", time=slice(0.1, None))
    left, (first, last) = power / (5 * level**2), THERMAL[level]
    assert float(left[0]) == approx(1, abs=1e-3)
    assert float(left.time[left < 0.9995][0]) == approx(first, abs=0.08)
    assert float(left.time[left < 1e-4][0]) == approx(last, abs=0.08) if last else left[-1] > 0.3


@pytest.mark.parametrize("level", LEVELS)
def test_running_compressors_follow_their_curves_down_to_the_stalled_impedance(runs, level):
    run, gap = at(runs, f"held at {level}", "running", 0.5), abs(level - 0.86)
    knee = RATIO - 6 * 0.14**2
    expected = (1, knee + 6 * gap**2) if level > 0.86 else (1 + 12 * gap**3.2, knee + 11 * gap**2.5)
    assert (run.p, run.q) == approx((5 * level**2,) * 2 if level < CROSSING else expected, abs=1e-3)


def test_a_share_of_the_stalled_compressors_restarts_once_the_voltage_is_back(runs):
    waiting, restarted = (at(runs, "stall and recover", "stalling", time).p for time in (2.28, 2.35))
    assert (waiting, restarted) == approx((5, 0.8 * 5 + 0.2), rel=0.06)  # heat has begun to trip them
    assert waiting / restarted == approx(5 / 4.2, rel=0.03)
    assert at(runs, "too short to stall", "stalling", 1).p == approx(1, abs=1e-3)


def test_contactors_open_and_close_with_hysteresis_and_the_relay_trips_for_good(runs):
    times = (-0.1, 0.9, 1.9, 2.9)
    closed = [at(runs, "contactors", "contactors", time).p for time in times]
    all_running = [5 * 0.45**2, 1 + 12 * 0.33**3.2, 1 + 12 * 0.28**3.2, 1]
    assert np.divide(closed, all_running) == approx(0.9 * np.array([0.5, 0.5, 0.8, 1]), abs=3e-3)


def test_electronics_drop_out_and_partly_come_back(runs):
    powers = [at(runs, "dip", "electronic", time) for time in (-0.1, 0.9, 1.9, 2.9)]
    assert [float(each.p) for each in powers] == approx(
        [0.5, 0.25, 0.25 + 0.8 * 0.5, 0.25 + 0.8 * 0.75], abs=5e-3
    )
    assert powers[0].q == approx(RATIO * 0.5, abs=2e-3)


def test_a_motors_stages_trip_and_reconnect_again_and_again(runs):
    """Below 0.5 pu 30% goes until 0.65 pu, and below 0.6 pu 20% goes until 0.75 pu."""
    whole = at(runs, "two dips", "protected", 5).p
    assert whole == approx(1, abs=1e-3)
    assert at(runs, "two dips", "protected", 0.95).p == approx(1, abs=0.03)
    before, after = (at(runs, "two dips", "protected", time).p for time in (1.14, 1.17))
    assert before < 0.9 * after
    assert at(runs, "held at 0.8", "protected", 20).p == approx(1, abs=0.05)
    lost = runs.load_lost.sel(contingency="two dips") / TINY
    assert lost > 0  # the other loads' relays do not reconnect
