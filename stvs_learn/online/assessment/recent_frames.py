"""The latest frames of a source, in bounded memory, and statistics of frames that have gaps."""

from collections.abc import Iterator

import numpy as np

BLOCK_FRAMES = 2048
_FEWEST_FRAMES = 16  # kept however old, so that a change across a long gap still shows


class RecentFrames:
    """The newest block of frames and the `span` seconds before it, less frames with no value at all."""

    def __init__(self, span: float, buses: int) -> None:
        self._span = span
        self.time = np.empty(0)
        self.voltage = np.empty((0, buses), np.float32)

    def extend(self, time: np.ndarray, voltage: np.ndarray) -> int:
        """Add frames, which must be later than those held. Returns the index of the first new one."""
        stale = self.index_at(self.time[-1] - self._span) if len(self.time) else 0
        stale = max(0, min(stale, len(self.time) - _FEWEST_FRAMES))
        first = len(self.time) - stale
        filled = ~np.isnan(voltage).all(axis=1)
        self.time = np.concatenate([self.time[stale:], time[filled]])
        self.voltage = np.concatenate([self.voltage[stale:], voltage[filled]], dtype=np.float32)
        return first

    def index_at(self, time: float) -> int:
        """The last frame at or before `time`, or else the first one."""
        return max(0, int(self.time.searchsorted(time, "right")) - 1)

    def snapshot(self) -> tuple[np.ndarray, np.ndarray]:
        """The times and voltages as they are now. `extend` makes new arrays, so these stay so."""
        return self.time, self.voltage

    def between(self, start: float, end: float) -> np.ndarray:
        """The frames (time, bus) from `start` to just before `end`."""
        return self.voltage[self.time.searchsorted(start) : self.time.searchsorted(end)]


def in_blocks(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    for first in range(0, len(arrays[0]), BLOCK_FRAMES):
        yield tuple(array[first : first + BLOCK_FRAMES] for array in arrays)


def hold_through_gaps(
    voltage: np.ndarray, time: np.ndarray | None = None, longest: float = np.inf
) -> np.ndarray:
    """`voltage` (time, bus) with each gap given the bus's latest value, if that is at most `longest` s old."""
    gaps = np.isnan(voltage)
    if not gaps.any():
        return voltage
    latest = np.maximum.accumulate(np.where(gaps, 0, np.arange(len(voltage))[:, np.newaxis]))
    held = voltage[latest, np.arange(voltage.shape[1])]
    if time is not None:
        held[time[:, np.newaxis] - time[latest] > longest] = np.nan
    return held


def mean_of(frames: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean of the values that are there; NaN where there is none. Unlike numpy's, it does not warn."""
    there = ~np.isnan(frames)
    count = there.sum(axis=axis)
    return frames.sum(axis=axis, where=there) / np.where(count, count, np.nan)


def median_of(frames: np.ndarray) -> np.ndarray:
    """Each bus's median of the values that are there. numpy's takes a millisecond when there are gaps."""
    if not len(frames):
        return np.full(frames.shape[1], np.nan, np.float32)
    ordered, buses = np.sort(frames, axis=0), np.arange(frames.shape[1])
    count = (~np.isnan(frames)).sum(axis=0)
    return (ordered[(count - 1) // 2, buses] + ordered[count // 2, buses]) / 2
