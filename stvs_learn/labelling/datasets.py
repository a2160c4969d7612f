"""The label rule, applied to a dataset."""

import json
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.labelling.rule import CLASS_NAMES, DEFAULT_RULE, ROUNDING, Label, LabelRule, judge
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import THERMAL_DURATION, Status, blocks, check_schema

log = logging.getLogger(__name__)

ENOUGH_OF_NEEDED = 2 / 3  # a sweep shorter than this share of its needed duration is too short to judge

_ATTRS: dict[str, dict] = {
    "label": {
        "long_name": "stability class",
        "flag_values": np.array(list(Label), dtype=np.int8),
        "flag_meanings": " ".join(label.name.lower() for label in Label),
    },
    "cause": {"long_name": "why the run is unstable: none, voltage or synchronism"},
    "undecided": {"long_name": "still low at the end of a run that is too short to judge"},
    "tvsi": {"long_name": "transient voltage severity index", "units": "percent"},
    "settled_voltage": {"long_name": "lowest voltage from the settle time on", "units": "pu"},
    "settled_margin": {
        "long_name": "least height above the low level from the settle time on",
        "units": "pu",
    },
    "low_duration": {"long_name": "longest time for which a bus is low on end", "units": "s"},
    "recovery_time": {"long_name": "time from which no bus is low; NaN if never", "units": "s"},
    "bus_recovery_time": {"long_name": "time from which the bus is not low; NaN if never", "units": "s"},
}
LABEL_VARIABLES = tuple(_ATTRS)
_JUDGED_FROM = ("voltage", "prefault_voltage", "status", "lost_synchronism", "deenergised")


def label_dataset(runs: xr.Dataset, rule: LabelRule = DEFAULT_RULE) -> xr.Dataset:
    """`runs` with `label`, `cause`, `tvsi` and the other LABEL_VARIABLES. A file is read in blocks."""
    labels = xr.concat([block[list(LABEL_VARIABLES)] for block in labelled_blocks(runs, rule)], "scenario")
    if undecided := int(labels.undecided.sum()):
        log.warning(f"warning: {too_short(runs, undecided)}")
    return runs.assign(labels).assign_attrs(label_rule=rule.model_dump_json())


def labelled_blocks(runs: xr.Dataset, rule: LabelRule, also: Sequence[str] = ()) -> Iterator[xr.Dataset]:
    """The voltages and labels of `runs`, and the variables that `also` names, a few scenarios at a time."""
    source = source_of(runs)
    check_schema(runs, source)
    if runs.sizes["scenario"] == 0:
        raise StvsError(f"{source} holds no runs.")
    end = float(runs.time[-1])
    if rule.settle_time is None:
        if end <= (least := (rule.longest_low or 0) + rule.final_span) + ROUNDING:
            raise StvsError(
                f"{source} ends {end:g} s after clearing, too short to judge: the label rule needs more than "
                f"{least:g} s. Raise sweep.duration, or add --rule settle_time=SECONDS."
            )
    elif end < rule.settle_time - ROUNDING:
        raise StvsError(
            f"{source} ends {end:g} s after clearing, and the label rule looks at the voltages from "
            f"{rule.settle_time:g} s on. Raise sweep.duration, or lower --rule settle_time=SECONDS."
        )
    cut_short = rule.settle_time is None and end < ENOUGH_OF_NEEDED * needed_duration(runs) - ROUNDING
    low_before = 0
    read = blocks(runs[[name for name in (*_JUDGED_FROM, *also) if name in runs]])
    with ThreadPoolExecutor(1) as thread:  # it judges a block while this one reads the next
        for labelled in thread.map(partial(_label_block, rule=rule, cut_short=cut_short), read, buffersize=1):
            prefault = labelled.prefault_voltage.values
            was_low = ((prefault > 0) & (prefault < rule.low_level(prefault))).any(axis=1)
            low_before += (was_low & (labelled.label.values == Label.UNSTABLE)).sum()
            yield labelled
    if low_before:
        log.warning(
            f"warning: {low_before:,} of the unstable runs in {source} have a bus below "
            f"{rule.low_voltage:g} pu even before the fault. Check load.level, or add --rule low_share=0.95."
        )


