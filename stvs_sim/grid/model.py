"""A grid made ready to simulate: the part of a study that no scenario changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.families import PlantFamily
from stvs_sim.grid.network import Indices, Network
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.grid.topology import Topology


@dataclass
class GridModel:
    case: Case
    study: StudyGrid
    network: Network
    families: list[PlantFamily]
    network_condition: float = np.inf  # see `condition_at`

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.study, self.network)

    @cached_property
    def stored_buses(self) -> list[int]:
        grid, wanted = self.study.grid, self.case.sweep.buses
        known = set(self.network.position) - set(grid.internal_buses)
        if wanted == "all":
            return sorted(known)
        if wanted == "loads":
            if not (loaded := known & {load["bus"] for load in grid["PQ"] if load["p0"] > 0}):
                raise StvsError('sweep.buses: the grid has no load. Write "all", or list the buses.')
            return sorted(loaded)
        for bus in sorted(set(wanted) - known):
            raise StvsError(f"sweep.buses: the grid has no bus {bus} in service.")
        return sorted(set(wanted))

    @cached_property
    def stored_positions(self) -> Indices:
        return np.array([self.network.position[bus] for bus in self.stored_buses], dtype=np.int64)

    @cached_property
    def unit_loads(self) -> Indices:
        return np.array(self.study.unit_loads, dtype=np.int64)

    @cached_property
    def unit_buses(self) -> Indices:
        buses = np.zeros(len(self.unit_loads), dtype=np.int64)
        for family in self.families:
            for member, units in family.units.items():
                buses[units] = family.ports[:, family.unit_ports[member]]
        return buses

    @cached_property
    def grid_formers(self) -> Indices:
        """The units that can keep an island alive: the machines or, if there are none, the generators."""
        machines = [family.units[member] for family in self.families for member in family.machines]
        return np.concatenate(machines) if machines else np.arange(len(self.study.own_generators))

    def recorded_units(self, signal: str) -> list[int]:
        """The units that have `signal`, in the order of an engine's columns for it."""
        return sorted(
            unit
            for family in self.families
            for name, member in family.signals
            if name == signal
            for unit in family.units[member].tolist()
        )

    def condition_at(self, point: OperatingPoints) -> float:
        """The most that a voltage moves, in pu, for each share by which every bus's own admittance is off.

        A tie of next to no impedance makes it large, above all in a weak part of the grid.
        """
        values = self.network.intact.copy()
        np.add.at(values, self.unit_buses, self.unit_admittances(point)[0])
        return float(abs(self.network.voltages(values, abs(values[: self.network.size]))).max())

    def unit_admittances(self, points: OperatingPoints) -> NDArray[np.complex128]:
        """(scenario, unit): what each unit's current does at once when its voltage changes. A converter's is 0."""
        admittances = np.zeros(points.power.shape, dtype=complex)
        for family in self.families:
            parts = family.admittances(family.inputs(points)) if family.admittances else []
            for units, real, imag in zip(family.units.values(), parts[::2], parts[1::2], strict=False):
                admittances.T[units] = real + 1j * imag
        return np.where(points.online, np.nan_to_num(admittances), 0)
