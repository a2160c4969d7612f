"""Exciters and their limiters against diagrams that are integrated apart, and against PSS/E."""

from dataclasses import replace
from functools import partial

import andes
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import stvs_sim
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.devices.registry import dyr_models
from tests.devices import bench, references
from tests.devices.exciter_diagrams import DIAGRAMS, Plant, esst4b
from tests.devices.sample_plants import rig, rigs


def diagram_run(sample, seconds, **other_diagrams):
    diagrams = DIAGRAMS | other_diagrams
    parts = [(diagrams[name], list(map(float, values))) for name, *values in sample.records[1:]]
    power = complex(bench.network(sample)[1]) * 100 / sample.rating
    return Plant(sample.voltage, power, *(each for part in parts for each in part)).run(
        sample.duration, seconds
    )


def drawn(model):
    return [sample for sample in rigs(model) if all(name in DIAGRAMS for name, *_ in sample.records[1:])]


@pytest.fixture(scope="module")
def runs():
    return bench.simulate([sample for model in DIAGRAMS for sample in drawn(model)], 3.5)


@pytest.mark.parametrize("model", DIAGRAMS)
def test_a_model_follows_its_diagram(model, runs):
    assert drawn(model)
    for sample in drawn(model):
        theirs = diagram_run(sample, 3)
        error = (runs[sample].loc[theirs.index, theirs.columns] - theirs).abs()
        assert error["1"].max(skipna=False) < 3e-4
        assert error.field_voltage.mean() < 0.002


@pytest.mark.parametrize("name", ["ESST4B_typical", "ESST4B_high_gain", "ESST4B_inner_loop"])
def test_openipsl_differs_from_our_esst4b_only_by_winding_up(name, samples):
    folder = references.FOLDER / name
    record = (folder / "grid.dyr").read_text().split("'ESST4B' 1")[1].split("/")[0]
    sample = rig({"plant": f"ESST4B {record}", "duration": 0.12})
    theirs = pd.read_csv(folder / "reference.csv", index_col="time")["1"]
    wound = diagram_run(sample, 5, ESST4B=partial(esst4b, windup=True))["1"].iloc[1:]
    assert (wound - theirs[wound.index]).abs().max(skipna=False) < 1e-4


def test_the_field_current_limit_of_ac8b_cuts_its_overshoot():
    machine = "GENROU 8 0.03 0.4 0.05 4 0 1.8 1.7 0.3 0.55 0.25 0.2 0.1 0.4"
    exciter = "AC8B 0.02 80 5 10 0.1 35 0 1 0.01 35 0 0.55 1.1 1 1.2 {} 0 6.5 0.3 9 3"
    sag = partial(bench.Rig, power=0.6, voltage=1.02, line12=0.15j, line23=1e-5j, source=0.004, load=30)
    limited, free = (sag(f"{machine} / {exciter.format(top)}", fault=0.01, duration=2) for top in (6, 99))
    found = bench.simulate([limited, free], 7)
    assert (found[limited]["1"].max(), found[free]["1"].max()) == approx((1.072, 1.132), abs=0.004)


def test_maxex2_waits_for_its_relay_and_then_holds_the_field_current_at_its_setting():
    # A distant fault that lasts: the field rises past EFD3, so the relay takes TIME3.
    exciter = "SEXS 0.2 5 100 0.05 0 5"
    limiter = "MAXEX2 1 2 1 6 1.02 4 1.04 2 1.05 0.1 -0.5"
    free, limited = (
        rig({"plant": plant, "fault": 0.4, "duration": 30}) for plant in (exciter, f"{exciter} / {limiter}")
    )
    found = bench.simulate([free, limited], 29.9)
    current, unlimited = (
        found[each].field_current.rename(lambda time: time + 30) for each in (limited, free)
    )
    assert unlimited.iloc[-1] > 2.5
    assert (current - unlimited).abs().gt(1e-9).idxmax() == approx(2, abs=0.03)
    assert current.iloc[-1] == approx(2 * 1.05, abs=0.005)


