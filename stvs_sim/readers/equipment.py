"""What every network reader fills in. Values are in pu on the system base and in radians, unless marked."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from stvs_sim.grid.records import Record

BASE_MVA = 100.0  # every grid is put on it, so that no result depends on the base of its file
SWITCH_IMPEDANCE = 1e-5j  # pu on BASE_MVA, of a closed switch or any other tie without one


@dataclass
class Bus:
    kilovolts: float
    voltage: complex  # the stored solution, or a start
    in_service: bool = True
    internal: bool = False
    area: int = 1
    zone: int = 1


@dataclass
class Branch:
    bus1: int
    bus2: int
    impedance: complex
    charging: complex = 0j  # total admittance
    tap: float = 1.0  # at bus1
    shift: float = 0.0
    is_line: bool = True  # and so can be faulted along its length
    end_shunts: tuple[complex, complex] = (0j, 0j)  # directly at the buses
    id: Any = None  # the circuit, by which dynamic data refer to it
    name: str = ""
    other_windings: tuple[int, ...] = ()  # their buses, if it is a winding of a three-winding transformer

    def set_ratio(self, ratio: float, degrees: float) -> None:
        """For formats in which a ratio of 0 marks a line. Some of their cases give every line a ratio of 1."""
        self.tap, self.shift = ratio or 1.0, math.radians(degrees)
        self.is_line = not ratio or bool(self.charging)


@dataclass
class Shunt:
    bus: int
    admittance: complex


@dataclass
class Load:
    bus: int
    id: str
    power: complex  # all that it draws at `voltage`
    name: str = ""
    area: int = 1
    zone: int = 1
    owner: int = 1
    # What its constant-current and constant-admittance parts draw at 1 pu.
    current: complex = 0j
    admittance: complex = 0j
    voltage: float = 1.0

    def depend_on_voltage(self, current: complex, admittance: complex, voltage: float) -> None:
        """Add these parts to a load of constant power."""
        if current or admittance:
            self.current, self.admittance, self.voltage = current, admittance, voltage
            self.power += current * voltage + admittance * voltage**2


@dataclass
class Generator:
    bus: int
    id: str
    power: complex
    set_point: float
    mva: float
    pmin: float
    pmax: float
    is_slack: bool = False
    impedance: complex | None = None  # PSS/E's ZSORCE, on the generator's rating
    step_up: tuple[complex, float] = (
        0j,
        1.0,
    )  # impedance on the rating, and ratio, of a transformer within it
    name: str = ""
    terminal: int = 0  # the bus that it feeds: its own, or one behind the step-up transformer
    qmin: float = -math.inf  # equal to `qmax` for a unit that does not regulate its voltage
    qmax: float = math.inf
    regulates_remotely: bool = False  # so `set_point` is another bus's


@dataclass
class Foreign:
    """A device that takes part in the stored solution but has no model here, such as a DC link."""

    kind: str
    buses: list[int]


@dataclass
class Equipment:
    """What is switched on in a network file. `idle` has the bus and id of each unit that is not."""

    source: str
    base_mva: float
    frequency: float  # Hz
    buses: dict[int, Bus] = field(default_factory=dict)
    branches: list[Branch] = field(default_factory=list)
    shunts: list[Shunt] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    generators: list[Generator] = field(default_factory=list)
    foreign: list[Foreign] = field(default_factory=list)
    idle: set[tuple[int, str]] = field(default_factory=set)

    def add_internal_bus(self, kilovolts: float, voltage: complex) -> int:
        number = max(self.buses) + 1
        self.buses[number] = Bus(kilovolts, voltage, internal=True)
        return number

    def add(self, unit: Load | Generator, in_service: bool) -> None:
        if not in_service:
            self.idle.add((unit.bus, unit.id))
        elif isinstance(unit, Load):
            self.loads.append(unit)
        else:
            self.generators.append(unit)

    def change_base(self, base_mva: float) -> None:
        scale, self.base_mva = self.base_mva / base_mva, base_mva
        for branch in self.branches:
            branch.impedance, branch.charging = branch.impedance / scale, branch.charging * scale
            branch.end_shunts = branch.end_shunts[0] * scale, branch.end_shunts[1] * scale
        for devices, names in (
            (self.shunts, ("admittance",)),
            (self.loads, ("power", "current", "admittance")),
            (self.generators, ("power", "pmin", "pmax", "qmin", "qmax")),
        ):
            for device, name in product(devices, names):
                setattr(device, name, getattr(device, name) * scale)


@dataclass
class Dynamics:
    """The dynamic records, which refer to generators and lines by name."""

    devices: dict[str, list[Record]] = field(default_factory=dict)


def region_number(given: Any) -> int:
    """An area, zone or owner, from a format that allows any value. PSS/E's default stands in for a name."""
    text = str(given).removesuffix(".0")
    return int(text) if text.isdecimal() else 1
