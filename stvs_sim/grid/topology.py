"""Which equipment a case names, and which outages leave the grid in one piece."""

import re
from collections.abc import Iterable

import numpy as np

from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.network import Network


class Topology:
    """Equipment is numbered: first the lines and transformers, then the grid's own generators."""

    def __init__(self, study: StudyGrid, network: Network) -> None:
        self.network = network
        lines = study.grid["Line"]
        self.line_names = [line["name"] for line in lines]
        self.line_count = len(lines)
        self.transmission_lines = [position for position, line in enumerate(lines) if not line["trans"]]
        self.names = [f"line {name}" for name in self.line_names]
        self.names += [f"generator {unit['name']}" for unit in study.own_generators]
        self.generators = list(range(self.line_count, len(self.names)))
        self._survives: dict[frozenset[int], bool] = {frozenset(): True}

    def find(self, name: str, key: str) -> int:
        """The equipment called `name`, such as "line 8-7" or "generator 38", for the case's `key`."""
        spelt = re.sub(r"\s*([-–#])\s*", r"\1", " ".join(name.lower().split())).replace("–", "-")
        spelt = spelt.replace("transformer ", "line ").removesuffix("#1")
        for candidate in (spelt, re.sub(r"(\d+)-(\d+)", r"\2-\1", spelt)):
            if candidate in self.names:
                return self.names.index(candidate)
        raise StvsError(f"{key}: the grid has no {name!r} in service. {suggest(spelt, self.names)}")

    def survives(self, outages: Iterable[int]) -> bool:
        """Whether the grid stays in one piece, with a generator, when `outages` are out."""
        out = frozenset(outages)
        if out not in self._survives:
            self._survives[out] = self._is_connected(out) and not out.issuperset(self.generators)
        return self._survives[out]

    def _is_connected(self, out: frozenset[int]) -> bool:
        from scipy.sparse import coo_array, csgraph  # slow to load, and most sweeps have no outage

        ends = np.delete(self.network.ends, [item for item in out if item < self.line_count], axis=0)
        links = coo_array((np.ones(len(ends)), ends.T), shape=(self.network.size,) * 2)
        return csgraph.connected_components(links, directed=False, return_labels=False) == 1

    def describe(self, outages: Iterable[int]) -> str:
        return "; ".join(self.names[item] for item in sorted(outages))
