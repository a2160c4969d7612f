"""Watching for a lasting low voltage at all times, whether or not a fault was seen."""

import math
from typing import NamedTuple

import numpy as np

from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.online.assessment.outcome import STEP
from stvs_learn.online.assessment.recent_frames import RecentFrames, mean_of

_NORMAL_STEPS = 300  # a level that has held for so many steps is a normal one, and not an overshoot
_RECOVERED = 2.55  # s for which a bus must not be low: longer than the crest of a swing between areas
_SHORTEST_AT_END = 0.5  # s for which a bus must have been low, if the source ends
_EARLY = 1e-3  # of a step: a timestamp that is rounded down still falls in its own


class LowSpell(NamedTuple):
    """A step at which buses have been low for long."""

    time: float  # s
    voltage: np.ndarray  # (bus,), pu
    since: np.ndarray  # (bus,), s; NaN for a bus that is not low, or not yet for long


class LowVoltageWatch:
    """With no fault, a bus's normal level stands for its pre-fault one: the highest that it has held.

    A brief recovery does not end a spell, so swings in and out count too.
    """

    def __init__(self, buses: int, rule: LabelRule) -> None:
        self._rule = rule
        self._lasting = rule.longest_low or DEFAULT_RULE.longest_low or 0.0
        self.normal = np.full(buses, np.nan)  # pu
        self.ever_healthy = np.zeros(buses, bool)
        self._since, self._low_at = np.full(buses, np.nan), np.full(buses, -np.inf)
        self._step: int | None = None  # the first one that is not yet complete
        self._held: list[np.ndarray] = []  # the means (step, bus) since the normal level was last revised
        self._latest: LowSpell | None = None

    def push(self, history: RecentFrames) -> list[LowSpell]:
        """Take in the steps that `history` completes."""
        if not len(history.time):
            return []
        if self._step is None:
            self._step = math.floor(history.time[0] / STEP + _EARLY)
        if (current := math.floor(history.time[-1] / STEP + _EARLY)) <= self._step:
            return []
        frames = slice(*history.time.searchsorted((np.array([self._step, current]) - _EARLY) * STEP))
        self._step, voltage = current, history.voltage[frames]
        if not len(voltage):
            return []
        steps, starts = np.unique(np.floor(history.time[frames] / STEP + _EARLY), return_index=True)
        there = ~np.isnan(voltage)
        counts = np.add.reduceat(there, starts, dtype=np.int32)
        means = np.add.reduceat(np.where(there, voltage, 0), starts) / np.where(counts, counts, np.nan)

        if (new := np.isnan(self.normal)).any():
            first = means[(counts > 0).argmax(axis=0), np.arange(len(new))]
            # A source may start in the midst of a collapse, so no level below the rule's is a normal one.
            self.normal[new] = np.maximum(first, self._rule.low_voltage)[new]
        level = self._rule.low_level(self.normal)
        self.ever_healthy |= (means >= level).any(axis=0)
        low, spells, self._latest = means < level, [], None
        for row in np.flatnonzero(low.any(axis=1)):
            now = (steps[row] + 1) * STEP
            self._since[low[row] & (now - self._low_at > _RECOVERED)] = now - STEP
            self._low_at[low[row]] = now
            self._latest = LowSpell(now, means[row], np.where(low[row], self._since, np.nan))
            spells += self._lasted(self._latest, self._lasting + STEP / 2)
        if not low[-1].any():
            self._latest = None
        self._revise_normal(means)
        return spells

    def low_now(self) -> np.ndarray:
        """Which buses (bus,) were low in the latest step."""
        return np.isfinite(self._latest.since) if self._latest else np.zeros(len(self.normal), bool)

    def finish(self) -> list[LowSpell]:
        """The buses that are low as the source ends or breaks."""
        return self._lasted(self._latest, _SHORTEST_AT_END - STEP / 2) if self._latest else []

    @staticmethod
    def _lasted(spell: LowSpell, seconds: float) -> list[LowSpell]:
        long = spell.time - spell.since > seconds
        return [spell._replace(since=np.where(long, spell.since, np.nan))] if long.any() else []

    def _revise_normal(self, means: np.ndarray) -> None:
        self._held.append(means)
        if sum(map(len, self._held)) >= _NORMAL_STEPS:
            self.normal = np.fmax(self.normal, mean_of(np.concatenate(self._held)))
            self._held.clear()
