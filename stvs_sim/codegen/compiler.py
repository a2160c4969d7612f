"""Compiles a traced family of plants into a program: kernel source, constants and starting values."""

import numpy as np

from stvs_sim.andes_adapter.tracing import TracedPlant
from stvs_sim.codegen import layout
from stvs_sim.codegen.emit import Emitter
from stvs_sim.codegen.program import Program
from stvs_sim.codegen.stability import stable_step
from stvs_sim.codegen.stepping import half_step
from stvs_sim.symbolic.algebra import Value, derivative
from stvs_sim.symbolic.graph import ZERO, Node, Tape, substitute, symbol

STIFF_RATE = 25.0  # 1/s; a state that decays faster is stepped implicitly


def compile_plant(plant: TracedPlant) -> Program:
    slopes = plant.typically(derivative(state.rate, state.node) for state in plant.states)
    stiff = {
        state.node for state, slope in zip(plant.states, slopes, strict=True) if np.any(slope < -STIFF_RATE)
    }
    updates, starts = half_step(plant.states, plant.memories, stiff)

    longest_step = stable_step(plant, updates, starts)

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

    emitter = Emitter(plant.family.title, plant.dynamics.ports, list(plant.connected.values()), list(starts))
    watching = dict(zip(map(stored.__getitem__, watched), substitute(watched.values(), updates), strict=True))
    emitter.kernel("advance", updates | watching, fixed)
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
        longest_step=longest_step,
        outputs={key: emitter.rows[node] for key, node in stored.items()},
    )


def _additions(port: int, first_row: int, value: Value) -> list[tuple[int, int, Node]]:
    return [
        (port, first_row + row, node) for row, node in enumerate((value.re, value.im)) if node is not ZERO
    ]
