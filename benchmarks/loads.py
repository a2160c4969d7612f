"""The summer cases: what a run costs, how many are valid, and the class mix as it comes."""

import time
from collections.abc import Iterator
from pathlib import Path

from numpy.typing import NDArray

from benchmarks.meter import cost
from stvs_learn import label_dataset
from stvs_learn.labelling.rule import Label
from stvs_sim import Simulator, open_dataset
from stvs_sim.dataset import Status
from stvs_sim.sweeps.runner import write_sweep


def measure(workspace: Path, quick: bool) -> Iterator[tuple[str, str]]:
    count = 512 if quick else 5000
    for name in ("ieee9_summer", "ne39_summer"):
        out = workspace / f"{name}.nc"
        for n in (1, count):  # the first fills the cache
            used = cost("stvs_sim.sweep", name, "--n", n, "--jobs", 1, "--out", out, "--overwrite")
        yield f"{name}: a run, with start-up and writing", _per_run(used.cpu, out, count)
        with open_dataset(out) as runs:
            counted = (runs.status != Status.NO_POWER_FLOW) | (runs.outages == "")
            valid = int((runs.status == Status.VALID).sum())
            yield f"{name}: valid, but for outages with no power flow", f"{valid:,} of {int(counted.sum()):,}"
            labelled = label_dataset(runs)
            shares = {label.name.lower(): labelled.label == label for label in Label if label >= 0}
            shares["lost synchronism"] = labelled.cause == "synchronism"
            yield (
                f"{name}: mix",
                ", ".join(f"{key} {int(found.sum()) / valid:.1%}" for key, found in shares.items()),
            )
            whole = runs.scenario.values[(runs.status == Status.VALID) & ~runs.lost_synchronism]
        yield f"{name}: a run that lasts all 30 s, with writing", _cost_of_rows(name, count, whole, out)


def _cost_of_rows(name: str, count: int, rows: NDArray, out: Path) -> str:
    """A run ends when synchronism is lost, so those that keep it cost more than the average."""
    simulator = Simulator(name)
    sweep, started = simulator.sweep(simulator.sample(count).loc[rows]), time.process_time()
    write_sweep(lambda: sweep, out, jobs=1, overwrite=True)
    return _per_run(time.process_time() - started, out, len(rows))


def _per_run(cpu: float, out: Path, count: int) -> str:
    return f"{cpu / count * 1e3:.2f} ms of CPU and {out.stat().st_size / count / 1e3:.1f} kB"
