"""Both engines against the bench, on a grid that joins many rigs by lines too weak to matter.

The test takes a few plants that use every block. `python -m tests.devices.test_engines [MODEL...]` prints the
errors of every sample, which takes some minutes.
"""

import sys
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import stvs_sim
from stvs_sim.case import Case
from stvs_sim.devices.registry import dyr_models
from tests.devices import bench, references
from tests.devices.sample_plants import PINNED, SAMPLES, rig, rigs

SECONDS = 1.0


def sample(*models):
    return rig(" / ".join(" ".join(rigs(model)[0].records[-1]) for model in models))


def write_grid(folder, plants):
    buses, loads, units, lines, records = [], [], [], [], []
    for index, plant in enumerate(plants):
        one, two, three = (10 * index + bus for bus in (1, 2, 3))
        voltage, power, *_ = bench.network(plant)
        infeed = 100 * voltage[2] * np.conj((voltage[2] - voltage[1]) / plant.line23)
        for bus, kind, phasor in zip((one, two, three), (2, 1, 2 if index else 3), voltage, strict=True):
            buses.append(f"{bus},'',230,{kind},1,1,1,{abs(phasor)},{np.angle(phasor, deg=True)}")
        loads.append(f"{two},'1',1,1,1,{100 * plant.load.real},{100 * plant.load.imag}")
        for bus, output, setting, rating, impedance in (
            (one, 100 * power, plant.voltage, plant.rating, plant.stator),
            (three, infeed, 1, 100, 1j * plant.source),
        ):
            machine = f"{rating},{impedance.real},{impedance.imag},0,0,1,1,100,9999,-9999"
            units.append(f"{bus},'1',{output.real},{output.imag},9999,-9999,{setting},0,{machine}")
        ties = [(one, two, plant.line12), (two, three, plant.line23)] + [(3, three, 100j)] * (index > 0)
        lines += [f"{first},{last},'1',{z.real},{z.imag}" for first, last, z in ties]
        records.append(f"{three} 'GENCLS' 1 0 0 /")
        for model, *values in plant.records:
            for at, each in enumerate(dyr_models()[model].layout):
                if each.unit == "bus" and float(values[at]):
                    values[at] = str(10 * index + int(values[at]))
            records.append(f"{one} '{model}' 1 {' '.join(values)} /")
    sections = ["\n".join([*rows, "0 /"]) for rows in (buses, loads, [], units, lines)]
    (folder / "grid.raw").write_text("\n".join(["0, 100, 33, 0, 0, 60 /", "", "", *sections, "Q\n"]))
    (folder / "grid.dyr").write_text("\n".join(records))
    return {"network": str(folder / "grid.raw"), "dynamics": str(folder / "grid.dyr")}


def errors(folder, plants, engine):
    """By plant, the largest difference from the bench in its voltage. The faults all last as long."""
    (duration,) = {plant.duration for plant in plants}
    places = [f"bus {10 * index + 2}" for index in range(len(plants))]
    events = [
        {"at": 0, "fault": place, "resistance": 0, "reactance": plant.fault}
        for place, plant in zip(places, plants, strict=True)
    ]
    case = {
        "grid": write_grid(folder, plants),
        "sweep": {"duration": SECONDS, "step": 0.01},
        "load": {"level": 1, "motor_share": 0},
        "contingency": [
            {"name": "all", "events": events + [{"at": duration, "clear": each} for each in places]}
        ],
    }
    run = stvs_sim.simulate(Case.model_validate(case), n=1, engine=engine, jobs=1).isel(scenario=0)
    assert run.status == 0
    ours = run.voltage.sel(time=slice(references.SETTLED - 1e-6, None))
    times, expected = np.round(ours.time.values.astype(float), 4), bench.simulate(plants, SECONDS + duration)
    return [
        np.abs(ours.sel(bus=10 * index + 1).values - expected[plant].loc[times, "1"].to_numpy()).max()
        for index, plant in enumerate(plants)
    ]


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_an_engine_agrees_with_the_bench(engine, tmp_path):
    plants = [
        sample("GENTPJ1", "AC7B", "GGOV1"),
        sample("GENSAE", "ESST4B", "IEEEVC", "IEEEST", "HYGOVD"),
        rig(
            "SEXS 1 0 30 0 0 3 / TGOV1 0.04 0 0.62 0.57 0 0 0 / IEEEST 2 2 0 0 0 0 0 0 0 0 0 0 2 2 5 0.05 -0.05 0 0"
        ),
        rig(PINNED["REECA1_REPCA1_patched"]["rig"]),
    ]
    assert max(errors(tmp_path, plants, engine)) < 0.001


if __name__ == "__main__":
    named = [(name, each) for name in sys.argv[1:] or SAMPLES for each in rigs(name)]
    for _, group in groupby(named, lambda pair: (dyr_models()[pair[0]].role, pair[1].duration)):
        names, plants = zip(*group, strict=True)
        with tempfile.TemporaryDirectory() as scratch:
            found = [errors(Path(scratch), plants, engine) for engine in ("compiled", "andes")]
        for name, compiled, andes in zip(names, *found, strict=True):
            print(f"{name}: compiled {compiled:.4f} pu, andes {andes:.4f} pu", flush=True)
