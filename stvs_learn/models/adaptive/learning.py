"""Training the network on windows that are cut short and degraded at random."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import ModelSpec
from stvs_learn.models.adaptive import network
from stvs_learn.models.adaptive.conditions import Views, random_views
from stvs_learn.models.adaptive.modes import Modes
from stvs_learn.models.adaptive.network import Outputs
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import Arrays, History
from stvs_learn.models.side_targets import side_error, side_targets

log = logging.getLogger(__name__)

BATCH = 2048  # large, since a step of Muon costs as much as 1,000 views
LEAST_STEPS_A_ROUND = 8
WEIGHT_DECAY = 0.1
SIDE_WEIGHTS = (3.5, 0.2, 0.3)  # in the loss: the side targets, the severity and the lateness
LEAST_RUNS_AN_EPOCH = 1024  # fewer runs are drawn several times
MOST_RUNS_AT_ONCE = 32_768  # bounds the memory
EASY_RUN = 0.04  # added to a run's usual error to give its chance of being drawn
_NEVER = 6.0  # s: the recovery time of a bus that does not recover


@threadpool_limits.wrap(1)  # BLAS's waiting threads would take the cores from TensorFlow
def learn(
    weights: Arrays,
    modes: Modes,
    spec: ModelSpec,
    training: LabelledRuns,
    checks: Views,
    epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> tuple[Arrays, History]:
    """New weights from `weights`, and the learning curve on the training views and on `checks`.

    Most runs are soon easy. So a run is drawn more often the worse it is classified, and it counts for less
    in the same proportion, which keeps the loss that of the data and the probabilities unbiased.
    """
    variables = {name: keras.Variable(array, name=name) for name, array in weights.items()}
    step = _compile(variables)
    targets, squared_error = _targets(training, spec), np.full(len(training), 0.01)
    rounds = math.ceil(len(training) / MOST_RUNS_AT_ONCE)
    runs_a_round = max(len(training) // rounds, LEAST_RUNS_AN_EPOCH)
    drawing = _draw_rounds(
        training, spec, modes, squared_error, epochs * rounds, runs_a_round, rng.spawn(1)[0]
    )
    history: History = []
    console = Console(stderr=True)
    for epoch in track(
        range(epochs), "training", console=console, transient=True, disable=not console.is_terminal
    ):
        figures = []
        for part in range(rounds):
            views, run, importance = next(drawing)
            size = min(BATCH, len(run) // LEAST_STEPS_A_ROUND)
            batches = rng.permutation(len(run))[: len(run) // size * size].reshape(-1, size)
            done = (epoch + (part + (np.arange(len(batches)) + 0.5) / len(batches)) / rounds) / epochs
            rates = np.interp(done, [0, 0.02, 1], [0, learning_rate, 0]).astype(np.float32)
            steps = (
                step(rate, views.features[rows], [target[run[rows]] for target in targets], importance[rows])
                for rate, rows in zip(rates, batches, strict=True)
            )
            logits = np.concatenate([network.pooled(members).logits for members in steps])
            seen = batches.ravel()
            losses, hits = _score(logits, views.labels[seen])
            figures.append([np.average(values, weights=importance[seen]) for values in (losses, hits)])
            # A running mean, in which the past counts as much as this many views.
            squared_error[:] = 6 * squared_error + np.bincount(
                run[seen], np.expm1(-losses) ** 2, len(training)
            )
            squared_error /= 6 + np.bincount(run[seen], minlength=len(training))
        weights = {name: variable.numpy() for name, variable in variables.items()}
        checked = np.mean(_score(network.forward(weights, checks.features).logits, checks.labels), axis=1)
        row = epoch + 1, *np.mean(figures, axis=0).tolist(), *checked.tolist()
        history.append(dict(zip(("epoch", "loss", "accuracy", "val_loss", "val_accuracy"), row, strict=True)))
        if not console.is_terminal and ((epoch + 1) % 5 == 0 or epoch + 1 == epochs):
            log.info(f"epoch {epoch + 1}: accuracy {checked[1]:.2%} on cut and degraded validation windows")
    return weights, history


def _draw_rounds(
    training: LabelledRuns,
    spec: ModelSpec,
    modes: Modes,
    squared_error: np.ndarray,
    count: int,
    size: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Views, np.ndarray, np.ndarray]]:
    """`count` rounds of `size` runs, drawn by `squared_error` as it then stands: views, runs and weights.

    Making views costs as much as learning from them, so a thread works one round ahead.
    """

    def draw(chance: np.ndarray) -> tuple[Views, np.ndarray, np.ndarray]:
        drawn = rng.choice(len(training), size, p=chance / chance.sum())
        views = random_views(training[drawn], spec, modes, rng)
        run = drawn[views.run]
        return views, run, (chance.mean() / chance[run]).astype(np.float32)

    with ThreadPoolExecutor(1) as thread:
        started = (thread.submit(draw, EASY_RUN + np.sqrt(squared_error)) for _ in range(count))
        ready = next(started)
        for coming in started:
            yield ready.result()
            ready = coming
        yield ready.result()


def _compile(variables: dict[str, Any]) -> Callable[..., Any]:
    """One step of Muon. It gives each member's outputs from before the step."""
    optimizer = keras.optimizers.Muon(momentum=0.9, weight_decay=WEIGHT_DECAY, exclude_layers=["output"])
    optimizer.build(trained := list(variables.values()))

    def losses(outputs: Outputs, labels: Any, side: Any, severity: Any, lateness: Any) -> Any:
        errors = (
            side_error(outputs.side, side),
            tf.abs(outputs.severity - severity),
            tf.reduce_mean(tf.abs(outputs.lateness - lateness), axis=1),
        )
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, outputs.logits)
        return entropy + sum(weight * error for weight, error in zip(SIDE_WEIGHTS, errors, strict=True))

    def step(rate: Any, features: Any, targets: Any, importance: Any) -> Any:
        optimizer.learning_rate.assign(rate)
        with tf.GradientTape() as tape:
            members = [
                network.member_forward(variables, member, features, keras.ops)
                for member in range(network.MEMBERS)
            ]
            loss = tf.reduce_mean(importance * sum(losses(outputs, *targets) for outputs in members))
        optimizer.apply(tape.gradient(loss, trained), trained)
        return members

    return tf.function(step, jit_compile=True, autograph=False)


def _score(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each view's cross-entropy, and whether its likeliest class is right."""
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
    return losses, logits.argmax(axis=1) == labels


def _targets(examples: LabelledRuns, spec: ModelSpec) -> list[np.ndarray]:
    """The labels, the side targets, the severity and the lateness of each bus."""
    times = np.nan_to_num(examples.table.bus_recovery_time.values, nan=_NEVER).clip(max=_NEVER)
    targets = (
        side_targets(examples, spec.rule),
        np.log1p(examples.table.tvsi.values),
        np.log1p(2 * times),  # keeps quick recoveries apart
    )
    return [examples.labels.astype(np.int32), *(target.astype(np.float32) for target in targets)]
