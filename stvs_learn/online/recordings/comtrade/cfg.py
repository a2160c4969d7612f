"""The cfg file: a record's channels, sample rates, date and data format."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from stvs_sim.common.errors import StvsError

MAX_CHANNELS = 20_000
SAMPLE_TYPES = {"ASCII": None, "BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_STAMP = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)[, ]+(\d\d?):(\d\d?):(\d\d?(?:\.(\d*))?)")


@dataclass(frozen=True)
class Analog:
    name: str
    phase: str
    unit: str
    gain: float  # a sample times this, plus the offset, is the primary value
    offset: float


@dataclass(frozen=True)
class Cfg:
    station: str
    is_1991: bool
    analogs: tuple[Analog, ...]
    digitals: int
    frequency: float  # Hz
    # Samples a second, and up to which sample. A rate of 0 leaves it to the timestamps.
    rates: tuple[tuple[float, int], ...]
    start: datetime | None
    sample_type: str | None  # numpy's; None is ASCII
    tick: float  # s in a unit of the timestamps

    @property
    def samples(self) -> int:
        return self.rates[-1][1]


class _Lines:
    """The lines that are not blank, as fields. A mistake is reported with its line."""

    def __init__(self, path: Path, lines: Iterable[tuple[int, str]]) -> None:
        self._path, self._number, self._text, self._what = path, 0, "", ""
        self._lines = ((number, text) for number, line in lines if (text := line.strip(" \t\r\n\x1a")))

    def next(self, what: str, fewest: int = 1, default: str | None = None) -> list[str]:
        self._number, text = next(self._lines, (self._number + 1, default))
        if text is None:
            raise StvsError(f"{self._path} is damaged or is not COMTRADE: it ends before {what}.")
        self._text, self._what = text, what
        if len(fields := [field.strip() for field in text.split(",")]) < fewest:
            raise self.mistake(f"it has under {fewest} fields")
        return fields

    def number(self, field: str, blank: float | None = None) -> float:
        with suppress(ValueError):
            if math.isfinite(value := blank if blank is not None and not field else float(field)):
                return value
        raise self.mistake(f"{field!r:.30} is not a number")

    def count(self, field: str, most: float) -> int:
        if not 0 <= (value := self.number(field)) <= most:
            raise self.mistake(f"{value:g} is outside 0 to {most:,.0f}")
        return int(value)

    def mistake(self, cause: str) -> StvsError:
        return StvsError(
            f"{self._path}, line {self._number}: {self._text!r:.80} should be {self._what}, but {cause}. "
            "The file is damaged or is not COMTRADE."
        )


def parse_cfg(path: Path, numbered_lines: Iterable[tuple[int, str]]) -> Cfg:
    lines = _Lines(path, numbered_lines)
    # The last fields are the recorder and the edition. Any comma before them is in the station's name.
    first = lines.next("the station's name")
    edition = first.pop() if len(first) > 2 and re.fullmatch(r"(\d{4})?", first[-1]) else ""
    is_1991 = edition in ("", "1991")
    _, analogs, digitals, *_ = lines.next("the numbers of channels, as in 5,3A,2D", 3)
    counts = [lines.count(field.rstrip("AaDd"), MAX_CHANNELS) for field in (analogs, digitals)]
    channels = tuple(_analog(lines) for _ in range(counts[0]))
    for _ in range(counts[1]):
        lines.next("a status channel", 2)
    frequency = lines.number(lines.next("the line frequency")[0])
    rates = []
    segments = lines.count(lines.next("the number of sample rates")[0], 999)
    for _ in range(max(segments, 1)):
        rate, last, *_ = lines.next("a sample rate and the number of its last sample", 2)
        rates.append((max(lines.number(rate, 0.0), 0.0) * bool(segments), lines.count(last, 1e10)))
    stamp = _STAMP.match(",".join(lines.next("the date and time of the first sample")))
    lines.next("the date and time of the trigger")
    if (form := lines.next("the data's format")[0].upper()) not in SAMPLE_TYPES:
        raise lines.mistake(f"it is none of {', '.join(SAMPLE_TYPES)}")
    tick = 1e-9 if stamp and len(stamp[7] or "") > 6 else 1e-6
    tick *= 1 if is_1991 else lines.number(lines.next("the timestamps' multiplier", default="1")[0], 1.0)
    station, start = ", ".join(first[:-1] or first), _start(stamp, is_1991) if stamp else None
    return Cfg(
        station, is_1991, channels, counts[1], frequency, tuple(rates), start, SAMPLE_TYPES[form], tick
    )


def _analog(lines: _Lines) -> Analog:
    fields = lines.next("an analog channel", 7)
    while len(fields) > 13 and not fields[-1]:
        fields.pop()
    if (extra := len(fields) - 13) > 0:
        if not re.fullmatch(r"[a-zA-Z.]*", fields[4 + extra]):
            raise lines.mistake("it has over 13 fields. Write decimals with a point")
        fields[1 : 2 + extra] = [", ".join(fields[1 : 2 + extra])]  # commas in its name
    _, name, phase, _, unit, gain, offset, *rest = fields
    ratio = 1.0
    if len(rest) == 6 and rest[5].upper() == "S" and (secondary := lines.number(rest[4], 0.0)):
        ratio = lines.number(rest[3]) / secondary
    return Analog(name, phase, unit, ratio * lines.number(gain), ratio * lines.number(offset, 0.0))


def _start(stamp: re.Match[str], is_1991: bool) -> datetime | None:
    """1991 puts the month first, and later editions the day. Some recorders do the opposite."""
    first, second, year, hour, minute, seconds, _ = stamp.groups()
    for month, day in [(first, second), (second, first)][:: 1 if is_1991 else -1]:
        with suppress(ValueError):
            date = datetime.strptime(f"{month} {day} {year}", "%m %d %y" if len(year) == 2 else "%m %d %Y")
            return date + timedelta(hours=int(hour), minutes=int(minute), seconds=float(seconds))
    return None
