"""The free-format text of PSS/E files, cut into fields."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from stvs_sim.common.errors import StvsError

_TOKEN = re.compile(
    r"""[,/] | [^\s,/'"\x1a]+
    | '[^',/]*'\ [A-Za-z][^',/]*'(?=\s*,)  # 'MILLERS' RUN'
    | '(?:[^']|'')*'(?=[\s,/]|$)           # 'A/B, C' or 'MILLERS'' RUN'
    | (['"]).*?\1(?=[\s,/]|$)              # 'O'HARE'
    | '[^']*'""",
    re.VERBOSE,
)
_COMMENT_MARKS = ("@!", "/", "#", "!")


def read_text(path: Path) -> str:
    # Only names and comments hold anything but ASCII.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(_COMMENT_MARKS)


def cut(line: str) -> tuple[list[str], bool]:
    """The values and commas before a line's slash, and whether there is a slash."""
    tokens = [match.group() for match in _TOKEN.finditer(line)]
    return (tokens[: tokens.index("/")], True) if "/" in tokens else (tokens, False)


@dataclass
class Fields:
    """The values of one record. One that is left out, between commas or at the end, takes its default."""

    path: Path
    line: int
    values: list[str]

    @classmethod
    def of(cls, path: Path, line: int, tokens: list[str]) -> Fields:
        values = [
            "" if token == "," else token.strip("'\"").strip()
            for before, token in zip([",", *tokens], tokens, strict=False)
            if token != "," or before == ","
        ]
        return cls(path, line, values)

    def __len__(self) -> int:
        return len(self.values)

    def error(self, problem: str) -> StvsError:
        return StvsError(f"{self.path}, line {self.line}: {problem}")

    def text(self, position: int, default: str = "") -> str:
        return (position < len(self) and self.values[position].upper()) or default

    def number(self, position: int, default: float | None = 0.0) -> float:
        """A `default` of None makes the field required."""
        if not (text := self.text(position)) and default is not None:
            return default
        try:
            value = float(text.replace("D", "E"))  # Fortran's exponent
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(
                f"field {position + 1} must be a number, but is {repr(text) if text else 'missing'}."
            )
        return value

    def integer(self, position: int, default: int | None = 0) -> int:
        if (value := self.number(position, default)) != int(value):
            raise self.error(
                f"field {position + 1} must be a whole number, but is {value:g}. "
                "Is a field before it missing, or the header's version wrong?"
            )
        return int(value)

    def require_aligned(self, *whole_numbers: int, most: int | None = None) -> None:
        """Refuse fields that have shifted: a decimal number where a code belongs, or more than `most`."""
        hint = "Is a comma typed for a decimal point, a field missing, or the header's version wrong?"
        for position in whole_numbers:
            if (
                "." in (text := self.text(position))
                and "." not in self.text(0)
                and self.number(position) != 1
            ):
                raise self.error(f"field {position + 1} must be a whole number, but is {text}. {hint}")
        if most and any(self.values[most:]):
            raise self.error(f"this record has {len(self)} fields, and takes {most} at most. {hint}")

    def pair(self, position: int) -> complex:
        """Two neighbouring fields, as a real and an imaginary part."""
        return complex(self.number(position), self.number(position + 1))
