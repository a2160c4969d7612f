"""pandapower networks. pandapower solves them, and converts their branches to per unit."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import (
    BASE_MVA,
    SWITCH_IMPEDANCE,
    Branch,
    Bus,
    Equipment,
    Foreign,
    Generator,
    Load,
    Shunt,
    region_number,
)

# Tables that take part in the power flow and have no model here.
_FOREIGN = (
    "ward",
    "xward",
    "storage",
    "motor",
    "asymmetric_load",
    "asymmetric_sgen",
    "dcline",
    "svc",
    "ssc",
    "vsc",
)
_EXTRA = ("g", "r_asym", "x_asym", "g_asym", "b_asym")
_SAME_SOLUTION = (1e-4, 1e-2)  # pu, degrees


def read_pandapower(path: Path, text: str, consent: Consent) -> Equipment:
    import pandapower

    try:
        net = pandapower.from_json_string(text, convert=True)
    except Exception as error:
        raise StvsError(f"{path}: pandapower cannot read this file: {error}") from error
    net.sn_mva = BASE_MVA  # nothing in its tables is on this base
    equipment, numbers = Equipment(str(path), BASE_MVA, float(net.f_hz)), _bus_numbers(net)
    for table in _FOREIGN:
        buses = net[table][net[table].in_service].filter(["bus", "from_bus", "to_bus"])
        equipment.foreign += [Foreign(table, [numbers[bus] for bus in row]) for row in buses.to_numpy()]
        if consent.ignores(table):
            net[table]["in_service"] = False
    for table in ("controller", "tcsc"):
        for index in net[table].index[net[table].in_service.astype(bool)]:
            consent.drop(table, f"index {index}", "it has no model here")
        net[table]["in_service"] = False
    # pandapower would fuse the two buses of a closed switch, and one of the user's numbers would vanish.
    ideal = (net.switch.et == "b") & ~(net.switch.z_ohm > 0)
    ohms = net.switch.bus[ideal].map(net.bus.vn_kv) ** 2 / BASE_MVA
    net.switch.loc[ideal, "z_ohm"] = abs(SWITCH_IMPEDANCE) * ohms

    options = _solve(net, path, consent)
    _add_network(equipment, net, numbers, options["trafo_model"])
    _add_loads(equipment, net, numbers, options["voltage_depend_loads"])
    _add_generators(equipment, net, numbers)
    return equipment


def _bus_numbers(net: Any) -> dict[int, int]:
    """By index: the buses' names if they are distinct whole numbers, and otherwise the index itself."""
    names = [str(name).removesuffix(".0") for name in net.bus.name]
    named = all(name.isdecimal() for name in names) and len(set(map(int, names))) == len(names)
    return dict(zip(net.bus.index, map(int, names if named else net.bus.index), strict=True))


def _solve(net: Any, path: Path, consent: Consent) -> dict[str, Any]:
    """Solve it with the options that give its stored solution, or else with the first that give one.

    A file keeps its results but not their options, and the results may be older than its data.
    """
    import pandapower

    stored = net.res_bus.reindex(net.bus.index)[["vm_pu", "va_degree"]].to_numpy(float)
    choices: dict[str, list] = {
        "enforce_q_lims": [False] if consent.ignores("reactive limits") else [True, False],
        "distributed_slack": [False, True] if net.gen.slack_weight.any() else [False],
        "voltage_depend_loads": [True, False] if net.load.filter(like="const_").any(axis=None) else [False],
        "trafo_model": ["t", "pi"],
    }
    choices |= {key: [value] for key, value in net.user_pf_options.items() if key in choices}
    pandapower.set_user_pf_options(net, overwrite=True, calculate_voltage_angles=True, numba=False)
    solving, problem = [], None
    for values in product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        try:
            pandapower.runpp(net, **options)
        except Exception as error:
            problem = problem or error
            continue
        errors = abs(net.res_bus.loc[net.bus.index, ["vm_pu", "va_degree"]].to_numpy() - stored)
        if not (errors > _SAME_SOLUTION).any():
            return options
        solving.append(options)
    if not solving:
        raise StvsError(f"{path}: pandapower finds no power flow solution: {problem}") from problem
    pandapower.runpp(net, **solving[0])
    return solving[0]


