"""The transformer records of a RAW file.

Each winding is an ideal ratio at its bus. The impedance lies between the ratios, and the magnetising
admittance at the first bus.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from stvs_sim.readers.equipment import Branch, Equipment
from stvs_sim.readers.psse.raw_sections import RawFile
from stvs_sim.readers.text import Fields

_WINDING_OUT = {4: 0, 2: 1, 3: 2}  # by the status of a three-winding transformer
_PHASE_CONTROLS = (3, 5)


class _Winding(NamedTuple):
    bus: int
    ratio: float  # pu of the bus's base voltage
    shift: float  # rad
    nominal: float  # pu of the bus's base voltage
    correction: complex  # factor on the impedance at this ratio or shift


def add_transformer(equipment: Equipment, record: list[Fields], raw: RawFile) -> None:
    head, impedances, *lines = record
    if not (status := head.integer(11, 1)):
        return
    for position, name, codes in ((4, "CW", (1, 2, 3)), (5, "CZ", (1, 2, 3)), (6, "CM", (1, 2))):
        if head.integer(position, 1) not in codes:
            raise head.error(f"{name} is {head.text(position)}, but must be one of {codes}.")
    head.require_aligned(9, 11)
    impedances.require_aligned(most=3 if len(lines) == 2 else 11)
    windings = [_winding(equipment, head, position, line, raw) for position, line in enumerate(lines)]
    first = windings[0]
    magnetising = _magnetising(equipment, head, impedances, first)

    def add(winding: _Winding, other_bus: int, impedance: complex, other_ratio: float = 1.0) -> None:
        branch = Branch(
            winding.bus, other_bus, impedance * winding.correction * other_ratio**2, is_line=False
        )
        branch.tap, branch.shift, branch.id = winding.ratio / other_ratio, winding.shift, head.text(3, "1")
        branch.end_shunts = (magnetising * (winding is first), 0j)
        if len(windings) == 3:
            branch.other_windings = tuple(other.bus for other in windings if other is not winding)
        equipment.branches.append(branch)

    if len(windings) == 2:
        add(first, windings[1].bus, _impedance(equipment, head, impedances, 0), windings[1].ratio)
        return
    voltage = cmath.rect(impedances.number(9, 1.0), math.radians(impedances.number(10)))
    star = equipment.add_internal_bus(1.0, voltage)
    between = [_impedance(equipment, head, impedances, 3 * pair) for pair in range(3)]  # 1-2, 2-3, 3-1
    for position, winding in enumerate(windings):
        if position != _WINDING_OUT.get(status):
            add(winding, star, sum(between) / 2 - between[(position + 1) % 3])


def _winding(equipment: Equipment, head: Fields, position: int, line: Fields, raw: RawFile) -> _Winding:
    bus = abs(head.integer(position))
    kilovolts = equipment.buses[bus].kilovolts
    nominal = line.number(1) / kilovolts or 1.0
    unit = {1: 1.0, 2: 1 / kilovolts, 3: nominal}[code := head.integer(4, 1)]
    ratio = unit * line.number(0) or (nominal if code == 3 else 1.0)
    control, table = {34: (15, 22), 35: (15, 23)}.get(raw.version, (6, 13))
    setting = line.number(2) if abs(line.integer(control)) in _PHASE_CONTROLS else ratio
    factor = correction(raw, line, line.integer(table), setting) if line.integer(table) else 1
    return _Winding(bus, ratio, math.radians(line.number(2)), nominal, factor)


def correction(raw: RawFile, line: Fields, table: int, setting: float) -> complex:
    """The factor on a transformer's impedance at `setting`: a ratio, or a shift in degrees."""
    for record in raw.sections["impedance correction"]:
        if record[0].integer(0) == table:
            values = [fields.number(at) for fields in record for at in range(len(fields))][1:]
            width = 3 if raw.version >= 34 else 2  # factors are complex from version 34 on
            points = [values[at : at + width] for at in range(0, len(values) - width + 1, width)]
            if factors := {point[0]: complex(*point[1:]) for point in points if any(point[1:])}:
                return complex(np.interp(setting, list(factors), list(factors.values())))
    raise line.error(f"the file has no impedance correction table {table}. Add it, or set TAB to 0.")


def _impedance(equipment: Equipment, head: Fields, line: Fields, position: int) -> complex:
    impedance = complex(line.number(position), line.number(position + 1, None))
    if (code := head.integer(5, 1)) == 1:
        return impedance
    rating = line.number(position + 2) or equipment.base_mva
    if code == 3:
        impedance = _from_loss(impedance, rating)
    return impedance * equipment.base_mva / rating


def _magnetising(equipment: Equipment, head: Fields, impedances: Fields, first: _Winding) -> complex:
    if head.integer(6, 1) == 1:
        return head.pair(7)
    rating = impedances.number(2) or equipment.base_mva
    return _from_loss(head.pair(7), rating).conjugate() * rating / equipment.base_mva / first.nominal**2


def _from_loss(given: complex, rating: float) -> complex:
    """An impedance or admittance in pu on `rating` (MVA), given as its loss in W and its magnitude."""
    real = given.real / 1e6 / rating
    return complex(real, math.sqrt(max(given.imag**2 - real**2, 0)))
