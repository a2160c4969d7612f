"""The value at which each contingency starts to fail: a scan of the range, then bisection, for all at once."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.case.values import Range
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.files import replacing
from stvs_sim.dataset import in_per_unit
from stvs_sim.scenarios.events import first_faults, with_fault_duration
from stvs_sim.scenarios.table import Scenarios
from stvs_sim.screening.criteria import Criteria
from stvs_sim.screening.verdicts import event_times, verdicts
from stvs_sim.simulator import Simulator
from stvs_sim.sweeps.runner import run_with_progress
from stvs_sim.sweeps.workers import Run

SCAN_POINTS, BISECTIONS = 9, 6  # which find a value to a thousandth of its range
FAILS, PASSES, UNSOLVED = 0, 1, -1
_CONDITIONS = ("fault.duration", "load.level", "load.motor_share")
FORMAT_VERSION = 1


class Margin(NamedTuple):
    key: str
    low: float
    high: float

    @staticmethod
    def parse(text: str) -> Margin:
        key, _, ends = text.partition("=")
        try:
            low, high = map(float, ends.strip().strip("[]").split(","))
        except ValueError:
            raise StvsError(
                f"--margin {text}: expected KEY=[LOW,HIGH], such as 'fault.duration=[0.02,0.5]'."
            ) from None
        if not low < high:
            raise StvsError(f"--margin {text}: the low end must be below the high end.")
        return Margin(key.strip(), low, high)

    def case_with_range(self, case: Case) -> Case:
        """A screened `case` in which the key can take any value of the range. This also checks both."""
        ranged = case.with_value(self.key, [self.low, self.high], "--margin")
        if self.key == "load.motor_share":
            return case.with_value(self.key, self.high, "--margin")
        if self.key in _CONDITIONS:
            return case
        if ranged.with_named_ranges()[1].get(self.key) != Range(self.low, self.high, self.key):
            raise StvsError(
                f"--margin takes a device's value or a key like these. {suggest(self.key, _CONDITIONS)}"
            )
        return ranged

    def applied(self, scenarios: Scenarios, values: NDArray[np.float64]) -> Scenarios:
        match self.key:
            case "fault.duration":
                return replace(scenarios, events=with_fault_duration(scenarios.events, values))
            case "load.level":
                return replace(scenarios, load_level=np.ones_like(scenarios.load_level) * values[:, None])
            case "load.motor_share":
                return replace(scenarios, motor_share=values)
        return replace(scenarios, values=scenarios.values | {self.key: values})


def find_margins(
    simulator: Simulator,
    criteria: Criteria,
    margin: Margin,
    journal: Path,
    jobs: int | None,
    scheduler: str | None,
) -> tuple[NDArray[np.float64], list[str]]:
    """By contingency: the critical value or NaN, and what there is to say of it. `journal` keeps finished rounds."""
    scenarios = simulator.sampler.draw(0, len(simulator.case.contingency))
    kept = json.loads(journal.read_text(encoding="utf-8"))["rounds"] if journal.is_file() else []
    turns = iter(range(SCAN_POINTS + BISECTIONS))

    def outcomes(rows: NDArray, values: NDArray) -> NDArray:
        if (turn := next(turns)) == len(kept):
            found = np.empty(len(rows), dtype=int)
            if len(rows):
                tried = margin.applied(scenarios.take(rows), values)
                sweep = simulator.sweep(tried)
                judged = partial(
                    _judged, sweep.run, criteria, sweep.coords["time"], event_times(simulator.model, tried)
                )
                title = f"Margins, round {turn + 1} of {SCAN_POINTS + BISECTIONS}"
                for (first, count), part in run_with_progress(
                    replace(sweep, run=judged), sweep.batches(least=1), dict, jobs, scheduler, title
                ):
                    found[first : first + count] = part["outcome"]
            kept.append(found.tolist())
            with replacing(journal) as scratch:
                scratch.write_text(
                    json.dumps({"format_version": FORMAT_VERSION, "rounds": kept}), encoding="utf-8"
                )
        return np.array(kept[turn], dtype=int)

    varied = (first_faults(scenarios.events)["time"] < 0) | (margin.key != "fault.duration")
    critical, notes = np.full(len(scenarios), np.nan), np.full(len(scenarios), "has no fault", dtype=object)
    rows = np.flatnonzero(varied)
    critical[rows], notes[rows] = search(lambda some, values: outcomes(rows[some], values), len(rows), margin)
    return critical, notes.tolist()


def search(
    outcomes: Callable[[NDArray, NDArray], NDArray], count: int, margin: Margin
) -> tuple[NDArray, list[str]]:
    """The lowest value at which each of `count` cases changes between passing and not, and a note on it."""
    points = np.linspace(margin.low, margin.high, SCAN_POINTS)
    scan = np.column_stack([outcomes(np.arange(count), np.full(count, point)) for point in points])
    changes = np.diff(scan == PASSES, axis=1)
    rows = np.flatnonzero(changes.any(axis=1))
    below = changes[rows].argmax(axis=1)
    rises = scan[rows, below] == PASSES  # it is a higher value that fails
    good, bad, beyond = points[below + ~rises], points[below + rises], scan[rows, below + rises]
    for _ in range(BISECTIONS):
        middle = (good + bad) / 2
        passes = (found := outcomes(rows, middle)) == PASSES
        good, bad, beyond = (
            np.where(passes, middle, good),
            np.where(passes, bad, middle),
            np.where(passes, beyond, found),
        )

    critical = np.full(count, np.nan)
    critical[rows] = (good + bad) / 2
    whole = {PASSES: "passes over the whole range", FAILS: "fails over the whole range"}
    notes = [
        whole[own[0]] if (own != UNSOLVED).all() else "passes nowhere, and some runs could not be solved"
        for own in scan
    ]
    for row, rising, outcome in zip(rows, rises, beyond, strict=True):
        notes[row] = (
            f"{'fails' if outcome == FAILS else 'could not be solved'} {'above' if rising else 'below'} it"
        )
        notes[row] += "; the verdict changes more than once in the range" * int(changes[row].sum() > 1)
    return critical, notes


def _judged(
    run: Run,
    criteria: Criteria,
    times: NDArray,
    spans: NDArray,
    first: int,
    count: int,
    crashed: bool = False,
) -> dict[str, NDArray]:
    """A worker sends back the outcomes, and not the trajectories."""
    runs = run(first, count, crashed)
    runs["voltage"] = in_per_unit(runs["voltage"])
    found = verdicts(criteria, runs, times, spans[first : first + count])
    return {"outcome": np.array([UNSOLVED if each.passes is None else int(each.passes) for each in found])}
