"""Newton's power flow for a batch of scenarios that share one sparsity pattern.

A bus with a range of reactive power holds its set point. At either end of the range it holds that end, and its
voltage gives way. The losses are an unknown of their own, which the buses share.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from stvs_sim.common.cache import compile_cached
from stvs_sim.grid.network import Network

TOLERANCE = 1e-8  # pu of power or voltage
ROUNDING = 1e-14  # of a bus's admittance: the least mismatch that the arithmetic can show beside a switch
MAX_ITERATIONS = 60
MAX_ANGLE_STEP, MAX_VOLTAGE_STEP = 1.0, 0.25  # rad; share of the magnitude
CHECK_LIMITS_BELOW = 0.1  # pu of mismatch
KEEP_JACOBIAN_BELOW = 0.02  # the mismatch as a share of the one before
_HOLDS_VOLTAGE, _AT_MOST, _AT_LEAST = 0, 1, -1
_inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)  # quicker to compile


class Schedule(NamedTuple):
    """What the buses inject, in pu. Arrays are (scenario, bus), unless marked."""

    power: NDArray[np.complex128]  # but for the reactive power of generators, and the parts of loads below
    share: NDArray[np.float64]  # of the active power that is lacking
    least_reactive: NDArray[np.float64]  # of the generators
    most_reactive: NDArray[np.float64]
    set_point: NDArray[np.float64]  # (bus)
    # The loads that depend on the voltage: their buses, and what two parts draw at 1 pu, by (scenario, load).
    load_bus: NDArray[np.int64]
    load_current: NDArray[np.complex128]
    load_admittance: NDArray[np.complex128]


class Solution(NamedTuple):
    magnitude: NDArray[np.float64]  # (scenario, bus)
    angle: NDArray[np.float64]
    reactive: NDArray[np.float64]  # of the generators
    shared: NDArray[np.float64]  # (scenario): the active power that was lacking; NaN without a solution


def solve_power_flow(
    network: Network, admittance: NDArray, schedule: Schedule, start: NDArray, reference: NDArray
) -> Solution:
    """`start` is the magnitude + j angle of each bus. Each scenario's `reference` bus keeps its angle."""
    count = len(admittance)
    magnitude, angle = np.tile(start.real, (count, 1)), np.tile(start.imag, (count, 1))
    solution = Solution(magnitude, angle, np.zeros_like(angle), np.empty(count))
    arrays = map(
        np.ascontiguousarray, (*network.pattern, *network.places.T, admittance, reference, *schedule)
    )
    # Made here, since Numba takes a second to compile its own allocation.
    scratch = np.empty((3, admittance.shape[1]), complex), np.empty((6, network.size), complex)
    _compiled()(*arrays, *solution, *scratch, np.empty(network.size, np.int64))
    return solution


@cache
def _compiled() -> Any:
    indices, vector = types.int64[::1], types.float64[::1]
    reals, phasors = types.float64[:, ::1], types.complex128[:, ::1]
    schedule = phasors, reals, reals, reals, vector, indices, phasors, phasors
    signature = (
        *[indices] * 6,
        phasors,
        indices,
        *schedule,
        reals,
        reals,
        reals,
        vector,
        phasors,
        phasors,
        indices,
    )
    return compile_cached(_solve_all, partial(njit, nogil=True), signature, "the power flow")


