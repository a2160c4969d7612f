"""The limiters of GGOV1, which no other simulator's trajectory reaches, and records that need care."""

import json

import pytest
from pytest import approx

from stvs_sim.case.grid import GridSpec
from stvs_sim.common.errors import StvsError
from stvs_sim.readers import read_grid
from tests.devices import bench
from tests.devices.sample_plants import rig

GGOV1 = (
    "GGOV1 1 0 0.04 1 0.05 -0.05 1 0.2 0 1 1 0.15 0 1.5 0.2 0 0 0 0.5 2 2 {Ldref} 0 9 -9 0 "
    "{Aset} 10 0.005 0 0 0 0 99 -99"
)


def test_the_acceleration_limiter_closes_the_valve_by_the_speed_gained_beyond_its_limit():
    plant = rig(GGOV1.format(Ldref=1, Aset=0.01))
    run = bench.simulate([plant], 0.2)[plant]
    first, last = run.loc[-0.1], run.loc[-0.01]
    excess = last.speed - first.speed - 0.01 * 0.09
    assert excess > 0.003
    assert last.mechanical_power - first.mechanical_power == approx(-1.5 * 10 * excess, rel=0.03)


def test_the_load_limiter_brings_the_power_to_its_setting():
    plant = rig(GGOV1.format(Ldref=0.55, Aset=1))
    assert bench.simulate([plant], 20)[plant].mechanical_power.iloc[-1] == approx(0.55, abs=2e-4)


def test_an_andes_file_gives_the_records_of_the_same_data_in_a_dyr_file(tmp_path):
    unit = {"bus": 1, "Sn": 200, "Vn": 230}
    tables = {
        "Bus": [{"idx": 1, "Vn": 230}, {"idx": 2, "Vn": 230}],
        "Line": [{"bus1": 1, "bus2": 2, "x": 0.1, "Vn1": 230, "Vn2": 230}],
        "PQ": [{"bus": 2, "p0": 1, "q0": 0.1}],
        "Slack": [unit | {"idx": "unit", "p0": 1}],
        "GENCLS": [unit | {"idx": "machine", "gen": "unit", "M": 0, "D": 2, "xd1": 0.22}],
        "TGOV1DB": [
            {"syn": "machine", "R": 0.04, "T1": 0, "VMAX": 1, "VMIN": 0.1, "T2": 2, "T3": 6, "Dt": 0.2}
            | {"dbU": 0.001, "dbL": -0.002, "Tn": 150}
        ],
    }
    (tmp_path / "grid.json").write_text(json.dumps(tables))
    grid = read_grid(GridSpec(network=str(tmp_path / "grid.json")))
    from_dyr, _ = bench.read(rig("GENCLS 0 2 / TGOV1D 0.04 0 1 0.1 2 6 0.2 0.001 -0.002 150"))
    for model in ("GENCLS", "TGOV1D"):
        numbers = {name: value for name, value in from_dyr[model][0].items() if not isinstance(value, str)}
        assert numbers.items() <= grid[model][0].items()


@pytest.mark.parametrize(
    ("plant", "need"),
    [
        ("GENROU 6.5 0.04 0.7 0.06 4 0 1.8 1.7 0.3 0.5 0.22 0.15 0.4 0.1", r"S\(1.2\) above S\(1.0\)"),
        ("GENROU 6.5 -0.04 0.7 0.06 4 0 1.8 1.7 0.3 0.5 0.22 0.15 0 0", "Td20 of 0 or more"),
        ("GENTPJ1 6.5 0.04 0.7 0.06 4 0 1.8 1.7 0.3 0.5 0.3 0.22 0.15 0 0 0", "X'' below X'"),
        ("TGOV1 0.04 -0.2 1 0 2 6 0", "T1 of 0 or more"),
        ("TGOV1D 0.04 0.2 1 0 2 6 0 -0.001 0.001 0", "DBL of 0 or less"),
        ("PSS2A 1 0 3 0 5 2 2 2 0 2 0 2 0.25 1 0.5 0.1 15 0.15 0.03 0.15 0.03 0.1 -0.05", "M times N"),
        ("IEEEST 7 0 0 0 0 0 0 0 0 0 0 0 3 3 1 0.1 -0.1 0 0", "MODE to be one of"),
        ("IEEEST 1 0 0 0 0 0 0 0 0 -0.02 0 0 3 3 1 0.1 -0.1 0 0", "T2 of 0 or more"),
    ],
)
def test_impossible_data_are_refused(plant, need):
    with pytest.raises(StvsError, match=need):
        bench.read(rig(plant))
