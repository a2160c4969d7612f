"""Both engines on random scenarios of the bundled grids: voltages, labels, and why any label differs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from stvs_learn import label_dataset
from stvs_learn.labelling.rule import Label, LabelRule
from stvs_sim import Simulator, load_case, open_dataset, simulate
from stvs_sim.sweeps.agreement import EARLY_TOLERANCE, compare, share_within_tolerance
from stvs_sim.sweeps.runner import write_sweep


def measure(workspace: Path, quick: bool) -> Iterator[tuple[str, str]]:
    for name in ("ieee9", "ne39"):
        case = load_case(name).with_sweep(scenarios=32 if quick else 304, seed=7)
        path = workspace / f"{name}_andes_{case.sweep.scenarios}.nc"
        if not path.exists():
            write_sweep(Simulator(case, "andes").sweep, path)
        ours, theirs = label_dataset(simulate(case)), label_dataset(open_dataset(path).load())
        gaps, same = compare(ours, theirs), ours.label == theirs.label
        yield f"{name}: the same label", f"{int(same.sum())} of {len(same)}, {float(same.mean()):.1%}"
        yield f"{name}: within {EARLY_TOLERANCE} pu early on", f"{share_within_tolerance(gaps):.1%}"
        yield from differences(name, gaps, 0.95)
        for scenario in ours.scenario[~same].values:
            sides = (_evidence(runs.sel(scenario=scenario)) for runs in (ours, theirs))
            yield f"{name}: scenario {scenario}, compiled / ANDES", " / ".join(sides)


def differences(name: str, gaps: Any, tail: float) -> Iterator[tuple[str, str]]:
    """Rows for what `compare` gives. `tail` is the quantile between the median and the worst."""
    for span in ("early", "whole"):
        figures = np.nanquantile(gaps[span], [0.5, tail, 1], method="higher")
        yield (
            f"{name}: {span} difference: median, {tail:.0%}, worst",
            ", ".join(f"{pu:.4f}" for pu in figures) + " pu",
        )


def _evidence(run: xr.Dataset) -> str:
    label = Label(int(run.label)).name.lower()
    if run.status or run.lost_synchronism:
        return f"{label}: " + (f"status {int(run.status)}" if run.status else "synchronism lost")
    lowest = run.voltage.sel(time=slice(LabelRule().settles_at(float(run.time[-1])), None)).min()
    return f"{label}: TVSI {float(run.tvsi):.3f}, lowest late voltage {float(lowest):.4f} pu"
