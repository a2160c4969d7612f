"""What the SVM and the decision tree share: their features, their tuning and their transfer.

scikit-learn fits them. They predict from plain arrays, because its own models can only be saved as
pickles, which run code when opened.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import ParameterGrid

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import Hyperparameters, ModelSpec, Recipe
from stvs_learn.models.base import Arrays
from stvs_learn.models.fixed_window import FixedWindowModel

MAX_RUNS = 30_000  # an SVM's cost grows with the square of the runs
MAX_VALUES = 40_000_000  # in the training windows
COMPONENTS = 32
OLD_GRID_WEIGHTS = (0.003, 0.03, 0.3)  # of a run from before the change, against one from after it


class ClassicalModel(FixedWindowModel):
    ARRAYS: ClassVar[Sequence[str]] = (
        *FixedWindowModel.ARRAYS,
        "centre",
        "projection",
        "summary_centre",
        "summary_spread",
    )

    @staticmethod
    @abstractmethod
    def solve(
        features: np.ndarray, labels: np.ndarray, weights: np.ndarray, chosen: Hyperparameters, seed: int
    ) -> Arrays:
        """The arrays of a model fitted to these features."""

    @staticmethod
    @abstractmethod
    def evaluate(arrays: Arrays, features: np.ndarray) -> np.ndarray:
        """The probabilities (window, 3) that the fitted `arrays` give."""

    def classify(self, windows: np.ndarray) -> np.ndarray:
        return self.evaluate(self.arrays, _features(self.arrays, windows))

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        limit = min(MAX_RUNS, MAX_VALUES // ((1 + spec.frames) * len(spec.buses)))
        training, validation = training.at_most(limit, recipe.seed), validation.at_most(limit, recipe.seed)
        windows = training.windows(spec, recipe.seed)
        shared = _fit_features(windows, recipe.seed) | cls.remember(spec, training, recipe.seed)
        features, weights = _features(shared, windows), np.ones(len(training))
        candidates = (
            cls(
                spec.replace(hyperparameters=chosen),
                shared | cls.solve(features, training.labels, weights, chosen, recipe.seed),
            )
            for chosen in ([spec.hyperparameters] if spec.hyperparameters else ParameterGrid(cls.GRID))
        )
        held_out = validation.windows(spec, recipe.seed + 1)
        return max(candidates, key=lambda model: model._accuracy(held_out, validation.labels))

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        """Refit on the new runs and the kept donors, which this model labels and which weigh less."""
        training = training.at_most(MAX_RUNS, recipe.seed)
        old = self.arrays["donors"]
        features = _features(self.arrays, np.concatenate([old, training.windows(self.spec, recipe.seed)]))
        labels = np.concatenate([self.classify(old).argmax(axis=1), training.labels])
        kept = self.arrays | self.remember(self.spec, training, recipe.seed)

        def refit(old_weight: float) -> Any:
            weights = np.where(np.arange(len(labels)) < len(old), old_weight, 1.0)
            solved = self.solve(features, labels, weights, self.spec.hyperparameters, recipe.seed)
            return type(self)(self.spec, kept | solved)

        held_out = validation.windows(self.spec, recipe.seed + 1)
        return max(
            map(refit, OLD_GRID_WEIGHTS), key=lambda model: model._accuracy(held_out, validation.labels)
        )

    def _accuracy(self, windows: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(self.classify(windows).argmax(axis=1) == labels))


def _summary(windows: np.ndarray) -> np.ndarray:
    """What an engineer reads off a window: how low the buses are at its end, and how fast they rise."""
    frames = windows[:, 1:]
    quarter = max(frames.shape[1] // 4, 1)
    end, middle = frames[:, -quarter:].mean(axis=1), frames[:, quarter : 2 * quarter + 1].mean(axis=1)
    views = end, end / windows[:, 0].clip(min=0.1), end - middle
    return np.stack([reduce(view, axis=1) for view in views for reduce in (np.min, np.mean, np.max)], axis=1)


def _fit_features(windows: np.ndarray, seed: int) -> Arrays:
    flat, summary = windows.reshape(len(windows), -1), _summary(windows)
    pca = PCA(min(COMPONENTS, *flat.shape), svd_solver="randomized", random_state=seed).fit(flat)
    return {
        "centre": pca.mean_,
        "projection": pca.components_.T / np.sqrt(pca.explained_variance_ + 1e-4),
        "summary_centre": summary.mean(axis=0),
        "summary_spread": summary.std(axis=0) + 1e-4,
    }


def _features(arrays: Arrays, windows: np.ndarray) -> np.ndarray:
    components = (windows.reshape(len(windows), -1) - arrays["centre"]) @ arrays["projection"]
    summary = (_summary(windows) - arrays["summary_centre"]) / arrays["summary_spread"]
    return np.concatenate([components, summary], axis=1, dtype=np.float32)
