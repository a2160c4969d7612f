"""Simulating in rounds, each nearer to the class boundaries than chance would put it."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.labelling.datasets import label_dataset, too_short
from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.sampling.surrogate import nearness
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_sim import Simulator

log = logging.getLogger(__name__)

FEWEST_RUNS, MOST_RUNS = 200, 200_000
TEST_SHARE, FIRST_SHARE = 0.10, 0.12  # of the runs, drawn at random: for the test, and to start from
STEERED_ROUNDS = 5
CANDIDATES = 12  # for each run of a steered round
EVEN_SHARE = 0.12  # of a steered round, spread over all candidates, so that no weight is above its inverse
_PIECE = 1024  # runs held in memory
_ATTRS = {
    "sampling_round": {
        "long_name": "0: drawn at random, for the test; 1: at random; later: near the boundaries"
    },
    "sampling_weight": {"long_name": "runs of an ordinary sweep that this one stands for", "units": "1"},
}


def boundary_runs(
    simulator: Simulator, n: int, rule: LabelRule = DEFAULT_RULE, jobs: int | None = None
) -> Iterator[xr.Dataset]:
    """`n` runs of the simulator's case, a piece at a time, with `sampling_round` and `sampling_weight`.

    Each is a scenario of the case's own sweep, under its id there. Round 0 is never labelled here.
    """
    if not FEWEST_RUNS <= n <= MOST_RUNS:
        raise StvsError(f"--n must be from {FEWEST_RUNS} to {MOST_RUNS:,}, and it is {n:,}.")
    seed = simulator.case.sweep.seed
    rng = np.random.default_rng(seed)
    steered = np.linspace(TEST_SHARE + FIRST_SHARE, 1, STEERED_ROUNDS + 1)
    sizes = np.diff(np.rint(n * np.r_[0, TEST_SHARE, steered]).astype(int)).tolist()
    simulated: list[pd.DataFrame] = []
    labels: list[np.ndarray] = []
    drawn = 0
    for number, size in enumerate(sizes):
        log.info(f"Round {number} of {len(sizes) - 1}: {size:,} runs.")
        table = simulator.sample(size if number < 2 else CANDIDATES * size, first=drawn)
        drawn, weights = drawn + len(table), np.ones(size)
        if number >= 2:
            rows, weights = _draw(
                nearness(pd.concat(simulated), np.concatenate(labels), table, seed), size, rng
            )
            table = table.iloc[rows]
        for first in range(0, size, _PIECE):
            piece = slice(first, first + _PIECE)
            runs = simulator.run(table.iloc[piece], jobs)
            if number > 0:
                simulated.append(table.iloc[piece])
                labels.append(_labels(runs, rule))
            added = {"sampling_round": np.full(size, number, np.int8), "sampling_weight": weights}
            yield runs.assign({name: ("scenario", added[name][piece], _ATTRS[name]) for name in _ATTRS})


def _labels(runs: xr.Dataset, rule: LabelRule) -> np.ndarray:
    labelled = label_dataset(runs, rule)
    if undecided := int(labelled.undecided.sum()):
        raise StvsError(too_short(runs, undecided))
    return labelled.label.values


def _draw(scores: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`size` positions, each with a chance that rises with its score, and the weights that undo that."""
    even = size / len(scores)
    chances = scores + 1e-9
    for _ in range(50):  # scale them to their share of the round, though none may be more than certain
        chances = np.minimum(chances * (1 - EVEN_SHARE) * size / chances.sum(), 1 - EVEN_SHARE * even)
    chances += (size - chances.sum()) / len(chances)
    # Systematic sampling takes each position with exactly its chance, and exactly `size` in all.
    rows = np.searchsorted(np.cumsum(chances), rng.random() + np.arange(size)).clip(max=len(scores) - 1)
    return rows, even / chances[rows]
