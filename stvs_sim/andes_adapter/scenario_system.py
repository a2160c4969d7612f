"""One scenario as an initialised ANDES System, with a bus at each place where it will be faulted."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from andes.core import ConstService, ExtAlgeb, ExtService, IdxParam, Model, ModelData
from numpy.typing import NDArray

from stvs_sim.andes_adapter.generated_code import add_breakers, load_code
from stvs_sim.andes_adapter.system import build_system
from stvs_sim.case.values import Range
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.grid.records import Record
from stvs_sim.scenarios.switching import Switching

AT_THE_BUS = 1e-3  # share of a line's length within which a fault is put at its end, or at another fault
_LINE_OFFSET = 1e-8  # pu that ANDES adds to each line's r and x


class ScenarioSystem(NamedTuple):
    system: Any
    faults: dict[tuple[int, int, float], int]  # by line, bus and location: the position among ANDES's
    line_parts: dict[int, list[tuple[str, int]]]  # by line: the model and position of what opens with it


class Anchor(ModelData, Model):
    """Holds a dead bus at its starting voltage, since ANDES's power equations have no solution for one."""

    def __init__(self, system: Any, config: Any) -> None:
        ModelData.__init__(self)
        Model.__init__(self, system, config)
        self.group, self.flags.tds = "Undefined", True
        self.bus = IdxParam(model="ACNode", mandatory=True)
        self.dead = ConstService("0")
        self.a0, self.v0 = (ExtService(model="Bus", src=name, indexer=self.bus) for name in "av")
        self.a = ExtAlgeb(model="Bus", src="a", indexer=self.bus, e_str="1000 * dead * (a - a0)")
        self.v = ExtAlgeb(model="Bus", src="v", indexer=self.bus, e_str="1000 * dead * (v - v0)")


def scenario_system(
    model: GridModel, point: OperatingPoints, lines_out: NDArray[np.bool_], switchings: Sequence[Switching]
) -> ScenarioSystem:
    """`point` holds one scenario, with no dimension for it."""
    devices = deepcopy({name: records for name, records in model.study.grid.devices.items() if name != "PQ"})
    _set_operating_point(devices, point)
    for line, out in zip(devices["Line"], lines_out, strict=True):
        line["u"] = int(not out)
    places = {place: None for each in switchings for place in fault_places(each)}
    line_parts = _add_end_shunts(devices)
    for position, parts in _add_faults(model, devices, list(places)).items():
        line_parts.setdefault(position, []).extend(parts)
    for line in devices["Line"]:
        line["r"], line["x"] = line["r"] - _LINE_OFFSET, line["x"] - _LINE_OFFSET
    _remove_offline_plants(model, devices, point)

    system = build_system(model.study.grid, devices)
    system.models["Anchor"] = system.Anchor = Anchor(system, None)
    system.groups["Undefined"].add_model("Anchor", system.Anchor)
    for bus in devices["Bus"][: model.network.size] if any(each.dead.any() for each in switchings) else ():
        system.add("Anchor", {"bus": bus["idx"]})
    add_breakers(system)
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
    return ScenarioSystem(system, {place: index for index, place in enumerate(places)}, line_parts)


def fault_places(switching: Switching) -> list[tuple[int, int, float]]:
    faults = switching.faults
    return list(zip(faults.line.tolist(), faults.bus.tolist(), faults.location.tolist(), strict=True))


def _set_operating_point(devices: dict[str, list[Record]], point: OperatingPoints) -> None:
    buses = {bus["idx"]: bus for bus in devices["Bus"]}
    for bus, magnitude, angle in zip(buses.values(), point.magnitude, point.angle, strict=True):
        bus |= {"v0": magnitude, "a0": angle}
    generators = devices["Slack"] + devices.get("PV", [])
    for unit, power, online in zip(generators, point.power, point.online, strict=False):
        bus = buses[unit["bus"]]
        unit |= {"u": int(online), "p0": power.real, "q0": power.imag, "v0": bus["v0"], "a0": bus["a0"]}
    for record in (record for records in devices.values() for record in records):
        record |= {
            key: float(point.values[value.key]) for key, value in record.items() if isinstance(value, Range)
        }
        if "unit" in record:
            record |= {"p0": point.power[record["unit"]].real, "q0": point.power[record["unit"]].imag}


