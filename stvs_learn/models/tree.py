"""A decision tree."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from stvs_learn.data.spec import Hyperparameters
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.base import Arrays
from stvs_learn.models.classical import ClassicalModel


class Tree(ClassicalModel):
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"max_depth": (8, 12, 20), "min_samples_leaf": (1, 5, 15)}
    ARRAYS = *ClassicalModel.ARRAYS, "children", "feature", "threshold", "class_shares"

    @staticmethod
    def solve(
        features: np.ndarray, labels: np.ndarray, weights: np.ndarray, chosen: Hyperparameters, seed: int
    ) -> Arrays:
        grower = DecisionTreeClassifier(criterion="entropy", random_state=seed, **chosen)
        tree = grower.fit(features, labels, weights).tree_
        return {
            "children": np.stack([tree.children_left, tree.children_right], axis=1),
            "feature": tree.feature,
            "threshold": tree.threshold,
            # The runs may lack a class, which then gets a column of zeros.
            "class_shares": tree.value[:, 0] @ np.eye(len(CLASS_NAMES))[grower.classes_],
        }

    @staticmethod
    def evaluate(arrays: Arrays, features: np.ndarray) -> np.ndarray:
        node, window = np.zeros(len(features), np.intp), np.arange(len(features))
        while True:
            goes_right = features[window, arrays["feature"][node]] > arrays["threshold"][node]
            child = arrays["children"][node, goes_right.astype(np.intp)]
            if not (child > node).any():  # a child comes after its parent, and a leaf's is -1
                return arrays["class_shares"][node]
            node = np.maximum(child, node)
