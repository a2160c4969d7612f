"""Converters in whole sweeps: a case's PV, wind and STATCOMs, monitored branches, and PSS/E's trajectories."""

from pathlib import Path

import andes
import numpy as np
import pytest
from pytest import approx

from stvs_sim import load_case, simulate
from stvs_sim.common.errors import StvsError

SIGNALS = 'sweep.record=["generator_p", "generator_q"]'


def run(case, *changes, n=1, engine="compiled"):
    runs = simulate(load_case(case, ["sweep.step=0.04", SIGNALS, *changes]), n=n, engine=engine, jobs=1)
    assert not runs.status.any()
    return runs


def sag(*changes, seconds=1.0, reactance=0.2, **options):
    """IEEE 9 without motors, and a fault at bus 8."""
    fault = f"fault={{buses=[8], lines=[], duration={seconds}, reactance={reactance}}}"
    return run("ieee9", "load.motor_share=0", "load.level=1", "sweep.duration=1", fault, *changes, **options)


def pv(*stages):
    trips = ", ".join(f"{{voltage={level}, delay={delay}, share={share}}}" for level, delay, share in stages)
    return f"{{kind='pv', bus=8, mva=10, output=0.5, ride_through=[{trips}]}}"


NEVER = (0.01, 9, 1)


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_each_stage_trips_its_share_after_its_time_beyond_its_voltage(engine):
    plants = {
        pv((0.85, 0.15, 0.3), NEVER): 0.7,
        pv((0.85, 0.15, 0.3), (0.9, 0.1, 0.5)): 0.2,
        pv((0.85, 0.15, 0.7), (0.9, 0.1, 0.7)): 0,
        pv((0.85, 0.3, 1), (0.4, 0.05, 1)): 1,
        pv((1.025, 0.02, 0.4), (1.5, 0, 1)): 0.6,
    }
    runs = sag(f"renewables=[{', '.join(plants)}]", seconds=0.2, engine=engine).isel(scenario=0)
    assert 0.4 < runs.voltage.sel(bus=8, time=-0.1) < 0.85
    left = runs.generator_p.isel(time=-1, generator=slice(3, None)) / 5
    assert left.values == approx(list(plants.values()), abs=0.005)


def test_the_time_beyond_a_voltage_adds_up_over_dips():
    dips = (
        "{at=0, fault='bus 8'}, {at=0.06, clear='bus 8'}, {at=0.5, fault='bus 8'}, {at=0.56, clear='bus 8'}"
    )
    plants = f"renewables=[{pv((0.6, 0.1, 1), NEVER)}, {pv((0.6, 0.14, 1), NEVER)}]"
    power = sag(plants, f"contingency=[{{name='twice', events=[{dips}]}}]").generator_p[0]
    assert power.sel(time=0.4).values[3:] == approx([5, 5], abs=0.1)
    assert power.sel(time=1).values[3:] == approx([0, 5], abs=0.1)


def test_a_standard_stands_for_its_stages():
    plants = ", ".join(f"{{kind='{kind}', bus=8, mva=9, ride_through='prc-029'}}" for kind in ("pv", "wind"))
    solar, wind = (plant.ride_through for plant in load_case("ieee9", [f"renewables=[{plants}]"]).renewables)
    assert [(stages[0].voltage, stages[0].delay) for stages in (solar, wind)] == [(0.25, 0.32), (0.25, 0.16)]


@pytest.fixture(scope="module")
def compensated():
    """Long enough a sag for the voltage to settle, with a STATCOM that is large enough and one that is not."""
    statcoms = "statcom=[{bus=8, mvar=[100, 200], droop=[0.02, 0.05]}, {bus=8, mvar=5, droop=0.001, time_constant=5}]"
    return statcoms, "renewables=[{kind='wind', bus=5, mva=[20, 40], output=0.5}]"


