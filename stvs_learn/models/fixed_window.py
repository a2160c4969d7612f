"""What the paper's five models share: they wait for the whole window, and fill its gaps."""

from abc import abstractmethod

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.rule import Label
from stvs_learn.models.base import Arrays, Model
from stvs_learn.models.imputer import NeighbourImputer
from stvs_learn.models.verdict import Verdict, doubt_about

DONOR_VALUES = 800_000  # the imputer reads each of them twice for a verdict


class FixedWindowModel(Model):
    def __init__(self, spec: ModelSpec, arrays: Arrays) -> None:
        super().__init__(spec, arrays)
        self.imputer = NeighbourImputer(arrays["donors"])

    @abstractmethod
    def classify(self, windows: np.ndarray) -> np.ndarray:
        """The probabilities (window, 3) of windows that have no gaps."""

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        self._check_shape(windows.shape[1:])
        return self.classify(self.imputer.fill(windows.astype(np.float32, copy=False)))

    def judge(self, window: np.ndarray) -> Verdict | None:
        return None if len(window) <= self.frames else self.judge_all(window[np.newaxis])[0]

    def judge_all(self, windows: np.ndarray) -> list[Verdict]:
        return [
            Verdict(Label(chances.argmax()), chances, self.window, self._doubt_about(window))
            for window, chances in zip(windows, self.probabilities(windows), strict=True)
        ]

    def _doubt_about(self, window: np.ndarray) -> str:
        silent = np.flatnonzero(~np.isfinite(window[1 + self.frames // 2 :]).any(axis=0))
        if (doubt := doubt_about(window)) or not silent.size:
            return doubt
        return f"bus {self.buses[silent[0]]} has no data in the second half of the window"


def draw_donors(spec: ModelSpec, training: LabelledRuns, seed: int) -> np.ndarray:
    """The training windows that a model keeps, to fill gaps from."""
    count = max(DONOR_VALUES // ((1 + spec.frames) * len(spec.buses)), 50)
    noiseless = Measurement(feed_share=spec.measurement.feed_share)
    return training.at_most(count, seed).windows(spec, seed, noiseless)
