"""What a channel's name says: its bus, its phase and its unit."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, cast

Unit = Literal["pu", "V", "kV"]
POSITIVE_SEQUENCE = "+"

TO_NEUTRAL, LINE_TO_LINE = ("a", "b", "c"), ("ab", "bc", "ca")

_CONDUCTORS = [("a", "b", "c"), ("r", "s", "t"), ("l1", "l2", "l3")]
# What a field that holds only the phase may say: "B", "SN", "L3E", "L1L2".
PHASE_CODES = {
    **{
        f"{c}{earth}": p
        for named in _CONDUCTORS
        for c, p in zip(named, TO_NEUTRAL, strict=True)
        for earth in ("", "n", "g", "e")
    },
    **{f"{named[k]}{named[k - 2]}": p for named in _CONDUCTORS for k, p in enumerate(LINE_TO_LINE)},
    **dict(zip(("l12", "l23", "l31"), LINE_TO_LINE, strict=True)),
    **dict.fromkeys(("+", "p", "pos"), POSITIVE_SEQUENCE),
}
_PHASES = {
    # In a name, a bare R, S, T or P may as well be a resistance, a power or a temperature.
    **{code: p for code, p in PHASE_CODES.items() if code[0] in "abcl"},
    **{f"{v}{code}": p for code, p in PHASE_CODES.items() for v in "vu"},
    **dict.fromkeys(("v1", "u1", "pos", "positive"), POSITIVE_SEQUENCE),
}
# A name gives its bus only if all its other words are these: "Bus 4 angle" or "Load 4" must not map itself.
_NEUTRAL_WORDS = {
    *("v", "u", "vm", "vmag", "volt", "volts", "voltage", "m", "mag", "magnitude", "rms", "vrms"),
    *("pu", "vpu", "kv", "kvrms", "in", "at", "of", "phase", "seq", "sequence", "elmterm"),
}
_UNIT = re.compile(
    r"(?P<pu>(?<![a-z])v?pu\b|\bper unit\b)"
    r"|(?P<kV>(?<![a-z])kv(?:rms)?\b)"
    r"|(?P<V>(?:[(\[/]|\bin) *(?:v|vrms|volts?) *(?:[)\]]|$))"
)
_PSSE_VOLTAGE = re.compile(r"(?:\d+ *- *)?volt +(\d{1,9}) *\[.*\]")  # VOLT 101 [NAME 230.00]
_SCIENTIFIC = re.compile(r"\d(\.\d+)?e\+?0?\d")
_NAMED_BUS = re.compile(r"(?<![a-z])v?(?:bus|node|terminal)[ #:.(-]*(\d{1,9})(?![\d])")
_BARE_NUMBER = re.compile(r"(?<![a-z\d.-])(?:vm|vmag|v|u|volt|voltage)?(\d{1,9})(?:\.0+)?(?![\d.])")


@dataclass(frozen=True)
class Channel:
    name: str
    bus: int | None = None
    phase: str | None = None  # one of TO_NEUTRAL or LINE_TO_LINE, or POSITIVE_SEQUENCE
    unit: Unit | None = None
    to_neutral: bool = False  # measured to neutral, so that 1 pu is the base voltage over sqrt(3)
    station: str = ""


def describe(name: str, is_voltage: bool = False) -> Channel:
    """The channel called `name`. `is_voltage` says that its source leaves no doubt of that."""
    text = comparable(name).replace("_", " ")
    text = re.sub(r"\bp\. ?u\b\.?", "pu", text)
    if psse := _PSSE_VOLTAGE.fullmatch(text):
        return Channel(name, int(psse[1]), unit="pu")
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():  # a spreadsheet formats its header too
        return Channel(name, int(float(text)))
    stated = _UNIT.search(text)
    unit = cast(Unit, stated.lastgroup) if stated else None
    number = _NAMED_BUS.search(text) or _BARE_NUMBER.search(text)
    rest = f"{text[: number.start()]} {text[number.end() :]}" if number else text
    words = re.findall(r"[^\W_]+", rest)
    phases = _PHASES | PHASE_CODES if is_voltage or unit in ("V", "kV") or "phase" in words else _PHASES
    named = [phases[word] for word in words if word in phases]
    phase = PHASE_CODES.get("".join(named)) if len(named) == 2 else None  # "A-B"
    phase = phase or next(iter(named), None)
    understood = all(word in _NEUTRAL_WORDS or word in phases or (named and word == "n") for word in words)
    # "[A]" is amperes, not phase A.
    bus = int(number[1]) if number and understood and not re.search(r"[(\[]a[)\]]|\bin a$", text) else None
    return Channel(name, bus, phase, unit, phase in TO_NEUTRAL)


def describe_phasor(station: str, phasor: str) -> Channel:
    """A stream's voltage phasor: in volts to neutral, as the standard has it, unless its name says pu."""
    channel = describe(f"{station} {phasor}".strip(), True)
    # A concentrator or a simulator may put several buses in one station.
    if channel.bus is None and _NAMED_BUS.search(comparable(phasor).replace("_", " ")):
        channel = replace(describe(phasor, True), name=channel.name)
    return replace(
        channel, unit=channel.unit or "V", to_neutral=channel.phase not in LINE_TO_LINE, station=station
    )


def comparable(name: str) -> str:
    """`name` without the differences that a reader does not see or mind: case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
