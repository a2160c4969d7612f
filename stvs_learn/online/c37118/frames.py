"""The envelope that every C37.118 frame shares, and finding frames in a stream of bytes."""

import re
import struct
from binascii import crc_hqx
from dataclasses import dataclass
from enum import IntEnum

MAX_FRAME_BYTES = 0xFFFF
_HEAD = struct.Struct(">BBHHII")  # SYNC (two bytes), FRAMESIZE, IDCODE, SOC, FRACSEC
_OVERHEAD = _HEAD.size + 2  # with CHK
MAX_BODY_BYTES = MAX_FRAME_BYTES - _OVERHEAD
_LEAD = 0xAA


class FrameError(ValueError):
    """A frame passed its CRC, but its body is not what the standard or the configuration describes."""


class Kind(IntEnum):
    DATA = 0
    HEADER = 1
    CAPABILITIES = 2  # CFG-1
    CONFIGURATION = 3  # CFG-2
    COMMAND = 4
    EXTENDED_CONFIGURATION = 5  # CFG-3


class Command(IntEnum):
    STOP = 1
    START = 2
    SEND_HEADER = 3
    SEND_CAPABILITIES = 4
    SEND_CONFIGURATION = 5
    SEND_EXTENDED_CONFIGURATION = 6

    @property
    def body(self) -> bytes:
        return self.to_bytes(2)


@dataclass(frozen=True)
class Frame:
    kind: Kind
    stream_id: int
    body: bytes
    second: int = 0  # since 1970, UTC
    fraction: int = 0  # of a second, in steps of the configuration's time base
    time_quality: int = 0
    version: int = 2  # 1 is the 2005 edition, 2 the 2011 one

    def encode(self) -> bytes:
        size = len(self.body) + _OVERHEAD
        if size > MAX_FRAME_BYTES:
            raise FrameError(f"a frame of {size:,} bytes is over the standard's {MAX_FRAME_BYTES:,}")
        fracsec = self.time_quality << 24 | self.fraction
        head = _HEAD.pack(_LEAD, self.kind << 4 | self.version, size, self.stream_id, self.second, fracsec)
        return head + self.body + _crc(head + self.body).to_bytes(2)


_TYPE_BYTES = bytes(kind << 4 | version for kind in Kind for version in (1, 2))
_START = re.compile(b"%c[%s]" % (_LEAD, re.escape(_TYPE_BYTES)))


class Splitter:
    """Finds whole frames in bytes that arrive cut, joined or damaged. It never holds more than 64 KiB."""

    def __init__(self) -> None:
        self.skipped_bytes = 0
        self._held = b""

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def feed(self, chunk: bytes) -> list[Frame]:
        data, frames = self._held + chunk, []
        position = used = 0
        unfinished = None
        while match := _START.search(data, position):
            start, position = match.span()
            size = int.from_bytes(data[start + 2 : start + 4])
            if start + max(size, _OVERHEAD) > len(data):
                # Look on all the same: a damaged size must not hold back the good frames behind it.
                unfinished = start if unfinished is None else unfinished
            elif size >= _OVERHEAD and _crc(data[start : start + size]) == 0:
                frames.append(_decode(data[start : start + size]))
                position, used, unfinished = start + size, used + size, None
        if unfinished is None:
            unfinished = max(position, len(data) - data.endswith(bytes([_LEAD])))
        self._held = data[unfinished:]
        self.skipped_bytes += unfinished - used
        return frames


def _crc(data: bytes) -> int:
    """CRC-CCITT. Over a frame with its own CHK at the end, it is 0."""
    return crc_hqx(data, 0xFFFF)


def _decode(data: bytes) -> Frame:
    _, type_byte, _, stream_id, second, fracsec = _HEAD.unpack_from(data)
    kind, version = divmod(type_byte, 16)
    time_quality, fraction = divmod(fracsec, 1 << 24)
    return Frame(Kind(kind), stream_id, data[_HEAD.size : -2], second, fraction, time_quality, version)
