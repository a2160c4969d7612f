"""Plays events on the breakers of a batch of scenarios. Both engines are told only the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stvs_sim.common.errors import StvsError
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.network import Faults, Indices
from stvs_sim.grid.operating_points import ByScenario, OperatingPoints
from stvs_sim.scenarios.events import Action, Events, no_events
from stvs_sim.scenarios.table import Conditions


class Impossible(StvsError):
    """An event that its scenario's breakers cannot carry out."""

    def __init__(self, message: str, scenario: int = 0, slot: int = 0) -> None:
        super().__init__(message)
        self.scenario, self.slot = scenario, slot


class Switching(NamedTuple):
    """The grid just after an instant with events, in some scenarios. `faults.scenario` counts among those."""

    scenarios: Indices
    time: NDArray[np.float64]  # s
    closed: NDArray[np.bool_]  # by branch; one that touches a dead bus counts as open
    connected: NDArray[np.float64]  # by unit: the share of it
    dead: NDArray[np.bool_]  # by bus
    faults: Faults

    def of(self, index: int) -> Switching:
        """That of just one of its scenarios."""
        own = [field[index : index + 1] for field in self[:-1]]
        return Switching._make([*own, self.faults.take(self.faults.scenario == index)])


@dataclass
class Switches(ByScenario):
    events: Events
    pending: NDArray[np.bool_]  # by slot
    burning: NDArray[np.bool_]  # by slot: a fault that is on
    closed: NDArray[np.bool_]  # by branch
    generating: NDArray[np.bool_]  # by generator and plant
    supplied: NDArray[np.float64]  # by load: the share of it
    dead: NDArray[np.bool_]  # by bus
    was_dead: NDArray[np.bool_]

    def add(self, events: Events) -> None:
        """Queue `events`, and forget the slots that no scenario needs any more."""
        kept = (self.pending | self.burning).any(axis=0)
        self.events = np.hstack([self.events[:, kept], events])
        self.pending = np.hstack([self.pending[:, kept], events["action"] != Action.NONE])
        self.burning = np.hstack([self.burning[:, kept], np.zeros(events.shape, dtype=bool)])

    def copy(self) -> Switches:
        return self.take(np.arange(len(self.events)))

    @property
    def times(self) -> NDArray[np.float64]:
        """By slot: the time of an event that is yet to come, or infinity."""
        return np.where(self.pending, self.events["time"], np.inf)


def starting_switches(model: GridModel, conditions: Conditions, events: Events) -> Switches:
    count, topology = len(events), model.topology
    generating = np.hstack([~conditions.generators_out, np.ones((count, len(topology.plants)), dtype=bool)])
    slots, buses = np.zeros((count, 0), dtype=bool), np.zeros((count, len(topology.buses)), dtype=bool)
    supplied = np.ones((count, len(topology.loads)))
    switches = Switches(
        no_events(count, 0), slots, slots, ~conditions.lines_out, generating, supplied, buses, buses.copy()
    )
    switches.add(events)
    return switches


def play(
    model: GridModel, switches: Switches, before: float
) -> Iterator[tuple[Indices, NDArray[np.float64]]]:
    """Carry out the events that come `before` a time, an instant at a time. Yields who switched, and when."""
    while len(
        scenarios := np.flatnonzero((next_time := switches.times.min(axis=1, initial=np.inf)) < before)
    ):
        due = (
            switches.pending & (switches.events["time"] == next_time[:, None]) & (next_time < before)[:, None]
        )
        switches.pending &= ~due
        rows, slots = np.nonzero(due)
        actions = switches.events["action"][rows, slots]
        for action in np.unique(actions).tolist():
            chosen = actions == action
            _Step(model, switches, rows[chosen], slots[chosen]).carry_out(Action(action))
        yield scenarios, next_time[scenarios]


