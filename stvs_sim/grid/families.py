"""What tracing learns of a family of plants. It holds nothing of ANDES, so workers need not load that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.symbolic.graph import Tape

STEADY_TOLERANCE = 1e-4  # pu, and pu/s


@dataclass
class SteadyCheck:
    """Checks that plants start in steady state, and names the limit that stops one from doing so."""

    errors: Tape
    devices: list[list[str]]  # by member and plant: the model, then the device
    limits: list[tuple[int, str, str, int]]  # member, signal, limit, -1 for a lower or 1 for an upper one
    signals_and_bounds: Tape  # two values for each limit

    def passes(self, inputs: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Whether each (plant, scenario) is steady. One that is out of service always is."""
        steady = np.ones(inputs["v 0"].shape, dtype=bool)
        for error in self.errors(inputs):
            steady &= error < STEADY_TOLERANCE
        return steady | ~np.any(
            [value for name, value in inputs.items() if name.startswith("online")], axis=0
        )

    def complaints(self, inputs: Mapping[str, Any]) -> Iterator[tuple[str, set[str]]]:
        """For each plant that is not steady in some scenario: why, and the models whose limits it breaks."""
        steady = self.passes(inputs)
        values = [np.broadcast_to(value, steady.shape) for value in self.signals_and_bounds(inputs)]
        for plant in np.flatnonzero(~steady.all(axis=1)):
            reasons, models = [], set()
            for (member, signal, limit, sign), needed, bound in zip(
                self.limits, values[::2], values[1::2], strict=True
            ):
                excess = np.where(steady[plant], 0, sign * (needed[plant] - bound[plant]))
                if excess[worst := np.nan_to_num(excess).argmax()] > 1e-9:
                    device = self.devices[member][plant]
                    side = "above" if sign > 0 else "below"
                    reasons.append(
                        f"{device} needs {signal} = {needed[plant, worst]:.4g}, "
                        f"{side} its limit {limit} = {bound[plant, worst]:.4g}"
                    )
                    models.add(device.split()[0])
            devices = ", ".join(names[plant] for names in self.devices)
            voltage = inputs["v 0"][plant, steady[plant].argmin()]
            yield (
                "; ".join(reasons) or f"{devices}: these data give no steady state at {voltage:.3f} pu",
                models,
            )


@dataclass
class PlantFamily:
    """Plants with the same models, wired the same way. Every array is over plants first."""

    title: str
    devices: list[tuple[str, list[Any]]]  # each member's model, and its idx in each plant
    ports: NDArray[np.int64]  # bus positions
    units: dict[int, NDArray[np.int64]]  # by member: positions among the grid's units
    unit_ports: dict[int, int]  # by member: the port at which it exchanges current
    machines: list[int]  # the members that are synchronous machines
    signals: list[tuple[str, int]]  # of those that the case records: the name, and a member that has it
    # These two are None where the equations cannot be traced, which only ANDES's solver can then run.
    steady: SteadyCheck | None = None
    admittances: Tape | None = None  # at the start: the conductance and susceptance of each of `units`

    def inputs(self, points: OperatingPoints) -> dict[str, NDArray]:
        """The symbols of `InitialPlant`, as (plant, scenario) arrays."""
        values: dict[str, NDArray] = {f"value {key}": drawn[None] for key, drawn in points.values.items()}
        for port, buses in enumerate(self.ports.T):
            values |= {f"v {port}": points.magnitude.T[buses], f"a {port}": points.angle.T[buses]}
        for member, units in self.units.items():
            values |= {f"p {member}": points.power.real.T[units], f"q {member}": points.power.imag.T[units]}
            values[f"online {member}"] = points.online.T[units] * 1.0
        return values
