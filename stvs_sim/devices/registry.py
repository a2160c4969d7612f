"""Finds the models in this package's folders."""

import importlib
import pkgutil
from functools import cache

from stvs_sim import devices
from stvs_sim.devices.device import Device


@cache
def all_models() -> dict[str, type[Device]]:
    modules = pkgutil.walk_packages(devices.__path__, f"{devices.__name__}.")
    return {
        name: found
        for module in modules
        for name, found in vars(importlib.import_module(module.name)).items()
        if isinstance(found, type) and issubclass(found, Device)
    }


@cache
def dyr_models() -> dict[str, type[Device]]:
    return {name: model for name, model in all_models().items() if name.isupper() and model.in_dyr}


@cache
def andes_models() -> dict[str, type[Device]]:
    """Ours, by their names in ANDES's files."""
    renamed = {model.andes_name: model for model in dyr_models().values() if vars(model).get("andes_name")}
    return all_models() | renamed
