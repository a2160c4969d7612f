"""Draws scenarios from a case's ranges. Each depends only on the case, the seed and its own id."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.case.plants import Renewable
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.topology import Topology

LOCAL_LOAD_SPREAD = 0.25  # how far one load strays from the system's level, as a share of the range
WIND_SHAPE, WIND_SCALE = 2.0, 8.0  # of the Weibull distribution; m/s
CUT_IN, RATED, CUT_OUT = 3.0, 12.0, 25.0  # m/s


class _Stream(IntEnum):
    """Each subject has its own random numbers, so that a change to one leaves the others' draws alone."""

    FAULT = 0
    LOAD = 1
    WEATHER = 2
    OUTAGES = 3


@dataclass
class Conditions:
    """What sets the state of the grid before the fault. Every array is over scenarios first."""

    load_level: NDArray[np.float64]
    motor_share: NDArray[np.float64]
    renewable_output: NDArray[np.float64]
    lines_out: NDArray[np.bool_]
    generators_out: NDArray[np.bool_]

    @staticmethod
    def of_grid_data(study: StudyGrid) -> "Conditions":
        return Conditions(
            load_level=np.ones((1, len(study.grid["PQ"]))),
            motor_share=np.zeros(1),
            renewable_output=np.zeros((1, len(study.plant_names))),
            lines_out=np.zeros((1, len(study.grid["Line"])), dtype=bool),
            generators_out=np.zeros((1, len(study.own_generators)), dtype=bool),
        )


