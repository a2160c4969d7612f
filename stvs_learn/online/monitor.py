"""Assessing a live stream: its measurements go through the same wiring and assessor as a recording's."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from stvs_learn.online.assessor import Assessment, Assessor
from stvs_learn.online.c37118.client import Measurement
from stvs_learn.online.c37118.configuration import Configuration
from stvs_learn.online.channel_map import NO_MAP, ChannelMap
from stvs_learn.online.channels import Channel, describe_phasor
from stvs_learn.online.history import MAX_STEP_BACK, RATES
from stvs_learn.online.wiring import BusChannels
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

log = logging.getLogger(__name__)

_BLIND_WARNING = 1.0  # s of frames with no usable value


class Monitor:
    """Turns a `Client`'s measurements into verdicts. Its attributes tell a view how the stream is doing."""

    def __init__(self, model: "Model", source: str, channel_map: ChannelMap = NO_MAP) -> None:
        self.model, self.source, self._channel_map = model, source, channel_map
        self.assessor = Assessor(model, model.rate)
        self.configuration: Configuration | None = None
        self.connected = False
        self.start: datetime | None = None  # of the first frame
        self.now = -np.inf  # s since then
        self.frames = self.missed_frames = 0
        self.voltage = np.full(len(model.buses), np.nan)  # in the latest frame
        self._origin = 0.0
        self._wiring: BusChannels | None = None
        self._phasors = np.empty(0, int)  # of a frame's phasors, those that the wiring reads
        self._ever_checked = self._levels_checked = False
        self._blind_frames = 0

    def watch(self, measurements: Iterable[Measurement | None]) -> Iterator[list[Assessment]]:
        """For each measurement or loss of the connection, the verdicts that it completes."""
        # One window is too little to share out: on a busy machine, BLAS threads take 20 times as long.
        with threadpool_limits(1):
            for measurement in measurements:
                self.connected = measurement is not None
                yield self._take(measurement) if measurement else self.assessor.finish()
        yield self.assessor.finish()

    def _take(self, measurement: Measurement) -> list[Assessment]:
        if self.start is None:
            self._origin, self.start = measurement.time, datetime.fromtimestamp(measurement.time, UTC)
        now, configuration = measurement.time - self._origin, measurement.configuration
        restarted = now < self.now - MAX_STEP_BACK
        assessments = []
        try:
            if restarted or (configuration is not self.configuration and configuration != self.configuration):
                assessments = self.assessor.finish()
                self._configure(configuration)
            self.configuration = configuration
            if self._wiring and now > self.now:  # else it is a repeated or a late frame
                assessments += self.assessor.push(
                    np.array([now]), self._per_unit(self._wiring, measurement, now)
                )
        except StvsError as error:
            if not self._ever_checked:
                raise
            # A running monitor outlasts a bad configuration, and takes up the next good one.
            log.error("%s Nothing is assessed until the configuration changes.", error)
            self._wiring = None
        return assessments

    def _configure(self, configuration: Configuration) -> None:
        self.configuration, self.now, self._wiring = configuration, -np.inf, None
        self.voltage = np.full_like(self.voltage, np.nan)
        if configuration.rate < RATES[0]:
            raise StvsError(
                f"{self.source} sends {configuration.rate:g} frames a second; {RATES[0]} are needed."
            )
        voltages = voltage_channels(configuration)
        self._wiring = BusChannels(self.source, list(voltages.values()), self._channel_map, self.model.buses)
        self._phasors = np.array(list(voltages))[self._wiring.columns]
        self._levels_checked = False
        self.assessor = Assessor(self.model, configuration.rate, self._wiring.other_buses)

    def _per_unit(self, wiring: BusChannels, measurement: Measurement, now: float) -> np.ndarray:
        """The frame's voltages (1, bus), counted and checked."""
        rate = measurement.configuration.rate
        voltage = wiring.per_unit(np.abs(measurement.phasors[np.newaxis, self._phasors]))
        if np.isfinite(self.now):
            self.missed_frames += max(0, round((now - self.now) * rate) - 1)
        self.now, self.voltage, self.frames = now, voltage[0], self.frames + 1
        self._blind_frames = self._blind_frames + 1 if np.isnan(voltage).all() else 0
        if self._blind_frames == round(_BLIND_WARNING * rate):
            log.warning("%s: every PMU marks its data as bad, absent or not synchronised.", self.source)
        if not self._levels_checked and not self._blind_frames:
            wiring.check_levels(self.voltage, self.voltage)
            self._ever_checked = self._levels_checked = True
        return voltage


def voltage_channels(configuration: Configuration) -> dict[int, Channel]:
    """The voltage phasors, by their place among all phasors. Each is named "STATION PHASOR"."""
    phasors = [(station, phasor) for station in configuration.stations for phasor in station.phasors]
    return {
        place: describe_phasor(station.name, phasor.name)
        for place, (station, phasor) in enumerate(phasors)
        if not phasor.is_current
    }
