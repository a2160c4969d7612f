"""Fits the integration formula to a family: which states are implicit, and how long a step it bears."""

from itertools import permutations

import numpy as np

from stvs_sim.andes_adapter.tracing import TracedPlant
from stvs_sim.codegen.stability import stable_step
from stvs_sim.codegen.stepping import half_step
from stvs_sim.symbolic.algebra import derivative
from stvs_sim.symbolic.graph import Node, symbols_in

# A state that decays faster is stepped implicitly, unless its model has a `stiff_rate`.
STIFF_RATE = 25.0  # 1/s
SHORT_STEP = 0.015  # s; a family that bears no more has its fast loops stepped implicitly too


def fitted_formula(plant: TracedPlant) -> tuple[dict[Node, Node], dict[Node, Node], float]:
    """What `half_step` gives, and the longest step, in s."""
    slopes = plant.typically(derivative(state.rate, state.node) for state in plant.states)
    rates = {
        node: getattr(scope.model, "stiff_rate", STIFF_RATE)
        for scope in plant.dynamics.scopes
        for node in scope.variables.values()
    }
    stiff = {
        state.node
        for state, slope in zip(plant.states, slopes, strict=True)
        if np.any(slope < -rates[state.node])
    }
    updates, starts = half_step(plant.states, plant.memories, stiff, {})
    if (longest := stable_step(plant, updates, starts)) < SHORT_STEP and (loops := _fast_loops(plant)):
        updates, starts = half_step(plant.states, plant.memories, stiff, loops)
        longest = stable_step(plant, updates, starts)
    own_limits = (getattr(scope.model, "longest_step", np.inf) for scope in plant.dynamics.scopes)
    return updates, starts, min(longest, *own_limits)


def _fast_loops(plant: TracedPlant) -> dict[Node, Node]:
    """The limited amplifier that drives each state, where the two ring fast, as with an exciter's rate feedback."""
    states = [state for state in plant.states if not state.stiff_with]
    uses = {state.node: set(symbols_in(state.rate)) for state in states}
    pairs = [
        (amplifier, driven)
        for amplifier, driven in permutations(states, 2)
        if amplifier.limits and driven.node in uses[amplifier.node] and amplifier.node in uses[driven.node]
    ]
    loops: dict[Node, Node] = {}
    for amplifier, driven in pairs:
        forward, back, own, other = plant.typically(
            derivative(row.rate, column.node)
            for row, column in (
                (driven, amplifier),
                (amplifier, driven),
                (amplifier, amplifier),
                (driven, driven),
            )
        )
        taken = {amplifier.node, driven.node} & {*loops, *loops.values()}
        if not taken and np.any((forward * back < -(STIFF_RATE**2)) & (own < other)):
            loops[driven.node] = amplifier.node
    return loops
