"""CSV and TSV recordings, including the exports of PowerFactory and PSS/E."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from stvs_learn.online.channels.limits import MAX_STEP_BACK
from stvs_learn.online.channels.names import describe
from stvs_learn.online.recordings.header import MAX_HEADER_LINES, find_header, seconds_per_unit
from stvs_learn.online.recordings.spool import BLOCK_VALUES, Spool, Timeline
from stvs_learn.online.recordings.timestamps import NumberClock, TextClock
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

_MAX_HEAD_CHARACTERS = 8_000_000
_MAX_BLOCK_ROWS = 50_000
_TOLERATED_SHARE = 0.05  # of rows with no time, or with another row's time
_TOLERATED_ROWS = 4  # however short the table: a footer, or a simulator's two rows at a switching instant
# What may be wrong with a cell -> the share of a column's cells that are taken as gaps, and the remedy.
_BAD_CELLS = {
    "is not a number": (0.5, "Write plain numbers, with no unit and no thousands separator."),
    "is negative": (0.25, "A table must hold magnitudes; give waveforms as COMTRADE."),  # as in -9999
}
_UNTIMED = "is not a time like the first row's"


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
        self._clock: NumberClock | TextClock | None = None
        self._with_date = False
        self._counts: Counter[tuple[int, str]] = Counter()  # of bad cells, by column and trouble
        self._first_bad: dict[tuple[int, str], str] = {}

    def read(self, channels: Sequence[int], spool: Spool) -> Timeline:
        """Put the values of `channels` in `spool`, a row for each line."""
        columns = [self._channel_columns[channel] for channel in channels]
        for cells in self._blocks():
            timed = self._add_times(cells)
            if not timed.all():
                filled = cells.notna().any(axis=1).to_numpy()
                self._tally(cells[self._header.time_columns[-1]].fillna(""), ~timed & filled, _UNTIMED)
            spool.append(
                np.array([self._magnitudes(cells[column], timed) for column in columns], np.float32).T
            )
        assert self._clock  # the header was found above a row of data
        seconds, start = self._clock.seconds()
        self._report_bad_cells(len(seconds))
        rows = self._rising_rows(seconds, spool)
        return Timeline(seconds if rows is None else seconds[rows], rows, start)

    def _open(self) -> TextIO:
        # Only names can hold other than ASCII, so a stray byte need not stop a recording.
        return self._path.open(encoding="utf-8-sig", errors="replace")

    def _blocks(self) -> Iterator[pd.DataFrame]:
        """The cells under the header, indexed by line number."""
        header = self._header
        with self._open() as file:
            for _ in range(header.lines):
                file.readline()
            line = header.lines + 1
            try:
                for cells in pd.read_csv(
                    file,
                    sep=header.separator,
                    decimal=header.decimal,
                    names=range(len(header.names)),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=min(1 + BLOCK_VALUES // len(header.names), _MAX_BLOCK_ROWS),
                ):
                    yield cells.set_axis(range(line, line := line + len(cells)))
            except pd.errors.ParserError as error:
                raise StvsError(
                    f"{self._path}: its rows are not all alike. Counting line {header.lines + 1} as line 1: "
                    f"{str(error).rpartition('error: ')[2].strip()}."
                ) from None

    def _add_times(self, cells: pd.DataFrame) -> np.ndarray:
        *dates, column = self._header.time_columns
        if self._clock is None and np.isfinite(_numbers(cells[column].iloc[:1])[0]):
            self._clock = NumberClock(seconds_per_unit(self._header.names[column]))
        if isinstance(self._clock, NumberClock):
            return self._clock.add(_numbers(cells[column]))
        texts = cells[column].astype(str).str.strip()
        if self._clock is None:
            self._with_date = bool(dates) and len(texts.iloc[0].partition(":")[0]) <= 2
        if self._with_date:
            texts = cells[dates[0]].astype(str).str.strip().str.removesuffix(".0") + " " + texts
        self._clock = self._clock or TextClock(texts.iloc[0], f"{self._path}, line {cells.index[0]}")
        return self._clock.add(texts)

    def _magnitudes(self, cells: pd.Series, timed: np.ndarray) -> np.ndarray:
        numbers = _numbers(cells)
        unread, negative = np.isnan(numbers) & timed, (numbers < -0.1) & timed
        if unread.any():
            self._tally(cells, unread & cells.notna().to_numpy(), "is not a number")
        self._tally(cells, negative, "is negative")
        return np.where(negative | ~timed | (numbers > np.finfo(np.float32).max), np.nan, numbers)

    def _tally(self, cells: pd.Series, bad: np.ndarray, trouble: str) -> None:
        if bad.any():
            key, line = (cells.name, trouble), cells.index[bad.argmax()]
            where = "" if trouble == _UNTIMED else f" in column {self._header.names[cells.name]!r}"
            self._counts[key] += int(bad.sum())
            self._first_bad.setdefault(
                key, f"{self._path}, line {line}: {str(cells[line])!r:.60}{where} {trouble}"
            )

    def _report_bad_cells(self, rows: int) -> None:
        for key, count in self._counts.items():
            problem = self._first_bad[key]
            if key[1] == _UNTIMED:
                if _too_many(count, rows):
                    raise StvsError(f"{problem}, nor are {count - 1:,} more. Write all times alike.")
                log.warning("%s. Rows left out: %d.", problem, count)
            else:
                tolerated, remedy = _BAD_CELLS[key[1]]
                if count > tolerated * rows:
                    raise StvsError(f"{problem}. {remedy}")
                log.warning("%s. Cells taken as gaps: %d.", problem, count)

    def _rising_rows(self, seconds: np.ndarray, spool: Spool) -> np.ndarray | None:
        """The rows that have a time, in its order. Of those that share a time, the last is kept."""
        if (np.diff(seconds) > 0).all() and np.isfinite(seconds[0]):
            return None
        order = np.argsort(seconds, kind="stable")[: np.isfinite(seconds).sum()]
        repeats, first_line = np.flatnonzero(np.diff(seconds[order]) == 0), self._header.lines + 1
        alike = np.concatenate(
            [
                np.isclose(spool.take(order[some]), spool.take(order[some + 1]), equal_nan=True).all(axis=1)
                for some in np.array_split(repeats, 1 + len(repeats) * spool.width // BLOCK_VALUES)
            ]
        )
        if _too_many((~alike).sum(), len(order)):
            first, second = (first_line + order[repeats[~alike][0] + step] for step in (0, 1))
            raise StvsError(
                f"{self._path}: lines {first} and {second}, and many more, have the same time but other "
                "values. Write timestamps to the millisecond, with one row a frame and one column a bus."
            )
        originals = np.sort(np.delete(order, repeats + 1))
        steps = np.diff(seconds[originals])
        if (back := steps < -MAX_STEP_BACK).any() and (steps > 0).any():
            raise StvsError(
                f"{self._path}, line {first_line + originals[back.argmax() + 1]}: the time goes back by "
                f"{-steps[back.argmax()]:.3g} s. Sort the rows by time, or give each run its own file."
            )
        if (lost := len(repeats) - alike.sum()) > _TOLERATED_ROWS:
            line = first_line + order[repeats[~alike][0]]
            log.warning("%s, line %d: the clock stands still. Rows left out: %d.", self._path, line, lost)
        return np.delete(order, repeats)


def _numbers(cells: pd.Series) -> np.ndarray:
    """The cells as floats, with NaN for any that is not a finite number."""
    if cells.dtype.kind in "fiu":
        numbers = cells.to_numpy(float)
    else:
        texts = cells.astype(str)
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, copy=True)
        if (unread := np.isnan(numbers)).any():
            numbers[unread] = pd.to_numeric(texts[unread].str.strip().str.replace(",", "."), errors="coerce")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _too_many(rows: int, total: int) -> bool:
    return rows > max(_TOLERATED_ROWS, _TOLERATED_SHARE * total)
