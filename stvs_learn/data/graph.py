"""A dataset as the plain arrays that graph libraries take."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from stvs_learn.labelling.datasets import source_of
from stvs_learn.windows import frame_count
from stvs_sim.common.errors import StvsError

GRAPH_VARIABLES = ("prefault_p", "prefault_q", "prefault_angle", "in_service")
_EDGE_FEATURES = ("resistance", "reactance", "charging", "ratio", "shift")
_BASE_POWER = 100.0  # MVA


class Graph(NamedTuple):
    """One network, and the state of its nodes and edges in each run. Each branch is an edge each way."""

    x: np.ndarray  # (run, node, feature): P and Q (per 100 MVA), angle (rad), and the rows of the window (pu)
    edge_index: np.ndarray  # (2, edge): the node that each edge leaves, and the one that it enters
    edge_attr: np.ndarray  # (edge, 5): resistance, reactance, charging (pu), ratio and phase shift (rad)
    in_service: np.ndarray  # (run, edge), before the fault
    bus: np.ndarray  # (node,): the buses that have voltages, then any others, whose features are 0


def graph_arrays(runs: xr.Dataset, window: float = 0.25) -> Graph:
    """The graph of `runs`, whose nodes have the pre-fault voltage and the first `window` seconds from clearing.

    An invalid run has NaN. One that lost synchronism within the window has NaN from then on.
    """
    check_network(runs)
    after = runs.voltage.sel(time=slice(-1e-6, None)).transpose("scenario", "time", "bus")
    if not 0 <= window <= float(after.time[-1]):
        raise StvsError(f"window must be from 0 to the {float(after.time[-1]):g} s that the runs last.")
    frames = after[:, : frame_count(1 / float(after.time[1] - after.time[0]), window)].values
    prefault = runs.prefault_voltage.transpose("scenario", "bus").values
    return graph_of(runs, np.concatenate([prefault[:, np.newaxis], frames], axis=1))


def check_network(runs: xr.Dataset) -> None:
    if absent := [name for name in (*GRAPH_VARIABLES, "branch_from") if name not in runs]:
        raise StvsError(
            f"{source_of(runs)} has no {absent[0]!r}, so it holds no network. Sweep its case again."
        )


def graph_of(runs: xr.Dataset, windows: np.ndarray) -> Graph:
    """The graph of a table with the GRAPH_VARIABLES, and of its `windows` (run, row, bus)."""
    ends = np.stack([runs.branch_from.values, runs.branch_to.values])
    buses = np.concatenate([runs.bus.values, np.setdiff1d(ends, runs.bus.values)])
    order = np.argsort(buses)
    nodes = order[np.searchsorted(buses, ends, sorter=order)]
    p, q, angle, closed = (
        runs[name].transpose(..., "bus", "branch", missing_dims="ignore").values for name in GRAPH_VARIABLES
    )
    features = np.dstack([p / _BASE_POWER, q / _BASE_POWER, np.radians(angle), windows.transpose(0, 2, 1)])
    forward = np.column_stack([runs[f"branch_{name}"].values for name in _EDGE_FEATURES])
    forward[:, -1] = np.radians(forward[:, -1])
    backward = np.column_stack([forward[:, :3], 1 / forward[:, 3], -forward[:, 4]])
    return Graph(
        x=np.pad(features.astype(np.float32), [(0, 0), (0, len(buses) - runs.sizes["bus"]), (0, 0)]),
        edge_index=np.hstack([nodes, nodes[::-1]]).astype(np.int64),
        edge_attr=np.vstack([forward, backward]).astype(np.float32),
        in_service=np.tile(closed.astype(bool), 2),
        bus=buses,
    )
