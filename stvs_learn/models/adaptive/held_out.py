"""The runs that the network does not learn from, and the temperature that they set."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.labelling.rule import Label
from stvs_learn.models.adaptive.stopping import runs_needed

MOST_TUNING_RUNS = 4000


class Parts(NamedTuple):
    training: LabelledRuns
    tuning: LabelledRuns  # sets the temperature and the stopping rule
    calibration: LabelledRuns  # unstable runs, which set the alarm level and nothing else


def hold_out(
    training: LabelledRuns, validation: LabelledRuns, tolerance: float, rng: np.random.Generator
) -> Parts:
    """Calibration takes the unstable runs of `validation`, and up to a third of those of `training`.

    With just the runs that the bound needs, the alarm level would be the very lowest of theirs, and would
    raise many false alarms. So it takes four times as many if it can. Training repeats other unstable runs
    in their place, to keep the class mix.
    """
    runs = training.distinct()
    order = rng.permutation(len(runs))
    tuning, others = np.split(order, [min(MOST_TUNING_RUNS, len(order) // 12)])
    spare = others[runs.labels[others] == Label.UNSTABLE]
    moved = spare[: np.clip(4 * runs_needed(tolerance) - len(unstable_of(validation)), 0, len(spare) // 3)]
    kept = training.without(runs[np.r_[tuning, moved]]) + runs[spare[len(moved) : 2 * len(moved)]]
    return Parts(kept, runs[tuning], unstable_of(validation + runs[moved]))


def unstable_of(runs: LabelledRuns) -> LabelledRuns:
    return runs[runs.labels == Label.UNSTABLE].distinct()


def marks(runs: LabelledRuns) -> np.ndarray:
    """A number for each run, by which a model knows the runs that it has seen."""
    return np.ascontiguousarray(runs.digests).view("<u8")[::2]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that makes held-out labels likeliest. A weak prior holds it near 1."""

    def cost(log_temperature: float) -> float:
        chances = log_softmax(logits / np.exp(log_temperature), axis=1)
        return 10 * log_temperature**2 - chances[np.arange(len(labels)), labels].sum()

    return float(np.exp(minimize_scalar(cost, bounds=(-1, 2)).x))
