"""Dividing labelled runs into those for training, for validation and for test."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stvs_learn.data.labelled_runs import GROUPINGS, LabelledRuns
from stvs_learn.data.split_file import PARTS, ListedSplit, read_split
from stvs_learn.labelling.datasets import class_mix
from stvs_sim.common.errors import StvsError, suggest

log = logging.getLogger(__name__)

MIN_RUNS = 50
MIN_RUNS_A_CLASS = 5
_GROUP_DRAWS = 20  # tries at holding out groups that have every class


class Split(NamedTuple):
    training: LabelledRuns
    validation: LabelledRuns
    test: LabelledRuns

    def ids(self) -> pd.DataFrame:
        """The runs of each part, as `split` takes them back."""
        return pd.concat(
            [part.ids().assign(part=name) for name, part in zip(PARTS, self, strict=True)], ignore_index=True
        )


def split(
    runs: LabelledRuns,
    seed: int,
    labelled_runs: int | None = None,
    adapting: bool = False,
    by: ListedSplit | None = None,
) -> Split:
    """An 80/10/10 split: stratified, or `by` one of GROUPINGS, each of whose groups lies in one part.

    `by` may also list the ids. With `labelled_runs`, only so many are for training and validation. The copies
    of a run stay together, and count only in training. An outage can all but remove a class, so when
    `adapting` a scarce class gets only a warning.
    """
    distinct = runs.distinct()
    if len(distinct) < MIN_RUNS:
        raise StvsError(
            f"{runs.source} has too few runs: {len(distinct)} are valid and distinct, and training "
            f"needs at least {MIN_RUNS}. Sweep with a larger --n."
        )
    if by is None:
        parts = _at_random(distinct, seed, labelled_runs, adapting)
        return parts._replace(training=runs.with_copies(parts.training))
    if isinstance(by, str) and by in GROUPINGS:
        source, parts = f"the split of {runs.source} by {by}", _by_group(distinct, by, seed)
        parts = parts._replace(training=runs.with_copies(parts.training))
    elif isinstance(by, Mapping | pd.DataFrame):
        source, parts = "the split", _as_listed(runs, by, "the split")
    elif Path(by).is_file():
        source, parts = str(by), _as_listed(runs, by, str(by))
    else:
        raise StvsError(f"--split-by {by}: there is no such file. {suggest(str(by), GROUPINGS)}")
    return _completed(parts, source, seed, labelled_runs, adapting)


def _at_random(runs: LabelledRuns, seed: int, labelled_runs: int | None, adapting: bool) -> Split:
    tenth, eligible = round(len(runs) / 10), runs[runs.may_test]
    if labelled_runs is not None:
        if not MIN_RUNS <= labelled_runs <= len(runs) - MIN_RUNS:
            raise StvsError(
                f"{runs.source} has {len(runs):,} valid runs, too few to learn from {labelled_runs:,} "
                f"and test on the others: each part needs {MIN_RUNS}. Sweep more, or change --labelled-runs."
            )
        known, test = runs.draw(labelled_runs, seed)
    elif len(eligible) == len(runs):
        test, known = runs.draw(tenth, seed)
    else:
        test = eligible.at_most(tenth, seed)
        known = runs.without(test)
    _check_classes(known, runs.source, adapting)
    validation, training = known.draw(round(len(known) / 9), seed)
    return Split(training, validation, _unbiased(test))


def _unbiased(test: LabelledRuns) -> LabelledRuns:
    if not test.may_test.any():
        raise StvsError(
            f"{test.source} leaves no run to test on. Of a sweep near the class boundaries, only the runs "
            "with sampling_round 0 are a fair test. Keep those, or add an ordinary sweep."
        )
    return test[test.may_test]


def _by_group(runs: LabelledRuns, name: str, seed: int) -> Split:
    if len(found := np.unique(runs.groups(name))) < 2:
        raise StvsError(
            f"{runs.source} cannot be split by {name}: every run has the same ({str(found[0]) or 'none'}). "
            "Sweep with grid.random_outages or more fault.lines, or add a second dataset."
        )
    rng = np.random.default_rng(seed)
    test, known = _hold_out_groups(runs, name, 1 / 10, rng)
    if len(np.unique(known.groups(name))) < 3:  # too few to spare one
        return Split(known, known[:0], _unbiased(test))
    validation, training = _hold_out_groups(known, name, 1 / 9, rng)
    return Split(training, validation, _unbiased(test))


def _hold_out_groups(
    runs: LabelledRuns, name: str, share: float, rng: np.random.Generator
) -> tuple[LabelledRuns, LabelledRuns]:
    """Whole groups with about `share` of the runs, and the others. The largest group, often intact, stays."""
    _, group, sizes = np.unique(runs.groups(name), return_inverse=True, return_counts=True)

    def draw() -> np.ndarray:
        order = rng.permutation(np.delete(np.arange(len(sizes)), sizes.argmax()))
        count = 1 + np.abs(np.cumsum(sizes[order]) - share * len(runs)).argmin()
        return np.isin(group, order[:count])

    def classes(held: np.ndarray) -> tuple[int, int]:
        return (class_mix(runs.labels[~held]).runs >= MIN_RUNS_A_CLASS).sum(), len(set(runs.labels[held]))

    held = max((draw() for _ in range(_GROUP_DRAWS)), key=classes)
    return runs[held], runs[~held]


def _as_listed(runs: LabelledRuns, given: ListedSplit, source: str) -> Split:
    listed = read_split(given, source)
    keys = [key for key in ("dataset", "scenario") if key in listed]
    matched = listed.merge(runs.all_ids[keys].drop_duplicates(), "left", keys, indicator=True)
    if len(unknown := matched[matched._merge == "left_only"]):
        raise StvsError(
            f"{source} names {len(unknown):,} unknown runs, which are not in {runs.source}: {_some(unknown[keys])}."
        )
    known = runs.ids().assign(place=np.arange(len(runs)), digest=runs.digests)
    rows = listed.merge(known.drop_duplicates(["dataset", "scenario", "digest"]), on=keys)
    shared = rows[rows.groupby("digest").part.transform("nunique") > 1]
    if len(shared):
        both = " and ".join(name for name in PARTS if name in set(shared.part))
        raise StvsError(
            f"{source} leaks: {shared.digest.nunique():,} runs, or copies of them, are in both {both}: "
            f"{_some(shared[keys].drop_duplicates())}. Put each run in one part."
        )
    training, validation, test = (runs[rows.place[rows.part == name].to_numpy()] for name in PARTS)
    if not len(test):
        raise StvsError(f"{source} names no valid run for the test.")
    if not test.may_test.all():
        raise StvsError(
            f"{source} tests on runs that were drawn near the class boundaries, or that steered that draw: "
            f"{_some(test[~test.may_test].ids()[keys])}. Test only on runs whose sampling_round is 0."
        )
    if "training" not in set(listed.part):
        training = runs.without(validation).without(test)
    elif len(training.distinct()) == len(training):  # a list that repeats ids has said how often
        training = runs.with_copies(training)
    return Split(training, validation.distinct(), test.distinct())


def _completed(parts: Split, source: str, seed: int, labelled_runs: int | None, adapting: bool) -> Split:
    """Check a split by groups or ids, cut it down to `labelled_runs`, and draw validation runs if it has none."""
    training, validation, test = parts
    if labelled_runs is not None:
        if not MIN_RUNS <= labelled_runs <= len(known := (training + validation).distinct()):
            raise StvsError(
                f"--labelled-runs must be from {MIN_RUNS} to the {len(known):,} that {source} does not test on."
            )
        training, validation = training.with_copies(known.at_most(labelled_runs, seed)), validation[:0]
    _check_classes(training.distinct(), f"the training part of {source}", adapting)
    if not len(validation):
        distinct = training.distinct()
        validation, kept = distinct.draw(max(round(len(distinct) / 9), 3), seed)
        training = training.with_copies(kept)
    for name, part in (("validation", validation), ("test", test)):
        if absent := class_mix(part.labels).query("runs == 0").index.tolist():
            log.warning(
                f"warning: the {name} part of {source} has no runs of the class {absent[0]!r}, so its figures "
                "say nothing about that class."
            )
    return Split(training, validation, test)


def _check_classes(known: LabelledRuns, source: str, adapting: bool) -> None:
    counts = class_mix(known.labels).runs
    scarce = counts[counts < MIN_RUNS_A_CLASS]
    if scarce.empty:
        return
    mix = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    problem = (
        f"{source} has {'too few' if scarce.min() else 'no'} runs of the class {scarce.idxmin()!r} "
        f"to learn from ({mix})"
    )
    if len(scarce) > 1 or not adapting:
        remedy = "Sweep with a larger --n, or widen load.motor_share or fault.duration"
        raise StvsError(
            f"{problem}, and training needs at least {MIN_RUNS_A_CLASS} of each. "
            f"{remedy if source == known.source else 'Change the split, or sweep more'}."
        )
    log.warning(f"warning: {problem}, so the adapted model may not know that class.")


def _some(ids: pd.DataFrame) -> str:
    of_dataset = " of dataset {dataset}" if "dataset" in ids else ""
    named = [("{scenario}" + of_dataset).format(**row) for row in ids.head(5).to_dict("records")]
    return f"scenario {', '.join(named)}{', ...' if len(ids) > 5 else ''}"
