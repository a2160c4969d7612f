"""How simulated voltages become the windows that instruments would give."""

import numpy as np
from pydantic import Field

from stvs_learn.windows import PMU_FILTER_SPAN, cut_window, pmu_filter
from stvs_sim.common.validation import Settings

FEED_NOISE = 0.002  # pu, standard deviation
CLEARING_ERROR = (-1.0, 1.5)  # frames by which a detector is early or late; the frame phase is part of it
WIDEST_FILTER = 2 * PMU_FILTER_SPAN  # s
_SHORTEST_FRAME = 1 / 60  # s: a faster feed is no sharper, since the PMU's filter is as wide
_FILTER_VALUES = 4_000_000  # filter weights held at a time


class Measurement(Settings):
    # A feed has a random frame phase, a misplaced clearing instant, a PMU filter's blur and FEED_NOISE.
    feed_share: float = Field(default=0.0, ge=0, le=1)  # of the windows; the others hold the exact samples
    noise: float = Field(
        default=0.0, ge=0, le=0.2
    )  # pu, standard deviation of the noise added to every window


EXACT = Measurement()


def margin(rate: float) -> float:
    """How far (s) a feed's window can draw on samples before and after the exact one."""
    return max(CLEARING_ERROR) * max(1 / rate, _SHORTEST_FRAME) + WIDEST_FILTER / 2


def measure(
    times: np.ndarray,
    voltage: np.ndarray,
    prefault: np.ndarray,
    rate: float,
    frames: int,
    measurement: Measurement,
    rng: np.random.Generator,
) -> np.ndarray:
    """A window for each run in `voltage` (run, time, bus), whose `times` count from clearing."""
    fed = rng.random(len(voltage)) < measurement.feed_share
    cleared_at = fed * rng.uniform(*CLEARING_ERROR, len(fed)) * max(1 / rate, _SHORTEST_FRAME)
    if fed.any():
        voltage = voltage.copy()
        runs, spans = np.flatnonzero(fed), rng.uniform(0, WIDEST_FILTER, fed.sum())
        for part in np.array_split(np.arange(len(runs)), 1 + len(runs) * len(times) ** 2 // _FILTER_VALUES):
            voltage[runs[part]] = pmu_filter(times, voltage[runs[part]], spans[part])
    windows = cut_window(times, voltage, cleared_at, prefault, rate, frames)
    noise = np.hypot(fed * FEED_NOISE, measurement.noise).astype(np.float32)
    noisy = np.flatnonzero(noise)
    draws = rng.standard_normal((len(noisy), *windows.shape[1:]), dtype=np.float32)
    windows[noisy] += noise[noisy, np.newaxis, np.newaxis] * draws
    return windows
