"""When to commit, and the alarm level that bounds the share of unstable runs called stable.

The model *looks* at a window at the end of each span, and a *path* holds a run's class probabilities at each
look, as (look, class). The rule commits at the first look at which a class is likely enough. A safe class (stable
or FIDVR) also needs the probability of instability to be below a share of `alarm`. That share is small at first,
since waiting is then cheap and tells much. At the last look, the alarm level alone decides between unstable and safe.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from stvs_learn.labelling.rule import Label
from stvs_learn.models.verdict import REAL_CHANCE

HIGHEST_ALARM = 1 / 3  # so that a run is never called safe when unstable is its likeliest class
DOUBTS = tuple(np.geomspace(0.005, 0.12, 25))  # those that a rule may allow at first
PRICE_OF_WAITING = 0.06  # the share of errors that is as bad as a second of mean wait
LONGEST_MEAN_WAIT = 0.23  # s: under a quarter of a second on other runs too
RISK = 0.05  # the chance that the calibration runs were so lucky that the bound does not hold
WAIT = -1
_NEVER = 2.0  # a confidence that no class reaches
_ROUNDING = 0.999  # the run that sets the alarm level must reach it on any machine


class Rule(NamedTuple):
    alarm: float
    # The others hold a value for each look.
    safe_confidence: np.ndarray  # the probability that a safe class needs
    alarm_confidence: np.ndarray  # the same for unstable
    most_danger: np.ndarray  # the probability of instability that a safe verdict allows...
    alarm_share: np.ndarray  # ...which is also below this share of `alarm`

    @classmethod
    def of(cls, looks: int, *early: ArrayLike) -> Self:
        """The rule that has the values `early` until its last look, at which it must commit. It has no alarm yet."""
        last = np.arange(looks) == looks - 1
        return cls(
            0.0, *(np.where(last, final, value) for final, value in zip((0, 0, 1, 1), early, strict=True))
        )

    @classmethod
    def allowing(cls, doubt: float, waits: np.ndarray) -> Self:
        """The rule that allows this `doubt` at first, and more later. `waits` (s) are the looks'."""
        for_alarm = doubt * (waits / 0.04).clip(min=1) ** 0.9
        for_safety = 2 / 3 * for_alarm
        confidences = 1 - for_safety.clip(max=0.5), 1 - for_alarm.clip(max=1 - REAL_CHANCE)
        return cls.of(len(waits), *confidences, REAL_CHANCE, for_safety.clip(max=1))

    @classmethod
    def never_sure(cls, looks: int) -> Self:
        return cls.of(looks, _NEVER, _NEVER, 0, 1)

    def safe_only_at(self, looks: np.ndarray) -> Self:
        """This rule, with safe verdicts only at the `looks` that are true."""
        return self._replace(safe_confidence=np.where(looks, self.safe_confidence, _NEVER))

    def labels(self, chances: np.ndarray, look: int | slice = slice(None)) -> np.ndarray:
        """The label that `chances` (..., class) commit to at a `look`, or WAIT. Without one they are paths."""
        alarmed = chances[..., Label.UNSTABLE] >= self.alarm_confidence[look]
        safe = Label.STABLE + chances[..., Label.STABLE :].argmax(axis=-1)
        return np.where(
            self._levels(chances, look) < self.alarm, safe, np.where(alarmed, Label.UNSTABLE, WAIT)
        )

    def follow(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `paths` (run, look, class), the label and the look that commits."""
        labels = self.labels(paths)
        look = (labels != WAIT).argmax(axis=1)
        return labels[np.arange(len(paths)), look], look

    def miss_levels(self, paths: np.ndarray) -> np.ndarray:
        """For each run, the highest alarm level at which it is still called unstable."""
        _, alarmed_at = self._replace(alarm=0.0).follow(paths)
        reached = np.arange(paths.shape[1]) <= alarmed_at[:, np.newaxis]
        return self._levels(paths, slice(None)).min(axis=1, where=reached, initial=1.0)

    def _levels(self, chances: np.ndarray, look: int | slice) -> np.ndarray:
        """The alarm level above which `chances` give a safe verdict."""
        danger, sure = chances[..., Label.UNSTABLE], chances[..., Label.STABLE :].max(axis=-1)
        allowed = (sure >= self.safe_confidence[look]) & (danger <= self.most_danger[look])
        return np.where(allowed, danger / self.alarm_share[look], np.inf)


def cheapest_rule(paths: np.ndarray, waits: np.ndarray, checked: np.ndarray, tolerance: float) -> Rule:
    """The quick rule with the least errors and priced waiting. Safe verdicts come only at `checked` looks.

    A few thousand runs give the errors and the alarm level more steadily by their last probabilities than by
    their labels.
    """

    def cost(rule: Rule) -> tuple[float, float]:
        rule = rule.safe_only_at(checked)
        # About where the bound will put the alarm.
        dangers = paths[:, -1, Label.UNSTABLE] + 1e-12
        alarm = np.quantile(rule.miss_levels(paths), 0.6 * tolerance, weights=dangers, method="inverted_cdf")
        labels, look = rule._replace(alarm=min(alarm, HIGHEST_ALARM)).follow(paths)
        wait, errors = waits[look].mean(), 1 - paths[np.arange(len(paths)), -1, labels].mean()
        return max(wait, LONGEST_MEAN_WAIT), errors + PRICE_OF_WAITING * wait

    return min((Rule.allowing(doubt, waits) for doubt in DOUBTS), key=cost)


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
