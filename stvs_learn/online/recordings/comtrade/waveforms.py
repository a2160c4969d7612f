"""Turning waveforms into magnitudes."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

MAGNITUDE_RATE = 240  # frames a second: twice the fastest PMU, so that any model can be served
_FEWEST_CYCLES = 5  # from which a frequency can be told
_SPECTRUM_SECONDS = 2.0


def amplitude(time: np.ndarray, wave: np.ndarray, at: np.ndarray, frequency: float) -> np.ndarray:
    """The peak value of `wave`'s fundamental, by a Fourier integral over the cycle centred on each of `at`.

    The samples need not be even. The result is NaN where the cycle has a gap or passes an end.
    """
    from scipy.interpolate import CubicSpline  # slow to import, and tables do without it

    missing = np.isnan(wave)
    turned = np.where(missing, 0, wave) * np.exp(-2j * np.pi * frequency * time)
    ends = at + np.array([[-0.5], [0.5]]) / frequency
    early, late = CubicSpline(time, turned, extrapolate=False).antiderivative()(ends)
    missing[1:] |= np.diff(time) > 0.5 / frequency  # samples that are left out altogether
    gaps_early, gaps_late = np.interp(ends, time, np.convolve(missing, np.ones(3))[1:-1].cumsum())
    return np.where(gaps_late > gaps_early, np.nan, 2 * frequency * np.abs(late - early))


def magnitudes(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], alternating: np.ndarray, frequency: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames' times and values (time, channel): the amplitude of each `alternating` channel, else its value."""
    time, values = np.empty(0), np.empty((0, len(alternating)))
    origin, done, margin = None, 0, 2 / frequency
    for block in itertools.chain(blocks, [None]):
        if block:
            time, values = np.concatenate([time, block[0]]), np.concatenate([values, block[1]])
        origin = time[0] if origin is None else origin
        # A frame near the end of a block waits for the next, which holds the rest of its cycle.
        count = math.ceil((time[-1] - (margin if block else 0) - origin) * MAGNITUDE_RATE)
        if count > done and len(time) > 1:
            frames, done = origin + np.arange(done, count) / MAGNITUDE_RATE, count
            columns = [
                amplitude(time, column, frames, frequency) if is_wave else np.interp(frames, time, column)
                for column, is_wave in zip(values.T, alternating, strict=True)
            ]
            yield frames, np.array(columns).T
            kept = max(int(time.searchsorted(frames[-1] - margin)) - 1, 0)
            time, values = time[kept:], values[kept:]


def strongest_frequency(time: np.ndarray, waves: np.ndarray, nominal: float) -> float | None:
    """The frequency (Hz) of `waves` (time, channel) at their start, unless they are too short to tell."""
    span, step = min(time[-1] - time[0], _SPECTRUM_SECONDS), max(np.median(np.diff(time)), 1e-5)
    if span * nominal < _FEWEST_CYCLES:
        return None
    even = np.arange(time[0], time[0] + span, step)
    wave = np.interp(even, time, np.nan_to_num(waves[:, np.nansum(waves**2, axis=0).argmax()]))
    spectrum = np.abs(np.fft.rfft((wave - wave.mean()) * np.hanning(len(wave)), 32 * len(wave)))
    # Noise alone, as on a line that is not yet energised, has no peak that stands out.
    return (
        float(spectrum.argmax() / (32 * len(wave) * step))
        if spectrum.max() > 10 * np.median(spectrum)
        else None
    )
