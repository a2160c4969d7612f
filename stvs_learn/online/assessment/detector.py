"""Finding faults, and the instants at which they clear, from voltage magnitudes alone.

A fault and its clearing change the network at once, so both are steps. Swings, drift and recovery are not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stvs_learn.online.assessment.recent_frames import RecentFrames, hold_through_gaps, in_blocks, median_of

MIN_DROP = 0.08  # pu: a smaller step down is not a fault
MIN_DROP_WHILE_SETTLING = 0.25  # pu: motors and converters make steps of their own after a fault
SETTLING_TIME = 5.0  # s after an event
MAX_FAULT_DURATION = 1.0  # s

# Odd values, so that no usual frame rate puts a frame exactly on a boundary.
_STEP_TIME = 0.0485  # s: a step is this quick, even through a PMU's filter
_CALM_LAGS = np.array([_STEP_TIME, 0.0985, 0.1485])  # s before a frame: where the level before a step is read
_CALM_RATIO = 4.0  # a step down is this many times the movement before it
_PREFAULT_SPAN = 0.2  # s
_LONGEST_HOLD = 0.2985  # s for which a bus's last value stands in for a gap
_MIN_RISE = 0.04  # pu
_MIN_RISE_SHARE = 0.1  # of the fault's depth: stalled motors hold the voltage down after clearing
_TOP_LAG = 0.0145  # s: a step up has ended when it gains under _TOP_SHARE of its height in this time
_TOP_SHARE = 0.3
_MAX_RISE_TIME = 0.0985  # s
# A filter's ringing, an arc or a far breaker can lift the voltage a little while the fault is still on.
_SURE_RISE = 0.06  # pu, and...
_SURE_RISE_SHARE = 0.25  # ...of the depth: a clearing wins back less only in a collapse
# A smaller rise is the clearing only if none twice as high comes soon, or while a backup breaker may yet open.
_SMALL_RISE_WAIT = 0.1485  # s after it
_BACKUP_CLEARING = 0.4485  # s after the fault began


@dataclass
class Event:
    """One fault or sag. Times are the source's, in seconds; voltages are (bus,) in pu."""

    started_at: float
    prefault: np.ndarray
    lowest: np.ndarray  # during the fault
    quiet_for: float  # since the event before it ended
    cleared_at: float | None = None  # the first frame past half of the step up
    ended_at: float | None = None  # the frame that confirmed the clearing, or at which waiting for it stopped

    @property
    def origin(self) -> float:
        """What the times after it count from: its clearing, or else its start."""
        return self.started_at if self.cleared_at is None else self.cleared_at

    @property
    def fault_end(self) -> float:
        """Its clearing, or else the last time at which its fault was seen."""
        return self.ended_at if self.cleared_at is None and self.ended_at is not None else self.origin


class _Rise(NamedTuple):
    """A step up that is under way."""

    foot: float  # s
    noticed_at: float
    depth: np.ndarray  # (bus,), pu: each bus counts by its drop, so distant buses add little noise


class _Clearing(NamedTuple):
    at: float
    height: float  # pu, at the deepest bus
    lowest: np.ndarray  # in the fault before it


