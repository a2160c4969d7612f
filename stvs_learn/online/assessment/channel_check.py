"""Finding channels that are frozen, read zero or read far too high, before anything else sees their values."""

from enum import IntEnum

import numpy as np

from stvs_learn.online.assessment.detector import MAX_FAULT_DURATION
from stvs_learn.online.assessment.recent_frames import RecentFrames, hold_through_gaps

ZERO = 1e-3  # pu
HIGHEST = 1.5  # pu
# An exact simulation repeats its values while nothing happens, and so does a coarse instrument. So a repeat
# counts only against a movement of the grid, against the channel's own past, or when it goes on and on.
_MOVE, _MOVE_TIME = 0.03, 0.0485  # pu within s, at two buses: the grid has moved
_LIVELY_FRAMES = 12  # a channel that changed in so many frames on end is noisy or moving...
_STOPPED_FRAMES, _STOPPED_TIME = 20, 0.3  # ...and has stopped dead after so many repeats, and s
_LONGEST_STILL = 10.0  # s


class Condition(IntEnum):
    SOUND = 0
    STILL = 1  # it repeats, but so do most others: its values are kept, and trusted by nobody
    FROZEN = 2
    ZERO = 3
    TOO_HIGH = 4

    @property
    def wording(self) -> str:
        others = {Condition.ZERO: "zero", Condition.TOO_HIGH: f"at odds with the others: over {HIGHEST} pu"}
        return others.get(self, "frozen")


class ChannelCheck:
    """Give it frames singly or in blocks: it finds the same conditions."""

    def __init__(self, buses: int) -> None:
        self._buses = buses
        self._recent = RecentFrames(2 * _MOVE_TIME, buses)  # held through gaps
        self._latest = np.full((1, buses), np.nan, np.float32)
        self._carried: dict[str, np.ndarray] = {}

    def push(self, time: np.ndarray, voltage: np.ndarray) -> np.ndarray:
        """The Condition (time, bus) of each of these values."""
        now, there, high = time[:, np.newaxis], ~np.isnan(voltage), voltage > HIGHEST
        if high.any():  # if most are, the unit is wrong, which the model says
            high &= 2 * high.sum(axis=1, keepdims=True) < there.sum(axis=1, keepdims=True)
            voltage, there = np.where(high, np.nan, voltage), there & ~high
        held = hold_through_gaps(np.concatenate([self._latest, voltage]))
        self._latest = held[-1:]
        repeated = voltage == held[:-1]
        changed, zero = there & ~repeated, np.abs(voltage) < ZERO
        fell, rose = self._movements(time, np.where(np.abs(held[1:]) < ZERO, np.nan, held[1:]))

        changed_at = self._last("changed", changed, now)
        changes, repeats = self._count("changes", changed), self._count("repeats", repeated)
        streak = changes - self._last("changes at a repeat", repeated, changes, 0)
        was_lively = self._last("lively", changed & (streak >= _LIVELY_FRAMES), now) == changed_at
        repeats = repeats - self._last("repeats at a change", changed, repeats, 0)
        still_for = now - changed_at
        stopped = was_lively & (repeats >= _STOPPED_FRAMES) & (still_for >= _STOPPED_TIME)
        still = repeated & (stopped | (still_for > _LONGEST_STILL))
        left_behind = repeated & (fell | rose) & (still_for > _MOVE_TIME) & (repeats >= 2)
        frozen = repeated & (self._last("left behind", left_behind, now) > changed_at)
        frozen |= still & (changed.sum(axis=1, keepdims=True) > still.sum(axis=1, keepdims=True))

        # A bolted fault takes its own bus to zero, but pulls the others down too.
        faulted = self._last("fell", fell, now) > self._last("rose", rose, now)
        briefly = now - self._last("not zero", there & ~zero, now) < MAX_FAULT_DURATION
        believed = (faulted & briefly) | (self._buses == 1)
        condition = np.where(frozen, np.int8(Condition.FROZEN), still)
        condition[high] = Condition.TOO_HIGH
        return np.where(zero, np.where(believed, np.int8(0), np.int8(Condition.ZERO)), condition)

    def _movements(self, time: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the grid has just fallen, and just risen, at each frame (time, 1)."""
        recent = self._recent
        recent.extend(time, held)
        if not len(recent.time):
            return np.zeros((len(time), 1), bool), np.zeros((len(time), 1), bool)
        before = np.maximum(recent.time.searchsorted(time - _MOVE_TIME, "right") - 1, 0)
        step, witnesses = held - recent.voltage[before], min(2, max(self._buses - 1, 1))
        fell, rose = (
            (moved.sum(axis=1, keepdims=True) >= witnesses) for moved in (step < -_MOVE, step > _MOVE)
        )
        return fell, rose

    def _last(self, name: str, when: np.ndarray, rising: np.ndarray, never: float = -np.inf) -> np.ndarray:
        """At each frame, what `rising` was when `when` last held, in this block or an earlier one."""
        values = np.where(when, rising, self._carried.get(name, never))
        if len(values) > 1:
            np.maximum.accumulate(values, out=values)
        self._carried[name] = values[-1]
        return values

    def _count(self, name: str, when: np.ndarray) -> np.ndarray:
        counts = when.cumsum(axis=0) + self._carried.get(name, 0)
        self._carried[name] = counts[-1]
        return counts
