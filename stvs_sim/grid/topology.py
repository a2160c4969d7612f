"""The elements that users can name, and which of them hang together."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.network import Indices, Network


class Named(NamedTuple):
    element: int
    backwards: bool  # a branch whose second bus was named first


class Topology:
    """Elements are numbered: the branches, the grid's own generators, the case's plants, the loads, the buses."""

    def __init__(self, study: StudyGrid, network: Network) -> None:
        grid, self.network = study.grid, network
        self.names: list[str] = []
        self._ids: list[object] = []

        def number(kind: str, records: Iterable[dict]) -> range:
            first = len(self.names)
            for record in records:
                self.names.append(f"{'transformer' if record.get('trans') else kind} {record['name']}")
                self._ids.append(record.get("id"))
            return range(first, len(self.names))

        self.branches = number("line", grid["Line"])
        self.generators = number("generator", study.own_generators)
        self.plants = number("plant", grid.generators[len(self.generators) :])
        self.loads = number("load", grid["PQ"])
        self.buses = number("bus", ({"name": bus} for bus in network.position))
        self.unit_buses = network.locate(grid.generators + grid["PQ"])
        self.lines = [branch for branch, record in enumerate(grid["Line"]) if not record["trans"]]
        self._branch_records = grid["Line"]
        self._survives: dict[frozenset[int], bool] = {frozenset(): True}

    @cached_property
    def _spellings(self) -> dict[str, Named]:
        spellings: dict[str, Named] = {}
        for element, (name, identifier) in enumerate(zip(self.names, self._ids, strict=True)):
            forms = [name, name.removeprefix("plant ")]
            if identifier is not None:
                forms.append(f"{name.partition('#')[0]} {identifier}")
            for form in map(_spelt, forms):
                spellings.setdefault(form, Named(element, False))
                if element in self.branches:
                    spellings.setdefault(_turned(form), Named(element, True))
        for element, branch in enumerate(self._branch_records):
            for others in permutations(branch["windings"]) if branch.get("windings") else ():
                name = "winding {}-{}-{}".format(branch["bus1"], *others)
                for form in (name, f"{name} {branch['id']}"):
                    spellings.setdefault(_spelt(form), Named(element, False))
        return spellings

    def find(self, name: str, source: str) -> Named:
        """The element called `name`, such as "line 8-7", "line 8-7 2" or "generator 38". `source` asked for it."""
        if (found := self._spellings.get(_spelt(name))) is None:
            if (winding := _spelt(name).replace("line ", "winding ")) in self._spellings:
                raise StvsError(
                    f"{source}: name each winding of {name!r}, with its own bus first, as in {winding!r}."
                )
            raise StvsError(
                f"{source}: the grid has no {name!r} in service. {suggest(name.lower(), self.names)}"
            )
        return found

    def find_outage(self, name: str, source: str) -> int:
        if (element := self.find(name, source).element) >= self.generators.stop:
            raise StvsError(
                f"{source}: {self.names[element]} is no line, transformer or generator of the grid."
            )
        return element

    def survives(self, outages: Iterable[int]) -> bool:
        """Whether the grid stays in one piece, with a generator, when `outages` are out."""
        out = frozenset(outages)
        if out not in self._survives:
            closed = np.ones((1, len(self.branches)), dtype=bool)
            closed[0, [element for element in out if element in self.branches]] = False
            self._survives[out] = not self.islands(closed).any() and not out.issuperset(self.generators)
        return self._survives[out]

    def islands(self, closed: NDArray[np.bool_]) -> Indices:
        """(scenario, bus): a number for each island, which no two scenarios share."""
        from scipy.sparse import coo_array, csgraph  # slow to load, and most sweeps open nothing

        size, (scenarios, branches) = self.network.size, np.nonzero(closed)
        ends = self.network.ends[branches] + size * scenarios[:, None]
        links = coo_array((np.ones(len(ends), dtype=bool), ends.T), shape=(size * len(closed),) * 2)
        return csgraph.connected_components(links, directed=False)[1].reshape(-1, size)

    def buses_of(self, element: int) -> list[int]:
        """The positions of the buses that an element touches."""
        if element in self.branches:
            return self.network.ends[element].tolist()
        at_bus = element in self.buses
        return [element - self.buses.start if at_bus else int(self.unit_buses[element - self.branches.stop])]

    def name_from(self, element: int, backwards: bool) -> str:
        return _turned(self.names[element]) if backwards else self.names[element]

    def describe(self, elements: Iterable[int]) -> str:
        return "; ".join(self.names[element] for element in sorted(elements))

    def describe_outages(self, lines_out: NDArray[np.bool_], generators_out: NDArray[np.bool_]) -> list[str]:
        """A text for each scenario."""
        out = np.hstack([lines_out, generators_out])
        return [
            self.describe(np.flatnonzero(row)) if some else ""
            for row, some in zip(out, np.ravel(out.any(1)), strict=True)
        ]


def _spelt(name: str) -> str:
    """One form for the ways in which people write a name."""
    words = " ".join(re.sub("['\"]", " ", name.lower().replace("–", "-")).split())
    words = re.sub(r"^(transformer|branch) ", "line ", re.sub(r" ?([-#]) ?", r"\1", words))
    return words.removesuffix("#1")


def _turned(branch: str) -> str:
    return re.sub(r"(\d+)-(\d+)", r"\2-\1", branch, count=1)
