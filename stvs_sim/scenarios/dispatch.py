"""Each scenario's state before the fault: demand, redispatched generation and the power flow."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.network import Network
from stvs_sim.grid.powerflow import GENERATOR_BUS, LOAD_BUS, REFERENCE_BUS, solve_power_flow
from stvs_sim.scenarios.sampling import Conditions

LOWEST_VOLTAGE = 0.5  # pu; a solution below it is on the wrong side of the nose curve


@dataclass
class OperatingPoints:
    """Arrays over scenarios, in pu on the system base. Units are generators and then motors."""

    solved: NDArray[np.bool_]
    magnitude: NDArray[np.float64]  # by bus
    angle: NDArray[np.float64]  # rad
    power: NDArray[np.complex128]  # by unit: generated, or drawn by a motor
    online: NDArray[np.bool_]  # by unit
    static_load: NDArray[np.complex128]  # by load: what is left of it as a constant impedance

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class Dispatcher:
    """Finds operating points. Generators share a change in demand in proportion to their room."""

    def __init__(self, study: StudyGrid, network: Network) -> None:
        grid, own = study.grid, study.own_generators
        self.network, self.motors = network, study.motors
        self.load_bus, self.generator_bus = network.locate(grid["PQ"]), network.locate(own)
        plants = grid.generators[len(own) :]
        self.plant_bus = network.locate(plants)
        self.plant_rating = np.array([plant["Sn"] / grid.base_mva for plant in plants])
        self.demand = np.array([complex(load["p0"], load["q0"]) for load in grid["PQ"]], dtype=complex)
        self.rating = np.array([unit["Sn"] / grid.base_mva for unit in own])
        self.set_point = np.array([unit["v0"] for unit in own])
        self.generation = np.array([complex(unit["p0"], unit["q0"]) for unit in own])
        self.start = np.array([complex(bus["v0"], bus["a0"]) for bus in grid["Bus"]])

        # With no room anywhere, the slack alone balances the grid's own data.
        self.lowest = self.highest = self.generation.real
        self.base = self.solve(Conditions.of_grid_data(study))
        if not self.base.solved[0]:
            raise StvsError(
                "The grid's own data have no power flow solution. Check them in a load-flow program."
            )
        self.start = self.base.magnitude[0] + 1j * self.base.angle[0]
        self.generation = self.base.power[0, : len(own)]

        # Converters follow the weather, and a unit that generates nothing is a condenser or a pump.
        converters = {record.get("gen") for model in ("REGCA1", "REGCP1") for record in grid[model]}
        now = self.generation.real
        held = np.array([unit["idx"] in converters for unit in own]) | (
            (now <= 0) & (np.arange(len(own)) > 0)
        )
        # pmax is often a placeholder such as 9999 MW, and a rating below the output is only a base.
        most = np.minimum([unit["pmax"] for unit in own], np.where(now > self.rating, 2 * now, self.rating))
        self.lowest = np.where(held, now, np.minimum(now, np.maximum([unit["pmin"] for unit in own], 0)))
        self.highest = np.where(held, now, np.maximum(now, most))

    def solve(self, conditions: Conditions) -> OperatingPoints:
        online = ~conditions.generators_out
        demand = conditions.load_level * self.demand
        renewable = conditions.renewable_output * self.plant_rating
        change = (
            (demand - self.demand).real.sum(1) - renewable.sum(1) + (~online * self.generation.real).sum(1)
        )
        room = np.where(
            change[:, None] >= 0, self.highest - self.generation.real, self.generation.real - self.lowest
        )
        room = room * online
        total_room = room.sum(1)
        reference = np.arange(online.shape[1]) == online.argmax(1)[:, None]
        share = np.where(total_room[:, None] > 0, room / np.maximum(total_room, 1e-12)[:, None], reference)
        generation = self.generation * online + change[:, None] * share

        rows, units = np.nonzero(online)
        kind = np.full((len(online), self.network.size), LOAD_BUS, dtype=np.int64)
        kind[rows, self.generator_bus[units]] = GENERATOR_BUS
        kind[np.arange(len(online)), self.generator_bus[online.argmax(1)]] = REFERENCE_BUS
        polar = np.tile(self.start, (len(online), 1))
        polar.real[rows, self.generator_bus[units]] = self.set_point[units]
        others = self._by_bus(renewable, self.plant_bus) - self._by_bus(demand, self.load_bus)
        power = others + self._by_bus(generation, self.generator_bus)
        admittance = self.network.admittance(conditions.lines_out)
        bus_share = self._by_bus(share, self.generator_bus)
        losses = solve_power_flow(self.network.pattern, admittance, kind, bus_share, power, polar)

        with np.errstate(all="ignore"):
            generation = generation + losses[:, None] * share
            left = (power - others - self._by_bus(generation, self.generator_bus))[:, self.generator_bus]
            rating = self.rating * online
            generation += reference * left.real
            generation += (
                1j * left.imag * rating / self._by_bus(rating, self.generator_bus)[:, self.generator_bus]
            )
        solved = (
            np.isfinite(losses) & (polar.real.min(1) > LOWEST_VOLTAGE) & (abs(change) <= total_room + 1e-9)
        )

        loads = np.array([motor.load for motor in self.motors], dtype=np.int64)
        motor_share = np.where(
            [motor.whole_load for motor in self.motors], 1, conditions.motor_share[:, None]
        )
        motor_power = demand.real[:, loads] * motor_share * [motor.weight for motor in self.motors]
        np.subtract.at(demand.T, loads, motor_power.T)
        # A unit that is out still gets a sound starting point, and the engines disconnect it.
        units_power = np.hstack([np.where(online, generation, self.generation), renewable, motor_power])
        all_online = np.ones(units_power.shape, dtype=bool)
        all_online[:, : online.shape[1]] = online
        return OperatingPoints(solved, polar.real, polar.imag, units_power, all_online, demand)

    def _by_bus(self, values: NDArray, buses: NDArray[np.int64]) -> NDArray:
        total = np.zeros((len(values), self.network.size), dtype=values.dtype)
        np.add.at(total.T, buses, values.T)
        return total
