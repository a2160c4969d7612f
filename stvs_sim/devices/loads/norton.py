"""What our load models share: a Norton equivalent at a bus, and relays."""

from typing import Any

from andes.core import (
    AntiWindup,
    ConstService,
    ExtAlgeb,
    ExtService,
    IdxParam,
    Limiter,
    Model,
    ModelData,
    NumParam,
    State,
)
from andes.core.discrete import LessThan

RESET_RATE = 10  # a relay's timer runs back this many times faster than it ran up
PICKUP_BAND = 0.01  # pu over which a relay picks up; a jump would make the timer's error first order


class NortonLoad(ModelData, Model):
    """A load that draws `p0` and no reactive power at the start, whatever its bus voltage is.

    Capacitors supply its own reactive demand, and stay connected when it trips. So the power flow needs no
    model of it, and the grid's reactive load stays what the data say.
    """

    # States that the compiled engine steps implicitly together, whatever their speed at the start.
    stiff_states: tuple[str, ...] = ()

    def __init__(self, system: Any, config: Any) -> None:
        ModelData.__init__(self)
        Model.__init__(self, system, config)
        self.group = "Motor"
        self.flags.tds = True
        self.bus = IdxParam(model="ACNode", mandatory=True, status_parent=True)
        self.p0 = NumParam(default=0.0, info="power drawn at the start", unit="pu, system base")
        self.lf = NumParam(default=1.0, info="load factor: power drawn over rating")
        self.v0 = ExtService(model="Bus", src="v", indexer=self.bus)
        self.a0 = ExtService(model="Bus", src="a", indexer=self.bus)
        self.a = ExtAlgeb(model="Bus", src="a", indexer=self.bus)
        self.v = ExtAlgeb(model="Bus", src="v", indexer=self.bus)

    def draw(self, g: str, b: str, jr: str = "0", ji: str = "0") -> None:
        """Draw the current (g + jb) V - (jr + j ji), in which no term depends on the bus voltage V."""
        self.norton = (g, b, jr, ji)
        self.a.e_str = f"ue * (v**2 * ({g}) - v * (cos(a) * ({jr}) + sin(a) * ({ji})))"
        self.v.e_str = f"ue * (-v**2 * ({b}) - v * (sin(a) * ({jr}) - cos(a) * ({ji})))"

    def ramp(self, name: str, signal: Any, low: Any, high: Any) -> str:
        """An expression that goes from 0 to 1 as `signal` goes from `low` to `high`."""
        setattr(self, name, Limiter(signal, low, high, equal=False, allow_adjust=False, no_warn=True))
        return f"({name}_zu + {name}_zi * ({signal.name} - {low.name}) / ({high.name} - {low.name}))"

    def below(self, name: str, voltage: Any, threshold: Any) -> str:
        """An expression that is 1 up to `threshold`, and 0 just above it."""
        top = ConstService(f"{threshold.name} + {PICKUP_BAND}")
        setattr(self, f"{name}_top", top)
        return f"(1 - {self.ramp(name, voltage, threshold, top)})"

    def relay(self, name: str, condition: str, delay: Any, spread: float) -> str:
        """The share of many relays that have acted, for good, as `condition` has held for their delays.

        The delays run from `delay` to `spread` s more.
        """
        timer, end = State(v_str="0", unit="s"), ConstService(f"{delay.name} + {spread}")
        setattr(self, f"{name}_timer", timer)
        setattr(self, f"{name}_end", end)
        setattr(self, f"{name}_waiting", LessThan(timer, delay))
        setattr(self, f"{name}_floor", self.floor(timer))
        timer.e_str = f"{condition} - {RESET_RATE} * {name}_waiting_z1 * (1 - {condition})"
        return self.ramp(f"{name}_acting", timer, delay, end)

    @staticmethod
    def floor(state: Any) -> Any:
        """A limiter that keeps `state` from going below 0."""
        return AntiWindup(state, 0, 0, no_upper=True, allow_adjust=False, no_warn=True)