def test_a_statcom_starts_idle_and_follows_its_droop_up_to_its_rated_current(compensated):
    runs = sag(*compensated, reactance=1.5, seconds=3, n=8)
    voltage, before = runs.voltage.sel(bus=8, time=-0.02), runs.prefault_voltage.sel(bus=8)
    mvar, droop, mva = (
        runs.device_value.sel(parameter=key)
        for key in ("statcom.0.mvar", "statcom.0.droop", "renewables.0.mva")
    )
    current = runs.generator_q.sel(time=-0.02) / voltage
    assert runs.prefault_q.sel(bus=8).values == approx(-35)  # the load alone
    assert current.sel(generator="statcom 8").values == approx(
        (mvar * (before - voltage) / droop).values, abs=1
    )
    assert current.sel(generator="statcom 8").min() > 10
    assert current.sel(generator="statcom 8#2").values == approx(5, abs=0.01)
    assert runs.prefault_p.sel(bus=5).values == approx(0.5 * mva.values - 125)
    assert runs.generator_p.sel(generator="wind 5", time=1).values == approx(0.5 * mva.values, rel=0.01)
    assert list(runs.plant) == ["wind 5"]


def test_the_engines_agree_on_a_statcom_and_on_drawn_ratings(compensated):
    ours, theirs = (sag(*compensated, seconds=0.1, engine=engine) for engine in ("compiled", "andes"))
    assert abs(ours.voltage - theirs.voltage).max() < 0.002
    assert abs(ours.generator_q - theirs.generator_q).max() < 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("statcom=[{bus=99, mvar=10}]", "statcom: the grid has no bus 99"),
        ("statcom=[{bus=8, mvar=0}]", "statcom.mvar"),
        ("statcom=[{bus=8, mvar=10, droop=3}]", "statcom.droop"),
        ("renewables=[{kind='pv', bus=8, mva=9, ride_through='PRC024'}]", "Did you mean 'PRC-024'"),
        (f"renewables=[{pv(('[0.9, 1.1]', 1, 1))}]", "below 1 pu, to trip on a sag"),
        (f"renewables=[{pv((90, 1, 1))}]", "ride_through.voltage"),
    ],
)
def test_wrong_values_are_named(change, message):
    with pytest.raises(StvsError, match=message):
        run("ieee9", change)


def write_case(folder, raw, dyr, rest):
    (folder / "grid.dyr").write_text(dyr)
    case = folder / "case.toml"
    case.write_text(f"[grid]\nnetwork='{raw}'\ndynamics='grid.dyr'\n[load]\nlevel=1\nmotor_share=0\n{rest}")
    return case


# Plant k is at bus 10 k + 1, behind a transformer whose tap and shift are at that bus, and a line with charging.
MONITORED = {1: "11 12", 2: "22 21", 3: "32 1", 4: "1 42"}


