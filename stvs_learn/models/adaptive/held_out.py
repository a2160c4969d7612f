"""The runs that the network does not learn from, and the temperature that they set."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.labelling.rule import Label
from stvs_learn.models.adaptive.stopping import runs_needed

MOST_TUNING_RUNS = 4000


class Parts(NamedTuple):
    training: LabelledRuns
    tuning: LabelledRuns  # sets the temperature and the novelty limits
    calibration: LabelledRuns  # unstable runs, which set the alarm level and nothing else


def hold_out(
    training: LabelledRuns, validation: LabelledRuns, tolerance: float, rng: np.random.Generator
) -> Parts:
    """Calibration takes the unstable runs of `validation`, and up to a third of those of `training`.

    With just the runs that the bound needs, the alarm level would be the very lowest of theirs, and would
    raise many false alarms. So it takes four times as many if it can. Training repeats other unstable runs
    in their place, to keep the class mix.
    """
    order = rng.permutation(len(training))
    tuning, others = np.split(order, [min(MOST_TUNING_RUNS, len(order) // 12)])
    spare = others[training.labels[others] == Label.UNSTABLE]
    moved = spare[: np.clip(4 * runs_needed(tolerance) - len(unstable_of(validation)), 0, len(spare) // 3)]
    kept = np.concatenate([np.setdiff1d(others, moved), spare[len(moved) : 2 * len(moved)]])
    return Parts(training[kept], training[tuning], unstable_of(validation, training[moved]))


def unstable_of(*parts: LabelledRuns) -> LabelledRuns:
    """The unstable runs of some parts of one set of examples."""
    joined = replace(parts[0], table=xr.concat([part.table for part in parts], "run"))
    return joined[joined.labels == Label.UNSTABLE]


def marks(runs: LabelledRuns) -> np.ndarray:
    """A number for each run, by which a model knows the runs that it has seen."""
    return np.ascontiguousarray(runs.table.digest.values).view("<u8")[::2]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that makes held-out labels likeliest. A weak prior holds it near 1."""

    def cost(log_temperature: float) -> float:
        chances = log_softmax(logits / np.exp(log_temperature), axis=1)
        return 10 * log_temperature**2 - chances[np.arange(len(labels)), labels].sum()

    return float(np.exp(minimize_scalar(cost, bounds=(-1, 2)).x))
