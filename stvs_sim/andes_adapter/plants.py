"""Groups a grid's dynamic devices into plants, and plants of one make-up into families."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from andes.core import ExtAlgeb, ExtState
from numpy.typing import NDArray

from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid

STATIC_MODELS = ("Bus", "Line", "Shunt", "PQ", "PV", "Slack", "Area")
_Device = tuple[str, int]  # model name, position in the model


class Target(NamedTuple):
    """What an external variable or service refers to."""

    kind: str  # "member" of the plant, "port" (one of its buses), "unit" (its static generator) or "nothing"
    number: int
    name: str


@dataclass
class Member:
    """One device in each plant of a family."""

    model: Any
    positions: NDArray[np.int64]  # in the model, by plant
    targets: dict[str, Target]
    unit: NDArray[np.int64] | None  # position among the grid's units, if it exchanges power with a bus


@dataclass
class Family:
    """Plants with the same models, wired the same way. One kernel serves them all."""

    members: list[Member]
    ports: NDArray[np.int64]  # (plant, port): the positions of their buses

    @property
    def title(self) -> str:
        return " + ".join(member.model.class_name for member in self.members)

    def take(self, plants: NDArray[np.bool_]) -> Family:
        members = [
            Member(
                each.model,
                each.positions[plants],
                each.targets,
                None if each.unit is None else each.unit[plants],
            )
            for each in self.members
        ]
        return Family(members, self.ports[plants])


def find_families(system: Any, study: StudyGrid) -> list[Family]:
    """The families of a linked System. Controllers add terms to their machine's equations, so a plant is
    everything that refers to one another, other than through a bus."""
    rank = {name: position for position, name in enumerate(system.models)}  # ANDES initialises in this order
    references = {
        (name, position): _references(system, model, position)
        for name, model in system.models.items()
        if name not in STATIC_MODELS
        for position in range(model.n)
    }
    wiring: nx.Graph = nx.Graph()
    wiring.add_nodes_from(device for device in references if not _only_measures(system, device))
    for device in list(wiring):
        wiring.add_edges_from((device, other) for other, _ in references[device].values() if other in wiring)

    units = {generator["idx"]: position for position, generator in enumerate(study.grid.generators)}
    plants = defaultdict(list)
    for core in nx.connected_components(wiring):
        # A meter may serve several plants, so each gets a copy.
        meters = {other for device in core for other, _ in references[device].values() if other in references}
        devices = sorted(core | meters, key=lambda device: (rank[device[0]], device[1]))
        buses: list[int] = []
        targets = [
            {
                name: _target(other, source, devices, buses)
                for name, (other, source) in references[device].items()
            }
            for device in devices
        ]
        make_up = tuple((device[0], tuple(own.items())) for device, own in zip(devices, targets, strict=True))
        plants[make_up].append(([position for _, position in devices], buses))

    families = []
    for make_up, instances in plants.items():
        positions, ports = (np.array(column, dtype=np.int64) for column in zip(*instances, strict=True))
        members = [
            Member(system.models[name], own, dict(links), _units(system.models[name], own, units))
            for (name, links), own in zip(make_up, positions.T, strict=True)
        ]
        families.append(Family(members, ports))
    return families


def _only_measures(system: Any, device: _Device) -> bool:
    return system.models[device[0]].group == "FreqMeasurement"


def _units(model: Any, positions: NDArray[np.int64], generators: dict[Any, int]) -> NDArray[np.int64] | None:
    if "unit" in model.params:
        return np.array([model.unit.v[position] for position in positions], dtype=np.int64)
    if "gen" in model.idx_params and model.gen.replaces:
        return np.array([generators[model.gen.v[position]] for position in positions], dtype=np.int64)
    return None


def _references(system: Any, model: Any, position: int) -> dict[str, tuple[_Device | None, str]]:
    external = {**model.states_ext, **model.algebs_ext, **model.services_ext}
    return {name: _follow(system, item, position) for name, item in external.items()}


def _follow(system: Any, item: Any, position: int) -> tuple[_Device | None, str]:
    """The device and the name that an external variable comes from, at the end of any chain of them."""
    model = item.owner
    if (idx := item.indexer.v[position]) is None or idx != idx:
        return None, item.src
    holder = getattr(system, item.model)
    if idx not in holder.uid:
        raise StvsError(
            f"{model.class_name} {model.idx.v[position]} refers to {item.model} {idx}, which is absent."
        )
    owner = holder.idx2model(idx) if item.model in system.groups else holder
    at = owner.idx2uid(idx)
    source = getattr(owner, item.src)
    if isinstance(source, ExtAlgeb | ExtState):
        return _follow(system, source, at)
    return (owner.class_name, at), item.src


def _target(other: _Device | None, source: str, devices: list[_Device], buses: list[int]) -> Target:
    if other is None:
        return Target("nothing", 0, source)
    if other[0] == "Bus":
        if other[1] not in buses:
            buses.append(other[1])
        return Target("port", buses.index(other[1]), source)
    if other[0] in STATIC_MODELS:
        return Target("unit", 0, source)
    return Target("member", devices.index(other), source)
