"""A part of a load model. Models are put together from these, so that each equation is written once."""

from collections.abc import Callable
from typing import Any, NamedTuple

from andes.core import NumParam

from stvs_sim.devices.blocks import PROMPT, BlockDiagram, Expression, clip, first_of, where

SWITCHING_TIME = 0.01  # s over which a relay's share goes; a jump would make the step's error first order
NEVER = 1000.0  # s; a delay that outlasts every run, such as PSS/E's 9999


class Phasor(NamedTuple):
    """Two real expressions, which read as one complex number in an equation."""

    re: str
    im: str

    def __str__(self) -> str:
        return f"({self.re} + 1j * ({self.im}))"

    @property
    def squared(self) -> str:
        return f"(({self.re})**2 + ({self.im})**2)"


def at_least(signal: str, lowest: Expression) -> str:
    return where(f"{signal} < {lowest}", lowest, signal)


def reactive_ratio(power_factor: str) -> str:
    """Q over P. A negative power factor leads."""
    return f"(sqrt(1 - {power_factor}**2) / {power_factor})"


class Component:
    """Adds blocks to a model. In a name or an expression, $ stands for the component's prefix.

    Parameters are named as the keys of a case file are, and `stvs_sim.case.load_components` gives their units.
    """

    def __init__(self, model: Any, prefix: str = "") -> None:
        self.model, self.prefix = model, prefix

    def own(self, text: Expression) -> str:
        return str(text).replace("$", self.prefix)

    def parameters(self, names: str) -> None:
        for name in names.split():
            setattr(self.model, self.prefix + name, NumParam(default=0.0))

    def constant(self, name: str, value: Expression, vtype: type = float) -> str:
        return BlockDiagram.constant(self.model, self.own(name), self.own(value), vtype)

    def signal(self, name: str, value: Expression) -> str:
        return BlockDiagram.signal(self.model, self.own(name), self.own(value))

    def phasor(self, name: str, value: str) -> Phasor:
        """Two signals, from a complex expression."""
        return Phasor(self.signal(f"{name}_re", f"re({value})"), self.signal(f"{name}_im", f"im({value})"))

    def state(
        self,
        name: str,
        rate: str,
        start: Expression,
        lower: str | int | None = None,
        upper: str | None = None,
    ) -> str:
        """The integral of `rate`, with non-windup limits."""
        lower, upper = (self.own(bound) if isinstance(bound, str) else bound for bound in (lower, upper))  # type: ignore[assignment]
        return BlockDiagram.integrator(
            self.model, self.own(name), self.own(rate), 1, lower, upper, start=self.own(start)
        )

    def lag(self, name: str, signal: str, time: Expression, start: Expression) -> str:
        """A lag that is never instant, so that what follows it does not depend on the present voltage."""
        time = self.constant(f"{name}_time", at_least(time, PROMPT)) if isinstance(time, str) else time
        return self.state(name, f"({signal} - {name}) / {time}", start)

    def ramp(self, name: str, signal: str, low: Expression, high: Expression) -> str:
        """A signal that goes from 0 to 1 as `signal` goes from `low` to `high`."""
        width = self.constant(f"{name}_width", at_least(f"{high} - ({low})", 1e-4))
        return self.signal(name, clip(f"({signal} - ({low})) / {width}", 0, 1))

    def hold(self, name: str, least: str | None, most: str) -> str:
        """A share that starts at 1, and moves only when one of the two signals pushes it."""
        last = self.own(f"{name}_last")
        cases = [(most, f"{last} > {most}")] + ([(least, f"{last} < {least}")] if least else [])
        self.model.stiff_groups.append((self.state(last, f"({name} - {last}) / {PROMPT}", 1),))
        return self.signal(name, first_of(*cases, otherwise=last))

    def equals(self, name: str, value: str, number: int) -> str:
        return self.constant(name, where(f"abs({value} - {number}) < 1e-9", 1, 0))

    def power_law(self, exponent: str) -> Callable[[str], str]:
        """A base to this power. Kernels take no logarithm where the data have only 0, 1 and 2."""
        zero, one, two = (self.equals(f"{exponent}_is_{number}", exponent, number) for number in range(3))
        other = self.constant(f"{exponent}_is_other", f"1 - {zero} - {one} - {two}")
        return lambda base: (
            f"({zero} + {base} * ({one} + {base} * {two}) + {other} * exp({exponent} * log({at_least(base, 1e-9)})))"
        )

    def relay(
        self, name: str, voltage: str, level: str, delay: str, breaker: Expression = 0, share: str = "1"
    ) -> str:
        """Goes from 0 to `share` for good, `breaker` s after `voltage` has been below `level` for `delay` s."""
        timer = f"{name}_timer"
        rate = first_of(
            (1, f"{timer} > {delay}"), otherwise=self._timing(timer, voltage, level, delay, share)
        )
        self.state(timer, rate, 0, lower=0)
        acted = self.ramp(name, timer, f"{delay} + {breaker}", f"{delay} + {breaker} + {SWITCHING_TIME}")
        return self.own(f"({share} * {acted})")

    def resetting_relay(
        self,
        name: str,
        voltage: str,
        level: str,
        delay: str,
        reset_level: str,
        reset_delay: str,
        share: str = "1",
    ) -> str:
        """A `relay` that goes back to 0 once `voltage` has been above `reset_level` for `reset_delay` s.

        One timer does both. It rests at 0, runs up through the switching to a second rest, and from there
        runs down again. While it switches, the voltage tells which way it is going.
        """
        timer, acted = f"{name}_timer", f"({delay} + {SWITCHING_TIME})"
        resets = self.constant(f"{name}_resets", where(f"{reset_delay} < {NEVER}", 1, 0))
        rest = self.constant(f"{name}_rest", f"{acted} + {resets} * {reset_delay}")
        turning = self.constant(f"{name}_turning", f"0.75 * {reset_level} + 0.25 * {level}")
        waiting = first_of(
            (-1, f"{voltage} > {reset_level}"),
            (f"1 + {reset_delay} / {PROMPT}", f"{timer} < {rest}"),
            otherwise=0,
        )
        back = where(f"{timer} > {acted} * (1 - 1e-6)", waiting, where(f"{voltage} > {turning}", -1, 1))
        rate = first_of(
            (f"1 - {resets} + {resets} * {back}", f"{timer} > {delay}"),
            otherwise=self._timing(timer, voltage, level, delay, share),
        )
        self.state(timer, rate, 0, lower=0, upper=rest)
        return self.own(f"({share} * {self.ramp(name, timer, delay, acted)})")

    def _timing(self, timer: str, voltage: str, level: str, delay: str, share: str) -> str:
        """The rate of a timer that runs while the voltage is low, and is soon back at 0 when it is not."""
        # Data turn a relay off by its delay or its share, and may leave its level above the starting voltage.
        armed = first_of((0, f"{delay} >= {NEVER}"), (0, f"{share} <= 0"), otherwise=level)
        level = self.constant(f"{timer}_level", armed)
        return first_of(
            (1, f"{voltage} < {level}"), (f"-1 - {delay} / {PROMPT}", f"{timer} > 0"), otherwise=0
        )
