"""Newton's power flow for a batch of scenarios that share one sparsity pattern."""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from stvs_sim.common.cache import compile_cached
from stvs_sim.grid.network import Pattern

LOAD_BUS, GENERATOR_BUS, REFERENCE_BUS = 0, 1, 2
TOLERANCE = 1e-8  # pu of power
MAX_ITERATIONS = 30
SHARE_FROM, SHARE_UNTIL = 2, 5  # the iterations in which the reference bus hands its surplus to the others
MAX_ANGLE_STEP, MAX_VOLTAGE_STEP = 1.0, 0.25  # rad; share of the magnitude


def solve_power_flow(
    pattern: Pattern, admittance: NDArray, kind: NDArray, share: NDArray, power: NDArray, polar: NDArray
) -> NDArray[np.float64]:
    """Solve each scenario in place, and return the active power that it shared out (NaN: no solution).

    `power` (scenario, bus) goes in as the scheduled injection and comes out as the actual one. `polar` is
    magnitude + j angle: the set points and starting values, then the solution. Changes in the losses go to
    the buses in the proportions `share`.
    """
    return _compiled()(*pattern, admittance, kind, share, power, polar)


@cache
def _compiled() -> Any:
    indices, phasors = types.int64[::1], types.complex128[:, ::1]
    signature = (*[indices] * 4, phasors, types.int64[:, ::1], types.float64[:, ::1], phasors, phasors)
    return compile_cached(_solve_all, partial(njit, nogil=True), signature, "the power flow")


def _solve_all(
    order: NDArray,
    start: NDArray,
    neighbour: NDArray,
    targets: NDArray,
    admittance: NDArray,
    kind: NDArray,
    share: NDArray,
    power: NDArray,
    polar: NDArray,
) -> NDArray:
    size, entries = len(order), admittance.shape[1]
    rows, columns = np.arange(entries), np.arange(entries)
    for k in range(size):
        for link in range(start[k], start[k + 1]):
            rows[size + 2 * link] = columns[size + 2 * link + 1] = neighbour[link]
            columns[size + 2 * link] = rows[size + 2 * link + 1] = order[k]
    # A 2 x 2 block of the Jacobian is two complex columns: dS/d(angle) and dS/d(log magnitude).
    by_angle, by_magnitude = np.empty(entries, np.complex128), np.empty(entries, np.complex128)
    voltage, actual, step = (
        np.empty(size, np.complex128),
        np.empty(size, np.complex128),
        np.empty(size, np.complex128),
    )
    shared = np.empty(len(power))
    for case in range(len(power)):
        shared[case], surplus = np.nan, 0.0
        for iteration in range(MAX_ITERATIONS):
            for bus in range(size):
                voltage[bus], actual[bus] = polar[case, bus].real * np.exp(1j * polar[case, bus].imag), 0
            for entry in range(entries):
                flow = voltage[rows[entry]] * (admittance[case, entry] * voltage[columns[entry]]).conjugate()
                actual[rows[entry]] += flow
                by_angle[entry], by_magnitude[entry] = -1j * flow, flow
            for bus in range(size):
                by_angle[bus] += 1j * actual[bus]
                by_magnitude[bus] += actual[bus]
                if kind[case, bus] == REFERENCE_BUS and SHARE_FROM <= iteration < SHARE_UNTIL:
                    extra = (actual[bus] - power[case, bus]).real
                    surplus += extra
                    for other in range(size):
                        power[case, other] += extra * share[case, other]
            for entry in range(entries):
                by_angle[entry] = _free(by_angle[entry], kind[case, rows[entry]])
                by_magnitude[entry] = _free(by_magnitude[entry], kind[case, rows[entry]])
            balanced = iteration >= SHARE_UNTIL
            for bus in range(size):
                step[bus] = _free(power[case, bus] - actual[bus], kind[case, bus])
                balanced &= abs(step[bus]) < TOLERANCE
                by_angle[bus] += 1.0 * (kind[case, bus] == REFERENCE_BUS)
                by_magnitude[bus] += 1j * (kind[case, bus] != LOAD_BUS)
            if balanced:
                shared[case] = surplus
                break
            _solve_blocks(order, start, neighbour, targets, by_angle, by_magnitude, step)
            excess = 1.0
            for bus in range(size):
                excess = max(
                    excess, abs(step[bus].real) / MAX_ANGLE_STEP, abs(step[bus].imag) / MAX_VOLTAGE_STEP
                )
            for bus in range(size):
                polar[case, bus] += complex(polar[case, bus].real * step[bus].imag, step[bus].real) / excess
        for bus in range(size):
            power[case, bus] = actual[bus]
    return shared


@njit
def _free(power: complex, kind: int) -> complex:
    """The part of a bus's power that is scheduled."""
    return complex(power.real * (kind != REFERENCE_BUS), power.imag * (kind == LOAD_BUS))


@njit(error_model="numpy")
def _divide(vector: complex, first: complex, second: complex) -> complex:
    """The 2 x 2 block with columns `first` and `second`, inverted, times `vector`."""
    scale = 1 / (first.conjugate() * second).imag
    return complex(scale * (vector.conjugate() * second).imag, scale * (first.conjugate() * vector).imag)


@njit(error_model="numpy")
def _solve_blocks(
    order: NDArray,
    start: NDArray,
    neighbour: NDArray,
    targets: NDArray,
    first: NDArray,
    second: NDArray,
    x: NDArray,
) -> None:
    """Gaussian elimination on 2 x 2 blocks. `x` goes in as the right-hand side."""
    size, update = len(order), 0
    for k in range(size):
        bus = order[k]
        x[bus] = _divide(x[bus], first[bus], second[bus])
        for upper in range(size + 2 * start[k] + 1, size + 2 * start[k + 1], 2):
            first[upper] = _divide(first[upper], first[bus], second[bus])
            second[upper] = _divide(second[upper], first[bus], second[bus])
        for link in range(start[k], start[k + 1]):
            left, right = first[size + 2 * link], second[size + 2 * link]
            x[neighbour[link]] -= left * x[bus].real + right * x[bus].imag
            for upper in range(size + 2 * start[k] + 1, size + 2 * start[k + 1], 2):
                first[targets[update]] -= left * first[upper].real + right * first[upper].imag
                second[targets[update]] -= left * second[upper].real + right * second[upper].imag
                update += 1
    for k in range(size - 1, -1, -1):
        for link in range(start[k], start[k + 1]):
            upper, known = size + 2 * link + 1, x[neighbour[link]]
            x[order[k]] -= first[upper] * known.real + second[upper] * known.imag
