"""The runs that the network does not learn from, and the temperature that they set."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from stvs_learn.examples import Examples
from stvs_learn.labels import Label
from stvs_learn.models.adaptive.stopping import runs_needed

MOST_TUNING_RUNS = 4000


class Parts(NamedTuple):
    training: Examples
    tuning: Examples  # sets the temperature and the novelty limits
    calibration: Examples  # unstable runs, which set the alarm level and nothing else


def hold_out(training: Examples, validation: Examples, tolerance: float, rng: np.random.Generator) -> Parts:
    """Calibration takes the unstable runs of `validation`, and up to a fifth of those of `training`.

    With just the runs that the bound needs, the alarm level would be the very lowest of theirs, and would
    raise many false alarms. So it takes twice as many if it can.
    """
    order = rng.permutation(len(training))
    tuning, others = np.split(order, [min(MOST_TUNING_RUNS, len(order) // 12)])
    unstable = validation[validation.labels == Label.UNSTABLE]
    spare = others[training.labels[others] == Label.UNSTABLE]
    moved = spare[: np.clip(2 * runs_needed(tolerance) - len(unstable), 0, len(spare) // 5)]
    calibration = replace(unstable, table=xr.concat([unstable.table, training[moved].table], "run"))
    return Parts(training[np.setdiff1d(others, moved)], training[tuning], calibration)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The divisor of the logits that makes held-out labels likeliest. A weak prior holds it near 1."""

    def cost(log_temperature: float) -> float:
        chances = log_softmax(logits / np.exp(log_temperature), axis=1)
        return 10 * log_temperature**2 - chances[np.arange(len(labels)), labels].sum()

    return np.exp(minimize_scalar(cost, bounds=(-1, 2)).x)
