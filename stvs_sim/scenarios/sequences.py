"""Checks the sequences of events that users write, and puts them on the dataset's clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stvs_sim.case.contingency import Event
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.model import GridModel
from stvs_sim.scenarios.events import EVENT, Action, Events, encode, on_tick, stacked
from stvs_sim.scenarios.switching import Impossible, Switches, play, starting_switches
from stvs_sim.scenarios.table import Conditions

MAX_LEAD = 60.0  # s from the first event to the clearing of the first fault
AT_A_TIME = 256  # sequences


class Written(NamedTuple):
    title: str  # such as "contingency 'bus 4'"
    events: Sequence[Event]

    def source(self, slot: int) -> str:
        return ": ".join(filter(None, (self.events[slot].place, self.title)))


def encoded(model: GridModel, written: Sequence[Written]) -> Events:
    """(sequence, slot), as written."""
    return stacked(
        [
            np.array(
                [encode(event, model.topology, each.source(slot)) for slot, event in enumerate(each.events)],
                EVENT,
            )
            for each in written
        ]
    )


def rehearse(
    model: GridModel, switches: Switches, written: Sequence[Written], first_slot: int = 0
) -> np.ndarray:
    """Play every event on a copy of `switches`. Gives, by slot, when each fault ends: never, at infinity."""
    switches = switches.copy()
    ends, were_burning = np.full(switches.events.shape, np.inf), switches.burning.copy()
    try:
        for rows, time in play(model, switches, np.inf):
            ends[rows] = np.where(were_burning[rows] & ~switches.burning[rows], time[:, None], ends[rows])
            were_burning = switches.burning.copy()
    except Impossible as error:
        each = written[error.scenario]
        source = each.source(error.slot - first_slot) if error.slot >= first_slot else each.title
        raise StvsError(f"{source}: {error}") from None
    return ends


def timed(
    model: GridModel, written: Sequence[Written], outages: Conditions, open_ended: bool = False
) -> list[Events]:
    """Each sequence in order of time, counted from the clearing of its first fault, or else from its first event.

    `outages` has a row for each sequence, or one for all. With `open_ended`, a fault may wait for later events.
    """
    sequences: list[Events] = []
    for first in range(0, len(written), AT_A_TIME):
        some = written[first : first + AT_A_TIME]
        events = encoded(model, some)
        rows = np.minimum(first + np.arange(len(some)), len(outages.lines_out) - 1)
        switches = starting_switches(model, outages.take(rows), events)
        for each, slots, ends in zip(some, events, rehearse(model, switches, some), strict=True):
            sequences.append(_from_clearing(model, each, slots[: len(each.events)], ends, open_ended))
    return sequences


def _from_clearing(
    model: GridModel, written: Written, events: Events, ends: np.ndarray, open_ended: bool
) -> Events:
    order = np.argsort(events["time"], kind="stable")
    if not len(order):
        return events
    faults = order[events["action"][order] == Action.FAULT]
    for slot in () if open_ended else faults[np.isinf(ends[faults])]:
        name = model.topology.names[events["element"][slot]]
        raise StvsError(
            f"{written.source(slot)}: the fault at {name} is never cleared. Clear it, or open its line."
        )
    zero = ends[faults[0]] if len(faults) and np.isfinite(ends[faults[0]]) else events["time"].min()
    events = events[order]
    events["time"] = on_tick(events["time"] - zero)
    if events["time"][0] < -MAX_LEAD:
        raise StvsError(
            f"{written.source(order[0])}: the first fault is cleared {-events['time'][0]:g} s after this event, "
            f"and the limit is {MAX_LEAD:g} s. Times are in seconds."
        )
    if events["time"][-1] > (duration := model.case.sweep.duration):
        raise StvsError(
            f"{written.source(order[-1])}: this event comes after the run has ended. Times are in seconds, "
            f"and sweep.duration is {duration:g}."
        )
    return events
