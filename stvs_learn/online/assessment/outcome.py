"""The label rule, applied to the voltages that are measured after an event, while they come in."""

import math
from typing import NamedTuple

import numpy as np

from stvs_learn.labelling.rule import Label, LabelRule, judge, tvsi
from stvs_learn.online.assessment.recent_frames import RecentFrames, hold_through_gaps, mean_of

DEFAULT_HORIZON = 5.0  # s after clearing: the length of a run, where no model says otherwise
STEP = 0.1  # s: the rule sees means over this time, so that noise neither makes nor breaks a low voltage
_SHORTEST_RUN = 4.0  # s: in a source that ends sooner, a low voltage may yet recover
_EARLY = 1e-4  # s: a timestamp that is rounded down still falls in its own step
_RECOVERING = 0.002  # pu a step
_COLLAPSED = 0.5  # pu: a bus that has fallen back below this rises by a pole slip, and is not recovering
_CLOSE_FAULT = 2.0  # s before the horizon: a new fault's own dip would decide the label
_SEVERITY = {None: 0, Label.STABLE: 1, Label.FIDVR: 2, Label.UNSTABLE: 3}
_UNRECOVERED = 0.03  # pu below the pre-fault level: a bus that is out of sight may then well be low


def is_worse(label: Label | None, than: Label | None) -> bool:
    return _SEVERITY[label] > _SEVERITY[than]


class Outcome(NamedTuple):
    """What the measured voltages have shown. Until it is `final`, the label can only get worse."""

    label: Label | None  # None if they cannot tell
    after: float  # s after clearing, or after the start of an event with no clearing
    voltage: np.ndarray  # (bus,), pu, of the lowest phase at that time
    low: np.ndarray  # (bus,)
    final: bool
    doubt: str = ""
    blind: bool = False  # whether buses that may be low are out of sight


class Recovery:
    """One event's run, from `origin` (s) for `horizon` s. `prefault` (bus,) is in pu, and `gaps` are left out."""

    def __init__(
        self, origin: float, horizon: float, prefault: np.ndarray, rule: LabelRule, gaps: np.ndarray
    ) -> None:
        self._prefault, self._gaps = prefault, gaps
        self._origin, self._horizon, self._rule = origin, horizon, rule
        self._level = rule.low_level(prefault)
        self._steps = self._planned = max(round(horizon / STEP), 2)
        self._means = np.full((2 * self._planned, len(prefault)), np.nan, np.float32)
        self._done, self._label = 0, Label.STABLE

    def postpone(self, fault_at: float) -> None:
        """Give the grid time to recover from a new fault too, up to twice the horizon in all."""
        if (late := fault_at - self._origin) > self._planned * STEP - _CLOSE_FAULT:
            self._steps = max(self._steps, min(math.ceil(late / STEP) + self._planned, len(self._means)))

    def advance(self, history: RecentFrames, now: float) -> Outcome | None:
        """Take in the steps that have passed by `now`. Returns an outcome if it is worse, or final."""
        disturbed = False
        while self._done < self._steps and self._origin + (self._done + 1) * STEP - _EARLY <= now:
            mean = self._take_step(history)
            disturbed |= bool((mean < self._level).any()) or self._severity(mean) > 0
        if self._done == self._steps:
            return self._outcome(self._judge(self._done), True)
        if disturbed and is_worse(label := self._judge(self._steps), self._label):
            self._label = label
            return self._outcome(label, final=label is Label.UNSTABLE)
        return None

    def end(self, history: RecentFrames, now: float) -> Outcome:
        """The outcome, now that the source has ended or broken."""
        if self._done < self._steps and now >= self._origin + self._done * STEP - _EARLY:
            self._take_step(history)
        if self._done >= self._steps - 1:
            return self._outcome(self._judge(self._done), True)
        lasted = max(now - self._origin, 0)
        ended = f"the source ended {lasted:.2f} s into the {self._horizon:g} s that the label needs"
        if lasted >= _SHORTEST_RUN:
            return self._outcome(self._judge(self._done), True, ended)
        last, before = (
            mean_of(history.between(now - k * STEP / 2, now - (k - 1) * STEP / 2 + _EARLY)) for k in (1, 2)
        )
        slipped = (last < _COLLAPSED) & (np.fmax.reduce(self._means[: self._done], initial=0) > _COLLAPSED)
        recovering = (last > before + _RECOVERING / 2) & ~slipped
        if ((last < self._level) & ~self._gaps & ~recovering).any():
            return self._outcome(Label.UNSTABLE, True, f"{ended}, with a voltage low and not recovering")
        return self._outcome(None if self._label is Label.STABLE else self._label, True, ended)

    def unseen(self) -> np.ndarray:
        """Which buses (bus,) that were once there have given no value in the latest second."""
        first = max(self._done - round(max(self._rule.final_span, STEP) / STEP), 0)
        return np.isnan(self._means[first : self._done]).all(axis=0) & np.isfinite(self._prefault)

    def _take_step(self, history: RecentFrames) -> np.ndarray:
        start = self._origin + self._done * STEP - _EARLY
        self._means[self._done] = mean = np.where(
            self._gaps, np.nan, mean_of(history.between(start, start + STEP))
        )
        self._done += 1
        return mean

    def _severity(self, mean: np.ndarray) -> float:
        return float(tvsi(mean[np.newaxis], self._prefault, self._rule.deviation_floor))

    def _judge(self, steps: int) -> Label:
        """The label of a run of `steps`, if all that is unseen or yet to come is as good as can be."""
        means, rule = self._means[:steps], self._rule
        if rule.settle_time is not None and steps != self._planned:
            rule = rule.replace(settle_time=None)
        best = np.where(np.isnan(means), np.fmax(self._prefault, self._level + 1e-4), means)
        times = (np.arange(steps) + 0.5) * STEP
        times[-1] = steps * STEP  # the rule counts its last second back from this
        return Label(judge(times, best[np.newaxis], self._prefault[np.newaxis], rule).label[0])

    def _blind(self) -> bool:
        if not self._done or not (unseen := self.unseen()).any():
            return False
        last_seen = hold_through_gaps(self._means[: self._done])[-1]
        limit = np.where(unseen, self._level, self._prefault - _UNRECOVERED)
        return bool((unseen | np.isnan(self._prefault)).all() or (last_seen < limit).any())

    def _outcome(self, label: Label | None, final: bool, doubt: str = "") -> Outcome:
        latest = np.fmin.reduce(self._means[max(self._done - 1, 0) : self._done], initial=np.nan)
        return Outcome(label, self._done * STEP, latest, latest < self._level, final, doubt, self._blind())
