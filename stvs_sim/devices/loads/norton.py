"""What our load models share: a Norton equivalent at a bus, the bus's frequency, and a feeder."""

from typing import Any

from andes.core import DataParam, ExtAlgeb, ExtService, IdxParam, NumParam
from andes.core.observable import Observable

from stvs_sim.devices.blocks import FREQUENCY_FILTER, BlockDiagram, Expression
from stvs_sim.devices.loads.component import Component, Phasor

BUS_VOLTAGE = Phasor("v * cos(a)", "v * sin(a)")
NO_CURRENT = Phasor("0", "0")


class NortonLoad(BlockDiagram):
    """A load that draws `p0` at the start, whatever its bus voltage is, so the power flow needs no model of it.

    It draws `q0` too if it has that parameter. Otherwise capacitors supply its reactive demand.
    """

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.group = "Motor"
        # Groups of states that the compiled engine steps implicitly together, and signals that it then holds.
        self.stiff_groups: list[tuple[str, ...]] = []
        self.held_signals: list[str] = []
        self.bus = IdxParam(model="ACNode", mandatory=True, status_parent=True)
        self.unit = DataParam(info="position among the grid's units")
        self.p0 = NumParam(default=0.0, info="power drawn at the start", unit="pu, system base")
        self.fn = NumParam(default=60.0, info="nominal frequency", unit="Hz")
        self.v0 = ExtService(model="Bus", src="v", indexer=self.bus)
        self.a0 = ExtService(model="Bus", src="a", indexer=self.bus)
        self.a = ExtAlgeb(model="Bus", src="a", indexer=self.bus)
        self.v = ExtAlgeb(model="Bus", src="v", indexer=self.bus)
        self.shedding = IdxParam(model="Calculation", info="the relay that sheds this load, if any")
        self.has_relay = NumParam(default=0.0)
        self.shed = ExtAlgeb(model="Calculation", src="shed", indexer=self.shedding, allow_none=True)

    def draw(self, g: str, b: str, jr: str = "0", ji: str = "0", remaining: str = "1") -> None:
        """Draw the current (g + jb) V - (jr + j ji). `remaining` is the share that has not tripped.

        g and b must not depend on the bus voltage V. Where jr and ji do, the network has to iterate.
        """
        served = "(1 - has_relay * shed)"
        g, b, jr, ji = self.norton = tuple(f"{served} * ({term})" for term in (g, b, jr, ji))
        self.a.e_str = f"ue * (v**2 * {g} - v * (cos(a) * {jr} + sin(a) * {ji}))"
        self.v.e_str = f"ue * (-v**2 * {b} - v * (sin(a) * {jr} - cos(a) * {ji}))"
        self.remaining = Observable(f"{served} * ({remaining})")

    def follow_frequency(self, lag: Expression) -> str:
        """The bus's frequency deviation in pu, through a `lag`.

        It comes from `frame`, an angle that follows the bus's, and that turns at `drift` rad/s.
        """
        whole = Component(self)
        # Held, so that `frame` is stepped explicitly, which is exact at a steady frequency.
        self.held_signals.append(whole.signal("drift", f"sin(a - frame) / {FREQUENCY_FILTER}"))
        whole.state("frame", "drift", "a0")
        return whole.lag("deviation", "drift / (2 * pi * fn)", lag, 0)

    def feed(
        self,
        voltage: Phasor,
        admittance: Phasor,
        source: Phasor,
        feeder: Phasor,
        tap: str,
        reactance: str = "0",
        shunt: str = "0",
    ) -> tuple[Phasor, Phasor]:
        """Put a Norton equivalent behind a transformer's `reactance` and `tap`, a `shunt` and a `feeder`.

        Returns the equivalent that the bus sees. `terminal_re`, `terminal_im` and their magnitude `terminal`
        become the voltage at the far end. The ladder is a two-port: bus V = A far V + B I, bus I = C far V + D I.
        """
        whole = Component(self)
        a = f"(1 / {tap} - {reactance} * {tap} * {shunt})"
        b = f"({a} * {feeder} + 1j * {reactance} * {tap})"
        c = f"(1j * {tap} * {shunt})"
        d = f"({tap} + {c} * {feeder})"
        drop = whole.phasor("drop", f"{a} + {b} * {admittance}")
        gain = Phasor(
            whole.signal("gain_re", f"{drop.re} * (1 / {drop.squared})"),
            whole.signal("gain_im", f"-{drop.im} * (1 / {drop.squared})"),
        )
        terminal = whole.phasor("terminal", f"{gain} * ({voltage} + {b} * {source})")
        self.held_signals += [*terminal, whole.signal("terminal", f"sqrt({terminal.squared} + 1e-12)")]
        return (
            whole.phasor("seen", f"{gain} * ({c} + {d} * {admittance})"),
            source if source is NO_CURRENT else whole.phasor("seen_source", f"{gain} * {source}"),
        )