class _Step:
    """Simultaneous events of one kind."""

    def __init__(self, model: GridModel, switches: Switches, rows: Indices, slots: Indices) -> None:
        self.model, self.topology, self.switches, self.rows, self.slots = (
            model,
            model.topology,
            switches,
            rows,
            slots,
        )
        self.elements = switches.events["element"][rows, slots]

    def carry_out(self, action: Action) -> None:
        if action != Action.SHED:
            _, first = np.unique(self.rows * len(self.topology.names) + self.elements, return_index=True)
            self._refuse(
                np.isin(np.arange(len(self.rows)), first, invert=True), "is named twice at that time"
            )
        getattr(self, f"_{action.name.lower()}")()

    def _refuse(self, wrong: ArrayLike, why: str) -> None:
        for index in np.flatnonzero(wrong):
            row, slot = int(self.rows[index]), int(self.slots[index])
            event = self.switches.events[row, slot]
            name, action = self.topology.names[event["element"]], Action(event["action"]).name.lower()
            raise Impossible(f"{action} at {event['time']:g} s: {name} {why}.", row, slot)

    def _among(self, first: int, stop: int) -> tuple[NDArray[np.bool_], tuple[Indices, Indices]]:
        """Which events act on elements `first` to `stop`, and their places in a table of those."""
        chosen = (first <= self.elements) & (self.elements < stop)
        return chosen, (self.rows[chosen], self.elements[chosen] - first)

    def _look_up(self, table: NDArray[np.bool_], first: int) -> NDArray[np.bool_]:
        """By event: its element's entry in `table`, or False if that has none."""
        chosen, places = self._among(first, first + table.shape[1])
        chosen[chosen.copy()] = table[places]
        return chosen

    def _own_faults(self) -> NDArray[np.bool_]:
        """(event, slot): the faults that are on at the event's element."""
        same = self.switches.events["element"][self.rows] == self.elements[:, None]
        return self.switches.burning[self.rows] & same

    def _put_out(self, faults: NDArray[np.bool_]) -> None:
        events, slots = np.nonzero(faults)
        self.switches.burning[self.rows[events], slots] = False

    def _clear(self) -> None:
        self._refuse(~(faults := self._own_faults()).any(axis=1), "has no fault to clear at that time")
        self._put_out(faults)

    def _close(self) -> None:
        self._refuse(self._look_up(self.switches.closed, 0), "is already closed")
        self.switches.closed[self.rows, self.elements] = True
        self._find_dead_buses()

    def _open(self) -> None:
        switches, topology = self.switches, self.topology
        self._refuse(self._look_up(~switches.closed, 0), "is already open")
        # A unit that an earlier event has cut off may still have its own breaker opened.
        off = (
            np.hstack([~switches.generating, switches.supplied == 0])
            & ~switches.was_dead[:, topology.unit_buses]
        )
        self._refuse(self._look_up(off, topology.generators.start), "is already disconnected")
        self._put_out(self._own_faults())
        switches.closed[self._among(0, topology.branches.stop)[1]] = False
        switches.generating[self._among(topology.generators.start, topology.plants.stop)[1]] = False
        switches.supplied[self._among(topology.loads.start, topology.loads.stop)[1]] = 0
        self._find_dead_buses()

    def _shed(self) -> None:
        supplied, places = self.switches.supplied, (self.rows, self.elements - self.topology.loads.start)
        np.subtract.at(supplied, places, self.switches.events["share"][self.rows, self.slots])
        supplied[places] = np.where(supplied[places] < 1e-9, 0, supplied[places])

    def _fault(self) -> None:
        self._refuse(self._own_faults().any(axis=1), "already has a fault: clear that one first")
        switches = self.switches
        self._refuse(self._look_up(~_live_branches(self.model, switches, slice(None)), 0), "is open or dead")
        self._refuse(self._look_up(switches.dead, self.topology.buses.start), "is de-energised")
        switches.burning[self.rows, self.slots] = True

    def _find_dead_buses(self) -> None:
        """Only the largest island with a running machine lives. What stands on the others is lost for good."""
        model, switches, rows = self.model, self.switches, np.unique(self.rows)
        islands, formers = self.topology.islands(switches.closed[rows]), model.grid_formers
        ratings = np.array([unit["Sn"] for unit in model.study.grid.generators])[formers]
        running = (switches.generating[rows][:, formers] * ratings).ravel()
        fed = np.bincount(islands[:, model.unit_buses[formers]].ravel(), running, islands.max() + 1)
        # Between islands with as many buses, the machines' rating decides.
        rank = (np.bincount(islands.ravel()) * (fed > 0) + fed / (2 * ratings.sum()))[islands]
        main = islands[np.arange(len(rows)), rank.argmax(axis=1)]
        switches.dead[rows] = dead = (islands != main[:, None]) | (rank == 0)
        if dead.any():
            switches.was_dead[rows] |= dead
            switches.generating[rows] &= ~dead[:, model.unit_buses[: switches.generating.shape[1]]]
            switches.supplied[rows] *= ~dead[:, model.network.locate(model.study.grid["PQ"])]
            live = np.zeros((len(rows), len(self.topology.names)), dtype=bool)
            live[:, : self.topology.branches.stop] = _live_branches(model, switches, rows)
            live[:, self.topology.buses.start :] = ~dead
            switches.burning[rows] &= np.take_along_axis(live, switches.events["element"][rows], axis=1)


