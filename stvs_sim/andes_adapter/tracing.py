"""Traces each family of plants into explicit equations: what both engines need to know, and the compiler's input."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stvs_sim.andes_adapter.dynamics import Injection, PlantDynamics
from stvs_sim.andes_adapter.initial import InitialPlant
from stvs_sim.andes_adapter.plants import Family, Member, find_families
from stvs_sim.andes_adapter.scope import Mixed, Unsupported
from stvs_sim.andes_adapter.steady import starting_values, steady_check
from stvs_sim.andes_adapter.system import build_system, bus_terms, link
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.families import PlantFamily
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.signals import SIGNALS
from stvs_sim.symbolic.algebra import Value, lift, parse, where
from stvs_sim.symbolic.graph import Node, Tape, substitute, symbol, symbols_in


class Norton(NamedTuple):
    """A unit gives its bus the current `source - admittance V + rest`, of which only `rest` depends on V."""

    port: int
    source: Value
    admittance: Value
    rest: Value


def trace_families[Compiled](
    study: StudyGrid,
    typical: OperatingPoints,
    relaxed: Collection[str],
    signals: Collection[str],
    compile_plant: Callable[[TracedPlant], Compiled] | None = None,
) -> tuple[list[PlantFamily], list[Compiled]]:
    """The grid's families and, if `compile_plant` is given, what that makes of each.

    `typical` holds a few operating points, at which to judge what is stiff and what is linear.
    """
    # No plant refers to a branch or a shunt, and a large grid's take seconds to load.
    system = build_system(study.grid, study.grid.devices | {"Line": [], "Shunt": []})
    link(system)
    families, compiled, waiting = [], [], find_families(system, study)
    while waiting:
        family = waiting.pop(0)
        described = _describe(family, signals)
        try:
            traced = TracedPlant(family, described, typical, relaxed)
            compiled += [compile_plant(traced)] if compile_plant else []
            families.append(traced.family)
        except Mixed as mixed:
            waiting += [family.take(mixed.group), family.take(~mixed.group)]
        except Unsupported as error:
            if compile_plant:
                raise StvsError(
                    f"Plants of {family.title} cannot be compiled: a model uses {error}, which has no kernel "
                    "form. Replace it, list it under grid.ignore, or use --engine andes."
                ) from error
            families.append(described)
    return families, compiled


def _describe(family: Family, signals: Collection[str]) -> PlantFamily:
    members = dict(enumerate(family.members))
    units = {index: each.unit for index, each in members.items() if each.unit is not None}
    if not units:
        raise StvsError(
            f"{family.title} belongs to no generator or load, so it cannot be simulated. Remove it, or list it "
            "under grid.ignore. Events go in [[contingency]] tables."
        )
    return PlantFamily(
        title=family.title,
        devices=[
            (each.model.class_name, [each.model.idx.v[position] for position in each.positions])
            for each in family.members
        ],
        ports=family.ports,
        units=units,
        unit_ports={
            index: members[index].targets[bus_terms(members[index].model)[0].name].number for index in units
        },
        machines=[index for index in units if members[index].model.group == "SynGen"],
        signals=[(name, index) for name in signals for index in units if _has_signal(members[index], name)],
    )


def _has_signal(member: Member, name: str) -> bool:
    signal, model = SIGNALS[name], member.model
    if not signal.equation or signal.group not in (None, model.group):
        return False
    if signal.is_summed:
        return ("unit" in model.params) == (signal.over == "load")
    return all(hasattr(model, word) for word in signal.model_names)


class TracedPlant:
    """A family's dynamics, with each unit scaled by the share of it that is `connected`."""

    def __init__(
        self, family: Family, described: PlantFamily, typical: OperatingPoints, relaxed: Collection[str]
    ) -> None:
        self.dynamics = plant = PlantDynamics(InitialPlant(family, relaxed))
        self.start, self._typical = starting_values(plant), described.inputs(typical)
        self.connected = {member: symbol(f"connected{member}") for member in described.units}
        whole = {each.member: self._split(each) for each in plant.injections}
        self.start |= {
            node: plant.initial.input("online", member).re for member, node in self.connected.items()
        }
        self.nortons = [
            Norton(port, *(self._scaled(member, term) for term in terms))
            for member, (port, *terms) in whole.items()
        ]
        self.signals = {(name, member): self._signal(name, member) for name, member in described.signals}
        # How far each rotor has turned from its start, in rad, and the share of each load that is still on.
        self.swings = {
            member: self._while_on(
                member, plant.scopes[member]["delta"] - plant.scopes[member].initial["delta"]
            )
            for member in described.machines
        }
        self.remaining = {
            member: self._scaled(member, plant.explicit(plant.scopes[member]["remaining"])).re
            for member in described.units
            if hasattr(plant.scopes[member].model, "remaining")
        }
        terms = [part for norton in self.nortons for term in norton[1:] for part in (term.re, term.im)]
        live = self._reachable(
            [*terms, *self.signals.values(), *self.swings.values(), *self.remaining.values()]
        )
        self.states = [state for state in plant.states if state.node in live]
        self.memories = [memory for memory in plant.memories if memory.node in live]
        admittances = (part for member in described.units for part in vars(whole[member].admittance).values())
        self.family = replace(
            described,
            steady=steady_check(plant, self.states),
            admittances=Tape(substitute(admittances, self.start)),
        )

    def typically(self, nodes: Iterable[Node]) -> list[Any]:
        """The starting values of `nodes` at the typical operating points: (plant, point)."""
        return Tape(substitute(nodes, self.start))(self._typical)

    def _scaled(self, member: int, value: Value) -> Value:
        # The equations of a unit that is cut off run on, and may reach NaN.
        share = lift(self.connected[member])
        return Value(*(where(share, share * part, 0).re for part in (value.re, value.im)))

    def _while_on(self, member: int, value: Value) -> Node:
        return where(self.connected[member], self.dynamics.explicit(value), math.nan).re

    def _reachable(self, roots: list[Node]) -> set[Node]:
        """The states and memories that `roots` depend on. Mode flags leave many unused."""
        needs = {each.node: [each.update] for each in self.dynamics.memories}
        for state in self.dynamics.states:
            needs[state.node] = [state.rate, *(bound for bound, _ in state.limits)]
        live: set[Node] = set()
        while found := [node for node in symbols_in(*roots) if node in needs and node not in live]:
            live.update(found)
            roots = [root for node in found for root in needs[node]]
        return live

    def _split(self, injection: Injection) -> Norton:
        port, scope = self.dynamics.ports[injection.port], self.dynamics.scopes[injection.member]
        if hasattr(scope.model, "norton"):
            if port.magnitude in symbols_in(injection.source.re, injection.source.im):
                return Norton(injection.port, lift(0), injection.admittance, injection.source)
            return Norton(injection.port, injection.source, injection.admittance, lift(0))

        def at(voltage: complex, others: Mapping[Node, Node]) -> Value:
            phasor = lift(voltage / abs(voltage))
            values = {port.magnitude: lift(abs(voltage)).re, port.cosine: phasor.re, port.sine: phasor.im}
            return Value(*substitute((injection.source.re, injection.source.im), {**others, **values}))

        admittance = lift(0)
        if scope.model.group == "SynGen":
            for voltage in (1, 1j, -1, -1j):
                admittance -= at(voltage, self.start) / (4 * voltage)
            probe = 0.3 - 0.4j
            (error,) = self.typically([abs(at(probe, {}) + admittance * (probe - 1) - at(1, {})).re])
            if np.all(error < 1e-9):
                return Norton(injection.port, at(1, {}) + admittance, admittance, lift(0))
        rest = injection.source + admittance * Value(port.cosine, port.sine) * port.magnitude
        return Norton(injection.port, lift(0), admittance, rest)

    def _signal(self, name: str, member: int) -> Node:
        scope, signal = self.dynamics.scopes[member], SIGNALS[name]
        (injection,) = (each for each in self.dynamics.injections if each.member == member)
        power = self.dynamics.power(injection)
        given = {
            "unit_p": lift(power.re),
            "unit_q": lift(power.im),
            "base_mva": lift(scope.model.system.config.mva),
        }
        value = parse(signal.equation, given | {word: scope[word] for word in signal.model_names})
        return (
            self._scaled(member, self.dynamics.explicit(value)).re
            if signal.is_summed
            else self._while_on(member, value)
        )
