"""The body of a data frame: each PMU's status word and phasors, laid out as its configuration says."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import ArrayLike

from stvs_learn.online.c37118.configuration import Configuration, Format
from stvs_learn.online.c37118.frames import FrameError

_ABSENT = -0x8000  # what a concentrator writes for an integer that it did not receive
_RADIANS_PER_COUNT = 1e-4
_UNITS_PER_STEP = 1e-5


class StatusWord(IntFlag):
    """The bits of a PMU's STAT word that bear on assessment."""

    CONFIGURATION_CHANGE = 0x0400
    SORTED_BY_ARRIVAL = 0x1000
    CLOCK_UNSYNCHRONISED = 0x2000
    DATA_ERROR = 0xC000  # a fault in the PMU, test mode, or filler for absent data


# The value is wrong, or was not measured at the frame's time.
UNUSABLE = StatusWord.DATA_ERROR | StatusWord.CLOCK_UNSYNCHRONISED | StatusWord.SORTED_BY_ARRIVAL


@dataclass(frozen=True)
class Reading:
    status: np.ndarray  # (station,)
    phasors: np.ndarray  # (phasor,) complex RMS volts or amperes of all stations; NaN where unusable


@dataclass(frozen=True)
class _Group:
    """The phasors that share one format, so that they are converted in one step."""

    polar: bool
    integer: bool
    places: np.ndarray  # among all phasors
    offsets: np.ndarray  # (phasor, byte) in the body
    scale: np.ndarray

    @property
    def pair(self) -> np.dtype:
        if not self.integer:
            return np.dtype(">f4,>f4")
        return np.dtype(">u2,>i2" if self.polar else ">i2,>i2")

    def decode(self, body: np.ndarray) -> np.ndarray:
        pairs = body[self.offsets].view(self.pair)[:, 0]
        first, second = pairs["f0"].astype(float), pairs["f1"].astype(float)
        if self.integer:
            first[(first == _ABSENT) | (second == _ABSENT)] = np.nan
        if self.polar:
            return self.scale * first * np.exp(1j * second * (_RADIANS_PER_COUNT if self.integer else 1))
        return self.scale * (first + 1j * second)

    def encode(self, phasors: np.ndarray) -> np.ndarray:
        scaled = phasors / self.scale
        first, second = (abs(scaled), np.angle(scaled)) if self.polar else (scaled.real, scaled.imag)
        if self.integer:
            absent = ~np.isfinite(scaled)
            first = np.where(absent, 0, first).round()
            second = np.where(absent, _ABSENT, second / (_RADIANS_PER_COUNT if self.polar else 1)).round()
        pairs = np.empty(len(phasors), self.pair)
        pairs["f0"], pairs["f1"] = first, second
        return pairs.view(np.uint8).reshape(self.offsets.shape)


class Layout:
    """Reads and writes the data frames of one configuration."""

    def __init__(self, configuration: Configuration) -> None:
        self.size = 0
        starts: list[int] = []
        owners: list[int] = []  # each phasor's station
        members: dict[tuple[bool, bool], list[tuple[int, np.ndarray, float]]] = {}
        for index, station in enumerate(configuration.stations):
            starts.append(self.size)
            self.size += 2
            integer = Format.FLOAT_PHASORS not in station.format
            width = 4 if integer else 8
            for phasor in station.phasors:
                scale = phasor.step * _UNITS_PER_STEP if integer else phasor.gain
                member = len(owners), self.size + np.arange(width), scale
                members.setdefault((Format.POLAR in station.format, integer), []).append(member)
                owners.append(index)
                self.size += width
            self.size += 8 if Format.FLOAT_FREQUENCY in station.format else 4
            self.size += station.analogs * (4 if Format.FLOAT_ANALOGS in station.format else 2)
            self.size += station.digital_words * 2
        self._status_offsets = np.add.outer(starts, [0, 1])
        self._owners = np.array(owners, dtype=int)
        self._groups = [
            _Group(*form, *map(np.array, zip(*group, strict=True))) for form, group in members.items()
        ]

    def decode(self, data: bytes) -> Reading:
        if len(data) != self.size:
            raise FrameError(f"the data take {len(data)} bytes, and the configuration describes {self.size}")
        body = np.frombuffer(data, np.uint8)
        status = body[self._status_offsets].view(">u2")[:, 0]
        phasors = np.empty(len(self._owners), complex)
        with np.errstate(invalid="ignore"):  # any bit pattern may arrive, signalling NaNs included
            for group in self._groups:
                phasors[group.places] = group.decode(body)
        phasors[(status[self._owners] & int(UNUSABLE) != 0) | ~np.isfinite(phasors)] = np.nan
        return Reading(status, phasors)

    def encode(self, phasors: ArrayLike, status: ArrayLike = 0) -> bytes:
        """The body for `phasors`. Frequency, analog and digital fields are zero."""
        body = np.zeros(self.size, np.uint8)
        body[self._status_offsets[:, 0]], body[self._status_offsets[:, 1]] = np.divmod(status, 256)
        for group in self._groups:
            body[group.offsets] = group.encode(np.asarray(phasors, complex)[group.places])
        return body.tobytes()
