"""The paper's three networks (sections 3 and 4.3.1)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from stvs_learn.data.spec import Hyperparameters
from stvs_learn.models.backend import keras, tf
from stvs_learn.models.neural import NeuralModel

POOL = 2
SLICE_FEATURES = 2  # positions that a slice keeps after pooling


class TempCnnLstm(NeuralModel):
    """One TempCNN reads each slice of the window, and an LSTM reads the slices in turn."""

    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"units": (64, 128), "filter_length": (3, 5)}

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        return _lstm(_tempcnn(_slices(rows, _shortest_slice(chosen)), chosen, seed), chosen, seed)


class TempCnn(NeuralModel):
    GRID = TempCnnLstm.GRID

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        length = max(rows.shape[1], _shortest_slice(chosen))
        return keras.layers.Flatten()(_tempcnn(_slices(rows, length), chosen, seed))


class Lstm(NeuralModel):
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {"units": (32, 64, 128)}

    @staticmethod
    def body(rows: Any, chosen: Hyperparameters, seed: Any) -> Any:
        return _lstm(rows, chosen, seed)


class _Convolution(keras.layers.Layer):
    """Conv1D with a ReLU, on all slices at once. Its kernel is a plain matrix, since Muon steps no other."""

    def __init__(self, filters: int, taps: int, seed: Any) -> None:
        super().__init__()
        self.filters, self.taps, self.initializer = filters, taps, keras.initializers.GlorotUniform(seed)

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(
            shape=(self.taps * shape[-1], self.filters), initializer=self.initializer
        )
        self.bias = self.add_weight(shape=(self.filters,), initializer="zeros")

    def call(self, slices: Any) -> Any:
        kernel = tf.reshape(self.kernel, (1, self.taps, -1, self.filters))
        return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(slices, kernel, 1, "VALID"), self.bias))


def _shortest_slice(chosen: Hyperparameters) -> int:
    return 2 * (int(chosen["filter_length"]) - 1) + POOL * SLICE_FEATURES


def _slices(rows: Any, length: int) -> Any:
    """(window, row, bus) -> (window, slice, length, bus): the fewest evenly spread slices that cover it."""
    count = rows.shape[1]
    starts = np.linspace(0, max(count - length, 0), -(-count // length)).round().astype(int)
    return keras.ops.take(rows, np.minimum(starts[:, np.newaxis] + np.arange(length), count - 1), axis=1)


def _tempcnn(slices: Any, chosen: Hyperparameters, seed: Any) -> Any:
    """Two convolutions and a pooling along time, in each slice of (window, slice, time, bus)."""
    for _ in range(2):
        slices = _Convolution(int(chosen["units"]), int(chosen["filter_length"]), seed)(slices)
    return keras.layers.Reshape((slices.shape[1], -1))(keras.layers.MaxPool2D((1, POOL))(slices))


def _lstm(sequence: Any, chosen: Hyperparameters, seed: Any) -> Any:
    return keras.layers.LSTM(
        int(chosen["units"]),
        unroll=sequence.shape[1] <= 64,  # faster to run, but slow to build when long
        kernel_initializer=keras.initializers.GlorotUniform(seed),
        recurrent_initializer=keras.initializers.Orthogonal(seed=seed),
    )(sequence)
