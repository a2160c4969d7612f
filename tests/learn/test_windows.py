import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn.data.measurement import EXACT, FEED_NOISE, Measurement, measure
from stvs_learn.windows import cut_window, frame_count, pmu_filter

TIMES = np.arange(-20, 60) / 100
RAMP = np.stack([TIMES, 2 * TIMES], axis=1)
LEVEL = np.array([1.0, 1.02])


@pytest.mark.parametrize(("rate", "length", "frames"), [(100, 0.25, 25), (100, 0.35, 35), (30, 0.25, 8)])
def test_frame_count(rate, length, frames):
    assert frame_count(rate, length) == frames


def test_a_window_is_the_level_and_then_the_samples_from_clearing():
    window = cut_window(TIMES, RAMP, 0.0, LEVEL, 100, 25)
    np.testing.assert_array_equal(window, np.vstack([LEVEL, RAMP[20:45]]).astype(np.float32))


@given(st.floats(-0.1, 0.2), st.sampled_from([25, 30, 50, 60, 120]), st.sampled_from([0, 1.7e9]))
def test_any_rate_phase_and_epoch_reads_the_same_line(cleared_at, rate, epoch):
    window = cut_window(epoch + TIMES, RAMP, epoch + cleared_at, LEVEL, rate, 8)
    np.testing.assert_allclose(window[1:, 0], cleared_at + np.arange(8) / rate, atol=4e-4)


def test_a_batch_equals_its_events():
    voltage, starts = np.stack([RAMP, -RAMP]), np.array([0.013, -0.004])
    batch = cut_window(TIMES, voltage, starts, np.stack([LEVEL, LEVEL]), 60, 15)
    for window, run, start in zip(batch, voltage, starts, strict=True):
        np.testing.assert_array_equal(window, cut_window(TIMES, run, start, LEVEL, 60, 15))


def test_a_gap_does_not_spread_and_nothing_is_made_up_past_the_end():
    voltage = RAMP.copy()
    voltage[-2, 0] = np.nan
    gaps = np.isnan(cut_window(TIMES, voltage, TIMES[-3], LEVEL, 100, 4)[1:])
    assert gaps.tolist() == [[False, False], [True, False], [False, False], [True, True]]


def test_the_pmu_filter_blurs_a_step_without_delay():
    step = (TIMES >= 0)[:, np.newaxis].astype(float)
    blurred = pmu_filter(TIMES, step)[:, 0]
    assert 0 < blurred[19] == pytest.approx(1 - blurred[20])
    np.testing.assert_allclose(blurred[np.abs(TIMES) > 0.025], step[np.abs(TIMES) > 0.025, 0], atol=1e-6)
    np.testing.assert_array_equal(pmu_filter(TIMES, step, 0), step)


def measured(measurement):
    step = np.broadcast_to((TIMES >= 0)[:, np.newaxis], (2000, len(TIMES), 1)).astype(np.float32)
    return measure(TIMES, step, np.ones((2000, 1)), 60, 15, measurement, np.random.default_rng(0))[..., 0]


def test_a_feed_starts_anywhere_on_the_clearing_step():
    assert (measured(EXACT) == 1).all()
    feed = measured(Measurement(feed_share=1))
    assert np.histogram(feed[:, 1], bins=5, range=(0, 1))[0].min() > 50
    assert feed[:, 6:].std() == pytest.approx(FEED_NOISE, rel=0.05)


def test_noise_has_the_level_asked_for():
    assert measured(Measurement(noise=0.01)).std() == pytest.approx(0.01, rel=0.05)
