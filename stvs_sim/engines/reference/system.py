"""One scenario as an initialised ANDES System."""

import logging
import tempfile
from copy import deepcopy
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from stvs_sim.andes_adapter.system import build_system
from stvs_sim.common import cache as code_cache
from stvs_sim.common.files import replacing
from stvs_sim.engines.contract import GridModel
from stvs_sim.grid.records import Record
from stvs_sim.scenarios.dispatch import OperatingPoints
from stvs_sim.scenarios.sampling import Scenarios

logger = logging.getLogger(__name__)

FAULTED = "faulted line"  # the name of each part that goes when the line is tripped
AT_THE_BUS = 1e-3  # share of a line's length within which a fault is put at its end
_LINE_OFFSET = 1e-8  # pu that ANDES adds to each line's r and x
_generated: dict[str, ModuleType] = {}


def scenario_system(model: GridModel, scenario: Scenarios, point: OperatingPoints) -> Any:
    """`scenario` and `point` hold one scenario, with no dimension for it."""
    devices = deepcopy(model.study.grid.devices)
    _set_operating_point(devices, point)
    for line, out in zip(devices["Line"], scenario.lines_out, strict=True):
        line["u"] = int(not out)
    _add_fault(model, devices, scenario, point)
    for line in devices["Line"]:
        line["r"], line["x"] = line["r"] - _LINE_OFFSET, line["x"] - _LINE_OFFSET
    _remove_offline_plants(model, devices, point)

    system = build_system(model.study.grid, devices)
    for name, each in system.models.items():
        # By default ANDES moves a limit that the starting point breaks.
        each.config.adjust_upper = each.config.adjust_lower = int(name in model.case.grid.relax_limits)
    load_code(system)
    system.setup()
    # The power flow is given. ANDES's test of its initialisation checks it against ANDES's own equations.
    system.PFlow.init()
    system.PFlow.x_sol, system.PFlow.y_sol = system.dae.x.copy(), system.dae.y.copy()
    system.TDS.config.criteria = 0
    system.TDS.init()
    return system


def load_code(system: Any) -> None:
    """Give the models in use their generated code, from our cache and not from the user's ~/.andes."""
    modules = {}
    for name, model in system.models.items():
        if model.n or name in ("BusFreq", "Fault", "Shunt"):  # these may still be added
            # ANDES's checksum leaves out observables.
            key = code_cache.digest(
                model.get_md5(), *(str(each.e_str) for each in model.observables.values())
            )
            if key not in _generated:
                _generated[key] = code_cache.import_source(_generated_source(model, key))
            modules[name] = _generated[key]
    system.codegen._expand_pycode(SimpleNamespace(**modules))


def _generated_source(model: Any, key: str) -> str:
    folder = code_cache.folder() / "andes"
    with code_cache.locked():
        for path in folder.glob(f"{key}_*.py"):
            source = path.read_text(encoding="latin-1")
            if path.stem.endswith(code_cache.digest(source)):
                return source
        logger.info("ANDES is generating its code for %s, once.", model.class_name)
        with tempfile.TemporaryDirectory() as scratch_folder:
            model.prepare(quick=True, pycode_path=scratch_folder)
            source = Path(scratch_folder, f"{model.class_name}.py").read_text(encoding="latin-1")
        with replacing(folder / f"{key}_{code_cache.digest(source)}.py") as scratch:
            scratch.write_text(source, encoding="latin-1")
    return source


def _set_operating_point(devices: dict[str, list[Record]], point: OperatingPoints) -> None:
    buses = {bus["idx"]: bus for bus in devices["Bus"]}
    for bus, magnitude, angle in zip(buses.values(), point.magnitude, point.angle, strict=True):
        bus |= {"v0": magnitude, "a0": angle}
    for load, power in zip(devices.get("PQ", []), point.static_load, strict=True):
        load |= {"p0": power.real, "q0": power.imag, "vmin": 0.01, "vmax": 100.0}
    generators = devices["Slack"] + devices.get("PV", [])
    for unit, power, online in zip(generators, point.power, point.online, strict=False):
        bus = buses[unit["bus"]]
        unit |= {"u": int(online), "p0": power.real, "q0": power.imag, "v0": bus["v0"], "a0": bus["a0"]}
    for motor in (record for records in devices.values() for record in records if "unit" in record):
        motor["p0"] = point.power[motor["unit"]].real


def _add_fault(
    model: GridModel, devices: dict[str, list[Record]], scenario: Scenarios, point: OperatingPoints
) -> None:
    faulted = devices["Bus"][scenario.fault_bus]["idx"]
    if scenario.fault_line >= 0:
        line, share = devices["Line"][scenario.fault_line], float(scenario.fault_location)
        line["name"] = FAULTED
        if share > 1 - AT_THE_BUS:
            faulted = line["bus2"]
        elif share > AT_THE_BUS:
            # Split the series impedance, and leave the charging at the ends, so that the power flow holds.
            ends = model.network.ends[scenario.fault_line]
            near, far = point.magnitude[ends] * np.exp(1j * point.angle[ends])
            voltage = near + share * (far - near)
            angle = point.angle[ends[0]] + np.angle(voltage / near)
            faulted = max(model.network.position) + 1
            devices["Bus"].append(devices["Bus"][ends[0]] | {"idx": faulted, "v0": abs(voltage), "a0": angle})
            charging = {"name": FAULTED, "g": line["g"] / 2, "b": line["b"] / 2}
            devices["Shunt"] = devices.get("Shunt", []) + [
                charging | {"bus": line[end]} for end in ("bus1", "bus2")
            ]
            rest = {
                "bus1": faulted,
                "bus2": line["bus2"],
                "r": (1 - share) * line["r"],
                "x": (1 - share) * line["x"],
            }
            devices["Line"].append(rest)
            line |= {"bus2": faulted, "r": share * line["r"], "x": share * line["x"], "g": 0.0, "b": 0.0}
    impedance = complex(scenario.fault_impedance)
    devices["Fault"] = [{"bus": faulted, "tf": -1.0, "rf": impedance.real, "xf": impedance.imag}]


def _remove_offline_plants(
    model: GridModel, devices: dict[str, list[Record]], point: OperatingPoints
) -> None:
    for program in model.programs:
        online = {member: point.online[units] for member, units in program.wiring.units.items()}
        running = np.any(list(online.values()), axis=0)
        for member, (name, indexes) in enumerate(program.devices):
            records = {record["idx"]: record for record in devices.get(name, [])}
            for plant, idx in enumerate(indexes):
                if idx in records and not running[plant] and name != "BusFreq":
                    devices[name].remove(records[idx])
                elif member in online and not online[member][plant]:
                    records[idx]["u"] = 0
