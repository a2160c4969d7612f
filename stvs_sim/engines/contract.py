"""What the simulator asks of an engine, and what it gets back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from stvs_sim.dataset import MISSING_VOLTAGE
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import ByScenario, OperatingPoints
from stvs_sim.scenarios.switching import Switching

LONGEST_STEP = 0.04  # s
EARLY_TIME = 0.35  # s after clearing: the longest window that the paper's classifiers see
EARLIEST_END = 0.5  # s after clearing, before which a run that has lost synchronism goes on
POLE_SLIP = math.pi  # rad: synchronism is lost once two rotors have turned this far against each other


@dataclass
class Trajectories(ByScenario):
    """What the runs of a batch have done so far. Samples that a run has not reached are missing."""

    voltage: NDArray[np.int16]  # (scenario, time, stored bus), in steps of VOLTAGE_RESOLUTION
    signals: dict[str, NDArray[np.float32]]  # (scenario, time, stored bus or unit that has the signal)
    status: NDArray[np.int8]
    lost_synchronism: NDArray[np.bool_]
    present_voltage: NDArray[np.float64]  # (scenario, stored bus), in pu; NaN once a run has ended early
    remaining: NDArray[np.float64]  # (scenario, unit): the share that is neither switched off nor tripped

    @staticmethod
    def empty(model: GridModel, samples: int, status: NDArray[np.int8]) -> Trajectories:
        count, buses = len(status), len(model.stored_buses)
        widths = {
            name: buses if name == "bus_angle" else len(model.recorded_units(name))
            for name in model.case.sweep.record
        }
        return Trajectories(
            np.full((count, samples, buses), MISSING_VOLTAGE, dtype=np.int16),
            {
                name: np.full((count, samples, width), np.nan, dtype=np.float32)
                for name, width in widths.items()
            },
            status.copy(),
            np.zeros(count, dtype=bool),
            np.full((count, buses), np.nan),
            np.ones((count, len(model.unit_loads))),
        )


class Runs(Protocol):
    """A batch of scenarios inside an engine. Those that do not start as VALID are left alone."""

    result: Trajectories

    def advance(self, until: float, before: Sequence[Switching], then: Sequence[Switching]) -> Trajectories:
        """Simulate up to the time `until`, through the switchings `before` it, and show those that happen `then`.

        The next call gets the latter again, perhaps with more. The result must not depend on where runs paused.
        """

    def take(self, rows: NDArray) -> Self:
        """Copies of some runs, which go on by themselves."""


class Engine(Protocol):
    state_size: int | None  # the numbers that a run holds while it goes; None if runs go one at a time

    def prepare(self, step: float) -> None:
        """Compile what `start` needs for this `step`, so that workers find it in the cache."""

    def start(
        self,
        points: OperatingPoints,
        lines_out: NDArray[np.bool_],
        status: NDArray[np.int8],
        samples: NDArray[np.float64],
        step: float,
    ) -> Runs:
        """Runs at rest, which will record at the times `samples`, in steps of at most `step` s."""
