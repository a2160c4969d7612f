"""Gives each load its components: the model that the grid's data have for it, or else those of the case."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.case.load_components import Motor, Polynomial
from stvs_sim.case.values import Range, drawn
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.grid.load_records import (
    LEAST_MEGAWATTS,
    LEAST_P_OVER_Q,
    LOAD_MODELS,
    MOTOR_MODELS,
    RELAY_MODEL,
    LoadModel,
    is_feeder,
    parameters,
)
from stvs_sim.grid.records import Grid, Record


@dataclass(frozen=True)
class MotorLoad:
    name: str
    load: int  # position among the grid's loads
    kind: str | None  # None where the grid's data make its load one motor, whatever the motor share is
    weight: float | Range  # among the kinds


def motor_shares(motors: list[MotorLoad], motor_share: NDArray, values: Mapping[str, NDArray]) -> NDArray:
    """The share of its load's active power that each motor takes: (scenario, motor)."""
    kinds = {motor.kind: motor.weight for motor in motors if motor.kind is not None}
    weights = {kind: drawn(weight, values) for kind, weight in kinds.items()}
    total = np.maximum(sum(weights.values()), 1e-300)
    shares = np.array(
        [np.ones_like(motor_share), *(motor_share * (each / total) for each in weights.values())]
    )
    rows = {kind: row for row, kind in enumerate((None, *kinds))}
    return shares[[rows[motor.kind] for motor in motors]].T


def add_loads(grid: Grid, case: Case) -> list[MotorLoad]:
    """Add the motors, then one device for the rest of each load. A record's `unit` is its place among the units."""
    # The grid's own models name their load in `idx`.
    own = {
        record["idx"]: LoadModel(model, record)
        for model in LOAD_MODELS
        for record in grid.devices.pop(model, [])
    }
    models = _composites(grid, case, own) | own
    relays = _add_relays(grid, case)

    bases = {"fn": grid.frequency, "system_mva": grid.base_mva}

    def add(part: LoadModel, name: str, load: Record, unit: int) -> None:
        links = {"shedding": load["idx"], "has_relay": 1.0} if load["idx"] in relays else {}
        place = {"idx": name, "name": name, "bus": load["bus"], "unit": len(grid.generators) + unit}
        grid.devices.setdefault(part.model, []).append(part.values | links | place | bases)

    mix = [
        (
            name,
            kind.share,
            LoadModel("InductionMotor" if isinstance(kind, Motor) else "AirConditioner", values),
        )
        for name, kind in case.load.motor_kinds
        for values in [parameters(kind) | {"regulated": 1.0}]
    ]
    motors: list[MotorLoad] = []
    for position, load in enumerate(grid["PQ"]):
        given = models.get(load["idx"])
        kinds = mix if given is None and load["p0"] > 0 else []
        if given and given.model in MOTOR_MODELS:
            kinds = [("air conditioner" if given.model == "AirConditioner" else "motor", 1.0, given)]
        for kind, weight, part in kinds:
            add(part, f"{kind} {load['name']}", load, len(motors))
            motors.append(MotorLoad(f"{kind} {load['name']}", position, None if given else kind, weight))

    static = impedance = LoadModel("ImpedanceLoad", {})
    if case.load.static != Polynomial():
        static = LoadModel("StaticLoad", parameters(case.load.static) | {"relative": 1.0})
    for position, load in enumerate(grid["PQ"]):
        rest = models.get(load["idx"], static)
        add(impedance if rest.model in MOTOR_MODELS else rest, load["name"], load, len(motors) + position)
    return motors


def _composites(grid: Grid, case: Case, own: dict[str, LoadModel]) -> dict[str, LoadModel]:
    """By load. A list of loads comes before a zone, that before an area, and that before a table for all."""
    claims: dict[tuple[int, str], str] = {}  # by rank and load: the table
    for name, table in case.load.composite.items():
        key = f"load.composite.{name}"
        chosen = [(3, _find(grid, each, f"{key}.loads")) for each in table.loads]
        for _, load in chosen:
            if load["idx"] in own or load["p0"] <= 0:
                reason = "has its own model in the DYR file" if load["idx"] in own else "draws no power"
                raise StvsError(f"{key}.loads: load {load['name']} {reason}.")
        for rank, region, numbers in ((2, "zone", table.zones), (1, "area", table.areas)):
            present = {load[region] for load in grid["PQ"]} if numbers else set()
            for number in sorted(set(numbers) - present):
                raise StvsError(
                    f"{key}.{region}s: no load is in {region} {number}. They are in {sorted(present)}."
                )
            chosen += [(rank, load) for load in grid["PQ"] if numbers and load[region] in numbers]
        for rank, load in chosen or [(0, load) for load in grid["PQ"]]:
            if (other := claims.setdefault((rank, load["idx"]), name)) != name:
                raise StvsError(f"load.composite: both {other} and {name} describe load {load['name']}.")

    loads = {load["idx"]: load for load in grid["PQ"]}
    values = {name: parameters(table) for name, table in case.load.composite.items()}
    models, unfit = {}, []
    for (rank, idx), name in sorted(claims.items()):
        if rank == 3 or is_feeder(complex(loads[idx]["p0"], loads[idx]["q0"]), grid.base_mva):
            models[idx] = LoadModel("CompositeLoad", values[name])
        elif idx not in own:
            unfit.append(idx)
    if unfit := [loads[idx]["name"] for idx in dict.fromkeys(unfit) if idx not in models]:
        grid.consents.append(
            f"Loads under {LEAST_MEGAWATTS:g} MW or with P/Q under {LEAST_P_OVER_Q:.2f} are no feeders, so "
            f"load.composite leaves out {len(unfit)} ({', '.join(unfit[:4])}{', ...' * (len(unfit) > 4)})."
        )
    return models


def _add_relays(grid: Grid, case: Case) -> set[str]:
    """The loads that have a relay, whose idx is the load's. The case's replace those of the grid's data."""
    relays = {record["idx"]: record for record in grid.devices.pop(RELAY_MODEL, [])}
    named = [
        "all" if each.load == "all" else _find(grid, each.load, "uvls.load")["idx"] for each in case.uvls
    ]
    for name, relay in sorted(zip(named, case.uvls, strict=True), key=lambda pair: pair[0] != "all"):
        if named.count(name) > 1:
            raise StvsError(f"uvls: load {name} has two relays. Give one up to three stages.")
        if relay.bus and all(bus["idx"] != relay.bus for bus in grid["Bus"]):
            raise StvsError(f"uvls.bus: the grid has no bus {relay.bus} in service.")
        for load in grid["PQ"]:
            if load["idx"] == name or (name == "all" and load["p0"] > 0):
                relays[load["idx"]] = parameters(relay) | {
                    "idx": load["idx"],
                    "bus": relay.bus or load["bus"],
                }
    if relays:
        grid.devices[RELAY_MODEL] = list(relays.values())
    return set(relays)


def _find(grid: Grid, name: str, key: str) -> Record:
    """A load by its name, such as 8 or 8#2, or by its bus and id."""
    loads = {f"{load['bus']} {load.get('id')}": load for load in grid["PQ"]}
    names = {load["name"]: load for load in grid["PQ"]}
    if (found := names.get(name) or loads.get(" ".join(name.upper().split()))) is None:
        raise StvsError(f"{key}: the grid has no load {name!r} in service. {suggest(name, names)}")
    return found
