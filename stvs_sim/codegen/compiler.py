"""Compiles a traced family of plants into a program: kernel source, constants and starting values."""

from collections.abc import Mapping

import numpy as np

from stvs_sim.andes_adapter.tracing import TracedPlant
from stvs_sim.codegen import layout
from stvs_sim.codegen.emit import Emitter
from stvs_sim.codegen.formula import fitted_formula
from stvs_sim.codegen.program import Program
from stvs_sim.symbolic.algebra import Value
from stvs_sim.symbolic.graph import ZERO, Node, Tape, Varies, substitute, symbol, walk

# In additions, roughly.
COSTS, STORING_COST = {"/": 5, "sqrt": 5, **dict.fromkeys(("sin", "cos", "exp", "log", "atan2"), 20)}, 6


def compile_plant(plant: TracedPlant) -> Program:
    updates, starts, longest_step = fitted_formula(plant)
    fixed: list[tuple[int, int, Node]] = []
    iterated: list[tuple[int, int, Node]] = []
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
    fixed = [
        (port, row, node)
        for (port, row, _), node in zip(fixed, substitute((each[2] for each in fixed), carried), strict=True)
    ]
    starts |= dict(zip(carried.values(), substitute(carried, plant.start), strict=True))

    emitter = Emitter(plant.family.title, plant.dynamics.ports, list(plant.connected.values()), list(starts))
    emitter.kernel("advance", changes, fixed)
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


def _additions(port: int, first_row: int, value: Value) -> list[tuple[int, int, Node]]:
    return [
        (port, first_row + row, node) for row, node in enumerate((value.re, value.im)) if node is not ZERO
    ]


def _varies(admittance: Value, states: Mapping[Node, Node]) -> bool:
    return any(node in states for node in walk([admittance.re, admittance.im]))