def test_a_zero_ke_starts_the_regulator_at_a_tenth_of_its_limit():
    sample = rig("IEEET1 0 50 0.05 2 -2 0 0.3 0.02 0.6 0 1 0.1 3 0.5")
    field = bench.simulate([sample], 0.1)[sample].field_voltage.iloc[0]
    root = np.sqrt(0.1 / 1.5)
    knee = (1 - 3 * root) / (1 - root)
    ke = (0.2 - 1.5 * ((field - knee) / (3 - knee)) ** 2) / field
    trimmed = replace(sample, plant=sample.plant.replace("-2 0 0.3", f"-2 {ke} 0.3"))
    found = bench.simulate([sample, trimmed], 2)
    assert found[sample]["1"].to_numpy() == approx(found[trimmed]["1"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("plant", "need"),
    [
        ("SEXS 0.2 10 100 -0.05 0 5", "TE of 0 or more"),
        ("AC8B 0.02 80 5 10 0 35 0 1 0.01 35 0 0.55 1.1 1 1.2 6 0 6.5 0.3 9 3", "TDR above 0, or KDR = 0"),
        ("IEEET1 0 50 0.05 5 -5 1 0.3 0.02 0.6 0 2 -0.1 3 0.5", "saturation points of 0 or more"),
        ("IEEET1 0 50 0.05 0 0 1 0.3 0.02 0.6 0 0 0 0 0", "VRMAX above 0, or saturation points"),
        ("SCRX 0.2 5 100 0.05 1.6 4 2 0", "CSWITCH to be one of"),
        ("MAXEX1 2 1.5 60 1.2 30 1.1 15 1 0.1 -0.1", "EFD1, EFD2 and EFD3 in rising order"),
    ],
)
def test_impossible_data_are_refused(plant, need):
    with pytest.raises(StvsError, match=need):
        bench.read(rig(plant))


def test_an_andes_record_gives_every_value_of_ours():
    stock = andes.System(default_config=True, no_undill=True, no_output=True).Exciter.models
    for name, theirs in stock.items():
        values = {key: each.default for key, each in theirs.num_params.items()}
        dyr_models()[name].from_andes(values, None)
        assert {each.name for each in dyr_models()[name].layout if each.name[0] != "_"} <= values.keys(), name


def test_the_sign_of_vlow_does_not_matter():
    first, second = (
        bench.read(rig(f"MAXEX1 2 1.1 60 1.2 30 1.5 15 1 0.1 {cut}"))[0]["MAXEX1"] for cut in (0.1, -0.1)
    )
    assert first == second


@pytest.mark.parametrize(
    ("folder", "dynamics", "results", "line", "columns", "allowed"),
    [
        ("linetrip_AC1A", "ThreeBus_ESAC1A", "TEST_ESAC1A", "101-102", {102: 2}, 2e-4),
        ("linetrip_AC1A", "ThreeBus_ESAC1A_SAT", "TEST_ESAC1A_SAT", "101-102", {102: 2}, 2e-4),
        ("linetrip_EXAC1", "TVC_System", "results_PSSe", "1-4 1", {1: 1, 2: 2, 3: 3, 4: 4}, 3e-4),
    ],
)
def test_a_line_trip_matches_psse(samples, folder, dynamics, results, line, columns, allowed):
    files = samples / "reference" / folder
    case = {
        "grid": {"network": str(next(files.glob("*.raw"))), "dynamics": f"{files / dynamics}.dyr"},
        "sweep": {"duration": 18.9, "step": 0.01, "record": []},
        "load": {"level": 1, "motor_share": 0},
        "contingency": [{"name": "trip", "events": [{"at": 0, "open": f"line {line}"}]}],
    }
    run = stvs_sim.simulate(Case.model_validate(case), jobs=1).isel(scenario=0).sel(time=slice(0.005, None))
    theirs = np.loadtxt(files / f"{results}.csv", delimiter=",")
    for bus, column in columns.items():
        expected = np.interp(run.time, theirs[:, 0] - 1, theirs[:, column])
        assert run.voltage.sel(bus=bus).values == approx(expected, abs=allowed)