class Detector:
    """Give it frames singly or in blocks: it finds the same events."""

    def __init__(self, buses: int) -> None:
        self._history = RecentFrames(_PREFAULT_SPAN + 2 * _CALM_LAGS[-1], buses)
        self._fault: Event | None = None  # the one that is on now
        self._rise: _Rise | None = None
        self._clearing: _Clearing | None = None  # the best candidate so far
        self._last_end = -np.inf

    def push(self, time: np.ndarray, voltage: np.ndarray) -> list[Event]:
        """The events that start in these frames (time, bus). Later calls fill in how each one ends."""
        frame = self._history.extend(time, voltage)
        held = self._held()
        started = []
        while frame < len(held):
            if self._fault:
                self._follow(self._fault, held, frame)
            elif (onset := self._next_onset(held, frame)) is None:
                break
            else:
                frame, self._fault = onset, self._begin(onset)
                started.append(self._fault)
            frame += 1
        return started

    def finish(self) -> None:
        """End the fault that is still on, if any: no more frames are coming for now."""
        if self._fault:
            last = len(self._history.time) - 1
            if self._rise:
                self._weigh_rise(self._fault, self._rise, self._held(), last)
            self._end(self._fault, last)

    def _held(self) -> np.ndarray:
        return hold_through_gaps(self._history.voltage, self._history.time, _LONGEST_HOLD)

    def _next_onset(self, held: np.ndarray, first: int) -> int | None:
        time = self._history.time
        # Looking back no further than the last event lets a second fault show right after a clearing.
        earlier = np.maximum(time[first:] - _CALM_LAGS[:, np.newaxis], self._last_end)
        before = held[np.maximum(time.searchsorted(earlier, "right") - 1, 0)]
        low, high = np.fmin.reduce(before), np.fmax.reduce(before)
        drop = low - held[first:]
        least = np.where(time[first:] - self._last_end < SETTLING_TIME, MIN_DROP_WHILE_SETTLING, MIN_DROP)
        stepped = ((drop > least[:, np.newaxis]) & (drop > _CALM_RATIO * (high - low))).any(axis=1)
        return first + int(stepped.argmax()) if stepped.any() else None

    def _begin(self, frame: int) -> Event:
        now = float(self._history.time[frame])
        prefault = level_before(self._history, now, self._last_end)
        return Event(now, prefault, self._history.voltage[frame].copy(), now - self._last_end)

    def _follow(self, fault: Event, held: np.ndarray, frame: int) -> None:
        history = self._history
        now, voltage = history.time[frame], history.voltage[frame]
        if self._rise is None:
            fault.lowest = np.fmin(fault.lowest, voltage)
            foot = min(history.index_at(max(now - _STEP_TIME, fault.started_at)), frame - 1)
            floor = np.fmin.reduce(held[foot:frame])
            depth = np.where((fault.prefault > floor) & ~np.isnan(voltage), fault.prefault - floor, 0)
            rise = np.nansum(depth * (voltage - floor))
            least = max(_MIN_RISE_SHARE, _MIN_RISE / max(depth.max(), MIN_DROP)) * depth @ depth
            lasted = now - fault.started_at
            if self._clearing and now - self._clearing.at > _SMALL_RISE_WAIT and lasted > _BACKUP_CLEARING:
                self._end(fault, frame)
            elif rise > least:
                self._rise = _Rise(history.time[foot], now, depth)
            elif lasted > MAX_FAULT_DURATION:
                self._end(fault, frame)
        else:
            _, level = self._levels(self._rise, held, frame)
            gain = level[-1] - level[max(history.index_at(now - _TOP_LAG) - frame - 1, -len(level))]
            topped = gain < _TOP_SHARE * (level[-1] - level.min())
            if (topped or now - self._rise.noticed_at > _MAX_RISE_TIME) and self._weigh_rise(
                fault, self._rise, held, frame
            ):
                self._end(fault, frame)

    def _levels(self, rise: _Rise, held: np.ndarray, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """The times, and the weighted voltage, from the foot of the step up to `frame`."""
        frames = slice(self._history.index_at(rise.foot), frame + 1)
        return self._history.time[frames], np.nansum(held[frames] * rise.depth, axis=1)

    def _weigh_rise(self, fault: Event, rise: _Rise, held: np.ndarray, frame: int) -> bool:
        """Take the step up that ends at `frame` as a candidate. Returns whether it is surely the clearing."""
        time, level = self._levels(rise, held, frame)
        bottom = int(level[:-1].argmin())  # the voltage may still have been falling at the foot
        top = level[bottom:].max()
        past_half = level[bottom:] >= (level[bottom] + top) / 2
        share = (top - level[bottom]) / (rise.depth @ rise.depth)
        height, self._rise = share * rise.depth.max(), None
        if self._clearing and height < 2 * self._clearing.height:
            return False
        self._clearing = _Clearing(float(time[bottom + past_half.argmax()]), height, fault.lowest)
        return share >= _SURE_RISE_SHARE and height >= _SURE_RISE

    def _end(self, fault: Event, frame: int) -> None:
        if self._clearing:
            fault.cleared_at, _, fault.lowest = self._clearing
        fault.ended_at = self._last_end = float(self._history.time[frame])
        self._fault = self._rise = self._clearing = None


def level_before(history: RecentFrames, onset: float, earliest: float = -np.inf) -> np.ndarray:
    """The pre-fault voltages (bus,) of a fault that starts at `onset`, from no frame before `earliest`."""
    last = history.index_at(onset - _STEP_TIME)
    first = history.index_at(max(onset - _STEP_TIME - _PREFAULT_SPAN, earliest))
    return median_of(history.voltage[min(first, last) : last + 1])


def find_events(time: np.ndarray, voltage: np.ndarray) -> list[Event]:
    """The faults and sags in `voltage` (time, bus), in pu at the rising `time` (s). No model is needed."""
    detector = Detector(voltage.shape[1])
    events = [event for block in in_blocks(time, voltage) for event in detector.push(*block)]
    detector.finish()
    return events