def test_a_plant_controller_holds_the_flow_at_the_end_of_the_branch_that_it_names(tmp_path):
    def each(record):
        return "".join(record.format(k=k) for k in MONITORED) + "0\n"

    (tmp_path / "grid.raw").write_text(
        "0,100,33,0,0,60\n\n\n1,'A',230,3\n"
        + each("{k}1,'B',20,2\n{k}2,'C',230,1\n")
        + "0\n0\n1,'1',0,0,9999,-9999,1,0,5000,0,0.2\n"
        + each("{k}1,'1',140,0,999,-999,1.07,0,200\n")
        + each("{k}2,1,'1',0.01,0.1,0.3\n")
        + each("{k}1,{k}2,0,'1',1,1,1,0,0,2,'',1\n0,0.05,100\n1.05,0,30\n1,0\n")
        + "Q\n"
    )
    records = (
        "{k}1 'REGCA1' 1 0 0.02 10 0.9 0.4 1.22 1.2 0.2 0.05 -1.3 0.02 0 99 -99 0.7 /\n"
        "{k}1 'REECB1' 1 0 0 0 0 0 -99 99 0.02 0 0 0 1 -1 0 0.05 1 -1 1.2 0.8 0 1 0 1 0.02 99 -99 1 0 1.2 0.02 /\n"
        "{k}1 'REPCA1' 1 0 {ends} '1' 0 0 0 0.02 1 5 0 0.05 0 0 0 0 1 -1 0 0 1 -1 0 0 0 0 0 9 -9 1 0 0.1 0 0 /\n"
    )
    # Measured against the flow, the error has the other sign.
    dyr = "".join(
        records.format(k=k, ends=ends).replace("0.02 1 5", "0.02 -1 -5" if k % 2 == 0 else "0.02 1 5")
        for k, ends in MONITORED.items()
    )
    case = write_case(
        tmp_path, "grid.raw", "1 'GENCLS' 1 0 0 /\n" + dyr, "[fault]\nbuses=[1]\nreactance=0.03\nduration=5"
    )
    runs = run(case, "sweep.duration=0.1", 'sweep.record=["bus_angle"]').isel(scenario=0)

    def flows(magnitude, angle):
        v = dict(zip(runs.bus.values, magnitude.values * np.exp(1j * np.radians(angle.values)), strict=True))
        inner = {k: v[10 * k + 1] / (1.05 * np.exp(1j * np.radians(30))) for k in (1, 2)}
        transformers = ((inner[1], v[12]), (v[22], inner[2]))
        lines = ((v[32], v[1]), (v[1], v[42]))
        currents = [(near, (near - far) / 0.05j) for near, far in transformers]
        currents += [(near, (near - far) / (0.01 + 0.1j) + 0.15j * near) for near, far in lines]
        return [(voltage * np.conj(current)).imag for voltage, current in currents]

    sagged = runs.sel(time=-0.02)
    assert sagged.voltage.sel(bus=1) < 0.9
    before = flows(runs.prefault_voltage, runs.prefault_angle)
    assert flows(sagged.voltage, sagged.bus_angle) == approx(before, abs=0.003)


DERA1 = """101 'GENCLS' 1 0 0 /
102 'DERA1' 1 1 {} 0 1 1 1 0.02 0.02 -99 99 5 0 0.02 0.02 20 0 -0.0006 0.0006 99 -99 1.1 0 0.5 -0.5 0.02 0.1 10 1.2
    0.44 0.49 1.2 1.15 0.16 0.16 0.16 0.16 0.7 57 62 0.16 0.16 0.02 99 0.02 0.8 1 -1 /"""


@pytest.mark.parametrize("flag", [0, 1])
def test_distributed_generation_matches_psse(samples, tmp_path, flag):
    files = samples / "reference" / "linetrip_DERA"
    trip = "[[contingency]]\nname='trip'\nevents=[{at=0, open='line 101-102'}]"
    case = write_case(tmp_path, files / "ThreeBusMulti.raw", DERA1.format(flag), trip)
    ours = run(case, "sweep.duration=2").voltage.sel(bus=102, time=slice(0.005, None))[0]
    time, voltage, _ = np.loadtxt(files / f"dera_freqflag{flag}.csv", delimiter=",").T
    assert ours.values == approx(np.interp(ours.time, time - 2, voltage), abs=0.0003)


@pytest.mark.parametrize("name", ["ieee14_wt3.xlsx", "ieee14_regcp1.xlsx"])
def test_the_converter_plants_of_andes_files_ride_through_a_fault(tmp_path, name):
    case = tmp_path / "case.toml"
    case.write_text(
        f"[grid]\nnetwork='{Path(andes.__file__).parent / 'cases' / 'ieee14' / name}'\nignore=['Toggle']"
    )
    runs = run(case, "load={level=1, motor_share=0}", "fault={buses=[9], duration=0.05, reactance=0.1}")
    for signal, moved, back in (("voltage", 0.2, 0.002), ("generator_p", 5, 0.5)):
        change = abs(runs[signal] - runs[signal].isel(time=0))
        assert change.max() > moved
        assert change.isel(time=-1).max() < back
