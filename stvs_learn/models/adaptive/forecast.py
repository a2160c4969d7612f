"""From windows to class probabilities, look by look."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.adaptive import features, network
from stvs_learn.models.adaptive.stopping import WAIT, Rule
from stvs_learn.models.base import Arrays, within_range
from stvs_learn.models.modes import Modes, same_gaps


class Look(NamedTuple):
    """The state of some windows at one look."""

    windows: np.ndarray  # their indices
    place: int  # among the looks
    outputs: network.Outputs
    chances: np.ndarray
    labels: np.ndarray  # or WAIT


class Forecaster:
    def __init__(self, arrays: Arrays) -> None:
        self._modes, self._temperatures = Modes(arrays), arrays["temperatures"]
        self._weights = {name: arrays[name] for name in network.WEIGHT_NAMES}
        self.looks = arrays["looks"]  # the numbers of frames at which it may commit

    def look(self, windows: np.ndarray, which: np.ndarray, place: int, rule: Rule) -> Look:
        """One look at the windows `which`, which have the same gaps."""
        seen = within_range(windows[which, : 1 + self.looks[place]])
        present = np.isfinite(seen[0])
        described, level = features.describe(self._modes, self._modes.span_means(seen, present), present)
        outputs = network.forward(self._weights, described)
        logits = outputs.logits / self._temperatures[level, np.newaxis]
        chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        last = place == len(self.looks) - 1
        labels = np.where(last or present[1:].any(), rule.labels(chances, place), WAIT)
        return Look(which, place, outputs, chances, labels)

    def follow(self, windows: np.ndarray, rule: Rule) -> Iterator[Look]:
        """Follow whole windows, each until `rule` commits."""
        for waiting in same_gaps(windows):
            for place in range(len(self.looks)):
                yield (look := self.look(windows, waiting, place, rule))
                if not len(waiting := waiting[look.labels == WAIT]):
                    break

    def paths(self, windows: np.ndarray, until: Rule | None = None) -> np.ndarray:
        """The probabilities (window, look, class); NaN after the rule `until` commits."""
        paths = np.full((len(windows), len(self.looks), len(CLASS_NAMES)), np.nan)
        for look in self.follow(windows, until or Rule.never_sure(len(self.looks))):
            paths[look.windows, look.place] = look.chances
        return paths
