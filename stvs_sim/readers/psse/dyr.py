"""Gives a network's generators and loads the models of a PSS/E DYR file."""

import logging
from collections import defaultdict
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Dynamics, Equipment, Generator
from stvs_sim.readers.psse.dyr_models import CONTROLLERS, MODELS, PARENTS, Site
from stvs_sim.readers.psse.dyr_motors import read_motor
from stvs_sim.readers.psse.dyr_records import DyrRecord, split_dyr
from stvs_sim.readers.psse.dyr_substitutes import SUBSTITUTES, restate

logger = logging.getLogger(__name__)

_UNATTACHED = "unattached records"
# Why a model is left out, by the start of its name.
_REASONS = {
    ("ACMT",): "[load.air_conditioner] adds these motors to every load",
    ("CIM5", "CIM6", "CIMW", "CLOD", "CMLD", "IEEL", "LDFR"): "[load] says how loads behave",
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
    for record in split_dyr(path):
        key = record.bus or 0, record.id
        model = MODELS.get(SUBSTITUTES[record.model].model if record.model in SUBSTITUTES else record.model)
        if key in switched_off or (model and key in equipment.idle and key not in generators):
            continue
        if consent.ignores(record.model) or not (model or record.model == "CIM5BL"):
            reasons = (reason for names, reason in _REASONS.items() if record.model.startswith(names))
            consent.drop(record.model, record.place, "" if model else next(reasons, "it has no model here"))
            thinned.add(key)
        elif not model:
            _add_motors(record, equipment, dynamics, consent)
        elif key not in generators:
            consent.drop(_UNATTACHED, record.place, "the network has no generator of that bus and id")
        else:
            plant = plants[generators[key].name]
            if model.role in plant:
                consent.drop(
                    "repeated records", plant[model.role].place, f"a later {model.role} replaces each"
                )
            plant[model.role] = record
    for key, generator in sorted(generators.items(), key=lambda item: item[0][0]):
        _add_plant(plants[generator.name], generator, equipment, dynamics, consent, key in thinned)
    _warn_of_impossible_machines(path, dynamics)
    return dynamics


def _add_motors(record: DyrRecord, equipment: Equipment, dynamics: Dynamics, consent: Consent) -> None:
    loads = [load for load in equipment.loads if load.bus == record.bus and record.id in (load.id, "*")]
    if not loads and (record.bus, record.id) not in equipment.idle:
        consent.drop(_UNATTACHED, record.place, "the network has no load of that bus and id")
    for load in loads:
        if load.name in dynamics.motor_loads:
            consent.drop("repeated records", f"bus {load.bus}", "a later motor replaces each")
        dynamics.motor_loads[load.name] = read_motor(record, load, equipment, consent)


def _add_plant(
    records: dict[str, DyrRecord],
    generator: Generator,
    equipment: Equipment,
    dynamics: Dynamics,
    consent: Consent,
    thinned: bool,
) -> None:
    added: dict[str, tuple[str, str]] = {}  # by role: the model of ANDES, and the idx
    for role, (parent, link) in PARENTS.items():
        if (record := records.get(role)) is None:
            continue
        if parent and (
            parent not in added or (parent == "source" and role not in CONTROLLERS[added[parent][0]])
        ):
            if thinned and parent not in added:
                consent.drop(record.model, record.place, "what it acts on is ignored", implied=True)
            else:
                consent.drop(_UNATTACHED, record.place, f"the unit has nothing for its {role} to act on")
            continue
        model, values = _convert(record, generator, equipment, consent)
        added[role] = model, f"{record.model}_{generator.name}"
        values |= {link: added[parent][1]} if parent else {}
        dynamics.devices.setdefault(model, []).append({"idx": added[role][1]} | values)


def _convert(
    record: DyrRecord, generator: Generator, equipment: Equipment, consent: Consent
) -> tuple[str, Record]:
    substitute = SUBSTITUTES.get(record.model)
    site = Site(record, generator, equipment, substitute.model if substitute else record.model)
    model = MODELS[site.model]
    values: Record = record.parameters((substitute or model).layout)
    if substitute:
        values = restate(substitute, values)
    for name in model.positive.split():
        site.require(values[name] > 0, f"{name} above 0")
    if model.convert:
        model.convert(values, site)
    losses = [substitute.loss] if substitute and substitute.loss else []
    if losses := losses + [f"with {loss}" for loss in site.losses]:
        consent.replace(record.model, record.place, f"{site.model} {', and '.join(losses)}")
    return site.model, values


def _warn_of_impossible_machines(path: Path, dynamics: Dynamics) -> None:
    machines = dynamics.devices.get("GENROU", [])
    if odd := [each["gen"] for each in machines if not each["xl"] < each["xd2"] <= each["xd1"] <= each["xd"]]:
        logger.warning(
            "%s: %d machines (the first is generator %s) break Xl < X''d <= X'd <= Xd. They run as written.",
            path, len(odd), odd[0],
        )  # fmt: skip
