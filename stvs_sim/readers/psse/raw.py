"""PSS/E RAW files, versions 32 to 35. Positions count fields from 0."""

import cmath
import math
from pathlib import Path

from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Branch, Bus, Equipment, Foreign, Generator, Load, Shunt
from stvs_sim.readers.psse.raw_sections import RawFile, split_raw
from stvs_sim.readers.psse.raw_transformers import add_transformer
from stvs_sim.readers.text import Fields

LOAD_BUS, SWING_BUS, ISOLATED_BUS = 1, 3, 4


def read_raw(path: Path, consent: Consent) -> Equipment:
    raw = split_raw(path)
    equipment = Equipment(str(path), raw.header.number(1, 100.0), raw.header.number(5) or 60.0)
    if min(equipment.base_mva, equipment.frequency) <= 0:
        raise raw.header.error("the MVA base and the frequency must be above 0.")
    kinds = {}
    for fields in raw.first_lines("bus"):
        number, kind = fields.integer(0, None), abs(fields.integer(3, LOAD_BUS))
        if number in kinds:
            raise fields.error(f"bus {number} is defined twice.")
        kinds[number] = kind
        voltage = cmath.rect(fields.number(7, 1.0), math.radians(fields.number(8)))
        equipment.buses[number] = Bus(fields.number(2) or 1.0, voltage, kind != ISOLATED_BUS)
    for section in ("load", "fixed shunt", "generator", "branch", "switch", "transformer", "switched shunt"):
        for fields in raw.first_lines(section):
            for position in range({"branch": 2, "switch": 2, "transformer": 3}.get(section, 1)):
                if (number := abs(fields.integer(position))) not in kinds and (number or position < 2):
                    raise fields.error(f"this {section} is at bus {number}, which the bus data lack.")

    for fields in raw.first_lines("load"):
        _add_load(equipment, fields, raw.version, consent)
    for fields in raw.first_lines("generator"):
        _add_generator(equipment, fields, raw.version, kinds[fields.integer(0)], consent)
    _add_shunts(equipment, raw)
    _add_branches(equipment, raw)
    for record in raw.sections["transformer"]:
        add_transformer(equipment, record, raw)
    _add_foreign_devices(equipment, raw)
    return equipment


def _add_load(equipment: Equipment, fields: Fields, version: int, consent: Consent) -> None:
    bus, in_service = fields.integer(0), fields.integer(2, 1) != 0
    magnitude = abs(equipment.buses[bus].voltage) or 1.0
    # YQ is a susceptance: negative for an inductive load.
    power = fields.pair(5) + fields.pair(7) * magnitude + fields.pair(9).conjugate() * magnitude**2
    generating = in_service and version >= 34 and fields.integer(16) and fields.pair(14)
    if generating and consent.replace(
        "distributed generation", f"bus {bus}", "a load that is smaller by as much"
    ):
        power -= fields.pair(14)
    equipment.add(Load(bus, fields.text(1, "1"), power / equipment.base_mva), in_service)


def _add_generator(
    equipment: Equipment, fields: Fields, version: int, bus_kind: int, consent: Consent
) -> None:
    # Version 35 has a node number before MBASE. Some writers of version 34 put it there too, as 0.
    mbase = 8 + (version == 35 or (version == 34 and fields.text(8) == "0"))
    base = equipment.base_mva
    generator = Generator(
        bus=fields.integer(0),
        id=fields.text(1, "1"),
        power=fields.pair(2) / base,
        set_point=fields.number(6, 1.0),
        mva=fields.number(mbase) or base,
        impedance=complex(fields.number(mbase + 1), fields.number(mbase + 2, 1.0)),
        step_up=(fields.pair(mbase + 3), fields.number(mbase + 5) or 1.0),
        pmax=fields.number(mbase + 8, 9999.0) / base,
        pmin=fields.number(mbase + 9, -9999.0) / base,
        is_slack=bus_kind == SWING_BUS,
    )
    in_service = fields.integer(mbase + 6, 1) != 0
    if in_service and bus_kind == LOAD_BUS:
        reason = "a generator runs only at a bus of type 2 or 3"
        consent.drop("generators at load buses", f"bus {generator.bus}", reason)
    equipment.add(generator, in_service and bus_kind != LOAD_BUS)


def _add_shunts(equipment: Equipment, raw: RawFile) -> None:
    for fields in raw.first_lines("fixed shunt"):
        if fields.integer(2, 1):
            equipment.shunts.append(Shunt(fields.integer(0), fields.pair(3) / equipment.base_mva))
    status, present = (4, 11) if raw.version == 35 else (3, 9)
    for fields in raw.first_lines("switched shunt"):
        if fields.integer(status, 1):
            equipment.shunts.append(
                Shunt(fields.integer(0), 1j * fields.number(present) / equipment.base_mva)
            )


def _add_branches(equipment: Equipment, raw: RawFile) -> None:
    def add(fields: Fields, impedance: complex) -> Branch:
        # A minus sign marks the metered end.
        ends = abs(fields.integer(0)), abs(fields.integer(1))
        equipment.branches.append(Branch(*ends, impedance, id=fields.text(2, "1")))
        return equipment.branches[-1]

    shunts = 19 if raw.version >= 34 else 9
    for fields in raw.first_lines("branch"):
        if fields.integer(shunts + 4, 1):
            line = add(fields, complex(fields.number(3), fields.number(4, None)))
            line.charging, line.end_shunts = (
                1j * fields.number(5),
                (fields.pair(shunts), fields.pair(shunts + 2)),
            )
    for fields in raw.first_lines("switch"):
        if fields.integer(16, 1):
            add(fields, 1j * fields.number(3)).is_line = False


def _add_foreign_devices(equipment: Equipment, raw: RawFile) -> None:
    def add(kind: str, buses: list[int]) -> None:
        equipment.foreign.append(Foreign(kind, buses))

    for section, in_service in (("two-terminal DC", 0), ("VSC DC", 1)):
        for first, *converters in raw.sections[section]:
            if first.integer(1, in_service):
                add("HVDC", [converter.integer(0) for converter in converters])
    for first, *rest in raw.sections["multi-terminal DC"]:
        if first.integer(4):
            add("HVDC", [converter.integer(0) for converter in rest[: first.integer(1)]])
    for fields in raw.first_lines("FACTS"):
        if fields.integer(3, 1):
            add("FACTS", [fields.integer(1), fields.integer(2)])
    for fields in raw.first_lines("GNE"):
        add("GNE", [fields.integer(3 + terminal) for terminal in range(fields.integer(2))])
    for fields in raw.first_lines("induction machine"):
        # A record may wrap, and its later lines start with an impedance.
        if fields.text(0).isdecimal() and fields.integer(2, 1):
            add("induction machines", [fields.integer(0)])
