"""Draws scenarios from a case's ranges. Each depends only on the case, the seed and its own id."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case.plants import Renewable
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.model import GridModel
from stvs_sim.scenarios.events import Action, Events, no_events, on_tick, stacked
from stvs_sim.scenarios.sequences import Written, timed
from stvs_sim.scenarios.table import Conditions, Scenarios

LOCAL_LOAD_SPREAD = 0.25  # how far one load strays from the system's level, as a share of the range
WIND_SHAPE, WIND_SCALE = 2.0, 8.0  # of the Weibull distribution; m/s
CUT_IN, RATED, CUT_OUT = 3.0, 12.0, 25.0  # m/s


class _Stream(IntEnum):
    """Each subject has its own random numbers, so that a change to one leaves the others' draws alone."""

    FAULT = 0
    LOAD = 1
    WEATHER = 2
    OUTAGES = 3
    SITES = 4
    FIRST_VALUE = 5  # then one for each device value, by its key


def solar_output(uniform: NDArray) -> NDArray:
    """A Beta(2, 2) share of the rating, by inverting its distribution function 3 x^2 - 2 x^3."""
    return 0.5 + np.sin(np.arcsin(2 * uniform - 1) / 3)


def wind_output(uniform: NDArray) -> NDArray:
    """A Weibull wind speed through a cubic power curve."""
    speed = WIND_SCALE * (-np.log1p(-uniform)) ** (1 / WIND_SHAPE)
    return np.clip((speed**3 - CUT_IN**3) / (RATED**3 - CUT_IN**3), 0, 1) * (speed < CUT_OUT)


def _within(limits: tuple[float, float], uniform: NDArray) -> NDArray:
    return limits[0] + (limits[1] - limits[0]) * uniform


