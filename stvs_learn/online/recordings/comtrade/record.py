"""A record's files, its voltage channels, and their magnitudes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from stvs_learn.online.channels.names import PHASE_CODES, TO_NEUTRAL, Channel, Unit, describe
from stvs_learn.online.recordings.comtrade.cfg import Analog, parse_cfg
from stvs_learn.online.recordings.comtrade.dat import Dat
from stvs_learn.online.recordings.comtrade.waveforms import magnitudes, strongest_frequency
from stvs_learn.online.recordings.spool import Spool, Timeline
from stvs_sim.common.errors import StvsError

MAX_CFG_BYTES = 4_000_000
_MAX_SECONDS = 1e5  # of waveforms
_MIN_SAMPLES_A_CYCLE = 4
_FREQUENCY_TOLERANCE = 0.06  # a grid may be off by this share, which costs the magnitudes 0.6%
_UNITS: dict[str, Unit] = {"v": "V", "volt": "V", "volts": "V", "kv": "kV", "pu": "pu"}
_SECTION = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?--- *file type: *([a-z]+).*---[ \t]*\r?\n")
_NO_PHASE = ("n", "ng", "ne", "0", "-")  # the neutral, and the zero and negative sequences


class Comtrade:
    """The voltage channels of a record. Each holds a waveform or, already, a magnitude."""

    @staticmethod
    def files(path: Path) -> list[Path]:
        """The files of the record that `path` belongs to; none if it is not COMTRADE."""
        if path.suffix.lower() not in (".cfg", ".dat"):
            return [path] if path.suffix.lower() == ".cff" else []
        beside = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem}
        if ".cfg" in beside and ".dat" not in beside:
            raise StvsError(f"{path}: its data file {path.stem}.dat is not beside it.")
        return [beside[".cfg"], beside[".dat"]] if ".cfg" in beside else []

    def __init__(self, path: Path, data: Path | None = None) -> None:
        self._path = path
        with path.open("rb") as file:
            head = file.read(MAX_CFG_BYTES)
        starts = {found[1].upper(): found.end() for found in reversed(list(_SECTION.finditer(head)))}
        if data:
            self._dat = Dat(data, parse_cfg(path, _numbered_lines(head, 0)))
        elif b"CFG" in starts and b"DAT" in starts:
            head = head[: starts[b"DAT"]]
            self._dat = Dat(
                path, parse_cfg(path, _numbered_lines(head, starts[b"CFG"])), len(head), head.count(b"\n")
            )
        else:
            raise StvsError(
                f"{path} is damaged or is not COMTRADE: it lacks a '--- file type: CFG ---' or DAT line."
            )
        self._cfg = self._dat.cfg
        described = {
            index: _describe(analog, self._cfg.station) for index, analog in enumerate(self._cfg.analogs)
        }
        self._voltages = [index for index, channel in described.items() if channel.unit]
        self.channels = [described[index] for index in self._voltages]
        if not self.channels:
            raise StvsError(f"{path} has no voltage: none of its channels is in V, kV or pu.")

    def read(self, channels: Sequence[int], spool: Spool) -> Timeline:
        """Put the primary magnitudes of `channels` in `spool`."""
        analogs = [self._voltages[channel] for channel in channels]
        alternating, blocks = self._survey(analogs), self._dat.blocks(analogs)
        if alternating.any():
            blocks = magnitudes(blocks, alternating, self._cfg.frequency)
        # A waveform in per unit peaks at 1. In volts, the magnitude is RMS.
        in_volts = np.array([self.channels[channel].unit != "pu" for channel in channels])
        times = [np.empty(0)]
        for time, values in blocks:
            times.append(time)
            spool.append(values / np.where(alternating & in_volts, np.sqrt(2), 1))
        time, start = np.concatenate(times), self._cfg.start
        return Timeline(time, None, start + timedelta(seconds=time[0]) if start and len(time) else start)

    def _survey(self, analogs: Sequence[int]) -> np.ndarray:
        """Check the data whole. Returns which of the channels alternate."""
        peak, negative, first, end = np.zeros(len(analogs)), np.zeros(len(analogs)), None, 0.0
        for time, values in self._dat.blocks(analogs):
            peak = np.fmax(peak, np.fmax.reduce(np.abs(values)))
            negative += (values < -0.05 * peak).sum(axis=0)
            first, end = first or (time, values), time[-1]
        if first and not (abs(first[0][0]) < _MAX_SECONDS and end < 100 * _MAX_SECONDS):
            raise StvsError(
                f"{self._path}: its samples run from {first[0][0]:.3g} to {end:.3g} s. Check its rates."
            )
        alternating = negative > 0.02 * self._cfg.samples
        if first and alternating.any():
            self._check_waveforms(first[0], first[1][:, alternating], end - first[0][0])
        return alternating

    def _check_waveforms(self, time: np.ndarray, waves: np.ndarray, span: float) -> None:
        frequency = self._cfg.frequency
        if frequency > 0 and not 2 / frequency < span < _MAX_SECONDS:
            raise StvsError(f"{self._path} spans {span:.3g} s: under two cycles, or over a day.")
        if not frequency > 0 or np.median(np.diff(time)) * frequency > 1.01 / _MIN_SAMPLES_A_CYCLE:
            raise StvsError(
                f"{self._path}: magnitudes need a line frequency (it gives {frequency:g} Hz) and at least "
                f"{_MIN_SAMPLES_A_CYCLE} samples a cycle."
            )
        found = strongest_frequency(time, waves, frequency)
        if found is not None and abs(found / frequency - 1) > _FREQUENCY_TOLERANCE:
            raise StvsError(
                f"{self._path} gives a line frequency of {frequency:g} Hz, and its waveforms have {found:.0f} Hz. "
                "Correct the line frequency or the sample rate in it."
            )


def _numbered_lines(head: bytes, start: int) -> Iterator[tuple[int, str]]:
    # The 2013 edition asks for UTF-8. The earlier ones ask for ASCII, and recorders write Windows' code page.
    try:
        text = head[start:].decode("utf-8-sig")
    except UnicodeDecodeError:
        text = head[start:].decode("cp1252", "replace")
    lines = re.split(r"\r\n?|\n", text.partition("\n---")[0])
    return enumerate(lines, 1 + head[:start].count(b"\n"))


def _describe(analog: Analog, station: str) -> Channel:
    unit = _UNITS.get(analog.unit.lower().replace(".", ""))
    named, code = describe(analog.name, is_voltage=True), analog.phase.lower()
    phase = named.phase or PHASE_CODES.get(re.sub(r"[- _]", "", code))
    bus = None if code in _NO_PHASE and not phase else named.bus
    return replace(named, bus=bus, unit=unit, phase=phase, to_neutral=phase in TO_NEUTRAL, station=station)
