"""Telling an event that is unlike the training data.

Two distances are watched. The misfit is large when no mix of the modes explains the voltages, as with swapped
channels. The distance of the network's last layer from its usual values is large for a new kind of event.
"""

import numpy as np
from sklearn.covariance import LedoitWolf

from stvs_learn.models.base import Arrays

FALSE_FLAGS = 0.002  # the share of held-out views that each distance may flag
_REASONS = (
    "the event is unlike the training data: its buses do not move together as they do there",
    "the event is unlike the training data",
)


def fit_novelty(hidden: np.ndarray, held_out_misfit: np.ndarray, held_out_hidden: np.ndarray) -> Arrays:
    """What is usual, from the last layer on training views. Held-out views set the limits."""
    usual = LedoitWolf().fit(hidden.astype(float))
    arrays = {
        "usual_hidden": usual.location_.astype(np.float32),
        "usual_precision": usual.precision_.astype(np.float32),
    }
    distances = _distances(arrays, held_out_misfit, held_out_hidden)
    return arrays | {"usual_limits": np.quantile(distances, 1 - FALSE_FLAGS, axis=0, method="higher")}


def novelty(arrays: Arrays, misfit: np.ndarray, hidden: np.ndarray) -> list[str]:
    """For each window, how it is unlike the training data, or ""."""
    beyond = _distances(arrays, misfit, hidden) > arrays["usual_limits"]
    return [_REASONS[row.argmax()] if row.any() else "" for row in beyond]


def _distances(arrays: Arrays, misfit: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    offset = hidden - arrays["usual_hidden"]
    return np.column_stack([misfit, np.sum(offset @ arrays["usual_precision"] * offset, axis=1)])
