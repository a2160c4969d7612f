"""Mends the starting voltages from which Newton's method would not find a file's power flow."""

import cmath

import networkx as nx
import numpy as np

from stvs_sim.readers.equipment import Equipment

SHORT_BRANCH = 1e-3  # pu of impedance
IMPOSSIBLE_CURRENT = 100.0  # pu


def turn_through_phase_shifts(equipment: Equipment) -> None:
    """Start from the angles of the unloaded network, unless the stored ones already follow its phase shifts."""
    from scipy.sparse import coo_array, linalg

    buses, branches = equipment.buses, equipment.branches
    position = {number: at for at, number in enumerate(buses)}
    first, second = np.array([(position[branch.bus1], position[branch.bus2]) for branch in branches]).T
    turn = np.exp(1j * np.array([branch.shift for branch in branches]))
    voltage = np.array([bus.voltage for bus in buses.values()])
    across = voltage[first] / voltage[second]
    if np.all(abs(np.angle(across / turn)) <= abs(np.angle(across)) + 1e-9):
        return
    # Least squares on the phasors, since shifts of -30 and 330 degrees are the same. Bus 0 is tied to 1 pu.
    weight = np.array([1 / abs(branch.impedance) for branch in branches])
    values = np.concatenate([weight, -weight * turn, -weight / turn, weight, [1]])
    rows, columns = np.r_[first, first, second, second, 0], np.r_[first, second, first, second, 0]
    angles = np.angle(linalg.spsolve(coo_array((values, (rows, columns))).tocsc(), np.eye(1, len(buses))[0]))
    slack = position[max(equipment.generators, key=lambda generator: generator.is_slack).bus]
    for bus, angle in zip(buses.values(), angles - angles[slack], strict=True):
        bus.voltage = cmath.rect(abs(bus.voltage), angle)


def level_short_branches(equipment: Equipment) -> None:
    """Carry the voltage across each short branch that its start would overload, outward from the generators."""
    buses, fed = equipment.buses, {generator.bus for generator in equipment.generators}
    graph: nx.Graph = nx.Graph()
    for branch in equipment.branches:
        if abs(branch.impedance) <= SHORT_BRANCH:
            graph.add_edge(branch.bus1, branch.bus2, branch=branch)
    for group in nx.connected_components(graph):
        root = min(group, key=lambda bus: (bus not in fed, bus))
        for near, far in nx.bfs_edges(graph, root):
            branch = graph.edges[near, far]["branch"]
            carried = buses[near].voltage * cmath.rect(branch.tap, branch.shift) ** (
                1 if far == branch.bus1 else -1
            )
            if far not in fed and abs((carried - buses[far].voltage) / branch.impedance) > IMPOSSIBLE_CURRENT:
                buses[far].voltage = carried
