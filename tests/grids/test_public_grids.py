"""Public grids sweep at moderate settings. docs/grids.md has the full table."""

import pytest

import stvs_sim
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError


def sweep(raw, dyr, **consent):
    case = {
        "grid": {"network": str(raw), "dynamics": str(dyr), **consent},
        "sweep": {"duration": 1},
        "load": {"level": [0.95, 1.05], "motor_share": [0, 0.3]},
    }
    return stvs_sim.simulate(Case.model_validate(case), n=64, jobs=1)


def pair(folder):
    return next(folder.glob("*.raw")), min(folder.glob("*.dyr"))


@pytest.mark.parametrize(
    ("folder", "consent"),
    [
        ("motor2_uqgrid", {}),
        ("ieee39_gridpack", {"approximate": ["EXDC1", "GENSAL", "WSIEG1"], "relax_limits": ["IEEEG1"]}),
        ("ieee118_tdcosim", {"approximate": ["STAB1"]}),
        ("wecc240_psid", {}),
    ],
)
def test_a_sample_grid_sweeps(samples, folder, consent):
    runs = sweep(*pair(samples / "cases" / folder), **consent)
    assert (runs.status == 0).mean() >= 0.95
    assert all(name in runs.attrs["consents"] for names in consent.values() for name in names)


def test_the_series_compensated_179_buses_sweep(andes_cases):
    runs = sweep(andes_cases / "wecc/wecc.raw", andes_cases / "wecc/wecc_gencls.dyr")
    assert (runs.status == 0).mean() >= 0.95


def test_a_governor_that_cannot_hold_its_load_is_named_with_its_limit(samples):
    with pytest.raises(StvsError, match=r"WSIEG1_31 needs .* PMAX = 1.01"):
        sweep(*pair(samples / "cases" / "ieee39_gridpack"), approximate=["EXDC1", "GENSAL", "WSIEG1"])
