"""Compiles a traced family of plants into a program: kernel source, constants and starting values."""

from collections.abc import Mapping

import numpy as np

from stvs_sim.andes_adapter.tracing import TracedPlant
from stvs_sim.codegen import layout
from stvs_sim.codegen.emit import Addition, Emitter
from stvs_sim.codegen.formula import fitted_formula
from stvs_sim.codegen.program import Program
from stvs_sim.codegen.stepping import SECOND_STAGE, companion_name
from stvs_sim.symbolic.algebra import Value
from stvs_sim.symbolic.graph import ONE, ZERO, Node, Tape, Varies, substitute, symbol, walk

# In additions, roughly.
COSTS, STORING_COST = {"/": 5, "sqrt": 5, **dict.fromkeys(("sin", "cos", "exp", "log", "atan2"), 20)}, 6


def compile_plant(plant: TracedPlant) -> Program:
    updates, starts, longest_step = fitted_formula(plant)
    fixed: list[Addition] = []
    iterated: list[Addition] = []
    for port, source, admittance, rest in plant.nortons:
        # The injection is that of the new states: it serves the next solution of the network.
        for first_row, term in ((layout.SOURCE_REAL, source), (layout.CONDUCTANCE, admittance)):
            fixed += _additions(port, first_row, Value(*substitute((term.re, term.im), updates)))
        iterated += _additions(port, layout.CURRENT_REAL, rest)

    watched = {("swing", member): node for member, node in plant.swings.items()}
    watched |= {("remaining", member): node for member, node in plant.remaining.items()}
    outputs = watched | plant.signals
    stored = {key: symbol("".join(map(str, key))) for key in outputs}
    starts |= dict(zip(stored.values(), substitute(outputs.values(), plant.start), strict=True))

    watching = dict(zip(map(stored.__getitem__, watched), substitute(watched.values(), updates), strict=True))
    injected = [part for norton in plant.nortons for term in norton[1:3] for part in (term.re, term.im)]
    carried = _carried(injected, updates)
    changes = updates | watching | dict(zip(carried.values(), substitute(carried, updates), strict=True))
    changes = dict(zip(changes, substitute(changes.values(), carried), strict=True))
    fixed = _substituted(fixed, carried)
    starts |= dict(zip(carried.values(), substitute(carried, plant.start), strict=True))

    emitter = Emitter(plant.family.title, plant.dynamics.ports, list(plant.connected.values()), list(starts))
    # Between steps a companion equals its state, so the first stage need not read it, nor the second write it.
    states = {companion_name(state.node.name): state.node for state in plant.states}
    companions = {node: states[node.name] for node in updates if node.name in states}
    corrected = {node: change for node, change in changes.items() if node not in companions}
    emitter.kernel("predict", *_in_stage(changes, fixed, {SECOND_STAGE: ZERO, **companions}))
    emitter.kernel("correct", *_in_stage(corrected, fixed, {SECOND_STAGE: ONE}))
    if iterated:
        emitter.kernel("current", {}, iterated)
    if plant.signals:
        emitter.kernel("observe", {stored[key]: node for key, node in plant.signals.items()}, [])
    count = len(plant.family.ports)
    return Program(
        source=emitter.source(),
        constants=np.hstack([np.empty((count, 0)), *(node.value for node in emitter.constants)]),
        row_count=len(emitter.rows),
        starting_rows=Tape(starts.get(node, node) for node in emitter.rows),
        iterated_ports=sorted({port for port, _, _ in iterated}),
        varying_ports=sorted({each.port for each in plant.nortons if _varies(each.admittance, updates)}),
        longest_step=longest_step,
        outputs={key: emitter.rows[node] for key, node in stored.items()},
    )


def _in_stage(
    changes: Mapping[Node, Node], additions: list[Addition], known: Mapping[Node, Node]
) -> tuple[dict[Node, Node], list[Addition]]:
    changed = zip(changes, substitute(changes.values(), known), strict=True)
    return {node: change for node, change in changed if change is not node}, _substituted(additions, known)


def _substituted(additions: list[Addition], known: Mapping[Node, Node]) -> list[Addition]:
    nodes = substitute((node for _, _, node in additions), known)
    return [(port, row, node) for (port, row, _), node in zip(additions, nodes, strict=True)]


def _carried(injected: list[Node], updates: Mapping[Node, Node]) -> dict[Node, Node]:
    """A symbol for each costly function of the states that both the injection and the next stage need.

    One stage works it out for the injection of its new states, and stores it for the next.
    """
    cost = dict.fromkeys(updates, 0)  # of what depends only on states
    for node in walk(injected):
        changing = [arg for arg in node.args if arg.varies == Varies.IN_TIME]
        if changing and all(arg in cost for arg in changing):
            cost[node] = COSTS.get(node.op, 1) + sum(cost[arg] for arg in changing)
    needed = walk(updates.values(), stop=cost.__contains__)
    costly = [node for node in needed if cost.get(node, 0) > STORING_COST]
    return {node: symbol(f"carried{number}") for number, node in enumerate(costly)}


def _additions(port: int, first_row: int, value: Value) -> list[Addition]:
    return [
        (port, first_row + row, node) for row, node in enumerate((value.re, value.im)) if node is not ZERO
    ]


def _varies(admittance: Value, states: Mapping[Node, Node]) -> bool:
    return any(node in states for node in walk([admittance.re, admittance.im]))
