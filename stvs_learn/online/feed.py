"""A simulated run as PMUs would report it, and its forms as a plain CSV and as a C37.118 stream."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.data import Layout
from stvs_learn.online.recordings import Recording
from stvs_learn.windows import PMU_FILTER_SPAN, cut_window, pmu_filter
from stvs_sim.common.files import replacing

_FILTER_SAMPLES = 256  # filtered at a time, since the filter's cost grows with the square of their number


def pmu_frames(
    run: xr.Dataset,
    rate: float,
    *,
    lead: float = 1.0,
    noise: float = 0.0,
    blur: bool = False,
    seed: int | np.random.Generator = 0,
) -> Recording:
    """One `run` (time, bus) at `rate` frames a second, with its fault `lead` seconds after the first frame.

    `noise` is a standard deviation in pu, and `blur` applies a P-class PMU's filter. The frames end with the
    run's last sample, which is early if it lost synchronism.
    """
    voltage = run["voltage"].transpose("time", "bus").to_numpy()
    simulated = np.isfinite(voltage).all(axis=1)
    time, voltage = run["time"].to_numpy()[simulated], voltage[simulated]
    if blur:
        voltage = _filtered(time, voltage)
    prefault = run["prefault_voltage"].to_numpy()
    first = -lead - float(run.get("fault_duration", 0.0))
    if first < time[0]:
        time, voltage = np.r_[first, time], np.vstack([prefault, voltage])
    count = math.floor((time[-1] - first) * rate + 1e-6) + 1
    frames = cut_window(time, voltage, first, prefault, rate, count)[1:]
    if noise:
        frames = np.abs(
            frames + np.random.default_rng(seed).normal(0, noise, frames.shape).astype(np.float32)
        )
    return Recording(np.arange(count) / rate, frames, tuple(run["bus"].to_numpy().tolist()))


def _filtered(time: np.ndarray, voltage: np.ndarray) -> np.ndarray:
    margin = math.ceil(PMU_FILTER_SPAN / np.diff(time).min())
    parts = []
    for first in range(0, len(time), _FILTER_SAMPLES):
        wide = slice(max(first - margin, 0), first + _FILTER_SAMPLES + margin)
        parts.append(pmu_filter(time[wide], voltage[wide])[first - wide.start :][:_FILTER_SAMPLES])
    return np.concatenate(parts)


def write_csv(recording: Recording, path: Path) -> None:
    """The plain form: `time` in seconds, and a column in per unit for each bus, headed by its number."""
    table = pd.DataFrame(recording.voltage, pd.Index(recording.time, name="time"), recording.buses)
    with replacing(path) as scratch:
        table.to_csv(scratch, sep="\t" if path.suffix.lower() == ".tsv" else ",", float_format="%.6f")


def as_stream(recording: Recording) -> tuple[Configuration, Iterator[bytes]]:
    """The configuration of one PMU a bus, and the body of each data frame.

    A dataset has no base voltages, so the phasors are in per unit, and their name says so. Angles are zero.
    """
    form = Format.POLAR | Format.FLOAT_PHASORS
    stations = (
        Station(f"BUS {bus}", index + 1, form, (Phasor("V1 PU"),))
        for index, bus in enumerate(recording.buses)
    )
    configuration = Configuration(tuple(stations), round(recording.rate))
    return configuration, map(Layout(configuration).encode, recording.voltage)
