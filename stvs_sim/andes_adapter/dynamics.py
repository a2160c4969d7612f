"""A plant's differential equations and injections, as explicit functions of its states and bus voltages."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from andes.core import AntiWindup

from stvs_sim.andes_adapter.initial import InitialPlant, InitialScope
from stvs_sim.andes_adapter.scope import Scope, Unsupported, is_zero
from stvs_sim.symbolic.algebra import Value, atan2, conj, cos, lift, parse, sin, where
from stvs_sim.symbolic.graph import Node, apply, substitute, symbol
from stvs_sim.symbolic.solve import Solver

NEWTON_ITERATIONS = 3
STEP = symbol("step")  # s


@dataclass
class State:
    node: Node
    start: Node
    rate: Node  # 1/s
    limits: list[tuple[Node, int]]  # anti-windup: the bound, and -1 for a lower or 1 for an upper one
    stiff_with: tuple[Node, ...]  # the states that its model asks to have stepped implicitly with it


@dataclass
class Memory:
    """A value carried from one step to the next."""

    node: Node
    start: Node
    update: Node


@dataclass
class Port:
    magnitude: Node
    cosine: Node
    sine: Node


@dataclass
class Injection:
    """A unit's current into its bus: `source - admittance V`, where the source may depend on V too."""

    member: int
    port: int
    source: Value
    admittance: Value = field(default_factory=lambda: lift(0))


class PlantDynamics:
    """Traces the equations of a family, and solves the algebraic ones. `explicit` applies the solution."""

    def __init__(self, initial: InitialPlant) -> None:
        self.initial = initial
        self.ports = [
            Port(*(symbol(f"{name}{port}") for name in ("v", "cos_a", "sin_a")))
            for port in range(initial.family.ports.shape[1])
        ]
        self.memories: list[Memory] = []
        self._angles: dict[int, Value] = {}
        self.scopes = [DynamicScope(self, scope) for scope in initial.scopes]
        self._starts = {
            node: scope.initial[name].re for scope in self.scopes for name, node in scope.variables.items()
        }

        equations, powers = self._collect_equations()
        self.states = self._separate_states(equations)
        self.injections = [self._injection(member, port, power) for (member, port), power in powers.items()]
        self._last_values: dict[Node, Node] = {}
        solver = Solver(self._last_value, is_zero, NEWTON_ITERATIONS)
        self._solution = solver.solve({unknown: equation.re for unknown, equation in equations.items()})

        for state in self.states:
            state.rate = self.explicit(state.rate).re
            state.limits = [(self.explicit(bound).re, sign) for bound, sign in state.limits]
        for memory in self.memories:
            memory.update = self.explicit(memory.update).re
        for injection in self.injections:
            injection.source, injection.admittance = map(
                self.explicit, (injection.source, injection.admittance)
            )

    def explicit(self, value: Value | Node) -> Value:
        value = lift(value)
        return Value(*substitute((value.re, value.im), self._solution))

    def power(self, injection: Injection) -> Value:
        """What a unit gives its bus, in pu."""
        port = self.ports[injection.port]
        voltage = Value(port.cosine, port.sine) * port.magnitude
        return voltage * conj(injection.source - injection.admittance * voltage)

    def remember(self, name: str, start: Value) -> Memory:
        """A new memory, whose `update` the caller sets."""
        node = symbol(name)
        self.memories.append(Memory(node, start.re, node))
        return self.memories[-1]

    def angle(self, port: int) -> Value:
        """A bus's angle. It is followed through whole turns, which costs nothing where only its sine and
        cosine are used."""
        if port not in self._angles:
            bus = self.ports[port]
            last = self.remember(f"last_a{port}", self.initial.input("a", port))
            turn = Value(bus.cosine, bus.sine) * (cos(last.node) - 1j * sin(last.node))
            last.update = (atan2(turn.im, turn.re) + last.node).re
            self._angles[port] = lift(apply("angle", last.update, bus.cosine, bus.sine))
        return self._angles[port]

    def _collect_equations(self) -> tuple[dict[Node, Value], dict[tuple[int, int], Value]]:
        """Each variable's equation, with the terms that other members add, and each unit's power drawn."""
        equations: dict[Node, Value] = defaultdict(lambda: lift(0))
        powers: dict[tuple[int, int], Value] = defaultdict(lambda: lift(0))
        for index, scope in enumerate(self.scopes):
            for name, variable in scope.model.cache.all_vars.items():
                target = scope.member.targets.get(name)
                if target is None:
                    equations[scope.variables[name]] += parse(variable.e_str or 0, scope)
                elif not variable.e_str or target.kind == "nothing":
                    continue
                elif target.kind == "member":
                    equations[self.scopes[target.number].variables[target.name]] += parse(
                        variable.e_str, scope
                    )
                elif target.kind == "port" and scope.member.unit is not None:
                    powers[index, target.number] += parse(variable.e_str, scope) * (
                        1j if target.name == "v" else 1
                    )
                else:
                    raise Unsupported(f"its term in the equation of {variable.model}.{variable.src}")
        held = [
            scope.variables[name]
            for scope in self.scopes
            for name in getattr(scope.model, "held_signals", ())
        ]
        for unknown, equation in equations.items() if held else ():
            marks = {node: apply("held", node) for node in held if node is not unknown}
            equations[unknown] = lift(*substitute([equation.re], marks))
        return dict(equations), powers

    def _separate_states(self, equations: dict[Node, Value]) -> list[State]:
        """Take the states out of `equations`. One with no time constant is algebraic, and stays."""
        states = []
        for scope in self.scopes:
            for name, variable in scope.model.states.items():
                node = scope.variables[name]
                lag = lift(1) if variable.t_const is None else scope.of(variable.t_const)
                if is_zero(lag.re):
                    equations[node] = scope.clamp(variable, equations[node])
                    continue
                rate = equations.pop(node) / lag
                groups = (group for group in getattr(scope.model, "stiff_groups", ()) if name in group)
                partners = tuple(scope.variables[other] for other in next(groups, ()))
                states.append(State(node, self._starts[node], rate.re, scope.anti_windup(variable), partners))
        return states

    def _injection(self, member: int, port: int, drawn: Value) -> Injection:
        scope, bus = self.scopes[member], self.ports[port]
        if hasattr(scope.model, "norton"):
            g, b, real, imag = (parse(term, scope) for term in scope.model.norton)
            return Injection(member, port, real + 1j * imag, g + 1j * b)
        current = conj(drawn) * Value(bus.cosine, bus.sine) / bus.magnitude
        return Injection(member, port, -current)

    def _last_value(self, unknown: Node) -> Node:
        if unknown not in self._last_values:
            memory = self.remember(f"last_{unknown.name}", lift(self._starts[unknown]))
            memory.update, self._last_values[unknown] = unknown, memory.node
        return self._last_values[unknown]


