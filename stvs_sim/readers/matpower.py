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

LOAD_BUS, REFERENCE_BUS, ISOLATED_BUS = 1, 3, 4
_SAVE_AGAIN = "In MATPOWER, savecase('new.m', loadcase('old.m')) writes a plain case file."
_COMMENT_OR_TEXT = re.compile(
    r"""^[ \t]*%\{\s*$.*?^\s*%\}\s*$ | [%\#][^\n]* | \.\.\.[^\n]*\n | (?<![\w\])])'[^'\n]*' | "[^"\n]*" """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
# All that a file may hold, once its comments and texts are gone.
_DATA = re.compile(
    r"""^[ \t]*function\b.* | \b(?:end|endfunction|return|define_constants)\b
    | \b\w+\.(?:bus|gen|branch|dcline)\s*=\s*\[[^\]]*\]
    | \b\w+\.(?!(?:bus|gen|branch|dcline)\b)[\w.]+(?:\(.*?\))?\s*=[ \t]*(?:\[[^\]]*\]|\{[^}]*\}|)[^;\n]*""",
    re.MULTILINE | re.VERBOSE,
)


def read_matpower(path: Path) -> Equipment:
    text = _COMMENT_OR_TEXT.sub(" ", read_text(path))
    if re.search(r"function\s*\[", text):
        raise StvsError(f"{path} has the layout of MATPOWER's case format 1. {_SAVE_AGAIN}")
    if code := re.search(r"[^\s;,].*", _DATA.sub("", text)):
        raise StvsError(f"{path} may change its data with code, in {code.group()[:60]!r}. {_SAVE_AGAIN}")
    base = _matrix(path, text, "baseMVA", 1)[0][0]
    frequency = 60.0  # Hz
    if re.search(r"\.frequency\s*=", text):
        frequency = _matrix(path, text, "frequency", 1)[0][0]
    else:
        logger.info("%s: taking 60 Hz. For another frequency, add a line such as mpc.frequency = 50;", path)
    if min(base, frequency) <= 0:
        raise StvsError(f"{path}: baseMVA and the frequency must be above 0.")
    equipment = Equipment(str(path), base, frequency)
    kinds = {}
    for number, kind, pd, qd, gs, bs, area, magnitude, angle, kilovolts, zone in _matrix(
        path, text, "bus", 11
    ):
        if (bus := int(number)) in kinds:
            raise StvsError(f"{path}: bus {bus} is defined twice.")
        kinds[bus], voltage = kind, cmath.rect(magnitude, math.radians(angle))
        equipment.buses[bus] = Bus(
            kilovolts or 1.0, voltage, kind != ISOLATED_BUS, area=int(area), zone=int(zone)
        )
        equipment.shunts.append(Shunt(bus, complex(gs, bs) / base))
        equipment.add(Load(bus, "1", complex(pd, qd) / base, area=int(area), zone=int(zone)), bool(pd or qd))
    units: Counter[int] = Counter()
    for number, pg, qg, qmax, qmin, set_point, mva, status, pmax, pmin in _matrix(path, text, "gen", 10):
        units[bus := int(number)] += 1
        power, limits = complex(pg, qg) / base, (pmin / base, pmax / base)
        unit = Generator(bus, str(units[bus]), power, set_point, mva or base, *limits)
        unit.is_slack = kinds.get(bus) == REFERENCE_BUS
        unit.qmin, unit.qmax = (power.imag,) * 2 if kinds.get(bus) == LOAD_BUS else (qmin / base, qmax / base)
        equipment.add(unit, status > 0)
    circuits: Counter[frozenset[float]] = Counter()
    for bus1, bus2, r, x, b, _, _, _, tap, shift, status in _matrix(path, text, "branch", 11):
        circuits[ends := frozenset((bus1, bus2))] += 1
        if status:
            equipment.branches.append(
                Branch(int(bus1), int(bus2), complex(r, x), 1j * b, id=str(circuits[ends]))
            )
            equipment.branches[-1].set_ratio(tap, shift)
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
    whole_numbers = {"bus": (0, 1, 6, 10), "branch": (0, 1), "dcline": (0, 1)}.get(name, (0,))
    for row in re.split(r"[;\n]", "".join(found[0])):
        if cells := row.replace(",", " ").split():
            try:
                rows.append([float(cell) for cell in cells[:columns]])
            except ValueError:
                rows.append([])
            if len(rows[-1]) < columns or not all(math.isfinite(rows[-1][at]) for at in whole_numbers):
                raise StvsError(
                    f"{path}: row {len(rows)} of mpc.{name} must start with {columns} plain numbers, but is "
                    f"{' '.join(cells)[:80]!r}. {_SAVE_AGAIN}"
                )
    if not rows and name != "dcline":
        raise StvsError(f"{path}: mpc.{name} is empty.")
    return rows
