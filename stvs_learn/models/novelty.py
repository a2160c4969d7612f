"""The check, shared by all models, that an event is like those that the model has learnt from.

The *residual* is what the principal components of the training windows leave unexplained. It is watched by
itself, and against the window's own roughness, since noise is rough and a swapped or frozen channel is not.
The *local distance* is the Mahalanobis distance from the nearest training windows, in the scatter of those
neighbours. Other loads, or a line that opened, move the voltages in familiar patterns but in unfamiliar
proportions, and only this distance shows that.
Each is compared with what further training windows give. Collapses are wild, so they have limits of their own.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.rule import Label
from stvs_learn.models.modes import MODE_ARRAYS, Modes, fit_modes, same_gaps, span_ends
from stvs_learn.models.sources import Source

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns

MOST_MODES = 80
NEIGHBOURS = 60
MOST_RUNS, MOST_VALUES = 8000, 16_000_000  # in the windows that one check is made from
HELD_OUT_SHARE = 0.25  # of them, which set the limits
FALSE_FLAGS = np.array([0.002, 0.003, 0.005])  # the share of those that each distance may flag
LEAST_WINDOWS = 100  # a noise level with fewer is judged by the windows of all levels
NOISE_RANGE = 0.0003, 0.02  # pu
BLURRED = 0.04  # s after clearing, in which a feed says more of its own timing and filter than of the grid
_SLACK = np.log(1.1)  # on the limits, since a few windows understate them
_LEAST_SCATTER = 3e-4  # of the neighbours in any direction, as a share of the variance of all windows
_LEAST_BENDS = 10  # fewer second differences do not tell the noise
_AT_ONCE = 256  # windows
_REASONS = (
    "the event is unlike the training data: its buses do not move together as they do there",
    "the event is unlike the training data: its buses do not move together as they do there",
    "the event is unlike the training data",
)
NO_CHECK = (
    "this model has no check for events unlike its training data: "
    "give it one with `fit DATASET --from MODEL --epochs 0`"
)
INDEX = "novelty_index"  # a row (source, frames) for each set of usual windows

Arrays = dict[str, np.ndarray]


class UsualWindows:
    """What the first frames of training windows look like, from one source."""

    ARRAYS = *MODE_ARRAYS, "amplitudes", "limits"

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._modes, self._amplitudes, self._limits = Modes(arrays), arrays["amplitudes"], arrays["limits"]

    @classmethod
    def fit(
        cls, kept: np.ndarray, held_out: np.ndarray, unstable: np.ndarray, rate: float, source: Source
    ) -> Arrays:
        """Keep the whole windows `kept`, and set the limits by `held_out`. Both have `rate` frames a second."""
        frames, lowest = kept.shape[1] - 1, max(source.least_noise, NOISE_RANGE[0])
        blurred = min(round(BLURRED * rate), frames // 2) * (source.measurement.feed_share == 1)
        ends = span_ends(rate, frames)[::-2]
        ends = np.union1d(ends[ends > blurred], [0, blurred])
        gains = np.sqrt(np.diff(ends, prepend=-1)) * ((ends == 0) | (ends > blurred))
        levels = lowest * 2 ** np.arange(1 + max(round(np.log2(NOISE_RANGE[1] / lowest)), 1))
        count = min(
            MOST_MODES, (np.count_nonzero(gains) * kept.shape[2] + 1) // 2
        )  # the other equations tell the noise
        arrays = fit_modes(kept, ends, gains, int(count), levels)
        modes, present = Modes(arrays), np.ones(kept.shape[1:], bool)
        arrays["amplitudes"] = modes.fit(modes.span_means(kept, present), present).amplitudes.astype(
            np.float32
        )
        limits = arrays["limits"] = np.empty((2, len(levels), len(_REASONS)))
        distances, level = cls(arrays)._distances(held_out)
        for collapse, index in np.ndindex(limits.shape[:2]):
            alike = (unstable == collapse) | np.all(unstable != collapse)
            own = alike & (level == index)
            for reason, chosen in enumerate([alike, alike, own if own.sum() >= LEAST_WINDOWS else alike]):
                highest = np.quantile(distances[chosen, reason], 1 - FALSE_FLAGS[reason], method="higher")
                limits[collapse, index, reason] = highest + _SLACK
        return arrays

    def doubts(self, windows: np.ndarray, unstable: np.ndarray) -> list[str]:
        distances, level = self._distances(windows)
        beyond = distances > self._limits[unstable.astype(int), level]
        return [_REASONS[row.argmax()] if row.any() else "" for row in beyond]

    def _distances(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms (window, reason) of the squared distances, and each window's noise level."""
        modes = self._modes
        distances, levels = np.empty((len(windows), len(_REASONS))), np.empty(len(windows), int)
        for group in same_gaps(windows):
            present = np.isfinite(windows[group[0]])
            fit = modes.fit(modes.span_means(windows[group], present), present)
            residual = fit.misfit + 2 * np.log(modes.noise_levels[fit.level])
            noise = np.maximum(roughness(windows[group]), modes.noise_levels[0])
            distances[group, 0], distances[group, 1], levels[group] = (
                residual,
                residual - 2 * np.log(noise),
                fit.level,
            )
            for level in np.unique(fit.level):
                blur = modes.uncertainty(present, level) + _LEAST_SCATTER * np.eye(modes.count)
                own = np.flatnonzero(fit.level == level)
                for some in np.array_split(own, 1 + len(own) // _AT_ONCE):
                    distances[group[some], 2] = self._local_distance(fit.amplitudes[some], blur)
        return distances, levels

    def _local_distance(self, amplitudes: np.ndarray, blur: np.ndarray) -> np.ndarray:
        sizes, lengths = self._metric
        farness = lengths - (2 * sizes * amplitudes).astype(np.float32) @ self._amplitudes.T
        count = min(NEIGHBOURS, len(lengths))
        neighbours = self._amplitudes[np.argpartition(farness, count - 1, axis=1)[:, :count]].astype(float)
        middle = neighbours.mean(axis=1, keepdims=True)
        scatter, offset = neighbours - middle, amplitudes[:, np.newaxis] - middle
        covariance = scatter.mT @ scatter / count + blur
        return np.log1p(offset @ np.linalg.solve(covariance, offset.mT)).ravel()

    @cached_property
    def _metric(self) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's weight in the search for neighbours, and each kept window's squared length by it."""
        sizes = np.linalg.norm(self._modes.shapes, axis=(0, 1))
        return sizes, self._amplitudes**2 @ sizes


class NoveltyCheck:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._usual: dict[int, dict[int, UsualWindows]] = {}
        for source, frames in arrays.get(INDEX, np.empty(0)).tolist():
            own = {name: arrays[_stored_name(source, frames, name)] for name in UsualWindows.ARRAYS}
            self._usual.setdefault(source, {})[frames] = UsualWindows(own)

    def doubts(self, windows: np.ndarray, labels: np.ndarray, source: int) -> list[str]:
        """For each of `windows` (window, rows so far, bus), how it is unlike the training data, or ""."""
        unstable = labels == Label.UNSTABLE
        if not self._usual:
            return ["" if alarm else NO_CHECK for alarm in unstable]
        usual = self._usual.get(source, self._usual[0])
        length = max(frames for frames in usual if frames < windows.shape[1])
        return usual[length].doubts(windows[:, : 1 + length], unstable)

    def warm_up(self, window: np.ndarray, source: int) -> None:
        for frames, usual in self._usual.get(source, self._usual.get(0, {})).items():
            usual.doubts(window[np.newaxis, : 1 + frames], np.zeros(1))


def fit_novelty(
    runs: LabelledRuns,
    spec: ModelSpec,
    lengths: Sequence[tuple[Source, Sequence[int]]],
    rng: np.random.Generator,
    served_noise: Sequence[float] = (),
) -> Arrays:
    """The arrays of a check of each source's windows, at these `lengths` in frames.

    `served_noise` lists further noise (pu) that the model copes with, and that is no cause for doubt.
    """
    longest = max(max(frames) for _, frames in lengths)
    count = int(np.clip(MOST_VALUES // (longest * len(spec.buses)), 500, MOST_RUNS))
    runs = runs.distinct().at_most(count, int(rng.integers(2**32)))
    held_out, kept = runs[: (cut := round(HELD_OUT_SHARE * len(runs)))], runs[cut:]
    usual = {}
    for index, (source, frames) in enumerate(lengths):
        parts = [(source, held_out)]
        parts += [(source.with_noise(noise), held_out[: len(held_out) // 6]) for noise in served_noise]
        windows = source.windows(kept, spec, max(frames), rng)
        checks = np.concatenate([each.windows(some, spec, max(frames), rng) for each, some in parts])
        unstable = np.concatenate([some.labels for _, some in parts]) == Label.UNSTABLE
        whole = (
            np.isfinite(windows[0] + checks[0]).all(axis=1).sum() - 1
        )  # a slow feed can lack the last frames
        for length in np.unique(np.minimum(frames, whole)).tolist():
            rows = np.s_[:, : 1 + length]
            usual[index, length] = UsualWindows.fit(windows[rows], checks[rows], unstable, spec.rate, source)
    return novelty_arrays(usual)


def roughness(windows: np.ndarray) -> np.ndarray:
    """The white noise (pu) that would give each window's second differences in time, away from the clearing."""
    bends = np.abs(np.diff(windows[:, 1 + (windows.shape[1] - 1) // 3 :], 2, axis=1))
    known = np.isfinite(bends)
    typical = bends.sum(axis=(1, 2), where=known) / known.sum(axis=(1, 2)).clip(min=1)
    return np.where(known.sum(axis=(1, 2)) < _LEAST_BENDS, NOISE_RANGE[1], typical / np.sqrt(12 / np.pi))


def novelty_arrays(usual: Mapping[tuple[int, int], Arrays]) -> Arrays:
    """The arrays of a NoveltyCheck, from those of its UsualWindows by source and length."""
    arrays = {_stored_name(*key, name): array for key, own in usual.items() for name, array in own.items()}
    return arrays | {INDEX: np.array(list(usual), int).reshape(-1, 2)}


def _stored_name(source: int, frames: int, name: str) -> str:
    return f"novelty_{source}_{frames}_{name}"
