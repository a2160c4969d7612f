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


class Faults(NamedTuple):
    """Shunts to earth. Each is at `location` along `line` or, where that is -1, at `bus`."""

    scenario: Indices
    line: Indices
    bus: Indices
    location: NDArray[np.float64]
    impedance: NDArray[np.complex128]  # pu

    def take(self, chosen: NDArray[np.bool_]) -> Faults:
        return Faults._make(column[chosen] for column in self)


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
            return np.array([line.get(key, 0.0) for line in lines], dtype=float)

        self.impedance = column("r") + 1j * column("x")
        series, ratio = 1 / self.impedance, column("tap") * np.exp(1j * column("phi"))
        self.places = np.array(list(entry), dtype=np.int64)  # by entry: its row and column
        own = series + (column("g") + 1j * column("b")) / 2
        # A line's four entries: from-from, from-to, to-from, to-to.
        self.stamps = np.stack([own / abs(ratio) ** 2, -series / ratio.conj(), -series / ratio, own], axis=1)
        self.stamps[:, 0] += column("gi") + 1j * column("bi")
        self.stamps[:, 3] += column("gj") + 1j * column("bj")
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
        scenarios, lines = np.nonzero(lines_out)
        np.subtract.at(values, (scenarios[:, None], self.entries[lines]), self.stamps[lines])
        return values

    def apply_faults(self, values: NDArray[np.complex128], faults: Faults) -> None:
        """Add `faults` to the entries of their scenarios."""
        at_bus = faults.line < 0
        np.add.at(values, (faults.scenario[at_bus], faults.bus[at_bus]), 1 / faults.impedance[at_bus])
        scenario, line, _, location, fault = faults.take(~at_bus)
        # The fault point is the centre of a star of three impedances. Eliminating it keeps the pattern.
        whole = self.impedance[line]
        near = location * whole
        far = whole - near
        star = np.stack([far + fault, -fault, -fault, near + fault], axis=1)
        change = star / (near * far + whole * fault)[:, None] - np.array([1, -1, -1, 1]) / whole[:, None]
        np.add.at(values, (scenario[:, None], self.entries[line]), change)

    def impedance_seen(self, values: NDArray[np.complex128], line: int, bus: int, location: float) -> complex:
        """The Thévenin impedance of one scenario's entries, at `bus` or at `location` along `line`."""
        tap = np.zeros(self.size, dtype=complex)
        if line < 0:
            tap[bus], own = 1, 0j
        else:
            tap[self.ends[line]] = 1 - location, location
            own = location * (1 - location) * self.impedance[line]
        return complex(tap @ self.voltages(values, tap) + own)

    def voltages(self, values: NDArray[np.complex128], currents: NDArray) -> NDArray[np.complex128]:
        """What the `currents` into the buses give, with one scenario's entries."""
        from scipy.sparse import (
            csc_array,
            linalg,
        )  # slow to load, and most sweeps of a cached grid do without

        return linalg.spsolve(csc_array((values, self.places.T)), currents)


def _eliminate(size: int, ends: Indices) -> tuple[Pattern, dict[tuple[int, int], int]]:
    """Order the buses by minimum degree. Returns the pattern, and the entry of each (row, column)."""
    linked: dict[int, set[int]] = {bus: set() for bus in range(size)}
    for a, b in ends.tolist():
        linked[a].add(b)
        linked[b].add(a)
    entry = {(bus, bus): bus for bus in range(size)}
    later: dict[int, list[int]] = {}
    # Among equals, take first the bus that waits on the shortest chain of others, so that the processor overlaps them.
    depth = dict.fromkeys(linked, 0)
    queue = sorted((len(others), 0, bus) for bus, others in linked.items())
    while queue:
        degree, level, bus = heapq.heappop(queue)
        if bus in later or (degree, level) != (len(linked[bus]), depth[bus]):
            continue
        later[bus] = sorted(linked[bus] - {bus})
        for other in later[bus]:
            entry[other, bus] = len(entry)
            entry[bus, other] = len(entry)
            linked[other] = (linked[other] | linked[bus]) - {bus, other}
            depth[other] = max(depth[other], level + 1)
            heapq.heappush(queue, (len(linked[other]), depth[other], other))
    columns = (
        list(later),
        np.cumsum([0, *map(len, later.values())]),
        [other for others in later.values() for other in others],
        [entry[row, column] for others in later.values() for row in others for column in others],
    )
    return Pattern(*(np.array(column, dtype=np.int64) for column in columns)), entry
