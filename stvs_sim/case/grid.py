"""[grid]: the files that the grid is read from, and what is out of service."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from stvs_sim.case.values import Count, Interval
from stvs_sim.common.validation import Table

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the cases inside the package; a checkout has them beside it.
BUNDLED_FOLDER = _PACKAGE / "cases" if (_PACKAGE / "cases").is_dir() else _PACKAGE.parent / "cases"
BUNDLED_NETWORKS = ("ieee9", "ne39")
_OutageCount = Annotated[Count, Field(le=4)]


class GridSpec(Table):
    network: str = "ne39"  # a bundled name, or a path (absolute, once the case is loaded)
    dynamics: str | None = None
    outages: tuple[str, ...] = ()
    random_outages: Interval[_OutageCount] = (0, 0)
    outage_candidates: Literal["all", "lines", "generators"] | tuple[str, ...] = "all"
    ignore: tuple[str, ...] = ()
    approximate: tuple[str, ...] = ()
    relax_limits: tuple[str, ...] = ()

    @property
    def network_name(self) -> str:
        return Path(self.network).name

    @property
    def files(self) -> list[Path]:
        """The files that the grid is read from: the network's, and then any of dynamic data."""
        if self.network in BUNDLED_NETWORKS:
            network = BUNDLED_FOLDER / f"{self.network}.m"
            return [network, Path(self.dynamics or network.with_suffix(".dyr"))]
        return [Path(name) for name in (self.network, self.dynamics) if name]
