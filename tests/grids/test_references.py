"""The compiled engine against trajectories that PSS/E produced.

`python tests/grids/test_references.py SAMPLES PLOT.png` prints the errors and draws the comparison.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import stvs_sim

TRIP_TIME = 1.0  # s
PU_IN_DEGREES = np.degrees(1)  # 0.001 rad moves a phasor of 1 pu by 0.001 pu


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


def sweep(folder, raw, dyr, duration, event):
    case = folder / "case.toml"
    case.write_text(
        f"[grid]\nnetwork = '{raw}'\ndynamics = '{dyr}'\n"
        f"[sweep]\nduration = {duration}\nstep = 0.01\nrecord = ['rotor_angle']\n"
        f"[load]\nlevel = 1\nmotor_share = 0\n{event}\n"
    )
    run = stvs_sim.simulate(stvs_sim.load_case(case), n=1, jobs=1).isel(scenario=0)
    assert run.status == 0
    return run


def trip(folder, files, line, duration, dyr="*.dyr"):
    event = f"[[contingency]]\nname = 'trip'\nevents = [{{ at = 0, open = 'line {line}' }}]"
    return sweep(folder, next(files.glob("*.raw")), next(files.glob(dyr)), duration, event)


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
    fault = "[fault]\nbuses = [8]\nresistance = 0.15\nreactance = 0\nduration = 0.15"
    run = sweep(folder, files / "ieee9_v33.raw", dyr, 9.5, fault)
    rows = np.loadtxt(files / "9bus_GENROU.csv", delimiter=",")
    return compare(
        "9 buses, bus fault: all voltages", "pu", run.voltage, rows[0] - 0.4, rows[1:19:2].T, 0.001
    )


def one_unit(
    title, name, dyr, results, column, allowed, *, angle=False, line="101-102", bus=102, duration=18.9
):
    """A line trip on three or four buses, in which the file `results` has a voltage or a rotor angle."""

    def reference(samples, folder):
        files = samples / "reference" / f"linetrip_{name}"
        time, theirs = np.loadtxt(files / results, delimiter=",", usecols=(0, column), encoding="utf-8-sig").T
        run = trip(folder, files, line, duration, f"*{dyr}.dyr")
        ours = run.rotor_angle.sel(machine=str(bus)) if angle else run.voltage.sel(bus=bus)
        what, unit, scale = ("rotor angle", "degree", PU_IN_DEGREES) if angle else ("voltage", "pu", 1)
        return compare(f"{title}: {what}", unit, ours, time - TRIP_TIME, theirs, allowed * scale)

    reference.__name__ = title
    return reference


def shared_bus_trip(samples, folder):
    """Eight units of different ratings on one bus, with governors, a stabiliser and converters."""
    files = samples / "recordings" / "psse_channels"
    channels = pd.read_csv(files / "line_trip_results.csv", header=1, skipinitialspace=True)
    ours = trip(folder, files, "101-103", 9).voltage
    time, voltages = channels.iloc[:, 0].to_numpy(), channels.filter(regex="^VOLT").to_numpy()
    return compare("9 units, line trip: all voltages", "pu", ours, time - TRIP_TIME, voltages, 0.0002)


REFERENCES = (
    bus_fault,
    shared_bus_trip,
    one_unit("GENROU", "GENROU", "", "TEST_GENROU.csv", 1, 0.0003, angle=True),
    one_unit("GENROE", "GENROE", "GENROE", "TEST_GENROE.csv", 1, 0.0003, angle=True),
    one_unit("GENROE, saturated", "GENROE", "SAT", "TEST_GENROE_HIGH_SAT.csv", 1, 0.0003, angle=True),
    one_unit("GENSAL", "GENSAL", "", "TEST_GENSAL.csv", 1, 0.0003, angle=True),
    one_unit("GENSAE", "GENSAE", "", "TEST_GENSAE.csv", 1, 0.0003, angle=True),
    one_unit("SEXS", "SEXS", "", "SEXS_RESULTS.csv", 1, 0.0002),
    one_unit("HYGOV", "HYGOV", "", "HYGOV_RESULTS.csv", 2, 0.0003, angle=True),
    one_unit("IEEEST", "IEEEST", "IEEEST", "IEEEST_SEXS_RESULTS_NOFILT.csv", 2, 0.0002),
    one_unit("IEEEST, filtered", "IEEEST", "filter", "IEEEST_SEXS_RESULTS_FILT.csv", 2, 0.0002),
    one_unit(
        "REGCA1", "REGCA", "", "TEST_RENA_DEFAULT_FLAGS.csv", 3, 0.0002, line="101-103", bus=103, duration=3.9
    ),
)


@pytest.mark.parametrize("reference", REFERENCES)
def test_the_sweep_matches_the_reference(reference, samples, tmp_path):
    comparison = reference(samples, tmp_path)
    assert comparison.error < comparison.allowed
    # Some references move by less than is allowed, so a flat line must not pass.
    assert comparison.error < 0.1 * np.ptp(comparison.theirs, axis=0).max()


def draw(comparisons, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(4, 3, figsize=(12, 11), layout="constrained")
    for panel, each in zip(panels.flat, comparisons, strict=False):
        theirs = panel.plot(each.time, each.theirs, color="0.75", linewidth=3)
        ours = panel.plot(each.time, each.ours, color="tab:blue", linewidth=0.8)
        panel.set(title=each.title, xlabel="time from clearing (s)", ylabel=each.unit)
    panels[0, 0].set_xlim(-0.25, 2)
    figure.legend([theirs[0], ours[0]], ["PSS/E", "stvs"], loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = [reference(Path(sys.argv[1]).resolve(), Path(scratch)) for reference in REFERENCES]
    for result in results:
        print(f"{result.title}: {result.error:.5f} {result.unit}, of {result.allowed:.3g} allowed")
    draw(results, sys.argv[2])
