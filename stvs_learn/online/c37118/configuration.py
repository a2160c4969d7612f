"""The body of a CFG-1 or CFG-2 frame: which PMUs a stream carries, and how their numbers are written."""

import io
import struct
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, Self

from stvs_learn.online.c37118.frames import FrameError

_NAME_BYTES = 16
_LOW_24_BITS = 0xFFFFFF


class Format(IntFlag):
    """A clear bit means rectangular, or 16-bit integer."""

    POLAR = 1
    FLOAT_PHASORS = 2
    FLOAT_ANALOGS = 4
    FLOAT_FREQUENCY = 8


@dataclass(frozen=True)
class Phasor:
    name: str
    is_current: bool = False
    step: int = 1  # 1e-5 V or A for each count of an integer phasor


@dataclass(frozen=True)
class Station:
    """One PMU. Analog and digital channels are only counted, since assessment does not use them."""

    name: str
    id: int
    format: Format
    phasors: tuple[Phasor, ...]
    analogs: int = 0
    digital_words: int = 0
    frequency: int = 60  # Hz, nominal

    @classmethod
    def _read(cls, body: io.BytesIO) -> Self:
        name, id_, format_, phasors, analogs, words = _take(body, f"{_NAME_BYTES}s5H")
        names = [_text(*_take(body, f"{_NAME_BYTES}s")) for _ in range(phasors)]
        units = _take(body, f"{_NAME_BYTES * (analogs + 16 * words)}x{phasors}I{4 * (analogs + words)}x")
        nominal, _change_count = _take(body, "2H")
        channels = tuple(
            Phasor(label, bool(unit >> 24), unit & _LOW_24_BITS)
            for label, unit in zip(names, units, strict=True)
        )
        return cls(
            _text(name), id_, Format(format_ & 0xF), channels, analogs, words, 50 if nominal & 1 else 60
        )

    def _encode(self) -> bytes:
        counts = len(self.phasors), self.analogs, self.digital_words
        return b"".join(
            [
                _field(self.name),
                struct.pack(">5H", self.id, self.format, *counts),
                *(_field(phasor.name) for phasor in self.phasors),
                _field("") * (self.analogs + 16 * self.digital_words),
                *((phasor.is_current << 24 | phasor.step).to_bytes(4) for phasor in self.phasors),
                bytes(4 * (self.analogs + self.digital_words)),
                struct.pack(">2H", self.frequency == 50, 0),
            ]
        )


@dataclass(frozen=True)
class Configuration:
    stations: tuple[Station, ...]
    rate: float  # frames a second
    time_base: int = 1_000_000  # steps of a frame's `fraction` in one second

    @classmethod
    def decode(cls, data: bytes) -> Self:
        body = io.BytesIO(data)
        time_base, count = _take(body, "IH")
        stations = tuple(Station._read(body) for _ in range(count))
        (rate,) = _take(body, "h")
        if body.read(1):
            raise FrameError("the configuration is longer than its counts say")
        if not (stations and rate and time_base & _LOW_24_BITS):
            raise FrameError("the configuration has no PMU, no rate or no time base")
        # A negative rate counts seconds a frame.
        return cls(stations, rate if rate > 0 else -1 / rate, time_base & _LOW_24_BITS)

    def encode(self) -> bytes:
        stations = b"".join(station._encode() for station in self.stations)
        rate = round(self.rate if self.rate >= 1 else -1 / self.rate)
        return struct.pack(">IH", self.time_base, len(self.stations)) + stations + struct.pack(">h", rate)


def _take(body: io.BytesIO, fields: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(f">{fields}", body.read(struct.calcsize(f">{fields}")))
    except struct.error:
        raise FrameError("the configuration is shorter than its counts say") from None


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace").strip()


def _field(text: str) -> bytes:
    return text.encode()[:_NAME_BYTES].ljust(_NAME_BYTES)
