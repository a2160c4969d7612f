"""When to commit, and the alarm level that bounds the share of unstable runs called stable.

A path holds a run's class probabilities at each frame, as (frame, class). The rule commits at the first frame
at which a class reaches `confidence`, but never to a safe class (stable or FIDVR) while the probability of
instability is at or above `alarm`. A miss is the worse error, so before the last frame a safe class also needs
that probability to be a small share of the doubt that `confidence` allows. At the last frame, the alarm level
alone decides between unstable and safe.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from stvs_learn.labelling.rule import Label

CONFIDENCE = 0.99
DANGER_SHARE = 0.1
HIGHEST_ALARM = 1 / 3  # so that a run is never called safe when unstable is its likeliest class
RISK = 0.05  # the chance that the calibration runs were so lucky that the bound does not hold
WAIT = -1


class Rule(NamedTuple):
    alarm: float
    confidence: float = CONFIDENCE

    def labels(self, chances: np.ndarray, last: np.ndarray | bool) -> np.ndarray:
        """The label that `chances` (..., class) commit to, or WAIT. `last` marks the final frame."""
        danger, safe = chances[..., Label.UNSTABLE], chances[..., Label.STABLE :]
        alarmed = danger >= self.alarm
        sure = np.where(alarmed, danger, safe.max(axis=-1)) >= self.confidence
        sure &= alarmed | (danger <= DANGER_SHARE * (1 - self.confidence))
        return np.where(
            sure | last, np.where(alarmed, Label.UNSTABLE, Label.STABLE + safe.argmax(axis=-1)), WAIT
        )

    def follow(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `paths` (run, frame, class), the label and the index of the frame that commits."""
        labels = self.labels(paths, _is_last(paths))
        frame = (labels != WAIT).argmax(axis=1)
        return labels[np.arange(len(paths)), frame], frame


def miss_levels(paths: np.ndarray) -> np.ndarray:
    """For each run, the highest alarm level at which it is still called unstable."""
    _, alarmed_at = Rule(alarm=0.0).follow(paths)
    tempting = (Rule(alarm=np.inf).labels(paths, _is_last(paths)) != WAIT) & (
        np.arange(paths.shape[1]) <= alarmed_at[:, np.newaxis]
    )
    return paths[..., Label.UNSTABLE].min(axis=1, where=tempting, initial=1.0)


def alarm_level(levels: np.ndarray, tolerance: float) -> float:
    """The highest alarm level that misses at most the share `tolerance`, with probability 1 − RISK.

    `levels` are the `miss_levels` of n held-out unstable runs. If the true share of misses at the level that
    misses m of them were above `tolerance`, at most m of n draws would have fallen in an event of that
    probability. So m is the largest count with BinomialCDF(m; n, tolerance) ≤ RISK. With too few runs for
    even m = 0, this misses none of them, and `miss_bound` says what that proves.
    """
    allowed = np.sum(binom.cdf(np.arange(1, len(levels)), len(levels), tolerance) <= RISK)
    return float(np.sort(levels)[allowed:].min(initial=HIGHEST_ALARM))


def miss_bound(runs: int, tolerance: float) -> float:
    """What `alarm_level` guarantees with this many unstable runs: `tolerance`, if they are enough."""
    return max(tolerance, 1 - RISK ** (1 / runs)) if runs else 1.0


def runs_needed(tolerance: float) -> int:
    return math.ceil(math.log(RISK) / math.log1p(-tolerance))


def _is_last(paths: np.ndarray) -> np.ndarray:
    return np.arange(paths.shape[1]) == paths.shape[1] - 1
