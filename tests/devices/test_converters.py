"""What the converter, wind and DER models do that no other simulator's trajectory shows."""

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from stvs_sim.common.errors import StvsError
from tests.devices import bench
from tests.devices.bench import Rig

REGC = "REGCA1 0 0.02 99 0.9 0.4 1.22 2 0.02 0.01 -1.3 0.02 0 999 -999 0.7"
NO_TABLE, CESSATION = "0 0 0 0 0 0 0 0", "0.88 0 0.9 1.2 1.1 1.2 1.12 1.2"
DRIVE_TRAIN = "WTDTA1 5 0.3 0.875 1.88 1.5"
BLADES = "WTARA1 0.007 5 / WTPTA1 25 150 30 3 0.2 0.3 27 -5 99 -99"
STIFF = {"line12": 1e-5j, "line23": 1e-5j, "source": 1e-5, "voltage": 1.0, "load": 0, "fault": 1e9}


def reeca(modes="0 0 0 0 0 0", holds="0 0 0", tables=f"{NO_TABLE} {NO_TABLE}", kqv=2):
    regulators = "0.05 0.6 -0.6 1.2 0.8 0.3 1 1 20 0"
    return f"REECA1 {modes} 0.9 2 0.02 -0.05 0.05 {kqv} 1 -1 0 {holds} {regulators} 0.02 99 -99 1 0 1.2 0.02 {tables}"


def repca(head="0 0 0 1 0 1 0", drop="0 0 0", power="1 0"):
    reactive = f"0.02 1 5 0 0.05 0 {drop} 0.1 -0.1 0 0 0.436 -0.436"
    return f"REPCA1 {head} {reactive} 0.1 0.05 0.25 0 0 9 -9 {power} 0.1 0 0"


def battery(power):
    controls = "0 0 0 0 0 0.9 1.1 0.02 0 0 0 1 -1 0 0.02 1 -1 1.1 0.9 0 1 0 1 0.02 99 -99 1 -1 1.1 0.02"
    return plant(f"REECC1 {controls} {NO_TABLE} {NO_TABLE} 4 0.5 0.6 0.2", power=power, **STIFF)


def der(sags="0.5 0.9", delays="9 0.1", low_frequency=57):
    """It gives no voltage support, and its current limit is out of reach."""
    controls = "0.02 0.02 -99 99 0 0 0.02 0.02 0 0 0 0 99 -99 1 0 99 -99 0.02 0.1 10 9"
    trips = f"{sags} 3 2 {delays} 9 9 0.4 {low_frequency} 70 0.02 9"
    return f"DERA1 1 0 0 1 1 1 {controls} {trips} 0.02 99 0.02 0.3 1 -1"


def torque(flag, gains):
    return f"WTTQA1 {flag} {gains} 0.05 3 1.2 0 0.2 0.58 0.4 0.72 0.6 0.86 0.8 1 220"


def plant(*records, **rig):
    return Rig(" / ".join((REGC, *records)), **{"fault": 0.1} | rig)


