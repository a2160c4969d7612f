"""Complex sparse LU, in every lane at once. Entry `e` of a table is rows `2 e` (real) and `2 e + 1`."""

from typing import Any

from numpy.typing import NDArray

from stvs_sim.codegen.lanes import helper, load, store


@helper
def get(table: Any, entry: int) -> tuple[Any, Any]:
    return load(table, 2 * entry), load(table, 2 * entry + 1)


@helper
def put(table: Any, entry: int, real: Any, imag: Any) -> None:
    store(table, 2 * entry, real)
    store(table, 2 * entry + 1, imag)


@helper
def factorise(order: NDArray, start: NDArray, neighbour: NDArray, targets: NDArray, lu: Any) -> None:
    """Overwrite the matrix with L, the inverted diagonal, and U scaled to a unit diagonal."""
    size, update = len(order), 0
    for k in range(size):
        dr, di = get(lu, order[k])
        scale = 1.0 / (dr * dr + di * di)
        dr, di = dr * scale, 0.0 - di * scale
        put(lu, order[k], dr, di)
        for link in range(start[k], start[k + 1]):
            ur, ui = get(lu, size + 2 * link + 1)
            put(lu, size + 2 * link + 1, ur * dr - ui * di, ur * di + ui * dr)
        for link in range(start[k], start[k + 1]):
            lr, li = get(lu, size + 2 * link)
            for other in range(start[k], start[k + 1]):
                ur, ui = get(lu, size + 2 * other + 1)
                tr, ti = get(lu, targets[update])
                put(lu, targets[update], tr - lr * ur + li * ui, ti - lr * ui - li * ur)
                update += 1


@helper
def forward(order: NDArray, start: NDArray, neighbour: NDArray, stages: NDArray, lu: Any, x: Any) -> None:
    """Forward substitution over `stages` of the elimination, which must hold every non-zero of the result."""
    size = len(order)
    for k in stages:
        dr, di = get(lu, order[k])
        br, bi = get(x, order[k])
        xr, xi = br * dr - bi * di, br * di + bi * dr
        put(x, order[k], xr, xi)
        for link in range(start[k], start[k + 1]):
            lr, li = get(lu, size + 2 * link)
            br, bi = get(x, neighbour[link])
            put(x, neighbour[link], br - lr * xr + li * xi, bi - lr * xi - li * xr)


@helper
def backward(order: NDArray, start: NDArray, neighbour: NDArray, stages: NDArray, lu: Any, x: Any) -> None:
    """Back substitution over `stages`, whose later neighbours must be solved or among them."""
    size = len(order)
    for position in range(len(stages) - 1, -1, -1):
        k = stages[position]
        xr, xi = get(x, order[k])
        for link in range(start[k], start[k + 1]):
            ur, ui = get(lu, size + 2 * link + 1)
            br, bi = get(x, neighbour[link])
            xr, xi = xr - ur * br + ui * bi, xi - ur * bi - ui * br
        put(x, order[k], xr, xi)
