"""A small network that says how low each bus will go, how sure that is, and how much each load's shedding helps.

Its gradient is written out, so that neither deciding nor learning waits for TensorFlow.
"""

from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]
# The steps after an order has acted, at which the horizons begin. The last one runs to the end.
HORIZONS = (0, 1, 3, 7)
WEIGHTS = ("first", "first_bias", "second", "second_bias", "last", "last_bias", "sensitivity")
_UNITS, _BATCH, _LEARNING_RATE, _DECAY = 128, 256, 4e-3, 0.2
_SCALE = 0.03  # pu: an untrained network's doubt


class Forecast(NamedTuple):
    """By (state, horizon, bus), of the lowest voltage if no later order is given. Voltages are in pu."""

    change: np.ndarray  # from the present voltage, with no order
    doubt: np.ndarray  # the scale of that figure's error
    # Shedding all of a load adds gain x sensitivity x strength to the change. The sensitivity is the usual one.
    gain: np.ndarray
    strength: np.ndarray  # (state, horizon, load); negative where it would make a generator's swing worse
    effect_doubt: np.ndarray  # (state, horizon, 1): the scale of the effect's error, as a share of it


class Experience(NamedTuple):
    features: np.ndarray
    slope: np.ndarray  # (state, bus): pu in the last step
    order: np.ndarray  # (state, load)
    change: np.ndarray  # (state, horizon, bus): what then happened, or NaN where that is unknown


def starting_weights(features: int, sensitivity: np.ndarray, rng: np.random.Generator) -> Arrays:
    """`sensitivity` (bus, load) is the usual rise in pu on shedding all of a load."""
    buses, loads = sensitivity.shape
    outputs = len(HORIZONS) * (3 + 3 * buses + loads)
    growth = 1.5 + 0.3 * np.array(HORIZONS)[:, None, None]  # as motors speed up again
    weights = {"sensitivity": np.log(np.maximum(sensitivity, 1e-4) * growth)}
    for name, shape in {
        "first": (features, _UNITS),
        "second": (_UNITS, _UNITS),
        "last": (_UNITS, outputs),
    }.items():
        weights[name] = rng.normal(0, shape[0] ** -0.5, shape) * (name != "last")
        weights[f"{name}_bias"] = np.zeros(shape[1])
    return {name: values.astype(np.float32) for name, values in weights.items()}


def forecast(weights: Arrays, features: np.ndarray, slope: np.ndarray) -> Forecast:
    return _forward(weights, features, slope)[0]


def _forward(
    weights: Arrays, features: np.ndarray, slope: np.ndarray
) -> tuple[Forecast, list, np.ndarray, np.ndarray]:
    layers, buses = [features], slope.shape[1]
    for name in ("first", "second"):
        layers.append(np.maximum(layers[-1] @ weights[name] + weights[f"{name}_bias"], 0))
    outputs = (layers[-1] @ weights["last"] + weights["last_bias"]).reshape(len(features), len(HORIZONS), -1)
    scale, effect_doubt, trend, change, doubt, gain, strength = np.split(
        outputs, np.cumsum([1, 1, 1, buses, buses, buses]), axis=2
    )
    unit = _SCALE * _positive(scale)  # so that quiet states are forecast as finely as they allow
    change = 2 * unit * change
    told = Forecast(
        change + trend * slope[:, None],
        unit * _positive(doubt),
        _positive(gain),
        1 + strength,
        0.1 * _positive(effect_doubt),
    )
    return told, layers, unit, change


def _positive(values: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(values, -7, 4))


def loss_and_gradient(weights: Arrays, experience: Experience) -> tuple[float, Arrays]:
    """The negative log-likelihood of errors that are hyperbolic: nearly normal when small, with long tails."""
    told, layers, unit, change = _forward(weights, experience.features, experience.slope)
    sensitivity, order = np.exp(weights["sensitivity"]), experience.order[:, None]
    pushed = (told.strength * order).swapaxes(0, 1)
    effect = told.gain * (pushed @ sensitivity.swapaxes(1, 2)).swapaxes(0, 1)
    added_doubt, known = told.effect_doubt * np.abs(effect), ~np.isnan(experience.change)
    doubt = told.doubt + added_doubt
    error = np.where(known, experience.change - told.change - effect, 0) / doubt
    root, share = np.sqrt(1 + error**2), known * np.float32(1 / max(known.sum(), 1))

    # `by_x` is the loss's derivative by x.
    by_mean, by_doubt = -error / root / doubt * share, (1 - error**2 / root) / doubt * share
    by_effect, by_log_doubt = by_mean + by_doubt * told.effect_doubt * np.sign(effect), by_doubt * told.doubt
    by_rise = (by_effect * told.gain).swapaxes(0, 1)
    shared = [by_mean * change + by_log_doubt, by_doubt * added_doubt, by_mean * experience.slope[:, None]]
    own = [
        2 * unit * by_mean,
        by_log_doubt,
        by_effect * effect,
        (by_rise @ sensitivity).swapaxes(0, 1) * order,
    ]
    back = np.concatenate([*(part.sum(axis=2, keepdims=True) for part in shared), *own], axis=2).reshape(
        len(order), -1
    )
    gradient = {"sensitivity": by_rise.swapaxes(1, 2) @ pushed * sensitivity}
    for name, inputs in zip(("last", "second", "first"), layers[::-1], strict=True):
        gradient[name], gradient[f"{name}_bias"] = inputs.T @ back, back.sum(axis=0)
        if name != "first":
            back = back @ weights[name].T * (inputs > 0)
    return float(((root + np.log(doubt)) * share).sum()), gradient


def trained(weights: Arrays, experience: Experience, epochs: float, rng: np.random.Generator) -> Arrays:
    """`weights` after AdamW, whose rate rises and then falls to nothing."""
    weights = {name: values.copy() for name, values in weights.items()}
    mean, square = ({name: np.zeros_like(values) for name, values in weights.items()} for _ in range(2))
    steps = max(int(epochs * len(experience.order) / _BATCH), 200)
    for step in range(steps):
        rows = rng.integers(len(experience.order), size=_BATCH)
        rate = _LEARNING_RATE * min((step + 1) / 100, 1 - step / steps)
        _, gradient = loss_and_gradient(weights, Experience(*(part[rows] for part in experience)))
        for name, slope in gradient.items():
            mean[name] += 0.1 * (slope - mean[name])
            square[name] += 0.02 * (slope**2 + 1e-16 - square[name])
            weights[name] -= rate * mean[name] / np.sqrt(square[name])
            if name in ("first", "second", "last"):
                weights[name] *= 1 - rate * _DECAY
    return weights
