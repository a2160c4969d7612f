"""What the paper's networks share: their scaling, their output layers and their state."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from stvs_learn.data import paper
from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import Hyperparameters, ModelSpec, Recipe
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.auxiliary_targets import AUXILIARY_TARGETS, auxiliary_error, auxiliary_targets
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import Arrays
from stvs_learn.models.fixed_window import FixedWindowModel
from stvs_learn.models.trainer import (
    Chunk,
    Schedule,
    default_schedule,
    paper_schedule,
    train_network,
    transfer_schedule,
)

BATCH = 512  # windows that a prediction holds at a time
WHITENING_FLOOR = 0.005  # pu: patterns across the buses that are smaller than this are not magnified


class NeuralModel(FixedWindowModel):
    def __init__(self, spec: ModelSpec, arrays: Arrays, seed: int | None = None) -> None:
        """With a `seed`, the weights are random, and `arrays` need not hold any."""
        super().__init__(spec, arrays)
        self.network = self._build(keras.random.SeedGenerator(seed or 0))
        if seed is None:
            self.network.set_weights([arrays[f"weights_{i}"] for i in range(len(self.network.weights))])

    @staticmethod
    @abstractmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        """The Keras layers from scaled rows (window, row, bus) to features (window, feature)."""

    def classify(self, windows: np.ndarray) -> np.ndarray:
        scaled = self._scale(windows)
        predict = self._predict_one if len(windows) == 1 else self._predict_many
        batches = (tf.constant(scaled[first : first + BATCH]) for first in range(0, len(scaled), BATCH))
        return np.concatenate([predict(batch).numpy() for batch in batches])

    @cached_property
    def _predict_one(self) -> Any:
        """XLA fuses the layers, and answers on the caller's thread: the quickest for a live stream."""
        return self._compile(batch=1, jit_compile=True)

    @cached_property
    def _predict_many(self) -> Any:
        return self._compile(batch=None)

    def _compile(self, batch: int | None, **options: bool) -> Any:
        predict = tf.function(lambda rows: tf.nn.softmax(self.network(rows)[0]), autograph=False, **options)
        return predict.get_concrete_function(tf.TensorSpec((batch, *self.network.input.shape[1:])))

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        usual = {"units": paper.units(len(spec.grid_buses or spec.buses)), "filter_length": 3}
        spec = spec.replace(hyperparameters={key: usual[key] for key in cls.GRID} | spec.hyperparameters)
        kept = cls.remember(spec, training, recipe.seed)
        model = cls(spec, _fit_scaling(kept["donors"]) | kept, recipe.seed)
        return model._learn(training, validation, recipe, default_schedule)

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        model = type(self)(self.spec, self.arrays | self.remember(self.spec, training, recipe.seed))
        return model._learn(training, validation, recipe, transfer_schedule)

    def _learn(
        self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe, plan: Callable[..., Schedule]
    ) -> Self:
        units = self.spec.hyperparameters["units"]
        schedule = paper_schedule(recipe) if recipe.paper else plan(recipe, len(training), units)

        rng = np.random.default_rng(recipe.seed)

        def chunks(runs: LabelledRuns, errors: np.random.Generator) -> Iterator[Chunk]:
            for part in runs.chunks(schedule.batch_size):
                windows, targets = (
                    self._scale(part.windows(self.spec, errors)),
                    auxiliary_targets(part, self.spec.rule),
                )
                yield Chunk(windows, part.labels, np.ones(len(part)), (targets,), len(part) / len(runs))

        def objective(windows: Any, labels: Any, targets: Any) -> tuple[Any, Any]:
            logits, estimates = self.network(windows)
            entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            return logits, entropy + schedule.auxiliary_weight * auxiliary_error(estimates, targets)

        self.history = train_network(
            self.network.trainable_variables,
            objective,
            lambda: chunks(training[rng.permutation(len(training))], rng),
            lambda: chunks(validation, np.random.default_rng(recipe.seed + 1)),
            schedule,
        )
        self.arrays |= {f"weights_{i}": weights for i, weights in enumerate(self.network.get_weights())}
        return self

    def _build(self, seed: Any) -> Any:
        chosen = self.spec.hyperparameters
        rows = keras.Input(self._scale(self.arrays["donors"][:1]).shape[1:])
        features = dense(int(chosen["units"]), seed, "relu")(self.body(rows, chosen, seed))
        return keras.Model(
            rows, [dense(width, seed)(features) for width in (len(CLASS_NAMES), AUXILIARY_TARGETS)]
        )

    def _scale(self, windows: np.ndarray) -> np.ndarray:
        return (windows - self.arrays["centre"]) @ self.arrays["whitening"]


def dense(units: int, seed: Any, activation: str | None = None) -> Any:
    return keras.layers.Dense(units, activation, kernel_initializer=keras.initializers.GlorotUniform(seed))


def _fit_scaling(windows: np.ndarray) -> Arrays:
    """Neighbouring buses move almost as one. Whitening brings out how they differ, and speeds up training."""
    centre = windows.mean(axis=0)
    rows = (windows - centre).reshape(-1, windows.shape[2]).astype(float)
    variances, patterns = np.linalg.eigh(rows.T @ rows / len(rows))
    whitening = patterns / np.sqrt(variances + WHITENING_FLOOR**2) @ patterns.T
    return {"centre": centre, "whitening": whitening.astype(np.float32)}
