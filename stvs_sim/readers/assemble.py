"""Turns the equipment of any file into one connected, named grid."""

import cmath
import math
from collections import Counter
from collections.abc import Sequence

import networkx as nx

from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import UNLIMITED, Grid, Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import (
    BASE_MVA,
    SWITCH_IMPEDANCE,
    Branch,
    Bus,
    Dynamics,
    Equipment,
    Generator,
    Load,
    Shunt,
)
from stvs_sim.readers.stored_solution import adopt_stored_solution


def prepare(equipment: Equipment, consent: Consent) -> None:
    """Leave only what is connected to the slack, at its starting voltages, and name it."""
    equipment.change_base(BASE_MVA)
    _keep_main_island(equipment, consent)
    for branch in equipment.branches:
        if abs(branch.impedance) < 1e-7:
            branch.impedance, branch.is_line = SWITCH_IMPEDANCE, False
        levels = {equipment.buses[bus].kilovolts for bus in (branch.bus1, branch.bus2)}
        # A negative reactance is a series capacitor, which has no length to fault.
        branch.is_line &= (len(levels), branch.tap, branch.shift) == (1, 1, 0) and branch.impedance.imag >= 0
    _check_reactive_limits(equipment, consent)
    adopt_stored_solution(equipment, consent)
    for generator in equipment.generators:
        generator.terminal = _add_step_up(equipment, generator) if generator.step_up[0] else generator.bus
    _name(equipment.loads, [(load.bus,) for load in equipment.loads])
    _name(equipment.generators, [(generator.bus,) for generator in equipment.generators])
    _name(equipment.branches, [(branch.bus1, branch.bus2) for branch in equipment.branches])
    for branch in equipment.branches:
        if branch.id is None:
            branch.id = branch.name.partition("#")[2] or "1"


def assemble(equipment: Equipment, dynamics: Dynamics, consent: Consent) -> Grid:
    modelled = {record.get("gen") for records in dynamics.devices.values() for record in records}
    generators = [generator for generator in equipment.generators if generator.name in modelled]
    if not generators:
        raise StvsError(
            f"{consent.spec.files[-1]} gives no generator of {equipment.source} a machine or converter "
            f"that can be simulated. Check that they belong together.{''.join(consent.lacking())}"
        )
    for generator in equipment.generators:
        by = "a fixed admittance that gives the same power"
        if generator.name not in modelled and consent.replace(
            "generators without dynamics", generator.name, by
        ):
            admittance = -generator.power.conjugate() / abs(equipment.buses[generator.terminal].voltage) ** 2
            equipment.shunts.append(Shunt(generator.terminal, admittance))
    slack = max(generators, key=lambda generator: (generator.is_slack, generator.mva))
    devices = {
        "Bus": [_bus_record(*numbered) for numbered in sorted(equipment.buses.items())],
        "Line": [_line_record(branch) for branch in equipment.branches],
        "Shunt": [
            {"idx": str(number), "bus": shunt.bus, "g": shunt.admittance.real, "b": shunt.admittance.imag}
            for number, shunt in enumerate(equipment.shunts, start=1)
        ],
        "PQ": [_load_record(load) for load in equipment.loads],
        "PV": [_generator_record(equipment, generator) for generator in generators if generator is not slack],
        "Slack": [_generator_record(equipment, slack)],
    }
    for model, records in devices.items():
        for record in records:
            for key, value in record.items():
                if isinstance(value, float) and not math.isfinite(value):
                    raise StvsError(f"{equipment.source}: {model} {record['idx']} has no number for {key}.")
    internal = [number for number, bus in equipment.buses.items() if bus.internal]
    grid = Grid(
        equipment.base_mva,
        equipment.frequency,
        devices | dynamics.devices,
        internal,
    )
    return consent.settle(grid)


def _keep_main_island(equipment: Equipment, consent: Consent) -> None:
    buses = equipment.buses
    references = [("a branch", bus) for branch in equipment.branches for bus in (branch.bus1, branch.bus2)]
    references += [("a load", load.bus) for load in equipment.loads]
    references += [("a shunt", shunt.bus) for shunt in equipment.shunts]
    references += [("a generator", generator.bus) for generator in equipment.generators]
    for kind, bus in references:
        if bus not in buses:
            raise StvsError(f"{equipment.source}: {kind} is at bus {bus}, which the bus data lack.")

    graph: nx.Graph = nx.Graph()
    graph.add_nodes_from(number for number, bus in buses.items() if bus.in_service)
    for branch in equipment.branches:
        if branch.bus1 == branch.bus2:
            raise StvsError(f"{equipment.source}: a branch joins bus {branch.bus1} to itself. Remove it.")
        if branch.bus1 in graph and branch.bus2 in graph:
            graph.add_edge(branch.bus1, branch.bus2)
    fed = {generator.bus for generator in equipment.generators}
    islands = list(nx.connected_components(graph))
    main = max((island for island in islands if island & fed), key=len, default=None)
    if main is None:
        raise StvsError(f"{equipment.source} has no generator in service.")
    used = fed | {load.bus for load in equipment.loads if load.power}
    for island in islands:
        if island is not main and island & used:
            consent.drop("islands", f"around bus {min(island)}", "no branch joins them to the largest one")

    equipment.buses = {number: bus for number, bus in buses.items() if number in main}
    equipment.branches = [branch for branch in equipment.branches if {branch.bus1, branch.bus2} <= main]
    equipment.shunts = [shunt for shunt in equipment.shunts if shunt.bus in main and shunt.admittance]
    units: list[Load | Generator] = [*equipment.loads, *equipment.generators]
    equipment.loads, equipment.generators = [], []
    for unit in units:
        equipment.add(unit, unit.bus in main)
    for device in equipment.foreign:
        device.buses = [bus for bus in device.buses if bus in main]


