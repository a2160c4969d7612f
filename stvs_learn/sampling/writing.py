"""Writing a dataset that comes a piece at a time."""

from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from stvs_sim.dataset import CHUNK_SCENARIOS


def write_pieces(pieces: Iterator[xr.Dataset], path: Path) -> None:
    """Join `pieces` along `scenario` in a new file, with the trajectories packed as a sweep packs them."""
    first = next(pieces)
    for array in first.data_vars.values():
        if "time" in array.dims:
            array.encoding |= {
                "zlib": True,
                "complevel": 1,
                "chunksizes": (CHUNK_SCENARIOS, *array.shape[1:]),
            }
        elif array.ndim > 1 and array.size:
            array.encoding |= {"zlib": True, "chunksizes": (1024, *array.shape[1:])}
    first.to_netcdf(path, engine="netcdf4", unlimited_dims=["scenario"])
    with netCDF4.Dataset(path, "a") as file:
        for runs in pieces:
            start = len(file.dimensions["scenario"])
            for name, variable in runs.variables.items():
                if "scenario" in variable.dims and variable.size:
                    file[str(name)][start : start + len(variable)] = _storable(variable.values)


def _storable(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.ma.array(np.nan_to_num(values), mask=np.isnan(values))
    return values.astype({"b": np.int8, "U": object}.get(values.dtype.kind, values.dtype))
