"""A table's time column as seconds: plain numbers, epoch counts, ISO 8601, local dates or times of day."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from stvs_sim.common.errors import StvsError

_ISO = "ISO 8601, as in 2024-01-31T12:00:00.020"
_DAY = 86_400.0
_EPOCH = datetime(1970, 1, 1)
_EPOCH_SECONDS = (5e8, 5e9)  # the years 1985 to 2128: a count in this range is a date
_TICK = 1e-7  # s: .NET counts these from the year 1, and openHistorian exports them
_TICKS = (6.2e17, 6.6e17)
_YEAR_1_TO_1970 = 62_135_596_800  # s

_ISO_STAMP = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d(\.\d+)? ?(?P<zone>Z|[-+]\d\d(:?\d\d)?)?")
_STAMP = re.compile(
    r"^(?P<date>.{0,40}?)(?:^|[\sT:_,]{1,5})(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)[:.](?P<second>[0-6]\d)"
    r"(?:[.,:](?P<fraction>\d+))?\s?(?P<half>[AP]M)?\s?(?P<zone>[A-Z]{1,4})?\s?(?P<offset>[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class NumberClock:
    """Counts of `unit` seconds, or of the unit that makes them dates."""

    def __init__(self, unit: float | None) -> None:
        self._unit = unit
        self._counts: list[np.ndarray] = []

    def add(self, counts: np.ndarray) -> np.ndarray:
        """Take the next rows' times. Returns which rows have one."""
        self._counts.append(counts)
        return np.isfinite(counts)

    def seconds(self) -> tuple[np.ndarray, datetime | None]:
        """Each row's seconds from the earliest, NaN where it has no time, and the date of the earliest."""
        counts, unit = np.concatenate(self._counts), self._unit
        self._counts.clear()
        first, middle = np.nanmin(counts), np.nanmedian(counts)
        if unit is None and _TICKS[0] < middle < _TICKS[1]:
            return (counts - first) * _TICK, _utc(first * _TICK - _YEAR_1_TO_1970)
        for size in [unit] if unit else [1.0, 1e-3, 1e-6, 1e-9]:
            if _EPOCH_SECONDS[0] < middle * size < _EPOCH_SECONDS[1]:
                return (counts - first) * size, _utc(first * size)
        return (counts - first) * (unit or 1.0), None


class TextClock:
    """Times that are written like `first`. Each order of day and month that could be meant is kept."""

    def __init__(self, first: str, where: str) -> None:
        self._first, self._where = first, where
        self._iso, stamp = _ISO_STAMP.fullmatch(first), _STAMP.match(first)
        self._orders = ["ymd"] if self._iso else _date_orders(stamp["date"]) if stamp else []
        if not self._orders:
            raise StvsError(f"{where}: {first!r:.60} is not a time. Use seconds, or {_ISO}.")
        zoned = stamp and (stamp["offset"] or (stamp["zone"] or "").upper() in ("Z", "UTC", "GMT"))
        self._zoned = bool(zoned or (self._iso and self._iso["zone"]))
        self._origin: float | None = None  # whole seconds since 1970, taken off to keep the fractions exact
        self._readings: dict[str, list[np.ndarray]] = {order: [] for order in self._orders}

    def add(self, texts: pd.Series) -> np.ndarray:
        """Take the next rows' times. Returns which rows have one."""
        if self._iso:
            stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
            whole = stamps.dt.floor("s")
            self._keep("ymd", (whole - _EPOCH).dt.total_seconds(), (stamps - whole) / pd.Timedelta(seconds=1))
        else:
            parts = texts.str.extract(_STAMP)
            whole, fraction = _time_of_day(parts)
            for order in self._orders:
                midnights = {date: _midnight(date, order) for date in parts["date"].dropna().unique()}
                self._keep(order, parts["date"].map(midnights).astype(float) + whole, fraction)
        return np.isfinite(np.fmax.reduce([blocks[-1] for blocks in self._readings.values()]))

    def seconds(self) -> tuple[np.ndarray, datetime | None]:
        """Each row's seconds from the earliest, NaN where it has no time, and that one's date if certain."""
        readings = [np.concatenate(self._readings.pop(order)) for order in self._orders]
        if not (most := max(np.isfinite(reading).sum() for reading in readings)):
            raise StvsError(f"{self._where}: {self._first!r:.60} is not a time. Use seconds, or {_ISO}.")
        seconds, *others = (reading for reading in readings if np.isfinite(reading).sum() == most)
        if self._orders == [""]:
            known = np.isfinite(seconds)
            seconds[known] = np.unwrap(seconds[known], period=_DAY)  # across midnight
            return seconds, None
        first = np.nanmin(seconds)
        if not all(np.allclose(seconds - first, other - np.nanmin(other), 0, 1e-6, True) for other in others):
            raise StvsError(
                f"{self._where}: dates such as {self._first!r} could have the day or the month first, and "
                f"the file spans several. Write them as {_ISO}."
            )
        start = _EPOCH + timedelta(seconds=self._origin or 0) + timedelta(seconds=first)
        certain = all(np.nanmin(other) == first for other in others)
        return seconds - first, start.replace(tzinfo=UTC if self._zoned else None) if certain else None

    def _keep(self, order: str, whole: pd.Series, fraction: pd.Series) -> None:
        if self._origin is None and whole.notna().any():
            self._origin = float(whole.min())
        self._readings[order].append((whole - (self._origin or 0) + fraction).to_numpy(float))


def _utc(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds > 0 else None


def _time_of_day(parts: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Whole seconds from midnight, in UTC if an offset is given, and the fraction of a second."""
    hour, minute, second = (parts[name].astype(float) for name in ("hour", "minute", "second"))
    hour = hour.mask(parts["half"].notna(), hour % 12 + 12 * parts["half"].isin(["PM", "pm", "Pm"]))
    offsets = {text: _offset(text) for text in parts["offset"].dropna().unique()}
    whole = 3600 * hour + 60 * minute + second - parts["offset"].map(offsets).astype(float).fillna(0)
    return whole, ("0." + parts["fraction"].astype("string").fillna("0")).astype(float)


def _offset(text: str) -> int:
    return int(f"{text[0]}1") * (3600 * int(text[1:3]) + 60 * int(text[3:].lstrip(":") or 0))


def _words(date: str) -> list[str]:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", date.lower()))
    words = [word[:3] if word.isalpha() else word for word in words]
    if len(words) == 1 and len(words[0]) == len("20240131"):
        return [words[0][:4], words[0][4:6], words[0][6:]]
    return [word for word in words if word not in _WEEKDAYS]


def _date_orders(date: str) -> list[str]:
    """The orders of year, month and day in which `date` makes sense. A time of day has only the empty one."""
    if not (words := _words(date)):
        return [""]
    orders = ["ymd"] if len(words[0]) == len("2024") else ["dmy", "mdy"]
    return [order for order in orders if np.isfinite(_midnight(date, order))]


def _midnight(date: str, order: str) -> float:
    """The seconds from 1970 to `date`, or NaN if it is none in that `order`."""
    with suppress(ValueError, OverflowError):
        parts = dict(zip(order, _words(date), strict=True))
        if not parts:
            return 0.0
        month = 1 + _MONTHS.index(parts["m"]) if parts["m"].isalpha() else int(parts["m"])
        year = datetime.strptime(parts["y"], "%y" if len(parts["y"]) == 2 else "%Y").year
        return (datetime(year, month, int(parts["d"])) - _EPOCH).total_seconds()
    return np.nan
