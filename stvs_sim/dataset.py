"""The one definition of a dataset's schema, and the reader that checks it.

xarray is imported where it is used: workers need the schema alone, and start faster without it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_sim.common.errors import StvsError
from stvs_sim.signals import SIGNALS

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
VOLTAGE_RESOLUTION = 1e-4  # pu
MISSING_VOLTAGE = np.iinfo(np.int16).min
THERMAL_DURATION = 30.0  # s that it takes to tell a delayed recovery from a collapse, where heat trips loads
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


def _of_scenario(dtype: type, long_name: str, units: str | None = None, *dims: str) -> Field:
    return Field(("scenario", *dims), dtype, long_name, units)


def _of_branch(dtype: type, long_name: str, units: str | None = None) -> Field:
    return Field(("branch",), dtype, long_name, units)


COORDINATES = {
    "scenario": Field(("scenario",), np.int64, "scenario id"),
    "time": Field(("time",), np.float64, "time from the clearing of the first fault", "s"),
    "bus": Field(("bus",), np.int64, "bus number"),
    "load": Field(("load",), str, "load, named by its bus"),
    "plant": Field(("plant",), str, "renewable plant, named by its kind and bus"),
    "generator": Field(("generator",), str, "generator or plant"),
    "machine": Field(("machine",), str, "synchronous machine, named by its bus"),
    "motor": Field(("motor",), str, "induction motor, named by its kind and load"),
    "feeder": Field(("feeder",), str, "composite load or air conditioner, named by its load"),
    "converter": Field(("converter",), str, "converter, named by its bus"),
    "parameter": Field(("parameter",), str, "key of the case that gives a device value as a range"),
    "branch": _of_branch(str, "line or transformer, named by its buses"),
    "branch_from": _of_branch(np.int64, "its first bus"),
    "branch_to": _of_branch(np.int64, "its second bus"),
    "branch_resistance": _of_branch(np.float64, "series resistance, on 100 MVA", "pu"),
    "branch_reactance": _of_branch(np.float64, "series reactance, on 100 MVA", "pu"),
    "branch_charging": _of_branch(np.float64, "total shunt susceptance, on 100 MVA", "pu"),
    "branch_ratio": _of_branch(np.float64, "off-nominal ratio, at the first bus", "1"),
    "branch_shift": _of_branch(np.float64, "phase shift, at the first bus", "degree"),
}

VARIABLES = {
    "voltage": _of_scenario(np.int16, "voltage magnitude", "pu", "time", "bus"),
    "prefault_voltage": _of_scenario(np.float32, "voltage magnitude before the fault", "pu", "bus"),
    "prefault_angle": _of_scenario(np.float32, "voltage angle before the fault", "degree", "bus"),
    "prefault_p": _of_scenario(np.float32, "generation less load before the fault", "MW", "bus"),
    "prefault_q": _of_scenario(np.float32, "reactive generation less load before the fault", "Mvar", "bus"),
    "status": _of_scenario(np.int8, "outcome of the simulation"),
    "lost_synchronism": _of_scenario(np.bool_, "whether a machine slipped a pole"),
    "load_lost": _of_scenario(np.float64, "pre-fault load that is tripped or shed at the end", "MW"),
    "deenergised": _of_scenario(np.bool_, "whether an event cut the bus off", None, "bus"),
    "contingency": _of_scenario(str, "its name; empty for a drawn fault"),
    "motor_share": _of_scenario(np.float64, "share of the load that is motors", "1"),
    "fault_line": _of_scenario(str, "line of the first fault; empty for a bus fault"),
    "fault_bus": _of_scenario(
        np.int64, "faulted bus, or the bus that fault_location counts from; -1 for none"
    ),
    "fault_location": _of_scenario(np.float64, "place of the fault along the line", "1"),
    "fault_duration": _of_scenario(np.float64, "time from fault to clearing", "s"),
    "fault_resistance": _of_scenario(np.float64, "fault resistance, on 100 MVA", "pu"),
    "fault_reactance": _of_scenario(np.float64, "fault reactance, on 100 MVA", "pu"),
    "fault_phases": _of_scenario(np.int8, "faulted phases: 3 or 1; 0 for no fault"),
    "fault_zero_sequence_ratio": _of_scenario(np.float64, "Z0 over Z2 at a single-phase fault", "1"),
    "fault_opens_line": _of_scenario(np.bool_, "whether the fault was cleared by opening its line"),
    "outages": _of_scenario(str, "equipment out of service before the fault, joined by '; '"),
    "in_service": _of_scenario(np.bool_, "whether the branch is closed before the fault", None, "branch"),
    "load_level": _of_scenario(np.float32, "demand over its value in the grid's data", "1", "load"),
    "renewable_output": _of_scenario(np.float32, "output over the plant's rating", "1", "plant"),
    "device_value": _of_scenario(np.float64, "value drawn from its range", None, "parameter"),
    **{
        name: _of_scenario(np.float32, signal.long_name, signal.units, "time", signal.over)
        for name, signal in SIGNALS.items()
    },
}

# netCDF4 reports an unreadable attribute as an AttributeError, and xarray one of a wrong type as a TypeError.
_SIGNS_OF_DAMAGE = (OSError, RuntimeError, ValueError, AttributeError, TypeError, KeyError)
_REQUIRED = ("voltage", "prefault_voltage", "status", "lost_synchronism")
_PACKING_ATTRS: dict[str, dict[str, Any]] = {
    "voltage": {"scale_factor": np.float32(VOLTAGE_RESOLUTION), "_FillValue": np.int16(MISSING_VOLTAGE)},
    "in_service": {"coordinates": " ".join(name for name in COORDINATES if name.startswith("branch_"))},
    "status": {
        "flag_values": np.array(list(Status), dtype=np.int8),
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    },
}


def stored_attrs(name: str) -> dict[str, Any]:
    """A variable's attributes as the file holds them."""
    return VARIABLES[name].attrs | _PACKING_ATTRS.get(name, {})


