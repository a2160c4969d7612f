"""CSV and TSV recordings, including the exports of PowerFactory and PSS/E."""

import logging
import warnings
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from stvs_learn.online.channels import describe
from stvs_learn.online.history import MAX_STEP_BACK
from stvs_learn.online.recordings import timestamps
from stvs_learn.online.recordings.header import MAX_HEADER_LINES, find_header, seconds_per_unit
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

_MAX_HEAD_CHARACTERS = 8_000_000
_TOLERATED_SHARE = 0.05  # of rows with no time, or with another row's time
_TOLERATED_ROWS = 4  # however short the table: a footer, or a simulator's two rows at a switching instant


class CsvRecording:
    def __init__(self, path: Path, time_name: str | None = None) -> None:
        self._path = path
        with self._open() as file:
            head = file.read(_MAX_HEAD_CHARACTERS)
        if head.count("\0") > len(head) / 20 or head.startswith("PK\3\4"):
            raise StvsError(f"{path} is a workbook, UTF-16 or binary data. Save it as CSV in UTF-8.")
        lines = [f"{line}\n" for line in head.split("\n", MAX_HEADER_LINES)[:MAX_HEADER_LINES]]
        self._header = find_header(path, lines, time_name)
        self._channel_columns = [
            c for c in range(len(self._header.names)) if c not in self._header.time_columns
        ]
        self.channels = [describe(self._header.names[column]) for column in self._channel_columns]

    def read(self, channels: Sequence[int]) -> tuple[np.ndarray, np.ndarray, datetime | None]:
        """Rising times (s), the values (time, channel) of `channels`, and the date of the first frame."""
        columns = [self._channel_columns[channel] for channel in channels]
        cells = self._read_cells()
        seconds, start = self._times(cells)
        if (untimed := np.isnan(seconds)).any():
            self._report_untimed(cells[untimed].dropna(how="all"), len(cells))
            cells, seconds = cells[~untimed], seconds[~untimed]
        values = np.array([self._magnitudes(cells[column]) for column in columns], np.float32).T
        rows = self._rising_rows(seconds, values, cells.index)
        return seconds[rows], values[rows], start

    def _open(self) -> TextIO:
        # Only names can hold other than ASCII, so a stray byte need not stop a recording.
        return self._path.open(encoding="utf-8-sig", errors="replace")

    def _read_cells(self) -> pd.DataFrame:
        """The cells under the header, indexed by line number."""
        header = self._header
        with self._open() as file, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            for _ in range(header.lines):
                file.readline()
            try:
                cells = pd.read_csv(
                    file,
                    sep=header.separator,
                    decimal=header.decimal,
                    names=range(len(header.names)),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                )
            except pd.errors.ParserError as error:
                raise StvsError(
                    f"{self._path}: its rows are not all alike. Counting line {header.lines + 1} as line 1: "
                    f"{str(error).rpartition('error: ')[2].strip()}."
                ) from None
        return cells.set_axis(cells.index + header.lines + 1)

    def _times(self, cells: pd.DataFrame) -> tuple[np.ndarray, datetime | None]:
        *dates, column = self._header.time_columns
        if np.isfinite(_numbers(cells[column].iloc[:1])[0]):
            return timestamps.from_numbers(
                _numbers(cells[column]), seconds_per_unit(self._header.names[column])
            )
        texts = cells[column].astype(str).str.strip()
        if dates and len(texts.iloc[0].partition(":")[0]) <= 2:
            texts = cells[dates[0]].astype(str).str.strip() + " " + texts
        return timestamps.from_text(texts, f"{self._path}, line {cells.index[0]}")

    def _report_untimed(self, untimed: pd.DataFrame, total: int) -> None:
        if len(untimed):
            cell = untimed[self._header.time_columns[-1]].fillna("").iloc[0]
            problem = (
                f"{self._path}, line {untimed.index[0]}: {cell!r:.60} is not a time like the first row's"
            )
            if _too_many(len(untimed), total):
                raise StvsError(f"{problem}, nor are {len(untimed) - 1:,} more. Write all times alike.")
            log.warning("%s. Rows left out: %d.", problem, len(untimed))

    def _magnitudes(self, cells: pd.Series) -> np.ndarray:
        numbers = _numbers(cells)
        where = f"in column {self._header.names[cells.name]!r}"
        if (unread := np.isnan(numbers) & cells.notna().to_numpy()).any():
            line = cells.index[unread.argmax()]
            problem = f"{self._path}, line {line}: {cells[line]!r:.60} {where} is not a number"
            if unread.mean() > 0.5:
                raise StvsError(f"{problem}. Write plain numbers, with no unit and no thousands separator.")
            log.warning("%s. Cells taken as gaps: %d.", problem, unread.sum())
        if (negative := numbers < -0.1).any():
            problem = f"{self._path}, line {cells.index[negative.argmax()]}: the value {where} is negative"
            if negative.mean() > 0.25:
                raise StvsError(f"{problem}. A table must hold magnitudes; give waveforms as COMTRADE.")
            log.warning("%s. Cells taken as gaps: %d.", problem, negative.sum())  # as in -9999
        return np.where(negative | (numbers > np.finfo(np.float32).max), np.nan, numbers)

    def _rising_rows(self, seconds: np.ndarray, values: np.ndarray, lines: pd.Index) -> np.ndarray | slice:
        """The rows in order of time. Of those that share a time, the last is kept."""
        if (np.diff(seconds) > 0).all():
            return slice(None)
        order = np.argsort(seconds, kind="stable")
        repeats = np.flatnonzero(np.diff(seconds[order]) == 0)
        alike = np.isclose(values[order[repeats]], values[order[repeats + 1]], equal_nan=True).all(axis=1)
        if _too_many((~alike).sum(), len(seconds)):
            first, second = (lines[order[repeats[~alike][0] + step]] for step in (0, 1))
            raise StvsError(
                f"{self._path}: lines {first} and {second}, and many more, have the same time but other "
                "values. Write timestamps to the millisecond, with one row a frame and one column a bus."
            )
        originals = np.sort(np.delete(order, repeats + 1))
        steps = np.diff(seconds[originals])
        if (back := steps < -MAX_STEP_BACK).any() and (steps > 0).any():
            raise StvsError(
                f"{self._path}, line {lines[originals[back.argmax() + 1]]}: the time goes back by "
                f"{-steps[back.argmax()]:.3g} s. Sort the rows by time, or give each run its own file."
            )
        return np.delete(order, repeats)


def _numbers(cells: pd.Series) -> np.ndarray:
    """The cells as floats, with NaN for any that is not a finite number."""
    if cells.dtype.kind not in "fiu":
        cells = pd.to_numeric(cells.astype(str).str.strip().str.replace(",", "."), errors="coerce")
    numbers = cells.to_numpy(float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _too_many(rows: int, total: int) -> bool:
    return rows > max(_TOLERATED_ROWS, _TOLERATED_SHARE * total)
