"""A file's frames in per unit, kept on disk so that memory does not grow with its length."""

from datetime import datetime
from typing import IO, NamedTuple

import numpy as np

from stvs_learn.online.channels.bus_channels import BusChannels

BLOCK_VALUES = 1_000_000  # that a reader handles at a time


class Timeline(NamedTuple):
    """What a reader knows once it has filled the spool."""

    time: np.ndarray  # s, rising
    rows: np.ndarray | None  # of the spool, at those times; None if they are all, in order
    start: datetime | None  # the date of the first frame


class Spool:
    """A row holds each bus's voltage and then, if the source has phases, each one's lowest phase."""

    def __init__(self, file: IO[bytes], channels: BusChannels) -> None:
        self._file, self._channels, self._rows = file, channels, 0
        self.width = len(channels.buses) * (1 + channels.has_phases)
        self.highest = np.full(len(channels.buses), np.nan)

    def append(self, values: np.ndarray) -> None:
        """Add the magnitudes (time, column) of the channels' columns."""
        voltage, lowest = self._channels.per_unit(values)
        self.highest = np.fmax(self.highest, np.fmax.reduce(voltage, initial=np.nan))
        self._file.write((voltage if lowest is None else np.hstack([voltage, lowest])).tobytes())
        self._file.flush()
        self._rows += len(values)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        # Mapped anew each time, so that the pages that were read do not stay in memory.
        return np.array(np.memmap(self._file, np.float32, "r", shape=(self._rows, self.width))[rows])
