"""Merging streams by timestamp, as a concentrator does: each instant waits a short while for the slowest."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stvs_learn.online.channels.limits import MAX_STEP_BACK
from stvs_learn.online.streams.stream import BusFrame, Stream

MAX_DELAY = 0.2  # s
_START_UP = 2.0  # s for which a stream that has not yet answered is waited for
_FLOWING = 0.5  # s since its last frame, in which a stream is waited for
_HOLD = 1.0  # s beyond the longest delay: a frame that still waits then has a clock that is ahead
_SAME = 0.1  # of a frame: timestamps that are so close are one instant


class Instant(NamedTuple):
    time: float  # s since 1970
    values: list[np.ndarray | None]  # each stream's, as in `BusFrame`


class Merger:
    """The streams that carry most of the buses set the time, so that one wrong clock cannot blind the rest."""

    def __init__(self, streams: Sequence[Stream], max_delay: float = MAX_DELAY) -> None:
        self._streams, self._max_delay = streams, max_delay
        self._began: float | None = None
        self._last = -np.inf  # the latest instant given out
        self._previous: dict[Stream, BusFrame] = {}

    def release(self, now: float, flush: bool = False) -> Iterator[Instant]:
        """The instants that are complete, or overdue at `now` (monotonic). Time goes back only by a long step."""
        self._began = now if self._began is None else self._began
        unanswered = any(not (s.frames or s.loss or s.mistake) for s in self._streams)
        if unanswered and not flush and now - self._began < _START_UP:
            return
        for stream in self._streams if flush else ():
            if stream.ahead:
                stream.pending.clear()
        flowing = {
            stream: stream.latest.time
            for stream in self._streams
            if stream.latest and not (stream.loss or flush) and now - stream.latest.arrived < _FLOWING
        }
        reached = self._reached_by_most(flowing)
        if reached < self._last - MAX_STEP_BACK:
            self._last = -np.inf
        while due := self._next_frame():
            instant = due[1].time - _SAME / due[0].rate
            complete = all(latest >= instant for latest in flowing.values())
            if not (complete or (reached >= instant and now - due[1].arrived >= self._max_delay)):
                break
            self._last = due[1].time
            yield Instant(self._last, [self._value_at(stream, self._last) for stream in self._streams])
        for stream in self._streams:
            while stream.pending and now - stream.pending[0].arrived > self._max_delay + _HOLD:
                stream.pending.popleft()
                stream.ahead = True

    @staticmethod
    def _reached_by_most(flowing: dict[Stream, float]) -> float:
        """The latest timestamp that over half of the buses have reached. This computer's clock breaks a tie."""
        if len(flowing) < 2:
            return next(iter(flowing.values()), np.inf)
        today = time.time()
        weights = {
            s: float(
                len(s.channels.buses) if s.channels and s.latest and s.usable_at == s.latest.arrived else 0
            )
            for s in flowing
        }
        weights[min(flowing, key=lambda stream: abs(flowing[stream] - today))] += 0.5
        remaining = sum(weights.values()) / 2
        for stream in sorted(flowing, key=flowing.__getitem__, reverse=True):
            if (remaining := remaining - weights[stream]) < 0:
                break
        return flowing[stream]

    def _next_frame(self) -> tuple[Stream, BusFrame] | None:
        """The frame that sets the next instant: the fastest stream's, unless it lacks the earliest one."""
        for stream in self._streams:
            while stream.pending and stream.pending[0].time <= self._last + _SAME / stream.rate:
                self._previous[stream] = stream.pending.popleft()
                stream.late_frames += 1
        heads = [(stream, stream.pending[0]) for stream in self._streams if stream.pending]
        earliest = min((frame.time for _, frame in heads), default=0.0)
        near = [
            (stream, frame) for stream, frame in heads if frame.time < earliest + (1 - _SAME) / stream.rate
        ]
        return max(near, key=lambda head: head[0].rate, default=None)

    def _value_at(self, stream: Stream, instant: float) -> np.ndarray | None:
        """The stream's values at `instant`, between two of its frames if need be, but never across a gap."""
        if not stream.rate:
            return None
        same, pending = _SAME / stream.rate, stream.pending
        while pending and pending[0].time <= instant + same:
            self._previous[stream], stream.late_frames, stream.ahead = pending.popleft(), 0, False
        if (before := self._previous.get(stream)) is None or before.time > instant + same:
            return None
        if before.time >= instant - same:
            return before.values
        if not pending or (span := pending[0].time - before.time) > 1.5 / stream.rate:
            return None
        if pending[0].values.shape != before.values.shape:  # the configuration changed between them
            return None
        return before.values + (pending[0].values - before.values) * ((instant - before.time) / span)