def needed_duration(runs: xr.Dataset) -> float:
    """How long (s) a run must last for its loads to trip thermally. It is 0 where none does."""
    try:
        if "needed_duration" in runs.attrs:
            return float(runs.attrs["needed_duration"])
        stalling = json.loads(runs.attrs.get("case", "{}")).get("load", {}).get("air_conditioner")
        return THERMAL_DURATION if stalling and np.any(stalling.get("share", 1)) else 0.0
    except (ValueError, TypeError, AttributeError) as error:
        raise StvsError(
            f"{source_of(runs)} has a damaged attribute, `case` or `needed_duration` ({error}). "
            "Copy it again, or repeat the sweep."
        ) from error


def too_short(runs: xr.Dataset, undecided: int) -> str:
    """Why `undecided` of `runs` have no label, and what to do."""
    end, needed = float(runs.time[-1]), needed_duration(runs)
    return (
        f"{source_of(runs)} is too short to judge. Its loads take up to {needed:g} s to trip thermally, and it "
        f"ends after {end:g} s. {undecided:,} runs are still low then, and have no label: each may yet recover "
        f"or collapse. Sweep with sweep.duration={needed:g}, or add --rule settle_time={max(end - 1, 0):g} to "
        "call them unstable."
    )


def _label_block(block: xr.Dataset, rule: LabelRule, cut_short: bool) -> xr.Dataset:
    after = block.sel(time=slice(-ROUNDING, None))
    voltage, prefault = after.voltage.values, block.prefault_voltage.values
    lost, dead = block.lost_synchronism.values.astype(bool), deenergised(block)
    found = judge(after.time.values, voltage, prefault, rule, lost, dead)._asdict()
    # Only a loss of synchronism may end a run early. Any other hole is damage, and is never a label.
    invalid = (block.status.values != Status.VALID) | (~lost & np.isnan(voltage.min(axis=(1, 2))))
    invalid |= np.isnan(voltage[:, 0]).all(axis=1) | ~np.isfinite(prefault).all(axis=1)
    found["undecided"] = cut_short & ~invalid & (found["settled_margin"] < 0) & ~lost
    found["recovery_time"] = found["bus_recovery_time"].max(axis=1)
    found["bus_recovery_time"] = found["bus_recovery_time"].astype(np.float32)
    unjudged = invalid | found["undecided"]
    found["label"][unjudged], found["cause"][unjudged] = Label.INVALID, "none"
    for values in found.values():
        if values.dtype.kind == "f":
            values[invalid] = np.nan
    return block.assign(
        {name: (("scenario", "bus")[: found[name].ndim], found[name], _ATTRS[name]) for name in _ATTRS}
    )


def deenergised(block: xr.Dataset) -> np.ndarray:
    """(scenario, bus): the buses that are cut off from the grid."""
    if "deenergised" in block:
        return block.deenergised.values.astype(bool)
    return np.zeros(block.prefault_voltage.shape, bool)


def class_mix(labels: np.ndarray) -> pd.DataFrame:
    """The `runs` of each class, and their `share` of the valid runs."""
    counts = np.bincount(labels[labels != Label.INVALID], minlength=len(CLASS_NAMES))
    return pd.DataFrame({"runs": counts, "share": counts / max(counts.sum(), 1)}, index=list(CLASS_NAMES))


def low_buses(labelled: xr.Dataset) -> pd.DataFrame:
    """For each bus that is ever so, the runs in which it is `low at the end` or `recovers late`, worst first.

    Runs that lose synchronism are left out, since every bus swings in them.
    """
    rule = rule_of(labelled)
    sagged = (labelled.cause == "voltage") | (labelled.label == Label.FIDVR) | labelled.undecided
    recovery = labelled.bus_recovery_time.transpose("scenario", "bus").values[sagged.values]
    stays = ~(recovery <= rule.settles_at(float(labelled.time[-1])) + ROUNDING)
    late = ~stays & (recovery > (rule.longest_low or 0) + ROUNDING)
    counts = pd.DataFrame(
        {"low at the end": stays.sum(axis=0), "recovers late": late.sum(axis=0)}, labelled.bus.to_index()
    )
    total = counts.sum(axis=1)
    return counts.loc[total[total > 0].sort_values(ascending=False, kind="stable").index]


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


def rule_of(labelled: xr.Dataset) -> LabelRule:
    """The rule that `label_dataset` applied."""
    try:
        return LabelRule.stored(json.loads(labelled.attrs["label_rule"]))
    except (ValueError, TypeError, StvsError) as error:
        raise StvsError(
            f"{source_of(labelled)} has a damaged attribute, `label_rule` ({error}). Label it again."
        ) from error


def source_of(runs: xr.Dataset) -> str:
    """What a message calls `runs`."""
    return str(runs.encoding.get("source", "the dataset"))
