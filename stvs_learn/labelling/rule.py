"""The label rule, on plain arrays: is a run unstable, stable, or slow to recover its voltage (FIDVR)?"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import Settings


class Label(IntEnum):
    INVALID = -1
    UNSTABLE = 0
    STABLE = 1
    FIDVR = 2


CLASS_NAMES = ("unstable", "stable", "fidvr")  # in label order
ROUNDING = 1e-6  # keeps a value that is exactly on a threshold there, in float32
_CACHED_VALUES = 100_000  # so many voltages fit in a processor's cache


class LabelRule(Settings):
    """The rule's numbers. None switches a condition off."""

    low_voltage: float = Field(default=0.9, gt=0, le=1.5)  # pu; a bus is low below both this
    low_share: float | None = Field(default=0.95, gt=0, le=1)  # and this share of its pre-fault voltage
    final_span: float = Field(default=1.0, ge=0)  # s at the end of the run, in which no bus may be low
    settle_time: float | None = Field(default=None, ge=0)  # s after clearing; replaces the final span's start
    longest_low: float | None = Field(default=2.0, ge=0)  # s on end; a bus that is low for longer is delayed
    tvsi_limit: float = Field(default=4.0, ge=0)  # above it, a recovery is delayed
    tvsi_span: float | None = Field(default=5.0, gt=0)  # s after clearing that TVSI covers
    deviation_floor: float = Field(default=0.10, ge=0, lt=1)  # a smaller deviation counts as 0 in TVSI

    @classmethod
    def parse(cls, changes: Iterable[str], base: Self | None = None) -> Self:
        """The default rule, or `base`, with each `key=value` of `changes`."""
        values = {}
        for change in changes:
            key, _, value = (part.strip() for part in change.partition("="))
            if key not in cls.model_fields:
                raise StvsError(f"--rule {change}: expected KEY=VALUE. {suggest(key, cls.model_fields)}")
            values[key] = None if value.lower() == "none" else value
        return (base or cls()).replace(**values)

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        """A rule from a file. A condition that the file does not name was not part of its rule."""
        return cls(low_share=None, longest_low=None, tvsi_span=None).replace(**values)

    def low_level(self, prefault: np.ndarray) -> np.ndarray:
        """The voltage (pu) below which each bus is low, given its pre-fault voltage."""
        ceiling = np.full_like(prefault, self.low_voltage)
        return (ceiling if self.low_share is None else np.fmin(ceiling, self.low_share * prefault)) - ROUNDING

    def settles_at(self, end: float) -> float:
        """The time (s) from which no bus may be low, in a run that lasts until `end`."""
        return end - self.final_span if self.settle_time is None else self.settle_time


DEFAULT_RULE = LabelRule()


class Judgement(NamedTuple):
    """What the rule finds, for each run."""

    label: np.ndarray
    cause: np.ndarray  # of an instability: "none", "voltage" or "synchronism"
    tvsi: np.ndarray  # percent
    settled_voltage: np.ndarray  # pu: the lowest from the settle time on
    settled_margin: np.ndarray  # pu: the least by which a bus is then above its low level
    low_duration: np.ndarray  # s: the longest that a bus is low on end
    bus_recovery_time: np.ndarray  # (run, bus), s: from then on it is not low; NaN if never


