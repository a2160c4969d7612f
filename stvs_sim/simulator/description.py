"""What a dataset says beside its trajectories: each scenario's conditions, the coordinates and the attributes."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.dataset import THERMAL_DURATION
from stvs_sim.grid.load_records import trips_thermally
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.events import Action, first_faults
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.scenarios.table import Scenarios
from stvs_sim.signals import SIGNALS

_PACKAGES = ("stvs", "andes", "numba", "numpy", "pandapower")


def before_the_events(sampler: Sampler, scenarios: Scenarios, points: OperatingPoints) -> dict[str, NDArray]:
    model = sampler.model
    power = np.zeros(points.magnitude.shape, dtype=complex)
    given = points.power * points.online * np.where(model.unit_loads < 0, 1, -1) * model.study.grid.base_mva
    np.add.at(power.T, model.unit_buses, given.T)
    by_bus = {
        "voltage": points.magnitude,
        "angle": np.degrees(points.angle),
        "p": power.real,
        "q": power.imag,
    }
    values = np.array([scenarios.values[key] for key in sampler.ranges]).reshape(-1, len(scenarios)).T
    return {
        **{
            f"prefault_{name}": np.where(points.solved[:, None], each[:, model.stored_positions], np.nan)
            for name, each in by_bus.items()
        },
        "contingency": scenarios.contingency.astype(str),
        "motor_share": scenarios.motor_share,
        **_first_fault(model, scenarios),
        "outages": np.array(model.topology.describe_outages(scenarios.lines_out, scenarios.generators_out)),
        "in_service": ~scenarios.lines_out,
        "load_level": scenarios.load_level,
        "renewable_output": scenarios.renewable_output,
        "device_value": values,
    }


def _first_fault(model: GridModel, scenarios: Scenarios) -> dict[str, NDArray]:
    topology, events, fault = model.topology, scenarios.events, first_faults(scenarios.events)
    faulted, element = fault["action"] == Action.FAULT, fault["element"]
    on_branch = faulted & (element < topology.branches.stop)
    bus = np.where(faulted, element - topology.buses.start, -1)
    bus[on_branch] = model.network.ends[element[on_branch], fault["backwards"][on_branch].astype(int)]
    opening = (
        (events["action"] == Action.OPEN) & (events["time"] == 0) & (events["element"] == element[:, None])
    )
    names = np.array([*(line["name"] for line in model.study.grid["Line"]), ""])
    numbers = {
        "location": fault["share"],
        "duration": np.where(fault["time"] < 0, -fault["time"], np.nan),
        "resistance": fault["impedance"].real,
        "reactance": fault["impedance"].imag,
        "zero_sequence_ratio": np.where(
            (fault["phases"] == 1) & (fault["z0"] == 0), fault["zero_ratio"], np.nan
        ),
    }
    return {
        "fault_line": names[np.where(on_branch, element, -1)],
        "fault_bus": np.array([*model.network.position, -1])[bus],
        **{f"fault_{name}": np.where(faulted, values, np.nan) for name, values in numbers.items()},
        "fault_phases": fault["phases"],
        "fault_opens_line": on_branch & opening.any(axis=1),
    }


def sum_by_load(model: GridModel, by_unit: NDArray, units: Any = slice(None)) -> NDArray:
    """Values whose last dimension is all units, or those of `units`, added up for each load."""
    totals = np.zeros((*by_unit.shape[:-1], len(model.topology.loads) + 1), dtype=by_unit.dtype)
    np.add.at(totals.T, model.unit_loads[units], by_unit.T)
    return totals[..., :-1]


def by_owner(model: GridModel, signal: str, by_unit: NDArray) -> NDArray:
    """A signal as the dataset holds it."""
    return (
        sum_by_load(model, by_unit, model.recorded_units(signal))
        if SIGNALS[signal].over == "load"
        else by_unit
    )


def coords(sampler: Sampler, samples: NDArray[np.float64]) -> dict[str, Any]:
    """Every coordinate but `scenario`."""
    model, grid, names = sampler.model, sampler.model.study.grid, sampler.model.study.unit_names
    columns = {"": "name", "_from": "bus1", "_to": "bus2", "_resistance": "r", "_reactance": "x"}
    columns |= {"_charging": "b", "_ratio": "tap"}
    found: dict[str, Any] = {
        "time": samples,
        "bus": model.stored_buses,
        "load": [load["name"] for load in grid["PQ"]],
        "plant": model.study.plant_names,
        "parameter": list(sampler.ranges),
        **{f"branch{name}": [line[key] for line in grid["Line"]] for name, key in columns.items()},
        "branch_shift": np.degrees([line["phi"] for line in grid["Line"]]),
    }
    for signal in model.case.sweep.record:
        found.setdefault(SIGNALS[signal].over, [names[unit] for unit in model.recorded_units(signal)])
    return found


def attrs(model: GridModel, engine: str, step: float) -> dict[str, Any]:
    case = model.case
    return {
        "name": case.name,
        "network": case.grid.network_name,
        "case": case.portable_json(),
        "input_hashes": json.dumps(case.input_hashes()),
        "consents": json.dumps(model.study.grid.consents),
        "seed": case.sweep.seed,
        "engine": engine,
        "step": step,
        "versions": versions(),
        **({"needed_duration": THERMAL_DURATION} if trips_thermally(model.study.grid) else {}),
    }


@cache
def versions() -> str:
    return json.dumps({package: version(package) for package in _PACKAGES})
