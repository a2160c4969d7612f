"""PSS/E RAW files, versions 23 and 29 to 35. Positions count fields from 0."""

import cmath
import math
from pathlib import Path

from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Branch, Bus, Equipment, Foreign, Generator, Load, Shunt
from stvs_sim.readers.psse.raw_sections import RawFile, split_raw
from stvs_sim.readers.psse.raw_transformers import add_transformer, correction
from stvs_sim.readers.text import Fields

LOAD_BUS, SWING_BUS, ISOLATED_BUS = 1, 3, 4
POWER_FACTOR_LIMITS, FIXED_POWER_FACTOR = 2, 3  # values of a generator's WMOD


def read_raw(path: Path, consent: Consent) -> Equipment:
    raw = split_raw(path)
    equipment = Equipment(str(path), raw.header.number(1, 100.0), raw.header.number(5) or 60.0)
    if min(equipment.base_mva, equipment.frequency) <= 0:
        raise raw.header.error("the MVA base and the frequency must be above 0.")
    kinds = {fields.integer(0): _add_bus(equipment, fields, raw.version) for fields in raw.first_lines("bus")}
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


def _add_bus(equipment: Equipment, fields: Fields, version: int) -> int:
    """Add it with the load and the shunt that older versions keep in its record, and return its type."""
    if version == 23:
        kilovolts, kind, area, zone, magnitude = 10, 1, 6, 11, 7
    elif version <= 30:
        kilovolts, kind, area, zone, magnitude = 2, 3, 6, 7, 8
    else:
        kilovolts, kind, area, zone, magnitude = 2, 3, 4, 5, 7
    if (number := fields.integer(0, None)) in equipment.buses:
        raise fields.error(f"bus {number} is defined twice.")
    fields.require_aligned(kind, area, zone, most=13 if version > 30 else 12)
    bus_kind = abs(fields.integer(kind, LOAD_BUS))
    bus = equipment.buses[number] = Bus(
        kilovolts=fields.number(kilovolts) or 1.0,
        voltage=cmath.rect(fields.number(magnitude, 1.0), math.radians(fields.number(magnitude + 1))),
        in_service=bus_kind != ISOLATED_BUS,
        area=fields.integer(area, 1),
        zone=fields.integer(zone, 1),
    )
    if version <= 30:
        equipment.shunts.append(Shunt(number, fields.pair(4) / equipment.base_mva))
    if version == 23 and fields.pair(2):
        equipment.add(
            Load(number, "1", fields.pair(2) / equipment.base_mva, area=bus.area, zone=bus.zone), True
        )
    return bus_kind


def _add_load(equipment: Equipment, fields: Fields, version: int, consent: Consent) -> None:
    fields.require_aligned(2, 11, most=14 if version <= 33 else 18)
    number, in_service, base = fields.integer(0), fields.integer(2, 1) != 0, equipment.base_mva
    bus = equipment.buses[number]
    load = Load(number, fields.text(1, "1"), fields.pair(5) / base, owner=fields.integer(11, 1))
    load.area, load.zone = fields.integer(3, bus.area), fields.integer(4, bus.zone)
    # YQ is a susceptance: negative for an inductive load.
    load.depend_on_voltage(fields.pair(7) / base, fields.pair(9).conjugate() / base, abs(bus.voltage) or 1.0)
    generating = in_service and version >= 34 and fields.integer(16) and fields.pair(14)
    if generating and consent.replace(
        "distributed generation", f"bus {number}", "a load that is smaller by as much"
    ):
        load.power -= fields.pair(14) / base
    equipment.add(load, in_service)