SAG = {"fault": 0.5, "duration": 3.0}
SMALL = {
    "rating": 0.2,
    "power": 0.0012,
    "voltage": 1.0,
    "load": 0,
    "duration": 0.5,
}  # it leaves the voltage alone
# A plant controller whose limits leave it no choice steps the power order from 0.6 to 0.5 pu at the start.
STEP_DOWN = repca("0 0 0 1 0 0 1", power="0.5 0.5")
TYPE_3 = {flag: (DRIVE_TRAIN, BLADES, torque(flag, gains)) for flag, gains in ((0, "3 0.6"), (1, "0.5 1"))}
RIGS = {
    "plain": plant(reeca(), duration=0.3),
    **{
        (priority, table): plant(reeca(f"0 0 0 0 0 {priority}", tables=tables), duration=0.3)
        for priority in "01"
        for table, tables in (("q", f"{CESSATION} {NO_TABLE}"), ("p", f"{NO_TABLE} {CESSATION}"))
    },
    "Iqfrz": plant(reeca(holds="0.2 0.5 0")),
    "lingering": plant(reeca(holds="0.2 -0.5 0")),
    "Thld2": plant(reeca(holds="0 0 0.5", tables=f"{NO_TABLE} 0.6 0.25 0.9 1.2 0 0 0 0")),
    "local": plant(reeca("0 0 0 1 0 0"), fault=1.5, duration=3.0),
    "remote": plant(reeca("2 0 0 1 0 0"), fault=1.5, duration=3.0),
    "Qmax": plant(reeca(kqv=0).replace("0.9 2", "0 2"), repca(), **SAG),
    "own Q": plant(reeca(kqv=0), repca("0 0 0 1 0 0 0"), fault=3.0, duration=3.0),
    "branch Q": plant(reeca(kqv=0), repca("0 1 2 1 0 0 0"), fault=3.0, duration=3.0),
    "line drop": plant(reeca(kqv=0), repca("0 1 2 1 1 1 0", "0.002 0.12 0"), fault=3.0, duration=3.0),
    "far end": plant(reeca(kqv=0), repca("2 1 2 1 0 1 0"), fault=3.0, duration=3.0),
    "discharging": battery(1.2),
    "charging": battery(-0.8),
    **{("step", flag): plant(reeca(), STEP_DOWN, *TYPE_3[flag], **STIFF) for flag in TYPE_3},
    **{("dip", flag): plant(reeca(), repca(), *TYPE_3[flag]) for flag in TYPE_3},
    "brief sag": Rig(der(delays="9 0.6"), fault=0.4, **SMALL),
    "long sag": Rig(der(), fault=0.4, **SMALL),
    "deep sag": Rig(der("0.8 0.9", "0.1 9"), fault=0.4, **SMALL),
    "slow": Rig(der("0 0.1", low_frequency=59.8), fault=0.1, power=0.6),
    "not slow": Rig(der("0 0.1"), fault=0.1, power=0.6),
}
INSIDE = {
    "support": {"RenExciter": "Iqinj"},
    "wg": {"RenGovernor": "speed0 + dwg"},
    "pitch": {"RenPitch": "pitch"},
    "torque_integral": {"RenTorque": "torque_x"},
}


@pytest.fixture(scope="module")
def runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bench, "SIGNALS", INSIDE)
        found = bench.simulate(RIGS.values(), 10)
    return {name: found[rig] for name, rig in RIGS.items()}


@pytest.mark.parametrize("priority", "01")
def test_each_table_of_current_limits_acts_at_either_priority(runs, priority):
    assert min(runs["plain"].loc[-0.02, ["P", "Q"]]) > 0.2
    assert runs[priority, "q"].loc[-0.02, "Q"] == approx(0, abs=1e-4)
    assert runs[priority, "p"].loc[-0.02, "P"] == approx(0, abs=1e-4)


def test_the_support_current_is_held_or_goes_on_after_a_dip(runs):
    assert runs["Iqfrz"].loc[0.01:0.49, "support"].to_numpy() == approx(0.2)
    assert abs(runs["lingering"].loc[0.01:0.49, "support"]).max() > 0.1
    for name, end in (("plain", 0.01), ("Iqfrz", 0.51), ("lingering", 0.51)):
        assert not runs[name].loc[end:, "support"].any()


def test_the_limit_on_the_active_current_is_held_after_a_dip(runs):
    current = runs["Thld2"].P / runs["Thld2"]["1"]
    assert current.loc[0.0:0.49].to_numpy() == approx(0.25, abs=0.002)
    assert current.loc[0.7] == approx(0.6 / 1.03, abs=0.005)


@pytest.mark.parametrize(("name", "held", "other"), [("local", "1", "2"), ("remote", "2", "1")])
def test_the_controls_regulate_the_bus_that_they_name(runs, name, held, other):
    change = runs[name].loc[-0.02] - runs[name].iloc[0]
    assert abs(change[held]) < 1e-4 < 0.005 < abs(change[other])


def test_the_plant_controller_limits_its_order_and_not_the_change(runs):
    assert runs["Qmax"].Q.iloc[0] > 0.1
    assert runs["Qmax"].loc[-0.02, "Q"] == approx(0.436, abs=1e-4)


def test_with_no_branch_the_plant_controller_measures_the_unit(runs):
    assert runs["own Q"].Q.to_numpy() == approx(runs["branch Q"].Q.to_numpy(), abs=1e-6)


def test_compensating_a_whole_line_regulates_its_far_end(runs):
    assert np.ptp(runs["far end"].Q) > 0.1
    assert runs["line drop"].Q.to_numpy() == approx(runs["far end"].Q.to_numpy(), abs=1e-5)


@pytest.mark.parametrize(("name", "charge"), [("discharging", 0.5 - 0.2), ("charging", 0.5 - 0.6)])
def test_a_battery_stops_when_it_is_empty_or_full(runs, name, charge):
    assert np.trapezoid(runs[name].P, runs[name].index) == approx(4 * charge, rel=0.005)
    assert runs[name].P.iloc[-1] == approx(0, abs=1e-5)


