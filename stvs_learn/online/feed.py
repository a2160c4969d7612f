"""A simulated run as PMUs would report it, and its forms as a plain CSV and as a C37.118 stream."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.data import Layout
from stvs_learn.online.channels.bus_channels import BusChannels
from stvs_learn.online.channels.channel_map import NO_MAP, ChannelMap
from stvs_learn.online.channels.names import Channel, describe, describe_phasor
from stvs_learn.online.recordings import Recording
from stvs_learn.windows import PMU_FILTER_SPAN, cut_window, pmu_filter
from stvs_sim.common.errors import StvsError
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
    first = -lead - np.nan_to_num(float(run.get("fault_duration", 0.0)))  # NaN where it has no fault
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


def write_csv(recording: Recording, path: Path, channel_map: ChannelMap = NO_MAP) -> None:
    """`time` in seconds, and a column for each bus: in per unit under its number, or as the map would read it."""
    channels, values = _as_mapped(recording, channel_map, describe, lambda bus, _: str(bus))
    time = pd.Index(recording.time, name=channel_map.time or "time")
    table = pd.DataFrame(values, time, [channel.name for channel in channels])
    with replacing(path) as scratch:
        table.to_csv(scratch, sep="\t" if path.suffix.lower() == ".tsv" else ",", float_format="%.6f")


def as_stream(
    recording: Recording, channel_map: ChannelMap = NO_MAP
) -> tuple[Configuration, Iterator[bytes]]:
    """The configuration, and the body of each data frame. Angles are zero.

    A dataset has no base voltages. So where the map gives none, a phasor is in per unit, as its name says.
    """
    channels, values = _as_mapped(
        recording,
        channel_map,
        lambda name: describe_phasor(*_station_and_phasor(name)),
        lambda bus, has_base: f"BUS {bus} V1{'' if has_base else ' PU'}",
    )
    phasors: dict[str, list[int]] = {}
    for column, channel in enumerate(channels):
        phasors.setdefault(channel.station, []).append(column)
    stations = (
        Station(
            name,
            index + 1,
            Format.POLAR | Format.FLOAT_PHASORS,
            tuple(_phasor(channels[column]) for column in columns),
        )
        for index, (name, columns) in enumerate(phasors.items())
    )
    configuration = Configuration(tuple(stations), round(recording.rate))
    in_order = [column for columns in phasors.values() for column in columns]
    return configuration, map(Layout(configuration).encode, values[:, in_order])


def _station_and_phasor(name: str) -> tuple[str, str]:
    """The phasor is a name's last word, or two if that is a unit."""
    *words, last = name.split() or [""]
    if len(words) > 1 and describe(last).unit:
        last = f"{words.pop()} {last}"
    return (" ".join(words), last) if words else (last, "")


def _phasor(channel: Channel) -> Phasor:
    return Phasor(
        _station_and_phasor(channel.name)[1], component=channel.phase if channel.to_neutral else None
    )


def _as_mapped(
    recording: Recording,
    channel_map: ChannelMap,
    described: Callable[[str], Channel],
    default_name: Callable[[int, bool], str],
) -> tuple[list[Channel], np.ndarray]:
    """The channels and their values (time, channel) that `channel_map` turns back into `recording`.

    A map that names channels describes a site, so only its own buses are given.
    """
    listed = any(entry.channels for entry in channel_map.bus.values())
    buses = list(channel_map.bus if listed else recording.buses)
    if absent := [bus for bus in buses if bus not in recording.buses]:
        raise StvsError(f"the map has [bus.{absent[0]}], and the run has no such bus.")
    channels = [
        described(name)
        for bus in buses
        for name in (bus in channel_map.bus and channel_map.bus[bus].channels)
        or [default_name(bus, channel_map.scale_of(bus).base_kv is not None)]
    ]
    mapped = BusChannels("the replay", channels, channel_map, buses)
    values = np.empty((len(recording.time), len(channels)), np.float32)
    own = np.array([recording.buses.index(bus) for bus in mapped.buses])
    values[:, mapped.columns] = recording.voltage[:, own[mapped.places]] * mapped.bases
    return channels, values
