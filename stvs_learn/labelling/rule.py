"""The label rule: is a run unstable, stable, or stable with delayed voltage recovery (FIDVR)?"""

import logging
from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field

from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import Settings
from stvs_sim.dataset import Status, blocks, check_schema

log = logging.getLogger(__name__)


class Label(IntEnum):
    INVALID = -1
    UNSTABLE = 0
    STABLE = 1
    FIDVR = 2


CLASS_NAMES = ("unstable", "stable", "fidvr")  # in label order
_ROUNDING = 1e-6  # keeps a value that is exactly on a threshold there, in float32


class LabelRule(Settings):
    deviation_floor: float = Field(
        default=0.10, ge=0, lt=1
    )  # a smaller relative deviation counts as 0 in TVSI
    low_voltage: float = Field(default=0.9, gt=0, le=1.5)  # pu
    settle_time: float = Field(default=4.0, ge=0)  # s after clearing, from which no bus may be low
    tvsi_limit: float = Field(default=4.0, ge=0)  # above it, a recovery is delayed

    @classmethod
    def parse(cls, changes: Iterable[str]) -> "LabelRule":
        """The default rule with each `key=value` of `changes`."""
        values = {}
        for change in changes:
            key, _, value = (part.strip() for part in change.partition("="))
            if key not in cls.model_fields:
                raise StvsError(f"--rule {change}: expected KEY=VALUE. {suggest(key, cls.model_fields)}")
            values[key] = value
        return cls().replace(**values)


DEFAULT_RULE = LabelRule()

_ATTRS: dict[str, dict] = {
    "label": {
        "long_name": "stability class",
        "flag_values": np.array(list(Label), dtype=np.int8),
        "flag_meanings": " ".join(label.name.lower() for label in Label),
    },
    "tvsi": {"long_name": "transient voltage severity index", "units": "percent"},
    "settled_voltage": {"long_name": "lowest voltage from the settle time on", "units": "pu"},
    "recovery_time": {"long_name": "time from which no bus is low; NaN if never", "units": "s"},
    "bus_recovery_time": {"long_name": "time from which the bus is not low; NaN if never", "units": "s"},
}
LABEL_VARIABLES = tuple(_ATTRS)


def tvsi(voltage: np.ndarray, prefault: np.ndarray, floor: float = 0.10) -> np.ndarray:
    """The transient voltage severity index, in percent.

        TVSI = 100 × mean of d over buses and samples,   d = |V − V₀| / V₀, or 0 where that is below `floor`

    `voltage` (..., time, bus) holds the samples from clearing on, and `prefault` (..., bus) is V₀, both
    in pu. Samples after a run's end (NaN) are left out. At 100 samples a second this is equations 1 and 2
    of the paper.
    """
    level = prefault[..., np.newaxis, :]
    with np.errstate(invalid="ignore", divide="ignore"):
        deviation = (np.abs(voltage - level) / level).reshape(*voltage.shape[:-2], -1)
        counted = np.where(deviation >= floor - _ROUNDING, deviation, 0)
        return 100 * counted.sum(axis=-1).astype(float) / np.isfinite(deviation).sum(axis=-1, dtype=np.int32)


def recovery_times(times: np.ndarray, voltage: np.ndarray, low_voltage: float = 0.9) -> np.ndarray:
    """For each bus, the time (s) from which it stays at or above `low_voltage` (pu), or NaN if it never does.

    `voltage` (..., time, bus) holds the samples at `times`. A run that ends early has not recovered.
    """
    low = ~(voltage >= low_voltage - _ROUNDING)
    ordinal = np.arange(1, len(times) + 1, dtype=np.min_scalar_type(len(times)))
    after_last_low = (low * ordinal[:, np.newaxis]).max(axis=-2)
    return np.append(times, np.nan)[after_last_low]


def label_dataset(runs: xr.Dataset, rule: LabelRule = DEFAULT_RULE) -> xr.Dataset:
    """`runs` with `label`, `tvsi`, `recovery_time` and the other LABEL_VARIABLES. A file is read in blocks."""
    labels = xr.concat([block[list(LABEL_VARIABLES)] for block in labelled_blocks(runs, rule)], "scenario")
    return runs.assign(labels).assign_attrs(label_rule=rule.model_dump_json())


