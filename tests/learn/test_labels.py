import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn import LabelRule, fit_model, label_dataset
from stvs_learn.labelling.rule import Label, judge, tvsi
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
        (sagging(0.85, 1, 3), Label.STABLE, 15 * 200 / 1002, 3),
        (sagging(0.85, 1, 3.01), Label.FIDVR, 15 * 201 / 1002, 3.01),
        (sagging(0.88, 0, 1.5) * sagging(0.88, 1.6, 3.1), Label.STABLE, 12 * 300 / 1002, 3.1),
        (sagging(1.2, 0, 9), Label.FIDVR, 10, 0),
    ],
)
def test_the_rule_on_worked_examples(make_dataset, voltage, label, severity, recovery):
    run = label_dataset(make_dataset(voltage)).isel(scenario=0)
    assert run.label == label
    assert run.cause == ("voltage" if label == Label.UNSTABLE else "none")
    assert float(run.tvsi) == pytest.approx(severity, rel=1e-5)
    np.testing.assert_allclose(run.recovery_time, recovery)
    np.testing.assert_allclose(run.bus_recovery_time, [recovery, 0], rtol=1e-6)


def test_lost_synchronism_is_unstable_and_a_failure_is_never_a_label(make_dataset):
    ended = np.where(TIMES[:, np.newaxis] > 0.5, np.nan, sagging(1, 0, 0))
    voltage = np.concatenate([ended, sagging(0.1, 0, 9), np.full_like(ended, np.nan), ended])
    labelled = label_dataset(make_dataset(voltage, status=[0, 3, 1, 0], lost=[True, True, False, False]))
    assert labelled.label.values.tolist() == [0, -1, -1, -1]
    assert labelled.cause.values.tolist() == ["synchronism", "none", "none", "none"]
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
    rule = LabelRule.parse(["tvsi_limit = 50", "longest_low=None"])
    relabelled = label_dataset(label_dataset(runs), rule)
    assert set(relabelled.label.values) == {Label.UNSTABLE, Label.STABLE}
    assert LabelRule.model_validate_json(relabelled.label_rule) == rule


def test_runs_too_short_for_the_rule_are_refused(runs):
    with pytest.raises(StvsError, match=r"ends 3 s after clearing.*settle_time"):
        label_dataset(runs.sel(time=slice(None, 3)))


def test_a_bus_that_is_low_before_the_fault_is_judged_against_that_level(make_dataset, caplog):
    voltage = np.concatenate([sagging(0.88, -9, 9), sagging(0.83, 0, 9)])
    runs = make_dataset(voltage, prefault=[[0.88, 1]] * 2)
    assert label_dataset(runs).label.values.tolist() == [1, 0]
    assert not caplog.text
    assert label_dataset(runs, LabelRule(low_share=None)).label.values.tolist() == [0, 0]
    assert "even before the fault" in caplog.text


def test_a_long_run_is_judged_by_its_last_second_and_its_first_five(make_dataset):
    times = np.arange(-10, 1501) / 50
    sags = [(0.7, 0, 12), (0.7, 0, 29.1), (0.5, 0, 1.5), (0.5, 10, 11.5)]
    runs = make_dataset(np.concatenate([sagging(*sag, times) for sag in sags]), times=times)
    assert label_dataset(runs).label.values.tolist() == [2, 0, 2, 1]
    assert label_dataset(runs, LabelRule(settle_time=4)).label.values.tolist() == [0, 0, 2, 0]


def test_a_deenergised_bus_is_left_out_unless_all_are(make_dataset):
    runs = make_dataset(np.concatenate([sagging(0, 0, 9)] * 2 + [0 * sagging(0, 0, 9)]))
    runs["deenergised"] = ("scenario", "bus"), np.array([[True, False], [False, False], [True, True]])
    labelled = label_dataset(runs)
    assert labelled.label.values.tolist() == [1, 0, 0]
    assert (labelled.tvsi[0], labelled.recovery_time[0], labelled.settled_voltage[0]) == (0, 0, 1)


@pytest.mark.parametrize(
    "attrs", [{"needed_duration": 30.0}, {"case": '{"load": {"air_conditioner": {"share": 1.0}}}'}]
)
def test_a_slow_recovery_in_a_sweep_cut_short_is_not_called_unstable(make_runs, runs, attrs, caplog):
    short, was = make_runs(attrs=attrs), label_dataset(runs).label
    np.testing.assert_array_equal(label_dataset(short).label, was.where(was != Label.UNSTABLE, -1))
    assert "too short to judge" in caplog.text
    np.testing.assert_array_equal(label_dataset(short, LabelRule(settle_time=4)).label, was)
    with pytest.raises(StvsError, match="too short to judge"):
        fit_model([short], "dt")


@given(st.integers(0, 2**32 - 1))
def test_low_stretches_match_a_count_by_hand_through_gaps(seed):
    rng = np.random.default_rng(seed)
    times, voltage = np.cumsum(rng.uniform(0.1, 0.5, 30)), rng.choice([0.8, 0.8, 1, np.nan], (3, 30, 2))
    found = judge(times, voltage, np.ones((3, 2)))
    for run, duration in zip(voltage, found.low_duration, strict=True):
        longest = 0
        for trace in run.T:
            since = None
            for time, value in zip(times, trace, strict=True):
                longest = longest if since is None else max(longest, time - since)
                since = None if value == 1 else time if value == 0.8 and since is None else since
        assert duration == pytest.approx(longest)
