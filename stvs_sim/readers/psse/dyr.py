"""Gives a network's generators and loads the models of a PSS/E DYR file."""

import logging
from collections import defaultdict
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.devices.device import Site
from stvs_sim.devices.registry import dyr_models
from stvs_sim.grid.records import Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Dynamics, Equipment, Generator
from stvs_sim.readers.psse.dyr_loads import add_load_models, is_load_model
from stvs_sim.readers.psse.dyr_records import DyrRecord, split_dyr

logger = logging.getLogger(__name__)

_UNATTACHED = "unattached records"
# Why a model is left out, by the start of its name.
_REASONS = {
    ("CIMW", "CLOD", "CMLD", "LDFR"): "[load] says how loads behave",
    ("TOGGLE", "FAULT"): "[fault] says what happens and when",
}


def read_dyr(path: Path, equipment: Equipment, consent: Consent) -> Dynamics:
    generators = {(generator.bus, generator.id): generator for generator in equipment.generators}
    for generator in equipment.generators:
        if generators[generator.bus, generator.id] is not generator:
            raise StvsError(
                f"{equipment.source}: two generators at bus {generator.bus} have the id {generator.id!r}."
            )
    switched_off = equipment.idle - generators.keys() - {(load.bus, load.id) for load in equipment.loads}
    plants: dict[str, dict[str, DyrRecord]] = defaultdict(dict)  # by generator and role
    thinned = set()  # generators that lose a model
    dynamics = Dynamics()
    of_loads = []
    for record in split_dyr(path):
        _require_one_record(record)
        if is_load_model(record.model):
            of_loads.append(record)
            continue
        key = record.bus or 0, record.id
        model = dyr_models().get(record.model)
        if model and record.bus is None:
            raise record.fields.error(
                f"{record.model} starts with the number of its bus, not {record.fields.text(0)!r:.40}."
            )
        if key in switched_off or (model and key in equipment.idle and key not in generators):
            continue
        if consent.ignores(record.model) or not model:
            reasons = (reason for names, reason in _REASONS.items() if record.model.startswith(names))
            consent.drop(record.model, record.place, "" if model else next(reasons, "it has no model here"))
            thinned.add(key)
        elif key not in generators:
            consent.drop(_UNATTACHED, record.place, "the network has no generator of that bus and id")
        else:
            plant = plants[generators[key].name]
            if model.role in plant:
                consent.drop(
                    "repeated records", plant[model.role].place, "a later record of its kind replaces each"
                )
            plant[model.role] = record
    for key, generator in sorted(generators.items(), key=lambda item: item[0][0]):
        _add_plant(plants[generator.name], generator, equipment, dynamics, consent, key in thinned)
    add_load_models(of_loads, equipment, dynamics, consent)
    _warn_of_impossible_machines(path, dynamics)
    return dynamics


def _require_one_record(record: DyrRecord) -> None:
    """A title, or a record that is left out, would take the next record with it if it had no slash."""
    own_name_ends = 4 if record.fields.text(1).startswith("USR") else 2
    for value in map(str.upper, record.fields.values[own_name_ends:]):
        if value[:1].isalpha() and (value in dyr_models() or value.startswith("USR") or is_load_model(value)):
            raise record.fields.error(
                f"this runs on into a {value} record. Is its closing / missing? A comment starts with one."
            )


def _add_plant(
    records: dict[str, DyrRecord],
    generator: Generator,
    equipment: Equipment,
    dynamics: Dynamics,
    consent: Consent,
    thinned: bool,
) -> None:
    models = {role: dyr_models()[record.model] for role, record in records.items()}
    sources = sorted(
        (role for role in models if not models[role].links), key=lambda role: records[role].fields.line
    )
    for role in sources[:-1]:
        consent.drop("repeated records", records[role].place, "a later record of its kind replaces each")
        del models[role]
    attached = sources[-1:]
    for parent in attached:  # it grows, from the source outwards
        attached += [
            role
            for role, model in models.items()
            if role not in (*attached, *models[parent].refuses)
            and parent in model.links.values()
            and set(model.links.values()) <= set(attached)
        ]
    for role in [role for role in models if role not in attached]:
        record = records[role]
        if thinned and not set(models[role].links.values()) <= set(attached):
            consent.drop(record.model, record.place, "what it acts on is ignored", implied=True)
        else:
            consent.drop(_UNATTACHED, record.place, f"the unit has nothing for its {record.model} to act on")
    idx = {role: f"{records[role].model}_{generator.name}" for role in attached}
    for role in attached:
        values = _convert(records[role], generator, equipment, consent)
        links = {**models[role].links, **models[role].optional_links}
        values |= {link: idx[other] for link, other in links.items() if other in idx}
        dynamics.devices.setdefault(records[role].model, []).append({"idx": idx[role]} | values)


def _convert(record: DyrRecord, generator: Generator, equipment: Equipment, consent: Consent) -> Record:
    model = dyr_models()[record.model]
    values, site = record.values(model.layout), Site(generator, equipment, record.refusal)
    model.read(values, site)
    if site.losses:
        consent.replace(record.model, record.place, site.approximation(record.model))
    return values


def _warn_of_impossible_machines(path: Path, dynamics: Dynamics) -> None:
    machines = [
        each for records in dynamics.devices.values() for each in records if {"xd", "xd2"} <= each.keys()
    ]
    if odd := [each["gen"] for each in machines if not each["xl"] < each["xd2"] <= each["xd1"] <= each["xd"]]:
        logger.warning(
            "%s: %d machines (the first is generator %s) break Xl < X''d <= X'd <= Xd. They run as written.",
            path, len(odd), odd[0],
        )  # fmt: skip
