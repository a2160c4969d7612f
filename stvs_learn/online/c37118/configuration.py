"""The body of a configuration frame: which PMUs a stream carries, and how their numbers are written."""

import io
import math
import struct
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, Self

from stvs_learn.online.c37118.frames import MAX_BODY_BYTES, FrameError

_NAME_BYTES = 16
_LOW_24_BITS = 0xFFFFFF
_STEPS_A_UNIT = 1e5
_IS_CURRENT = 0x08  # in a CFG-3 phasor's type, above its component
_ONLY_PART, _LAST_PART = 0, 0xFFFF  # a CFG-3 frame's CONT_IDX, which otherwise counts from 1
MAX_EXTENDED_BYTES = 4_000_000
COMPONENTS = ("0", "+", "-", None, "a", "b", "c", None)  # by their code in CFG-3: sequences, then phases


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
    step: float = 1  # 1e-5 V or A for each count of an integer phasor
    gain: float = 1.0  # V or A for each unit of a floating-point one; only CFG-3 has it
    component: str | None = None  # one of COMPONENTS; only CFG-3 has it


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
                *((phasor.is_current << 24 | round(phasor.step)).to_bytes(4) for phasor in self.phasors),
                bytes(4 * (self.analogs + self.digital_words)),
                struct.pack(">2H", self.frequency == 50, 0),
            ]
        )

    @classmethod
    def _read_extended(cls, body: io.BytesIO) -> Self:
        name = _long_text(body)
        id_, format_, phasors, analogs, words = _take(body, "H16x4H")
        names = [_long_text(body) for _ in range(phasors + analogs + 16 * words)]
        channels = []
        for label in names[:phasors]:
            kind, scale = _take(body, "2xBxf4x")  # the angle's offset does not bear on a magnitude
            if not math.isfinite(scale):
                raise FrameError(f"the scale of the phasor {label!r} is not a number")
            step, gain = (1, scale) if format_ & Format.FLOAT_PHASORS else (scale * _STEPS_A_UNIT, 1.0)
            channels.append(Phasor(label, bool(kind & _IS_CURRENT), step, gain, COMPONENTS[kind & 7]))
        # Past the analog scales and the digital masks come the place, class, window and group delay.
        nominal, _change_count = _take(body, f"{8 * analogs + 4 * words}x21x2H")
        return cls(
            name, id_, Format(format_ & 0xF), tuple(channels), analogs, words, 50 if nominal & 1 else 60
        )

    def _encode_extended(self) -> bytes:
        scales = (
            struct.pack(
                ">2xBxf4x",
                phasor.is_current * _IS_CURRENT | COMPONENTS.index(phasor.component or "+"),
                phasor.gain if Format.FLOAT_PHASORS in self.format else phasor.step / _STEPS_A_UNIT,
            )
            for phasor in self.phasors
        )
        return b"".join(
            [
                _long_field(self.name),
                struct.pack(
                    ">H16x4H", self.id, self.format, len(self.phasors), self.analogs, self.digital_words
                ),
                *(_long_field(phasor.name) for phasor in self.phasors),
                _long_field("") * (self.analogs + 16 * self.digital_words),
                *scales,
                bytes(8 * self.analogs + 4 * self.digital_words),
                struct.pack(
                    ">3fc8x2H", *[math.inf] * 3, b"P", self.frequency == 50, 0
                ),  # inf: no place given
            ]
        )


@dataclass(frozen=True)
class Configuration:
    stations: tuple[Station, ...]
    rate: float  # frames a second
    time_base: int = 1_000_000  # steps of a frame's `fraction` in one second

    @classmethod
    def decode(cls, data: bytes, extended: bool = False) -> Self:
        """From the body of a CFG-1 or CFG-2 frame or, if `extended`, from the joined `Parts` of a CFG-3."""
        body = io.BytesIO(data)
        time_base, count = _take(body, "IH")
        stations = tuple((Station._read_extended if extended else Station._read)(body) for _ in range(count))
        (rate,) = _take(body, "h")
        if body.read(1):
            raise FrameError("the configuration is longer than its counts say")
        if not (stations and rate and time_base & _LOW_24_BITS):
            raise FrameError("the configuration has no PMU, no rate or no time base")
        # A negative rate counts seconds a frame.
        return cls(stations, rate if rate > 0 else -1 / rate, time_base & _LOW_24_BITS)

    @property
    def fits_short_names(self) -> bool:
        """Whether CFG-2 holds every name whole."""
        names = (name for s in self.stations for name in (s.name, *(phasor.name for phasor in s.phasors)))
        return all(len(name.encode()) <= _NAME_BYTES for name in names)

    def extended_bodies(self) -> list[bytes]:
        """The bodies of the CFG-3 frames that carry this."""
        data, size = self.encode(extended=True), MAX_BODY_BYTES - 2
        parts = [data[first : first + size] for first in range(0, len(data), size)]
        numbers = [*range(1, len(parts)), _LAST_PART] if len(parts) > 1 else [_ONLY_PART]
        return [number.to_bytes(2) + part for number, part in zip(numbers, parts, strict=True)]

    def encode(self, extended: bool = False) -> bytes:
        stations = b"".join(s._encode_extended() if extended else s._encode() for s in self.stations)
        rate = round(self.rate if self.rate >= 1 else -1 / self.rate)
        return struct.pack(">IH", self.time_base, len(self.stations)) + stations + struct.pack(">h", rate)


class Parts:
    """Joins the frames of a CFG-3, which may be too long for one."""

    def __init__(self) -> None:
        self._data, self._count = bytearray(), 0

    def add(self, body: bytes) -> Configuration | None:
        """The configuration, if `body` completes it. A series that lacks a frame is dropped."""
        number = int.from_bytes(body[:2])
        if number <= 1:
            self._data, self._count = bytearray(), 0
        elif not self._count or number not in (self._count + 1, _LAST_PART):
            self._count = 0
            return None
        self._data += body[2:]
        self._count += 1
        if len(self._data) > MAX_EXTENDED_BYTES:
            self._count = 0
            raise FrameError(f"the configuration is over the limit of {MAX_EXTENDED_BYTES:,} bytes")
        if number not in (_ONLY_PART, _LAST_PART):
            return None
        self._count = 0
        return Configuration.decode(bytes(self._data), extended=True)


def _take(body: io.BytesIO, fields: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(f">{fields}", body.read(struct.calcsize(f">{fields}")))
    except struct.error:
        raise FrameError("the configuration is shorter than its counts say") from None


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace").strip()


def _field(text: str) -> bytes:
    return text.encode()[:_NAME_BYTES].ljust(_NAME_BYTES)


def _long_text(body: io.BytesIO) -> str:
    (size,) = _take(body, "B")
    return _text(*_take(body, f"{size}s"))


def _long_field(text: str) -> bytes:
    return bytes([len(encoded := text.encode()[:255])]) + encoded
