"""Adds a case's renewable plants and load components to its grid."""

from copy import deepcopy
from dataclasses import dataclass

from stvs_sim.case import Case
from stvs_sim.grid.loads import MotorLoad, add_loads
from stvs_sim.grid.records import Grid, Record
from stvs_sim.grid.renewables import add_plants


@dataclass(frozen=True)
class StudyGrid:
    """A grid with everything on it. Its *units* are `grid.generators`, `motors`, and the rest of each load."""

    grid: Grid
    plant_names: list[str]  # of the case's renewables, which follow the grid's own generators
    motors: list[MotorLoad]
    statcoms: int = 0  # the case's, which are the last of `grid.generators`

    @property
    def own_generators(self) -> list[Record]:
        """The generators of the grid's data, which hold their bus voltages."""
        generators = self.grid.generators
        return generators[: len(generators) - len(self.plant_names) - self.statcoms]

    @property
    def unit_names(self) -> list[str]:
        names = [unit["name"] for unit in self.grid.generators] + [motor.name for motor in self.motors]
        return names + [load["name"] for load in self.grid["PQ"]]

    @property
    def unit_loads(self) -> list[int]:
        """By unit: the position of the load that it is part of, or -1."""
        motors = [motor.load for motor in self.motors]
        return [-1] * len(self.grid.generators) + motors + list(range(len(self.grid["PQ"])))


def compose(grid: Grid, case: Case) -> StudyGrid:
    grid = deepcopy(grid)
    plant_names = add_plants(grid, case)
    return StudyGrid(grid, plant_names, add_loads(grid, case), len(case.statcom))
