"""The blocks that models are drawn with. Each adds ANDES's variables and limiters, which both engines read.

A block takes the name of its output, then its input and its settings, which are expressions in ANDES's
notation. An expression may use any name in the model, even one that is defined further down.

A signal starts at the value of its expression, and a lag at its input. Give a `start` to one block in each
feedback loop, except where the loop passes a washout, which starts at 0.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from andes.core import Algeb, AntiWindup, ConstService, Limiter, Model, ModelData, State
from andes.core.service import PostInitService

Expression = str | float

PROMPT = 0.005  # s; the lag of what a diagram has follow at once, but must be able to stop following
FREQUENCY_FILTER = 0.04  # s, as PSS/E filters a bus's frequency at its usual step

_NAME = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")


def where(condition: str, yes: Expression, no: Expression) -> str:
    """`condition` compares two expressions, such as "v < Vdip", neither of which may hold another `where`."""
    return first_of((yes, condition), otherwise=no)


def first_of(*cases: tuple[Expression, str], otherwise: Expression) -> str:
    """The value of the first (value, condition) that holds."""
    pieces = "".join(f"({value}, {condition}), " for value, condition in cases)
    return f"Piecewise({pieces}({otherwise}, True), evaluate=False)"


def clip(signal: Expression, lower: Expression, upper: Expression) -> str:
    """A bound that is part of an equation. A limit in a device's data is `BlockDiagram.limit`."""
    return first_of((upper, f"{signal} > {upper}"), (lower, f"{signal} < {lower}"), otherwise=signal)


def ratio(numerator: Expression, denominator: Expression) -> str:
    """The quotient, or 0 where the denominator is."""
    # NumPy works out both branches, and would warn of a division by 0.
    return where(f"abs({denominator}) > 0", f"({numerator}) / ({denominator} + 1e-30)", 0)


def dead_band(signal: str, lower: Expression, upper: Expression) -> str:
    """How far `signal` is outside the band."""
    return first_of(
        (f"{signal} - ({upper})", f"{signal} > {upper}"),
        (f"{signal} - ({lower})", f"{signal} < {lower}"),
        otherwise=0,
    )


def rectifier(supply: str, loading: str) -> str:
    """A rectifier's output VE FEX(IN), from its supply VE and its loading KC IFD (IEEE 421.5, annex D)."""
    supply, loading = f"({supply})", f"({loading})"
    return first_of(
        (supply, f"{loading} <= 0"),
        (f"{supply} - 0.577 * {loading}", f"{loading} <= 0.433 * {supply}"),
        (f"sqrt(0.75 * {supply}**2 - {loading}**2)", f"{loading} <= 0.75 * {supply}"),
        (f"1.732 * ({supply} - {loading})", f"{loading} <= {supply}"),
        otherwise=0,
    )


def rectifier_supply(output: str, loading: str) -> str:
    """The supply at which `rectifier` gives `output`."""
    output, loading = f"({output})", f"({loading})"
    return first_of(
        (f"{output} + 0.577 * {loading}", f"{loading} <= 0.433 * ({output} + 0.577 * {loading})"),
        (f"sqrt(({output}**2 + {loading}**2) / 0.75)", f"0.577 * {loading} <= {output}"),
        otherwise=f"{output} / 1.732 + {loading}",
    )


