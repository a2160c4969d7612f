"""The sources of windows that a model serves: its own kind of samples, and PMU feeds at some rates."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stvs_learn.data.measurement import FEED_NOISE, Measurement
from stvs_learn.data.spec import ModelSpec
from stvs_learn.windows import cut_window, frame_count

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns


class Source(NamedTuple):
    rate: float  # frames a second
    measurement: Measurement

    @property
    def least_noise(self) -> float:
        """The standard deviation (pu) of the noise in its cleanest windows."""
        return float(np.hypot(FEED_NOISE * (self.measurement.feed_share == 1), self.measurement.noise))

    @property
    def purest(self) -> Source:
        """Of a mixture of exact samples and a feed, the exact samples."""
        return Source(self.rate, self.measurement.replace(feed_share=float(self.measurement.feed_share == 1)))

    def with_noise(self, noise: float) -> Source:
        return Source(self.rate, self.measurement.replace(noise=max(noise, self.measurement.noise)))

    def reported(self, rate: float, frames: int) -> int:
        """How many of its frames make a window of `frames` frames at `rate`."""
        return 1 + frame_count(self.rate, (frames - 1) / rate)

    def resample(self, windows: np.ndarray, rate: float, frames: int) -> np.ndarray:
        """Its `windows`, interpolated to `frames` frames at `rate`."""
        times = np.arange(windows.shape[1] - 1) / self.rate
        return cut_window(times, windows[:, 1:], 0.0, windows[:, 0], rate, frames)

    def windows(
        self, runs: LabelledRuns, spec: ModelSpec, frames: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Windows of `frames` frames at the model's rate."""
        own = spec.replace(rate=self.rate, window=min(self.reported(spec.rate, frames) / self.rate, 5))
        parts = (
            self.resample(part.windows(own, rng, self.measurement), spec.rate, frames)
            for part in runs.chunks()
        )
        windows = np.concatenate([np.empty((0, 1 + frames, len(spec.buses)), np.float32), *parts])
        # A slow source's last frames can lie beyond what `runs` keeps. They are then gaps in every window.
        windows[:, np.isnan(windows).any(axis=0)] = np.nan
        return windows
