"""A recording in memory or on disk, and the checks that every file gets."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np

from stvs_learn.online.channels.bus_channels import BusChannels, Frames, list_buses
from stvs_learn.online.channels.channel_map import NO_MAP, ChannelMap
from stvs_learn.online.channels.limits import RATES
from stvs_learn.online.recordings.spool import BLOCK_VALUES, Spool, Timeline
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

MAX_RECORDING_BYTES = 20_000_000_000  # ten days of 39 buses at 60 frames a second take 1.9e10
_LEVEL_FRAMES = 10_000  # enough to tell a channel's typical level


@dataclass(frozen=True)
class Recording:
    time: np.ndarray  # s from the first frame, rising
    voltage: np.ndarray  # (time, bus) in pu; NaN is a gap
    buses: tuple[int, ...]
    start: datetime | None = None  # of the first frame, if the file has dates
    other_buses: tuple[int, ...] = ()  # in the file, but not asked for
    lowest_phase: np.ndarray | None = None  # like `voltage`, if the file has phases

    @property
    def rate(self) -> float:
        return _rate_of(self.time)

    def blocks(self) -> Iterator[Frames]:
        for rows in _slices(len(self.time), len(self.buses)):
            lowest = None if self.lowest_phase is None else self.lowest_phase[rows]
            yield Frames(self.time[rows], self.voltage[rows], lowest)

    def select(self, buses: Sequence[int]) -> Recording:
        """This recording with the columns of `buses`, in that order. One that it lacks is all gaps."""
        if tuple(buses) == self.buses:
            return self
        if not set(buses) & set(self.buses):
            raise StvsError(
                f"the recording has buses {list_buses(self.buses)}, and none of {list_buses(buses)}."
            )
        return _gathered(self, buses)


class RecordingFile:
    """A recording that stays on disk. It is like `Recording`, but gives its voltages only in `blocks`."""

    def __init__(self, channels: BusChannels, spool: Spool, timeline: Timeline) -> None:
        self.buses, self.other_buses = channels.buses, channels.other_buses
        self.time, self.start = timeline.time - timeline.time[0], timeline.start
        self.rate = _rate_of(self.time)
        self._spool, self._rows = spool, timeline.rows

    def blocks(self) -> Iterator[Frames]:
        for rows in _slices(len(self.time), self._spool.width):
            values = self._spool.take(rows if self._rows is None else self._rows[rows])
            voltage, lowest = np.hsplit(values, [len(self.buses)])
            yield Frames(self.time[rows], voltage, lowest if lowest.size else None)


@contextmanager
def open_recording(
    path: str | PathLike[str],
    channel_map: ChannelMap = NO_MAP,
    buses: Sequence[int] | None = None,
    others: bool = True,
) -> Iterator[RecordingFile]:
    """Check a CSV, TSV or COMTRADE (.cfg, .cff) file whole, and then give it in blocks.

    A mistake in the channels of `buses` is an error. With `others`, the rest are read too where they can be.
    """
    # These load pandas, which a monitor of streams does without.
    from stvs_learn.online.recordings.comtrade import Comtrade
    from stvs_learn.online.recordings.table import CsvRecording

    path = Path(path)
    if not path.is_file():
        raise StvsError(f"{path}: no such recording. A stream is written tcp://HOST:PORT or udp://HOST:PORT.")
    parts = Comtrade.files(path)
    for part in parts or [path]:
        if part.stat().st_size > MAX_RECORDING_BYTES:
            raise StvsError(f"{part} is over the limit of {MAX_RECORDING_BYTES:,} bytes. Split it by time.")
    source = Comtrade(*parts) if parts else CsvRecording(path, channel_map.time)
    channels = BusChannels(str(path), source.channels, channel_map, buses, others)
    channels.expect(buses or channels.buses)
    with tempfile.TemporaryFile() as file:
        spool = Spool(file, channels)
        timeline = source.read(channels.columns, spool)
        if len(timeline.time) < 2:
            raise StvsError(f"{path} has under two frames, which is too short to hold an event.")
        if (empty := np.isnan(spool.highest)).all():
            raise StvsError(f"{path}: its voltage channels hold no values.")
        if empty.any():
            log.warning(
                "%s holds no usable value for bus %s.",
                path,
                list_buses(np.compress(empty, channels.buses).tolist()),
            )
        recording = RecordingFile(channels, spool, timeline)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a bus may be all gaps
            typical = np.nanmedian(next(recording.blocks()).voltage[:_LEVEL_FRAMES], axis=0)
        channels.check_levels(np.where(np.isnan(typical), spool.highest, typical), spool.highest)
        if not RATES[0] <= round(recording.rate) <= RATES[1]:
            raise StvsError(
                f"{path} has {recording.rate:.3g} frames a second, outside {RATES[0]} to {RATES[1]:,}. "
                "If its time is not in seconds, say so in the header, as in 'time (ms)'."
            )
        yield recording


def read_recording(
    path: str | PathLike[str], channel_map: ChannelMap = NO_MAP, buses: Sequence[int] | None = None
) -> Recording:
    """Read a CSV, TSV or COMTRADE (.cfg, .cff) file into memory. `buses` chooses and orders the columns."""
    with open_recording(path, channel_map, buses, others=False) as file:
        return _gathered(file, buses or file.buses)


def _gathered(source: Recording | RecordingFile, buses: Sequence[int]) -> Recording:
    places = [place for place, bus in enumerate(buses) if bus in source.buses]
    columns = [source.buses.index(buses[place]) for place in places]
    voltage, lowest, done = np.full((len(source.time), len(buses)), np.nan, np.float32), None, 0
    for block in source.blocks():
        rows, done = slice(done, done + len(block.time)), done + len(block.time)
        voltage[rows, places] = block.voltage[:, columns]
        if block.lowest_phase is not None:
            lowest = np.full_like(voltage, np.nan) if lowest is None else lowest
            lowest[rows, places] = block.lowest_phase[:, columns]
    others = tuple(sorted({*source.buses, *source.other_buses} - set(buses)))
    return Recording(source.time, voltage, tuple(buses), source.start, others, lowest)


def _slices(rows: int, width: int) -> Iterator[slice]:
    step = max(BLOCK_VALUES // width, 1)
    return (slice(first, first + step) for first in range(0, rows, step))


def _rate_of(time: np.ndarray) -> float:
    """Frames a second, not counting missing ones. Averaging undoes the rounding of timestamps."""
    steps = np.diff(time)
    return float(1 / steps[steps < 1.5 * np.median(steps)].mean())
