"""Each scenario's state before the fault: demand, redispatched generation and the power flow."""

import logging

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case.values import drawn
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import StudyGrid
from stvs_sim.grid.loads import motor_shares
from stvs_sim.grid.network import Network
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.grid.powerflow import Schedule, Solution, solve_power_flow
from stvs_sim.grid.records import UNLIMITED
from stvs_sim.scenarios.table import Conditions

logger = logging.getLogger(__name__)

LOWEST_VOLTAGE = 0.5  # pu; a solution below it is on the wrong side of the nose curve


class Dispatcher:
    """Finds operating points. Generators share a change in demand in proportion to their room."""

    def __init__(self, study: StudyGrid, network: Network) -> None:
        grid, own = study.grid, study.own_generators
        self.network, self.motors = network, study.motors
        self.load_bus, self.generator_bus = network.locate(grid["PQ"]), network.locate(own)
        plants = grid.generators[len(own) :][: len(study.plant_names)]
        self.plant_bus = network.locate(plants)
        self.plant_mva, self.base_mva = [plant["Sn"] for plant in plants], grid.base_mva
        self.statcoms = study.statcoms
        self.demand = np.array([complex(load["p0"], load["q0"]) for load in grid["PQ"]], dtype=complex)
        ip, iq, yp, yq, voltage = (
            np.array([load.get(key, 0.0) for load in grid["PQ"]]) for key in ("ip", "iq", "yp", "yq", "v0")
        )
        parts = np.array([ip + 1j * iq, yp + 1j * yq])
        self.dependent = np.flatnonzero(parts.any(0))  # the loads that have such parts
        self.dependent_parts = parts[:, self.dependent]
        self.constant_power = self.demand - (parts[0] + parts[1] * voltage) * voltage
        self.rating = np.array([unit["Sn"] / grid.base_mva for unit in own])
        self.set_point = np.ones(network.size)
        self.set_point[self.generator_bus] = [unit["v0"] for unit in own]
        self.reactive_limits = np.array(
            [[unit.get("qmin", -UNLIMITED) for unit in own], [unit.get("qmax", UNLIMITED) for unit in own]]
        )
        self.generation = np.array([complex(unit["p0"], unit["q0"]) for unit in own])
        self.start = np.array([complex(bus["v0"], bus["a0"]) for bus in grid["Bus"]])

        # With no room anywhere, the slack alone balances the grid's own data.
        self.lowest = self.highest = self.generation.real
        self.base = self._solve_grid_data(study)
        self.start = self.base.magnitude[0] + 1j * self.base.angle[0]
        self.generation = self.base.power[0, : len(own)]

        # Converters follow the weather, and a unit that generates nothing is a condenser or a pump.
        converters = {record.get("gen") for model in ("REGCA1", "REGCP1", "DERA1") for record in grid[model]}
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
        renewable = conditions.renewable_output / self.base_mva
        for column, mva in enumerate(self.plant_mva):
            renewable[:, column] *= drawn(mva, conditions.values)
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

        flow, demand = self._solve_flow(conditions, generation.real, share, renewable)
        with np.errstate(all="ignore"):
            reactive = self._share_reactive(flow.reactive, online)
            generation = generation.real + flow.shared[:, None] * share + 1j * reactive
        solved = np.isfinite(flow.shared) & (flow.magnitude.min(1) > LOWEST_VOLTAGE)
        solved &= abs(change) <= total_room + 1e-9

        loads = np.array([motor.load for motor in self.motors], dtype=np.int64)
        motor_power = demand.real[:, loads] * motor_shares(
            self.motors, conditions.motor_share, conditions.values
        )
        np.subtract.at(demand.T, loads, motor_power.T)
        # A unit that is out still gets a sound starting point, and the engines disconnect it.
        idle = np.zeros((len(online), self.statcoms))
        units_power = np.hstack(
            [np.where(online, generation, self.generation), renewable, idle, motor_power, demand]
        )
        all_online = np.ones(units_power.shape, dtype=bool)
        all_online[:, : online.shape[1]] = online
        return OperatingPoints(solved, flow.magnitude, flow.angle, units_power, all_online, conditions.values)

    def _solve_flow(
        self, conditions: Conditions, generation: NDArray, share: NDArray, renewable: NDArray
    ) -> tuple[Solution, NDArray]:
        """The power flow, and what each load draws in it."""
        online, level = ~conditions.generators_out, conditions.load_level
        demand = level * self.constant_power
        bus, current, admittance = (
            self.load_bus[self.dependent],
            *(level[:, self.dependent] * part for part in self.dependent_parts),
        )
        power = self._by_bus(generation, self.generator_bus) + self._by_bus(renewable, self.plant_bus)
        least, most = self.reactive_limits[:, None] * online
        schedule = Schedule(
            power=power - self._by_bus(demand, self.load_bus),
            share=self._by_bus(share, self.generator_bus),
            least_reactive=self._by_bus(least, self.generator_bus),
            most_reactive=self._by_bus(most, self.generator_bus),
            set_point=self.set_point,
            load_bus=bus,
            load_current=current,
            load_admittance=admittance,
        )
        reference = self.generator_bus[online.argmax(1)]
        matrix = self.network.admittance(conditions.lines_out)
        flow = solve_power_flow(self.network, matrix, schedule, self.start, reference)
        with np.errstate(all="ignore"):
            demand[:, self.dependent] += (current + admittance * flow.magnitude[:, bus]) * flow.magnitude[
                :, bus
            ]
        return flow, demand

    def _share_reactive(self, by_bus: NDArray, online: NDArray) -> NDArray:
        """Units at one bus share a change by their ratings, and what one cannot give by the room left to each."""

        def lacking(given: NDArray) -> NDArray:
            return (by_bus - self._by_bus(given, self.generator_bus))[:, self.generator_bus]

        def shares(weight: NDArray) -> NDArray:
            return weight / (self._by_bus(weight, self.generator_bus)[:, self.generator_bus] + 1e-300)

        least, most = self.reactive_limits[:, None] * online
        given = self.generation.imag * online
        given = np.clip(given + lacking(given) * shares(self.rating * online), least, most)
        rest = lacking(given)
        return given + rest * shares(np.where(rest > 0, most - given, given - least))

    def _solve_grid_data(self, study: StudyGrid) -> OperatingPoints:
        """Load-flow programs do not limit a swing bus, so its limits count only if the grid's own data keep them."""
        conditions, stated = Conditions.of_grid_data(study), self.reactive_limits.copy()
        swing = self.generator_bus == self.generator_bus[0]
        self.reactive_limits[:, swing] = [[-UNLIMITED], [UNLIMITED]]
        self.set_point[self.generator_bus[0]] = self.start.real[self.generator_bus[0]]
        base = self.solve(conditions)
        if not base.solved[0]:
            raise StvsError(
                "The grid's own data have no power flow solution within the generators' reactive limits. Check them "
                'in a load-flow program. To try without the limits, put ignore = ["reactive limits"] under [grid].'
            )
        least, most = stated[:, swing].sum(1)
        if least < base.power[0, : len(swing)][swing].imag.sum() < most:
            self.reactive_limits = stated
            return self.solve(conditions)
        slack = study.grid.generators[0]["name"]
        logger.info(
            "The slack, generator %s, is outside its reactive limits in the grid's data: it has none here.",
            slack,
        )
        return base

    def _by_bus(self, values: NDArray, buses: NDArray[np.int64]) -> NDArray:
        if np.iscomplexobj(values):
            return self._by_bus(values.real, buses) + 1j * self._by_bus(values.imag, buses)
        count, size = len(values), self.network.size
        places = (size * np.arange(count)[:, None] + buses).ravel()
        return np.bincount(places, values.ravel(), count * size).reshape(count, size)
