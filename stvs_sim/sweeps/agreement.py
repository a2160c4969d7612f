"""How closely two datasets of the same scenarios agree."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from stvs_sim.common.files import replacing
from stvs_sim.dataset import Status
from stvs_sim.engines.contract import EARLY_TIME

EARLY_TOLERANCE = 0.005  # pu
REQUIRED_SHARE = 0.95


def compare(compiled: xr.Dataset, reference: xr.Dataset) -> xr.Dataset:
    """By scenario: the largest voltage difference `early` and over the `whole` run, in pu.

    A scenario that only one engine finished has infinite differences; one that neither did has NaN.
    """
    difference = abs(compiled.voltage - reference.voltage)
    finished = sum((runs.status == Status.VALID).astype(int) for runs in (compiled, reference))
    largest = {
        "early": difference.sel(time=slice(0, EARLY_TIME)).max(("time", "bus")),
        "whole": difference.max(("time", "bus")),
    }
    gaps = xr.Dataset({name: values.where(finished != 1, np.inf) for name, values in largest.items()})
    return gaps.assign(same_synchronism=compiled.lost_synchronism == reference.lost_synchronism)


def share_within_tolerance(gaps: xr.Dataset) -> float:
    return float((gaps.early <= EARLY_TOLERANCE).sum() / max(int(gaps.early.count()), 1))


def draw_scenario(compiled: xr.Dataset, reference: xr.Dataset, scenario: int, path: Path) -> None:
    """Both engines' voltages at the bus where they differ most, above the difference at every bus."""
    ours, theirs = (runs.voltage.sel(scenario=scenario) for runs in (compiled, reference))
    difference = ours - theirs
    bus = int(abs(difference).fillna(0).max("time").idxmax())
    figure = Figure(figsize=(8, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    above.plot(ours.time, theirs, color="0.85", linewidth=0.6)
    above.plot(ours.time, theirs.sel(bus=bus), color="black", label=f"ANDES, bus {bus}")
    above.plot(ours.time, ours.sel(bus=bus), color="tab:orange", linestyle="--", label=f"compiled, bus {bus}")
    above.set(title=f"Scenario {scenario}, where the engines differ most", ylabel="voltage (pu)")
    above.legend()
    below.plot(ours.time, difference, color="tab:blue", linewidth=0.6)
    below.set(xlabel="time from clearing (s)", ylabel="compiled − ANDES (pu)")
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lstrip(".") or "png", dpi=110)
