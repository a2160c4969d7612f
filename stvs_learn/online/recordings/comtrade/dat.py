"""The dat file: a record's samples, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from stvs_learn.online.recordings.comtrade.cfg import Cfg
from stvs_learn.online.recordings.spool import BLOCK_VALUES
from stvs_sim.common.errors import StvsError

# Recorders mix up the editions' markers for a missing value, so each counts in all of them.
_ASCII_MISSING = (99_999, 999_999)
_NO_TIMESTAMP = 0xFFFFFFFF
_FLOAT_MISSING = 3e38
# The samples' numbers, timestamps and counts (sample, channel).
Block = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Dat:
    path: Path
    cfg: Cfg
    offset: int = 0  # bytes, and...
    lines_above: int = 0  # ...lines, before the data in a cff file

    def blocks(self, channels: Sequence[int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rising times (s), and the primary values (time, channel) of the analog `channels`. NaN is a gap."""
        cfg, count, latest = self.cfg, 0, -np.inf
        gains, offsets = np.array([(cfg.analogs[c].gain, cfg.analogs[c].offset) for c in channels]).T
        first = None
        for numbers, stamps, counts in self._binary(channels) if cfg.sample_type else self._ascii(channels):
            first = numbers[0] if first is None else first  # some recorders count from 0
            time = self._times(numbers - first, stamps)
            if not (rising := np.diff(time, prepend=latest) > 0).all():
                raise StvsError(
                    f"{self.path}: sample {count + rising.argmin() + 1:,} has no time, or none after the one "
                    "before it. Check that the cfg belongs to these data, or copy the record again."
                )
            count, latest = count + len(time), time[-1]
            yield time, counts * gains + offsets
        if count != cfg.samples:
            raise StvsError(
                f"{self.path}: the cfg promises {cfg.samples:,} samples, and the data hold {count:,}. "
                "Copy the record again or, if the data are whole, correct the number in the cfg."
            )

    def _times(self, places: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        rates, lasts = np.array(self.cfg.rates).T
        if not rates.all():
            return stamps * self.cfg.tick
        # Each sample comes one period of its own rate after the one before.
        ends = np.append(lasts[:-1] - 1, max(lasts[-1], places.max()))
        return np.interp(
            places, np.append(0, ends), np.append(0, np.cumsum(np.diff(ends, prepend=0) / rates))
        )

    def _ascii(self, channels: Sequence[int]) -> Iterator[Block]:
        width = 2 + len(self.cfg.analogs) + self.cfg.digitals
        columns = [0, 1, *(2 + channel for channel in channels)]
        with self.path.open("rb") as file:
            file.seek(self.offset)
            try:
                # The spare column takes a trailing comma, and shows a line that is too long.
                for cells in pd.read_csv(
                    file,
                    names=range(width + 1),
                    index_col=False,
                    encoding="latin-1",
                    comment="\x1a",  # the end-of-file mark that the standard asks for
                    skipinitialspace=True,
                    low_memory=False,
                    chunksize=1 + BLOCK_VALUES // width,
                ):
                    if len(cells := cells.dropna(how="all")):
                        numbers = self._numbers(cells, columns, width)
                        counts = np.where(np.isin(numbers[:, 2:], _ASCII_MISSING), np.nan, numbers[:, 2:])
                        yield numbers[:, 0], numbers[:, 1], counts
            except pd.errors.EmptyDataError:
                return
            except pd.errors.ParserError as error:
                cause = str(error).rpartition("error: ")[2].strip()
                raise StvsError(
                    f"{self.path}: its lines do not have the cfg's {width} fields. {cause}."
                ) from None

    def _numbers(self, cells: pd.DataFrame, columns: list[int], width: int) -> np.ndarray:
        numbers = cells[columns].apply(pd.to_numeric, errors="coerce").to_numpy(float)
        unread = np.isnan(numbers) & cells[columns].notna().to_numpy()
        if (long := cells[width].notna().to_numpy()).any():
            row, cause = long.argmax(), f"it has more than the cfg's {width} fields"
        elif cells[width - 1].isna().all() and self.cfg.digitals:
            row, cause = 0, f"it has fewer than the cfg's {width} fields"
        elif unread.any():
            row, column = np.argwhere(unread)[0]
            cause = f"{cells[columns].iloc[row, column]!r:.30} is not a number. Fields are numbers between commas."
        else:
            return numbers
        raise StvsError(f"{self.path}, line {self._line_of(cells.index[row])}: {cause.removesuffix('.')}.")

    def _line_of(self, row: int) -> int:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            filled = (number for number, line in enumerate(file, self.lines_above + 1) if line.strip())
            return next((number for index, number in enumerate(filled) if index == row), 1)

    def _binary(self, channels: Sequence[int]) -> Iterator[Block]:
        cfg = self.cfg
        words = (cfg.digitals + 15) // 16
        row = np.dtype(
            [
                ("number", "<u4"),
                ("stamp", "<u4"),
                ("analog", cfg.sample_type, (len(cfg.analogs),)),
                ("", "<u2", (words,)),
            ]
        )
        with self.path.open("rb") as file:
            file.seek(self.offset)
            while len(rows := np.fromfile(file, row, 1 + 2 * BLOCK_VALUES // row.itemsize)):
                raw = rows["analog"][:, channels]
                with np.errstate(invalid="ignore"):  # any bit pattern may come, signalling NaNs included
                    counts = raw.astype(float)
                missing = (
                    ~(np.abs(counts) < _FLOAT_MISSING)
                    if raw.dtype.kind == "f"
                    else raw == np.iinfo(raw.dtype).min
                )
                if cfg.is_1991:
                    # Its marker, FFFF, is also the -1 that a wave passes on its way through zero.
                    around = np.pad(counts, [(1, 1), (0, 0)], "edge")
                    missing |= (raw == -1) & ((around[:-2] + 1) * (around[2:] + 1) >= 0)
                stamps = np.where(rows["stamp"] == _NO_TIMESTAMP, np.nan, rows["stamp"])
                yield rows["number"].astype(float), stamps, np.where(missing, np.nan, counts)
