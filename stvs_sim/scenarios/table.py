"""A table of scenarios, as arrays. Sampling is one source of such tables, and the caller is another."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.operating_points import ByScenario


@dataclass
class Conditions(ByScenario):
    """What sets the state of the grid before the first event."""

    load_level: NDArray[np.float64]
    motor_share: NDArray[np.float64]
    renewable_output: NDArray[np.float64]
    lines_out: NDArray[np.bool_]
    generators_out: NDArray[np.bool_]
    values: dict[str, NDArray[np.float64]]  # the device values that the case gives as ranges, by their keys

    @staticmethod
    def of_grid_data(study: StudyGrid) -> Conditions:
        return Conditions(
            load_level=np.ones((1, len(study.grid["PQ"]))),
            motor_share=np.zeros(1),
            renewable_output=np.zeros((1, len(study.plant_names))),
            lines_out=np.zeros((1, len(study.grid["Line"])), dtype=bool),
            generators_out=np.zeros((1, len(study.own_generators)), dtype=bool),
            values={},
        )

    def set_outages(self, row: int, elements: Collection[int]) -> None:
        out = np.isin(np.arange(self.lines_out.shape[1] + self.generators_out.shape[1]), list(elements))
        self.lines_out[row], self.generators_out[row] = np.split(out, [self.lines_out.shape[1]])


@dataclass
class Scenarios(Conditions):
    contingency: NDArray[np.object_]  # its name, or ""
    events: NDArray[np.void]  # (scenario, slot) of `events.EVENT`, in order of time

    def __len__(self) -> int:
        return len(self.events)
