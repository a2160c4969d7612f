"""Guessing, before a scenario is simulated, how near it lies to a boundary between the classes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPClassifier

from stvs_learn.labelling.rule import Label

MEMBERS = 3
MOST_RUNS = 20_000  # that it learns from


def nearness(simulated: pd.DataFrame, labels: np.ndarray, candidates: pd.DataFrame, seed: int) -> np.ndarray:
    """For each of the `candidates`, the chance that small networks trained on `simulated` get its class wrong.

    Both are tables from `Simulator.sample`. A scenario that is sure to fail counts as far from any boundary.
    """
    simulated, labels = simulated[-MOST_RUNS:], labels[-MOST_RUNS:]
    if len(np.unique(labels)) < 2:
        return np.ones(len(candidates))
    features = _features(pd.concat([simulated, candidates]))
    known, unknown = features[: len(labels)], features[len(labels) :]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        members = [
            MLPClassifier(
                (64, 64), alpha=1.0, learning_rate_init=5e-3, max_iter=100, random_state=member
            ).fit(known, labels)
            for member in np.random.default_rng(seed).integers(2**31, size=MEMBERS)
        ]
    chances = np.mean([member.predict_proba(unknown) for member in members], axis=0)
    chances = chances[:, members[0].classes_ != Label.INVALID]
    return chances.sum(axis=1) - chances.max(axis=1)


def _features(table: pd.DataFrame) -> np.ndarray:
    numbers = table.select_dtypes("number")
    marks = DictVectorizer(sparse=False, dtype=np.float32).fit_transform(
        map(_marks, table.events, table.outages)
    )
    parts = [(marks, 1.0), (numbers.drop(columns=numbers.filter(like="[").columns).to_numpy(), 1.0)]
    for kind in ("load_level[", "renewable_output["):
        if (each := numbers.filter(like=kind).to_numpy()).size:  # their mean matters more than any one
            parts += [(each.mean(axis=1, keepdims=True), 1.0), (each - each.mean(axis=1, keepdims=True), 0.3)]
    return np.hstack([weight * _scaled(values) for values, weight in parts], dtype=np.float32)


def _marks(events: list[dict[str, Any]], outages: str) -> dict[str, Any]:
    """What happens to which element, and the numbers of each event."""
    marks = {f"{key} {place}": value for place, event in enumerate(events) for key, value in event.items()}
    return marks | {f"without {name}": 1 for name in outages.split("; ")}


def _scaled(values: np.ndarray) -> np.ndarray:
    """Each column about 0, and 3 wide. One with no spread is left out."""
    spread = np.ptp(values, axis=0)
    return 3 * (values - values.mean(axis=0))[:, spread > 0] / spread[spread > 0]
