"""Cuts a PSS/E RAW file into its sections and their records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.text import Fields, cut, is_comment, read_text

VERSIONS = (23, *range(29, 36))
_REMEDY = (
    "Versions 23 and 29 to 35 are read: save the case as one of those, from PSS/E, PowerWorld or MATPOWER."
)
# Each section, and the first and last version that has it in this place.
# Sections after these describe substations, whose topology the bus data already reflect.
_SECTIONS = (
    ("bus", 23, 35), ("load", 29, 35), ("fixed shunt", 31, 35), ("generator", 23, 35), ("branch", 23, 35),
    ("switch", 34, 35), ("transformer adjustment", 23, 23), ("transformer", 29, 35), ("area", 23, 35),
    ("two-terminal DC", 23, 35), ("VSC DC", 29, 35), ("switched shunt", 23, 30), ("impedance correction", 23, 35),
    ("multi-terminal DC", 23, 35), ("multi-section line", 23, 35), ("zone", 23, 35), ("transfer", 23, 35),
    ("owner", 23, 35), ("FACTS", 23, 35), ("switched shunt", 31, 35), ("GNE", 32, 35), ("induction machine", 32, 35),
)  # fmt: skip


@dataclass
class RawFile:
    version: int
    header: Fields
    sections: dict[str, list[list[Fields]]]  # each record is one or more lines

    def first_lines(self, section: str) -> list[Fields]:
        return [record[0] for record in self.sections[section]]


def split_raw(path: Path) -> RawFile:
    lines = read_text(path).split("\n")
    start = next((at for at, line in enumerate(lines) if line.strip() and not is_comment(line)), None)
    if start is None:
        raise StvsError(f"{path} is empty.")
    header = Fields.of(path, start + 1, cut(lines[start])[0])
    if header.text(0, "0") not in ("0", "1") or len(header) > 6:
        raise header.error(
            "expected the header of a PSS/E RAW file in UTF-8, such as '0, 100.0, 33, 0, 0, 60'."
        )
    if header.integer(0):
        raise header.error("IC = 1 marks changes to another case. Save the whole case.")
    # Two lines of titles follow, which may hold anything.
    numbered = [(at, line) for at, line in enumerate(lines[start + 1 :], start + 2) if "@!" not in line[:4]][
        2:
    ]
    body = [Fields.of(path, at, cut(line)[0]) for at, line in numbered if not is_comment(line)]
    body = [fields for fields in body if fields.values]
    if not body:
        raise StvsError(f"{path} has no bus data. Is it cut short?")
    stated = header.integer(2)
    version = stated or _guess_version(header, lines[start], body[0])
    if version not in VERSIONS:
        raise header.error(f"this is a RAW file of PSS/E version {version}. {_REMEDY}")
    if len(body[0]) > 8 and _is_bus(body[0]) and version not in (versions := _versions_of_bus(body[0])):
        raise body[0].error(
            f"this bus record is laid out as in PSS/E version {versions[-1]}, but the header says {version}."
        )
    sections = _split_sections(path, version, body)
    if not stated and (shunts := sections["switched shunt"]):
        version = _version_of_switched_shunt(shunts[0][0], version)
    return RawFile(version, header, sections)


def _split_sections(path: Path, version: int, body: list[Fields]) -> dict[str, list[list[Fields]]]:
    names = [name for name, since, until in _SECTIONS if since <= version <= until]
    if not _is_bus(body[0]) and version >= 34:
        names.insert(0, "system-wide")
    required = names[: names.index("transformer" if version > 23 else "branch") + 1]
    sections: dict[str, list[list[Fields]]] = defaultdict(list)
    remaining = iter(body)
    for name in names:
        for first in remaining:
            if first.text(0) == "Q":
                return sections
            if first.text(0) == "0":
                break
            sections[name].append(_record(name, version, first, remaining))
        else:
            if sections[name] or name in required:
                raise StvsError(f"{path} ends in its {name} data, with no closing 0 or Q. Is it cut short?")
    return sections


def _is_bus(fields: Fields) -> bool:
    return fields.text(0).isdecimal() and fields.text(0) != "0"


def _guess_version(header: Fields, header_line: str, first: Fields) -> int:
    """Up to version 29, PSS/E names itself only in the header's comment."""
    if not _is_bus(first):
        raise header.error("the header gives no version. Add it as the third field, such as '0, 100.0, 35'.")
    versions = _versions_of_bus(first)
    named = re.search(r"PSS\S*E[- ](\d\d)\b", header_line)
    return int(named[1]) if named and int(named[1]) in versions[:-1] else min(versions[-1], 33)


def _versions_of_bus(bus: Fields) -> range:
    """The versions that lay a bus out like this. Where the newer have whole numbers, the older have MW."""
    if "." in bus.text(3) or (
        len(bus) in (11, 12)
        and bus.text(1) in ("1", "2", "3", "4")
        and bus.text(3) not in ("1", "2", "3", "4")
    ):
        return range(23, 24)
    if "." in bus.text(4) or (len(bus) in (10, 11) and bus.text(7).isdecimal() and 0.5 < bus.number(8) < 1.5):
        return range(24, 31)
    return range(31, 36)


def _version_of_switched_shunt(shunt: Fields, guess: int) -> int:
    """Versions 29 and 30, and 31 and 32, differ only in this record."""
    if guess == 30 and not shunt.text(5).replace(".", "").isdecimal():
        return 29
    return 31 if guess == 33 and shunt.number(2) and shunt.text(2) != "1" else guess


def _record(section: str, version: int, first: Fields, remaining: Iterator[Fields]) -> list[Fields]:
    record = [first]
    while _continues(section, version, record):
        if (following := next(remaining, None)) is None:
            raise first.error(f"the file ends within this {section} record. Is it cut short?")
        record.append(following)
    return record


def _continues(section: str, version: int, record: list[Fields]) -> bool:
    first = record[0]
    match section:
        case "transformer":
            return len(record) < (5 if first.integer(2) else 4)
        case "two-terminal DC" | "VSC DC":
            return len(record) < 3
        case "multi-terminal DC":
            return len(record) <= sum(first.integer(count) for count in (1, 2, 3))
        case "impedance correction":  # six points a line, up to one of zeros
            return version >= 34 and len(record[-1]) >= 18 and record[-1].pair(len(record[-1]) - 2) != 0
        case "GNE":  # the header and then its real, integer and text values, ten a line
            counts = [first.integer(3 + first.integer(2) + kind) for kind in range(3)]
            return sum(map(len, record)) < 9 + first.integer(2) + sum(counts)
    return False
