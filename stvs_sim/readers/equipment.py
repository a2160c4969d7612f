"""What every network reader fills in. Values are in pu on the system base and in radians, unless marked."""

from dataclasses import dataclass, field
from typing import Any

from stvs_sim.grid.records import Record

SWITCH_IMPEDANCE = 1e-4j  # of a closed switch or any other tie without one; PSS/E's threshold for such ties


@dataclass
class Bus:
    kilovolts: float
    voltage: complex  # the stored solution, or a start
    in_service: bool = True
    internal: bool = False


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
    id: Any = None  # by which dynamic data refer to it
    name: str = ""


@dataclass
class Shunt:
    bus: int
    admittance: complex


@dataclass
class Load:
    bus: int
    id: str
    power: complex
    name: str = ""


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


@dataclass
class Dynamics:
    """The dynamic records, which refer to generators and lines by name."""

    devices: dict[str, list[Record]] = field(default_factory=dict)
    motor_loads: dict[Any, Record] = field(default_factory=dict)
