"""Recordings: tables and COMTRADE files, read into per-unit bus voltages."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from stvs_learn.online.channel_map import NO_MAP, ChannelMap
from stvs_learn.online.history import RATES
from stvs_learn.online.recordings.table import CsvRecording
from stvs_learn.online.recordings.waveforms import Comtrade
from stvs_learn.online.wiring import BusChannels, list_buses
from stvs_sim.common.errors import StvsError

MAX_RECORDING_BYTES = 2_000_000_000  # a day of 39 buses at 60 frames a second takes 1.5e9
_LEVEL_FRAMES = 10_000  # enough to tell a channel's typical level


@dataclass(frozen=True)
class Recording:
    time: np.ndarray  # s from the first frame, rising
    voltage: np.ndarray  # (time, bus) in pu; NaN is a gap
    buses: tuple[int, ...]
    start: datetime | None = None  # of the first frame, if the file has dates
    other_buses: tuple[int, ...] = ()  # in the file, but not asked for

    @property
    def rate(self) -> float:
        """Frames a second, not counting missing ones. Averaging undoes the rounding of timestamps."""
        steps = np.diff(self.time)
        return float(1 / steps[steps < 1.5 * np.median(steps)].mean())

    def select(self, buses: Sequence[int]) -> "Recording":
        """This recording with the columns of `buses`, in that order. One that it lacks is all gaps."""
        if tuple(buses) == self.buses:
            return self
        if not set(buses) & set(self.buses):
            raise StvsError(
                f"the recording has buses {list_buses(self.buses)}, and none of {list_buses(buses)}."
            )
        voltage = pd.DataFrame(self.voltage, columns=self.buses).reindex(columns=buses).to_numpy(np.float32)
        others = tuple(sorted({*self.buses, *self.other_buses} - set(buses)))
        return Recording(self.time, voltage, tuple(buses), self.start, others)


def read_recording(
    path: str | PathLike[str], channel_map: ChannelMap = NO_MAP, buses: Sequence[int] | None = None
) -> Recording:
    """Read a CSV, TSV or COMTRADE (.cfg, .cff) file. `buses` chooses and orders the columns."""
    path = Path(path)
    if not path.is_file():
        raise StvsError(f"{path}: no such recording. A stream is written tcp://HOST:PORT.")
    parts = Comtrade.files(path)
    for part in parts or [path]:
        if part.stat().st_size > MAX_RECORDING_BYTES:
            raise StvsError(f"{part} is over the limit of {MAX_RECORDING_BYTES:,} bytes. Split it by time.")
    source = Comtrade(*parts) if parts else CsvRecording(path, channel_map.time)
    wiring = BusChannels(str(path), source.channels, channel_map, buses)
    time, values, start = source.read(wiring.columns)
    if len(time) < 2:
        raise StvsError(f"{path} has under two frames, which is too short to hold an event.")
    voltage = wiring.per_unit(values)
    if np.isnan(voltage).all():
        raise StvsError(f"{path}: its voltage channels hold no values.")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a bus may be all gaps
        wiring.check_levels(np.nanmedian(voltage[:_LEVEL_FRAMES], axis=0), np.nanmax(voltage, axis=0))
    recording = Recording(time - time[0], voltage, wiring.buses, start, wiring.other_buses)
    if not RATES[0] <= round(recording.rate) <= RATES[1]:
        raise StvsError(
            f"{path} has {recording.rate:.3g} frames a second, outside {RATES[0]} to {RATES[1]:,}. "
            "If its time is not in seconds, say so in the header, as in 'time (ms)'."
        )
    return recording
