"""The conditions for a plant to start in steady state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.andes_adapter.dynamics import STEP, Injection, PlantDynamics, State
from stvs_sim.grid.families import SteadyCheck
from stvs_sim.symbolic.algebra import Value, cos, lift, sin, where
from stvs_sim.symbolic.graph import ZERO, Node, Tape, parameter, substitute


def starting_values(plant: PlantDynamics) -> dict[Node, Node]:
    """What each symbol of a plant's dynamics is at the start."""
    values = {state.node: state.start for state in plant.states} | {STEP: ZERO}
    values |= {memory.node: memory.start for memory in plant.memories}
    for index, port in enumerate(plant.ports):
        angle = plant.initial.input("a", index)
        values[port.magnitude] = plant.initial.input("v", index).re
        values |= {port.cosine: cos(angle).re, port.sine: sin(angle).re}
    return values


def steady_check(plant: PlantDynamics, states: list[State]) -> SteadyCheck:
    drifting = {  # such as a battery's charge
        scope.variables[name]
        for scope in plant.scopes
        for name, variable in scope.model.states.items()
        if not variable.check_init
    }
    errors = [error for state in states if state.node not in drifting for error in _state_errors(state)]
    errors += [_power_error(plant, injection) for injection in plant.injections]
    limits, nodes = [], []
    for scope, unlimited in zip(plant.initial.scopes, plant.initial.unlimited, strict=True):
        for limit in scope.limits:
            limits.append((scope.index, limit.limiter.u.name, limit.bound.name, limit.direction))
            # Report on the device's own base, as its data give the limit.
            base = _base(limit.bound, scope.member.positions)
            signal, bound = unlimited.of(limit.limiter.u), limit.sign * scope.of(limit.bound)
            nodes += [(signal / base).re, (bound / base).re]
    devices = [
        [_label(member.model, position) for position in member.positions]
        for member in plant.initial.family.members
    ]
    at_start = substitute((error.re for error in errors), starting_values(plant))
    return SteadyCheck(Tape(at_start), devices, limits, Tape(nodes))


def _state_errors(state: State) -> list[Value]:
    """How far the state is past each of its limits, and how fast it moves."""
    rate, errors = lift(state.rate), []
    for bound, sign in state.limits:
        errors.append(sign * (lift(state.node) - bound))
        rate = where((errors[-1] >= 0) & (sign * rate > 0), 0, rate)
    return [*errors, abs(rate)]


def _power_error(plant: PlantDynamics, injection: Injection) -> Value:
    injected, model = plant.power(injection), plant.scopes[injection.member].model
    active, reactive = (plant.initial.input(part, injection.member) for part in "pq")
    return abs((-injected if "unit" in model.params else injected) - active - 1j * reactive)


def _label(model: Any, position: int) -> str:
    name = model.class_name
    return f"{name} {str(model.idx.v[position]).removeprefix(f'{name}_')}"


def _base(limit: Any, positions: NDArray[np.int64]) -> Node:
    coefficients = np.asarray(getattr(limit, "pu_coeff", 1.0))
    return parameter("", coefficients[positions] if coefficients.ndim else 1.0)
