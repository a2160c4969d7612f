"""A table's time column as seconds: plain numbers, epoch counts, ISO 8601, local dates or times of day."""

import re
import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from stvs_sim.common.errors import StvsError

_ISO = "ISO 8601, as in 2024-01-31T12:00:00.020"
_DAY = 86_400.0
_EPOCH_SECONDS = (5e8, 5e9)  # the years 1985 to 2128: a count in this range is a date
_TICK = 1e-7  # s: .NET counts these from the year 1, and openHistorian exports them
_TICKS = (6.2e17, 6.6e17)
_YEAR_1_TO_1970 = 62_135_596_800  # s


def from_numbers(counts: np.ndarray, unit: float | None) -> tuple[np.ndarray, datetime | None]:
    """Seconds from the earliest count, and its date if the counts are from an epoch. `unit` is in seconds."""
    first, middle = np.nanmin(counts), np.nanmedian(counts)
    if unit is None and _TICKS[0] < middle < _TICKS[1]:
        return (counts - first) * _TICK, _date(first * _TICK - _YEAR_1_TO_1970)
    for size in [unit] if unit else [1.0, 1e-3, 1e-6, 1e-9]:
        if _EPOCH_SECONDS[0] < middle * size < _EPOCH_SECONDS[1]:
            return (counts - first) * size, _date(first * size)
    return (counts - first) * (unit or 1.0), None


def _date(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds > 0 else None


def from_text(texts: pd.Series, where: str) -> tuple[np.ndarray, datetime | None]:
    """Seconds from the earliest of `texts`, NaN where one is no time, and its date if that is certain."""
    if "," in texts.iloc[0]:
        texts = texts.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    first = texts.iloc[0]
    if re.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?", first):
        seconds = pd.to_timedelta(texts, errors="coerce").dt.total_seconds().to_numpy(copy=True)
        known = np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=_DAY)  # across midnight
        return seconds, None
    readings = [_parse(texts, form) for form in _formats(texts)]
    most = max((stamps.count() for stamps in readings), default=0)
    if not most:
        raise StvsError(f"{where}: {first!r} is not a time. Use seconds, or {_ISO}.")
    readings = [stamps for stamps in readings if stamps.count() == most]
    seconds, *others = ((stamps - stamps.min()).dt.total_seconds().to_numpy() for stamps in readings)
    if any(not np.array_equal(seconds, other, equal_nan=True) for other in others):
        raise StvsError(
            f"{where}: dates such as {first!r} could have the day or the month first, and the file spans "
            f"several. Write them as {_ISO}."
        )
    starts = {stamps.min() for stamps in readings}
    start = starts.pop().to_pydatetime(warn=False)
    zoned = re.search(r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d:?\d*)$", first)
    return seconds, None if starts else start if zoned else start.replace(tzinfo=None)


def _formats(texts: pd.Series) -> set[str]:
    if re.match(r"\d{4}[-/]?\d\d[-/]?\d\d", texts.iloc[0]):
        return {"ISO8601"}
    date, clock = re.split(r" (?=\d+:)|$", texts.iloc[0], maxsplit=1)
    with warnings.catch_warnings(action="ignore"):  # pandas remarks when only one order fits
        orders = {guess_datetime_format(date, dayfirst=order) for order in (False, True)} - {None}
    clock_form = "%I:%M:%S.%f %p" if clock.upper().endswith("M") else "%H:%M:%S.%f"
    return {f"{order} {clock_form}" for order in orders}


def _parse(texts: pd.Series, form: str) -> pd.Series:
    if form != "ISO8601":  # some tools leave the fraction off a whole second
        texts = texts.str.replace(r"(:\d\d:\d\d)(?![.\d])", r"\1.0", regex=True)
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)