class DynamicScope(Scope):
    def __init__(self, plant: PlantDynamics, initial: InitialScope) -> None:
        super().__init__(initial.member)
        self.plant, self.initial = plant, initial
        self.prefix = f"{self.model.class_name.lower()}{initial.index}"
        self.variables = {name: symbol(f"{self.prefix}_{name}") for name in self.model.cache.vars_int}

    def constant(self, name: str, item: Any) -> Value:
        return self.initial[name]

    def resolve(self, name: str, item: Any) -> Value:
        if name in self.variables:
            return lift(self.variables[name])
        if name in self.model.cache.vars_ext:
            target = self.member.targets[name]
            if target.kind == "member":
                return self.plant.scopes[target.number][target.name]
            if target.kind == "port":
                return (
                    lift(self.plant.ports[target.number].magnitude)
                    if target.name == "v"
                    else self.plant.angle(target.number)
                )
            return lift(0)
        return self.initial[name]

    def _limiters(self, state: Any) -> list[Any]:
        return [each for each in self.model.discrete.values() if type(each) is AntiWindup and each.u is state]

    def anti_windup(self, state: Any) -> list[tuple[Node, int]]:
        return [
            (bound.re, sign)
            for limiter in self._limiters(state)
            for bound, sign in zip(self.bounds(limiter), (-1, 1), strict=True)
            if bound is not None
        ]

    def clamp(self, state: Any, equation: Value) -> Value:
        """The equation of a lag with no time constant, whose output must still keep within its limits."""
        for limiter in self._limiters(state):
            own = self.variables[state.name]
            free = lift(Solver(lambda unknown: unknown, is_zero, 1).solve({own: equation.re})[own])
            for violated, bound in zip(self.violations(limiter, free), self.bounds(limiter), strict=True):
                free = free if bound is None else where(violated, bound, free)
            equation = free - own
        return equation