def _solve_all(
    order: NDArray, start: NDArray, neighbour: NDArray, targets: NDArray, rows: NDArray, columns: NDArray,
    admittance: NDArray, reference: NDArray,
    power: NDArray, share: NDArray, least: NDArray, most: NDArray, set_point: NDArray,
    load_bus: NDArray, load_current: NDArray, load_admittance: NDArray,
    magnitudes: NDArray, angles: NDArray, reactive: NDArray, shared: NDArray,
    by_entry: NDArray, by_bus: NDArray, state: NDArray,
) -> None:  # fmt: skip
    size, entries = len(order), admittance.shape[1]
    # A 2 x 2 block of the Jacobian is two complex columns: dS/d(angle) and dS/d(log magnitude).
    by_angle, by_magnitude, flow = by_entry[0], by_entry[1], by_entry[2]
    voltage, current, actual, slope, step, response = (
        by_bus[0],
        by_bus[1],
        by_bus[2],
        by_bus[3],
        by_bus[4],
        by_bus[5],
    )
    for case in range(len(power)):
        magnitude, angle, own = magnitudes[case], angles[case], admittance[case]
        for bus in range(size):
            gap = set_point[bus] - magnitude[bus]
            state[bus] = _AT_LEAST if gap < -TOLERANCE else _AT_MOST
            if most[case, bus] > least[case, bus] and abs(gap) <= TOLERANCE:
                state[bus] = _HOLDS_VOLTAGE
        shared[case], lacking, before = np.nan, 0.0, 0.0
        for _ in range(MAX_ITERATIONS):
            for bus in range(size):
                voltage[bus] = magnitude[bus] * complex(math.cos(angle[bus]), math.sin(angle[bus]))
                current[bus] = slope[bus] = 0
            for entry in range(entries):
                flow[entry] = own[entry] * voltage[columns[entry]]
                current[rows[entry]] += flow[entry]
            for bus in range(size):
                actual[bus] = voltage[bus] * current[bus].conjugate()
                step[bus] = power[case, bus] + lacking * share[case, bus] - actual[bus]
            for load in range(len(load_bus)):
                bus = load_bus[load]
                linear = load_current[case, load] * magnitude[bus]
                square = load_admittance[case, load] * magnitude[bus] * magnitude[bus]
                step[bus] -= linear + square
                slope[bus] += linear + 2 * square

            mismatch = 0.0
            for bus in range(size):
                reactive[case, bus] = -step[bus].imag
                step[bus] += 1j * _given(state[bus], least[case, bus], most[case, bus], reactive[case, bus])
                noise = ROUNDING * abs(own[bus].imag)
                mismatch = max(mismatch, abs(step[bus].real) - noise, abs(step[bus].imag) - noise)
            switched = False
            for bus in range(size if mismatch < CHECK_LIMITS_BELOW else 0):
                low, high, needed = least[case, bus], most[case, bus], reactive[case, bus]
                if state[bus] == _HOLDS_VOLTAGE and not low - TOLERANCE <= needed <= high + TOLERANCE:
                    state[bus], switched = _AT_MOST if needed > high else _AT_LEAST, True
                    step[bus] += 1j * (_given(state[bus], low, high, needed) - needed)
                elif high > low and state[bus] * (magnitude[bus] - set_point[bus]) > TOLERANCE:
                    state[bus], switched = _HOLDS_VOLTAGE, True
                    step[bus] = complex(step[bus].real, set_point[bus] / magnitude[bus] - 1)
            if not math.isfinite(lacking):
                break
            if mismatch < TOLERANCE and not switched:
                shared[case] = lacking
                break

            if switched or mismatch >= KEEP_JACOBIAN_BELOW * before:
                for entry in range(entries):
                    by_magnitude[entry] = voltage[rows[entry]] * flow[entry].conjugate()
                    by_angle[entry] = -1j * by_magnitude[entry]
                for bus in range(size):
                    by_angle[bus] += 1j * actual[bus]
                    by_magnitude[bus] += actual[bus] + slope[bus]
                for entry in range(entries):
                    if state[rows[entry]] == _HOLDS_VOLTAGE:
                        by_angle[entry] = by_angle[entry].real
                        by_magnitude[entry] = complex(by_magnitude[entry].real, 1.0 * (entry < size))
                # This term makes the matrix regular. It has no effect, since the reference's angle stays.
                by_angle[reference[case]] += abs(own[reference[case]])
                _factorise(order, start, targets, by_angle, by_magnitude)
                for bus in range(size):
                    response[bus] = share[case, bus]
                _substitute(order, start, neighbour, by_angle, by_magnitude, response)
            _substitute(order, start, neighbour, by_angle, by_magnitude, step)
            extra = -step[reference[case]].real / response[reference[case]].real
            excess = 1.0
            for bus in range(size):
                step[bus] += extra * response[bus]
                excess = max(
                    excess, abs(step[bus].real) / MAX_ANGLE_STEP, abs(step[bus].imag) / MAX_VOLTAGE_STEP
                )
            for bus in range(size):
                angle[bus] += step[bus].real / excess
                magnitude[bus] *= 1 + step[bus].imag / excess
                if state[bus] == _HOLDS_VOLTAGE:
                    magnitude[bus] = set_point[bus]
            lacking += extra / excess
            before = mismatch


@_inner
def _given(state: int, least: float, most: float, needed: float) -> float:
    """The reactive power that a bus's generators give."""
    return needed if state == _HOLDS_VOLTAGE else most if state == _AT_MOST else least


@_inner
def _times(first: complex, second: complex, vector: complex) -> complex:
    """The 2 x 2 block with columns `first` and `second`, times `vector`."""
    return complex(
        first.real * vector.real + second.real * vector.imag,
        first.imag * vector.real + second.imag * vector.imag,
    )


@_inner
def _factorise(order: NDArray, start: NDArray, targets: NDArray, first: NDArray, second: NDArray) -> None:
    """Gaussian elimination on 2 x 2 blocks, in place. It leaves each pivot inverted."""
    size, update = len(order), 0
    for k in range(size):
        bus = order[k]
        a, b = first[bus], second[bus]
        scale = 1 / (a.real * b.imag - a.imag * b.real)
        a, b = complex(scale * b.imag, -scale * a.imag), complex(-scale * b.real, scale * a.real)
        first[bus], second[bus] = a, b
        for upper in range(size + 2 * start[k] + 1, size + 2 * start[k + 1], 2):
            first[upper], second[upper] = _times(a, b, first[upper]), _times(a, b, second[upper])
        for link in range(start[k], start[k + 1]):
            left, right = first[size + 2 * link], second[size + 2 * link]
            for upper in range(size + 2 * start[k] + 1, size + 2 * start[k + 1], 2):
                first[targets[update]] -= _times(left, right, first[upper])
                second[targets[update]] -= _times(left, right, second[upper])
                update += 1


@_inner
def _substitute(
    order: NDArray, start: NDArray, neighbour: NDArray, first: NDArray, second: NDArray, x: NDArray
) -> None:
    """Solve with the factors. `x` goes in as the right-hand side."""
    size = len(order)
    for k in range(size):
        bus = order[k]
        x[bus] = _times(first[bus], second[bus], x[bus])
        for link in range(start[k], start[k + 1]):
            x[neighbour[link]] -= _times(first[size + 2 * link], second[size + 2 * link], x[bus])
    for k in range(size - 1, -1, -1):
        for link in range(start[k], start[k + 1]):
            upper = size + 2 * link + 1
            x[order[k]] -= _times(first[upper], second[upper], x[neighbour[link]])
