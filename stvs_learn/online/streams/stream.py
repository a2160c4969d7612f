"""One named stream: its frames in per unit, and how it is doing."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from stvs_learn.online.c37118.client import Loss
from stvs_learn.online.c37118.configuration import Configuration, Phasor
from stvs_learn.online.c37118.conversation import PhasorFrame
from stvs_learn.online.channels.bus_channels import BusChannels
from stvs_learn.online.channels.channel_map import ChannelMap
from stvs_learn.online.channels.limits import MAX_STEP_BACK, STREAM_RATES
from stvs_learn.online.channels.names import TO_NEUTRAL, Channel, describe_phasor
from stvs_sim.common.errors import StvsError

MAX_PHASORS = 10_000
_STUCK_FRAMES = 10  # with one timestamp; and as many with rising ones, for the clock to run again
_BLIND_SECONDS = 1.0  # of frames with no usable value
_SILENT_SECONDS = 1.0  # with no frame
_LATE_SECONDS = 0.5  # of frames that missed their turn


class StreamStatus(StrEnum):
    OK = "ok"
    CONNECTING = "connecting"
    DOWN = "down"
    SILENT = "silent"
    MISCONFIGURED = "misconfigured"
    STUCK_CLOCK = "stuck clock"
    NO_DATA = "no usable data"
    FROZEN = "frozen"
    LATE = "late"
    AHEAD = "ahead"


BROKEN = (StreamStatus.DOWN, StreamStatus.MISCONFIGURED, StreamStatus.STUCK_CLOCK)  # no frame gets through


class BusFrame(NamedTuple):
    time: float  # s since 1970
    arrived: float  # s, on this computer's monotonic clock
    values: np.ndarray  # (2, bus) in pu: the voltage, and the lowest phase


class Stream:
    """`needed` are the model's buses, if there is one. A stream that is `alone` must have some of them."""

    def __init__(self, name: str, channel_map: ChannelMap, needed: Sequence[int] | None, alone: bool) -> None:
        self.name, self._map, self._needed, self._alone = name, channel_map, needed, alone
        self.channels: BusChannels | None = None  # of the last configuration that could be mapped
        self.rate = 0.0
        self.pending: deque[BusFrame] = deque()  # the merger takes them out
        self.latest: BusFrame | None = None
        self.frames = self.missed_frames = 0
        self.usable_at = -np.inf  # when the last frame with a usable value arrived
        self.loss: Loss | None = None
        self.mistake = ""  # in its configuration or its map
        self.late_frames, self.ahead, self.frozen = 0, False, False  # found by the merger and the monitor
        self._configuration: Configuration | None = None
        self._phasors: np.ndarray | None = None  # of a frame's, those that `channels` reads
        self._heard_at: float | None = None
        self._stamp = np.nan  # of the last frame, used or not
        self._levels_checked = self._stuck = False
        self._same_stamps = self._not_rising = self._rising = self._blind_frames = 0

    def status(self, now: float) -> tuple[StreamStatus, str]:
        """The status, and a sentence on any but a good one."""
        if self.loss:
            return StreamStatus.DOWN, self.loss.cause
        if self._heard_at is None:
            return StreamStatus.CONNECTING, ""
        if self.mistake:
            return StreamStatus.MISCONFIGURED, self.mistake
        if now - self._heard_at > _SILENT_SECONDS:
            return StreamStatus.SILENT, f"no frame has come for {_SILENT_SECONDS:g} s"
        if self._stuck:
            return (
                StreamStatus.STUCK_CLOCK,
                "its timestamps have stopped advancing, so its frames cannot be assessed",
            )
        if self._blind_frames >= _BLIND_SECONDS * self.rate:
            return (
                StreamStatus.NO_DATA,
                "every PMU reads zero, or marks its data as bad, absent or not synchronised",
            )
        if self.late_frames >= _LATE_SECONDS * self.rate:
            return (
                StreamStatus.LATE,
                "its frames come too late to be merged. Check its clock, or raise max_delay",
            )
        if self.ahead:
            return (
                StreamStatus.AHEAD,
                "its timestamps are ahead of the other streams'. Check the clocks, or raise max_delay",
            )
        return (
            (StreamStatus.FROZEN, "every channel repeats its last value")
            if self.frozen
            else (StreamStatus.OK, "")
        )

    def take(self, item: PhasorFrame | Loss, arrived: float) -> None:
        if isinstance(item, Loss):
            self.loss = item
            return
        self.loss, self._heard_at = None, arrived
        try:
            if item.configuration is not self._configuration:
                previous, self._configuration = self._configuration, item.configuration
                if item.configuration != previous:
                    self._configure(item.configuration)
            if self.channels and self._phasors is not None and self._is_new(item.time):
                self._accept(self.channels, item.time, np.abs(item.phasors[self._phasors]), arrived)
        except StvsError as error:
            self.mistake = str(error)

    def _configure(self, configuration: Configuration) -> None:
        self._phasors, self._levels_checked, self.latest = None, False, None
        self.pending.clear()
        if not STREAM_RATES[0] <= configuration.rate <= STREAM_RATES[1]:
            raise StvsError(
                f"{self.name} sends {configuration.rate:g} frames a second, outside {STREAM_RATES[0]} to "
                f"{STREAM_RATES[1]:,}."
            )
        phasors = [(station.name, phasor) for station in configuration.stations for phasor in station.phasors]
        if len(phasors) > MAX_PHASORS:
            raise StvsError(f"{self.name} has {len(phasors):,} phasors, over the limit of {MAX_PHASORS:,}.")
        voltages = {
            place: _describe(*named) for place, named in enumerate(phasors) if not named[1].is_current
        }
        channels = BusChannels(self.name, list(voltages.values()), self._map, self._needed, others=True)
        if self._alone and self._needed:
            channels.expect(self._needed)
        self.channels, self.rate, self.mistake = channels, configuration.rate, ""
        self._phasors = np.array(list(voltages))[channels.columns]

    def _is_new(self, stamp: float) -> bool:
        """Whether a frame is neither repeated nor late. A long step back is a clock that started again."""
        if self.latest and stamp < self.latest.time - MAX_STEP_BACK:
            self.latest = None
            self.pending.clear()
        rising = self.latest is None or stamp > self.latest.time
        self._same_stamps, self._stamp = self._same_stamps + 1 if stamp == self._stamp else 0, stamp
        self._rising, self._not_rising = (self._rising + 1, 0) if rising else (0, self._not_rising + 1)
        if self._same_stamps >= _STUCK_FRAMES or self._not_rising > 2 * MAX_STEP_BACK * self.rate:
            self._stuck = True
        elif self._rising >= _STUCK_FRAMES:
            self._stuck = False
        return rising

    def _accept(self, channels: BusChannels, stamp: float, magnitudes: np.ndarray, arrived: float) -> None:
        voltage, lowest = channels.per_unit(magnitudes[np.newaxis])
        values = np.concatenate([voltage, voltage if lowest is None else lowest])
        blind = np.isnan(values).all()
        if not self._levels_checked and not blind:
            channels.check_levels(voltage[0], voltage[0])
            self._levels_checked, self.mistake = True, ""
        self._blind_frames = self._blind_frames + 1 if blind else 0
        if not blind and not self._stuck:
            self.usable_at = arrived
        if self.latest:
            self.missed_frames += max(0, round((stamp - self.latest.time) * self.rate) - 1)
        self.latest, self.frames = BusFrame(stamp, arrived, values), self.frames + 1
        self.pending.append(self.latest)


def _describe(station: str, phasor: Phasor) -> Channel:
    """A channel is named "STATION PHASOR". Where the name gives no phase, a CFG-3 does."""
    channel = describe_phasor(station, phasor.name)
    if channel.phase or not phasor.component:
        return channel
    usable = phasor.component in ("+", *TO_NEUTRAL)
    return replace(channel, phase=phasor.component) if usable else replace(channel, bus=None)
