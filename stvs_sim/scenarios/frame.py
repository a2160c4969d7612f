"""Scenarios as the pandas table that callers read and write."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stvs_sim.case.contingency_lists import checked_events
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.scenarios.events import decode, stacked, with_fault_duration
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.scenarios.sequences import MAX_LEAD, Written, timed
from stvs_sim.scenarios.table import Conditions, Scenarios

Column = tuple[NDArray[np.float64], float, float]  # a view of its values, and the least and greatest allowed


def _numbers(sampler: Sampler, conditions: Conditions) -> dict[str, Column]:
    study, most_motors = sampler.model.study, float(sampler.case.load.has_motors)
    loads = zip(study.grid["PQ"], conditions.load_level.T, strict=True)
    plants = zip(study.plant_names, conditions.renewable_output.T, strict=True)
    return {
        "motor_share": (conditions.motor_share, 0, most_motors),
        **{f"load_level[{load['name']}]": (levels, 0, 10) for load, levels in loads},
        **{f"renewable_output[{name}]": (outputs, 0, 1) for name, outputs in plants},
        # The kernels and the step were chosen for the case's range, and for no more.
        **{key: (conditions.values[key], each.low, each.high) for key, each in sampler.ranges.items()},
    }


def to_frame(sampler: Sampler, scenarios: Scenarios, first: int) -> pd.DataFrame:
    columns = {
        "contingency": scenarios.contingency,
        "events": [decode(sequence, sampler.topology) for sequence in scenarios.events],
        "outages": sampler.topology.describe_outages(scenarios.lines_out, scenarios.generators_out),
        **{name: column[0] for name, column in _numbers(sampler, scenarios).items()},
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(first, first + len(scenarios), name="scenario"))


def from_frame(sampler: Sampler, table: Any, open_ended: bool) -> tuple[Scenarios, NDArray[np.int64]]:
    """The scenarios of a DataFrame or a list of rows, and their ids. What is left out is mid-range."""
    table = pd.DataFrame(table)
    if not len(table):
        raise StvsError("The table has no scenario.")
    conditions = sampler.middle(len(table))
    numbers = _numbers(sampler, conditions)
    wholes = {
        name: [key for key in numbers if key.startswith(f"{name}[")]
        for name in ("load_level", "renewable_output")
    }
    known = ["contingency", "events", "outages", "fault_duration", *wholes, *numbers]
    for name in table.columns.difference(known):
        raise StvsError(f"The table has an unknown column {name!r}. {suggest(str(name), known)}")
    for name in table.columns[table.columns.duplicated()]:
        raise StvsError(f"The table has two columns {name!r}.")
    # A column for all loads or plants overrules those for each, so that it takes effect in a sampled table.
    for name, keys in [*((key, [key]) for key in numbers), *wholes.items()]:
        for key in keys if name in table else ():
            _fill(table[name], *numbers[key])

    for row, outages in enumerate(table.get("outages", ())):
        if not _is_blank(outages):
            _set_outages(sampler, conditions, row, outages, f"row {table.index[row]}: outages")
    names = ["" if _is_blank(name) else str(name) for name in table.get("contingency", [""] * len(table))]
    written = []
    for label, name, given in zip(table.index, names, table.get("events", [None] * len(table)), strict=True):
        title = f"row {label}" + f": contingency {name!r}" * bool(name)
        written.append(Written(title, checked_events([] if _is_blank(given) else given, title)))
    events = stacked(timed(sampler.model, written, conditions, open_ended))
    if "fault_duration" in table:
        _fill(table["fault_duration"], durations := np.full(len(table), np.nan), 1e-4, MAX_LEAD)
        events = with_fault_duration(events, durations)
    has_ids = pd.api.types.is_integer_dtype(table.index) and table.index.is_unique
    ids = table.index.to_numpy(np.int64) if has_ids else np.arange(len(table))
    return Scenarios(**vars(conditions), contingency=np.array(names, dtype=object), events=events), ids


def _is_blank(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and pd.isna(cell)


def _fill(column: pd.Series, values: NDArray[np.float64], least: float, greatest: float) -> None:
    given = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    filled = column.notna().to_numpy()
    for row in np.flatnonzero(filled & ~((least <= given) & (given <= greatest))):
        raise StvsError(
            f"row {column.index[row]}: {column.name} is {column.iloc[row]}, and with this case it must be a "
            f"number from {least:g} to {greatest:g}."
        )
    values[filled] = given[filled]


def _set_outages(sampler: Sampler, conditions: Conditions, row: int, outages: Any, source: str) -> None:
    topology = sampler.topology
    names = outages.split(";") if isinstance(outages, str) else outages
    out = {topology.find_outage(str(name), source) for name in names if str(name).strip()}
    if not topology.survives(out):
        raise StvsError(f"{source}: without {topology.describe(out)}, the grid splits or has no generator.")
    conditions.set_outages(row, out)
