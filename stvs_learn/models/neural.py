"""What the paper's networks share: their scaling, their output layers and their state."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from stvs_learn import paper
from stvs_learn.examples import Examples
from stvs_learn.labels import CLASS_NAMES
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import Arrays
from stvs_learn.models.fixed_window import FixedWindowModel, draw_donors
from stvs_learn.models.spec import Hyperparameters, ModelSpec, Recipe
from stvs_learn.models.trainer import Schedule, default_schedule, paper_schedule, train_network

BATCH = 512  # windows that a prediction holds at a time
WHITENING_FLOOR = 0.01  # pu: patterns across the buses that are smaller than this are not magnified
SIDE_WEIGHT = 1.0


class NeuralModel(FixedWindowModel):
    def __init__(self, spec: ModelSpec, arrays: Arrays, seed: int = 0) -> None:
        super().__init__(spec, arrays)
        self.network = self._build(keras.random.SeedGenerator(seed))
        if "weights_0" in arrays:
            self.network.set_weights([arrays[f"weights_{i}"] for i in range(len(self.network.weights))])
        shape = self.network.input.shape[1:]
        predict = tf.function(lambda windows: tf.nn.softmax(self.network(windows)[0]), autograph=False)
        self._predict = predict.get_concrete_function(tf.TensorSpec((None, *shape)))

    @staticmethod
    @abstractmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        """The Keras layers from scaled rows (window, row, bus) to features (window, feature)."""

    def classify(self, windows: np.ndarray) -> np.ndarray:
        scaled = self._scale(windows)
        batches = (tf.constant(scaled[first : first + BATCH]) for first in range(0, len(scaled), BATCH))
        return np.concatenate([self._predict(batch).numpy() for batch in batches])

    @classmethod
    def train(cls, spec: ModelSpec, training: Examples, validation: Examples, recipe: Recipe) -> Self:
        usual = {"units": paper.units(len(spec.grid_buses or spec.buses)), "filter_length": 3}
        spec = spec.replace(hyperparameters={key: usual[key] for key in cls.GRID} | spec.hyperparameters)
        donors = draw_donors(spec, training, recipe.seed)
        model = cls(spec, _fit_scaling(donors) | {"donors": donors}, recipe.seed)
        schedule = paper_schedule(recipe) if recipe.paper else default_schedule(recipe, len(training))
        return model._learn(training, validation, recipe, schedule)

    def adapt(self, training: Examples, validation: Examples, recipe: Recipe) -> Self:
        model = type(self)(self.spec, self.arrays | {"donors": draw_donors(self.spec, training, recipe.seed)})
        schedule = paper_schedule(recipe) if recipe.paper else default_schedule(recipe, len(training))
        return model._learn(training, validation, recipe, schedule)

    def _learn(self, training: Examples, validation: Examples, recipe: Recipe, schedule: Schedule) -> Self:
        def tensors(examples: Examples, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            windows = self._scale(examples.windows(self.spec, rng))
            return windows, examples.labels.astype(np.int32), _side_targets(examples)

        def loss(outputs: Any, labels: Any, side: Any) -> Any:
            entropy = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, outputs[0]))
            return entropy + (0 if recipe.paper else SIDE_WEIGHT) * tf.reduce_mean(tf.abs(outputs[1] - side))

        self.history = train_network(self.network, tensors, loss, training, validation, schedule, recipe.seed)
        self.arrays |= {f"weights_{i}": weights for i, weights in enumerate(self.network.get_weights())}
        return self

    def _build(self, seed: Any) -> Any:
        def dense(units: int, activation: str | None = None) -> Any:
            initializer = keras.initializers.GlorotUniform(seed)
            return keras.layers.Dense(units, activation, kernel_initializer=initializer)

        chosen = self.spec.hyperparameters
        rows = keras.Input(self._scale(self.arrays["donors"][:1]).shape[1:])
        features = dense(int(chosen["units"]), "relu")(self.body(rows, chosen, seed))
        return keras.Model(rows, [dense(len(CLASS_NAMES))(features), dense(2 + len(self.buses))(features)])

    def _scale(self, windows: np.ndarray) -> np.ndarray:
        return (windows - self.arrays["centre"]) @ self.arrays["whitening"]


def _fit_scaling(windows: np.ndarray) -> Arrays:
    """Neighbouring buses move almost as one. Whitening brings out how they differ, and speeds up training."""
    centre = windows.mean(axis=0)
    rows = (windows - centre).reshape(-1, windows.shape[2]).astype(float)
    variances, patterns = np.linalg.eigh(rows.T @ rows / len(rows))
    whitening = patterns / np.sqrt(variances + WHITENING_FLOOR**2) @ patterns.T
    return {"centre": centre, "whitening": whitening.astype(np.float32)}


def _side_targets(examples: Examples) -> np.ndarray:
    """TVSI and recovery times, squeezed into -1 to 1. They say how near a run is to another class."""
    table = examples.table
    times = np.column_stack([table.recovery_time.values, table.bus_recovery_time.values])
    recovery = np.nan_to_num(times, nan=6.0).clip(max=6.0) / 3
    return np.column_stack([np.log1p(table.tvsi.values), recovery]).astype(np.float32)
