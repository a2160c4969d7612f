"""The one definition of a dataset's schema, and the reader that checks it.

xarray is imported where it is used: workers need the schema alone, and start faster without it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
VOLTAGE_RESOLUTION = 1e-4  # pu
MISSING_VOLTAGE = np.iinfo(np.int16).min
CHUNK_SCENARIOS = 16
BLOCK_VALUES = 8_000_000  # how many voltages `blocks` holds at a time


class Status(IntEnum):
    """Why a run is or is not valid. Only VALID runs are ever labelled."""

    VALID = 0
    NO_POWER_FLOW = 1
    NOT_STEADY = 2
    SOLVER_FAILURE = 3
    CRASHED = 4


@dataclass(frozen=True)
class Field:
    dims: tuple[str, ...]
    dtype: type
    long_name: str
    units: str | None = None

    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": self.long_name} | ({"units": self.units} if self.units else {})


def _trajectory(device: str, long_name: str, units: str, dtype: type = np.float32) -> Field:
    return Field(("scenario", "time", device), dtype, long_name, units)


COORDINATES = {
    "scenario": Field(("scenario",), np.int64, "scenario id"),
    "time": Field(("time",), np.float64, "time from fault clearing", "s"),
    "bus": Field(("bus",), np.int64, "bus number"),
    "load": Field(("load",), str, "load, named by its bus"),
    "plant": Field(("plant",), str, "renewable plant, named by its kind and bus"),
    "machine": Field(("machine",), str, "synchronous machine, named by its bus"),
    "motor": Field(("motor",), str, "induction motor, named by its kind and load"),
    "converter": Field(("converter",), str, "converter, named by its bus"),
}

# The trajectories that `sweep.record` adds.
SIGNALS = {
    "bus_angle": _trajectory("bus", "voltage angle, between -180 and 180", "degree"),
    "rotor_angle": _trajectory("machine", "rotor angle", "degree"),
    "rotor_speed": _trajectory("machine", "rotor speed", "pu"),
    "motor_slip": _trajectory("motor", "slip: 1 is a standstill", "1"),
    "converter_current": _trajectory("converter", "current, on the converter's rating", "pu"),
}

VARIABLES = {
    "voltage": _trajectory("bus", "voltage magnitude", "pu", np.int16),
    "prefault_voltage": Field(("scenario", "bus"), np.float32, "voltage magnitude before the fault", "pu"),
    "status": Field(("scenario",), np.int8, "outcome of the simulation"),
    "lost_synchronism": Field(("scenario",), np.bool_, "whether a machine slipped a pole"),
    "motor_share": Field(("scenario",), np.float64, "share of the load that is motors", "1"),
    "fault_line": Field(("scenario",), str, "faulted line; empty for a bus fault"),
    "fault_bus": Field(("scenario",), np.int64, "faulted bus, or the bus that fault_location counts from"),
    "fault_location": Field(("scenario",), np.float64, "place of the fault along the line", "1"),
    "fault_duration": Field(("scenario",), np.float64, "time from fault to clearing", "s"),
    "fault_resistance": Field(("scenario",), np.float64, "fault resistance, on the system base", "pu"),
    "fault_reactance": Field(("scenario",), np.float64, "fault reactance, on the system base", "pu"),
    "outages": Field(("scenario",), str, "equipment out of service before the fault, joined by '; '"),
    "load_level": Field(("scenario", "load"), np.float32, "demand over its value in the grid's data", "1"),
    "renewable_output": Field(("scenario", "plant"), np.float32, "output over the plant's rating", "1"),
    **SIGNALS,
}

_REQUIRED = ("voltage", "prefault_voltage", "status", "lost_synchronism")
_PACKING_ATTRS: dict[str, dict[str, Any]] = {
    "voltage": {"scale_factor": np.float32(VOLTAGE_RESOLUTION), "_FillValue": np.int16(MISSING_VOLTAGE)},
    "status": {
        "flag_values": np.array(list(Status), dtype=np.int8),
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    },
}


def stored_attrs(name: str) -> dict[str, Any]:
    """A variable's attributes as the file holds them."""
    return VARIABLES[name].attrs | _PACKING_ATTRS.get(name, {})


def assemble(arrays: Mapping[str, Any], coords: Mapping[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    """The dataset that `arrays` make, given in their stored types: `voltage` in steps of 1e-4 pu."""
    import xarray as xr

    variables: dict[str, Any] = {
        name: (VARIABLES[name].dims, np.asarray(values, VARIABLES[name].dtype), stored_attrs(name))
        for name, values in arrays.items()
    }
    labels: dict[str, Any] = {
        name: (name, np.asarray(values, COORDINATES[name].dtype), COORDINATES[name].attrs)
        for name, values in coords.items()
    }
    stored = xr.Dataset(variables, labels, {"format_version": FORMAT_VERSION, **attrs})
    return xr.decode_cf(stored, decode_timedelta=False).load()


def open_dataset(path: str | PathLike[str]) -> xr.Dataset:
    """Open a sweep's file lazily, refusing one that is damaged, foreign or from a newer release."""
    import xarray as xr

    path = Path(path)
    if not path.is_file():
        raise StvsError(f"{path}: no such dataset. Make one with `python -m stvs_sim.sweep CASE`.")
    try:
        runs = xr.open_dataset(path, engine="netcdf4", decode_timedelta=False, cache=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise _damaged(path, error) from error
    try:
        check_schema(runs, str(path))
    except StvsError:
        runs.close()
        raise
    return runs


def check_schema(runs: xr.Dataset, source: str = "the dataset") -> None:
    """Raise unless `runs` has what labelling and training need."""
    version = runs.attrs.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int | np.integer) or version > FORMAT_VERSION:
        raise StvsError(
            f"{source} has format_version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade the package."
        )
    for name in _REQUIRED:
        dims = VARIABLES[name].dims
        if name not in runs or set(runs[name].dims) != set(dims):
            raise StvsError(
                f"{source} has no variable {name!r} over ({', '.join(dims)}), so it is not the output of "
                "`python -m stvs_sim.sweep`. To pick one run, keep the dimension: isel(scenario=[i])."
            )


def blocks(runs: xr.Dataset) -> Iterator[xr.Dataset]:
    """`runs`, loaded a few scenarios at a time, so that a file larger than memory can be read."""
    per_chunk = CHUNK_SCENARIOS * runs.sizes.get("time", 1) * runs.sizes.get("bus", 1)
    size = CHUNK_SCENARIOS * max(1, BLOCK_VALUES // max(per_chunk, 1))
    for first in range(0, runs.sizes["scenario"], size):
        try:
            block = runs.isel(scenario=slice(first, first + size)).compute()
        except (OSError, RuntimeError) as error:
            raise _damaged(runs.encoding.get("source", "the dataset"), error) from error
        yield block.transpose("scenario", "time", "bus", ..., missing_dims="ignore")


def _damaged(source: object, error: Exception) -> StvsError:
    return StvsError(
        f"{source} is damaged or is not a netCDF dataset ({error}). Copy it again, or repeat the sweep."
    )
