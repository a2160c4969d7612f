"""MATPOWER case files, which are read as data and never run."""

import cmath
import logging
import math
import re
from collections import Counter
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.equipment import Branch, Bus, Equipment, Foreign, Generator, Load, Shunt
from stvs_sim.readers.text import read_text

logger = logging.getLogger(__name__)

REFERENCE_BUS, ISOLATED_BUS = 3, 4
_SAVE_AGAIN = "In MATPOWER, savecase('new.m', loadcase('old.m')) writes a plain case file."
_COMMENT = re.compile(r"^\s*%\{\s*$.*?^\s*%\}\s*$|[%#][^\n]*|\.\.\.[^\n]*\n", re.MULTILINE | re.DOTALL)


def read_matpower(path: Path) -> Equipment:
    text = _COMMENT.sub(" ", read_text(path))
    if re.search(r"function\s*\[", text):
        raise StvsError(f"{path} has the layout of MATPOWER's case format 1. {_SAVE_AGAIN}")
    if computed := re.search(r"\.(bus|gen|branch)\s*\(.*\)\s*=[^=].*", text):
        raise StvsError(f"{path} changes its data with code, in {computed.group()[1:60]!r}. {_SAVE_AGAIN}")
    base = _matrix(path, text, "baseMVA", 1)[0][0]
    frequency = 60.0  # Hz
    if re.search(r"\.frequency\s*=", text):
        frequency = _matrix(path, text, "frequency", 1)[0][0]
    else:
        logger.info("%s: taking 60 Hz. For another frequency, add a line such as mpc.frequency = 50;", path)
    if min(base, frequency) <= 0:
        raise StvsError(f"{path}: baseMVA and the frequency must be above 0.")
    equipment = Equipment(str(path), base, frequency)
    references = set()
    for number, kind, pd, qd, gs, bs, _, magnitude, angle, kilovolts in _matrix(path, text, "bus", 10):
        if (bus := int(number)) in equipment.buses:
            raise StvsError(f"{path}: bus {bus} is defined twice.")
        equipment.buses[bus] = Bus(
            kilovolts or 1.0, cmath.rect(magnitude, math.radians(angle)), kind != ISOLATED_BUS
        )
        equipment.shunts.append(Shunt(bus, complex(gs, bs) / base))
        equipment.add(Load(bus, "1", complex(pd, qd) / base), bool(pd or qd))
        if kind == REFERENCE_BUS:
            references.add(bus)
    units: Counter[int] = Counter()
    for number, pg, qg, _, _, set_point, mva, status, pmax, pmin in _matrix(path, text, "gen", 10):
        units[bus := int(number)] += 1
        power, limits = complex(pg, qg) / base, (pmin / base, pmax / base)
        equipment.add(
            Generator(bus, str(units[bus]), power, set_point, mva or base, *limits, bus in references),
            status > 0,
        )
    for bus1, bus2, r, x, b, _, _, _, tap, shift, status in _matrix(path, text, "branch", 11):
        if status:
            branch = Branch(int(bus1), int(bus2), complex(r, x), 1j * b, tap or 1.0, math.radians(shift))
            branch.is_line = not tap or bool(b)  # some cases give every line a ratio of 1
            equipment.branches.append(branch)
    if re.search(r"\.dcline\s*=", text):
        links = _matrix(path, text, "dcline", 3)
        equipment.foreign += [
            Foreign("HVDC", [int(bus1), int(bus2)]) for bus1, bus2, status in links if status
        ]
    return equipment


def _matrix(path: Path, text: str, name: str, columns: int) -> list[list[float]]:
    """The first `columns` of each row of the case's field `name`."""
    found = re.findall(rf"\w\.{name}\s*=\s*(?:\[([^\]]*)\]|([^;\n]*))", text)
    if len(found) != 1:
        raise StvsError(f"{path} sets mpc.{name} {len(found)} times, where a MATPOWER case sets it once.")
    rows = []
    for row in re.split(r"[;\n]", "".join(found[0])):
        if cells := row.replace(",", " ").split():
            try:
                rows.append([float(cell) for cell in cells[:columns]])
            except ValueError:
                rows.append([])
            if len(rows[-1]) < columns or not all(map(math.isfinite, rows[-1][:2])):
                raise StvsError(
                    f"{path}: row {len(rows)} of mpc.{name} must start with {columns} plain numbers, but is "
                    f"{' '.join(cells)[:80]!r}. {_SAVE_AGAIN}"
                )
    if not rows and name != "dcline":
        raise StvsError(f"{path}: mpc.{name} is empty.")
    return rows
