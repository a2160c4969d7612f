"""What the assessor has been given lately, once checked, and a notice of whatever was wrong with it."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stvs_learn.online.assessment.channel_check import ChannelCheck, Condition
from stvs_learn.online.assessment.recent_frames import RecentFrames, mean_of

_SPAN = 7.0  # s of frames: the longest fault and window, with the level before them
_LONGEST_SILENCE = 1.0  # s with no usable value
_NOTICE_INTERVAL = 60.0  # s of soundness, after which the same trouble of a channel is named again
_LATELY = 0.25  # s
_MAX_NOTICES = 1000


class Notice(NamedTuple):
    time: float  # s
    buses: tuple[int, ...]  # none if it concerns the whole source
    problem: str


class Inputs:
    """Frames of `buses`. `voltage` holds those of the model's, and `lowest` the lowest phase of every one."""

    def __init__(self, buses: Sequence[int], model_buses: Sequence[int]) -> None:
        self.buses, self.model_buses = tuple(buses), tuple(model_buses)
        places = {bus: place for place, bus in enumerate(buses)}
        self._places = np.array([places.get(bus, -1) for bus in model_buses])
        self._in_order = self.buses == self.model_buses
        self._check = ChannelCheck(len(buses))
        self.voltage, self.lowest = RecentFrames(_SPAN, len(model_buses)), RecentFrames(_SPAN, len(buses))
        self.notices: deque[Notice] = deque(maxlen=_MAX_NOTICES)  # the caller takes them out
        self.condition = np.zeros(len(buses), np.int8)  # in the latest frame
        self._troubles = RecentFrames(_SPAN, len(buses))  # the Conditions, NaN where sound
        self._troubled_at = np.full((len(Condition), len(buses)), -np.inf)
        self._usable_at: float | None = None
        self.now = -np.inf

    def push(self, time: np.ndarray, voltage: np.ndarray, lowest: np.ndarray | None) -> np.ndarray:
        """Take in frames (time, bus). Returns the checked voltages of the model's buses."""
        voltage = np.where(np.isfinite(voltage), voltage, np.nan).astype(np.float32, copy=False)
        lowest = voltage if lowest is None else lowest
        condition = self._check.push(time, voltage)
        self.condition = np.where(np.isnan(voltage[-1]), self.condition, condition[-1])
        if condition.any():
            self._note_troubles(time, condition)
            voltage, lowest = (np.where(condition >= Condition.FROZEN, np.nan, v) for v in (voltage, lowest))
        if self._usable_at is None:
            self._usable_at = time[0]
        first, self.now = self.lowest.extend(time, lowest), time[-1]
        self._note_silences(self.lowest.time[first:])
        self.voltage.extend(time, voltage := self.of_model(voltage))
        return voltage

    def finish(self) -> None:
        self._note_silences(np.array([self.now]))

    def of_model(self, values: np.ndarray) -> np.ndarray:
        """`values` (..., bus) at the model's buses. One that the source lacks is NaN."""
        return values if self._in_order else np.where(self._places < 0, np.nan, values[..., self._places])

    def problems(self, start: float, end: float) -> dict[int, str]:
        """The buses that were not sound at some time from `start` to `end`."""
        worst = np.fmax.reduce(self._troubles.between(start, end + 1e-6), initial=0)
        return {self.buses[place]: Condition(int(worst[place])).wording for place in np.flatnonzero(worst)}

    def latest_voltages(self) -> dict[int, float]:
        """Of each bus that has had a usable value of late: the mean of its lowest phase, in pu."""
        means = mean_of(self.lowest.between(self.now - _LATELY, np.inf))
        return {bus: float(mean) for bus, mean in zip(self.buses, means, strict=True) if np.isfinite(mean)}

    def latest_problems(self) -> dict[int, str]:
        return self.problems(self.now - _LATELY, self.now)

    def _note_troubles(self, time: np.ndarray, condition: np.ndarray) -> None:
        self._troubles.extend(time, np.where(condition, condition, np.nan))
        named = np.where(condition == Condition.STILL, Condition.FROZEN, condition)
        for kind in (Condition.FROZEN, Condition.ZERO, Condition.TOO_HIGH):
            troubled = named == kind
            first, some = time[troubled.argmax(axis=0)], troubled.any(axis=0)
            new = some & (first - self._troubled_at[kind] > _NOTICE_INTERVAL)
            for began in np.unique(first[new]):
                buses = tuple(self.buses[place] for place in np.flatnonzero(new & (first == began)))
                self.notices.append(Notice(float(began), buses, kind.wording))
            self._troubled_at[kind, some] = time[-1]

    def _note_silences(self, usable: np.ndarray) -> None:
        if len(usable) and self._usable_at is not None:
            if usable[-1] - self._usable_at > _LONGEST_SILENCE:
                times = np.append(self._usable_at, usable)
                for at in np.flatnonzero(np.diff(times) > _LONGEST_SILENCE):
                    problem = f"no usable data for {times[at + 1] - times[at]:.1f} s"
                    self.notices.append(Notice(float(times[at]), (), problem))
            self._usable_at = usable[-1]
