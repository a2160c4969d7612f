"""What the adaptive network learns from, and what it minimises."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import ModelSpec
from stvs_learn.models.adaptive import network
from stvs_learn.models.adaptive.views import Views
from stvs_learn.models.auxiliary_targets import auxiliary_error, auxiliary_targets
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import Arrays, History
from stvs_learn.models.trainer import Chunk, Schedule, train_network

BATCH = 256, 1024  # views: the fewest and the most. A step of Muon costs as much as 500.
RUNS_A_VIEW = 100  # of the training runs, for each view in a batch
WEIGHT_DECAY = 0.1
ERROR_WEIGHTS = (3.5, 0.2, 0.3)  # in the loss: the auxiliary targets, the severity and the lateness
LEAST_RUNS_AN_EPOCH = 1024  # fewer runs are drawn several times
MOST_RUNS_A_ROUND = 24_000  # bounds the memory
EASY_RUN = 0.04  # added to a run's usual error to give its chance of being drawn
_NEVER = 6.0  # s: the recovery time of a bus that does not recover


@threadpool_limits.wrap(1)  # BLAS's waiting threads would take the cores from TensorFlow
def learn(
    weights: Arrays,
    spec: ModelSpec,
    training: LabelledRuns,
    view: Callable[[LabelledRuns], Views],
    checks: tuple[LabelledRuns, Views],
    epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> tuple[Arrays, History]:
    """New weights from `weights`, and the learning curve on the views of `training` and on `checks`."""
    variables = {name: keras.Variable(array, name=name) for name, array in weights.items()}
    drawing = _HardRunsFirst(training, _targets(training, spec), view, rng)
    batch = int(np.clip(len(training) // RUNS_A_VIEW, *BATCH))
    schedule = Schedule(
        batch,
        learning_rate,
        epochs,
        anneal=1.0,
        weight_decay=WEIGHT_DECAY,
        muon=True,
        adam_layers=("output",),
    )
    runs, (features, _, run) = checks
    targets = tuple(target[run] for target in _targets(runs, spec))
    checked = Chunk(features, runs.labels[run], np.ones(len(run)), targets, 1.0)
    history = train_network(
        list(variables.values()),
        partial(_objective, variables),
        partial(drawing.epoch, batch),
        lambda: [checked],
        schedule,
    )
    return {name: variable.numpy() for name, variable in variables.items()}, history


class _HardRunsFirst:
    """Most runs are soon easy. So a run is drawn more often the worse it is classified, and it counts for less
    in the same proportion, which keeps the loss that of the data and the probabilities unbiased."""

    def __init__(
        self,
        runs: LabelledRuns,
        targets: tuple[np.ndarray, ...],
        view: Callable[[LabelledRuns], Views],
        rng: np.random.Generator,
    ) -> None:
        self._runs, self._targets, self._view, self._rng = runs, targets, view, rng
        self._squared_error = np.full(len(runs), 0.01)
        self._rounds = math.ceil(len(runs) / MOST_RUNS_A_ROUND)
        self._runs_a_round = max(len(runs) // self._rounds, LEAST_RUNS_AN_EPOCH)

    def epoch(self, batch: int) -> Iterator[Chunk]:
        for _ in range(self._rounds):
            chance = EASY_RUN + np.sqrt(self._squared_error)
            drawn = self._rng.choice(len(chance), self._runs_a_round, p=chance / chance.sum())
            views = self._view(self._runs[drawn])
            order = self._rng.permutation(len(views.run))[: len(views.run) // batch * batch]
            run = drawn[views.run[order]]
            yield Chunk(
                views.features[order],
                self._runs.labels[run],
                chance.mean() / chance[run],
                tuple(target[run] for target in self._targets),
                1 / self._rounds,
                partial(self._note, run),
            )

    def _note(self, run: np.ndarray, logits: np.ndarray) -> None:
        """Keep a running mean of each run's squared error, in which the past counts as much as six views."""
        right = logits[np.arange(len(run)), self._runs.labels[run]] - np.logaddexp.reduce(logits, axis=1)
        errors, views = (np.bincount(run, each, len(self._runs)) for each in (np.expm1(right) ** 2, None))
        self._squared_error = (6 * self._squared_error + errors) / (6 + views)


def _objective(
    variables: dict[str, Any], features: Any, labels: Any, auxiliary: Any, severity: Any, lateness: Any
) -> tuple[Any, Any]:
    def losses(outputs: network.Outputs) -> Any:
        errors = (
            auxiliary_error(outputs.auxiliary, auxiliary),
            tf.abs(outputs.severity - severity),
            tf.reduce_mean(tf.abs(outputs.lateness - lateness), axis=1),
        )
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, outputs.logits)
        return entropy + sum(weight * error for weight, error in zip(ERROR_WEIGHTS, errors, strict=True))

    members = network.members_forward(variables, features, keras.ops)
    logits = tf.reduce_logsumexp([tf.nn.log_softmax(outputs.logits) for outputs in members], axis=0)
    return logits, sum(map(losses, members)) / len(members)


def _targets(runs: LabelledRuns, spec: ModelSpec) -> tuple[np.ndarray, ...]:
    """The auxiliary targets, the severity and the lateness of each bus."""
    times = np.nan_to_num(runs.table.bus_recovery_time.values, nan=_NEVER).clip(max=_NEVER)
    targets = (
        auxiliary_targets(runs, spec.rule),
        np.log1p(runs.table.tvsi.values),
        np.log1p(2 * times),  # keeps quick recoveries apart
    )
    return tuple(target.astype(np.float32) for target in targets)
