"""Runs a folder of another simulator's trajectories, and gives our largest errors.

`python -m tests.devices.references [--engine andes] [--step SECONDS] FOLDER...` prints them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import stvs_sim

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "references"
SETTLED = 0.02  # s after clearing, from which the two are compared
SIGNALS = {"speed": "rotor_speed"}  # the reference's columns, by our name where that differs


def trajectories(name, engine="compiled", step=None):
    """Ours and the reference's, as tables by time whose columns are "1", "2", "3" and the unit's signals."""
    case = stvs_sim.load_case(FOLDER / name / "case.toml")
    case = case.model_copy(
        update={
            "grid": case.grid.model_copy(update={"approximate": ()}),
            "sweep": case.sweep.model_copy(update={"step": step or case.sweep.step}),
        }
    )
    run = stvs_sim.simulate(case, n=1, engine=engine, jobs=1).isel(scenario=0)
    assert run.status == 0, f"status {run.status.item()}"
    theirs = pd.read_csv(FOLDER / name / "reference.csv", index_col="time")
    ours = {bus: run.voltage.sel(bus=int(bus)).values for bus in "123"}
    for column in theirs:
        if (signal := run.data_vars.get(SIGNALS.get(column, column))) is not None:
            (units,) = set(signal.dims) - {"time"}
            ours[column] = signal.sortby(units).isel({units: 0}).values
    ours = pd.DataFrame(ours, index=np.round(run.time.values.astype(float), 4))
    times = ours.index.intersection(theirs.index)
    return ours.loc[times], theirs.loc[times, ours.columns]


def errors(name, engine="compiled", step=None):
    """The largest error of any bus's "voltage", and of each signal that both have."""
    ours, theirs = trajectories(name, engine, step)
    worst = (ours - theirs).loc[SETTLED:].abs().max(skipna=False)
    return {"voltage": worst[list("123")].max(skipna=False)} | worst.drop(list("123")).to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--engine", default="compiled")
    parser.add_argument("--step", type=float)
    options = parser.parse_args()
    for folder in options.folders:
        found = errors(folder, options.engine, options.step)
        print(folder, *(f"{signal} {error:.5f}" for signal, error in found.items()), sep="  ", flush=True)
