"""The sweep command against trajectories that PSS/E produced.

`python tests/grids/test_references.py SAMPLES PLOT.png` prints the errors and draws the comparison.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr

TRIP_TIME = 1.0  # s
PU_IN_DEGREES = np.degrees(1)  # 0.01 rad moves a phasor of 1 pu by 0.01 pu


class Comparison(NamedTuple):
    title: str
    unit: str
    time: np.ndarray
    ours: np.ndarray  # (time, signal)
    theirs: np.ndarray
    allowed: float

    @property
    def error(self):
        return np.abs(self.ours - self.theirs).max()


def sweep(folder, raw, dyr, duration, fault):
    case, dataset = folder / "case.toml", folder / "runs.nc"
    case.write_text(
        f"[grid]\nnetwork = '{raw}'\ndynamics = '{dyr}'\n"
        f"[sweep]\nscenarios = 1\nduration = {duration}\nrecord = ['rotor_angle']\n"
        f"[load]\nlevel = 1\nmotor_share = 0\n[fault]\n{fault}\n"
    )
    command = [sys.executable, "-m", "stvs_sim.sweep", case, "--out", dataset, "--jobs", "1", "--overwrite"]
    subprocess.run(command, check=True, capture_output=True)
    run = xr.load_dataset(dataset).isel(scenario=0)
    assert run.status == 0
    return run


def trip(folder, files, line, duration):
    """A fault that draws no current, cleared by tripping its line."""
    fault = f"lines = ['{line}']\ntrip_line = true\nresistance = 1e9\nduration = 0.01"
    return sweep(folder, next(files.glob("*.raw")), next(files.glob("*.dyr")), duration, fault)


def compare(title, unit, ours, time, theirs, allowed):
    """`time` counts from clearing, and lists each switching instant twice: before it and after."""
    ours = ours.transpose("time", ...).dropna("time")
    just_after = np.round(time, 4)
    just_after[:-1][np.diff(just_after) == 0] -= 1e-5
    columns = np.reshape(theirs, (len(time), -1)).T
    resampled = np.column_stack([np.interp(ours.time, just_after, column) for column in columns])
    return Comparison(title, unit, ours.time.values, ours.values.reshape(resampled.shape), resampled, allowed)


def bus_fault(samples, folder):
    files = samples / "reference" / "busfault_9bus"
    # The reference starts from rotor angles that only machines without saturation have.
    dyr = folder / "unsaturated.dyr"
    dyr.write_text(re.sub(r"0\.11\d+ +0\.\d+ +/", "0 0 /", (files / "ieee9bus.dyr").read_text()))
    fault = "buses = [8]\nresistance = 0.15\nreactance = 0\nduration = 0.15"
    run = sweep(folder, files / "ieee9_v33.raw", dyr, 9.5, fault)
    rows = np.loadtxt(files / "9bus_GENROU.csv", delimiter=",")
    return compare(
        "9 buses, bus fault: all voltages", "pu", run.voltage, rows[0] - 0.4, rows[1:19:2].T, 0.003
    )


def genrou_trip(samples, folder):
    files = samples / "reference" / "linetrip_GENROU"
    time, angle = np.loadtxt(files / "TEST_GENROU.csv", delimiter=",").T
    ours = trip(folder, files, "101-102", 18.9).rotor_angle.sel(machine="102")
    return compare(
        "GENROU, line trip: rotor angle", "degree", ours, time - TRIP_TIME, angle, 0.01 * PU_IN_DEGREES
    )


def sexs_trip(samples, folder):
    files = samples / "reference" / "linetrip_SEXS"
    time, voltage = np.loadtxt(files / "SEXS_RESULTS.csv", delimiter=",", usecols=(0, 1)).T
    ours = trip(folder, files, "101-102", 18.9).voltage.sel(bus=102)
    return compare("SEXS, line trip: voltage", "pu", ours, time - TRIP_TIME, voltage, 0.01)


def converter_trip(samples, folder):
    files = samples / "reference" / "linetrip_REGCA"
    time, voltage = np.loadtxt(files / "TEST_RENA_DEFAULT_FLAGS.csv", delimiter=",", usecols=(0, 3)).T
    ours = trip(folder, files, "101-103", 3.9).voltage.sel(bus=103)
    return compare("REGCA1, line trip: voltage", "pu", ours, time - TRIP_TIME, voltage, 0.01)


def shared_bus_trip(samples, folder):
    """Eight units of different ratings on one bus, with governors, a stabiliser and converters."""
    files = samples / "recordings" / "psse_channels"
    channels = pd.read_csv(files / "line_trip_results.csv", header=1, skipinitialspace=True)
    ours = trip(folder, files, "101-103", 9).voltage
    time, voltages = channels.iloc[:, 0].to_numpy(), channels.filter(regex="^VOLT").to_numpy()
    return compare("9 units, line trip: all voltages", "pu", ours, time - TRIP_TIME, voltages, 0.01)


REFERENCES = (bus_fault, genrou_trip, sexs_trip, converter_trip, shared_bus_trip)


@pytest.mark.parametrize("reference", REFERENCES)
def test_the_sweep_matches_the_reference(reference, samples, tmp_path):
    comparison = reference(samples, tmp_path)
    assert comparison.error < comparison.allowed
    # Some references move by less than is allowed, so a flat line must not pass.
    assert comparison.error < 0.1 * np.ptp(comparison.theirs, axis=0).max()


def draw(comparisons, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
    for panel, each in zip(panels.flat, comparisons, strict=False):
        theirs = panel.plot(each.time, each.theirs, color="0.75", linewidth=3)
        ours = panel.plot(each.time, each.ours, color="tab:blue", linewidth=0.8)
        panel.set(title=each.title, xlabel="time from clearing (s)", ylabel=each.unit)
    panels[0, 0].set_xlim(-0.25, 2)
    panels[-1, -1].axis("off")
    panels[-1, -1].legend([theirs[0], ours[0]], ["reference", "stvs_sim.sweep"], loc="center")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = [reference(Path(sys.argv[1]).resolve(), Path(scratch)) for reference in REFERENCES]
    for result in results:
        print(f"{result.title}: {result.error:.5f} {result.unit}, of {result.allowed:.3g} allowed")
    draw(results, sys.argv[2])
