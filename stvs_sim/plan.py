"""A case made ready to run: it turns any range of scenario ids into the arrays of a dataset."""

import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.dataset import MISSING_VOLTAGE, SIGNALS, Status
from stvs_sim.engines import load_engine
from stvs_sim.engines.contract import GridModel, Timetable, Trajectories
from stvs_sim.scenarios.dispatch import Dispatcher, OperatingPoints
from stvs_sim.scenarios.sampling import Sampler, Scenarios

_PACKAGES = ("stvs", "andes", "numba", "numpy", "pandapower")


@dataclass(frozen=True)
class Plan:
    model: GridModel
    sampler: Sampler
    dispatcher: Dispatcher
    engine: str
    step: float  # s

    def with_engine(self, engine: str, step: float | None = None) -> "Plan":
        load_engine(engine).prepare(self.model)
        return replace(self, engine=engine, step=step or self.step)

    @property
    def timetable(self) -> Timetable:
        return Timetable.of(self.model.case, self.step)

    @property
    def values_per_run(self) -> int:
        sweep, coords = self.model.case.sweep, self._device_coords()
        width = len(coords["bus"]) + sum(len(coords[SIGNALS[name].dims[-1]]) for name in sweep.record)
        return round((sweep.duration + self.model.case.fault.duration[1]) * sweep.sample_rate * width)

    def run(self, first: int, count: int, crashed: bool = False) -> dict[str, NDArray]:
        """The dataset's variables for `count` scenarios from id `first`, in their stored types.

        With `crashed`, nothing is simulated, and every scenario has that status.
        """
        scenarios = self.sampler.draw(first, count)
        points = self.dispatcher.solve(scenarios)
        status = self.starting_status(points)
        if crashed:
            status[:] = Status.CRASHED
        runs = self._simulate(scenarios, points, status)
        return {
            "voltage": runs.voltage,
            "prefault_voltage": np.where(
                points.solved[:, None], points.magnitude[:, self.model.shown_positions], np.nan
            ),
            "status": runs.status,
            "lost_synchronism": runs.lost_synchronism,
            **self._describe(scenarios),
            **runs.signals,
        }

    def starting_status(self, points: OperatingPoints) -> NDArray[np.int8]:
        status = np.where(points.solved, Status.VALID, Status.NO_POWER_FLOW).astype(np.int8)
        for program in self.model.programs:
            steady = program.steady.passes(program.wiring.inputs(points)).all(axis=0)
            status[points.solved & ~steady] = Status.NOT_STEADY
        return status

    def _simulate(
        self, scenarios: Scenarios, points: OperatingPoints, status: NDArray[np.int8]
    ) -> Trajectories:
        simulate, timetable = load_engine(self.engine).simulate, self.timetable
        ready = np.flatnonzero(status == Status.VALID)
        if len(ready) == len(status):
            runs = simulate(self.model, timetable, scenarios, points)
        else:
            runs = Trajectories.missing(self.model, timetable, len(status))
            runs.status[:] = status
            if len(ready):
                done = simulate(self.model, timetable, scenarios.take(ready), points.take(ready))
                runs.voltage[ready], runs.status[ready] = done.voltage, done.status
                runs.lost_synchronism[ready] = done.lost_synchronism
                for name, values in done.signals.items():
                    runs.signals[name][ready] = values
        # A failed run leaves nothing that could be taken for physics.
        failed = runs.status != Status.VALID
        runs.voltage[failed], runs.lost_synchronism[failed] = MISSING_VOLTAGE, False
        for values in runs.signals.values():
            values[failed] = np.nan
        return runs

    def _describe(self, scenarios: Scenarios) -> dict[str, NDArray]:
        topology = self.sampler.topology
        out = np.hstack([scenarios.lines_out, scenarios.generators_out])
        return {
            "motor_share": scenarios.motor_share,
            "fault_line": np.array([*topology.line_names, ""])[scenarios.fault_line],
            "fault_bus": np.array(list(self.model.network.position))[scenarios.fault_bus],
            "fault_location": scenarios.fault_location,
            "fault_duration": scenarios.fault_duration,
            "fault_resistance": scenarios.fault_impedance.real,
            "fault_reactance": scenarios.fault_impedance.imag,
            "outages": np.array([topology.describe(np.flatnonzero(row)) if row.any() else "" for row in out]),
            "load_level": scenarios.load_level,
            "renewable_output": scenarios.renewable_output,
        }

    @property
    def coords(self) -> dict[str, Any]:
        """Every coordinate but `scenario`."""
        return {"time": self.timetable.samples, **self._device_coords()}

    def _device_coords(self) -> dict[str, list]:
        model, names = self.model, self.model.study.unit_names
        coords: dict[str, list] = {
            "bus": model.shown_buses,
            "load": [load["name"] for load in model.study.grid["PQ"]],
            "plant": model.study.plant_names,
        }
        for signal in model.case.sweep.record:
            coords.setdefault(
                SIGNALS[signal].dims[-1], [names[unit] for unit in model.recorded_units(signal)]
            )
        return coords

    @property
    def attrs(self) -> dict[str, Any]:
        case = self.model.case
        return {
            "name": case.name,
            "network": case.grid.network_name,
            "case": case.portable_json(),
            "input_hashes": json.dumps(case.input_hashes()),
            "consents": json.dumps(self.model.study.grid.consents),
            "seed": case.sweep.seed,
            "engine": self.engine,
            "step": self.step,
            "versions": json.dumps({package: version(package) for package in _PACKAGES}),
        }
