"""Plants that other simulators' equations refuse or get wrong."""

import numpy as np
import pytest
from pytest import approx

from stvs_learn import LabelRule, label_dataset
from stvs_sim import load_case, simulate
from tests.devices import bench
from tests.devices.sample_plants import rig


@pytest.fixture
def case_of(samples):
    return lambda name: load_case(samples.parent / "faults" / "models" / f"{name}.toml")


def test_an_esst4b_that_does_not_wind_up_keeps_the_nine_buses_stable(case_of):
    # The reference's rule, by which winding up gives 88 unstable runs and 56 of FIDVR. Its draws differ a little.
    rule = LabelRule(low_share=None, settle_time=4.0, longest_low=None, tvsi_span=None)
    labels = label_dataset(simulate(case_of("ieee9_st4b"), n=512, jobs=1), rule).label
    unstable, _, fidvr = np.bincount(labels, minlength=3)
    assert (unstable, fidvr) == (approx(42, abs=3), 0)


@pytest.mark.parametrize("name", ["wind_theta0", "wind_no_pitch", "repc_voltage_output", "repc_poi_branch"])
def test_a_converter_plant_starts_flat_and_returns_after_its_fault(case_of, name):
    run = simulate(case_of(name), n=1, jobs=1).isel(scenario=0)
    change = abs(run.voltage - run.prefault_voltage).max("bus")
    assert run.status == 0
    assert change.max() > 0.1
    assert change[[0, -1]].values == approx(0, abs=5e-4)


def test_the_voltage_of_exac1s_alternator_stops_at_zero(monkeypatch):
    monkeypatch.setattr(bench, "SIGNALS", {"VE": {"Exciter": "VE"}})
    sample = rig("EXAC1 0.02 0 0 4000 0.01 30 -90 0.05 0 1 0.2 0.38 1 2.5 0.05 3.5 0.2")
    assert bench.simulate([sample], 2)[sample].VE.min() == 0
