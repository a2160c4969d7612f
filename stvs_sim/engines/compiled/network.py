"""Solves the network in every lane. A lane that has converged keeps its values while the others iterate."""

from typing import Any

from numpy.typing import NDArray

from stvs_sim.codegen.lanes import (
    absolute,
    any_lane,
    call_kernel,
    helper,
    load,
    pointer_to,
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
    MAGNITUDE,
    SINE,
    SOURCE_IMAG,
    SOURCE_REAL,
    SUSCEPTANCE,
)
from stvs_sim.engines.compiled.sparse import backward, factorise, forward, get, put
from stvs_sim.engines.compiled.state import (
    CURRENT,
    FIRST_CONSTANT,
    FIRST_PORT,
    FIRST_ROW,
    NETWORK_ERROR,
    PLANTS,
    RUNNING,
    STEP_RATIO,
    SWITCHED,
    Lanes,
    System,
)

MAX_ITERATIONS = 40
DAMP_AFTER = 6  # iterations
MOST_DRIFT = 0.02  # of an admittance from the one in the factors, as a share of that


@helper
def bus_row(bus: int) -> int:
    return HEADER_ROWS + BUS_ROWS * bus


@helper
def call_kernels(kernel: int, system: System, table: NDArray) -> None:
    families = system.families
    for index in range(len(families)):
        if families[index, kernel]:
            call_kernel(
                families[index, kernel],
                pointer_to(table, families[index, FIRST_ROW]),
                pointer_to(system.constants, families[index, FIRST_CONSTANT]),
                pointer_to(system.ports, families[index, FIRST_PORT]),
                families[index, PLANTS],
                pointer_to(table, 0),
            )


@helper
def solve(system: System, work: Lanes, tolerance: float, switched: bool) -> None:
    """Turn the devices' injections into the buses' voltages, and clear them for the next stage."""
    grid, x, lu = pointer_to(work.table, 0), pointer_to(work.solution, 0), pointer_to(work.factors, 0)
    stale = _stale_lanes(system, work)
    if any_lane(stale) or switched:
        _refactorise(system, work, stale)
    for bus in range(len(system.order)):
        put(x, bus, load(grid, bus_row(bus) + SOURCE_REAL), load(grid, bus_row(bus) + SOURCE_IMAG))
    # Factorising takes most of a large grid's time. So a small drift draws its current at the guessed voltage.
    for bus in system.varying:
        (g, b), (real, imag), (source_real, source_imag) = (
            _drift(system, grid, bus),
            _voltage(grid, bus),
            get(x, bus),
        )
        put(x, bus, source_real - (g * real - b * imag), source_imag - (g * imag + b * real))
    forward(system.outer, lu, x)
    if len(system.iterated):
        _iterate(system, work, tolerance)
    backward(system.outer, lu, x)
    for bus in range(len(system.order)):
        _set_voltage(grid, bus, *get(x, bus), 1.0)
        for term in range(SOURCE_REAL, CURRENT_REAL):
            store(grid, bus_row(bus) + term, 0.0)


@helper
def _drift(system: System, grid: Any, bus: int) -> tuple[Any, Any]:
    row, factored = bus_row(bus), system.factored_row + 2 * bus
    return load(grid, row + CONDUCTANCE) - load(grid, factored), load(grid, row + SUSCEPTANCE) - load(
        grid, factored + 1
    )


@helper
def _stale_lanes(system: System, work: Lanes) -> Any:
    """Those that have switched, or whose devices' admittances have drifted too far from the factors'."""
    grid, flags = pointer_to(work.table, 0), pointer_to(work.flags, 0)
    stale = load(flags, SWITCHED)
    store(flags, SWITCHED, 0.0)
    for bus in system.varying:
        (g, b), factored = _drift(system, grid, bus), system.factored_row + 2 * bus
        size = absolute(load(grid, factored)) + absolute(load(grid, factored + 1))
        stale = where(absolute(g) + absolute(b) > MOST_DRIFT * size, 1.0, stale)
    return stale * load(flags, RUNNING)


