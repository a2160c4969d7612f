"""The observation window: what a model sees of an event, in training and online alike.

A window is an array (1 + frames, bus) in pu. Row 0 is the pre-fault level, and row 1 + k is the voltage
k / rate seconds after clearing. NaN marks a gap.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

PMU_FILTER_SPAN = 2 / 60  # s: the two-cycle triangle of a P-class PMU
_SAME_FRAME = 0.03  # an instant this share of a step from a frame is that frame: timestamps are rounded


def frame_count(rate: float, length: float) -> int:
    """How many frames, at `rate` a second, a window of `length` seconds holds."""
    return math.ceil(length * rate - 1e-6)


def cut_window(
    times: np.ndarray,
    voltage: np.ndarray,
    cleared_at: ArrayLike,
    prefault: np.ndarray,
    rate: float,
    frames: int,
) -> np.ndarray:
    """The window (..., 1 + frames, bus) that starts at `cleared_at`.

    `voltage` (..., time, bus) is sampled at the rising `times` (s), at any rate, and is interpolated
    linearly. `cleared_at` (s) is one instant or one for each event, and `prefault` is (..., bus).
    An instant outside `times`, or between a sample and a NaN, is a gap: give missing frames as NaN rows.
    """
    wanted = np.asarray(cleared_at)[..., np.newaxis] + np.arange(frames) / rate
    # The extra instant at each end lets a rounded timestamp reach the first and the last sample.
    padded = np.concatenate([[times[0] - 1 / rate], times, [times[-1] + 1 / rate]])
    position = np.interp(wanted, padded, np.arange(-1, len(times) + 1))
    position = np.where(np.abs(position - position.round()) < _SAME_FRAME, position.round(), position)
    position = np.broadcast_to(position, (*voltage.shape[:-2], frames))
    inside = position.clip(0, len(times) - 1)
    events = np.indices(inside.shape, sparse=True)[:-1]
    before, after = (voltage[(*events, edge(inside).astype(np.intp))] for edge in (np.floor, np.ceil))
    share = np.where(inside == position, inside % 1, np.nan).astype(np.float32)[..., np.newaxis]
    rows = prefault[..., np.newaxis, :], before + share * (after - before)
    return np.concatenate(rows, axis=-2, dtype=np.float32)


def pmu_filter(times: np.ndarray, voltage: np.ndarray, span: ArrayLike = PMU_FILTER_SPAN) -> np.ndarray:
    """`voltage` (..., time, bus) as a PMU reports it: averaged over a centred triangle `span` s wide.

    `span` is one number or one for each event. The cost grows with the square of the number of samples,
    and one NaN spreads over its bus, so give it only the stretch around the fault.
    """
    half = np.maximum(np.asarray(span, np.float32) / 2, 1e-6)[..., np.newaxis, np.newaxis]
    weights = np.maximum(1 - np.abs(times[:, np.newaxis] - times).astype(np.float32) / half, 0)
    return (weights / weights.sum(axis=-1, keepdims=True)) @ voltage
