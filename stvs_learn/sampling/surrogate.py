"""Guessing, before a scenario is simulated, how near it lies to a boundary between the classes."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPClassifier

from stvs_learn.labelling.rule import Label

MEMBERS = 3
MOST_RUNS = 20_000  # that it learns from
_PART = 4096  # candidates whose features are held at a time


def nearness(simulated: pd.DataFrame, labels: np.ndarray, candidates: pd.DataFrame, seed: int) -> np.ndarray:
    """For each of the `candidates`, the chance that small networks trained on `simulated` get its class wrong.

    Both are tables from `Simulator.sample`. A scenario that is sure to fail counts as far from any boundary.
    """
    simulated, labels = simulated[-MOST_RUNS:], labels[-MOST_RUNS:]
    if len(np.unique(labels)) < 2:
        return np.ones(len(candidates))
    features = _features_like(simulated)
    known = features(simulated)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        members = [
            MLPClassifier(
                (64, 64), alpha=1.0, learning_rate_init=5e-3, max_iter=100, random_state=member
            ).fit(known, labels)
            for member in np.random.default_rng(seed).integers(2**31, size=MEMBERS)
        ]
    parts = (features(candidates[first : first + _PART]) for first in range(0, len(candidates), _PART))
    chances = np.vstack(
        [np.mean([member.predict_proba(part) for member in members], axis=0) for part in parts]
    )
    chances = chances[:, members[0].classes_ != Label.INVALID]
    return chances.sum(axis=1) - chances.max(axis=1)


def _features_like(simulated: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """The way from a table to numbers that, in `simulated`, each lie about 0 and spread over 3."""
    marks = DictVectorizer(sparse=False, dtype=np.float32).fit(
        map(_marks, simulated.events, simulated.outages, strict=True)
    )

    def unscaled(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        numbers = table.select_dtypes("number")
        main = [marks.transform(map(_marks, table.events, table.outages, strict=True))]
        local = [np.empty((len(table), 0))]
        for kind in ("load_level[", "renewable_output["):
            if (each := numbers.filter(like=kind)).size:
                main.append(mean := each.to_numpy().mean(axis=1, keepdims=True))
                local.append(each.to_numpy() - mean)
                numbers = numbers.drop(columns=each.columns)
        return np.hstack([*main, numbers], dtype=np.float32), np.hstack(local, dtype=np.float32)

    main, local = unscaled(simulated)
    centre, spread = (np.r_[reduce(main, axis=0), reduce(local, axis=0)] for reduce in (np.mean, np.ptp))
    spread[main.shape[1] :] *= 3  # one load or plant matters less than their mean
    scale = np.divide(3, spread, out=np.zeros_like(spread), where=spread > 1e-6)
    return lambda table: (np.hstack(unscaled(table)) - centre) * scale


def _marks(events: list[dict[str, Any]], outages: str) -> dict[str, Any]:
    """What happens to which element, and the numbers of each event."""
    marks = {f"{key} {place}": value for place, event in enumerate(events) for key, value in event.items()}
    return marks | {f"without {name}": 1 for name in outages.split("; ")}