@pytest.mark.parametrize(("flag", "kpp", "kip"), [(0, 3, 0.6), (1, 0.5, 1)])
def test_a_type_3_turbine_follows_its_block_diagram(runs, flag, kpp, kip):
    """WECC's diagrams, written out in absolute speeds. The turbine is rated at 1.1 times its converter."""

    def curve(power):
        return np.interp(power / 1.1, [0.2, 0.4, 0.6, 0.8], [0.58, 0.72, 0.86, 1])

    ht, hg, start = 5 * 0.875, 5 * 0.125, curve(0.6)
    stiffness = 2 * ht * hg / (ht + hg) * (2 * np.pi * 1.88) ** 2

    def rates(_, states):
        wt, wg, shaft, order, power, filtered, wanted, torque, for_speed, for_power, pitch = states
        damped = shaft + 1.5 * (wt - wg)
        error = (0.5 - filtered) / 1.1 / wg if flag else wg - wanted
        overspeed = wt - wanted + 0.2 * (order - 0.5)
        compensation = np.clip(3 * (order - 0.5) + for_power, -5, 27)
        return [
            ((0.6 - 0.007 * pitch * (pitch - 5)) / wt - damped) / (2 * ht),
            (damped - power / wg - 0.3 * (wg - start)) / (2 * hg),
            stiffness * (wt - wg),
            (1.1 * (kpp * error + torque) * wg - order) / 0.02,
            (order - power) / 0.02,
            (power - filtered) / 0.05,
            (curve(filtered) - wanted) / 3,
            kip * error,
            25 * overspeed,
            30 * (order - 0.5),
            (150 * overspeed + for_speed + compensation - pitch) / 0.3,
        ]

    ours = runs["step", flag].iloc[:500]
    times = 0.01 * np.arange(500)
    first = [start, start, 0.6 / start, 0.6, 0.6, 0.6, start, 0.6 / 1.1 / start, 5, 0, 5]
    exact = solve_ivp(rates, times[[0, -1]], first, t_eval=times, rtol=1e-8, atol=1e-10).y
    assert np.ptp(exact[10]) > 1
    assert ours.wg.to_numpy() == approx(exact[1], abs=1e-5)
    assert ours.P.to_numpy() == approx(exact[4], abs=1e-4)
    assert ours.pitch.to_numpy() == approx(exact[10], abs=1e-3)


@pytest.mark.parametrize("flag", TYPE_3)
def test_the_torque_integral_freezes_in_a_dip_and_the_power_returns(runs, flag):
    run = runs["dip", flag]
    assert np.ptp(run.loc[:-0.01, "torque_integral"]) == 0 < np.ptp(run.torque_integral)
    assert run.P.iloc[-1] == approx(0.6, abs=0.005)


def test_distributed_generation_trips_by_its_curves(runs):
    inside = (runs["long sag"].loc[-0.02, "1"] - 0.5) / (0.9 - 0.5)
    assert 0.2 < inside < 0.8
    for name, during, after in (
        ("brief sag", inside, 1),
        ("long sag", inside, inside + 0.4 * (1 - inside)),
        ("deep sag", 0, 0),
    ):
        assert runs[name].loc[[-0.02, 1.0], "P"].tolist() == approx([0.6 * during, 0.6 * after], abs=0.002)
    assert [runs[name].P.iloc[-1] for name in ("slow", "not slow")] == approx([0, 0.3], abs=1e-4)


@pytest.mark.parametrize(
    ("rig", "need"),
    [
        (plant(reeca(tables=f"0.9 1 0.5 1 0 0 0 0 {NO_TABLE}")), "Vq1 to Vq4 in rising order"),
        (plant(reeca("0 0 2 0 0 0")), "VFLAG to be one of"),
        (plant(reeca(), repca("0 1 3 1 0 1 0")), "the branch that it monitors"),
        (plant(reeca(), "WTDTA1 5 0 1 2 1"), "Htfrac"),
        (Rig(der(low_frequency=60.5)), "fl below and fh above 60 Hz"),
        (Rig("CSVGN1 25 0 0 0 0 0.03 0 1 0 100"), "T3 or T4"),
    ],
)
def test_a_record_that_makes_no_sense_is_refused_with_its_line(rig, need):
    with pytest.raises(StvsError, match=f"line .*{need}"):
        bench.read(rig)
