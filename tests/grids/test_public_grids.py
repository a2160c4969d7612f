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
        ("ieee39_gridpack", {"relax_limits": ["WSIEG1"]}),
        ("ieee39_rlgc", {}),
        ("wecc240_psid", {}),
    ],
)
def test_a_sample_grid_sweeps(samples, folder, consent):
    runs = sweep(*pair(samples / "cases" / folder), **consent)
    assert (runs.status == 0).mean() >= 0.99
    assert all(name in runs.attrs["consents"] for names in consent.values() for name in names)


def test_the_series_compensated_179_buses_sweep(andes_cases):
    runs = sweep(andes_cases / "wecc/wecc.raw", andes_cases / "wecc/wecc_gencls.dyr")
    assert (runs.status == 0).mean() >= 0.95


def test_a_governor_that_cannot_hold_its_load_is_named_with_its_limit(samples):
    with pytest.raises(StvsError, match=r"WSIEG1 31 needs .* PMAX = 1.01"):
        sweep(*pair(samples / "cases" / "ieee39_gridpack"))


@pytest.mark.parametrize(
    ("folder", "voltages"),
    [
        ("pp-coupler-default-base", [1.02, 1.02, 0.9633, 0.9633]),
        ("pp-solved-with-q-limits", [1.02, 1.014, 0.968, 0.9625]),
        ("mp-generator-at-pq-bus", [1.0, 0.9037, 0.8958]),
        ("mp-shift60", [1.03, 1.0083, 0.9957, 0.9964]),
        ("raw-doubled-apostrophe", [1.02, 0.9791]),
    ],
)
def test_an_awkward_file_starts_at_the_voltages_of_its_own_program(samples, folder, voltages):
    case = stvs_sim.load_case(
        samples.parent / "faults" / "files" / folder / "case.toml", ["sweep.duration=0.1"]
    )
    assert stvs_sim.simulate(case, n=1, jobs=1).prefault_voltage[0].values == pytest.approx(
        voltages, abs=1e-4
    )


def test_a_bolted_fault_is_bolted_on_a_base_of_1_mva(samples):
    case = stvs_sim.load_case(
        samples.parent / "faults/files/pp-bolted-fault-base1/case.toml", ["sweep.duration=0.1"]
    )
    voltage = stvs_sim.simulate(case, n=1, jobs=1).voltage.sel(bus=2)
    assert float(voltage.sel(time=-0.09, method="nearest")[0]) == pytest.approx(0.006, abs=0.001)