@dataclass
class Scenarios(Conditions):
    fault_line: NDArray[np.int64]  # position among the lines, or -1 for a bus fault
    fault_bus: NDArray[np.int64]  # position of the faulted bus, or of the line's first bus
    fault_location: NDArray[np.float64]
    fault_duration: NDArray[np.float64]  # s
    fault_impedance: NDArray[np.complex128]  # pu

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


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
    def __init__(self, case: Case, study: StudyGrid, topology: Topology) -> None:
        self.case, self.topology, self.load_count = case, topology, len(study.grid["PQ"])
        self.outages = frozenset(topology.find(name, "grid.outages") for name in case.grid.outages)
        if not topology.survives(self.outages):
            raise StvsError(
                f"grid.outages: without {topology.describe(self.outages)}, the grid splits or has no generator."
            )
        lines, buses = self._fault_lines(), self._fault_buses(study)
        if not lines and not buses:
            raise StvsError(
                "fault.lines: the grid has no line that can be faulted. List fault.buses instead."
            )
        self.site_line = np.array(lines + [-1] * len(buses), dtype=np.int64)
        self.site_bus = np.array([*topology.network.ends[lines, 0], *buses], dtype=np.int64)
        self.candidates = self._outage_candidates() if case.grid.random_outages[1] else []

    def draw(self, first: int, count: int) -> Scenarios:
        """Scenarios `first` to `first + count - 1`."""
        fault, load = self.case.fault, self.case.load
        site, location, duration, resistance, reactance = self._uniform(_Stream.FAULT, first, count, 5).T
        sites = (site * len(self.site_line)).astype(np.int64)
        lines = self.site_line[sites]

        numbers = self._uniform(_Stream.LOAD, first, count, 2 + self.load_count)
        system = numbers[:, 1:2]
        spread = np.minimum(LOCAL_LOAD_SPREAD, np.minimum(system, 1 - system))

        output = self._uniform(_Stream.WEATHER, first, count, len(self.case.renewables))
        for column, plant in enumerate(self.case.renewables):
            output[:, column] = _plant_output(plant, output[:, column])

        out = np.zeros((count, len(self.topology.names)), dtype=bool)
        out[:, list(self.outages)] = True
        for row in range(count if self.candidates else 0):
            out[row, list(self._draw_outages(first + row, int(lines[row])))] = True
        return Scenarios(
            load_level=_within(load.level, system + spread * (2 * numbers[:, 2:] - 1)),
            motor_share=_within(load.motor_share, numbers[:, 0]),
            renewable_output=output,
            lines_out=out[:, : self.topology.line_count],
            generators_out=out[:, self.topology.line_count :],
            fault_line=lines,
            fault_bus=self.site_bus[sites],
            fault_location=_within(fault.location, location) * (lines >= 0),
            fault_duration=_within(fault.duration, duration),
            fault_impedance=_within(fault.resistance, resistance) + 1j * _within(fault.reactance, reactance),
        )

    def _generator(self, stream: _Stream, counter: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.Philox(key=self.case.sweep.seed + (stream << 64), counter=counter)
        )

    def _uniform(self, stream: _Stream, first: int, count: int, width: int) -> NDArray[np.float64]:
        counts = -(-width // 4)  # Philox gives four numbers a count, and can start at any count
        return self._generator(stream, first * counts).random((count, 4 * counts))[:, :width]

    def _draw_outages(self, scenario: int, faulted: int) -> frozenset[int]:
        generator = self._generator(_Stream.OUTAGES, scenario << 64)
        fewest, most = self.case.grid.random_outages
        wanted = len(self.outages) + generator.integers(fewest, most, endpoint=True)
        tripped = {faulted} if self.case.fault.trip_line else set()
        out = self.outages
        for candidate in generator.permutation(self.candidates).tolist():
            if len(out) == wanted:
                break
            if candidate != faulted and self.topology.survives(out | {candidate} | tripped):
                out |= {candidate}
        if len(out) < len(self.outages) + fewest:
            raise StvsError(
                f"grid.random_outages: scenario {scenario} has no {fewest} outages among grid.outage_candidates "
                "that spare its faulted line and leave the grid in one piece. Allow fewer, or more candidates."
            )
        return out

    def _fault_lines(self) -> list[int]:
        topology, fault = self.topology, self.case.fault

        def objection(line: int) -> str:
            if line not in topology.transmission_lines:
                return "is a transformer: fault one of its buses with fault.buses"
            if line in self.outages:
                return "is out of service under grid.outages"
            if fault.trip_line and not topology.survives(self.outages | {line}):
                return "cannot be tripped without splitting the grid"
            return ""

        if fault.lines == "all":
            return [line for line in topology.transmission_lines if not objection(line)]
        lines = [topology.find(f"line {name.removeprefix('line ')}", "fault.lines") for name in fault.lines]
        for line in filter(objection, lines):
            raise StvsError(f"fault.lines: {topology.names[line]} {objection(line)}.")
        return lines

    def _fault_buses(self, study: StudyGrid) -> list[int]:
        buses = [bus for bus in self.topology.network.position if bus not in study.grid.internal_buses]
        chosen = buses if self.case.fault.buses == "all" else self.case.fault.buses
        for bus in sorted(set(chosen) - set(buses)):
            raise StvsError(f"fault.buses: the grid has no bus {bus} in service.")
        return [self.topology.network.position[bus] for bus in chosen]

    def _outage_candidates(self) -> list[int]:
        topology, wanted = self.topology, self.case.grid.outage_candidates
        if isinstance(wanted, str):
            lines = [] if wanted == "generators" else topology.transmission_lines
            candidates = lines + ([] if wanted == "lines" else topology.generators)
        else:
            candidates = [topology.find(name, "grid.outage_candidates") for name in wanted]
            for item in candidates:
                if not topology.survives(self.outages | {item}):
                    raise StvsError(
                        f"grid.outage_candidates: without {topology.names[item]}, the grid splits."
                    )
        if not candidates:
            raise StvsError("grid.outage_candidates is empty, but grid.random_outages asks for outages.")
        return candidates


def _plant_output(plant: Renewable, uniform: NDArray) -> NDArray:
    if plant.output is not None:
        return _within(plant.output, uniform)
    return solar_output(uniform) if plant.kind == "pv" else wind_output(uniform)
