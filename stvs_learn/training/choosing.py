"""Choosing the few runs whose labels an adapted model learns most from."""

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import Recipe
from stvs_learn.data.splits import MIN_RUNS, Split
from stvs_learn.models.base import Model
from stvs_sim.common.errors import StvsError

ROUNDS = 4
_SHORTLIST = 2  # times the runs of a round: a draw from these is more varied than the very hardest


def choose_runs(model: Model, runs: LabelledRuns, count: int, recipe: Recipe) -> Split:
    """Half of `runs`, at random, for the test, and `count` of the others to adapt `model` with.

    The first are drawn at random. In each later round the model adapts to those so far, and picks windows
    that it is unsure of. It reads no run's label before it has picked that run.
    """
    runs = runs.distinct()
    if not MIN_RUNS <= count <= len(runs) // 2:
        raise StvsError(
            f"--choose-runs picks from half of the {len(runs):,} valid runs of {runs.source}, so --labelled-runs "
            f"must be from {MIN_RUNS} to {len(runs) // 2:,}."
        )
    test = runs[runs.may_test].at_most(len(runs) // 2, recipe.seed)
    pool = runs.without(test)
    sizes = np.diff(np.linspace(0, count, ROUNDS + 1).round().astype(int))
    first = pool.at_most(sizes[0], recipe.seed + 1)
    validation, training = first[: len(first) // 4], first[len(first) // 4 :]
    for size in sizes[1:]:
        adapted, others = model.adapt(training, validation, recipe), pool.without(training + validation)
        chances = [
            adapted.for_runs(part).probabilities(part.windows(model.spec, recipe.seed))
            for part in others.chunks()
        ]
        unsure = others[np.argsort(np.concatenate(chances).max(axis=1))[: _SHORTLIST * size]]
        training += unsure.at_most(size, recipe.seed)
    return Split(training, validation, test)
