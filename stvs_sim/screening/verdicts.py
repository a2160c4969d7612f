"""From runs to a verdict on each contingency, and to each bus's record over all of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stvs_sim.dataset import Status
from stvs_sim.grid.model import GridModel
from stvs_sim.scenarios.events import Action
from stvs_sim.scenarios.sequences import Written, rehearse
from stvs_sim.scenarios.switching import starting_switches
from stvs_sim.scenarios.table import Scenarios
from stvs_sim.screening.criteria import BusVerdicts, Criteria

SETTLED = 5.0  # s: an event that comes longer after the one before begins a new disturbance


class Verdict(NamedTuple):
    passes: bool | None  # None where the run could not be solved
    reason: str
    buses: BusVerdicts | None  # NaN, and no rule broken, at a bus that was cut off


def event_times(model: GridModel, scenarios: Scenarios) -> NDArray[np.float64]:
    """(scenario, 2), in s: when the disturbance with its last fault began, and when that fault is cleared.

    With no fault, both are the time of the first event.
    """
    events = scenarios.events
    at, faults = events["time"], events["action"] == Action.FAULT
    last_fault = at.max(axis=1, where=faults, initial=-np.inf, keepdims=True)
    begins = (at > np.roll(at, 1, axis=1) + SETTLED) & (at <= last_fault)
    times = np.column_stack([np.where(begins, at, at[:, :1]).max(axis=1), np.zeros(len(events))])
    if len(several := np.flatnonzero(faults.sum(axis=1) > 1)):
        chosen = scenarios.take(several)
        written = [Written(f"contingency {name!r}", ()) for name in chosen.contingency]
        ends = rehearse(model, starting_switches(model, chosen, chosen.events), written, events.shape[1])
        times[several, 1] = np.where(np.isfinite(ends), ends, 0).max(axis=1)
    return times


def verdicts(
    criteria: Criteria, runs: Mapping[Any, Any], times: NDArray, spans: NDArray
) -> Iterator[Verdict]:
    """`runs` holds a dataset's variables, with the voltage in pu. `spans` are their `event_times`."""
    names = ("status", "lost_synchronism", "deenergised", "voltage", "prefault_voltage")
    for span, (status, lost, dead, voltage, prefault) in zip(
        spans, zip(*(np.asarray(runs[name]) for name in names), strict=True), strict=True
    ):
        if status != Status.VALID:
            yield Verdict(None, "could not be solved", None)
            continue
        buses = criteria.judge(
            times, np.where(dead, np.nan, voltage) if dead.any() else voltage, prefault, *span
        )
        buses.recovery_time[dead] = buses.lowest[dead] = np.nan
        broken = buses.broken[buses.broken >= 0]
        reason = f"breaks the rule: {criteria.rules[broken.min()]}" if len(broken) else ""
        reason = "synchronism is lost" if lost else "every bus is cut off" if dead.all() else reason
        yield Verdict(not reason, reason, buses)


def tabulate(
    criteria: Criteria, blocks: Iterable[xr.Dataset], spans: NDArray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The contingencies, indexed by scenario, and the buses, each worst first."""
    rows, by_bus = {}, None
    for block in blocks:
        ids, numbers = block.scenario.values, block.bus.values
        by_bus = by_bus or _BusRecords(block)
        facts = (block[name].values for name in ("contingency", "status", "lost_synchronism", "load_lost"))
        found = verdicts(criteria, block, block.time.values, spans[ids])
        for scenario, (passes, reason, buses), name, status, lost, load_lost in zip(
            ids, found, *facts, strict=True
        ):
            row = {"contingency": str(name), "status": Status(status).name.lower(), "passes": passes}
            if buses is not None:
                worst = np.lexsort((buses.lowest, -buses.recovery_time, buses.broken < 0))[0]
                row |= {
                    "lost_synchronism": lost,
                    "load_lost": load_lost,
                    "failing_buses": (buses.broken >= 0).sum(),
                }
                if not np.isnan(buses.lowest[worst]):
                    recovery = np.inf if lost else buses.recovery_time[worst]
                    row |= {
                        "worst_bus": numbers[worst],
                        "recovery_time": recovery,
                        "lowest": buses.lowest[worst],
                    }
                if not lost:  # a pole slip swings every voltage, and says nothing of which bus is weak
                    by_bus.add(str(name), buses)
            rows[scenario] = row | {"reason": reason}
    assert by_bus is not None
    kinds = {
        "contingency": str,
        "status": str,
        "passes": "boolean",
        "worst_bus": "Int64",
        "recovery_time": float,
    }
    kinds |= {
        "lost_synchronism": "boolean",
        "load_lost": float,
        "lowest": float,
        "failing_buses": "Int64",
        "reason": str,
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=list(kinds)).astype(kinds)
    table["rank"] = table.passes.astype(float).fillna(0.5)
    order = {
        "rank": True,
        "lost_synchronism": False,
        "recovery_time": False,
        "failing_buses": False,
        "lowest": True,
    }
    table = table.sort_values(list(order), ascending=list(order.values()), kind="stable")
    return table.drop(columns="rank"), by_bus.table()


class _BusRecords:
    def __init__(self, block: xr.Dataset) -> None:
        self.numbers, self.prefault = block.bus.values, block.prefault_voltage.values[0]
        self.failures = np.zeros(len(self.numbers), dtype=int)
        self.recovery_time, self.lowest = np.full((2, len(self.numbers)), np.nan)
        self.worst, self._worst_lowest = np.full(len(self.numbers), "", dtype=object), self.lowest.copy()

    def add(self, contingency: str, buses: BusVerdicts) -> None:
        as_slow = (buses.recovery_time == self.recovery_time) & (buses.lowest < self._worst_lowest)
        worse = ~np.isnan(buses.lowest) & (as_slow | ~(buses.recovery_time <= self.recovery_time))
        self.worst[worse], self._worst_lowest[worse] = contingency, buses.lowest[worse]
        self.failures += buses.broken >= 0
        self.recovery_time = np.fmax(self.recovery_time, buses.recovery_time)
        self.lowest = np.fmin(self.lowest, buses.lowest)

    def table(self) -> pd.DataFrame:
        columns = {"bus": self.numbers, "failures": self.failures, "recovery_time": self.recovery_time}
        columns |= {"lowest": self.lowest, "prefault_voltage": self.prefault, "worst_contingency": self.worst}
        order = ["failures", "recovery_time", "lowest"]
        return pd.DataFrame(columns).sort_values(order, ascending=[False, False, True], kind="stable")
