"""Telling an event that is unlike the training data.

Three distances are watched: of the pre-fault levels from the usual ones, of the window from the nearest mix
of modes, and of that mix from the usual ones. Each is compared with what held-out runs give at that frame,
with that many gaps and at that noise level. Collapses are wild, so they have limits of their own.
"""

from typing import NamedTuple

import numpy as np

from stvs_learn.labelling.rule import Label
from stvs_learn.models.adaptive.modes import NOISE_LEVELS, Modes, same_gaps
from stvs_learn.models.base import Arrays

MOST_NOISE = 0.012  # pu, in the views that set the limits: more would excuse any misfit
FALSE_FLAGS = 0.004  # the share of those views that each distance may flag
LEAST_VIEWS = 200  # a kind with fewer is judged by the views of all kinds
_REASONS = (
    "the pre-fault voltages are unlike the training data",
    "the event is unlike the training data: its buses do not move together as they do there",
    "the event is unlike the training data",
)


class Evidence(NamedTuple):
    kind: np.ndarray  # (window,): counts the noise levels, each as safe and as unstable
    context: np.ndarray  # (window, term): the usual distances are linear in these
    distances: np.ndarray  # (window, reason): logarithms


def evidence(modes: Modes, prefault: np.ndarray, features: np.ndarray, logits: np.ndarray) -> Evidence:
    columns = modes.columns(features)
    level, gaps = columns.level.argmax(axis=1), columns.context[:, -1]
    distances = (
        _prefault_distance(modes, prefault, level),
        columns.misfit,
        np.log(np.sum(columns.amplitudes**2, axis=1) + 4),
    )
    return Evidence(
        2 * level + (logits.argmax(axis=1) == Label.UNSTABLE),
        np.column_stack([np.ones(len(level)), columns.context, gaps**4]),
        np.column_stack(distances),
    )


def fit_novelty(held_out: Evidence) -> Arrays:
    kinds, context, distances = held_out
    slopes, limits = [], []
    for kind in range(2 * len(NOISE_LEVELS)):
        own = kinds == kind
        own |= own.sum() < LEAST_VIEWS
        slopes.append(np.linalg.lstsq(context[own], distances[own])[0])
        excess = distances[own] - context[own] @ slopes[-1]
        limits.append(np.quantile(excess, 1 - FALSE_FLAGS, axis=0, method="higher"))
    return {"usual_slopes": np.array(slopes), "usual_limits": np.array(limits)}


def novelty(arrays: Arrays, found: Evidence) -> list[str]:
    """For each window, how it is unlike the training data, or ""."""
    usual = np.einsum("wt,wtr->wr", found.context, arrays["usual_slopes"][found.kind])
    beyond = found.distances - usual > arrays["usual_limits"][found.kind]
    return [_REASONS[row.argmax()] if row.any() else "" for row in beyond]


def _prefault_distance(modes: Modes, prefault: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The log of the mean squared Mahalanobis distance of the levels (window, bus) that are present."""
    distance = np.empty(len(prefault))
    for group in same_gaps(prefault):
        present = np.isfinite(prefault[group[0]])
        shapes = modes.prefault_modes[present].astype(float)
        for index in np.unique(level[group]):
            own = group[level[group] == index]
            covariance = shapes @ shapes.T + NOISE_LEVELS[index] ** 2 * np.eye(len(shapes))
            offsets = (prefault[own] - modes.prefault_centre)[:, present].T
            distance[own] = np.sum(offsets * np.linalg.solve(covariance, offsets), axis=0)
    return np.log((distance + 1) / (np.isfinite(prefault).sum(axis=1) + 1))
