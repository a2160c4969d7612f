"""What every model of a DYR file shares: its record, and its links to the other devices of its plant."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from andes.core import DataParam, ExtAlgeb, ExtParam, ExtService, ExtState, IdxParam, NumParam

from stvs_sim.devices.blocks import BlockDiagram

Values = dict[str, Any]


class Parameter(NamedTuple):
    """One value of a record. Quantities in pu are on the device's own rating.

    The unit "bus" marks the number of a bus, where 0 means the device's own, and "id" marks text. A name
    that starts with _ holds a place in the record and is not read: its `info` says why.
    """

    name: str
    unit: str = ""
    info: str = ""
    positive: bool = False
    choices: tuple[int, ...] = ()
    default: float = 0.0  # where a record that did not come from a DYR file lacks it


@dataclass
class Site:
    """Where a record applies."""

    generator: Any  # the readers' `Generator`
    equipment: Any  # the readers' `Equipment`
    refusal: Callable[[str], Exception]  # the error for a record that "needs ..." something
    # What cannot be simulated as written, each completing "approximated by MODEL with ...". It needs consent.
    losses: list[str] = field(default_factory=list)

    def require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise self.refusal(rule)

    def require_times(self, values: Values, layout: Iterable[Parameter]) -> None:
        """No time constant is negative, but for a lead, which may put a zero in the right half-plane."""
        for each in layout:
            if each.unit == "s" and not each.info.endswith("lead"):
                self.require(values[each.name] >= 0, f"{each.name} of 0 or more")

    def approximation(self, model: str) -> str:
        return f"{model} with {', and with '.join(self.losses)}"


class Device(BlockDiagram):
    """A subclass that is named in capitals is the model of the DYR records of that name."""

    role: ClassVar[str]  # ANDES's group, or a new one. A plant has one device of each role.
    links: ClassVar[Mapping[str, str]] = {}  # parameter: the role that it refers to. A source has none.
    optional_links: ClassVar[Mapping[str, str]] = {}
    refuses: ClassVar[tuple[str, ...]] = ()  # roles that cannot link to this device
    starts_before: ClassVar[str] = ""  # a role, if ANDES's order does not suit. New roles start last.
    andes_name: ClassVar[str] = ""  # of the same model in ANDES's files, if it differs
    in_dyr: ClassVar[bool] = True  # or only in ANDES's files
    layout: ClassVar[tuple[Parameter, ...]] = ()  # the DYR record, in order
    extras: ClassVar[tuple[Parameter, ...]] = ()  # what `convert` adds

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.group = self.role
        for position, (name, role) in enumerate(self.links.items()):
            self._add(name, IdxParam(model=role, mandatory=True, status_parent=position == 0))
        for name, role in self.optional_links.items():
            self._add(name, IdxParam(model=role))
        for each in dict.fromkeys((*self.layout, *self.extras)):
            if each.unit == "bus":
                self._add(each.name, IdxParam(model="ACNode", info=each.info))
            elif each.unit == "id":
                self._add(each.name, DataParam(info=each.info))
            elif not each.name.startswith("_"):
                self._add(each.name, NumParam(default=each.default, unit=each.unit, info=each.info))
        self.connect()
        # ANDES converts this from the base `Sn`, which `connect` provides. It converts nothing else of ours.
        self.size = NumParam(default=1.0, power=True, info="rating", unit="pu, system base")
        self.define()

    def connect(self) -> None:
        """Add what all models of a role exchange with their plant."""

    def define(self) -> None:
        """Add the block diagram."""
        raise NotImplementedError

    @classmethod
    def read(cls, values: Values, site: Site) -> None:
        """Check the values of `layout`, and change them in place into the model's parameters."""
        for each in cls.layout:
            value = values.get(each.name, 0)
            if each.positive:
                site.require(value > 0, f"{each.name} above 0")
            if each.choices:
                site.require(value in each.choices, f"{each.name} to be one of {list(each.choices)}")
            if each.unit == "bus":
                site.require(
                    not value or value in site.equipment.buses, f"its remote bus {value:g} in service"
                )
                values[each.name] = int(value) or site.generator.terminal
        cls.convert(values, site)

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        """The part of `read` that is the model's own."""

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        """Change a record of ANDES's model, in place, into the values of `layout`, before `read`."""

    def input(self, name: str, link: str, source: str = "", *, state: bool = False) -> str:
        """A variable of the device or the bus that the parameter `link` refers to."""
        return self._add(name, (ExtState if state else ExtAlgeb)(**self._reference(link, source or name)))

    def output(self, name: str, link: str, addition: str, source: str = "") -> str:
        """Add to a signal of another device, or to the power drawn at a bus ("a" for P, "v" for Q)."""
        return self._add(name, ExtAlgeb(**self._reference(link, source or name), e_str=f"ue * ({addition})"))

    def start_of(self, name: str, link: str, source: str) -> str:
        """The starting value of another device's variable or constant."""
        return self._add(name, ExtService(**self._reference(link, source)))

    def parameter_of(self, name: str, link: str, source: str = "", *, role: str = "") -> str:
        """Another device's parameter. With a `role`, it refers to such a device, and can serve as a link."""
        reference = self._reference(link, source or name)
        self._add(name, ExtParam(**reference, vtype=str if role else float, export=False))
        getattr(self, name).role = role
        return name

    def _reference(self, link: str, source: str) -> dict[str, Any]:
        indexer = getattr(self, link)
        role = indexer.role if isinstance(indexer, ExtParam) else indexer.model
        model = "Bus" if role == "ACNode" else role
        return {"model": model, "src": source, "indexer": indexer, "allow_none": link in self.optional_links}


class Source(Device):
    """A device that stands for a generator of the power flow, whose output there is `p0` and `q0`."""

    def connect(self) -> None:
        self.bus = IdxParam(model="ACNode", mandatory=True, status_parent=True)
        self.gen = IdxParam(model="StaticGen", mandatory=True, replaces=True)
        self.Sn = NumParam(default=100.0, unit="MVA", info="rating")
        self.fn = NumParam(default=60.0, unit="Hz", info="nominal frequency")
        self.start_of("p0", "gen", "p")  # pu, system base
        self.start_of("q0", "gen", "q")

    @classmethod
    def read(cls, values: Values, site: Site) -> None:
        unit = site.generator
        values |= {"bus": unit.terminal, "gen": unit.name, "Sn": unit.mva, "fn": site.equipment.frequency}
        super().read(values, site)
