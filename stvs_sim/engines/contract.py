"""What an engine is given, and what it returns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.codegen.program import Program
from stvs_sim.dataset import MISSING_VOLTAGE, Status
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.network import Network

PREFAULT_TIME = 0.1  # s recorded before the earliest fault
EARLY_TIME = 0.35  # s after clearing: the longest window that the paper's classifiers see
FAST_UNTIL = 0.5  # s after clearing; until then the step is finer, and no run ends
FAST_DIVISOR = 4
POLE_SLIP = math.pi  # rad: synchronism is lost once two rotors have turned this far against each other


@dataclass
class GridModel:
    """The part of a sweep that no scenario changes."""

    case: Case
    study: StudyGrid
    network: Network
    programs: list[Program]

    @cached_property
    def shown_buses(self) -> list[int]:
        return sorted(set(self.network.position) - set(self.study.grid.internal_buses))

    @cached_property
    def shown_positions(self) -> NDArray[np.int64]:
        return np.array([self.network.position[bus] for bus in self.shown_buses], dtype=np.int64)

    def recorded_units(self, signal: str) -> list[int]:
        """The positions of the units that have `signal`, in the order of its last dimension."""
        return sorted(
            unit
            for program in self.programs
            for name, member, _ in program.signals
            if name == signal
            for unit in program.wiring.units[member].tolist()
        )


@dataclass(frozen=True)
class Timetable:
    """The samples and the steps, on a clock that reads 0 at clearing. A fault begins inside a step."""

    samples: NDArray[np.float64]  # s
    instants: NDArray[np.float64]  # s; where steps begin and end
    sample_at: NDArray[np.int64]  # by instant: the sample taken there, or -1

    @staticmethod
    def of(case: Case, step: float) -> "Timetable":
        rate, longest = case.sweep.sample_rate, case.fault.duration[1]
        first = -math.ceil((longest + PREFAULT_TIME) * rate - 1e-9)
        last = math.ceil(case.sweep.duration * rate - 1e-9)
        instants, sample_at = [], []
        for sample in range(-math.ceil(longest * rate - 1e-9), last):
            parts = math.ceil((FAST_DIVISOR if sample / rate < FAST_UNTIL else 1) / (rate * step) - 1e-9)
            instants += [(sample + part / parts) / rate for part in range(parts)]
            sample_at += [sample - first] + [-1] * (parts - 1)
        return Timetable(
            np.arange(first, last + 1) / rate,
            np.array([*instants, last / rate]),
            np.array([*sample_at, last - first]),
        )


@dataclass
class Trajectories:
    """Arrays over scenarios first. Samples after the end of a run are missing."""

    voltage: NDArray[np.int16]  # (scenario, time, shown bus), in steps of VOLTAGE_RESOLUTION
    status: NDArray[np.int8]
    lost_synchronism: NDArray[np.bool_]
    signals: dict[str, NDArray[np.float32]]

    @staticmethod
    def missing(model: GridModel, timetable: Timetable, count: int) -> "Trajectories":
        shape, buses = (count, len(timetable.samples)), len(model.shown_buses)
        widths = {
            name: buses if name == "bus_angle" else len(model.recorded_units(name))
            for name in model.case.sweep.record
        }
        return Trajectories(
            np.full((*shape, buses), MISSING_VOLTAGE, dtype=np.int16),
            np.full(count, Status.VALID, dtype=np.int8),
            np.zeros(count, dtype=bool),
            {name: np.full((*shape, width), np.nan, dtype=np.float32) for name, width in widths.items()},
        )
