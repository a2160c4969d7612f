"""A finished batch as bytes. Trajectories are compressed into the dataset's own chunks, by the worker.

The bytes are a checksum, a line of JSON that lists the arrays, and their contents. An .npz archive would take a
sixth of a New England sweep's time.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from stvs_sim.dataset import CHUNK_SCENARIOS, VARIABLES

SUFFIX = ".batch"


def pack(arrays: Mapping[str, NDArray], total: int) -> bytes:
    """Each trajectory variable becomes chunks named `variable/index`.

    `total` is the number of scenarios in the dataset, which no chunk may exceed.
    """
    members, rows = {}, min(CHUNK_SCENARIOS, total)
    for name, values in arrays.items():
        values = np.ascontiguousarray(values, VARIABLES[name].dtype)
        if "time" not in VARIABLES[name].dims or not values.size:
            members[name] = values
            continue
        for index, first in enumerate(range(0, len(values), CHUNK_SCENARIOS)):
            words = values[first : first + CHUNK_SCENARIOS].reshape(-1).view(f"u{values.itemsize}")
            # HDF5's shuffle and deflate filters, which every netCDF reader has.
            planes = np.zeros((values.itemsize, rows * values[0].size), dtype=np.uint8)
            for byte, plane in enumerate(planes):
                np.right_shift(words, 8 * byte, out=plane[: words.size], casting="unsafe")
            members[f"{name}/{index}"] = np.frombuffer(isal_zlib.compress(planes, 1), dtype=np.uint8)
    listing = json.dumps([(name, values.dtype.str, values.shape) for name, values in members.items()])
    parts: list[bytes | memoryview] = [
        f"{listing}\n".encode(),
        *(values.reshape(-1).view(np.uint8).data for values in members.values()),
    ]
    checksum = 0
    for part in parts:
        checksum = isal_zlib.crc32(part, checksum)
    return b"".join([checksum.to_bytes(4), *parts])


def unpack(packed: bytes) -> Iterator[tuple[str, NDArray]]:
    position = packed.index(b"\n", 4) + 1
    for name, kind, shape in json.loads(packed[4:position]):
        values = np.ndarray(shape, kind, packed, position)
        position += values.nbytes
        yield name, values


def is_whole(batch: Path) -> bool:
    packed = memoryview(batch.read_bytes() if batch.is_file() else b"")
    return len(packed) > 4 and int.from_bytes(packed[:4]) == isal_zlib.crc32(packed[4:])
