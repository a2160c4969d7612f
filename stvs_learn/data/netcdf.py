"""Writing a netCDF file in one step, with the true cause of a failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stvs_sim.common.errors import StvsError
from stvs_sim.common.files import replacing


@contextmanager
def writing_netcdf(path: Path) -> Iterator[Path]:
    """Yield a scratch path for the netCDF library to write, which then becomes `path`."""
    with replacing(path) as scratch:
        try:
            yield scratch
        except (OSError, RuntimeError) as error:
            if "NetCDF" not in str(error) and scratch.name not in str(error):
                raise
            raise StvsError(f"{path} could not be written: {_why_unwritable(scratch, error)}.") from error


def _why_unwritable(file: Path, error: Exception) -> object:
    """netCDF calls a full disk "Permission denied" or "HDF error". A plain write gets the system's own word."""
    try:
        with file.open("ab") as stream:
            stream.write(bytes(2**20))
    except OSError as cause:
        return cause.strerror
    return error
