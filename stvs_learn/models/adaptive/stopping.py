"""When to commit, and the alarm level that bounds the share of unstable runs called stable.

The model *looks* at a window at the end of each span, and a *path* holds a run's class probabilities at each
look, as (look, class). The rule commits at the first look at which a class is likely enough, but never to a safe
class (stable or FIDVR) while the probability of instability is at or above `alarm`. Before the last look waiting
is still possible, so a safe class needs that probability to be far lower. At the last look, the alarm level alone
decides between unstable and safe.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from stvs_learn.labelling.rule import Label

HIGHEST_ALARM = 1 / 3  # so that a run is never called safe when unstable is its likeliest class
CONFIDENCES = (0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)
PRICE_OF_WAITING = 0.2  # the share of errors that is as bad as a second of mean wait
RISK = 0.05  # the chance that the calibration runs were so lucky that the bound does not hold
WAIT = -1
_ROUNDING = 0.999  # the run that sets the alarm level must reach it on any machine


class Rule(NamedTuple):
    alarm: float
    confidence: float = 0.99  # that a class needs before the last look
    most_danger: float = 0.001  # the probability of instability that an early safe verdict allows...
    alarm_share: float = 1.0  # ...which is also below this share of `alarm`
    first_safe_look: int = 0

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], alarm: float, fewest_frames: int) -> "Rule":
        """A model's rule, which gives no safe verdict on fewer than `fewest_frames`."""
        confidence, most_danger, alarm_share = arrays["stopping"].tolist()
        return cls(
            alarm, confidence, most_danger, alarm_share, int(np.searchsorted(arrays["looks"], fewest_frames))
        )

    @property
    def stored(self) -> np.ndarray:
        return np.array([self.confidence, self.most_danger, self.alarm_share])

    def labels(self, chances: np.ndarray, look: np.ndarray | int, last: np.ndarray | bool) -> np.ndarray:
        """The label that `chances` (..., class) commit to at a `look`, or WAIT."""
        danger, safe = (
            chances[..., Label.UNSTABLE],
            Label.STABLE + chances[..., Label.STABLE :].argmax(axis=-1),
        )
        called_safe = self._tempted(chances, look, last) & (self._level(danger, last) < self.alarm)
        return np.where(called_safe, safe, np.where(last | (danger >= self.confidence), Label.UNSTABLE, WAIT))

    def follow(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `paths` (run, look, class), the label and the look that commits."""
        labels = self.labels(paths, *_looks(paths))
        look = (labels != WAIT).argmax(axis=1)
        return labels[np.arange(len(paths)), look], look

    def miss_levels(self, paths: np.ndarray) -> np.ndarray:
        """For each run, the highest alarm level at which it is still called unstable."""
        (looks, last), (_, alarmed_at) = _looks(paths), self._replace(alarm=0.0).follow(paths)
        tempted = self._tempted(paths, looks, last) & (looks <= alarmed_at[:, np.newaxis])
        return self._level(paths[..., Label.UNSTABLE], last).min(axis=1, where=tempted, initial=1.0)

    def _tempted(self, chances: np.ndarray, look: np.ndarray | int, last: np.ndarray | bool) -> np.ndarray:
        """Whether only the alarm level stands in the way of a safe verdict."""
        sure = chances[..., Label.STABLE :].max(axis=-1) >= self.confidence
        return last | sure & (chances[..., Label.UNSTABLE] <= self.most_danger) & (
            look >= self.first_safe_look
        )

    def _level(self, danger: np.ndarray, last: np.ndarray | bool) -> np.ndarray:
        return danger / np.where(last, 1, self.alarm_share)


NEVER_SURE = Rule(alarm=0.0, confidence=2.0)


def cheapest_rule(
    paths: np.ndarray, truth: np.ndarray, waits: np.ndarray, first_safe_look: int, tolerance: float
) -> Rule:
    """The rule with the least sum of errors and priced waiting. `waits` (s) are those of the looks."""

    def cost(rule: Rule) -> float:
        alarm = alarm_level(rule.miss_levels(paths[truth == Label.UNSTABLE]), tolerance)
        labels, look = rule._replace(alarm=alarm).follow(paths)
        return np.mean(labels != truth) + PRICE_OF_WAITING * waits[look].mean()

    return min((Rule(0.0, each, 0.01, 0.03, first_safe_look) for each in CONFIDENCES), key=cost)


def alarm_level(levels: np.ndarray, tolerance: float) -> float:
    """The highest alarm level that misses at most the share `tolerance`, with probability 1 − RISK.

    `levels` are the `miss_levels` of n held-out unstable runs. If the true share of misses at the level that
    misses m of them were above `tolerance`, at most m of n draws would have fallen in an event of that
    probability. So m is the largest count with BinomialCDF(m; n, tolerance) ≤ RISK. With too few runs for
    even m = 0, this misses none of them, and `miss_bound` says what that proves.
    """
    allowed = np.sum(bdtr(np.arange(1, len(levels)), len(levels), tolerance) <= RISK)
    return float((_ROUNDING * np.sort(levels)[allowed:]).min(initial=HIGHEST_ALARM))


def miss_bound(runs: int, tolerance: float) -> float:
    """What `alarm_level` guarantees with this many unstable runs: `tolerance`, if they are enough."""
    return max(tolerance, 1 - RISK ** (1 / runs)) if runs else 1.0


def runs_needed(tolerance: float) -> int:
    return math.ceil(math.log(RISK) / math.log1p(-tolerance))


def _looks(paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    looks = np.arange(paths.shape[1])
    return looks, looks == looks[-1]
