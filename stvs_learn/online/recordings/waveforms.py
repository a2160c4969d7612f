"""COMTRADE records, with their waveforms turned into magnitudes."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import comtrade
import numpy as np

from stvs_learn.online.channels import Channel, Unit, describe
from stvs_sim.common.errors import StvsError

MAGNITUDE_RATE = 240  # frames a second: twice the fastest PMU, so that any model can be served
_MIN_SAMPLES_A_CYCLE = 4
_UNITS: dict[str, Unit] = {"v": "V", "kv": "kV", "pu": "pu"}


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
        try:
            self._record = comtrade.load(
                str(path),
                str(data) if data else None,
                encoding="latin-1",  # never fails, and only names can hold other than ASCII
                use_numpy_arrays=True,
                use_double_precision=True,
                ignore_warnings=True,
            )
        except (
            comtrade.ComtradeError,
            ValueError,
            LookupError,
            TypeError,
            MemoryError,
            struct.error,
        ) as error:
            raise StvsError(
                f"{path} is damaged or is not COMTRADE ({error!r:.200}). Export it again."
            ) from None
        described = {index: _describe(c) for index, c in enumerate(self._record.cfg.analog_channels)}
        self._voltages = [index for index, channel in described.items() if channel.unit]
        self.channels = [described[index] for index in self._voltages]
        if not self.channels:
            raise StvsError(f"{path} has no voltage: none of its channels is in V, kV or pu.")

    def read(self, channels: Sequence[int]) -> tuple[np.ndarray, np.ndarray, datetime | None]:
        """Rising times (s), the primary magnitudes (time, channel) of `channels`, and the first date."""
        time = np.asarray(self._record.time)
        # The library leaves zeros where the data end early.
        if len(time) < 2 or time[-1] <= time[0] or (np.diff(time) <= 0).any():
            raise StvsError(
                f"{self._path} promises {len(time):,} samples at rising times, and its data lack them. "
                "Copy the record again."
            )
        values = np.array([self._primary(self._voltages[channel]) for channel in channels]).T
        start = self._record.start_timestamp
        alternating = (values < -0.05 * np.fmax.reduce(np.abs(values))).mean(axis=0) > 0.02
        if not alternating.any():
            return time, values, start
        frames, magnitudes = self._magnitudes(time, values, alternating)
        # A waveform in per unit peaks at 1. In volts, the magnitude is RMS.
        peaked = np.array([self.channels[channel].unit == "pu" for channel in channels])
        magnitudes[:, alternating & ~peaked] /= np.sqrt(2)
        return frames, magnitudes, start + timedelta(seconds=frames[0])

    def _primary(self, index: int) -> np.ndarray:
        channel = self._record.cfg.analog_channels[index]
        on_secondary = channel.pors.strip().upper() == "S" and channel.secondary
        return np.asarray(self._record.analog[index]) * (
            channel.primary / channel.secondary if on_secondary else 1
        )

    def _magnitudes(
        self, time: np.ndarray, values: np.ndarray, alternating: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        frequency = self._record.frequency
        if not frequency > 0 or np.median(np.diff(time)) * frequency > 1.01 / _MIN_SAMPLES_A_CYCLE:
            raise StvsError(
                f"{self._path}: magnitudes need a line frequency (it gives {frequency:g} Hz) and at least "
                f"{_MIN_SAMPLES_A_CYCLE} samples a cycle."
            )
        if not 2 / frequency < time[-1] - time[0] < 1e5:
            raise StvsError(
                f"{self._path} spans {time[-1] - time[0]:.3g} s: under two cycles, or over a day."
            )
        frames = np.arange(time[0], time[-1], 1 / MAGNITUDE_RATE)
        columns = [
            amplitude(time, column, frames, frequency) if is_wave else np.interp(frames, time, column)
            for column, is_wave in zip(values.T, alternating, strict=True)
        ]
        return frames, np.array(columns).T


def amplitude(time: np.ndarray, wave: np.ndarray, at: np.ndarray, frequency: float) -> np.ndarray:
    """The peak value of `wave`'s fundamental, by a Fourier integral over the cycle centred on each of `at`.

    The samples need not be even. The result is NaN where the cycle has a gap or passes an end.
    """
    from scipy.interpolate import CubicSpline  # slow to import, and tables do without it

    missing = np.isnan(wave)
    turned = np.where(missing, 0, wave) * np.exp(-2j * np.pi * frequency * time)
    ends = at + np.array([[-0.5], [0.5]]) / frequency
    early, late = CubicSpline(time, turned, extrapolate=False).antiderivative()(ends)
    gaps_early, gaps_late = np.interp(ends, time, np.convolve(missing, np.ones(3), "same").cumsum())
    return np.where(gaps_late > gaps_early, np.nan, 2 * frequency * np.abs(late - early))


def _describe(channel: "comtrade.AnalogChannel") -> Channel:
    unit = _UNITS.get(channel.uu.strip().lower().replace(".", ""))
    named = describe(channel.name.strip())
    phase = channel.ph.strip().lower()
    phase = named.phase or (phase if phase in ("a", "b", "c") else None)
    return replace(named, unit=unit, phase=phase, to_neutral=phase in ("a", "b", "c"))
