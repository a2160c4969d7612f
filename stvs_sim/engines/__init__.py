"""The two engines. Each module has `simulate(model, timetable, scenarios, points) -> Trajectories`."""

from importlib import import_module
from typing import Any

from stvs_sim.common.errors import StvsError, suggest

_MODULES = {"compiled": "compiled.engine", "andes": "reference.engine"}


def load_engine(name: str) -> Any:
    if name not in _MODULES:
        raise StvsError(f"There is no engine {name!r}. {suggest(name, _MODULES)}")
    return import_module(f"{__name__}.{_MODULES[name]}")
