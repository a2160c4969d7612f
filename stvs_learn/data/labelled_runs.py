"""Labelled runs in the form that training needs."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.model_selection import StratifiedKFold, train_test_split

from stvs_learn.data.measurement import Measurement, measure
from stvs_learn.data.spec import ModelSpec
from stvs_learn.data.window_span import samples_needed
from stvs_sim.dataset import VOLTAGE_RESOLUTION

GROUPINGS = ("outages", "fault_line", "contingency")  # what a split can keep together
CHUNK_TRAJECTORIES = 50_000  # runs × buses that `LabelledRuns.chunks` holds at a time


@dataclass(frozen=True)
class LabelledRuns:
    """Valid runs with their labels. The voltages stay in a scratch file, and windows are cut on demand."""

    source: str
    # Over `run`: the label variables, prefault_voltage, later_voltages, ids, GROUPINGS, digest and row.
    table: xr.Dataset
    times: np.ndarray  # s from clearing
    spans: np.ndarray  # (row, time, bus) in steps of VOLTAGE_RESOLUTION; shared by all subsets
    all_ids: pd.DataFrame  # `dataset` and `scenario` of every run that was read, valid or not

    def __len__(self) -> int:
        return self.table.sizes["run"]

    def __getitem__(self, which: np.ndarray | slice) -> LabelledRuns:
        return replace(self, table=self.table.isel(run=which))

    def __add__(self, other: LabelledRuns) -> LabelledRuns:
        """Two subsets of the same runs, joined."""
        return replace(self, table=xr.concat([self.table, other.table], "run"))

    @property
    def digests(self) -> np.ndarray:
        """The same for the copies of a run."""
        return self.table.digest.values

    @property
    def may_test(self) -> np.ndarray:
        """Which runs are a fair test: drawn at random, and with no say in the drawing of others."""
        return self.table.sampling_round.values == 0

    @property
    def labels(self) -> np.ndarray:
        return self.table.label.values

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.digests.tobytes() + self.labels.tobytes()).hexdigest()[:16]

    def ids(self) -> pd.DataFrame:
        return pd.DataFrame({name: self.table[name].values for name in ("dataset", "scenario")})

    def groups(self, grouping: str) -> np.ndarray:
        """Each run's value of one of GROUPINGS. A fault that is on no line goes by its bus."""
        names, group = np.unique(self.table[grouping].values, return_inverse=True)
        if grouping != "contingency":
            names = np.array([_in_one_spelling(name) for name in names], str)
        if grouping != "fault_line":
            return names[group]
        return np.where(
            names[group] == "", np.char.add("bus ", self.table.fault_bus.values.astype(str)), names[group]
        )

    def on_buses(self, buses: Sequence[int]) -> LabelledRuns:
        """These runs, as PMUs at only some of their `buses` see them."""
        columns = self.table.indexes["bus"].get_indexer(buses)
        table = self.table.isel(bus=columns).assign(row=("run", np.arange(len(self))))
        spans = np.concatenate([self.spans[part.table.row.values][..., columns] for part in self.chunks()])
        return replace(self, table=table, spans=spans)

    def distinct(self) -> LabelledRuns:
        """The first copy of each run."""
        return self[np.sort(np.unique(self.digests, return_index=True)[1])]

    def with_copies(self, some: LabelledRuns) -> LabelledRuns:
        """`some` distinct runs of these, and then their other copies."""
        repeated = pd.Index(self.digests).duplicated()
        return some + self[repeated & np.isin(self.digests, some.digests)] if repeated.any() else some

    def without(self, others: LabelledRuns) -> LabelledRuns:
        return self[~np.isin(self.digests, others.digests)]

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

    def chunks(self, multiple_of: int = 1) -> Iterator[LabelledRuns]:
        """These runs in order, in parts whose windows take little memory."""
        size = multiple_of * max(1, CHUNK_TRAJECTORIES // (self.spans.shape[2] * multiple_of))
        return (self[first : first + size] for first in range(0, len(self), size))

    def draw(self, size: int, seed: int) -> tuple[LabelledRuns, LabelledRuns]:
        """`size` runs drawn at random with the classes in proportion, and the others."""
        counts = np.bincount(self.labels)
        strata = np.where(counts[self.labels] > 1, self.labels, counts.argmax())  # one run cannot be split
        rest, drawn = train_test_split(
            np.arange(len(self)), test_size=size, stratify=strata, random_state=seed
        )
        return self[drawn], self[rest]

    def at_most(self, size: int, seed: int) -> LabelledRuns:
        return self[np.random.default_rng(seed).permutation(len(self))[:size]]

    def folds(self, count: int, seed: int) -> Iterator[tuple[LabelledRuns, LabelledRuns]]:
        """The (training, held-out) pairs of a stratified cross-validation."""
        runs = self.distinct()
        folds = StratifiedKFold(count, shuffle=True, random_state=seed).split(runs.labels, runs.labels)
        return ((self.with_copies(runs[kept]), runs[held]) for kept, held in folds)


def _in_one_spelling(name: str) -> str:
    """A line is the same from either end, and outages are the same in any order."""
    ordered = re.sub(r"\b(\d+)-(\d+)\b", lambda ends: "-".join(sorted(ends.groups(), key=int)), name)
    return "; ".join(sorted(ordered.split("; ")))
