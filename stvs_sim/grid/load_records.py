"""Turns the tables that describe loads, in a case or in a DYR file, into the records of their models."""

from typing import Any, NamedTuple

from pydantic import BaseModel

from stvs_sim.case.values import Range, ends
from stvs_sim.grid.records import Grid, Record

# NERC gives a composite load only to what looks like a feeder.
LEAST_MEGAWATTS, LEAST_P_OVER_Q = 5.0, 1.4327
# Models that take part of a load's active power. The load's other model takes all that is left.
MOTOR_MODELS = ("InductionMotor", "DoubleCageMotor", "AirConditioner")
LOAD_MODELS = (*MOTOR_MODELS, "CompositeLoad", "StaticLoad")
RELAY_MODEL = "LoadShedding"


class LoadModel(NamedTuple):
    model: str
    values: Record


def parameters(table: Any, name: str = "") -> Record:
    """The numbers and ranges in a table, under the names that the models use: motor_a_trips_0_delay."""
    if isinstance(table, BaseModel | tuple):
        items = enumerate(table) if isinstance(table, tuple) else table
        return {
            key: value
            for part, item in items
            for key, value in parameters(item, f"{name}_{part}".lstrip("_")).items()
        }
    if isinstance(table, Range):
        return {name: table}
    return {name: float(table)} if isinstance(table, int | float) else {}


def is_feeder(power: complex, base_mva: float) -> bool:
    return power.real * base_mva >= LEAST_MEGAWATTS and power.real >= LEAST_P_OVER_Q * abs(power.imag)


def trips_thermally(grid: Grid) -> bool:
    shares = (record["air_conditioner_share"] for record in grid["CompositeLoad"])
    return bool(grid["AirConditioner"]) or any(ends(share)[1] > 0 for share in shares)
