"""Checks that plants start in steady state, and names the limit that stops one from doing so."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.codegen.algebra import Value, conj, cos, lift, sin, where
from stvs_sim.codegen.dynamics import STEP, PlantDynamics, State
from stvs_sim.codegen.graph import ZERO, Node, Tape, parameter, substitute

TOLERANCE = 1e-4  # pu, and pu/s


def starting_values(plant: PlantDynamics) -> dict[Node, Node]:
    """What each symbol of a plant's dynamics is at the start."""
    values = {item.node: item.start for item in (*plant.states, *plant.memories)} | {STEP: ZERO}
    for index, port in enumerate(plant.ports):
        angle = plant.initial.input("a", index)
        values[port.magnitude] = plant.initial.input("v", index).re
        values |= {port.cosine: cos(angle).re, port.sine: sin(angle).re}
    return values


class SteadyCheck:
    def __init__(self, plant: PlantDynamics, states: list[State]) -> None:
        errors = []
        for state in states:
            rate = lift(state.rate)
            for bound, sign in state.limits:
                excess = sign * (lift(state.node) - bound)
                rate = where((excess >= 0) & (sign * rate > 0), 0, rate)
                errors.append(excess)
            errors.append(abs(rate))
        for injection in plant.injections:
            port, scope = plant.ports[injection.port], plant.initial.scopes[injection.member]
            voltage = Value(port.cosine, port.sine) * port.magnitude
            power = plant.initial.input("p", injection.member) + 1j * plant.initial.input(
                "q", injection.member
            )
            sign = -1 if "unit" in scope.model.params else 1
            errors.append(
                abs(voltage * conj(injection.source - injection.admittance * voltage) - sign * power)
            )
        self._errors = Tape(substitute((error.re for error in errors), starting_values(plant)))

        members = plant.initial.family.members
        self._devices = [
            [f"{member.model.class_name} {_label(member.model, position)}" for position in member.positions]
            for member in members
        ]
        self._limits: list[tuple[int, str, str, int]] = []
        nodes = []
        for index, (scope, unlimited) in enumerate(
            zip(plant.initial.scopes, plant.initial.unlimited, strict=True)
        ):
            for limit in scope.limits:
                # Report on the device's own base, as its data give the limit.
                base = _base(limit.bound, scope.member.positions)
                self._limits.append((index, limit.limiter.u.name, limit.bound.name, limit.direction))
                nodes += [
                    (unlimited.of(limit.limiter.u) / base).re,
                    (limit.sign * scope.of(limit.bound) / base).re,
                ]
        self._signals_and_bounds = Tape(nodes)

    def passes(self, inputs: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Whether each (plant, scenario) is steady. One that is out of service always is."""
        steady = np.ones(inputs["v 0"].shape, dtype=bool)
        for error in self._errors(inputs):
            steady &= error < TOLERANCE
        return steady | ~np.any(
            [value for name, value in inputs.items() if name.startswith("online")], axis=0
        )

    def complaints(self, inputs: Mapping[str, Any]) -> Iterator[tuple[str, set[str]]]:
        """For each plant that is not steady in some scenario: why, and the models whose limits it breaks."""
        steady = self.passes(inputs)
        values = [np.broadcast_to(value, steady.shape) for value in self._signals_and_bounds(inputs)]
        for plant in np.flatnonzero(~steady.all(axis=1)):
            reasons, models = [], set()
            for (member, signal, limit, sign), needed, bound in zip(
                self._limits, values[::2], values[1::2], strict=True
            ):
                excess = np.where(steady[plant], 0, sign * (needed[plant] - bound[plant]))
                if excess[worst := np.nan_to_num(excess).argmax()] > 1e-9:
                    device = self._devices[member][plant]
                    side = "above" if sign > 0 else "below"
                    reasons.append(
                        f"{device} needs {signal} = {needed[plant, worst]:.4g}, "
                        f"{side} its limit {limit} = {bound[plant, worst]:.4g}"
                    )
                    models.add(device.split()[0])
            devices = ", ".join(names[plant] for names in self._devices)
            voltage = inputs["v 0"][plant, steady[plant].argmin()]
            yield (
                "; ".join(reasons) or f"{devices}: these data give no steady state at {voltage:.3f} pu",
                models,
            )


def _label(model: Any, position: int) -> str:
    return str(model.idx.v[position]).removeprefix(f"{model.class_name}_")


def _base(limit: Any, positions: NDArray[np.int64]) -> Node:
    coefficients = np.asarray(getattr(limit, "pu_coeff", 1.0))
    return parameter("", coefficients[positions] if coefficients.ndim else 1.0)
