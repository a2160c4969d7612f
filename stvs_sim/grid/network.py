"""The admittance matrix, in one sparsity pattern that serves every scenario, outage and fault."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stvs_sim.grid.records import Grid

Indices = NDArray[np.int64]


class Pattern(NamedTuple):
    """Where a matrix and its LU factors are stored, and the order of elimination.

    Entry `b` is the diagonal of bus `b`. The k-th bus eliminated, `order[k]`, is joined to later buses by
    the links `start[k]:start[k + 1]`. For link `e`, entry `n + 2 e` is in the row of `neighbour[e]` and
    entry `n + 2 e + 1` in its column. `targets` lists the entries that each pair of those links updates.
    """

    order: Indices
    start: Indices
    neighbour: Indices
    targets: Indices


class Network:
    def __init__(self, grid: Grid) -> None:
        self.position = {bus["idx"]: position for position, bus in enumerate(grid["Bus"])}
        self.size = len(self.position)
        lines = grid["Line"]
        self.ends = np.array(
            [[self.position[line["bus1"]], self.position[line["bus2"]]] for line in lines], dtype=np.int64
        ).reshape(-1, 2)
        self.pattern, entry = _eliminate(self.size, self.ends)

        def column(key: str) -> NDArray[np.float64]:
            return np.array([line[key] for line in lines], dtype=float)

        self.impedance = column("r") + 1j * column("x")
        series, ratio = 1 / self.impedance, column("tap") * np.exp(1j * column("phi"))
        own = series + (column("g") + 1j * column("b")) / 2
        # A line's four entries: from-from, from-to, to-from, to-to.
        self.stamps = np.stack([own / abs(ratio) ** 2, -series / ratio.conj(), -series / ratio, own], axis=1)
        self.entries = np.array(
            [[entry[a, a], entry[a, b], entry[b, a], entry[b, b]] for a, b in self.ends.tolist()], np.int64
        ).reshape(-1, 4)
        self.intact = np.zeros(len(entry), dtype=complex)
        np.add.at(self.intact, self.entries, self.stamps)
        for shunt in grid["Shunt"]:
            self.intact[self.position[shunt["bus"]]] += shunt["g"] + 1j * shunt["b"]

    def locate(self, records: list[dict]) -> Indices:
        """The position of each record's bus."""
        return np.array([self.position[record["bus"]] for record in records], dtype=np.int64)

    def admittance(self, lines_out: NDArray[np.bool_]) -> NDArray[np.complex128]:
        """The entries for each scenario, given which of its lines are out: (scenario, entry)."""
        values = np.tile(self.intact, (len(lines_out), 1))
        self.remove_lines(values, *np.nonzero(lines_out))
        return values

    def remove_lines(self, values: NDArray[np.complex128], scenarios: Indices, lines: Indices) -> None:
        np.subtract.at(values, (scenarios[:, None], self.entries[lines]), self.stamps[lines])

    def apply_faults(
        self, values: NDArray[np.complex128], line: Indices, bus: Indices, location: NDArray, fault: NDArray
    ) -> None:
        """Ground each scenario's `line` (or, where that is -1, its `bus`) through the impedance `fault`."""
        at_bus, on_line = np.flatnonzero(line < 0), np.flatnonzero(line >= 0)
        values[at_bus, bus[at_bus]] += 1 / fault[at_bus]
        # The fault point is the centre of a star of three impedances. Eliminating it keeps the pattern.
        whole, fault = self.impedance[line[on_line]], fault[on_line]
        near = location[on_line] * whole
        far = whole - near
        star = np.stack([far + fault, -fault, -fault, near + fault], axis=1)
        change = star / (near * far + whole * fault)[:, None] - np.array([1, -1, -1, 1]) / whole[:, None]
        np.add.at(values, (on_line[:, None], self.entries[line[on_line]]), change)


def _eliminate(size: int, ends: Indices) -> tuple[Pattern, dict[tuple[int, int], int]]:
    """Order the buses by minimum degree. Returns the pattern, and the entry of each (row, column)."""
    linked: dict[int, set[int]] = {bus: set() for bus in range(size)}
    for a, b in ends.tolist():
        linked[a].add(b)
        linked[b].add(a)
    entry = {(bus, bus): bus for bus in range(size)}
    later: dict[int, list[int]] = {}
    queue = sorted((len(others), bus) for bus, others in linked.items())
    while queue:
        degree, bus = heapq.heappop(queue)
        if bus in later or degree != len(linked[bus]):
            continue
        later[bus] = sorted(linked[bus] - {bus})
        for other in later[bus]:
            entry[other, bus] = len(entry)
            entry[bus, other] = len(entry)
            linked[other] = (linked[other] | linked[bus]) - {bus, other}
            heapq.heappush(queue, (len(linked[other]), other))
    columns = (
        list(later),
        np.cumsum([0, *map(len, later.values())]),
        [other for others in later.values() for other in others],
        [entry[row, column] for others in later.values() for row in others for column in others],
    )
    return Pattern(*(np.array(column, dtype=np.int64) for column in columns)), entry
