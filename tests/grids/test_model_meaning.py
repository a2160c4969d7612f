"""DYR models behave as PSS/E means them, where ANDES's own equations or per-unit bases would not."""

from importlib import import_module

import numpy as np
import pytest

import stvs_sim
from stvs_sim.case import Case

GENROU = "'GENROU' 1 8 0.03 0.4 0.05 4 0 1.8 1.7 0.3 0.55 0.25 0.2 0.1 0.4"
DC = "1 0.05 40 0.04 0 0 5 -5 {KE} 0.5 0.06 1 0 2.3 0.1 3.1 0.33"
REGCA1 = "'REGCA1' 1 1 0.02 2 0.9 0.4 1.22 1.03 0.8 0.4 -1.3 0.02 0.7 99 -99 0.7"
REECB1 = """'REECB1' 1 0 0 {} 0 0.85 1.2 0.02 -0.05 0.05 2 0.3 -0.3 0
    0.02 0.6 -0.6 1.2 0.8 0.3 1 1 20 0.02 9 -9 1 0 1.2 0.02"""
REPCA1 = """'REPCA1' 1 0 0 0 '0' 0 1 0 0.02 2 5 0 0.05 0 0 0 0 0.1 -0.1 0 0 0.3 -0.3
    1 0.05 0.25 0 0 9 -9 1 0 0.1 0 0"""


def voltages(files, plants, base=100):
    """(time, plant): each plant of 200 MVA has its own line to one strong bus, which is faulted."""
    buses = range(2, 2 + len(plants))
    per_unit = base / 100
    raw = files.raw(
        base=base,
        bus="1,'',230,3\n" + "\n".join(f"{bus},'',230,2" for bus in buses),
        load="1,'1',1,1,1,3000",
        generator="1,'1',0,0,0,0,1,0,5000,0,0.2\n"
        + "\n".join(f"{bus},'1',140,0,999,-999,1.02,0,200" for bus in buses),
        branch="\n".join(f"1,{bus},'1',0,{0.1 * per_unit}" for bus in buses),
    )
    dyr = "1 'GENCLS' 1 0 0 /\n"
    dyr += "".join(
        f"{bus} {record} /\n" for bus, plant in zip(buses, plants, strict=True) for record in plant
    )
    case = {
        "grid": files.spec(raw, dyr),
        "sweep": {"duration": 3, "step": 0.005},
        "load": {"level": 1, "motor_share": 0},
        "fault": {"buses": [1], "reactance": 0.002 * per_unit, "duration": 0.15},
    }
    run = stvs_sim.simulate(Case.model_validate(case), n=1).isel(scenario=0)
    assert run.status == 0
    assert not run.lost_synchronism
    return run.voltage.sel(bus=list(buses)).values


def test_the_system_base_changes_nothing(files, monkeypatch):
    plants = [
        (
            GENROU,
            "'ESST3A' 1 0.02 0.2 -0.2 8 1 5 20 0 99 -99 1 3.7 0.4 6.5 0.2 0.1 4.9 3 0.4 99 0",
            "'IEEEG1' 1 0 0 20 0.1 0 0.2 0.1 -0.1 1 0 0.1 0.3 0 5 0.7 0 0 0 0 0 0 0",
        ),
        (
            GENROU,
            "'ESST4B' 1 0.02 4 4 1 -0.9 0.02 1 0 1 -0.9 0 5 1 9 0.1 0.1 0",
            "'IEESGO' 1 0.1 0 0.1 0.2 5 0.4 25 0.3 0.5 1 0",
            "'IEEEVC' 1 0 -0.05",
        ),
        (
            GENROU,
            "'IEEET3' 1 0.02 20 0.05 2 -2 0.5 0.05 1 1.2 1.5 6 1",
            "'HYGOV' 1 0.05 0.3 2 0.05 0.2 0.2 1 0 1 1.2 2 0.08",
        ),
        (REGCA1, REECB1.format("1 1"), REPCA1),
        (REGCA1, REECB1.format("0 1")),
    ]
    usual = voltages(files, plants)
    monkeypatch.setattr(import_module("stvs_sim.readers.assemble"), "BASE_MVA", 1000.0)
    assert voltages(files, plants, base=1000) == pytest.approx(usual, abs=3e-4)


SAME_DIAGRAM = {
    "the transducer of ESDC1A": ("'ESDC1A' " + DC.format(KE=1), "'IEEEX1' " + DC.format(KE=1)),
    "the ceiling of EXST1": (
        "'EXST1' 1 0.02 9 -9 1 2 100 0.02 4 -4 0 0 1",
        "'ESST1A' 1 1 1 0.02 9 -9 1 2 0 0 100 0.02 999 -999 4 -4 0 0 1 0 0",
    ),
    "the rate feedback of ESAC1A": (
        "'ESAC1A' 1 0.05 0 0 100 0.02 9 -9 0.8 0.1 1 0.2 0.4 1 3 0.03 4 0.1 99 -99",
        "'EXAC1' 1 0.05 0 0 100 0.02 9 -9 0.8 0.1 1 0.2 0.4 1 3 0.03 4 0.1",
    ),
    "the amplifier of EXAC2": (
        "'EXAC2' 1 0.05 0 0 100 0.02 9 -9 1 99 -99 0.8 4 0 0.1 1 0.2 0.4 1 99 3 0.03 4 0.1",
        "'EXAC1' 1 0.05 0 0 100 0.02 9 -9 0.8 0.1 1 0.2 0.4 1 3 0.03 4 0.1",
    ),
}


@pytest.fixture(scope="module")
def paired_voltages(files):
    runs = voltages(files, [(GENROU, exciter) for pair in SAME_DIAGRAM.values() for exciter in pair])
    return dict(zip(SAME_DIAGRAM, np.split(runs, len(SAME_DIAGRAM), axis=1), strict=True))


@pytest.mark.parametrize("mended", SAME_DIAGRAM)
def test_exciters_with_one_block_diagram_agree(paired_voltages, mended):
    first, second = paired_voltages[mended].T
    assert first == pytest.approx(second, abs=2e-4)


def test_a_zero_ke_is_trimmed_so_that_a_small_regulator_holds_the_field(files):
    # Untrimmed, saturation alone would need more than VRMAX, and the run would not start.
    exciter = "1 0 40 0.04 0 0 0.5 -0.5 0 0.5 0.06 1 0 1.5 0.5 3 1"
    first, second = voltages(files, [(GENROU, f"'{model}' {exciter}") for model in ("ESDC1A", "IEEEX1")]).T
    assert first == pytest.approx(second, abs=2e-4)
