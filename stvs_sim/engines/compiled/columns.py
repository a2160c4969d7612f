"""Lays a grid out as the column of numbers that holds one run's state, and fills it for the start."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.codegen import layout
from stvs_sim.codegen.program import Program
from stvs_sim.engines.compiled.sparse import substitution
from stvs_sim.engines.compiled.state import System
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.network import Indices
from stvs_sim.grid.operating_points import OperatingPoints


class Columns:
    def __init__(self, model: GridModel, programs: list[Program]) -> None:
        self.model, self.members = model, list(zip(model.families, programs, strict=True))
        self.iterated, self.reached = self._partition()
        varying = [family.ports[:, program.varying_ports].ravel() for family, program in self.members]
        self.varying = np.unique(np.concatenate(varying))
        self.guessed = np.union1d(self.iterated, self.varying)
        buses, units = len(model.stored_buses), len(model.unit_loads)
        # An angle is recorded as its cosine and its sine.
        self.signal_widths = {
            name: 2 * buses if name == "bus_angle" else len(model.recorded_units(name))
            for name in model.case.sweep.record
        }
        sizes = [
            layout.HEADER_ROWS + layout.BUS_ROWS * model.network.size,
            *(1, 2 * len(model.network.intact), units),
            *(
                2 * (buses + sum(self.signal_widths.values())),
                model.network.size,
                3 * len(self.guessed),
                2 * model.network.size,
            ),
            *(len(program.constants) * program.row_count for program in programs),
        ]
        starts = np.cumsum(sizes).tolist()
        (
            self.faulted,
            _,
            self.connected,
            self.past,
            self.predicted,
            self.guess,
            self.factored,
            *self.plants,
            self.size,
        ) = starts

    def system(self, kernels: list[list[int]], precision: str) -> System:
        """`kernels` has the addresses of each family's."""
        families, constants, ports = [], [np.empty(0)], [np.empty(0, np.int64)]
        for (family, program), addresses, first in zip(self.members, kernels, self.plants, strict=True):
            families.append(
                [*addresses, first, sum(map(len, constants)), sum(map(len, ports)), len(family.ports)]
            )
            constants.append(program.constants.ravel())
            shares = [self.connected + units for units in family.units.values()]
            ports.append(np.column_stack([_bus_rows(family.ports), *shares]).ravel())
        stored = _bus_rows(self.model.stored_positions)
        signals = [
            np.concatenate([stored + layout.COSINE, stored + layout.SINE])
            if name == "bus_angle"
            else self._outputs(name)[1]
            for name in self.signal_widths
        ]
        remaining = self.connected + np.arange(len(self.model.unit_loads))
        np.put(remaining, *self._outputs("remaining"))
        pattern = self.model.network.pattern
        return System(
            order=pattern.order,
            start=pattern.start,
            targets=pattern.targets,
            iterated=self.iterated,
            inner=substitution(pattern, self.reached),
            outer=substitution(pattern, ~self.reached),
            varying=self.varying,
            guessed=self.guessed,
            families=np.array(families, dtype=np.int64),
            constants=np.concatenate(constants, dtype=precision),
            ports=np.concatenate(ports),
            recorded=np.concatenate([stored + layout.MAGNITUDE, *signals]),
            swings=self._outputs("swing")[1],
            remaining=remaining,
            faulted_row=self.faulted,
            past_row=self.past,
            predicted_row=self.predicted,
            guess_row=self.guess,
            factored_row=self.factored,
        )

    def at_start(self, points: OperatingPoints, lines_out: NDArray[np.bool_], precision: str) -> NDArray:
        """(scenario, row)"""
        network, columns = self.model.network, np.zeros((len(lines_out), self.size), precision).T

        def fill(first: int, count: int, width: int, values: list[Any]) -> None:
            for row, value in enumerate(values):
                columns[first + row : first + count * width : width] = value

        polar = [points.magnitude.T, np.cos(points.angle.T), np.sin(points.angle.T)]
        fill(layout.HEADER_ROWS, network.size, layout.BUS_ROWS, polar)
        fill(self.guess, len(self.guessed), 3, [part[self.guessed] for part in polar])
        columns[self.faulted + 1 : self.connected] = network.admittance(lines_out).view(float).T
        columns[self.connected : self.past] = points.online.T
        for (family, program), first in zip(self.members, self.plants, strict=True):
            fill(first, len(family.ports), program.row_count, program.starting_rows(family.inputs(points)))
        return columns.T

    def _outputs(self, name: str) -> tuple[Indices, Indices]:
        """The units that have an output, in order, and its row in each."""
        rows = sorted(
            (unit, first + plant * program.row_count + row)
            for (family, program), first in zip(self.members, self.plants, strict=True)
            for (output, member), row in program.outputs.items()
            if output == name
            for plant, unit in enumerate(family.units[member].tolist())
        )
        units, places = np.array(rows, dtype=np.int64).reshape(-1, 2).T.copy()
        return units, places

    def _partition(self) -> tuple[Indices, NDArray[np.bool_]]:
        """The buses to iterate on, and whether those reach each bus in the elimination."""
        order, start, neighbour, _ = self.model.network.pattern
        reached = np.zeros(len(order), dtype=bool)
        for family, program in self.members:
            reached[family.ports[:, program.iterated_ports]] = True
        iterated = np.flatnonzero(reached)
        for stage, bus in enumerate(order):
            reached[neighbour[start[stage] : start[stage + 1]]] |= reached[bus]
        return iterated, reached


def _bus_rows(positions: Indices) -> Indices:
    return layout.HEADER_ROWS + layout.BUS_ROWS * positions
