"""Complex sparse LDU, in every lane at once. Entry `e` of a table is rows `2 e` (real) and `2 e + 1`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.codegen.lanes import helper, load, store
from stvs_sim.engines.compiled.state import Substitution
from stvs_sim.grid.network import Pattern


def substitution(pattern: Pattern, chosen: NDArray[np.bool_]) -> Substitution:
    """The operations of the `chosen` buses, as flat lists: loops over each bus's few links take twice as long."""
    order, start, neighbour, _ = pattern
    own, lower = np.repeat(order, np.diff(start)), len(order) + 2 * np.arange(len(neighbour))
    forward, backward = np.c_[neighbour, lower, own], np.c_[own, lower + 1, neighbour]
    parts = forward[chosen[own]], np.flatnonzero(chosen), backward[chosen[own]][::-1]
    return Substitution._make(np.ascontiguousarray(part, np.uint32) for part in parts)


@helper
def get(table: Any, entry: int) -> tuple[Any, Any]:
    return load(table, 2 * entry), load(table, 2 * entry + 1)


@helper
def put(table: Any, entry: int, real: Any, imag: Any) -> None:
    store(table, 2 * entry, real)
    store(table, 2 * entry + 1, imag)


@helper
def _multiply(table: Any, entry: int, factor: tuple[Any, Any]) -> None:
    (real, imag), (fr, fi) = get(table, entry), factor
    put(table, entry, real * fr - imag * fi, real * fi + imag * fr)


@helper
def _subtract_product(table: Any, entry: int, first: tuple[Any, Any], second: tuple[Any, Any]) -> None:
    (real, imag), (ar, ai), (br, bi) = get(table, entry), first, second
    put(table, entry, real - ar * br + ai * bi, imag - ar * bi - ai * br)


@helper
def factorise(order: NDArray, start: NDArray, targets: NDArray, lu: Any) -> None:
    """Overwrite the matrix with the inverse of D, and with L and U, which have unit diagonals."""
    size, update = len(order), np.uint64(0)
    for k in range(size):
        real, imag = get(lu, order[k])
        scale = 1.0 / (real * real + imag * imag)
        inverse = real * scale, 0.0 - imag * scale
        put(lu, order[k], *inverse)
        first, end = size + 2 * start[k], size + 2 * start[k + 1]
        for lower in range(first, end, 2):
            _multiply(lu, lower, inverse)
            factor = get(lu, lower)
            for upper in range(first + 1, end, 2):
                _subtract_product(lu, targets[update], factor, get(lu, upper))
                update += np.uint64(1)
        for upper in range(first + 1, end, 2):
            _multiply(lu, upper, inverse)


@helper
def _eliminate(links: NDArray, lu: Any, x: Any) -> None:
    for link in range(len(links)):
        _subtract_product(x, links[link, 0], get(lu, links[link, 1]), get(x, links[link, 2]))


@helper
def forward(part: Substitution, lu: Any, x: Any) -> None:
    """Forward substitution over a `part` of the network, into which no unsolved bus may feed."""
    _eliminate(part.forward, lu, x)


@helper
def backward(part: Substitution, lu: Any, x: Any) -> None:
    """Back substitution over a `part` of the network, whose later neighbours must be solved or in it."""
    for bus in part.buses:
        _multiply(x, bus, get(lu, bus))
    _eliminate(part.backward, lu, x)
