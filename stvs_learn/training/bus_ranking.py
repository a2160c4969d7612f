"""Where PMUs tell most: the buses in the order in which to equip them."""

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.rule import CLASS_NAMES

FEATURES = 16  # for each bus
MOST_CHOSEN = 32  # buses; the others are ranked by what each would add to these
_MOST_VALUES = 40_000_000  # of all the features
_RIDGE = 1e-3  # against a feature's variance of 1, so that no bus is chosen for its noise


def rank_buses(spec: ModelSpec, training: LabelledRuns, seed: int) -> list[int]:
    """The model's buses, each the one that adds most to those before it.

    Training a model for each candidate would take days. A least-squares fit of the classes to a few curved
    functions of each bus's window stands in for it.
    """
    rng = np.random.default_rng(seed)
    some = training.at_most(max(_MOST_VALUES // (FEATURES * len(spec.buses)), 2000), seed)
    features = _features(np.concatenate([_summary(part.windows(spec, rng)) for part in some.chunks()]), rng)
    unexplained = np.eye(len(CLASS_NAMES), dtype=np.float32)[some.labels]
    unexplained -= unexplained.mean(axis=0)
    chosen: list[int] = []
    while True:
        gram = features @ features.transpose(0, 2, 1) + _RIDGE * len(some) * np.eye(
            FEATURES, dtype=np.float32
        )
        agreement = features @ unexplained
        gains = (agreement * np.linalg.solve(gram, agreement)).sum(axis=(1, 2))
        others = [int(place) for place in np.argsort(-gains, kind="stable") if place not in chosen]
        if len(chosen) == MOST_CHOSEN or not others:
            return [spec.buses[place] for place in chosen + others]
        chosen.append(others[0])
        best = features[others[0]].copy()
        fit = np.linalg.solve(gram[others[0]], best)
        unexplained -= best.T @ (fit @ unexplained)
        features -= (features @ fit.T) @ best  # what each bus tells beyond the chosen one


def pmu_counts(buses: int) -> list[int]:
    """The numbers of PMUs that are worth a model each: 1, 2, 3, 4, 8, 16 and so on, short of all."""
    return [count for count in (1, 2, 3, *(2**power for power in range(2, 15))) if count < buses]


def _summary(windows: np.ndarray) -> np.ndarray:
    """(run, bus, 4): the pre-fault level, and the mean voltage in each third of the window."""
    thirds = np.array_split(windows[:, 1:].repeat(2, axis=1), 3, axis=1)  # a window may have just two frames
    return np.stack([windows[:, 0], *(third.mean(axis=1) for third in thirds)], axis=2)


def _features(summary: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(bus, FEATURES, run): the summary, and random smooth steps in it."""
    plain = _standardised(summary.transpose(1, 2, 0))
    steps = FEATURES - plain.shape[1]
    slopes = rng.standard_normal((steps, plain.shape[1]), np.float32)
    curved = np.tanh(slopes @ plain + rng.standard_normal((steps, 1), np.float32))
    return np.concatenate([plain, _standardised(curved)], axis=1)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=-1, keepdims=True)) / (values.std(axis=-1, keepdims=True) + 1e-4)