class BlockDiagram(ModelData, Model):
    """An ANDES model that is built from blocks. Each block returns the name of its output."""

    def __init__(self, system: Any, config: Any) -> None:
        ModelData.__init__(self)
        Model.__init__(self, system, config)
        self.flags.tds = True

    def constant(self, name: str, value: Expression, vtype: type = float) -> str:
        """Worked out once, from parameters, earlier constants and other devices' starting values."""
        return self._add(name, ConstService(str(value), vtype=vtype))

    def option(self, name: str, code: str, value: int) -> str:
        """A constant: 1 if the parameter `code` has this value, and otherwise 0."""
        return self.constant(name, where(f"abs({code} - ({value})) < 0.5", 1, 0))

    def signal(self, name: str, value: Expression, start: Expression | None = None) -> str:
        """An algebraic variable, which other devices can read and add to."""
        start = value if start is None else start
        return self._add(name, Algeb(v_str=str(start), e_str=f"({value}) - {name}"))

    def set_point(self, name: str, start: Expression) -> str:
        """A signal that keeps its starting value. Unlike a constant, that may depend on own signals."""
        self._add(f"{name}0", PostInitService(name))
        return self.signal(name, f"{name}0", start)

    def limit(self, name: str, signal: str, lower: Expression | None, upper: Expression | None) -> str:
        """A windup limit. Where the two bounds cross, the upper one holds."""
        source = self._variable(f"{name}_in", signal)
        limiter = self._limiter(Limiter, name, source, lower, upper, equal=False)
        value = source.name
        for flag, bound, given in (("zl", limiter.lower, lower), ("zu", limiter.upper, upper)):
            if given is not None:
                value = f"{limiter.name}_{flag} * {bound.name} + (1 - {limiter.name}_{flag}) * ({value})"
        self.signal(name, value)
        getattr(self, name).discrete = limiter
        return name

    def starts_within(
        self, name: str, value: str, lower: Expression | None, upper: Expression | None
    ) -> None:
        """A bound on the starting point that no limiter shows, so that it is checked and can be relaxed."""
        self.limit(name, value, lower, upper)

    def high_gate(self, name: str, first: str, second: str) -> str:
        return self.signal(name, where(f"{first} < {second}", second, first))

    def low_gate(self, name: str, first: str, second: str) -> str:
        return self.signal(name, where(f"{first} > {second}", second, first))

    def lookup(self, name: str, signal: str, points: Sequence[tuple[Expression, Expression]]) -> str:
        """Straight lines between (x, y) `points` whose x never falls, and level beyond the ends."""
        pieces = [(points[0][1], f"{signal} <= {points[0][0]}")]
        for number, ((x1, y1), (x2, y2)) in enumerate(pairwise(points), start=1):
            slope = self.constant(f"{name}_slope{number}", ratio(f"{y2} - ({y1})", f"{x2} - ({x1})"))
            pieces.append((f"{y1} + {slope} * ({signal} - ({x1}))", f"{signal} <= {x2}"))
        return self.signal(name, first_of(*pieces, otherwise=points[-1][1]))

    def saturation(
        self, name: str, e1: Expression, s1: Expression, e2: Expression, s2: Expression
    ) -> Callable[[str], str]:
        """E S(E) = B (E - A)^2 through two points, as a function of E. It is 0 if any of the four is 0."""
        slope = self.constant(
            f"{name}_slope", ratio(f"sqrt({e2} * {s2}) - sqrt({e1} * {s1})", f"{e2} - {e1}")
        )
        knee = self.constant(f"{name}_A", f"{e1} - {ratio(f'sqrt({e1} * {s1})', slope)}")
        gain = self.constant(f"{name}_B", where(f"{e1} * {s1} * {e2} * {s2} > 0", f"{slope}**2", 0))
        return lambda level: f"({gain} * {where(f'{level} > {knee}', f'({level} - {knee})**2', 0)})"

    def integrator(
        self,
        name: str,
        signal: str,
        time: Expression = 1,
        lower: Expression | None = None,
        upper: Expression | None = None,
        *,
        start: Expression,
    ) -> str:
        """1 / (s time), with non-windup limits. If `time` is 0, the output is what makes `signal` 0."""
        lag = None if time == 1 else self._operand(f"{name}_T", str(time))
        state = State(v_str=str(start), e_str=signal, t_const=lag)
        self._add(self._state_name(name, lower, upper), state)
        if lower is None and upper is None:
            return name
        limiter = self._limiter(AntiWindup, state.name, state, lower, upper, allow_adjust=state.name == name)
        state.discrete = limiter  # so that ANDES relaxes it as it starts
        if state.name != name:  # ANDES lets a limit move past a state that is not pushing against it
            bounds = [(limiter.lower, lower), (limiter.upper, upper)]
            self.limit(
                name, state.name, *(None if given is None else str(each.name) for each, given in bounds)
            )
        return name

    def lag(
        self,
        name: str,
        signal: str,
        time: Expression,
        lower: Expression | None = None,
        upper: Expression | None = None,
        *,
        rates: tuple[Expression, Expression] | None = None,
        freeze: str | None = None,
        start: Expression | None = None,
    ) -> str:
        """1 / (1 + s time), with non-windup limits. `time` may be 0.

        `rates` are the least and the greatest slope, per second. The output holds while `freeze` is 1.
        """
        state = self._state_name(name, lower, upper)
        drive = f"({signal}) - {state}"
        if rates or freeze:
            time = self.constant(f"{name}_lag", where(f"{time} > 0", time, PROMPT))
        if rates:
            gap = self.signal(f"{name}_gap", drive, start=0)
            drive = clip(gap, *(f"{time} * ({rate})" for rate in rates))
        if freeze:
            drive = f"(1 - ({freeze})) * ({drive})"
        self.integrator(name, drive, time, lower, upper, start=signal if start is None else start)
        if not (rates or freeze or lower is upper is None):
            # With no time constant, ANDES's solver would show the blocks after this one the unlimited value.
            limiter, wanted = getattr(self, f"{state}_limit"), self.signal(f"{name}_wanted", signal)
            sides = (upper, limiter.upper.name, ">"), (lower, limiter.lower.name, "<")
            past = [(bound, f"{wanted} {side} {bound}") for given, bound, side in sides if given is not None]
            limiter.u.e_str = f"{where(f'{time} > 0', wanted, first_of(*past, otherwise=wanted))} - {state}"
        return name

    def lead_lag(
        self, name: str, signal: str, lead: Expression, lag: Expression, start: Expression | None = None
    ) -> str:
        """(1 + s lead) / (1 + s lag). As in PSS/E, a `lag` of 0 bypasses the block."""
        state = self.lag(f"{name}_x", signal, lag, start=start)
        direct = self.constant(f"{name}_direct", ratio(lead, lag))
        return self.signal(name, f"{state} + {direct} * ({signal} - {state})", start=state)

    def washout(self, name: str, signal: str, gain: Expression, time: Expression) -> str:
        """s gain / (1 + s time). It gives 0 if `time` is 0."""
        state = self.lag(f"{name}_x", signal, time)
        direct = self.constant(f"{name}_direct", ratio(gain, time))
        return self.signal(name, f"{direct} * ({signal} - {state})", start=0)

    def pi_control(
        self,
        name: str,
        error: str,
        kp: Expression,
        ki: Expression,
        lower: Expression,
        upper: Expression,
        *,
        start: Expression,
        plus: Expression = 0,
        freeze: str = "0",
    ) -> str:
        """kp + ki / s, and `plus`, within non-windup limits. `start` is that of the integral, `name`_x.

        As in IEEE 421.5 (annex E), the integral stops while it would drive the output past a limit. It slows
        over the last `PROMPT` s, so that an output that slides along a limit does not chatter. It also
        stops while `freeze` is 1.
        """
        self.limit(name, f"({kp}) * ({error}) + {name}_x + ({plus})", lower, upper)
        limiter = getattr(self, f"{name}_limit")
        room = (
            f"(1 - {limiter.name}_{flag}) * ({bound.name} - {name}_in) / {PROMPT}"
            for flag, bound in (("zl", limiter.lower), ("zu", limiter.upper))
        )
        wanted = self.signal(f"{name}_rate", f"({ki}) * ({error})")
        acts = where(f"abs({ki}) > 0", f"1 - ({freeze})", 0)
        self.integrator(f"{name}_x", f"{acts} * {clip(wanted, *room)}", start=start)
        return name

    def frequency(self, name: str, angle: str, nominal: str, time: Expression = FREQUENCY_FILTER) -> str:
        """A bus's frequency deviation in pu, from its `angle` in rad and the `nominal` frequency in Hz."""
        return self.washout(name, angle, f"1 / (2 * pi * {nominal})", time)

    def _add(self, name: str, item: Any) -> str:
        assert not hasattr(self, name), f"{self.class_name} already has a {name}"
        setattr(self, name, item)
        return name

    def _is_constant(self, value: Expression) -> bool:
        names = set(_NAME.findall(str(value))) - {"pi", "True", "False", "evaluate"}
        return names <= {*self.params, *self.services, *self.services_ext}

    def _state_name(self, output: str, *bounds: Expression | None) -> str:
        """A state is its block's output, unless its limits move."""
        return output if all(self._is_constant(bound or 0) for bound in bounds) else f"{output}_x"

    def _variable(self, name: str, value: str) -> Any:
        return getattr(self, value if value in self.states else self.signal(name, value))

    def _operand(self, name: str, value: Expression) -> Any:
        """`value` as a number or an object, which is how ANDES's limiters and time constants take it."""
        if not isinstance(value, str):
            return value
        if value not in (*self.params, *self.services, *self.services_ext, *self.algebs, *self.states):
            value = self.constant(name, value) if self._is_constant(value) else self.signal(name, value)
        return getattr(self, value)

    def _bound(self, name: str, value: Expression) -> Any:
        """An `_operand`. One that moves keeps whatever `relax_limits` adds to it at the start."""
        if isinstance(value, str) and not value.isidentifier() and not self._is_constant(value):
            self._add(f"{name}_relaxed", PostInitService(f"{name} - ({value})"))
            value = self.signal(name, f"({value}) + {name}_relaxed", start=value)
        return self._operand(name, value)

    def _limiter(
        self,
        kind: Any,
        name: str,
        source: Any,
        lower: Expression | None,
        upper: Expression | None,
        **more: Any,
    ) -> Any:
        bounds = self._bound(f"{name}_min", lower or 0), self._bound(f"{name}_max", upper or 0)
        limiter = kind(source, *bounds, no_lower=lower is None, no_upper=upper is None, no_warn=True, **more)
        self._add(f"{name}_limit", limiter)
        return limiter
