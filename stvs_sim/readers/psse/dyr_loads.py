"""Gives a network's loads the models and the relays of a DYR file."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from stvs_sim.case.composite import CompositeLoad
from stvs_sim.case.load import SheddingRelay
from stvs_sim.case.load_components import Compressors, Polynomial
from stvs_sim.common.validation import describe
from stvs_sim.grid.load_records import RELAY_MODEL, is_feeder, parameters
from stvs_sim.grid.records import Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Dynamics, Equipment, Load
from stvs_sim.readers.psse import dyr_composite as tables
from stvs_sim.readers.psse import dyr_motors
from stvs_sim.readers.psse.dyr_records import DyrRecord

# What a record's first field is the number of. A record wins over those of the scopes that follow it.
_SCOPES = {"BL": "bus", "OW": "owner", "ZN": "zone", "AR": "area", "AL": ""}
_NAME = re.compile(rf"(\w{{4}})({'|'.join(_SCOPES)})(U\d)?")


class _Kind(NamedTuple):
    model: str
    layout: str
    table: type[BaseModel] | None = None
    fill: Callable[[dict[str, float]], dict[str, Any]] = dict
    integers: int = 0  # that a user model has before its constants


# By the name without its scope.
_KINDS = {
    "CMLDU1": _Kind("CompositeLoad", tables.CMLD1, CompositeLoad, tables.composite),
    "CMLDU2": _Kind("CompositeLoad", tables.CMLD2, CompositeLoad, tables.composite, integers=2),
    "ACMTU1": _Kind("AirConditioner", tables.ACMT, Compressors, tables.compressors),
    "IEEL": _Kind("StaticLoad", tables.IEEL, Polynomial, tables.polynomial),
    "LVSH": _Kind(RELAY_MODEL, tables.LVSH, SheddingRelay, tables.shedding),
    **{name: _Kind("DoubleCageMotor", layout) for name, layout in dyr_motors.LAYOUTS.items()},
}


def is_load_model(name: str) -> bool:
    return _kind_and_scope(name)[0] is not None


def _kind_and_scope(name: str) -> tuple[_Kind | None, str]:
    match = _NAME.fullmatch(name)
    return (_KINDS.get(match[1] + (match[3] or "")), match[2]) if match else (None, "")


def add_load_models(
    records: list[DyrRecord], equipment: Equipment, dynamics: Dynamics, consent: Consent
) -> None:
    """A load gets one model and one relay at most. Each has the load's name for its idx."""
    loads: dict[tuple[str, int | None], list[Load]] = defaultdict(list)
    for load in equipment.loads:
        for scope, attribute in _SCOPES.items():
            loads[scope, getattr(load, attribute, None)].append(load)
    chosen: dict[tuple[str, bool], tuple[tuple[int, bool], DyrRecord, str, Record]] = {}
    for record in records:
        if consent.ignores(record.model):
            consent.drop(record.model, record.place)
            continue
        kind, scope = _kind_and_scope(record.model)
        assert kind is not None
        given = _constants(record, kind, scope)
        values = _checked(record, kind, given, equipment)
        reached = loads[scope, None if scope == "AL" else record.bus]
        reached = [load for load in reached if record.id in (load.id, "*")]
        idle = scope == "BL" and any(
            bus == record.bus and record.id in (id, "*") for bus, id in equipment.idle
        )
        if not reached and not idle:
            where = f"that {_SCOPES[scope]} and id" if _SCOPES[scope] else "that id"
            consent.drop("unattached records", record.place, f"the network has no load of {where}")
        rank = list(_SCOPES).index(scope), record.id == "*"
        for load in reached:
            key = load.name, kind.model == RELAY_MODEL
            if not _suits(load, kind, scope, equipment) or (key in chosen and chosen[key][0] < rank):
                continue
            if key in chosen and chosen[key][0] == rank:
                reason = "a later record of its kind replaces each"
                consent.drop("repeated records", chosen[key][1].place, reason)
            chosen[key] = rank, record, kind.model, values | _own_values(record, kind, given, load, equipment)
    for (name, _), (_, _, model, values) in chosen.items():
        dynamics.devices.setdefault(model, []).append(values | {"idx": name})


def _suits(load: Load, kind: _Kind, scope: str, equipment: Equipment) -> bool:
    """Motors need a load that draws power, and a composite record for many loads takes only feeders."""
    if kind.model == "CompositeLoad" and scope != "BL":
        return is_feeder(load.power, equipment.base_mva)
    return load.power.real > 0 or kind.model in ("StaticLoad", RELAY_MODEL)


def _constants(record: DyrRecord, kind: _Kind, scope: str) -> dict[str, float]:
    fields, start = record.fields, record.start
    if record.bus is None and scope != "AL":
        raise fields.error(f"{record.model} starts with the number of its {_SCOPES[scope]}.")
    if fields.text(1).startswith("USR"):
        # IC, IT, and the counts of its integers, constants, states, variables and reserved integers
        stated = [fields.integer(at, None) for at in range(4, 8)]
        expected = [12, list(_SCOPES).index(scope) + 1, kind.integers, len(kind.layout.split())]
        if stated != expected:
            raise fields.error(
                f"the name {record.model} must be followed by {' '.join(map(str, expected))}, but this record "
                f"has {' '.join(map(str, stated))}."
            )
        start = 11 + kind.integers
    return replace(record, start=start).parameters(kind.layout)


def _checked(record: DyrRecord, kind: _Kind, given: dict[str, float], equipment: Equipment) -> Record:
    """The parameters that do not depend on the load."""
    for motor in "ABC" if kind.model == "CompositeLoad" else "":
        if given[f"Fm{motor}"] and given[f"Mtyp{motor}"] != 3:
            raise record.fields.error(
                f"motor {motor} of this {record.model} must be of type 3 (three-phase)."
            )
    if given.get("LTC", 0) not in (-1, 0, 1):
        raise record.fields.error(f"the LTC flag of this {record.model} must be -1, 0 or 1.")
    if given.get("JBUS") and given["JBUS"] not in equipment.buses:
        raise record.fields.error(
            f"this {record.model} watches bus {given['JBUS']:g}, which is not in service."
        )
    try:
        return parameters(kind.table.model_validate(kind.fill(given))) if kind.table else {}
    except ValidationError as error:
        raise record.fields.error(describe(error, f"this {record.model}")) from None


def _own_values(
    record: DyrRecord, kind: _Kind, given: dict[str, float], load: Load, equipment: Equipment
) -> Record:
    if kind.model == "DoubleCageMotor":
        megawatts = load.power.real * equipment.base_mva
        return dyr_motors.motor_values(given, megawatts, equipment.frequency, record.refusal)
    return {"bus": int(given["JBUS"]) or load.bus} if kind.model == RELAY_MODEL else {}