def _add_generator(
    equipment: Equipment, fields: Fields, version: int, bus_kind: int, consent: Consent
) -> None:
    # Version 35 has a node number before MBASE. Some writers of version 34 put it there too, as 0.
    mbase = 8 + (version == 35 or (version == 34 and fields.text(8) == "0"))
    first_owner = mbase + 10 + (version == 35)
    fields.require_aligned(7, mbase + 6, first_owner)
    base = equipment.base_mva
    generator = Generator(
        bus=fields.integer(0),
        id=fields.text(1, "1"),
        power=fields.pair(2) / base,
        qmax=fields.number(4, 9999.0) / base,
        qmin=fields.number(5, -9999.0) / base,
        set_point=fields.number(6, 1.0),
        regulates_remotely=fields.integer(7) not in (0, fields.integer(0)),
        mva=fields.number(mbase) or base,
        impedance=complex(fields.number(mbase + 1), fields.number(mbase + 2, 1.0)),
        step_up=(fields.pair(mbase + 3), fields.number(mbase + 5) or 1.0),
        pmax=fields.number(mbase + 8, 9999.0) / base,
        pmin=fields.number(mbase + 9, -9999.0) / base,
        is_slack=bus_kind == SWING_BUS,
    )
    if (mode := fields.number(first_owner + 8)) in (POWER_FACTOR_LIMITS, FIXED_POWER_FACTOR):
        if not 0 < abs(power_factor := fields.number(first_owner + 9, 1.0)) <= 1:
            raise fields.error(f"WPF is {power_factor:g}, but WMOD = {mode:g} needs a power factor.")
        reactive = generator.power.real * math.tan(math.acos(power_factor))
        limits = (reactive, reactive) if mode == FIXED_POWER_FACTOR else (-abs(reactive), abs(reactive))
        generator.qmin, generator.qmax = limits
    in_service = fields.integer(mbase + 6, 1) != 0
    if in_service and bus_kind == LOAD_BUS:
        reason = "a generator runs only at a bus of type 2 or 3"
        consent.drop("generators at load buses", f"bus {generator.bus}", reason)
    equipment.add(generator, in_service and bus_kind != LOAD_BUS)


def _add_shunts(equipment: Equipment, raw: RawFile) -> None:
    for fields in raw.first_lines("fixed shunt"):
        fields.require_aligned(2, most=5)
        if fields.integer(2, 1):
            equipment.shunts.append(Shunt(fields.integer(0), fields.pair(3) / equipment.base_mva))
    status = 4 if raw.version == 35 else 3
    present = {23: 5, 29: 6, 30: 7, 31: 7, 35: 11}.get(raw.version, 9)
    for fields in raw.first_lines("switched shunt"):
        if raw.version < 32 or fields.integer(status, 1):
            equipment.shunts.append(
                Shunt(fields.integer(0), 1j * fields.number(present) / equipment.base_mva)
            )


def _add_branches(equipment: Equipment, raw: RawFile) -> None:
    def circuit(fields: Fields) -> tuple[int, int, str]:
        # A minus sign marks the metered end.
        return abs(fields.integer(0)), abs(fields.integer(1)), fields.text(2, "1")

    def add(fields: Fields, impedance: complex) -> Branch:
        bus1, bus2, id = circuit(fields)
        equipment.branches.append(Branch(bus1, bus2, impedance, id=id))
        return equipment.branches[-1]

    adjustments = {circuit(fields): fields for fields in raw.first_lines("transformer adjustment")}
    shunts = {23: 11, 34: 19, 35: 19}.get(raw.version, 9)
    for fields in raw.first_lines("branch"):
        fields.require_aligned(shunts + 4)
        if not fields.integer(shunts + 4, 1):
            continue
        branch = add(fields, complex(fields.number(3), fields.number(4, None)))
        branch.charging = 1j * fields.number(5)
        branch.end_shunts = fields.pair(shunts), fields.pair(shunts + 2)
        if raw.version == 23:  # a transformer is a branch with a ratio
            ratio, angle = fields.number(9), fields.number(10)
            branch.set_ratio(ratio, angle)
            if (adjustment := adjustments.get(circuit(fields))) and (table := adjustment.integer(9)):
                branch.impedance *= correction(raw, adjustment, table, angle or branch.tap)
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
