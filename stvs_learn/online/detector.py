"""Finding faults, and the instants at which they clear, from voltage magnitudes alone.

A fault and its clearing change the network at once, so both are steps. Swings, drift and recovery are not.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from stvs_learn.online.history import RecentFrames, in_blocks

MIN_DROP = 0.08  # pu: a smaller step down is not a fault
MIN_DROP_WHILE_SETTLING = 0.25  # pu: motors and converters make steps of their own after a fault
SETTLING_TIME = 5.0  # s after an event
MAX_FAULT_DURATION = 1.0  # s

# Odd values, so that no usual frame rate puts a frame exactly on a boundary.
_STEP_TIME = 0.0485  # s: a step is this quick, even through a PMU's filter
_CALM_LAGS = np.array([_STEP_TIME, 0.0985, 0.1485])  # s before a frame: where the level before a step is read
_CALM_RATIO = 4.0  # a step down is this many times the movement before it
_PREFAULT_SPAN = 0.2  # s
_MIN_RISE = 0.04  # pu
_MIN_RISE_SHARE = 0.1  # of the fault's depth: stalled motors hold the voltage down after clearing
_TOP_LAG = 0.0145  # s: a step up has ended when it gains under _TOP_SHARE of its height in this time
_TOP_SHARE = 0.3
_MAX_RISE_TIME = 0.0985  # s


@dataclass
class Event:
    """One fault or sag. Times are the source's, in seconds; voltages are (bus,) in pu."""

    started_at: float
    prefault: np.ndarray
    lowest: np.ndarray  # during the fault
    quiet_for: float  # since the event before it ended
    cleared_at: float | None = None  # the first frame past half of the step up
    ended_at: float | None = None  # the frame that confirmed the clearing, or at which waiting for it stopped


class Detector:
    """Give it frames singly or in blocks: it finds the same events."""

    def __init__(self, buses: int) -> None:
        self._history = RecentFrames(_PREFAULT_SPAN + 2 * _CALM_LAGS[-1], buses)
        self._fault: Event | None = None  # the one that is on now
        self._rise: tuple[float, float, np.ndarray] | None = (
            None  # its foot, when it was noticed, bus weights
        )
        self._last_end = -np.inf

    def push(self, time: np.ndarray, voltage: np.ndarray) -> list[Event]:
        """The events that start in these frames (time, bus). Later calls fill in how each one ends."""
        frame = self._history.extend(time, voltage)
        held = _hold_through_gaps(self._history.voltage)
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
            self._end(self._fault, _hold_through_gaps(self._history.voltage), len(self._history.time) - 1)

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
        history = self._history
        now = float(history.time[frame])
        last = history.index_at(now - _STEP_TIME)
        first = history.index_at(max(now - _STEP_TIME - _PREFAULT_SPAN, self._last_end))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a bus may be all gaps
            prefault = np.nanmedian(history.voltage[min(first, last) : last + 1], axis=0)
        return Event(now, prefault, history.voltage[frame].copy(), now - self._last_end)

    def _follow(self, fault: Event, held: np.ndarray, frame: int) -> None:
        history = self._history
        now, voltage = history.time[frame], history.voltage[frame]
        if self._rise is None:
            fault.lowest = np.fmin(fault.lowest, voltage)
            foot = history.index_at(max(now - _STEP_TIME, fault.started_at))
            floor = np.fmin.reduce(held[foot:frame])
            # Each bus counts by how far the fault pulled it down, so distant buses add little noise.
            depth = np.where((fault.prefault > floor) & ~np.isnan(voltage), fault.prefault - floor, 0)
            rise = np.nansum(depth * (voltage - floor))
            if rise > max(
                _MIN_RISE_SHARE * depth @ depth, _MIN_RISE * depth @ depth / max(depth.max(), MIN_DROP)
            ):
                self._rise = history.time[foot], now, depth
            elif now - fault.started_at > MAX_FAULT_DURATION:
                self._end(fault, held, frame)
        else:
            _, level = self._levels(held, frame)
            gain = level[-1] - level[max(history.index_at(now - _TOP_LAG) - frame - 1, -len(level))]
            if gain < _TOP_SHARE * (level[-1] - level.min()) or now - self._rise[1] > _MAX_RISE_TIME:
                self._end(fault, held, frame)

    def _levels(self, held: np.ndarray, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """The times, and the weighted voltage, from the foot of the step up to `frame`."""
        assert self._rise
        foot, _, weights = self._rise
        frames = slice(self._history.index_at(foot), frame + 1)
        return self._history.time[frames], np.nansum(held[frames] * weights, axis=1)

    def _end(self, fault: Event, held: np.ndarray, frame: int) -> None:
        if self._rise:
            time, level = self._levels(held, frame)
            bottom = int(level[:-1].argmin())  # the voltage may still have been falling at the foot
            past_half = level[bottom:] >= (level[bottom] + level[bottom:].max()) / 2
            fault.cleared_at = float(time[bottom + past_half.argmax()])
        fault.ended_at = self._last_end = float(self._history.time[frame])
        self._fault = self._rise = None


def find_events(time: np.ndarray, voltage: np.ndarray) -> list[Event]:
    """The faults and sags in `voltage` (time, bus), in pu at the rising `time` (s). No model is needed."""
    detector = Detector(voltage.shape[1])
    events = [event for block in in_blocks(time, voltage) for event in detector.push(*block)]
    detector.finish()
    return events


def _hold_through_gaps(voltage: np.ndarray) -> np.ndarray:
    """`voltage` with each gap given the bus's latest value."""
    gaps = np.isnan(voltage)
    if not gaps.any():
        return voltage
    latest = np.maximum.accumulate(np.where(gaps, 0, np.arange(len(voltage))[:, np.newaxis]))
    return np.take_along_axis(voltage, latest, axis=0)
