"""The compiled engine behind the contract: it turns switchings into arrays, and calls the time loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numba import cfunc, from_dtype, njit
from numpy.typing import NDArray

from stvs_sim.codegen.lanes import REGISTER_BYTES, kernel_signature, row_type
from stvs_sim.codegen.layout import KERNELS
from stvs_sim.codegen.program import Program
from stvs_sim.common import cache as code_cache
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.compiled import integrator
from stvs_sim.engines.compiled.columns import Columns
from stvs_sim.engines.compiled.state import CLOCK, FLAG_ROWS, LANE, Accuracy, Batch, Lanes, System
from stvs_sim.engines.contract import EARLIEST_END, LONGEST_STEP, POLE_SLIP, Trajectories
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.switching import Switching, admittance

STEP_ERROR = 2e-4  # pu, where the longest step is LONGEST_STEP
STEP_RANGE = 32  # the longest step over the shortest
NETWORK_ERROR = 1e-4  # pu
SINGLE_FROM_STEP = 0.009  # s; in shorter steps, float32 would round away much of a slow state's change
SINGLE_ROUNDING = 5e-5  # pu: the most by which float32 may move the network's solution
NARROW_FROM_ROWS = 16_000  # about 350 buses, whose table is 1 MB in rows of 64 bytes
UNSOLVED_ERROR, UNSOLVED_TIME = 0.01, 0.02  # pu, s


class CompiledEngine:
    def __init__(self, model: GridModel, programs: list[Program]) -> None:
        self.model, self.columns = model, Columns(model, programs)
        self.state_size: int | None = self.columns.size
        self._systems: dict[str, System] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_systems": {}}  # they hold addresses in this process

    def prepare(self, step: float) -> None:
        self.system(self.precision(step))

    def precision(self, step: float) -> str:
        """float32 steps twice as many runs at once, and is used where its rounding is far below the steps' error."""
        constants = np.concatenate([program.constants.ravel() for _, program in self.columns.members])
        enough = (
            self._longest(step) >= SINGLE_FROM_STEP
            and self.model.network_condition * np.finfo(np.float32).epsneg <= SINGLE_ROUNDING
            and np.all(abs(constants[np.isfinite(constants)]) < np.finfo(np.float32).max)
        )
        return "float32" if enough else "float64"

    def row_type(self, precision: str) -> np.dtype:
        """A large grid's table would outgrow the cache in the widest registers, and gain nothing by them."""
        return row_type(precision, REGISTER_BYTES if self.columns.size < NARROW_FROM_ROWS else 32)

    def system(self, precision: str) -> System:
        if precision not in self._systems:
            _integrator(row := self.row_type(precision))
            compiled = (_kernels(each.source, family.title, row) for family, each in self.columns.members)
            addresses = [[own[name].address if name in own else 0 for name in KERNELS] for own in compiled]
            self._systems[precision] = self.columns.system(addresses, precision)
        return self._systems[precision]

    def _longest(self, step: float) -> float:
        return min(step, *(program.longest_step for _, program in self.columns.members))

    def start(
        self,
        points: OperatingPoints,
        lines_out: NDArray[np.bool_],
        status: NDArray[np.int8],
        samples: NDArray[np.float64],
        step: float,
    ) -> CompiledRuns:
        clocks = np.zeros(len(status), CLOCK)
        clocks["time"], clocks["ended"] = samples[0], status != Status.VALID
        # Halving the longest step halves every step, until their error is that of the network's iteration.
        step_error = max(STEP_ERROR * (step / LONGEST_STEP) ** 2, NETWORK_ERROR / 4)
        longest = self._longest(step)
        accuracy = Accuracy(
            shortest=min(step / STEP_RANGE, longest),
            longest=longest,
            step_error=step_error,
            network_error=NETWORK_ERROR,
            unsolved_error=UNSOLVED_ERROR,
            unsolved_time=UNSOLVED_TIME,
            pole_slip=POLE_SLIP,
            earliest_end=EARLIEST_END,
            resolution=VOLTAGE_RESOLUTION,
        )
        result = Trajectories.empty(self.model, len(samples), status)
        width = sum(self.columns.signal_widths.values())
        signals = np.full((len(status), len(samples), width), np.nan, dtype=np.float32)
        columns = self.columns.at_start(points, lines_out, self.precision(step))
        return CompiledRuns(self, accuracy, samples, columns, clocks, signals, result)


