"""The training loop of the networks, and its schedules."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import Recipe
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.base import History

log = logging.getLogger(__name__)

# LabelledRuns -> (inputs, labels, further targets ...), with fresh measurement errors from the generator.
Tensors = Callable[[LabelledRuns, np.random.Generator], tuple[np.ndarray, ...]]
Loss = Callable[..., Any]  # (the network's outputs, labels, further targets ...) -> a scalar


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
    side_weight: float = 0.0  # of the side targets in the loss, against the cross-entropy
    muon: bool = False  # in place of Adam: it orthogonalises each matrix's step, and needs fewer epochs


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
        side_weight=16.0,
        muon=True,
    )


def transfer_schedule(recipe: Recipe, runs: int, units: float) -> Schedule:
    """Small steps of Adam, which keep what the network knows. A few runs tell most by their side targets."""
    default = default_schedule(recipe, runs, units)
    return replace(
        default,
        learning_rate=4e-4,
        epochs=recipe.epochs or 150,
        patience=math.inf,
        side_weight=40.0,
        muon=False,
    )


def train_network(
    network: Any,
    tensors: Tensors,
    loss: Loss,
    training: LabelledRuns,
    validation: LabelledRuns,
    schedule: Schedule,
    seed: int,
) -> History:
    """Train `network`, whose first output is the classes' logits. Gives the learning curve."""
    rng = np.random.default_rng(seed)
    learn, check = _compile(network, loss, schedule, tensors(training[:1], rng))
    history: History = []
    hold, end = schedule.epochs - round(schedule.epochs * schedule.anneal), schedule.epochs
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("training", total=end)
        while (epoch := len(history)) < end:
            totals, seen = np.zeros(2), 0
            for chunk in training[rng.permutation(len(training))].chunks(schedule.batch_size):
                run = seen + np.arange(0, len(chunk), schedule.batch_size) + schedule.batch_size / 2
                rates = _learning_rates(schedule, epoch + run / len(training), hold, end)
                totals += learn(tensors(chunk, rng), rates).numpy()
                seen += len(chunk)
            same_errors = np.random.default_rng(seed + 1)
            checked = np.sum([check(tensors(chunk, same_errors)) for chunk in validation.chunks()], axis=0)
            row = (epoch + 1, *(totals / len(training)), *(checked / len(validation)))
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


def _learning_rates(schedule: Schedule, epochs_done: np.ndarray, hold: int, end: int) -> np.ndarray:
    shape = np.interp(epochs_done, [0, min(hold, 1), hold, end], [0, 1, 1, 0]) if schedule.anneal else 1.0
    return (schedule.learning_rate * shape * np.ones_like(epochs_done)).astype(np.float32)


def _compile(network: Any, loss: Loss, schedule: Schedule, sample: tuple[np.ndarray, ...]) -> tuple[Any, Any]:
    """Graphs that learn from, and that only check, a chunk. Each gives its summed loss and its hits."""
    kind = partial(keras.optimizers.Muon, momentum=0.9) if schedule.muon else keras.optimizers.Adam
    optimizer = kind(weight_decay=schedule.weight_decay, global_clipnorm=schedule.clip_norm)
    weights = network.trainable_variables
    optimizer.build(weights)
    signature = tuple(tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in sample)

    def forward(batch: Any) -> tuple[Any, Any]:
        inputs, labels, *others = batch
        outputs = network(inputs)
        mean_loss = loss(outputs, labels, *others)
        hits = tf.cast(tf.argmax(outputs[0], 1, tf.int32) == labels, tf.float32)
        return mean_loss, tf.stack([mean_loss * tf.cast(tf.size(labels), tf.float32), tf.reduce_sum(hits)])

    def learn(chunk: Any, rates: Any) -> Any:
        def step(index: Any, totals: Any) -> tuple[Any, Any]:
            rows = slice(index * schedule.batch_size, (index + 1) * schedule.batch_size)
            optimizer.learning_rate.assign(rates[index])
            with tf.GradientTape() as tape:
                mean_loss, sums = forward([array[rows] for array in chunk])
            optimizer.apply(tape.gradient(mean_loss, weights), weights)
            return index + 1, totals + sums

        return tf.while_loop(
            lambda index, _: index < tf.size(rates), step, (0, tf.zeros(2)), parallel_iterations=1
        )[1]

    return (
        tf.function(learn, autograph=False).get_concrete_function(signature, tf.TensorSpec((None,))),
        tf.function(lambda chunk: forward(chunk)[1], autograph=False).get_concrete_function(signature),
    )
