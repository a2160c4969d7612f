"""A support vector machine with a radial basis kernel."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_expit, softmax
from sklearn.svm import SVC

from stvs_learn.data.spec import Hyperparameters
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.base import Arrays
from stvs_learn.models.classical import ClassicalModel

_ODDS_SLOPE = 3.0  # a run on the margin wins its duel with odds of 20 to 1


class Svm(ClassicalModel):
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"C": (10, 100, 1000), "gamma": (0.003, 0.01, 0.03)}
    ARRAYS = *ClassicalModel.ARRAYS, "classes", "support", "duels", "intercept", "gamma"

    @staticmethod
    def solve(
        features: np.ndarray, labels: np.ndarray, weights: np.ndarray, chosen: Hyperparameters, seed: int
    ) -> Arrays:
        machine = SVC(**chosen, random_state=seed).fit(features, labels, weights)
        classes, owner = machine.classes_, labels[machine.support_]
        duels = [
            (owner == classes[first]) * machine.dual_coef_[second - 1]
            + (owner == classes[second]) * machine.dual_coef_[first]
            for first, second in combinations(range(len(classes)), 2)
        ]
        sign = -1 if len(classes) == 2 else 1  # with two classes, SVC scores the second
        return {
            "classes": classes,
            "support": machine.support_vectors_,
            "duels": sign * np.stack(duels, axis=1),
            "intercept": sign * machine.intercept_,
            "gamma": np.array(chosen["gamma"]),
        }

    @staticmethod
    def evaluate(arrays: Arrays, features: np.ndarray) -> np.ndarray:
        """A class's score is its chance of winning all its duels. The scores are not calibrated."""
        kernel = np.exp(-arrays["gamma"] * cdist(features, arrays["support"], "sqeuclidean"))
        margins = _ODDS_SLOPE * (kernel @ arrays["duels"] + arrays["intercept"])
        scores = np.full((len(features), len(CLASS_NAMES)), -np.inf)
        scores[:, arrays["classes"]] = 0
        for (first, second), margin in zip(combinations(arrays["classes"], 2), margins.T, strict=True):
            scores[:, first] += log_expit(margin)
            scores[:, second] += log_expit(-margin)
        return softmax(scores, axis=1)
