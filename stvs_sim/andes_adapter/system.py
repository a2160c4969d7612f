"""Loads grid records into an ANDES System, which knows our models and reads no ambient configuration."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import andes

from stvs_sim.andes_adapter.install import install_models
from stvs_sim.case.values import Range
from stvs_sim.devices import MODELS
from stvs_sim.grid.records import Grid, Record

logging.getLogger("andes").addHandler(logging.NullHandler())


def build_system(grid: Grid, devices: Mapping[str, Iterable[Record]] | None = None) -> Any:
    """A System that holds `devices` (by default, the grid's), with no code generated and not yet set up."""
    system = andes.System(default_config=True, no_undill=True, no_output=True)
    system.config.mva, system.config.freq = grid.base_mva, grid.frequency
    for model_class in MODELS:
        model = model_class(system, None)
        setattr(system, model.class_name, model)
        system.models[model.class_name] = model
        system.groups[model.group].add_model(model.class_name, model)

    devices = grid.devices if devices is None else devices
    install_models(system, devices)
    kilovolts = {bus["idx"]: bus["Vn"] for bus in devices["Bus"]}
    # By model and parameter: the key of the range at each position that has one. ANDES gets its middle.
    system.ranges = defaultdict(dict)
    for name, records in devices.items():
        for position, record in enumerate(records):
            known = {key: value for key, value in record.items() if key in system.models[name].params}
            for key, value in known.items():
                if isinstance(value, Range):
                    system.ranges[name, key][position], known[key] = value.key, value.middle
            # ANDES's default bases would rescale what is already on the system's.
            if name == "Line":
                known |= {
                    "Sn": grid.base_mva,
                    "Vn1": kilovolts[known["bus1"]],
                    "Vn2": kilovolts[known["bus2"]],
                }
            elif name == "Shunt":
                known |= {"Sn": grid.base_mva, "Vn": kilovolts[known["bus"]]}
            system.add(name, known)
    return system


def bus_terms(model: Any) -> list[Any]:
    """The variables through which a unit draws active and reactive power from its bus."""
    terms = (each for each in model.algebs_ext.values() if each.model in ("Bus", "ACNode") and each.e_str)
    return sorted(terms, key=lambda each: each.src)


def link(system: Any) -> None:
    """The part of `System.setup` that needs no generated code: references and per-unit conversion."""
    system.collect_ref()
    system._list2array()
    system.link_ext_param()
    system.find_devices()
    system.calc_pu_coeff()
