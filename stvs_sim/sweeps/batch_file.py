"""A finished batch as bytes. Trajectories are compressed into the dataset's own chunks, by the worker."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from stvs_sim.dataset import CHUNK_SCENARIOS, VARIABLES


def pack(arrays: Mapping[str, NDArray], total: int) -> bytes:
    """A batch as an .npz archive, with each trajectory variable as chunks named `variable/index`.

    `total` is the number of scenarios in the dataset, which no chunk may exceed.
    """
    members, rows = {}, min(CHUNK_SCENARIOS, total)
    for name, values in arrays.items():
        values = np.asarray(values, VARIABLES[name].dtype)
        if "time" not in VARIABLES[name].dims or not values.size:
            members[name] = values
            continue
        for index, first in enumerate(range(0, len(values), CHUNK_SCENARIOS)):
            chunk = values[first : first + CHUNK_SCENARIOS]
            # HDF5's shuffle and deflate filters, which every netCDF reader has.
            planes = np.zeros((values.itemsize, rows * values[0].size), dtype=np.uint8)
            for byte, plane in enumerate(planes):
                plane[: chunk.size] = chunk.reshape(-1).view(np.uint8)[byte :: values.itemsize]
            members[f"{name}/{index}"] = np.frombuffer(isal_zlib.compress(planes, 1), dtype=np.uint8)
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **members)
    return archive.getvalue()


def is_whole(batch: Path) -> bool:
    try:
        with zipfile.ZipFile(batch) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError):
        return False