def judge(
    times: np.ndarray,
    voltage: np.ndarray,
    prefault: np.ndarray,
    rule: LabelRule = DEFAULT_RULE,
    lost_synchronism: ArrayLike = False,
    deenergised: ArrayLike = False,
) -> Judgement:
    """Apply `rule` to `voltage` (run, time, bus), sampled at the rising `times` (s) from clearing on.

    `prefault` and `deenergised` are (run, bus). A de-energised bus is left out: its load is lost, and it has
    no voltage to recover. Through a gap (NaN), a bus stays low or not as it last was.
    """
    live = ~np.asarray(deenergised, bool) & (prefault > 0)
    lost = np.broadcast_to(np.asarray(lost_synchronism, bool), len(voltage))
    level = np.where(live, rule.low_level(prefault), -np.inf)
    span = None if rule.tvsi_span is None else np.searchsorted(times, rule.tvsi_span + ROUNDING)
    usual, size = np.where(live, prefault, np.nan), max(_CACHED_VALUES // voltage[0].size, 1)
    parts = (slice(first, first + size) for first in range(0, len(voltage), size))
    severity = np.concatenate(
        [tvsi(voltage[part, :span], usual[part], rule.deviation_floor) for part in parts]
    )
    settling = np.searchsorted(times, rule.settles_at(times[-1]) - ROUNDING)
    settled = np.where(live, np.fmin.reduce(voltage[:, settling:], axis=1, initial=np.nan), np.nan)
    margin = np.fmin.reduce(settled - level, axis=1)
    duration, recovery = _low_stretches(times, _hold_through_gaps(voltage, ~lost), level)
    ended = lost & np.isnan(voltage[:, -1]).all(axis=1)
    recovery[ended] = settled[ended] = margin[ended] = np.nan
    collapsed = (margin < 0) | ~live.any(axis=1)
    delayed = severity > rule.tvsi_limit
    if rule.longest_low is not None:
        delayed |= duration > rule.longest_low + ROUNDING
    return Judgement(
        np.select([lost | collapsed, delayed], [Label.UNSTABLE, Label.FIDVR], Label.STABLE).astype(np.int8),
        np.select([lost, collapsed], ["synchronism", "voltage"], "none"),
        severity,
        np.fmin.reduce(settled, axis=1),
        margin,
        duration,
        recovery,
    )


def tvsi(voltage: np.ndarray, prefault: np.ndarray, floor: float = 0.10) -> np.ndarray:
    """The transient voltage severity index, in percent.

        TVSI = 100 × mean of d over buses and samples,   d = |V − V₀| / V₀, or 0 where that is below `floor`

    `voltage` (..., time, bus) holds the samples from clearing on, and `prefault` (..., bus) is V₀, both
    in pu. NaN in either is left out. At 100 samples a second this is equations 1 and 2 of the paper.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        level = prefault[..., np.newaxis, :]
        deviation = voltage - level  # worked on in place from here, since a sweep has billions of samples
        deviation /= level
        deviation = np.abs(deviation, out=deviation).reshape(*voltage.shape[:-2], -1)
        gaps, counts = np.isnan(deviation), deviation >= floor - ROUNDING
        np.copyto(deviation, 0, where=gaps)
        samples = gaps.shape[-1] - np.bitwise_count(np.packbits(gaps, axis=-1)).sum(axis=-1)
        return 100 * np.vecdot(deviation, counts).astype(float) / samples


def _hold_through_gaps(voltage: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """`voltage`, where each NaN of the chosen `runs` is the last value before it."""
    gappy = runs & np.isnan(voltage.min(axis=(1, 2)))
    if not gappy.any():
        return voltage
    held, samples = voltage.copy(), np.arange(voltage.shape[1])[:, np.newaxis]
    last = np.maximum.accumulate(np.where(np.isnan(voltage[gappy]), 0, samples), axis=1)
    held[gappy] = np.take_along_axis(voltage[gappy], last, axis=1)
    return held


def _low_stretches(
    times: np.ndarray, voltage: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The longest (s) that a bus of each run is below its `level`, and the time from which each bus is not."""
    runs, samples, buses = voltage.shape
    low = np.zeros(
        (runs, samples + 2, buses), bool
    )  # no bus is low before the first sample or after the last
    np.less(voltage, level[:, np.newaxis], out=low[:, 1:-1])
    changes = low[:, 1:] != low[:, :-1]
    run, sample, bus = np.unravel_index(np.flatnonzero(changes), changes.shape)
    # In the order of the buses, the changes alternate: a stretch begins, and it ends.
    trace, sample = np.divmod(np.sort((run * buses + bus) * (samples + 1) + sample), samples + 1)
    trace, begins, ends = trace[::2], sample[::2], sample[1::2]
    longest, last_end = np.zeros(runs), np.zeros(runs * buses, np.intp)
    np.maximum.at(longest, trace // buses, times[ends.clip(max=samples - 1)] - times[begins])
    np.maximum.at(last_end, trace, ends)
    return longest, np.append(times, np.nan)[last_end].reshape(runs, buses)
