"""Cuts a PSS/E RAW file into its sections and their records."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.text import Fields, cut, is_comment, read_text

VERSIONS = range(32, 36)
_REMEDY = "Versions 32 to 35 are read: save the case as one of those, from PSS/E, PowerWorld or MATPOWER."
# Sections after these describe substations, whose topology the bus data already reflect.
_SECTIONS = (
    "bus", "load", "fixed shunt", "generator", "branch", "switch", "transformer", "area", "two-terminal DC",
    "VSC DC", "impedance correction", "multi-terminal DC", "multi-section line", "zone", "transfer", "owner",
    "FACTS", "switched shunt", "GNE", "induction machine",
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
    version = _version(header, body[0])
    names = [name for name in _SECTIONS if name != "switch" or version >= 34]
    if not _is_bus(body[0]) and version >= 34:
        names.insert(0, "system-wide")

    sections: dict[str, list[list[Fields]]] = defaultdict(list)
    remaining = iter(body)
    for name in names:
        for first in remaining:
            if first.text(0) == "Q":
                return RawFile(version, header, sections)
            if first.text(0) == "0":
                break
            sections[name].append(_record(name, version, first, remaining))
        else:
            if sections[name] or names.index(name) <= names.index("transformer"):
                raise StvsError(f"{path} ends in its {name} data, with no closing 0 or Q. Is it cut short?")
    return RawFile(version, header, sections)


def _is_bus(fields: Fields) -> bool:
    return fields.text(0).isdecimal() and fields.text(0) != "0"


def _version(header: Fields, first: Fields) -> int:
    if version := header.integer(2):
        if version not in VERSIONS:
            raise header.error(f"this is a RAW file of PSS/E version {version}. {_REMEDY}")
        return version
    if not _is_bus(first):
        raise header.error("the header gives no version. Add it as the third field, such as '0, 100.0, 35'.")
    # Older bus records have a load or shunt, in MW, where the bus type or the area now stands.
    if "." in first.text(3):
        raise first.error(f"this bus record has the layout of PSS/E version 23 or thereabouts. {_REMEDY}")
    if "." in first.text(4) or (len(first) == 11 and first.number(7) == int(first.number(7))):
        raise first.error(f"this bus record has the layout of PSS/E version 30 or older. {_REMEDY}")
    return 33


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
