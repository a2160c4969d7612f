"""The latest frames of a source, in bounded memory."""

from collections.abc import Iterator

import numpy as np

RATES = (10, 100_000)  # frames a second that a source may have
MAX_STEP_BACK = 1.0  # s: a frame may come late, but a longer step back is a clock that started again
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


def in_blocks(time: np.ndarray, voltage: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(time), BLOCK_FRAMES):
        yield time[first : first + BLOCK_FRAMES], voltage[first : first + BLOCK_FRAMES]