@dataclass
class CompiledRuns:
    engine: CompiledEngine
    accuracy: Accuracy
    samples: NDArray[np.float64]
    columns: NDArray[np.floating]
    clocks: NDArray[np.void]
    signals: NDArray[np.float32]  # all of them, side by side
    result: Trajectories
    steps: int = 0  # that the lanes have taken together

    def take(self, rows: NDArray) -> Self:
        columns, result = self.columns[rows], self.result.take(rows)
        return replace(
            self, columns=columns, clocks=self.clocks[rows], signals=self.signals[rows], result=result
        )

    def advance(self, until: float, before: Sequence[Switching], then: Sequence[Switching]) -> Trajectories:
        precision, result = self.columns.dtype.name, self.result
        system, row = self.engine.system(precision), self.engine.row_type(precision)
        started, present = ~self.clocks["ended"], self.clocks.copy()
        batch = Batch(
            *(self.columns, self.clocks, *self._switchings([*before, *then]), until, self.samples),
            *(result.voltage, self.signals, present, result.present_voltage, result.remaining),
        )
        self.steps += _integrator(row)(system, self.accuracy, batch, self._lanes(system, row))
        result.lost_synchronism[:] = present["lost_synchronism"]
        failed = present["unsolved"][started] > UNSOLVED_TIME
        result.status[started] = np.where(failed, Status.SOLVER_FAILURE, Status.VALID)
        signals = self.signals
        for name, width in self.engine.columns.signal_widths.items():
            values, signals = signals[..., :width], signals[..., width:]
            if name == "bus_angle":
                values = np.degrees(np.arctan2(*np.split(values, 2, axis=2)[::-1]))
            result.signals[name] = values
        return result

    def _switchings(self, switchings: Sequence[Switching]) -> tuple[NDArray, NDArray, NDArray]:
        """The three arrays of a `Batch` that hold them, by run and then by time."""
        columns = self.engine.columns
        runs = np.concatenate([np.empty(0, np.int64), *(each.scenarios for each in switchings)])
        first = np.searchsorted(np.sort(runs), np.arange(len(self.clocks) + 1))
        times, rows = (
            np.empty(len(runs)),
            np.empty((len(runs), columns.past - columns.faulted), self.columns.dtype),
        )
        places, units = first[:-1].copy(), columns.connected - columns.faulted
        for each in switchings:
            own = places[each.scenarios]
            times[own], rows[own, units:] = each.time, each.connected
            rows[own, 0] = np.bincount(each.faults.scenario, minlength=len(own))
            rows[own, 1:units] = admittance(self.engine.model, each, each.faults).view(float)
            places[each.scenarios] += 1
        return first, times, rows

    def _lanes(self, system: System, row: np.dtype) -> Lanes:
        buses, entries, recorded = map(len, (system.order, self.engine.model.network.intact, system.recorded))
        lanes = np.zeros(row["lanes"].shape, LANE)
        lanes["run"] = -1
        sizes = self.columns.shape[1], FLAG_ROWS, 2 * entries, 2 * buses, 2 * buses, 3 * recorded, recorded
        table, *others = (_table(rows, row) for rows in sizes)
        return Lanes._make([table, np.zeros(len(lanes), CLOCK), lanes, *others])


def _table(rows: int, row: np.dtype) -> NDArray[np.void]:
    """Zeros that start on a cache line."""
    memory = np.zeros(rows * row.itemsize + 64, np.uint8)
    return np.ndarray(rows, row, memory, -memory.ctypes.data % 64)


@cache
def _integrator(row: np.dtype) -> Any:
    compiler, sources = partial(njit, nogil=True, _nrt=False), sorted(Path(__file__).parent.glob("*.py"))
    return code_cache.compile_cached(
        integrator.integrate,
        compiler,
        integrator.signature(from_dtype(row)),
        "the integrator",
        sources,
    )


@cache
def _kernels(source: str, title: str, row: np.dtype) -> dict[str, Any]:
    module, signature = code_cache.import_source(source), kernel_signature(from_dtype(row))
    return {
        name: code_cache.compile_cached(getattr(module, name), cfunc, signature, f"{title} ({name})")
        for name in KERNELS
        if hasattr(module, name)
    }
