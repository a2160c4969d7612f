"""Makes the netCDF file from finished batches, whose compressed chunks it only has to copy."""

import errno
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
from numpy.typing import NDArray

from stvs_sim.common.files import replacing
from stvs_sim.dataset import CHUNK_SCENARIOS, COORDINATES, FORMAT_VERSION, VARIABLES, stored_attrs
from stvs_sim.sweeps.batch_file import unpack

_TABLE_CHUNK = 1024  # scenarios
_MARGIN, _BYTES_BESIDE_A_RUN = 8_000_000, 100  # bytes: what HDF5 has yet to write, and its own records


def write_dataset(
    path: Path,
    folder: Path,
    batches: Iterator[tuple[int, bytes]],
    coords: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> None:
    """Build the dataset in `folder` as the batches come, and put it in place in one step.

    `batches` gives the first scenario and the bytes of each.
    """
    for stale in folder.glob("*.tmp"):
        stale.unlink()
    earliest = next(batches)
    names = dict.fromkeys(member.partition("/")[0] for member, _ in unpack(earliest[1]))
    with replacing(path, folder) as scratch:
        size = _MARGIN + _BYTES_BESIDE_A_RUN * len(coords["scenario"])
        _check_room(folder, size, size)
        _create(scratch, names, coords, attrs)
        with h5py.File(scratch, "r+") as file:
            variables = {name: file[name] for name in names}
            for first, batch in chain([earliest], batches):
                size += len(batch)
                _check_room(folder, size, _MARGIN + len(batch))
                _copy(batch, first, variables)


def read_statuses(path: Path) -> NDArray[np.int8]:
    with h5py.File(path) as file:
        return file["status"][:]


def _check_room(folder: Path, file_size: int, growth: int) -> None:
    """HDF5 can crash after a write that fails, so find out first."""
    if growth > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, "The disk is full", str(folder))
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.truncate(file_size)  # fails where a file may not be that large


def _create(path: Path, names: Iterable[str], coords: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"format_version": FORMAT_VERSION, **attrs})
        for name, values in coords.items():
            field = COORDINATES[name]
            if field.dims == (name,):
                file.createDimension(name, len(values))
            variable: Any = file.createVariable(name, field.dtype, field.dims)
            variable.setncatts(field.attrs)
            variable[:] = np.asarray(values, dtype=object if field.dtype is str else field.dtype)
        for name in names:
            field, attributes = VARIABLES[name], stored_attrs(name)
            rows = CHUNK_SCENARIOS if "time" in field.dims else _TABLE_CHUNK
            chunk = [
                min(rows, len(coords["scenario"])),
                *(max(len(coords[dim]), 1) for dim in field.dims[1:]),
            ]
            file.createVariable(
                name,
                np.int8 if field.dtype is np.bool_ else field.dtype,
                field.dims,
                fill_value=attributes.pop("_FillValue", None),
                chunksizes=chunk,
                # Text cannot be compressed, and drawn numbers gain nothing by it.
                compression="zlib" if "time" in field.dims or np.dtype(field.dtype).kind in "bi" else None,
                complevel=1,
            ).setncatts(attributes | ({"dtype": "bool"} if field.dtype is np.bool_ else {}))


def _copy(batch: bytes, first: int, variables: Mapping[str, h5py.Dataset]) -> None:
    for member, values in unpack(batch):
        name, _, chunk = member.partition("/")
        if chunk:
            variables[name].id.write_direct_chunk((first + int(chunk) * CHUNK_SCENARIOS, 0, 0), values)
        elif values.size:
            variables[name][first : first + len(values)] = values.astype(variables[name].dtype)