def _check_reactive_limits(equipment: Equipment, consent: Consent) -> None:
    # No grid works without reactive power, so where every limit is 0 they only fill the columns.
    unstated = not any(generator.qmin or generator.qmax for generator in equipment.generators)
    for generator in equipment.generators:
        if unstated:
            generator.qmin, generator.qmax = -math.inf, math.inf
        elif consent.ignores("reactive limits"):
            consent.drop("reactive limits", f"bus {generator.bus}")
            generator.qmin, generator.qmax = -math.inf, math.inf
        elif generator.qmin > generator.qmax:
            raise StvsError(
                f"{equipment.source}: the generator at bus {generator.bus} has a lower reactive limit of "
                f"{generator.qmin * BASE_MVA:g} Mvar, above its upper one. Are they swapped?"
            )


def _add_step_up(equipment: Equipment, generator: Generator) -> int:
    """Move a generator behind the transformer in its own record, keeping the power that it gives the bus."""
    bus, (impedance, ratio) = equipment.buses[generator.bus], generator.step_up
    impedance *= equipment.base_mva / generator.mva
    current = (generator.power * ratio / bus.voltage).conjugate()
    voltage = bus.voltage / ratio + impedance * current
    loss = impedance * abs(current) ** 2
    generator.power += loss
    generator.qmin, generator.qmax = generator.qmin + loss.imag, generator.qmax + loss.imag
    generator.set_point *= abs(voltage / bus.voltage)
    terminal = equipment.add_internal_bus(bus.kilovolts, voltage)
    equipment.branches.append(
        Branch(generator.bus, terminal, impedance, tap=ratio, is_line=False, id=generator.id)
    )
    return terminal


def _name(devices: Sequence[Load | Generator | Branch], places: Sequence[tuple[int, ...]]) -> None:
    """Names such as 16-17 for the first device at some buses, and 16-17#2 for the next."""
    seen: Counter[frozenset[int]] = Counter()
    for device, buses in zip(devices, places, strict=True):
        seen[key := frozenset(buses)] += 1
        device.name = "-".join(map(str, buses)) + f"#{seen[key]}" * (seen[key] > 1)


def _bus_record(number: int, bus: Bus) -> Record:
    return {
        "idx": number, "Vn": bus.kilovolts, "v0": abs(bus.voltage), "a0": cmath.phase(bus.voltage),
        "area": bus.area, "zone": bus.zone,
    }  # fmt: skip


def _load_record(load: Load) -> Record:
    return {
        "idx": load.name, "name": load.name, "id": load.id, "bus": load.bus,
        "area": load.area, "zone": load.zone, "owner": load.owner,
        "p0": load.power.real, "q0": load.power.imag, "v0": load.voltage,
        "ip": load.current.real, "iq": load.current.imag, "yp": load.admittance.real, "yq": load.admittance.imag,
    }  # fmt: skip


def _line_record(branch: Branch) -> Record:
    return {
        "idx": branch.name, "name": branch.name, "id": branch.id, "bus1": branch.bus1, "bus2": branch.bus2,
        "r": branch.impedance.real, "x": branch.impedance.imag,
        "g": branch.charging.real, "b": branch.charging.imag,
        "tap": branch.tap, "phi": branch.shift, "trans": int(not branch.is_line),
        "gi": branch.end_shunts[0].real, "bi": branch.end_shunts[0].imag,
        "gj": branch.end_shunts[1].real, "bj": branch.end_shunts[1].imag,
    } | ({"windings": branch.other_windings} if branch.other_windings else {})  # fmt: skip


def _generator_record(equipment: Equipment, generator: Generator) -> Record:
    return {
        "idx": generator.name, "name": generator.name, "id": generator.id, "bus": generator.terminal,
        "Sn": generator.mva, "Vn": equipment.buses[generator.terminal].kilovolts, "v0": generator.set_point,
        "p0": generator.power.real, "q0": generator.power.imag,
        "pmin": max(generator.pmin, -UNLIMITED), "pmax": min(generator.pmax, UNLIMITED),
        "qmin": max(generator.qmin, -UNLIMITED), "qmax": min(generator.qmax, UNLIMITED),
    }  # fmt: skip
