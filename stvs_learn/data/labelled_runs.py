"""Labelled runs in the form that training needs, and their split."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from sklearn.model_selection import StratifiedKFold, train_test_split

from stvs_learn.data.measurement import Measurement, margin, measure
from stvs_learn.data.spec import ModelSpec
from stvs_learn.data.window_span import check_dataset, samples_needed, span_of
from stvs_learn.labelling.datasets import LABEL_VARIABLES, class_mix, labelled_blocks, source_of, too_short
from stvs_learn.labelling.later_voltages import later_voltages
from stvs_learn.labelling.rule import Label
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import VOLTAGE_RESOLUTION

log = logging.getLogger(__name__)

MIN_RUNS = 50
MIN_RUNS_A_CLASS = 5
CHUNK_TRAJECTORIES = 50_000  # runs × buses that `LabelledRuns.chunks` holds at a time


@dataclass(frozen=True)
class LabelledRuns:
    """Valid runs with their labels. The voltages stay in a scratch file, and windows are cut on demand."""

    source: str
    table: xr.Dataset  # over `run`: the label variables, prefault_voltage, outlook, scenario, digest and row
    times: np.ndarray  # s from clearing
    spans: np.ndarray  # (row, time, bus) in steps of VOLTAGE_RESOLUTION; shared by all subsets

    def __len__(self) -> int:
        return self.table.sizes["run"]

    def __getitem__(self, which: np.ndarray | slice) -> "LabelledRuns":
        return replace(self, table=self.table.isel(run=which))

    @property
    def labels(self) -> np.ndarray:
        return self.table.label.values

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.table.digest.values.tobytes() + self.labels.tobytes()).hexdigest()[:16]

    def windows(
        self, spec: ModelSpec, seed: int | np.random.Generator, measurement: Measurement | None = None
    ) -> np.ndarray:
        """(run, 1 + frames, bus), measured as in `spec` unless told otherwise. See also `chunks`."""
        near = samples_needed(self.times, spec)
        voltage = self.spans[self.table.row.values, near] * np.float32(VOLTAGE_RESOLUTION)
        prefault, rng = self.table.prefault_voltage.values, np.random.default_rng(seed)
        return measure(
            self.times[near], voltage, prefault, spec.rate, spec.frames, measurement or spec.measurement, rng
        )

    def chunks(self, multiple_of: int = 1) -> Iterator["LabelledRuns"]:
        """These examples in order, in parts whose windows take little memory."""
        size = multiple_of * max(1, CHUNK_TRAJECTORIES // (self.spans.shape[2] * multiple_of))
        return (self[first : first + size] for first in range(0, len(self), size))

    def draw(self, size: int, seed: int) -> tuple["LabelledRuns", "LabelledRuns"]:
        """`size` examples drawn at random with the classes in proportion, and the others."""
        counts = np.bincount(self.labels)
        strata = np.where(counts[self.labels] > 1, self.labels, counts.argmax())  # one run cannot be split
        rest, drawn = train_test_split(
            np.arange(len(self)), test_size=size, stratify=strata, random_state=seed
        )
        return self[drawn], self[rest]

    def at_most(self, size: int, seed: int) -> "LabelledRuns":
        return self[np.random.default_rng(seed).permutation(len(self))[:size]]

    def folds(self, count: int, seed: int) -> Iterator[tuple["LabelledRuns", "LabelledRuns"]]:
        """The (training, held-out) pairs of a stratified cross-validation."""
        folding = StratifiedKFold(count, shuffle=True, random_state=seed)
        return ((self[kept], self[held]) for kept, held in folding.split(self.labels, self.labels))


class Split(NamedTuple):
    training: LabelledRuns
    validation: LabelledRuns
    test: LabelledRuns


def split(
    examples: LabelledRuns, seed: int, labelled_runs: int | None = None, adapting: bool = False
) -> Split:
    """A stratified 80/10/10 split, or `labelled_runs` for training and validation and the rest for test.

    An outage can all but remove a class, so when `adapting` a scarce class gets only a warning.
    """
    if len(examples) < MIN_RUNS:
        raise StvsError(
            f"{examples.source} has too few runs: {len(examples)} are valid and distinct, and training "
            f"needs at least {MIN_RUNS}. Sweep with a larger --n."
        )
    if labelled_runs is None:
        test, known = examples.draw(round(len(examples) / 10), seed)
    elif MIN_RUNS <= labelled_runs <= len(examples) - MIN_RUNS:
        known, test = examples.draw(labelled_runs, seed)
    else:
        raise StvsError(
            f"{examples.source} has {len(examples):,} valid runs, too few to learn from {labelled_runs:,} "
            f"and test on the others: each part needs {MIN_RUNS}. Sweep more, or change --labelled-runs."
        )
    _check_classes(known, adapting)
    validation, training = known.draw(round(len(known) / 9), seed)
    return Split(training, validation, test)


def _check_classes(known: LabelledRuns, adapting: bool) -> None:
    counts = class_mix(known.labels).runs
    scarce = counts[counts < MIN_RUNS_A_CLASS]
    if scarce.empty:
        return
    mix = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    problem = (
        f"{known.source} has {'too few' if scarce.min() else 'no'} runs of the class {scarce.idxmin()!r} "
        f"to learn from ({mix})"
    )
    if len(scarce) > 1 or not adapting:
        raise StvsError(
            f"{problem}, and training needs at least {MIN_RUNS_A_CLASS} of each. Sweep with a larger --n, "
            "or widen load.motor_share or fault.duration."
        )
    log.warning(f"warning: {problem}, so the adapted model may not know that class.")


def read_labelled_runs(datasets: Sequence[xr.Dataset], spec: ModelSpec) -> LabelledRuns:
    """Label `datasets` block by block, and keep what `spec`'s windows, or shorter ones, can draw on."""
    source = " + ".join(map(source_of, datasets))
    for runs in datasets:
        check_dataset(runs, spec, margin(spec.rate))
    tables, times = [], None
    with tempfile.TemporaryFile() as scratch:
        for runs in datasets:
            undecided = 0
            for block in labelled_blocks(runs, spec.rule):
                undecided += int(block.undecided.sum())
                valid = block.isel(scenario=block.label.values != Label.INVALID)
                near = span_of(valid, spec)
                if times is not None and not np.array_equal(times.round(6), near.time.values.round(6)):
                    raise StvsError(f"{source} differ in sweep.sample_rate. Sweep them at one rate.")
                times = near.time.values
                packed = (
                    np.rint(near.voltage.values / VOLTAGE_RESOLUTION).clip(0, 2**16 - 1).astype(np.uint16)
                )
                scratch.write(packed.tobytes())
                digests = [hashlib.sha256(run.tobytes()).digest()[:16] for run in packed]
                table = near[[*LABEL_VARIABLES, "prefault_voltage"]].rename_dims(scenario="run")
                table["outlook"] = ("run", "sketch"), later_voltages(valid, spec.rule)
                tables.append(table.assign(digest=("run", np.array(digests, "S16"))))
            if undecided:  # a model that never saw the slowest recoveries would call them stable
                raise StvsError(too_short(runs, undecided))
        table = xr.concat([part.drop_indexes("scenario", errors="ignore") for part in tables], "run")
        if times is None or table.sizes["run"] == 0:
            raise StvsError(f"{source} has no valid run: see its `status`.")
        scratch.flush()
        shape = table.sizes["run"], len(times), len(spec.buses)
        spans = np.memmap(scratch, np.uint16, "r", shape=shape)
    examples = LabelledRuns(source, table.assign(row=("run", np.arange(shape[0]))), times, spans)
    if invalid := sum(runs.sizes["scenario"] for runs in datasets) - len(examples):
        log.info(f"Leaving out {invalid:,} invalid runs.")
    return _without_repeats(examples)


def _without_repeats(examples: LabelledRuns) -> LabelledRuns:
    """Two sweeps with one seed share scenarios, which would then be both trained and tested on."""
    _, first = np.unique(examples.table.digest.values, return_index=True)
    if repeats := len(examples) - len(first):
        log.warning(f"Leaving out {repeats:,} runs that repeat others. Give each sweep its own --seed.")
    return examples[np.sort(first)]
