"""The trivial baseline, which shows what learning adds: two thresholds on the window's mean voltage."""

from typing import TYPE_CHECKING, Self

import numpy as np

from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.models.fixed_window import FixedWindowModel
from stvs_learn.models.verdict import HIGHEST_VOLTAGE

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns

_RISING = [Label.UNSTABLE, Label.FIDVR, Label.STABLE]  # the classes, from the lowest voltage up


class Thresholds(FixedWindowModel):
    ARRAYS = (*FixedWindowModel.ARRAYS, "thresholds", "shares")

    def classify(self, windows: np.ndarray) -> np.ndarray:
        return self.arrays["shares"][np.searchsorted(self.arrays["thresholds"], _mean_voltage(windows))]

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        """The two thresholds that get the most training runs right. A band's probabilities are its class mix."""
        rng = np.random.default_rng(recipe.seed)
        voltage = np.concatenate([_mean_voltage(chunk.windows(spec, rng)) for chunk in training.chunks()])
        order = np.argsort(voltage)
        members = np.eye(len(CLASS_NAMES))[training.labels[order]]
        below = np.vstack([np.zeros(len(CLASS_NAMES)), members.cumsum(axis=0)])  # each class's runs, by cut
        unstable, fidvr, stable = below.T[_RISING]
        upper = np.argmax(np.maximum.accumulate(unstable - fidvr) + fidvr - stable)
        lower = np.argmax((unstable - fidvr)[: upper + 1])
        cuts = np.r_[0.0, (voltage[order][1:] + voltage[order][:-1]) / 2, HIGHEST_VOLTAGE]  # pu
        counts = (
            np.diff(below[np.array([0, lower, upper, -1])], axis=0) + np.eye(len(CLASS_NAMES))[_RISING] / 2
        )
        arrays = {"thresholds": cuts[[lower, upper]], "shares": counts / counts.sum(axis=1, keepdims=True)}
        return cls(spec, arrays | cls.remember(spec, training, recipe.seed))

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        return self.train(self.spec, training, validation, recipe)


def _mean_voltage(windows: np.ndarray) -> np.ndarray:
    return windows[:, 1:].mean(axis=(1, 2))