def _add_network(equipment: Equipment, net: Any, numbers: dict[int, int], trafo_model: str) -> None:
    """From its PYPOWER case, which has the supplied buses and then inner ones, and lines before other branches."""
    from pandapower.converter.pypower.to_ppc import to_ppc
    from pandapower.pypower import idx_brch, idx_bus

    for table in _FOREIGN:
        net[table] = net[table][:0]
    case = to_ppc(net, trafo_model=trafo_model, mode="pf")
    for bus in net.bus.itertuples():
        equipment.buses[numbers[bus.Index]] = Bus(
            bus.vn_kv, 1 + 0j, bus.in_service, zone=region_number(bus.zone)
        )
    buses = [numbers[index] for index in net.res_bus.vm_pu[net.bus.index].dropna().index]
    for position, row in enumerate(case["bus"].tolist()):
        if position == len(buses):  # a star point, or the open end of a branch
            buses.append(equipment.add_internal_bus(row[idx_bus.BASE_KV], 1 + 0j))
        equipment.buses[buses[position]].voltage = cmath.rect(row[idx_bus.VM], math.radians(row[idx_bus.VA]))
        equipment.shunts.append(Shunt(buses[position], complex(row[idx_bus.GS], row[idx_bus.BS]) / BASE_MVA))

    for position, row in zip(
        np.flatnonzero(case["internal"]["branch_is"]).tolist(), case["branch"].tolist(), strict=True
    ):
        # What PYPOWER has no column for comes apart, and for the branches out of service too.
        extra = {name: case[f"branch_{name}"][position] if f"branch_{name}" in case else 0 for name in _EXTRA}
        ends = buses[int(row[idx_brch.F_BUS])], buses[int(row[idx_brch.T_BUS])]
        if extra["r_asym"] or extra["x_asym"]:
            raise StvsError(
                f"{equipment.source}: the impedance {ends[0]}-{ends[1]} must be the same both ways."
            )
        branch = Branch(
            *ends, complex(row[idx_brch.BR_R], row[idx_brch.BR_X]), is_line=position < len(net.line)
        )
        branch.charging = complex(extra["g"], row[idx_brch.BR_B])
        branch.end_shunts = (0j, complex(extra["g_asym"], extra["b_asym"]) / 2)
        branch.tap, branch.shift = row[idx_brch.TAP] or 1.0, math.radians(row[idx_brch.SHIFT])
        equipment.branches.append(branch)


def _units(net: Any, numbers: dict[int, int], *tables: str) -> Iterator[tuple[str, Any, int, str]]:
    """The table, row, bus and id of each. They have no id in pandapower, so they count from 1 at each bus."""
    counts: Counter[int] = Counter()
    for table in tables:
        for _, row in net[table].iterrows():
            counts[bus := numbers[row.bus]] += 1
            yield table, row.dropna(), bus, str(counts[bus])


def _add_loads(equipment: Equipment, net: Any, numbers: dict[int, int], depend_on_voltage: bool) -> None:
    for _, row, number, id in _units(net, numbers, "load"):
        bus, power = equipment.buses[number], complex(row.p_mw, row.q_mvar) * row.scaling / BASE_MVA
        current, admittance = (
            complex(
                power.real * row.get(f"const_{part}_p_percent", 0),
                power.imag * row.get(f"const_{part}_q_percent", 0),
            )
            * depend_on_voltage
            / 100
            for part in "iz"
        )
        load = Load(number, id, power - current - admittance, zone=bus.zone)
        load.depend_on_voltage(current, admittance, abs(bus.voltage))
        equipment.add(load, row.in_service)


def _add_generators(equipment: Equipment, net: Any, numbers: dict[int, int]) -> None:
    for table, row, bus, id in _units(net, numbers, "ext_grid", "gen", "sgen"):
        result = net[f"res_{table}"].loc[row.name]
        limits = (result.q_mvar,) * 2 if table == "sgen" else _reactive_limits(net, row, result.p_mw)
        generator = Generator(
            bus=bus,
            id=id,
            power=complex(result.p_mw, result.q_mvar) / BASE_MVA,
            set_point=float(row.get("vm_pu", abs(equipment.buses[bus].voltage))),
            mva=float(row.get("sn_mva") or BASE_MVA),
            pmin=float(row.get("min_p_mw", 0)) / BASE_MVA,
            pmax=float(row.get("max_p_mw", math.inf)) / BASE_MVA,
            qmin=float(limits[0]) / BASE_MVA,
            qmax=float(limits[1]) / BASE_MVA,
            is_slack=table == "ext_grid" or bool(row.get("slack")),
        )
        equipment.add(generator, row.in_service)


def _reactive_limits(net: Any, row: Any, megawatts: float) -> tuple[float, float]:
    """In Mvar, from the unit's capability curve if it has one."""
    if not row.get("reactive_capability_curve"):
        return row.get("min_q_mvar", -math.inf), row.get("max_q_mvar", math.inf)
    points = net.q_capability_curve_table
    curve = points[points.id_q_capability_curve == row.id_q_capability_characteristic].sort_values("p_mw")
    return np.interp(megawatts, curve.p_mw, curve.q_min_mvar), np.interp(
        megawatts, curve.p_mw, curve.q_max_mvar
    )
