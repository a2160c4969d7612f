"""The time loop of the compiled engine, for one block of LANES scenarios.

No lane's result depends on another's: a lane that has converged keeps its values while the others iterate.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from stvs_sim.codegen.lanes import (
    absolute,
    any_lane,
    call_kernel,
    helper,
    load,
    pointer_to,
    spread,
    sqrt,
    store,
    where,
)
from stvs_sim.codegen.layout import (
    BUS_ROWS,
    CONDUCTANCE,
    COSINE,
    CURRENT_IMAG,
    CURRENT_REAL,
    HEADER_ROWS,
    LANES,
    MAGNITUDE,
    SECOND_STAGE,
    SINE,
    SOURCE_IMAG,
    SOURCE_REAL,
    STEP,
    SUSCEPTANCE,
)
from stvs_sim.engines.compiled.sparse import backward, factorise, forward, get, put

MAX_ITERATIONS = 40
DAMP_AFTER = 6  # iterations

# Columns of `families`.
ADVANCE, CURRENT, FIRST_ROW, FIRST_CONSTANT, FIRST_PORT, PLANTS = range(6)
# Rows of `outcome`.
FAULT_START, RUNNING, LOST, UNSOLVED_TIME = range(4)

_INDICES, _FLOATS, _TABLE = types.int64[::1], types.float64[::1], types.float64[:, ::1]
SIGNATURE = types.void(
    *[_INDICES] * 7,
    types.float64[:, :, ::1],
    types.int64[:, ::1],
    _FLOATS,
    _INDICES,
    _TABLE,
    _FLOATS,
    *[_INDICES] * 4,
    *[types.float64] * 5,
    _TABLE,
    types.int16[:, :, ::1],
    types.float32[:, :, ::1],
)


def integrate(
    order: NDArray,
    start: NDArray,
    neighbour: NDArray,
    targets: NDArray,
    iterated: NDArray,  # buses with a current that is not linear in the voltage
    inner: NDArray,  # the stages of the elimination that those buses reach
    outer: NDArray,  # the other stages
    networks: NDArray,  # the admittances in the fault and after it
    families: NDArray,
    constants: NDArray,
    ports: NDArray,
    table: NDArray,  # the rows of layout.py, then those of the plants, at their starting values
    instants: NDArray,
    sample_at: NDArray,
    voltage_rows: NDArray,
    signal_rows: NDArray,
    swing_rows: NDArray,
    tolerance: float,  # pu
    unsolved_error: float,  # pu
    pole_slip: float,  # rad
    earliest_end: float,  # s
    resolution: float,  # pu
    outcome: NDArray,
    voltages: NDArray,
    signals: NDArray,
) -> None:
    size, entries = len(order), networks.shape[1] // 2
    # Working tables, aligned to cache lines: the factors, two vectors, and two records of the past.
    memory = np.zeros((2 * entries + 9 * size + 1) * LANES)
    first = (-np.int64(memory.ctypes.data) % 64) // 8
    lu = pointer_to(memory, first)
    x = pointer_to(memory, first + 2 * entries * LANES)
    reduced = pointer_to(memory, first + (2 * entries + 2 * size) * LANES)
    factored = pointer_to(memory, first + (2 * entries + 4 * size) * LANES)
    history = pointer_to(memory, first + (2 * entries + 6 * size) * LANES)
    grid, result = pointer_to(table, 0), pointer_to(outcome, 0)

    store(grid, STEP, spread(0.0))
    store(grid, SECOND_STAGE, spread(1.0))
    _call(ADVANCE, families, table, constants, ports)
    for half in range(2 * len(instants) - 1):
        now, second = half // 2, half % 2
        time = instants[now]
        later = instants[min(now + 1, len(instants) - 1)]
        begun = where(load(result, FAULT_START) > time, load(result, FAULT_START), time)
        step = where(begun < later, later - begun, 0.0)
        running = load(result, RUNNING)

        # Refactorise when the fault comes or goes, or a device changes its admittance.
        switched = second == 0 and (now == 0 or time == 0.0)
        drift = spread(0.0)
        for bus in range(size):
            row, (g, b) = _row(bus), get(factored, bus)
            drift = (
                drift
                + absolute(load(grid, row + CONDUCTANCE) - g)
                + absolute(load(grid, row + SUSCEPTANCE) - b)
            )
        if switched or any_lane(running * (drift > 0.0)):
            network = pointer_to(networks, 0 if time < 0 else 2 * entries * LANES)
            for entry in range(entries):
                g, b = get(network, entry)
                if entry < size:
                    own_g, own_b = (
                        load(grid, _row(entry) + CONDUCTANCE),
                        load(grid, _row(entry) + SUSCEPTANCE),
                    )
                    put(factored, entry, own_g, own_b)
                    g, b = g + own_g, b + own_b
                put(lu, entry, g, b)
            factorise(order, start, neighbour, targets, lu)

        if second:
            smooth = now > 0 and time != 0.0 and abs(later - 2 * time + instants[now - 1]) < 1e-9
            _extrapolate(iterated, grid, history, smooth)
        for bus in range(size):
            put(x, bus, load(grid, _row(bus) + SOURCE_REAL), load(grid, _row(bus) + SOURCE_IMAG))
        forward(order, start, neighbour, outer, lu, x)
        for k in inner:
            put(reduced, order[k], *get(x, order[k]))
        # Iterate on just the part of the network that the nonlinear currents reach.
        error = spread(0.0)
        for iteration in range(MAX_ITERATIONS if len(iterated) else 0):
            for bus in iterated:
                store(grid, _row(bus) + CURRENT_REAL, load(reduced, 2 * bus))
                store(grid, _row(bus) + CURRENT_IMAG, load(reduced, 2 * bus + 1))
            _call(CURRENT, families, table, constants, ports)
            for k in inner:
                put(x, order[k], *get(reduced, order[k]))
            for bus in iterated:
                put(x, bus, load(grid, _row(bus) + CURRENT_REAL), load(grid, _row(bus) + CURRENT_IMAG))
            forward(order, start, neighbour, inner, lu, x)
            backward(order, start, neighbour, inner, lu, x)
            error = _largest_move(iterated, grid, x)
            moving = running * (error > tolerance)
            if not any_lane(moving):
                break
            _move_guess(iterated, grid, x, moving, 1.0 if iteration < DAMP_AFTER else 0.5)
        backward(order, start, neighbour, outer, lu, x)
        for bus in range(size):
            _set_voltage(grid, bus, *get(x, bus), spread(1.0))
            for term in range(SOURCE_REAL, CURRENT_REAL):
                store(grid, _row(bus) + term, spread(0.0))
        unsolved = running * (error > unsolved_error) * step * 0.5
        store(result, UNSOLVED_TIME, load(result, UNSOLVED_TIME) + unsolved)

        store(grid, STEP, step)
        store(grid, SECOND_STAGE, spread(second))
        _call(ADVANCE, families, table, constants, ports)

        if second == 0 and sample_at[now] >= 0:
            _record(
                table, outcome, time, sample_at[now], voltage_rows, signal_rows, resolution, voltages, signals
            )
            lost = where(running * (_spread_of(grid, swing_rows) > pole_slip), 1.0, load(result, LOST))
            store(result, LOST, lost)
            store(result, RUNNING, where(lost * (time >= earliest_end), 0.0, load(result, RUNNING)))
            if not any_lane(load(result, RUNNING)):
                break
    memory[0] = 0.0  # keeps the memory alive for the pointers into it


@helper
def _row(bus: int) -> int:
    return HEADER_ROWS + BUS_ROWS * bus


@helper
def _call(kernel: int, families: NDArray, table: NDArray, constants: NDArray, ports: NDArray) -> None:
    for index in range(len(families)):
        if families[index, kernel]:
            call_kernel(
                families[index, kernel],
                pointer_to(table, families[index, FIRST_ROW] * LANES),
                pointer_to(constants, families[index, FIRST_CONSTANT]),
                pointer_to(ports, families[index, FIRST_PORT]),
                families[index, PLANTS],
                pointer_to(table, 0),
            )


@helper
def _voltage(grid: Any, bus: int) -> tuple[Any, Any]:
    magnitude = load(grid, _row(bus) + MAGNITUDE)
    return magnitude * load(grid, _row(bus) + COSINE), magnitude * load(grid, _row(bus) + SINE)


@helper
def _set_voltage(grid: Any, bus: int, real: Any, imag: Any, lanes: Any) -> None:
    magnitude, row = sqrt(real * real + imag * imag + 1e-30), _row(bus)
    inverse = 1.0 / magnitude
    store(grid, row + MAGNITUDE, where(lanes, magnitude, load(grid, row + MAGNITUDE)))
    store(grid, row + COSINE, where(lanes, real * inverse, load(grid, row + COSINE)))
    store(grid, row + SINE, where(lanes, imag * inverse, load(grid, row + SINE)))


@helper
def _largest_move(buses: NDArray, grid: Any, x: Any) -> Any:
    largest = spread(0.0)
    for bus in buses:
        (real, imag), (new_real, new_imag) = _voltage(grid, bus), get(x, bus)
        move = (new_real - real) * (new_real - real) + (new_imag - imag) * (new_imag - imag)
        largest = where(move > largest, move, largest)
    return sqrt(largest)


@helper
def _move_guess(buses: NDArray, grid: Any, x: Any, lanes: Any, share: float) -> None:
    for bus in buses:
        (real, imag), (new_real, new_imag) = _voltage(grid, bus), get(x, bus)
        _set_voltage(grid, bus, real + share * (new_real - real), imag + share * (new_imag - imag), lanes)


@helper
def _extrapolate(buses: NDArray, grid: Any, history: Any, smooth: bool) -> None:
    """Guess that each voltage scales and turns in this step as it did in the last."""
    for bus in buses:
        row = _row(bus)
        v, c, s = load(grid, row + MAGNITUDE), load(grid, row + COSINE), load(grid, row + SINE)
        if smooth:
            last_v, last_c, last_s = (
                load(history, 3 * bus),
                load(history, 3 * bus + 1),
                load(history, 3 * bus + 2),
            )
            turn_c, turn_s = c * last_c + s * last_s, s * last_c - c * last_s
            store(grid, row + MAGNITUDE, v * v / last_v)
            store(grid, row + COSINE, c * turn_c - s * turn_s)
            store(grid, row + SINE, c * turn_s + s * turn_c)
        store(history, 3 * bus, v)
        store(history, 3 * bus + 1, c)
        store(history, 3 * bus + 2, s)


@helper
def _spread_of(grid: Any, rows: NDArray) -> Any:
    """The highest less the lowest of `rows`, passing over NaN."""
    lowest, highest = spread(np.inf), spread(-np.inf)
    for row in rows:
        value = load(grid, row)
        lowest, highest = where(value < lowest, value, lowest), where(value > highest, value, highest)
    return highest - lowest


@helper
def _record(
    table: NDArray,
    outcome: NDArray,
    time: float,
    sample: int,
    voltage_rows: NDArray,
    signal_rows: NDArray,
    resolution: float,
    voltages: NDArray,
    signals: NDArray,
) -> None:
    scale = 1 / resolution
    for lane in range(len(voltages)):
        if outcome[RUNNING, lane] and time >= outcome[FAULT_START, lane]:
            storable = True
            for column in range(len(voltage_rows)):
                steps = table[np.uint64(voltage_rows[column]), lane] * scale + 0.5
                storable &= steps < 32767
                voltages[lane, sample, column] = np.int16(min(32767.0, steps))
            # It has diverged, unless a fault beside a series capacitor makes the network resonate.
            if not storable and time >= 0:
                outcome[RUNNING, lane], outcome[UNSOLVED_TIME, lane] = 0.0, np.inf
            for column in range(len(signal_rows)):
                signals[lane, sample, column] = table[signal_rows[column], lane]