def in_per_unit(steps: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Stored voltages as float32, with NaN for those that are missing."""
    voltage = np.multiply(steps, np.float32(VOLTAGE_RESOLUTION), out=out)
    np.copyto(voltage, np.nan, where=steps == MISSING_VOLTAGE)
    return voltage


def assemble(arrays: Mapping[str, Any], coords: Mapping[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    """The dataset that `arrays` make, given in their stored types. `voltage` may also be float32, in pu."""
    import xarray as xr

    variables: dict[str, Any] = {
        name: (VARIABLES[name].dims, np.asarray(values, VARIABLES[name].dtype), stored_attrs(name))
        for name, values in arrays.items()
        if name != "voltage"
    }
    labels: dict[str, Any] = {
        name: (COORDINATES[name].dims, np.asarray(values, COORDINATES[name].dtype), COORDINATES[name].attrs)
        for name, values in coords.items()
    }
    stored = xr.Dataset(variables, labels, {"format_version": FORMAT_VERSION, **attrs})
    field, voltage = VARIABLES["voltage"], np.asarray(arrays["voltage"])
    packing = _PACKING_ATTRS["voltage"] | {"dtype": np.dtype(field.dtype)}
    voltage = voltage if voltage.dtype == np.float32 else in_per_unit(voltage.astype(field.dtype, copy=False))
    others = xr.decode_cf(stored, decode_timedelta=False).load()
    return others.assign(voltage=xr.Variable(field.dims, voltage, field.attrs, packing))


def open_dataset(path: str | PathLike[str]) -> xr.Dataset:
    """Open a sweep's file lazily, refusing one that is damaged, foreign or from a newer release."""
    import xarray as xr

    from stvs_sim.voltage_reader import with_fast_voltages

    path = Path(path)
    if not path.is_file():
        raise StvsError(f"{path}: no such dataset. Make one with `python -m stvs_sim.sweep CASE`.")
    try:
        runs = xr.open_dataset(path, engine="netcdf4", decode_timedelta=False, cache=False)
    except _SIGNS_OF_DAMAGE as error:
        raise _damaged(path, error) from error
    try:
        check_schema(runs, str(path))
    except StvsError:
        runs.close()
        raise
    try:
        return with_fast_voltages(runs, path)
    except _SIGNS_OF_DAMAGE as error:
        runs.close()
        raise _damaged(path, error) from error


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
        except _SIGNS_OF_DAMAGE as error:
            raise _damaged(runs.encoding.get("source", "the dataset"), error) from error
        yield block.transpose("scenario", "time", "bus", ..., missing_dims="ignore")


def _damaged(source: object, error: Exception) -> StvsError:
    return StvsError(
        f"{source} is damaged or is not a netCDF dataset ({error}). Copy it again, or repeat the sweep."
    )
