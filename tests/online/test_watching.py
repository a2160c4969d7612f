"""What is measured after a prediction or without one, and what is made of bad channels."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stvs_learn.labelling.rule import CLASS_NAMES, judge
from stvs_learn.online import Assessor, Recording, assess_recording, read_recording
from stvs_learn.online.assessment.channel_check import ChannelCheck, Condition
from stvs_sim.common.errors import StvsError

BUSES = (4, 5, 7, 9)


def noisy(voltage, noise=0.002, seed=0):
    voltage = voltage + np.random.default_rng(seed).normal(0, noise, voltage.shape)
    return Recording(np.arange(len(voltage)) / 60, voltage.astype(np.float32), BUSES)


def shaped(seconds, times, levels, weights=(1, 0.8, 0.6, 0.4)):
    """Voltages (time, bus) that follow `levels` at the first bus, and less so at the others."""
    return 1 - np.outer(1 - np.interp(np.arange(round(seconds * 60)) / 60, times, levels), weights)


@pytest.fixture(scope="module")
def after_a_stable_window(frames_of):
    """A toy fault that the model calls stable, whose voltages are then multiplied by `shaped`."""

    def recording(times=(0,), levels=(1,), seconds=6.2, **options):
        factor, stable = shaped(seconds, times, levels, **options), frames_of("stable").voltage
        return noisy(stable[np.arange(len(factor)).clip(max=len(stable) - 1)] * factor)

    return recording


def lines_of(model, recording, singly=False, **options):
    assessor = Assessor(model, 60, buses=recording.buses, **options)
    blocks = [[frame] for frame in range(len(recording.time))] if singly else [np.s_[:]]
    lowest = recording.voltage if recording.lowest_phase is None else recording.lowest_phase
    lines = [
        line for b in blocks for line in assessor.push(recording.time[b], recording.voltage[b], lowest[b])
    ]
    return lines + assessor.finish()


def story(lines):
    return [(line.event_id, line.stage, line.label, line.reliable) for line in lines]


STABLE = (1, "predicted", "stable", True)


@pytest.mark.parametrize(
    ("times", "levels", "measured"),
    [
        ([0], [1], []),
        ([1.5, 3], [1, 0.6], ["fidvr", "unstable"]),
        ([2, 2.01], [1, 0.8], ["fidvr", "unstable"]),
        ([1.5, 1.9, 4.2, 4.6], [1, 0.85, 0.85, 1], ["fidvr"]),
        ([1.5, 1.9, 2.9, 3.3], [1, 0.85, 0.85, 1], []),
        ([5.2, 5.6, 6], [1, 0.8, 1], ["unstable"]),
    ],
    ids=["recovers", "slides", "second step", "low for long", "low briefly", "low in the last second"],
)
def test_voltages_that_turn_out_worse_are_reported(model, after_a_stable_window, times, levels, measured):
    lines = list(assess_recording(model, after_a_stable_window(times, levels)))
    assert story(lines) == [STABLE, *[(1, "measured", label, True) for label in measured]]
    records = [json.loads(json.dumps(line.as_record(), allow_nan=False)) for line in lines[1:]]
    assert all(r["lowest_bus"] == 4 and r["final"] == (r["label"] == "unstable") for r in records)


def test_a_measured_line_comes_as_soon_as_the_rule_allows(model, after_a_stable_window):
    recording, assessor = (
        after_a_stable_window([2, 2.01], [1, 0.84], weights=(1, 0.5, 0.4, 0.3)),
        Assessor(model, 60),
    )
    pushed = {
        now: assessor.push(np.array([now]), row[None])
        for now, row in zip(*next(recording.blocks())[:2], strict=True)
    }
    assert [now for now, lines in pushed.items() if lines] == pytest.approx([1.333, 4.1, 4.7], abs=0.02)


def test_a_standing_monitor_also_confirms(model, after_a_stable_window):
    assert story(lines_of(model, after_a_stable_window(), confirm=True)) == [
        STABLE,
        (1, "measured", "stable", True),
    ]


def test_the_last_second_is_that_of_the_models_runs(model, after_a_stable_window):
    patient = copy.copy(model)
    patient.spec = model.spec.replace(duration=20.0)
    recording = after_a_stable_window([1.5, 2, 12, 13], [1, 0.8, 0.8, 1], seconds=22)
    assert [line.label for line in lines_of(patient, recording)] == ["stable", "fidvr"]


def test_a_collapse_after_the_run_still_belongs_to_its_event(model, after_a_stable_window):
    lines = lines_of(model, after_a_stable_window([8, 12], [1, 0.7], seconds=14))
    assert story(lines) == [STABLE, (1, "measured", "unstable", True)]


def test_a_new_fault_in_the_last_second_is_not_a_collapse(model, frames_of):
    stable = frames_of().voltage
    lines = lines_of(model, noisy(np.concatenate([stable[:270], stable, stable[-60:]])), confirm=True)
    assert sorted((line.event_id, line.label) for line in lines) == [(1, "stable")] * 2 + [(2, "stable")] * 2


@pytest.mark.parametrize(("levels", "measured"), [([1, 0.85, 0.6], ["unstable"]), ([1, 0.8, 0.85], [])])
def test_a_source_that_ends_early_is_judged_only_if_it_is_not_recovering(
    model, after_a_stable_window, levels, measured
):
    lines = lines_of(model, after_a_stable_window([1.4, 1.7, 2.2], levels, seconds=2.2))
    assert story(lines) == [STABLE, *[(1, "measured", label, False) for label in measured]]


@given(st.lists(st.sampled_from([0.7, 0.85, 0.95, 1.0, 1.0]), min_size=5, max_size=5))
@settings(max_examples=25)
def test_the_final_measured_label_is_the_label_rules(levels):
    voltage = shaped(6.2, [0.99, 1, 1.09, 1.1, 2.05, 3.05, 4.05, 5.05, 6.1], [1, 0.2, 0.2, 0.95, *levels])
    rule = judge(np.arange(301) / 60, voltage[None, 66:367], np.ones((1, 4)))
    if (
        abs(rule.tvsi[0] - 4) > 0.2
        and abs(rule.low_duration[0] - 2) > 0.15
        and abs(rule.settled_margin[0]) > 0.02
    ):
        assert lines_of(None, noisy(voltage, 0.0005))[-1].label == CLASS_NAMES[rule.label[0]]


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize("seconds", [3, 600])
def test_a_collapse_with_no_fault_is_reported_once_however_slow(model, with_model, seconds):
    recording = noisy(shaped(seconds + 6, [1, 1 + seconds], [1, 0.85], weights=(1, 0.98, 0.5, 0.4)))
    (line,) = lines_of(model if with_model else None, recording)
    assert story([line]) == [(1, "measured", "unstable", True)]
    assert line.event.started_at == pytest.approx(1 + seconds * 2 / 3, rel=0.03)
    assert (line.as_record()["cleared_at"], line.as_record()["lowest_bus"]) == (None, 4)


def test_a_bus_that_stays_low_does_not_hide_the_next_collapse():
    first, second = shaped(80, [1, 3], [1, 0.8], (1, 0, 0, 0)), shaped(80, [70, 72], [1, 0.8], (0, 1, 1, 0))
    lines = lines_of(None, noisy(first * second))
    assert [(line.event_id, line.as_record()["low_buses"]) for line in lines] == [(1, [4]), (2, [4, 5, 7])]


@pytest.mark.parametrize("hertz", [0.4, 1.2])
def test_swings_in_and_out_of_low_are_a_lasting_low_voltage(hertz):
    time = np.arange(600) / 60
    voltage = 1 - np.outer(0.06 * (1 - np.cos(2 * np.pi * hertz * time)), np.ones(4))
    assert story(lines_of(None, noisy(voltage))) == [(1, "measured", "unstable", True)]


def test_a_source_that_starts_low_is_reported_unless_that_can_be_its_normal_level():
    assert lines_of(None, noisy(np.tile([0.88, 1, 1, 1], (300, 1)))) == []
    (line,) = lines_of(None, noisy(np.tile([0.75, 0.8, 1, 1], (300, 1))))
    assert line.label == "unstable"
    assert "bus 4, 5 has been low from its first frame" in line.reason


def test_one_low_phase_is_not_hidden_by_the_mean_of_three(model, after_a_stable_window):
    recording = after_a_stable_window()
    lowest = recording.voltage - np.outer(recording.time >= 1.1, [0.2, 0, 0, 0]).astype(np.float32)
    predicted, *_, measured = assess_recording(model, replace(recording, lowest_phase=lowest))
    assert "a phase of bus 4 stays low" in predicted.reason
    assert (measured.label, measured.reliable, measured.as_record()["low_buses"]) == ("unstable", True, [4])


def test_a_bus_that_the_model_does_not_use_is_watched_too(model, after_a_stable_window):
    recording = after_a_stable_window()
    other = recording.voltage[:, :1] * shaped(6.2, [2, 4], [1, 0.7])[:, :1]
    lines = lines_of(
        model, replace(recording, voltage=np.hstack([other, recording.voltage]), buses=(2, *BUSES))
    )
    assert (lines[-1].label, lines[-1].as_record()["low_buses"]) == ("unstable", [2])


@pytest.mark.parametrize(("noise", "decimals"), [(0.002, 6), (0.01, 6), (0.0007, 3)])
def test_an_hour_of_noise_drift_and_gaps_raises_nothing(model, noise, decimals):
    time, notices = np.arange(3600 * 60) / 60, []
    slow = 0.04 * np.sin(time / 100) + 0.01 * np.sin(2 * np.pi * 0.6 * time) + 0.02 * (time // 300 % 2)
    recording = noisy(0.99 + slow[:, None] * np.ones(4), noise)
    recording.voltage[:] = recording.voltage.round(decimals)
    recording.voltage[np.random.default_rng(1).random(recording.voltage.shape) < 0.05] = np.nan
    assert (lines_of(model, recording, confirm=True, notify=notices.append), notices) == ([], [])


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_frozen_channel_is_a_gap_and_is_named(model, frames_of, noise, caplog):
    frozen, gap = frames_of("unstable", noise=noise), frames_of("unstable", noise=noise)
    frozen.voltage[30:, 1], gap.voltage[:, 1] = frozen.voltage[30, 1], np.nan
    (line,), (without,) = assess_recording(model, frozen), assess_recording(model, gap)
    assert line.verdict.probabilities == pytest.approx(without.verdict.probabilities)
    assert (line.label, line.as_record()["bad_channels"]) == ("unstable", [{"bus": 5, "problem": "frozen"}])
    assert "bus 5 is frozen" in caplog.text


@pytest.mark.parametrize("places", [[0], [0, 1, 2, 3]], ids=["the low bus", "the whole feed"])
@pytest.mark.parametrize("spoil", ["frozen", "zero", "absent"])
def test_a_stable_verdict_does_not_stand_when_the_buses_that_matter_go_dark(
    model, after_a_stable_window, places, spoil
):
    recording = after_a_stable_window([1.6, 3], [1, 0.8], weights=(1, 0.3, 0.3, 0.2))
    recording.voltage[90:, places] = {"frozen": recording.voltage[90, places], "zero": 0, "absent": np.nan}[
        spoil
    ]
    lines = lines_of(model, recording)
    assert story(lines) == [STABLE, (1, "measured", None, False)]
    assert "bus 4" in lines[1].reason


def test_pmus_that_read_zero_are_no_fault_but_a_bolted_fault_is(model, frames_of, caplog):
    bolted = frames_of(noise=0.002)
    bolted.voltage[60:66, 0] = 0
    (line,) = assess_recording(model, bolted)
    assert (line.reliable, line.as_record()["lowest_voltage"], caplog.text) == (True, 0, "")
    quiet = noisy(np.ones((300, 4)))
    quiet.voltage[60:66, :2] = 0
    assert list(assess_recording(model, quiet)) == []
    assert "at 1.00 s, bus 4, 5 is zero" in caplog.text


def test_a_channel_that_jumps_far_above_the_others_is_a_gap_and_its_return_no_fault(model, caplog):
    recording = noisy(np.ones((300, 4)))
    recording.voltage[60:120, 2] *= 1.73
    assert list(assess_recording(model, recording)) == []
    assert "at 1.00 s, bus 7 is at odds with the others" in caplog.text


def test_a_run_that_is_cut_short_does_not_call_off_an_alarm(model, frames_of):
    recording = frames_of("unstable", noise=0.001)
    recording.voltage[120:] += np.linspace(0, 0.8, len(recording.time) - 120)[:, None]
    lines = lines_of(
        model, replace(recording, time=recording.time[:180], voltage=recording.voltage[:180]), confirm=True
    )
    assert story(lines) == [(1, "predicted", "unstable", True), (1, "measured", None, False)]


def test_pmus_that_read_nearly_zero_are_at_odds_with_the_others(model):
    recording = noisy(np.ones((400, 4)))
    recording.voltage[60:66, :2] *= 0.004
    (line,) = assess_recording(model, recording)
    assert "bus 4, 5 is at odds with the others" in line.reason


def test_a_hole_or_a_frozen_feed_in_a_recording_is_named(caplog):
    recording = noisy(np.ones((900, 4)))
    recording.voltage[60:240], recording.voltage[600:] = np.nan, recording.voltage[600]
    assert list(assess_recording(None, recording)) == []
    assert "at 0.98 s, no usable data for 3.0 s" in caplog.text
    assert "bus 4, 5, 7, 9 is frozen" in caplog.text


def spoiled(seed):
    rng = np.random.default_rng(seed)
    knots = np.sort(rng.uniform(1.2, 8, 3))
    voltage = shaped(8, [0.99, 1, 1.09, 1.1, *knots], [1, 0.2, 0.2, 0.9, *rng.uniform(0.7, 1.1, 3)])
    recording = noisy(voltage, rng.choice([0, 0.002]), seed)
    for first, length, bus in zip(
        rng.integers(480, size=3), rng.integers(200, size=3), rng.integers(4, size=3), strict=True
    ):
        recording.voltage[first : first + length, bus] *= rng.choice([0, 0.5, np.nan])
    first = rng.integers(480)
    recording.voltage[first:, rng.integers(4)] = recording.voltage[first, 0]
    recording.voltage[rng.random(voltage.shape) < 0.03] = np.nan
    return recording


@given(st.integers(0, 1000))
@settings(max_examples=8)
def test_frames_singly_or_in_blocks_give_the_same_records(model, seed):
    singly, whole = (lines_of(model, spoiled(seed), each, confirm=True) for each in (True, False))
    assert [line.as_record() for line in singly] == [line.as_record() for line in whole]


@given(st.integers(0, 1000), st.integers(1, 50))
@settings(max_examples=15)
def test_the_channel_check_does_not_depend_on_the_blocks(seed, size):
    time, voltage, _ = next(spoiled(seed).blocks())
    check = ChannelCheck(4)
    found = [check.push(time[i : i + size], voltage[i : i + size]) for i in range(0, len(time), size)]
    assert (np.concatenate(found) == ChannelCheck(4).push(time, voltage)).all()


def test_an_exact_simulations_steady_lead_is_not_frozen(frames_of):
    recording = frames_of("fidvr", lead=8)
    assert (ChannelCheck(4).push(recording.time, recording.voltage) == Condition.SOUND).all()


def test_frames_of_the_wrong_shape_are_refused(model):
    with pytest.raises(StvsError, match=r"\(time, bus\) = \(1, 4\)"):
        Assessor(model, 60).push(np.zeros(1), np.ones((1, 3)))


@pytest.mark.parametrize("name", ["frozen5", "tripline_stable", "slide_to_06", "second_step", "one_phase"])
def test_collapses_that_were_once_called_stable_end_as_unstable(samples, name):
    *_, last = assess_recording(
        None, read_recording(samples.parent / "faults" / "recordings" / f"{name}.csv")
    )
    assert story([last]) == [(1, "measured", "unstable", True)]


def test_a_run_that_ends_on_the_rise_of_a_pole_slip_is_unstable():
    voltage = shaped(1.9, [0.99, 1, 1.09, 1.1, 1.5, 1.8, 1.9], [1, 0.2, 0.2, 0.95, 0.9, 0.1, 0.3])
    assert story(lines_of(None, noisy(voltage)))[-1] == (1, "measured", "unstable", False)
