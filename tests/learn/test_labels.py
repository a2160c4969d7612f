import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn import LabelRule, label_dataset
from stvs_learn.labelling.rule import Label, tvsi
from stvs_sim import StvsError, dataset, open_dataset

TIMES = np.arange(-20, 501) / 100


def sagging(level, start, end, times=TIMES):
    """One run of two buses, of which the first is at `level` pu from `start` until just before `end`."""
    voltage = np.ones((1, len(times), 2))
    voltage[0, (times >= start) & (times < end), 0] = level
    return voltage


@pytest.mark.parametrize(
    ("voltage", "label", "severity", "recovery"),
    [
        (sagging(0.0, -0.1, 0), Label.STABLE, 0, 0),
        (sagging(0.8, 0, 1), Label.STABLE, 20 * 100 / 1002, 1),
        (sagging(0.7, 0, 2), Label.FIDVR, 30 * 200 / 1002, 2),
        (sagging(0.7, 0, 4), Label.FIDVR, 30 * 400 / 1002, 4),
        (sagging(0.89, 4, 4.01), Label.UNSTABLE, 11 / 1002, 4.01),
        (sagging(0.7, 0, 9), Label.UNSTABLE, 15, np.nan),
        (sagging(0.9001, 0, 9), Label.STABLE, 0, 0),
        (sagging(0.9, 0, 9), Label.FIDVR, 5, 0),
        (sagging(1.2, 0, 9), Label.FIDVR, 10, 0),
    ],
)
def test_the_rule_on_worked_examples(make_dataset, voltage, label, severity, recovery):
    run = label_dataset(make_dataset(voltage)).isel(scenario=0)
    assert run.label == label
    assert float(run.tvsi) == pytest.approx(severity, rel=1e-5)
    np.testing.assert_allclose(run.recovery_time, recovery)
    np.testing.assert_allclose(run.bus_recovery_time, [recovery, 0], rtol=1e-6)


def test_lost_synchronism_is_unstable_and_a_failure_is_never_a_label(make_dataset):
    ended = np.where(TIMES[:, np.newaxis] > 0.5, np.nan, sagging(1, 0, 0))
    voltage = np.concatenate([ended, sagging(0.1, 0, 9), np.full_like(ended, np.nan), ended])
    labelled = label_dataset(make_dataset(voltage, status=[0, 3, 1, 0], lost=[True, True, False, False]))
    assert labelled.label.values.tolist() == [0, -1, -1, -1]
    assert np.isnan(labelled.tvsi).values.tolist() == [False, True, True, True]


def test_tvsi_does_not_depend_on_the_sample_rate(make_dataset):
    times = np.arange(-50, 1251) / 250
    assert label_dataset(make_dataset(sagging(0.7, 0, 2, times), times=times)).tvsi == pytest.approx(6, 0.01)


@given(st.integers(0, 2**32 - 1), st.floats(0.5, 2))
def test_tvsi_is_equation_one_in_any_units(seed, scale):
    rng = np.random.default_rng(seed)
    voltage, prefault = rng.uniform(0.5, 1.3, (7, 3)), rng.uniform(0.9, 1.1, 3)
    deviations = [abs(row[bus] - prefault[bus]) / prefault[bus] for row in voltage for bus in range(3)]
    expected = 100 * sum(deviation for deviation in deviations if deviation >= 0.1) / 21
    assert tvsi(scale * voltage, scale * prefault) == pytest.approx(expected)


def test_blocks_and_the_order_of_dimensions_change_nothing(runs, dataset_file, monkeypatch):
    whole = label_dataset(runs)
    monkeypatch.setattr(dataset, "BLOCK_VALUES", 1)
    with open_dataset(dataset_file) as stored:
        xr.testing.assert_allclose(label_dataset(stored.transpose("bus", "time", ...)).tvsi, whole.tvsi)


def test_a_changed_rule_relabels_and_is_recorded(runs):
    rule = LabelRule.parse(["tvsi_limit = 50"])
    relabelled = label_dataset(label_dataset(runs), rule)
    assert set(relabelled.label.values) == {Label.UNSTABLE, Label.STABLE}
    assert LabelRule.model_validate_json(relabelled.label_rule) == rule


def test_runs_too_short_for_the_rule_are_refused(runs):
    with pytest.raises(StvsError, match=r"ends 3 s after clearing.*settle_time"):
        label_dataset(runs.sel(time=slice(None, 3)))


def test_a_grid_that_is_low_before_the_fault_gets_a_warning(make_dataset, caplog):
    label_dataset(make_dataset(sagging(0.88, -9, 9), prefault=[[0.88, 1]]))
    assert "even before the fault" in caplog.text
