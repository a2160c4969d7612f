"""The summer cases: what a run costs, how many are valid, and the class mix as it comes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.meter import cost
from stvs_learn import label_dataset
from stvs_learn.labelling.rule import Label
from stvs_sim import open_dataset
from stvs_sim.dataset import Status


def measure(workspace: Path, quick: bool) -> Iterator[tuple[str, str]]:
    count = 512 if quick else 5000
    for name in ("ieee9_summer", "ne39_summer"):
        out = workspace / f"{name}.nc"
        for n in (1, count):  # the first fills the cache
            used = cost("stvs_sim.sweep", name, "--n", n, "--jobs", 1, "--out", out, "--overwrite")
        each = f"{used.cpu / count * 1e3:.2f} ms of CPU and {out.stat().st_size / count / 1e3:.1f} kB"
        yield f"{name}: a run, with start-up and writing", each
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
