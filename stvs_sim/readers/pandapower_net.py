"""pandapower networks. pandapower solves them, and its internal per-unit model is what we keep."""

import cmath
import math
from collections import Counter
from pathlib import Path
from typing import Any

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import (
    SWITCH_IMPEDANCE,
    Branch,
    Bus,
    Equipment,
    Foreign,
    Generator,
    Load,
    Shunt,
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


def read_pandapower(path: Path, text: str, consent: Consent) -> Equipment:
    import pandapower

    try:
        net = pandapower.from_json_string(text, convert=True)
    except Exception as error:
        raise StvsError(f"{path}: pandapower cannot read this file: {error}") from error
    return convert_pandapower(net, str(path), consent)


def convert_pandapower(net: Any, source: str, consent: Consent) -> Equipment:
    numbers = _bus_numbers(net)
    foreign = []
    for table in _FOREIGN:
        buses = net[table][net[table].in_service].filter(["bus", "from_bus", "to_bus"])
        foreign += [Foreign(table, [numbers[bus] for bus in row]) for row in buses.to_numpy()]
        if consent.ignores(table):
            net[table]["in_service"] = False
    for table in ("controller", "tcsc"):
        for index in net[table].index[net[table].in_service.astype(bool)]:
            consent.drop(table, f"index {index}", "it has no model here")
        net[table]["in_service"] = False
    _solve(net, source)

    from pandapower.pypower import idx_brch, idx_bus

    base, lookups = float(net.sn_mva), net._pd2ppc_lookups
    equipment = Equipment(source, base, float(net.f_hz), foreign=foreign)
    equipment.buses = {number: Bus(1.0, 1 + 0j, in_service=False) for number in numbers.values()}
    by_row = {int(lookups["bus"][index]): numbers[index] for index in net.bus.index[net.bus.in_service]}
    for position, row in enumerate(net._ppc["bus"].tolist()):
        voltage = cmath.rect(row[idx_bus.VM], math.radians(row[idx_bus.VA]))
        if position in by_row:
            equipment.buses[by_row[position]] = Bus(row[idx_bus.BASE_KV], voltage)
        else:  # a star point, or the open end of a line
            by_row[position] = equipment.add_internal_bus(row[idx_bus.BASE_KV], voltage)
            equipment.buses[by_row[position]].in_service = row[idx_bus.BUS_TYPE] != idx_bus.NONE
        equipment.shunts.append(Shunt(by_row[position], complex(row[idx_bus.GS], row[idx_bus.BS]) / base))

    kinds = {at: table for table, rows in lookups["branch"].items() for at in range(*rows)}
    for position, row in enumerate(net._ppc["branch"].real.tolist()):
        if row[idx_brch.BR_STATUS] and kinds[position] != "xward":
            ends = by_row[int(row[idx_brch.F_BUS])], by_row[int(row[idx_brch.T_BUS])]
            if row[idx_brch.BR_R_ASYM] or row[idx_brch.BR_X_ASYM]:
                raise StvsError(f"{source}: the impedance {ends[0]}-{ends[1]} must be the same both ways.")
            branch = Branch(
                *ends, complex(row[idx_brch.BR_R], row[idx_brch.BR_X]), is_line=kinds[position] == "line"
            )
            branch.charging = complex(row[idx_brch.BR_G], row[idx_brch.BR_B])
            branch.end_shunts = (0j, complex(row[idx_brch.BR_G_ASYM], row[idx_brch.BR_B_ASYM]) / 2)
            branch.tap, branch.shift = row[idx_brch.TAP] or 1.0, math.radians(row[idx_brch.SHIFT])
            equipment.branches.append(branch)
    _add_units(equipment, net, numbers)
    return equipment


def _bus_numbers(net: Any) -> dict[int, int]:
    """By index: the buses' names if they are distinct whole numbers, and otherwise the index itself."""
    names = [str(name).removesuffix(".0") for name in net.bus.name]
    named = all(name.isdecimal() for name in names) and len(set(map(int, names))) == len(names)
    return dict(zip(net.bus.index, map(int, names if named else net.bus.index), strict=True))


def _solve(net: Any, source: str) -> None:
    import pandapower

    try:
        # pandapower would fuse the two buses of a closed switch, and one of the user's numbers would vanish.
        ideal = (net.switch.et == "b") & ~(net.switch.z_ohm > 0)
        ohms = net.bus.vn_kv.loc[net.switch.bus[ideal]].to_numpy() ** 2 / net.sn_mva
        net.switch.loc[ideal, "z_ohm"] = abs(SWITCH_IMPEDANCE) * ohms
        pandapower.runpp(net, numba=False, calculate_voltage_angles=True, voltage_depend_loads=False)
    except Exception as error:
        raise StvsError(f"{source}: pandapower finds no power flow solution: {error}") from error


def _add_units(equipment: Equipment, net: Any, numbers: dict[int, int]) -> None:
    """Loads and generators have no id in pandapower, so they count from 1 at each bus."""
    base = equipment.base_mva
    counts: Counter[tuple[bool, int]] = Counter()
    for table in ("load", "ext_grid", "gen", "sgen"):
        for index, row in net[table].iterrows():
            given, bus = row.dropna(), numbers[row.bus]
            counts[place := (table == "load", bus)] += 1
            if table == "load":
                power = complex(row.p_mw, row.q_mvar) * row.scaling / base
                equipment.add(Load(bus, str(counts[place]), power), row.in_service)
                continue
            result = net[f"res_{table}"].loc[index]
            generator = Generator(
                bus=bus,
                id=str(counts[place]),
                power=complex(result.p_mw, result.q_mvar) / base,
                set_point=float(given.get("vm_pu", abs(equipment.buses[bus].voltage))),
                mva=float(given.get("sn_mva") or base),
                pmin=float(given.get("min_p_mw", 0)) / base,
                pmax=float(given.get("max_p_mw", math.inf)) / base,
                is_slack=table == "ext_grid" or bool(given.get("slack")),
            )
            equipment.add(generator, row.in_service)