@helper
def _refactorise(system: System, work: Lanes, stale: Any) -> None:
    """Factorise in every lane, with the devices' present admittances in those that are `stale`."""
    grid, lu = pointer_to(work.table, 0), pointer_to(work.factors, 0)
    network, factored = (
        pointer_to(work.table, system.faulted_row + 1),
        pointer_to(work.table, system.factored_row),
    )
    for bus in range(len(system.order)):
        for part in range(2):
            row = 2 * bus + part
            devices = where(stale, load(grid, bus_row(bus) + CONDUCTANCE + part), load(factored, row))
            store(factored, row, devices)
            store(lu, row, load(network, row) + devices)
    for row in range(2 * len(system.order), len(work.factors)):
        store(lu, row, load(network, row))
    factorise(system.order, system.start, system.targets, lu)


@helper
def _iterate(system: System, work: Lanes, tolerance: float) -> None:
    """Iterate on just the part of the network that the nonlinear currents reach."""
    grid, flags, lu = pointer_to(work.table, 0), pointer_to(work.flags, 0), pointer_to(work.factors, 0)
    x, reduced = pointer_to(work.solution, 0), pointer_to(work.reduced, 0)
    for bus in system.inner.buses:
        put(reduced, bus, *get(x, bus))
    for iteration in range(MAX_ITERATIONS):
        for bus in system.iterated:
            store(grid, bus_row(bus) + CURRENT_REAL, load(reduced, 2 * bus))
            store(grid, bus_row(bus) + CURRENT_IMAG, load(reduced, 2 * bus + 1))
        call_kernels(CURRENT, system, work.table)
        for bus in system.inner.buses:
            put(x, bus, *get(reduced, bus))
        for bus in system.iterated:
            put(x, bus, load(grid, bus_row(bus) + CURRENT_REAL), load(grid, bus_row(bus) + CURRENT_IMAG))
        forward(system.inner, lu, x)
        backward(system.inner, lu, x)
        store(flags, NETWORK_ERROR, _largest_move(system.iterated, grid, x))
        moving = load(flags, RUNNING) * (load(flags, NETWORK_ERROR) > tolerance)
        if not any_lane(moving):
            break
        _move_guess(system.iterated, grid, x, moving, 1.0 if iteration < DAMP_AFTER else 0.5)


@helper
def _voltage(grid: Any, bus: int) -> tuple[Any, Any]:
    magnitude = load(grid, bus_row(bus) + MAGNITUDE)
    return magnitude * load(grid, bus_row(bus) + COSINE), magnitude * load(grid, bus_row(bus) + SINE)


@helper
def _set_voltage(grid: Any, bus: int, real: Any, imag: Any, lanes: Any) -> None:
    magnitude, row = sqrt(real * real + imag * imag + 1e-30), bus_row(bus)
    inverse = 1.0 / magnitude
    store(grid, row + MAGNITUDE, where(lanes, magnitude, load(grid, row + MAGNITUDE)))
    store(grid, row + COSINE, where(lanes, real * inverse, load(grid, row + COSINE)))
    store(grid, row + SINE, where(lanes, imag * inverse, load(grid, row + SINE)))


@helper
def _largest_move(buses: NDArray, grid: Any, x: Any) -> Any:
    largest = 0.0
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
def extrapolate(system: System, work: Lanes) -> None:
    """Guess that each voltage goes on scaling and turning as in the last step."""
    grid, ratio = pointer_to(work.table, 0), load(pointer_to(work.flags, 0), STEP_RATIO)
    for index in range(len(system.guessed)):
        row, last = bus_row(system.guessed[index]), system.guess_row + 3 * index
        v, c, s = load(grid, row + MAGNITUDE), load(grid, row + COSINE), load(grid, row + SINE)
        last_v, last_c, last_s = load(grid, last), load(grid, last + 1), load(grid, last + 2)
        turn = ratio * (s * last_c - c * last_s)  # its tangent, nearly
        turn_c = 1.0 / sqrt(1.0 + turn * turn)
        scale = 1.0 + ratio * (v - last_v) / (v + last_v)
        store(grid, row + MAGNITUDE, v * scale * scale)
        store(grid, row + COSINE, (c - s * turn) * turn_c)
        store(grid, row + SINE, (s + c * turn) * turn_c)
        store(grid, last, v)
        store(grid, last + 1, c)
        store(grid, last + 2, s)
