"""The reference engine: ANDES's own implicit solver, one scenario at a time, on a fixed timetable of steps.

It keeps no state between pauses. Each `advance` repeats the runs from their start.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stvs_sim.andes_adapter.generated_code import generate_code
from stvs_sim.andes_adapter.solver import NoSolution, Solver
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.contract import EARLIEST_END, POLE_SLIP, Trajectories
from stvs_sim.grid.load_records import trips_thermally
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.events import TICK
from stvs_sim.scenarios.switching import Switching

STEP = 0.01  # s, at most
FAST_FOR, FAST_DIVISOR = 0.5, 4  # s after a switching, for which the step is that many times shorter
STALLING_DIVISOR = 16  # in its place where compressors can stall: a millisecond can decide whether they do


@dataclass
class ReferenceEngine:
    model: GridModel
    state_size: int | None = None

    def prepare(self, step: float) -> None:
        generate_code(self.model.study.grid)

    def start(
        self,
        points: OperatingPoints,
        lines_out: NDArray[np.bool_],
        status: NDArray[np.int8],
        samples: NDArray[np.float64],
        step: float,
    ) -> ReferenceRuns:
        result = Trajectories.empty(self.model, len(samples), status)
        return ReferenceRuns(
            self.model, samples, min(step, STEP), points, lines_out, status, result, [[]] * len(status)
        )


@dataclass
class ReferenceRuns:
    model: GridModel
    samples: NDArray[np.float64]
    step: float  # s
    points: OperatingPoints
    lines_out: NDArray[np.bool_]
    status: NDArray[np.int8]  # at the start
    result: Trajectories
    past: list[list[Switching]]  # by run

    def take(self, rows: NDArray) -> Self:
        own = self.points.take(rows), self.lines_out[rows], self.status[rows], self.result.take(rows)
        return type(self)(self.model, self.samples, self.step, *own, [self.past[row] for row in rows])

    def advance(self, until: float, before: Sequence[Switching], then: Sequence[Switching]) -> Trajectories:
        self.result = result = Trajectories.empty(self.model, len(self.samples), self.status)
        for run in np.flatnonzero(self.status == Status.VALID).tolist():
            self.past[run] = self.past[run] + _of_run(before, run)
            switchings = self.past[run] + _of_run(then, run)
            with np.errstate(all="ignore"):
                solver = Solver(
                    self.model, self.points.take(np.array([run])), self.lines_out[run], switchings
                )
                try:
                    if solver.is_steady:
                        self._follow(solver, switchings, until, result.take(slice(run, run + 1)))
                    else:
                        result.status[run] = Status.NOT_STEADY
                except NoSolution:
                    result.status[run] = Status.SOLVER_FAILURE
        return result

    def _follow(
        self, solver: Solver, switchings: list[Switching], until: float, result: Trajectories
    ) -> None:
        """`result` is a view of this run's."""
        waiting = {float(each.time[0]): each for each in switchings}
        samples = {round(time, 9): index for index, time in enumerate(self.samples.tolist())}
        divisor = STALLING_DIVISOR if trips_thermally(self.model.study.grid) else FAST_DIVISOR
        now, switched, faulted = min([0.0, *waiting]), -np.inf, False
        for instant in sorted(time for time in {*waiting, *samples, until} if time < until + TICK):
            if instant > now:
                step = self.step / (divisor if now < switched + FAST_FOR - TICK else 1)
                parts = math.ceil((instant - now) / step - 1e-6)
                for _ in range(parts):
                    solver.advance((instant - now) / parts)
                now = instant
            if instant in waiting:
                solver.switch(waiting[instant])
                switched, faulted = instant, len(waiting[instant].faults.line) > 0
            if instant in samples:
                self._record(solver, result, samples[instant], faulted)
                result.lost_synchronism |= solver.rotor_spread() > POLE_SLIP
                if result.lost_synchronism[0] and instant >= EARLIEST_END:
                    break
        else:
            result.present_voltage[0] = abs(solver.voltages()[self.model.stored_positions])
        result.remaining[0] = solver.remaining()

    def _record(self, solver: Solver, result: Trajectories, sample: int, faulted: bool) -> None:
        voltages, highest = solver.voltages()[self.model.stored_positions], np.iinfo(np.int16).max
        steps = np.rint(abs(voltages) / VOLTAGE_RESOLUTION)
        if steps.max() >= highest and not faulted:
            raise NoSolution
        result.voltage[0, sample] = np.minimum(steps, highest)
        for name, recorded in result.signals.items():
            recorded[0, sample] = np.angle(voltages, deg=True) if name == "bus_angle" else solver.signal(name)


def _of_run(switchings: Sequence[Switching], run: int) -> list[Switching]:
    return [each.of(int(index)) for each in switchings for index in np.flatnonzero(each.scenarios == run)]