def _add_end_shunts(devices: dict[str, list[Record]]) -> dict[int, list[tuple[str, int]]]:
    """As shunts of their own, since ANDES's Line gives its second bus the shunt of its first."""
    parts: dict[int, list[tuple[str, int]]] = {}
    shunts = devices.setdefault("Shunt", [])
    for position, line in enumerate(devices["Line"]):
        for bus, g, b in (("bus1", "gi", "bi"), ("bus2", "gj", "bj")):
            if line.get(g) or line.get(b):
                parts.setdefault(position, []).append(("Shunt", len(shunts)))
                shunts.append({"bus": line[bus], "u": line["u"], "g": line[g], "b": line[b]})
    return parts


def _add_faults(
    model: GridModel, devices: dict[str, list[Record]], places: list[tuple[int, int, float]]
) -> dict[int, list[tuple[str, int]]]:
    cuts: dict[int, dict[float, int]] = {}  # by line and location: the bus
    devices["Fault"] = []
    for line, position, location in places:
        bus = devices["Bus"][position]["idx"]
        if line >= 0:
            record = devices["Line"][line]
            own = cuts.setdefault(line, {0.0: record["bus1"], 1.0: record["bus2"]})
            near = next((cut for cut in own if abs(cut - location) <= AT_THE_BUS), location)
            bus = own[near] = own[near] if near in own else _add_bus(model, devices, line, location)
        devices["Fault"].append({"bus": bus, "tf": -1.0})
    return {line: _split(devices, line, own) for line, own in cuts.items() if len(own) > 2}


def _add_bus(model: GridModel, devices: dict[str, list[Record]], line: int, location: float) -> int:
    first, last = (devices["Bus"][end] for end in model.network.ends[line])
    ratio = last["v0"] / first["v0"] * np.exp(1j * (last["a0"] - first["a0"]))
    ratio = 1 + location * (ratio - 1) * devices["Line"][line]["u"]
    number = max(bus["idx"] for bus in devices["Bus"]) + 1
    devices["Bus"].append(
        first | {"idx": number, "v0": first["v0"] * abs(ratio), "a0": first["a0"] + np.angle(ratio)}
    )
    return number


def _split(devices: dict[str, list[Record]], line: int, cuts: dict[float, int]) -> list[tuple[str, int]]:
    """Split the series impedance, and leave the charging at the ends, so that the power flow holds.

    The line's own record becomes the last piece. When that opens, the others hang idle on the first bus.
    """
    whole, shunts = devices["Line"][line], devices.setdefault("Shunt", [])
    shunts += [
        {"bus": whole[end], "u": whole["u"], "g": whole["g"] / 2, "b": whole["b"] / 2}
        for end in ("bus1", "bus2")
    ]
    *others, last = (
        {
            "bus1": cuts[start],
            "bus2": cuts[end],
            "r": (end - start) * whole["r"],
            "x": (end - start) * whole["x"],
        }
        for start, end in pairwise(sorted(cuts))
    )
    devices["Line"][line] = last | {"u": whole["u"], "idx": whole["idx"]}
    devices["Line"] += others
    return [("Shunt", len(shunts) - 2), ("Shunt", len(shunts) - 1)]


def _remove_offline_plants(
    model: GridModel, devices: dict[str, list[Record]], point: OperatingPoints
) -> None:
    for family in model.families:
        online = {member: point.online[units] for member, units in family.units.items()}
        running = np.any(list(online.values()), axis=0)
        for member, (name, indexes) in enumerate(family.devices):
            records = {record["idx"]: record for record in devices.get(name, [])}
            for plant, idx in enumerate(indexes):
                if idx in records and not running[plant] and name != "BusFreq":
                    devices[name].remove(records[idx])
                elif member in online and not online[member][plant]:
                    records[idx]["u"] = 0
