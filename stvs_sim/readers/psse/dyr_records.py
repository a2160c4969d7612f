"""Cuts a PSS/E DYR file into records."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stvs_sim.devices.device import Parameter
from stvs_sim.readers.text import Fields, cut, is_comment, read_text

_MODEL_NAME = re.compile(r"[A-Z][A-Z0-9_]{2,}")
_COMMENTED_START = re.compile(r"""[\s/#!@]+\d+[\s,]+['"]\w+ *['"][^/]*$""")
_DECIMAL_COMMA = re.compile(r" [+-]?\d+ , \d+(?![.\d])")  # among tokens that are joined by spaces
# Before they were built in, these came as user models, whose names end in U1.
_BUILT_IN_SINCE = (
    "REGCA",
    "REECA",
    "REECB",
    "REECC",
    "DERA",
    "REPCA",
    "REPCTA",
    "WTDTA",
    "WTARA",
    "WTPTA",
    "WTTQA",
)


@dataclass
class DyrRecord:
    model: str
    bus: int | None  # None when the record is not about a bus
    id: str
    fields: Fields
    start: int  # position of the first parameter
    may_have_decimal_comma: bool = False

    @property
    def place(self) -> str:
        return f"line {self.fields.line}"

    def refusal(self, need: str) -> Exception:
        return self.fields.error(f"{self.model} at bus {self.bus} needs {need}.")

    def values(self, layout: Sequence[Parameter]) -> dict[str, Any]:
        """The numbers and the ids of a model's layout."""
        ids = {
            each.name: self.fields.text(at, "1")
            for at, each in enumerate(layout, self.start)
            if each.unit == "id"
        }
        return self.parameters(" ".join("_" if each.name in ids else each.name for each in layout)) | ids

    def parameters(self, layout: str) -> dict[str, float]:
        """The values under the names in `layout`. A name that starts with _ is an id or has no use here."""
        names, given = layout.split(), len(self.fields) - self.start
        # Some writers pad a record with zeros. But many records end in one, which a decimal comma pushes out.
        padding = "" if self.may_have_decimal_comma else "0."
        if given < len(names) or any(
            value.strip(padding) for value in self.fields.values[self.start + len(names) :]
        ):
            hint = " Is its closing / missing, or a comma typed for a decimal point?" * (given > len(names))
            raise self.fields.error(
                f"{self.model} takes {len(names)} values, but this record has {given}.{hint}"
            )
        return {name: self.fields.number(at) for at, name in enumerate(names, self.start) if name[0] != "_"}


def split_dyr(path: Path) -> Iterator[DyrRecord]:
    """A record runs over any number of lines up to a slash. The rest of that line is a comment."""
    tokens: list[str] = []
    first_line, in_comment = 0, False
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        closes = tokens and line.lstrip().startswith("/") and not line.lstrip().startswith("//")
        if is_comment(line) and not closes:
            # People comment a record out by its first line alone.
            in_comment = (in_comment and not line.rstrip().endswith("/")) or bool(
                _COMMENTED_START.match(line)
            )
            continue
        more, ends = cut(line)
        if in_comment and not tokens and not _MODEL_NAME.fullmatch(Fields.of(path, number, more).text(1)):
            in_comment = not ends
            continue
        first_line, in_comment = first_line if tokens else number, False
        tokens += more
        if ends:
            if (fields := Fields.of(path, first_line, tokens)).values not in ([], ["0"]):
                yield _identify(fields, tokens)
            tokens = []
    if (fields := Fields.of(path, first_line, tokens)).values not in ([], ["0"], ["Q"]):
        raise fields.error("this record has no closing /. Is the file cut short, or no DYR file in UTF-8?")


def _identify(fields: Fields, tokens: list[str]) -> DyrRecord:
    model, start = fields.text(1), 3
    if not _MODEL_NAME.fullmatch(model):
        raise fields.error("a DYR record starts with a bus, a model and an id, such as 30 'GENROU' 1.")
    if model.startswith("USR"):  # a user model: its name and six counts follow the id
        model, start = fields.text(3, model), 10
        if model.removesuffix("U1") in _BUILT_IN_SINCE:
            model = model.removesuffix("U1") + "1"
    bus = int(fields.text(0)) if fields.text(0).isdecimal() else None
    return DyrRecord(
        model, bus, fields.text(2, "1"), fields, start, bool(_DECIMAL_COMMA.search(" ".join(tokens)))
    )