def labelled_blocks(runs: xr.Dataset, rule: LabelRule) -> Iterator[xr.Dataset]:
    """The voltages and labels of `runs`, a few scenarios at a time."""
    source = source_of(runs)
    check_schema(runs, source)
    if runs.sizes["scenario"] == 0:
        raise StvsError(f"{source} holds no runs.")
    if (end := float(runs.time[-1])) < rule.settle_time - _ROUNDING:
        raise StvsError(
            f"{source} ends {end:g} s after clearing, and the label rule looks at the voltages from "
            f"{rule.settle_time:g} s on. Raise sweep.duration, or add --rule settle_time=SECONDS."
        )
    low_before = 0
    for block in blocks(runs[["voltage", "prefault_voltage", "status", "lost_synchronism"]]):
        labelled = _label_block(block, rule)
        was_low = (block.prefault_voltage.values < rule.low_voltage).any(axis=1)
        low_before += (was_low & (labelled.label.values == Label.UNSTABLE)).sum()
        yield labelled
    if low_before:
        log.warning(
            f"warning: {low_before:,} of the unstable runs in {source} have a bus below "
            f"{rule.low_voltage:g} pu even before the fault. Check load.level, or add --rule low_voltage=PU."
        )


def _label_block(block: xr.Dataset, rule: LabelRule) -> xr.Dataset:
    after = block.sel(time=slice(-_ROUNDING, None))
    times, voltage = after.time.values, after.voltage.values
    severity = tvsi(voltage, block.prefault_voltage.values, rule.deviation_floor)
    bus_recovery = recovery_times(times, voltage, rule.low_voltage)
    settled = voltage[:, np.searchsorted(times, rule.settle_time - _ROUNDING) :].min(axis=(1, 2))
    lost = block.lost_synchronism.values.astype(bool)
    # Only a loss of synchronism may end a run early. Any other hole is damage, and is never a label.
    invalid = (block.status.values != Status.VALID) | (~lost & np.isnan(voltage).any(axis=(1, 2)))
    invalid |= ~np.isfinite(severity)
    unstable = lost | (settled < rule.low_voltage - _ROUNDING)
    label = np.select(
        [invalid, unstable, severity > rule.tvsi_limit],
        [Label.INVALID, Label.UNSTABLE, Label.FIDVR],
        Label.STABLE,
    )
    severity[invalid] = settled[invalid] = bus_recovery[invalid] = np.nan
    values = {
        "label": ("scenario", label.astype(np.int8)),
        "tvsi": ("scenario", severity),
        "settled_voltage": ("scenario", settled),
        "recovery_time": ("scenario", bus_recovery.max(axis=1)),
        "bus_recovery_time": (("scenario", "bus"), bus_recovery.astype(np.float32)),
    }
    return block.assign({name: (*value, _ATTRS[name]) for name, value in values.items()})


def class_mix(labels: np.ndarray) -> pd.DataFrame:
    """The `runs` of each class, and their `share` of the valid runs."""
    counts = np.bincount(labels[labels != Label.INVALID], minlength=len(CLASS_NAMES))
    return pd.DataFrame({"runs": counts, "share": counts / max(counts.sum(), 1)}, index=list(CLASS_NAMES))


def typical_runs(labelled: xr.Dataset) -> xr.Dataset:
    """For each class that is present, the run with its median TVSI."""
    picks = []
    for label in range(len(CLASS_NAMES)):
        members = np.flatnonzero(labelled.label.values == label)
        if members.size:
            picks.append(members[np.argsort(labelled.tvsi.values[members])[len(members) // 2]])
    typical = (
        labelled[["voltage", "label", "tvsi"]].isel(scenario=np.array(picks, int)).compute().drop_attrs()
    )
    return typical.transpose("scenario", "time", "bus").assign_attrs(label_rule=labelled.attrs["label_rule"])


def source_of(runs: xr.Dataset) -> str:
    """What a message calls `runs`."""
    return str(runs.encoding.get("source", "the dataset"))
