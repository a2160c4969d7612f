"""The training loop of every network, and its schedules."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress

from stvs_learn.data.spec import Recipe
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import History

log = logging.getLogger(__name__)

# (inputs, labels, further targets ...) of a batch -> the classes' logits, and each example's loss
Objective = Callable[..., tuple[Any, Any]]


class Chunk(NamedTuple):
    """As many examples as memory holds at once."""

    inputs: np.ndarray
    labels: np.ndarray
    importance: np.ndarray  # each example's weight in the loss
    targets: tuple[np.ndarray, ...]
    share: float  # of an epoch
    note_logits: Callable[[np.ndarray], None] | None = None  # is told how the network did on them

    def tensors(self) -> tuple[np.ndarray, ...]:
        return self.importance.astype(np.float32), self.inputs, self.labels.astype(np.int32), *self.targets


@dataclass(frozen=True)
class Schedule:
    """Hold the learning rate until the validation loss stops falling, then anneal it to zero."""

    batch_size: int
    learning_rate: float
    epochs: int  # the most in all
    patience: float = math.inf  # epochs without a better validation loss that end the hold
    anneal: float = 0.0  # the share of all epochs that come after the hold
    weight_decay: float | None = None
    clip_norm: float | None = None
    auxiliary_weight: float = 0.0  # of the auxiliary targets in the loss, against the cross-entropy
    muon: bool = False  # in place of Adam: it orthogonalises each matrix's step, and needs fewer epochs
    adam_layers: tuple[str, ...] = ()  # parts of the names of matrices that Muon leaves to Adam


def paper_schedule(recipe: Recipe) -> Schedule:
    """The paper's Table 4. Its β₁, β₂ and ε are Adam's defaults in Keras."""
    return Schedule(batch_size=32, learning_rate=1e-3, epochs=recipe.epochs or 200)


def default_schedule(recipe: Recipe, runs: int, units: float) -> Schedule:
    return Schedule(
        batch_size=int(np.clip(runs // 32, 32, 256)),
        learning_rate=8e-3,
        epochs=recipe.epochs or (44 if units <= 64 else 32),  # a wider network converges sooner
        patience=3,
        anneal=0.8,
        weight_decay=0.1,
        clip_norm=1.0,
        auxiliary_weight=16.0,
        muon=True,
    )


def transfer_schedule(recipe: Recipe, runs: int, units: float) -> Schedule:
    """Small steps of Adam, which keep what the network knows. A few runs tell most by their auxiliary targets."""
    default = default_schedule(recipe, runs, units)
    return replace(
        default,
        learning_rate=4e-4,
        epochs=recipe.epochs or 150,
        patience=math.inf,
        auxiliary_weight=40.0,
        muon=False,
    )


def train_network(
    weights: Sequence[Any],
    objective: Objective,
    training: Callable[[], Iterable[Chunk]],
    validation: Callable[[], Iterable[Chunk]],
    schedule: Schedule,
) -> History:
    """Train `weights`, and give the learning curve. `training` and `validation` each give one epoch."""
    learn, check = _compile(weights, objective, schedule, next(iter(validation())))
    history: History = []
    hold, end = schedule.epochs - round(schedule.epochs * schedule.anneal), schedule.epochs
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("training", total=end)
        while (epoch := len(history)) < end:
            learnt, checked, done = np.zeros(3), np.zeros(3), float(epoch)
            for chunk in training():
                steps = math.ceil(len(chunk.labels) / schedule.batch_size)
                rates = _learning_rates(
                    schedule, done + chunk.share * (np.arange(steps) + 0.5) / steps, hold, end
                )
                learnt += _totals(chunk, *learn(chunk.tensors(), rates))
                done += chunk.share
            for chunk in validation():
                checked += _totals(chunk, *check(chunk.tensors()))
            row = epoch + 1, *(learnt[1:] / learnt[0]).tolist(), *(checked[1:] / checked[0]).tolist()
            history.append(
                dict(zip(("epoch", "loss", "accuracy", "val_loss", "val_accuracy"), row, strict=True))
            )
            best = int(np.argmin([past["val_loss"] for past in history]))
            if epoch < hold and epoch - best >= schedule.patience:
                hold, end = epoch + 1, min(end, round((epoch + 1) / (1 - schedule.anneal)))
            status = f"epoch {epoch + 1}: validation accuracy {history[-1]['val_accuracy']:.2%}"
            progress.update(bar, advance=1, total=end, description=status)
            if progress.disable and ((epoch + 1) % 10 == 0 or epoch + 1 == end):
                log.info(status)
    return history


def _totals(chunk: Chunk, logits: Any, losses: Any) -> np.ndarray:
    """The weighted sums of the examples, of their losses and of their hits."""
    if chunk.note_logits:
        chunk.note_logits(logits.numpy())
    hits = logits.numpy().argmax(axis=1) == chunk.labels
    return np.array([np.ones(len(hits)), losses.numpy(), hits]) @ chunk.importance


def _learning_rates(schedule: Schedule, epochs_done: np.ndarray, hold: int, end: int) -> np.ndarray:
    rise = min(hold, 1) or 0.02 * end
    shape = np.interp(epochs_done, [0, rise, max(hold, rise), end], [0, 1, 1, 0]) if schedule.anneal else 1.0
    return (schedule.learning_rate * shape * np.ones_like(epochs_done)).astype(np.float32)


def _compile(
    weights: Sequence[Any], objective: Objective, schedule: Schedule, sample: Chunk
) -> tuple[Any, Any]:
    """Graphs that learn from, and that only check, a chunk. Each gives the examples' logits and losses."""
    muon = partial(keras.optimizers.Muon, momentum=0.9, exclude_layers=list(schedule.adam_layers))
    kind = muon if schedule.muon else keras.optimizers.Adam
    optimizer = kind(weight_decay=schedule.weight_decay, global_clipnorm=schedule.clip_norm)
    optimizer.build(weights)
    signature = tuple(tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in sample.tensors())

    def learn(chunk: Any, rates: Any) -> Any:
        def step(index: Any, results: Any) -> tuple[Any, Any]:
            rows = slice(index * schedule.batch_size, (index + 1) * schedule.batch_size)
            importance, *batch = (array[rows] for array in chunk)
            optimizer.learning_rate.assign(rates[index])
            with tf.GradientTape() as tape:
                logits, losses = objective(*batch)
                loss = tf.reduce_mean(importance * losses)
            optimizer.apply(tape.gradient(loss, weights), weights)
            return index + 1, results.write(index, tf.concat([logits, losses[:, tf.newaxis]], axis=1))

        start = 0, tf.TensorArray(tf.float32, tf.size(rates), infer_shape=False)
        _, results = tf.while_loop(
            lambda index, _: index < tf.size(rates), step, start, parallel_iterations=1
        )
        return (joined := results.concat())[:, :-1], joined[:, -1]

    return (
        tf.function(learn, autograph=False).get_concrete_function(signature, tf.TensorSpec((None,))),
        tf.function(lambda chunk: objective(*chunk[1:]), autograph=False).get_concrete_function(signature),
    )
