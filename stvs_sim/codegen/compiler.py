"""Compiles each family of plants into a program: kernel source, constants and starting values."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stvs_sim.andes_adapter.dynamics import Injection, PlantDynamics
from stvs_sim.andes_adapter.initial import InitialPlant
from stvs_sim.andes_adapter.plants import Family, find_families
from stvs_sim.andes_adapter.scope import Mixed, Unsupported
from stvs_sim.andes_adapter.steady import starting_values, steady_check
from stvs_sim.andes_adapter.system import build_system, link
from stvs_sim.codegen import layout
from stvs_sim.codegen.emit import Emitter
from stvs_sim.codegen.program import Program, Wiring
from stvs_sim.codegen.stepping import half_step
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.scenarios.dispatch import OperatingPoints
from stvs_sim.symbolic.algebra import Value, derivative, lift, where
from stvs_sim.symbolic.graph import ZERO, Node, Tape, substitute, symbol, symbols_in

STIFF_RATE = 60.0  # 1/s; a state that decays faster is stepped implicitly


def compile_programs(
    study: StudyGrid, base: OperatingPoints, relaxed: Collection[str], signals: Collection[str]
) -> list[Program]:
    """`base` is one typical operating point, at which to judge what is stiff and what is linear."""
    system = build_system(study.grid)
    link(system)
    programs, waiting = [], find_families(system, study)
    while waiting:
        family = waiting.pop(0)
        wiring = Wiring(
            family.ports, {i: each.unit for i, each in enumerate(family.members) if each.unit is not None}
        )
        try:
            if not wiring.units:
                if any(
                    variable.e_str
                    for each in family.members
                    for variable in each.model.cache.vars_ext.values()
                ):
                    raise Unsupported("an injection that belongs to no generator or load")
                continue  # it only observes
            programs.append(_Compiler(family, wiring, base, relaxed).program(signals))
        except Mixed as mixed:
            waiting += [family.take(mixed.group), family.take(~mixed.group)]
        except (Unsupported, NameError) as error:
            raise StvsError(
                f"Plants of {family.title} cannot be simulated: a model uses {error}, which has no kernel "
                "form. Replace it, or list it under grid.ignore."
            ) from error
    return programs


class _Compiler:
    def __init__(
        self, family: Family, wiring: Wiring, base: OperatingPoints, relaxed: Collection[str]
    ) -> None:
        self.family, self.wiring, self.base = family, wiring, wiring.inputs(base)
        self.plant = PlantDynamics(InitialPlant(family, relaxed))
        self.start = starting_values(self.plant)

    def program(self, wanted_signals: Collection[str]) -> Program:
        plant = self.plant
        signals = [each for each in self._signals() if each[0] in ("swing", *wanted_signals)]
        terms = [term for each in plant.injections for term in (each.source, each.admittance)]
        live = self._reachable(
            [*(part for term in terms for part in (term.re, term.im)), *(each[2] for each in signals)]
        )
        states = [state for state in plant.states if state.node in live]
        slopes = self._at_base(derivative(state.rate, state.node) for state in states)
        stiff = {
            state.node for state, slope in zip(states, slopes, strict=True) if np.any(slope < -STIFF_RATE)
        }
        updates, starts = half_step(states, [each for each in plant.memories if each.node in live], stiff)

        fixed: list[tuple[int, int, Node]] = []
        iterated: list[tuple[int, int, Node]] = []
        for injection in plant.injections:
            source, admittance, current = self._split(injection)
            # The injection is that of the new states: it serves the next solution of the network.
            source, admittance = (
                Value(*substitute((term.re, term.im), updates)) for term in (source, admittance)
            )
            fixed += _additions(injection.port, layout.SOURCE_REAL, source)
            fixed += _additions(injection.port, layout.CONDUCTANCE, admittance)
            iterated += _additions(injection.port, layout.CURRENT_REAL, current)

        outputs = {symbol(f"{name}{member}"): node for name, member, node in signals}
        starts |= dict(zip(outputs, substitute(outputs.values(), self.start), strict=True))
        emitter = Emitter(self.family.title, plant.ports, list(starts))
        emitter.kernel("advance", updates | outputs, fixed)
        if iterated:
            emitter.kernel("current", {}, iterated)
        count = len(self.family.ports)
        return Program(
            title=self.family.title,
            devices=[
                (each.model.class_name, [each.model.idx.v[position] for position in each.positions])
                for each in self.family.members
            ],
            wiring=self.wiring,
            source=emitter.source(),
            constants=np.hstack([np.empty((count, 0)), *(node.value for node in emitter.constants)]),
            row_count=len(emitter.rows),
            starting_rows=Tape(starts.get(node, node) for node in emitter.rows),
            iterated_ports=sorted({port for port, _, _ in iterated}),
            signals=[
                (name, member, emitter.rows[row])
                for (name, member, _), row in zip(signals, outputs, strict=True)
            ],
            steady=steady_check(plant, states),
        )

    def _at_base(self, nodes: Iterable[Node]) -> list[Any]:
        return Tape(substitute(nodes, self.start))(self.base)

    def _reachable(self, roots: list[Node]) -> set[Node]:
        """The states and memories that `roots` depend on. Mode flags leave many unused."""
        needs = {each.node: [each.update] for each in self.plant.memories}
        for state in self.plant.states:
            needs[state.node] = [state.rate, *(bound for bound, _ in state.limits)]
        live: set[Node] = set()
        while found := [node for node in symbols_in(*roots) if node in needs and node not in live]:
            live.update(found)
            roots = [root for node in found for root in needs[node]]
        return live

    def _split(self, injection: Injection) -> tuple[Value, Value, Value]:
        """The injection as a Norton source, its admittance, and a rest that the network must iterate on."""
        port, scope = self.plant.ports[injection.port], self.plant.scopes[injection.member]
        if hasattr(scope.model, "norton"):
            return injection.source, injection.admittance, lift(0)

        def at(voltage: complex, others: Mapping[Node, Node]) -> Value:
            phasor = lift(voltage / abs(voltage))
            values = {port.magnitude: lift(abs(voltage)).re, port.cosine: phasor.re, port.sine: phasor.im}
            return Value(*substitute((injection.source.re, injection.source.im), {**others, **values}))

        admittance, linear = lift(0), False
        if scope.model.group == "SynGen":
            for voltage in (1, 1j, -1, -1j):
                admittance -= at(voltage, self.start) / (4 * voltage)
            probe = 0.3 - 0.4j
            (error,) = self._at_base([abs(at(probe, {}) + admittance * (probe - 1) - at(1, {})).re])
            linear = bool(np.all(error < 1e-9))
        rest = injection.source + admittance * Value(port.cosine, port.sine) * port.magnitude
        parts = (at(1, {}) + admittance, admittance, lift(0)) if linear else (lift(0), admittance, rest)
        online = self.plant.initial.input("online", injection.member)
        source, admittance, rest = (
            Value(where(online, part.re, 0).re, where(online, part.im, 0).re) for part in parts
        )
        return source, admittance, rest

    def _signals(self) -> Iterator[tuple[str, int, Node]]:
        """What can be recorded of each unit. `swing` is how far a rotor has turned from its start, in rad."""
        for injection in self.plant.injections:
            scope = self.plant.scopes[injection.member]
            values: dict[str, Value] = {}
            if scope.model.group == "SynGen":
                values["swing"] = scope["delta"] - scope.initial["delta"]
                values |= {"rotor_angle": scope["delta"] * (180 / math.pi), "rotor_speed": scope["omega"]}
            elif scope.model.group == "RenGen":
                values["converter_current"] = (
                    abs(injection.source) * scope.model.system.config.mva / scope["Sn"]
                )
            elif "slip" in scope.model.observables:
                values["motor_slip"] = scope["slip"]
            online = self.plant.initial.input("online", injection.member)
            for name, value in values.items():
                yield name, injection.member, where(online, self.plant.explicit(value), math.nan).re


def _additions(port: int, first_row: int, value: Value) -> list[tuple[int, int, Node]]:
    return [
        (port, first_row + row, node) for row, node in enumerate((value.re, value.im)) if node is not ZERO
    ]
