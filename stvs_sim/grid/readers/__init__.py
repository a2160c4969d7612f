"""Readers of grid files. `read_grid` is the way in."""

from stvs_sim.case import GridSpec
from stvs_sim.grid.readers.bundled import read_bundled
from stvs_sim.grid.readers.dyr import attach_dynamics
from stvs_sim.grid.records import Grid


def read_grid(spec: GridSpec) -> Grid:
    """The grid that `spec` names, before any outage."""
    grid = read_bundled(spec.network)
    attach_dynamics(grid, spec.files[-1])
    return grid
