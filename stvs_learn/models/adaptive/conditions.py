"""The states of the measurement system that training covers."""

import math
from typing import NamedTuple

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.spec import ModelSpec
from stvs_learn.models.adaptive.modes import Modes
from stvs_learn.windows import cut_window, frame_count

FEED_RATES = (25, 30, 50, 60)  # frames a second
LEAST_NOISE, MOST_NOISE = 0.003, 0.02  # pu
MOST_GAPS = 0.75
# How often each is drawn, independently of the others.
_FEED, _NOISE, _LOST_BUSES, _GAPS, _LOST_FRAMES = 0.25, 0.22, 0.22, 0.07, 0.04
_CUTS = 3  # views of a measured window: measuring costs more than cutting
_GROUP = (32, 400)  # the fewest and the most runs that share a condition, and so its linear algebra


class Views(NamedTuple):
    """Windows as the network sees them at some frame."""

    features: np.ndarray
    prefault: np.ndarray
    labels: np.ndarray
    run: np.ndarray  # the place of each view's run in the examples


def random_views(
    examples: LabelledRuns,
    spec: ModelSpec,
    modes: Modes,
    rng: np.random.Generator,
    most_noise: float = MOST_NOISE,
) -> Views:
    """A few views of each run, from random sources, with random gaps, and up to random frames."""
    size = np.clip(len(examples) // 40, *_GROUP)
    features, prefault, runs = [], [], []
    for group in np.array_split(np.arange(len(examples)), math.ceil(len(examples) / size)):
        # Most verdicts fall in the first frames, and the hard ones in the last.
        early, late = (spec.frames + 1) ** rng.random(_CUTS), rng.uniform(1, spec.frames + 1, _CUTS)
        cuts = np.choose(rng.choice(3, _CUTS, p=[0.35, 0.3, 0.35]), [early, late, spec.frames]).astype(int)
        windows = _from_random_source(examples[group], spec, int(cuts.max()), most_noise, rng)
        for frames in cuts:
            lost = _random_gaps(1 + frames, len(spec.buses), rng)
            seen = np.where(lost, np.nan, windows[:, : 1 + frames])
            features.append(modes.describe(seen))
            prefault.append(seen[:, 0].copy())
            runs.append(group)
    run = np.concatenate(runs)
    return Views(
        np.concatenate(features), np.concatenate(prefault), examples.labels[run].astype(np.int32), run
    )


def feed_rates(spec: ModelSpec) -> list[float]:
    """The frame rates that a model is trained and calibrated for, in rising order."""
    return [*(rate for rate in FEED_RATES if rate < spec.rate), spec.rate]


def sources(spec: ModelSpec) -> list[tuple[float, Measurement]]:
    """The (rate, measurement) of the windows that `fit` tests on, and then of a feed at each rate."""
    feed = spec.measurement.replace(feed_share=1.0)
    tested = feed if spec.measurement == feed else feed.replace(feed_share=0.0)
    return [(spec.rate, tested), *((rate, feed) for rate in feed_rates(spec))]


def resampled(
    examples: LabelledRuns,
    spec: ModelSpec,
    frames: int,
    rate: float,
    measurement: Measurement,
    rng: np.random.Generator,
) -> np.ndarray:
    """Windows of `frames` frames at the model's rate, from a source of `rate` frames a second."""
    reported = 1 + frame_count(rate, (frames - 1) / spec.rate)
    windows = examples.windows(spec.replace(rate=rate, window=reported / rate), rng, measurement)
    if rate != spec.rate:
        windows = cut_window(
            np.arange(reported) / rate, windows[:, 1:], 0.0, windows[:, 0], spec.rate, frames
        )
    # A slow source's last frames can lie beyond what `examples` keeps. They are then gaps in every window.
    windows[:, np.isnan(windows).any(axis=0)] = np.nan
    return windows


def _from_random_source(
    examples: LabelledRuns, spec: ModelSpec, frames: int, most_noise: float, rng: np.random.Generator
) -> np.ndarray:
    feed = rng.random() < max(_FEED, spec.measurement.feed_share)
    noise = np.exp(rng.uniform(*np.log([LEAST_NOISE, most_noise]))) * (rng.random() < _NOISE)
    measurement = Measurement(feed_share=float(feed), noise=max(noise, spec.measurement.noise))
    return resampled(
        examples, spec, frames, rng.choice(feed_rates(spec)) if feed else spec.rate, measurement, rng
    )


def _random_gaps(rows: int, buses: int, rng: np.random.Generator) -> np.ndarray:
    """Which values of a window are lost: whole buses, single values and whole frames."""
    lost = np.zeros((rows, buses), bool)
    if rng.random() < _LOST_BUSES:
        lost[:, rng.permutation(buses)[rng.integers(1, buses + 1) :]] = True
    if rng.random() < _GAPS:
        lost |= rng.random(lost.shape) < rng.uniform(0, MOST_GAPS)
    if rng.random() < _LOST_FRAMES:
        lost[1:][rng.random(rows - 1) < rng.uniform(0, MOST_GAPS)] = True
    return lost
