"""Fault sweeps for short-term voltage stability: case file -> scenarios -> trajectories -> netCDF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stvs_sim.case import load_case
    from stvs_sim.common.errors import StvsError
    from stvs_sim.dataset import open_dataset
    from stvs_sim.screening.run import screen_case
    from stvs_sim.simulator import Simulator, simulate

__all__ = ["Simulator", "StvsError", "load_case", "open_dataset", "screen_case", "simulate"]

# Imported on first use, so that `--help` and stvs_learn load neither ANDES nor Numba.
_MODULE_OF = {
    "Simulator": "simulator",
    "StvsError": "common.errors",
    "load_case": "case",
    "open_dataset": "dataset",
    "screen_case": "screening.run",
    "simulate": "simulator",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
