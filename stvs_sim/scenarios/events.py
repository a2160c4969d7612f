"""Events as records in an array of (scenario, slot), and their translation from and to what users write."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case.contingency import Event
from stvs_sim.case.fault import BOLTED, ZERO_SEQUENCE_RATIO
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.topology import Topology

Events = NDArray[np.void]
TICK = 1e-9  # s; times are rounded to it, so that events which are meant to coincide do


class Action(IntEnum):
    """Simultaneous events take effect in this order."""

    NONE = 0  # an empty slot
    CLEAR = 1
    CLOSE = 2
    OPEN = 3
    SHED = 4
    FAULT = 5


EVENT = np.dtype(
    [
        ("time", float),  # s from the clearing of the first fault; infinite in an empty slot
        ("action", np.int8),
        ("element", np.int64),
        ("backwards", bool),  # the user named the branch's second bus first
        ("share", float),  # of a load that is shed, or the way along a line from the bus named first
        ("phases", np.int8),
        ("impedance", complex),  # pu
        ("z2", complex),  # pu; 0 leaves it to the network
        ("z0", complex),  # pu; 0 leaves it to `zero_ratio`
        ("zero_ratio", float),
    ],
    align=True,
)


def no_events(*shape: int) -> Events:
    events = np.zeros(shape, EVENT)
    events["time"] = np.inf
    return events


def on_tick(time: Any) -> Any:
    return np.round(time, 9) + 0.0


def stacked(sequences: Sequence[Events]) -> Events:
    """Sequences of any lengths as (scenario, slot)."""
    events = no_events(len(sequences), max([1, *map(len, sequences)]))
    for row, sequence in zip(events, sequences, strict=True):
        row[: len(sequence)] = sequence
    return events


def first_faults(events: Events) -> Events:
    """Each scenario's first fault. Where it has none, an empty slot."""
    times = np.where(events["action"] == Action.FAULT, events["time"], np.inf)
    first = events[np.arange(len(events)), times.argmin(axis=1)]
    first[np.isinf(times.min(axis=1))] = no_events()
    return first


def with_fault_duration(events: Events, duration: NDArray[np.float64]) -> Events:
    """`events` with each first fault lasting `duration` s. Its clearing, and all that follows, keep their times.

    Events during the fault keep their place in proportion, and those before it their distance from it.
    """
    start, time = first_faults(events)["time"][:, None], events["time"]
    with np.errstate(all="ignore"):
        moved = np.where(time < start, time - start - duration[:, None], time * duration[:, None] / -start)
    events = events.copy()
    events["time"] = np.where((time < 0) & (start < 0) & np.isfinite(moved), on_tick(moved), time)
    return events


def encode(event: Event, topology: Topology, source: str) -> tuple:
    """The record of what a user wrote. `source` names the contingency and its line."""
    element, backwards = topology.find(event.element, source)
    action, name = Action[event.action.upper()], topology.names[element]
    is_branch, is_bus = element in topology.branches, element in topology.buses
    fits, takes = {
        Action.OPEN: (not is_bus, "a line, transformer, generator, plant or load"),
        Action.CLOSE: (is_branch, "a line or transformer"),
        Action.SHED: (element in topology.loads, "a load"),
    }.get(action, (is_branch or is_bus, "a bus, line or transformer"))
    if not fits:
        raise StvsError(f"{source}: {event.action} takes {takes}, and not {name}.")
    if event.location and is_bus:
        raise StvsError(f"{source}: location is the way along a line, and {name} has none.")
    if 0 < (event.location or 0) < 1 and element not in topology.lines:
        raise StvsError(f"{source}: {name} has no length, so its location is 0 or 1.")
    impedance = complex(event.resistance or 0, event.reactance or 0)
    return (
        on_tick(event.at),
        action,
        element,
        backwards,
        event.share or event.location or 0,
        event.phases or 3,
        impedance if abs(impedance) >= 1e-6 else 1j * BOLTED,
        complex(event.r2 or 0, event.x2 or 0),
        complex(event.r0 or 0, event.x0 or 0),
        event.zero_sequence_ratio or ZERO_SEQUENCE_RATIO,
    )


def decode(sequence: Events, topology: Topology) -> list[dict[str, Any]]:
    """One scenario's events as a user would write them."""
    written = []
    for record in sequence[sequence["action"] != Action.NONE].tolist():
        time, action, element, backwards, share, phases, impedance, z2, z0, zero_ratio = record
        event: dict[str, Any] = {"at": float(on_tick(time - sequence["time"].min()))}
        event[Action(action).name.lower()] = topology.name_from(element, backwards)
        if action == Action.SHED:
            event["share"] = share
        elif action == Action.FAULT:
            event |= {"location": share} if element in topology.branches else {}
            event |= {"phases": phases, "resistance": impedance.real, "reactance": impedance.imag}
            if phases == 1:
                event |= {"r2": z2.real, "x2": z2.imag} if z2 else {}
                event |= {"r0": z0.real, "x0": z0.imag} if z0 else {"zero_sequence_ratio": zero_ratio}
        written.append(event)
    return written