class Sampler:
    def __init__(self, model: GridModel) -> None:
        self.model, self.case, self.topology = model, model.case, model.topology
        case, topology = self.case, self.topology
        self.ranges = case.with_named_ranges()[1]
        self.outages = frozenset(topology.find_outage(name, "grid.outages") for name in case.grid.outages)
        if not topology.survives(self.outages):
            raise StvsError(
                f"grid.outages: without {topology.describe(self.outages)}, the grid splits or has no generator."
            )
        self.candidates = self._outage_candidates() if case.grid.random_outages[1] else []
        written = [Written(f"contingency {each.name!r}", each.events) for each in case.contingency]
        self.sequences = timed(model, written, self.middle(1))
        self.sites = np.array([] if written else self._fault_sites(), dtype=np.int64)

    @property
    def lead(self) -> float:
        """The longest time from a scenario's first event to its time 0, in s."""
        return max((-each["time"][0] for each in self.sequences), default=self.case.fault.longest)

    def middle(self, count: int) -> Conditions:
        """`count` times the conditions in the middle of every range, with no random outage."""
        return self._conditions(count, lambda stream, width: np.full((count, width), 0.5))

    def draw(self, first: int, count: int) -> Scenarios:
        """Scenarios `first` to `first + count - 1`."""
        conditions = self._conditions(count, lambda stream, width: self._uniform(stream, first, count, width))
        if self.sequences:
            turns = (np.arange(first, first + count) % len(self.sequences)).tolist()
            names = [self.case.contingency[turn].name for turn in turns]
            events = stacked([self.sequences[turn] for turn in turns])
        else:
            names, events = [""] * count, self._draw_faults(first, count)
        for row in range(count if self.candidates else 0):
            conditions.set_outages(row, self._draw_outages(first + row, events[row]))
        return Scenarios(**vars(conditions), contingency=np.array(names, dtype=object), events=events)

    def _conditions(self, count: int, uniform: Callable[[int, int], NDArray]) -> Conditions:
        load, topology = self.case.load, self.topology
        numbers = uniform(_Stream.LOAD, 2 + len(topology.loads))
        system = numbers[:, 1:2]
        spread = np.minimum(LOCAL_LOAD_SPREAD, np.minimum(system, 1 - system))
        values = {
            key: _within((each.low, each.high), uniform(_Stream.FIRST_VALUE + crc32(key.encode()), 1)[:, 0])
            for key, each in self.ranges.items()
        }
        output = uniform(_Stream.WEATHER, len(self.case.renewables))
        for column, plant in enumerate(self.case.renewables):
            output[:, column] = plant_output(plant, output[:, column])
        out = np.zeros((count, topology.generators.stop), dtype=bool)
        out[:, list(self.outages)] = True
        return Conditions(
            load_level=_within(load.level, system + spread * (2 * numbers[:, 2:] - 1)),
            motor_share=_within(load.motor_share, numbers[:, 0]),
            renewable_output=output,
            lines_out=out[:, : topology.branches.stop],
            generators_out=out[:, topology.branches.stop :],
            values=values,
        )

    def _draw_faults(self, first: int, count: int) -> Events:
        fault = self.case.fault
        location, duration, resistance, reactance, opened, phases, ratio = self._uniform(
            _Stream.FAULT, first, count, 7
        ).T
        # Each round of scenarios faults every site once, in an order of its own.
        sites = len(self.sites)
        rounds = range(first // sites, (first + count - 1) // sites + 1)
        orders = self._uniform(_Stream.SITES, rounds.start, len(rounds), sites).argsort(axis=1)
        element, backwards, can_open = self.sites[orders.ravel()[first % sites :][:count]].T

        events = no_events(count, 2)
        events["element"], events["backwards"], events["zero_ratio"] = element[:, None], backwards[:, None], 1
        start, end = events.T
        single = phases < fault.single_phase
        durations = (
            _within(each or fault.duration, duration) for each in (fault.single_phase_duration, None)
        )
        start["time"], start["action"] = -on_tick(np.where(single, *durations)), Action.FAULT
        start["share"] = _within(fault.location, location) * (element < self.topology.branches.stop)
        start["impedance"] = _within(fault.resistance, resistance) + 1j * _within(fault.reactance, reactance)
        start["phases"], start["zero_ratio"] = (
            np.where(single, 1, 3),
            _within(fault.zero_sequence_ratio, ratio),
        )
        end["time"], end["action"] = (
            0,
            np.where(can_open * (opened < fault.trip_line), Action.OPEN, Action.CLEAR),
        )
        return events

    def _generator(self, stream: int, counter: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.Philox(key=self.case.sweep.seed + (stream << 64), counter=counter)
        )

    def _uniform(self, stream: int, first: int, count: int, width: int) -> NDArray[np.float64]:
        counts = -(-width // 4)  # Philox gives four numbers a count, and can start at any count
        return self._generator(stream, first * counts).random((count, 4 * counts))[:, :width]

    def _draw_outages(self, scenario: int, events: Events) -> frozenset[int]:
        generator = self._generator(_Stream.OUTAGES, scenario << 64)
        fewest, most = self.case.grid.random_outages
        wanted = len(self.outages) + generator.integers(fewest, most, endpoint=True)
        spared = set(events["element"][events["action"] != Action.NONE].tolist())
        opened = set(events["element"][events["action"] == Action.OPEN].tolist())
        if not self.topology.survives(self.outages | opened):
            opened = set()  # the contingency is meant to cut something off
        out = self.outages
        for candidate in generator.permutation(self.candidates).tolist():
            if len(out) == wanted:
                break
            if candidate not in spared and self.topology.survives(out | {candidate} | opened):
                out |= {candidate}
        if len(out) < len(self.outages) + fewest:
            raise StvsError(
                f"grid.random_outages: scenario {scenario} has no {fewest} outages among grid.outage_candidates "
                "that spare its faulted line and leave the grid in one piece. Allow fewer, or more candidates."
            )
        return out

    def _fault_sites(self) -> list[tuple[int, bool, bool]]:
        """Each site's element, whether it was named backwards, and whether opening it may clear its fault."""
        topology, fault = self.topology, self.case.fault
        if fault.lines == "all":
            lines = [line for line in topology.lines if line not in self.outages]
            sites = [
                (line, False, fault.trip_line > 0 and topology.survives(self.outages | {line}))
                for line in lines
            ]
            sites = [site for site in sites if site[2] or fault.trip_line < 1]
        else:
            names = (name if name[:1].isalpha() else f"line {name}" for name in fault.lines)
            sites = [(*topology.find(name, "fault.lines"), True) for name in names]
            for line, _, _ in sites:
                if line not in topology.lines:
                    raise StvsError(
                        f"fault.lines: {topology.names[line]} is no line: fault one of its buses with fault.buses."
                    )
                if line in self.outages:
                    raise StvsError(
                        f"fault.lines: {topology.names[line]} is out of service under grid.outages."
                    )
        position = self.model.network.position
        buses = sorted(set(position) - set(self.model.study.grid.internal_buses))
        chosen = buses if fault.buses == "all" else fault.buses
        for bus in sorted(set(chosen) - set(buses)):
            raise StvsError(f"fault.buses: the grid has no bus {bus} in service.")
        if not (sites := sites + [(topology.buses[position[bus]], False, False) for bus in chosen]):
            raise StvsError(
                "fault.lines: the grid has no line that can be faulted. List fault.buses instead."
            )
        return sites

    def _outage_candidates(self) -> list[int]:
        topology, wanted = self.topology, self.case.grid.outage_candidates
        if isinstance(wanted, str):
            lines = [] if wanted == "generators" else topology.lines
            candidates = lines + ([] if wanted == "lines" else list(topology.generators))
        else:
            candidates = [topology.find_outage(name, "grid.outage_candidates") for name in wanted]
            for item in candidates:
                if not topology.survives(self.outages | {item}):
                    raise StvsError(
                        f"grid.outage_candidates: without {topology.names[item]}, the grid splits."
                    )
        if not candidates:
            raise StvsError("grid.outage_candidates is empty, but grid.random_outages asks for outages.")
        return candidates


def plant_output(plant: Renewable, uniform: Any) -> NDArray:
    if plant.output is not None:
        return _within(plant.output, uniform)
    return solar_output(uniform) if plant.kind == "pv" else wind_output(uniform)
