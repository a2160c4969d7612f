"""The paper's three networks (sections 3 and 4.3.1)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from stvs_learn.models.backend import keras
from stvs_learn.models.neural import NeuralModel
from stvs_learn.models.spec import Hyperparameters

POOL = 2
SLICE_FEATURES = 2  # positions that a slice keeps after pooling


class TempCnnLstm(NeuralModel):
    """One TempCNN reads each slice of the window, and an LSTM reads the slices in turn."""

    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"units": (64, 128), "filter_length": (3, 5)}

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        length = 2 * (int(chosen["filter_length"]) - 1) + POOL * SLICE_FEATURES
        # Slices as a dimension of Conv2D do what TimeDistributed does, in one matrix product.
        features = _tempcnn(_slices(rows, length), chosen, seed, padding="valid")
        return _lstm(features, chosen, seed)


class TempCnn(NeuralModel):
    GRID = TempCnnLstm.GRID

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        features = _tempcnn(keras.ops.expand_dims(rows, 1), chosen, seed, padding="same")
        return keras.layers.Flatten()(features)


class Lstm(NeuralModel):
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"units": (32, 64, 128)}

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        return _lstm(rows, chosen, seed)


def _slices(rows: Any, length: int) -> Any:
    """(window, row, bus) -> (window, slice, length, bus): the fewest evenly spread slices that cover it."""
    count = rows.shape[1]
    starts = np.linspace(0, max(count - length, 0), -(-count // length)).round().astype(int)
    return keras.ops.take(rows, np.minimum(starts[:, np.newaxis] + np.arange(length), count - 1), axis=1)


def _tempcnn(slices: Any, chosen: Hyperparameters, seed: Any, padding: str) -> Any:
    for _ in range(2):
        slices = keras.layers.Conv2D(
            int(chosen["units"]),
            (1, int(chosen["filter_length"])),
            padding=padding,
            activation="relu",
            kernel_initializer=keras.initializers.GlorotUniform(seed),
        )(slices)
    return keras.layers.Reshape((slices.shape[1], -1))(keras.layers.MaxPool2D((1, POOL))(slices))


def _lstm(sequence: Any, chosen: Hyperparameters, seed: Any) -> Any:
    return keras.layers.LSTM(
        int(chosen["units"]),
        unroll=sequence.shape[1] <= 64,  # faster to run, but slow to build when long
        kernel_initializer=keras.initializers.GlorotUniform(seed),
        recurrent_initializer=keras.initializers.Orthogonal(seed=seed),
    )(sequence)
