"""The default engine: generated kernels step LANES scenarios at a time on a factorised network."""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import cfunc, njit
from numpy.typing import NDArray

from stvs_sim.codegen import layout
from stvs_sim.codegen.lanes import KERNEL
from stvs_sim.codegen.layout import LANES
from stvs_sim.common import cache as code_cache
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.compiled import integrator
from stvs_sim.engines.contract import FAST_UNTIL, POLE_SLIP, GridModel, Timetable, Trajectories
from stvs_sim.scenarios.dispatch import OperatingPoints
from stvs_sim.scenarios.sampling import Scenarios

TOLERANCE = 1e-4  # pu: the last change of the voltages at converters
# A converter follows its bus's angle, and for an instant the network may have no solution that lets it.
# A run fails if that leaves errors above UNSOLVED_ERROR for longer than UNSOLVED_TIME in all.
UNSOLVED_ERROR, UNSOLVED_TIME = 0.01, 0.02  # pu, s


def prepare(model: GridModel) -> None:
    """Compile what `simulate` needs, so that workers find it in the cache."""
    _integrator()
    for program in model.programs:
        _kernels(program.source, program.title)


def simulate(
    model: GridModel, timetable: Timetable, scenarios: Scenarios, points: OperatingPoints
) -> Trajectories:
    count = len(points.solved)
    result = Trajectories.missing(model, timetable, count)
    # Repeat the last scenario to fill the last block's lanes.
    padded = np.minimum(np.arange(-(-count // LANES) * LANES), count - 1)
    scenarios, points = scenarios.take(padded), points.take(padded)
    tables, first_rows = _starting_tables(model, points)
    networks = _networks(model, scenarios, points)
    families, constants, ports = _families(model, first_rows)
    bus_rows = layout.HEADER_ROWS + layout.BUS_ROWS * model.shown_positions
    signal_rows = {
        name: np.concatenate([bus_rows + layout.COSINE, bus_rows + layout.SINE])
        if name == "bus_angle"
        else _signal_rows(model, first_rows, name)
        for name in result.signals
    }
    all_signal_rows = np.concatenate([np.empty(0, np.int64), *signal_rows.values()])
    signals = np.full((count, len(timetable.samples), len(all_signal_rows)), np.nan, dtype=np.float32)
    partition, swing_rows = _partition(model), _signal_rows(model, first_rows, "swing")

    fault_start = -scenarios.fault_duration - 1e-12  # so that a sample at that instant is in the fault
    for row, before in enumerate(np.searchsorted(timetable.samples, fault_start[:count])):
        start = tables[row // LANES, :, row % LANES]
        result.voltage[row, :before] = np.rint(start[bus_rows] / VOLTAGE_RESOLUTION)
        signals[row, :before] = start[all_signal_rows]

    for block, (table, network) in enumerate(zip(tables, networks, strict=True)):
        lanes = slice(block * LANES, (block + 1) * LANES)
        outcome = np.zeros((4, LANES))
        outcome[integrator.FAULT_START], outcome[integrator.RUNNING] = fault_start[lanes], 1
        _integrator()(
            *(*model.network.pattern, *partition, network),
            *(families, constants, ports, table),
            *(timetable.instants, timetable.sample_at, bus_rows, all_signal_rows, swing_rows),
            *(TOLERANCE, UNSOLVED_ERROR, POLE_SLIP, FAST_UNTIL, VOLTAGE_RESOLUTION),
            *(outcome, result.voltage[lanes], signals[lanes]),
        )
        outcome = outcome[:, : count - lanes.start]
        result.lost_synchronism[lanes] = outcome[integrator.LOST] > 0
        result.status[lanes][outcome[integrator.UNSOLVED_TIME] > UNSOLVED_TIME] = Status.SOLVER_FAILURE

    for name, rows in signal_rows.items():
        values, signals = signals[..., : len(rows)], signals[..., len(rows) :]
        if name == "bus_angle":
            values = np.degrees(np.arctan2(*np.split(values, 2, axis=2)[::-1]))
        result.signals[name][:] = values
    return result


@cache
def _integrator() -> Any:
    return code_cache.compile_cached(
        integrator.integrate, partial(njit, nogil=True), integrator.SIGNATURE, "the integrator"
    )


@cache
def _kernels(source: str, title: str) -> dict[str, Any]:
    module = code_cache.import_source(source)
    names = [name for name in ("advance", "current") if hasattr(module, name)]
    return {
        name: code_cache.compile_cached(getattr(module, name), cfunc, KERNEL, f"{title} ({name})")
        for name in names
    }


def _in_blocks(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Zeros of (block, ..., lane) that start on a cache line."""
    memory = np.zeros(np.prod(shape) * LANES + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: len(memory) - 8].reshape(*shape, LANES)


def _starting_tables(model: GridModel, points: OperatingPoints) -> tuple[NDArray[np.float64], list[int]]:
    """Each block's table, and the first row of each program in it."""
    sizes = [len(program.constants) * program.row_count for program in model.programs]
    first_rows = np.cumsum([layout.HEADER_ROWS + layout.BUS_ROWS * model.network.size, *sizes]).tolist()
    tables = _in_blocks((len(points.solved) // LANES, first_rows[-1]))

    def fill(first: int, count: int, width: int, values: list[Any]) -> None:
        rows = tables[:, first : first + count * width].reshape(len(tables), count, width, LANES)
        for row, value in enumerate(values):
            by_scenario = np.ndim(value) == 2 and value.shape[1] > 1
            rows[:, :, row] = value.reshape(count, -1, LANES).swapaxes(0, 1) if by_scenario else value

    polar = [points.magnitude.T, np.cos(points.angle.T), np.sin(points.angle.T)]
    fill(layout.HEADER_ROWS, model.network.size, layout.BUS_ROWS, polar)
    for program, first in zip(model.programs, first_rows, strict=False):
        fill(
            first,
            len(program.constants),
            program.row_count,
            program.starting_rows(program.wiring.inputs(points)),
        )
    return tables, first_rows[:-1]


def _networks(model: GridModel, scenarios: Scenarios, points: OperatingPoints) -> NDArray[np.float64]:
    """The admittances in the fault and after it, with the static loads: (block, 2, row, lane)."""
    network = model.network
    cleared, buses = network.admittance(scenarios.lines_out), network.locate(model.study.grid["PQ"])
    np.add.at(cleared.T, buses, (points.static_load.conj() / points.magnitude[:, buses] ** 2).T)
    faulted = cleared.copy()
    network.apply_faults(
        faulted,
        scenarios.fault_line,
        scenarios.fault_bus,
        scenarios.fault_location,
        scenarios.fault_impedance,
    )
    if model.case.fault.trip_line:
        network.remove_lines(cleared, np.arange(len(cleared)), scenarios.fault_line)
    blocks = _in_blocks((len(cleared) // LANES, 2, 2 * cleared.shape[1]))
    for phase, values in enumerate((faulted, cleared)):
        blocks[:, phase] = values.view(float).reshape(len(blocks), LANES, -1).swapaxes(1, 2)
    return blocks


def _families(model: GridModel, first_rows: list[int]) -> tuple[NDArray, NDArray, NDArray]:
    """The integrator's table of kernels, with all their constants and ports."""
    families = []
    constants: list[float] = []
    ports: list[int] = []
    for program, first_row in zip(model.programs, first_rows, strict=True):
        kernels = _kernels(program.source, program.title)
        addresses = [kernels[name].address if name in kernels else 0 for name in ("advance", "current")]
        families.append([*addresses, first_row, len(constants), len(ports), len(program.constants)])
        constants += program.constants.ravel().tolist()
        ports += (layout.HEADER_ROWS + layout.BUS_ROWS * program.wiring.ports).ravel().tolist()
    return (
        np.array(families, dtype=np.int64),
        np.array(constants, dtype=float),
        np.array(ports, dtype=np.int64),
    )


def _partition(model: GridModel) -> list[NDArray[np.int64]]:
    """The buses to iterate on, the stages of the elimination that they reach, and the other stages."""
    order, start, neighbour, _ = model.network.pattern
    reached = np.zeros(len(order), dtype=bool)
    for program in model.programs:
        reached[program.wiring.ports[:, program.iterated_ports]] = True
    iterated = np.flatnonzero(reached)
    for stage, bus in enumerate(order):
        reached[neighbour[start[stage] : start[stage + 1]]] |= reached[bus]
    return [iterated, np.flatnonzero(reached[order]), np.flatnonzero(~reached[order])]


def _signal_rows(model: GridModel, first_rows: list[int], signal: str) -> NDArray[np.int64]:
    rows = {
        unit: first + plant * program.row_count + row
        for program, first in zip(model.programs, first_rows, strict=True)
        for name, member, row in program.signals
        if name == signal
        for plant, unit in enumerate(program.wiring.units[member].tolist())
    }
    return np.array([rows[unit] for unit in sorted(rows)], dtype=np.int64)
