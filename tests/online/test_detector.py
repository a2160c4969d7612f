import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn.online import find_events
from stvs_learn.online.assessment.detector import Detector


def instants(events):
    return [(event.started_at, event.cleared_at, event.ended_at) for event in events]


def sag(time, start, end, depths):
    return np.outer((time >= start) & (time < end), depths)


@given(
    outcome=st.sampled_from(["stable", "fidvr", "unstable"]),
    rate=st.sampled_from([30, 50, 60, 100, 120, 1000]),
    lead=st.floats(0.1, 1),
    blur=st.booleans(),
)
def test_a_fault_is_placed_within_a_frame_at_any_rate_and_phase(frames_of, outcome, rate, lead, blur):
    recording = frames_of(outcome, rate, lead=lead, blur=blur, noise=0.002)
    (event,) = find_events(recording.time, recording.voltage)
    assert -0.03 <= event.started_at - lead <= 1 / rate
    assert -0.011 <= event.cleared_at - (lead + 0.1) <= 1 / rate
    assert event.prefault == pytest.approx(frames_of(outcome).voltage[0], abs=0.008)


@given(st.integers(1, 40), st.integers(0, 1000))
def test_frames_singly_or_in_blocks_give_the_same_events(block, seed):
    rng, time = np.random.default_rng(seed), np.arange(300) / 60
    voltage = 1 + rng.normal(0, 0.002, (300, 3))
    for start in rng.uniform(0.2, 4.5, 3):
        voltage -= sag(time, start, start + rng.uniform(0.03, 1.3), rng.uniform(0, 0.5, 3))
    voltage[rng.random(voltage.shape) < 0.1] = np.nan
    detector = Detector(3)
    events = [
        e for i in range(0, 300, block) for e in detector.push(time[i : i + block], voltage[i : i + block])
    ]
    detector.finish()
    assert instants(events) == instants(find_events(time, voltage))


@pytest.mark.parametrize("noise", [0.002, 0.01])
def test_an_hour_of_noise_drift_taps_and_gaps_raises_no_event(noise):
    rng, time = np.random.default_rng(1), np.arange(3600 * 60) / 60
    slow = 0.05 * np.sin(time / 100) + 0.02 * np.sin(2 * np.pi * 0.6 * time) + 0.02 * (time // 300 % 2)
    voltage = (1 + slow[:, None] + rng.normal(0, noise, (len(time), 39))).astype(np.float32)
    voltage[rng.random(voltage.shape) < 0.01] = np.nan
    assert find_events(time, voltage) == []


@pytest.mark.parametrize("slip", [0.5, 1, 2, 4])
def test_pole_slips_after_a_fault_are_not_new_faults(slip):
    time = np.arange(200) / 60  # the slip grows by `slip` Hz each second
    swing = np.abs(np.cos(np.pi * slip * np.maximum(time - 1.1, 0) ** 2 / 2))[:, None]
    assert len(find_events(time, swing ** np.array([1, 0.5]) - sag(time, 1, 1.1, [0.9, 0.5]))) == 1


def test_a_spike_up_is_not_a_fault():
    time = np.arange(120) / 60
    assert find_events(time, 1 + sag(time, 1, 1.01, [0.5, 0.5])) == []


def test_a_reclosing_onto_the_fault_is_a_second_event():
    time = np.arange(180) / 60
    first, second = find_events(time, 1 - sag(time, 1, 1.1, [0.9, 0.5]) - sag(time, 1.2, 1.3, [0.9, 0.5]))
    assert (first.cleared_at, second.started_at, second.cleared_at) == pytest.approx((1.1, 1.2, 1.3))
    assert second.prefault == pytest.approx(1)


def test_a_small_step_amid_a_collapse_is_the_clearing():
    time = np.arange(120) / 60
    voltage = np.interp(time, [0.99, 1, 1.09, 1.1, 2], [1, 0.8, 0.3, 0.45, 0.2])[:, None]
    assert [event.cleared_at for event in find_events(time, voltage)] == [pytest.approx(1.1)]


def test_a_fault_that_stays_has_no_clearing():
    time = np.arange(300) / 60
    (event,) = find_events(time, 1 - sag(time, 1, 9, [0.9, 0.5]))
    assert (event.cleared_at, event.ended_at) == (None, pytest.approx(2, abs=0.02))


def test_a_pmu_that_goes_silent_in_the_fault_neither_hides_nor_fakes_the_clearing():
    time = np.arange(180) / 60
    voltage = 1 - sag(time, 1, 1.2, [0.9, 0.4, 0.3])
    voltage[63:100, 0] = np.nan
    assert [event.cleared_at for event in find_events(time, voltage)] == [pytest.approx(1.2)]


@pytest.mark.parametrize(("depth", "rise"), [(0.6, 0.04), (0.6, 0.1), (0.38, 0.04), (0.15, 0.045)])
@pytest.mark.parametrize("rate", [30, 60, 120])
def test_a_small_rise_in_a_fault_is_not_its_clearing(depth, rise, rate):
    time = (np.arange(2 * rate) + 0.5) / rate
    voltage = 1 - sag(time, 1, 1.2, [depth]) + sag(time, 1.05, 1.2, [rise])
    (event,) = find_events(time, voltage)
    assert (event.cleared_at, event.lowest[0]) == pytest.approx((1.2 + 0.5 / rate, 1 - depth))
