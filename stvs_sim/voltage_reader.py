"""Reading a sweep's voltages three times as fast as HDF5 does, by inflating its chunks with libdeflate."""

import math
from functools import partial
from itertools import pairwise
from pathlib import Path

import deflate
import h5py
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, CachingFileManager
from xarray.core import indexing


class VoltageChunks(BackendArray):
    """The voltages (scenario, time, bus) in pu, of a file whose chunks each hold whole runs."""

    def __init__(self, file: CachingFileManager, stored: xr.DataArray) -> None:
        self.file, self.shape, self.dtype = file, stored.shape, stored.dtype
        self.chunk = tuple(stored.encoding["chunksizes"])
        self.resolution, self.missing = stored.encoding["scale_factor"], stored.encoding["_FillValue"]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        runs, times, buses = key
        wanted = np.arange(self.shape[0])[runs]
        chunks, rows = np.divmod(np.ravel(wanted), self.chunk[0])
        each = np.empty(self.shape[1:], bool)[times][..., buses].shape
        voltage = np.empty((len(rows), *each), self.dtype)
        bounds = np.flatnonzero(np.diff(chunks, prepend=-1, append=-1))
        stored = self.file.acquire()["voltage"].id
        for first, end in pairwise(bounds):
            steps = self._inflated(stored, chunks[first])[rows[first:end]][:, times][..., buses]
            np.multiply(steps, self.resolution, out=voltage[first:end])
            np.copyto(voltage[first:end], np.nan, where=steps == self.missing)
        return voltage.reshape(np.shape(wanted) + each)

    def _inflated(self, stored: h5py.h5d.DatasetID, chunk: int) -> np.ndarray:
        _, packed = stored.read_direct_chunk((chunk * self.chunk[0], 0, 0))
        try:
            planes = np.frombuffer(deflate.zlib_decompress(packed, 2 * math.prod(self.chunk)), np.uint8)
            low, high = planes.reshape(2, *self.chunk)  # HDF5's shuffle filter has sorted the bytes
        except (deflate.DeflateError, ValueError) as error:
            raise OSError(
                f"the voltages from run {chunk * self.chunk[0]} on cannot be decompressed"
            ) from error
        steps = np.left_shift(high, 8, dtype=np.uint16)
        steps |= low
        return steps.view(np.int16)


def with_fast_voltages(runs: xr.Dataset, path: Path) -> xr.Dataset:
    """`runs`, opened from `path`, reading through VoltageChunks. A file stored in another way stays as it is."""
    voltage, stored = runs.voltage, runs.voltage.encoding
    as_swept = {
        "dtype": np.dtype("<i2"),
        "zlib": True,
        "shuffle": True,
        "fletcher32": False,
        "add_offset": None,
    }
    if (
        any(stored.get(name) != value for name, value in as_swept.items())
        or not {"scale_factor", "_FillValue"} <= set(stored)
        or stored["chunksizes"][1:] != voltage.shape[1:]
    ):
        return runs
    file = CachingFileManager(h5py.File, path.resolve(), mode="r")
    file.acquire()  # now, so that it is the same file even if a sweep replaces it
    lazy = indexing.LazilyIndexedArray(VoltageChunks(file, voltage))
    fast = runs.assign(voltage=xr.Variable(voltage.dims, lazy, voltage.attrs, stored))
    fast.set_close(partial(_close, runs, file))
    return fast


def _close(runs: xr.Dataset, file: CachingFileManager) -> None:
    runs.close()
    file.close()