def _live_branches(model: GridModel, switches: Switches, rows: Indices | slice) -> NDArray[np.bool_]:
    return switches.closed[rows] & ~switches.dead[rows][:, model.network.ends[:, 0]]


def switchings(
    model: GridModel, points: OperatingPoints, switches: Switches, before: float
) -> list[Switching]:
    """`play`, with the state of the grid after each instant."""
    played = []
    for rows, time in play(model, switches, before):
        # Units are the generators, which may be followed by others that belong to no load.
        connected = np.hstack([switches.supplied[rows], np.ones((len(rows), 1))])[:, model.unit_loads]
        connected[:, : switches.generating.shape[1]] = switches.generating[rows]
        connected *= ~switches.was_dead[rows][:, model.unit_buses]
        among, slots = np.nonzero(switches.burning[rows])
        events = switches.events[rows[among], slots]
        grid = (_live_branches(model, switches, rows), connected, switches.dead[rows])
        played.append(Switching(rows, time, *grid, _shunts(model, events, among)))
        if (events["phases"] == 1).any():
            _add_other_sequences(model, points, played[-1], events)
    return played


def _shunts(model: GridModel, faults: Events, scenarios: Indices) -> Faults:
    elements, first_bus = faults["element"], model.topology.buses.start
    location = np.where(faults["backwards"], 1 - faults["share"], faults["share"])
    on_branch, bus = elements < first_bus, elements - first_bus
    bus[on_branch] = model.network.ends[elements[on_branch], (location[on_branch] == 1).astype(int)]
    line = np.where(on_branch & (location > 0) & (location < 1), elements, -1)
    return Faults(scenarios, line, bus, location, faults["impedance"].copy())


def admittance(model: GridModel, switching: Switching, faults: Faults) -> NDArray[np.complex128]:
    """The network's entries with `faults`. A dead bus is earthed, so that its voltage is 0."""
    values = model.network.admittance(~switching.closed)
    values[:, : model.network.size] += switching.dead
    model.network.apply_faults(values, faults)
    return values


def _add_other_sequences(
    model: GridModel, points: OperatingPoints, switching: Switching, events: Events
) -> None:
    """A single-phase fault puts the three sequence networks in series, so the positive one sees Z2 + Z0 + 3 Zf.

    The negative-sequence network is taken as the positive one, with each unit's own admittance and no source.
    """
    faults, balanced = switching.faults, events["phases"] == 3
    values = admittance(model, switching, faults.take(balanced))
    units = model.unit_admittances(points.take(switching.scenarios)) * switching.connected
    np.add.at(values.T, model.unit_buses, units.T)
    for index in np.flatnonzero(~balanced):
        event, (scenario, *place, _) = events[index], (column[index] for column in faults)
        z2 = event["z2"] or model.network.impedance_seen(values[scenario], *place)
        faults.impedance[index] = z2 + (event["z0"] or event["zero_ratio"] * z2) + 3 * event["impedance"]
