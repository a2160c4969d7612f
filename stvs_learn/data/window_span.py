"""The stretch of a dataset's runs that a model's window draws on."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from stvs_learn.data.measurement import margin
from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.datasets import source_of
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import check_schema


def sample_rate(runs: xr.Dataset) -> float:
    check_schema(runs, source_of(runs))
    if runs.sizes["time"] < 2:
        raise StvsError(f"{source_of(runs)} has fewer than two samples a run.")
    return round(1 / float(np.median(np.diff(runs.time.values))), 6)


def check_dataset(runs: xr.Dataset, spec: ModelSpec, spare: float = 0.0) -> None:
    """Raise unless `runs` is of the model's grid, and covers its window with `spare` seconds after it."""
    source = source_of(runs)
    check_schema(runs, source)
    present = runs.bus.values.tolist()
    if absent := sorted(set(spec.buses) - set(present)):
        raise StvsError(
            f"{source} has other buses than the model: it lacks {_some(absent)}, and has {_some(present)}. "
            "Use a sweep of the model's grid, or fit a model to these buses."
        )
    if spec.grid_buses and (foreign := sorted(set(present) - set(spec.grid_buses))):
        raise StvsError(
            f"{source} has other buses than the model's grid, which has no bus {_some(foreign)}. "
            "Use a sweep of the model's grid, or fit a model to this one."
        )
    last = (spec.frames - 1) / spec.rate + spare
    if runs.sizes["time"] < 2 or runs.time[0] > 1e-6 or runs.time[-1] < last - 1e-6:
        raise StvsError(
            f"{source} does not cover the times from 0 to {last:.3g} s that a window of {spec.window:g} s "
            "needs. Use a shorter --window, or longer runs."
        )


def samples_needed(times: np.ndarray, spec: ModelSpec) -> slice:
    first, last = np.searchsorted(times, [-margin(spec.rate), spec.window + margin(spec.rate)])
    return slice(max(first - 1, 0), last + 1)


def span_of(block: xr.Dataset, spec: ModelSpec) -> xr.Dataset:
    """The model's buses of a loaded block, around its window. A run that lost synchronism holds its end."""
    near = block.isel(time=samples_needed(block.time.values, spec)).sel(bus=list(spec.buses))
    voltage = near.voltage.values.copy()
    for run in np.flatnonzero(near.lost_synchronism.values & np.isnan(voltage[:, -1]).all(axis=1)):
        if (recorded := np.flatnonzero(~np.isnan(voltage[run]).all(axis=1))).size:
            voltage[run, recorded[-1] :] = voltage[run, recorded[-1]]
    return near.assign(voltage=near.voltage.copy(data=voltage))


def _some(buses: Sequence[int]) -> str:
    listed = ", ".join(map(str, buses[:10]))
    return listed if len(buses) <= 10 else f"{listed}, ... ({len(buses)} in all)"
