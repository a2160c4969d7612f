"""Puts our models into an ANDES System."""

from collections.abc import Collection
from typing import Any

from andes.models.group import GroupBase

from stvs_sim.devices.registry import all_models


def install_models(system: Any, names: Collection[str]) -> None:
    """Add those of `names` that are ours, each in place of any model of ANDES with its name."""
    ours = {name: model for name, model in all_models().items() if name in names}
    # ANDES initialises its models in the order in which it holds them.
    rank: dict[str, float] = {name: position for position, name in enumerate(system.models)}
    first = {model.group: rank[name] for name, model in reversed(system.models.items())}
    for name, kind in ours.items():
        for role in {kind.role, *kind.optional_links.values()} - system.groups.keys():
            system.groups[role] = vars(system)[role] = type(role, (GroupBase,), {})()
        if name in system.models:
            del system.groups[system.models[name].group].models[name]
        system.models[name] = vars(system)[name] = kind(system, None)
        system.groups[kind.role].add_model(name, system.models[name])
        last = len(rank) + len(ours) * bool(kind.links)  # a controller follows its source
        rank[name] = first[kind.starts_before] - 0.5 if kind.starts_before else first.get(kind.role, last)
    for name in sorted(rank, key=rank.__getitem__):
        system.models.move_to_end(name)
