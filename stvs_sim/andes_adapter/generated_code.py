"""The code that ANDES generates for its own solver, kept in our cache and not in the user's ~/.andes."""

import logging
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from andes.core import ConstService

from stvs_sim.andes_adapter.system import build_system, bus_terms, link
from stvs_sim.common import cache as code_cache
from stvs_sim.common.files import replacing
from stvs_sim.grid.records import Grid

logger = logging.getLogger(__name__)

_generated: dict[str, ModuleType] = {}


def generate_code(grid: Grid) -> None:
    """Have ANDES generate the code for `grid` now, so that workers find it in the cache."""
    system = build_system(grid)
    add_breakers(system)
    link(system)
    load_code(system)


def add_breakers(system: Any) -> None:
    """Scale what each unit draws by its `connected` share. Its other equations run on."""
    for model in system.models.values():
        if model.n and ("unit" in model.params or ("gen" in model.idx_params and model.gen.replaces)):
            model.connected = ConstService("1")
            for term in bus_terms(model):
                term.e_str = f"connected * ({term.e_str})"
            model.cache.refresh()


def load_code(system: Any) -> None:
    """Give the models in use their generated code."""
    modules = {}
    for name, model in system.models.items():
        if model.n or name in ("BusFreq", "Fault", "Shunt"):  # these may still be added
            # ANDES's checksum leaves out observables.
            key = code_cache.digest(
                model.get_md5(), *(str(each.e_str) for each in model.observables.values())
            )
            if key not in _generated:
                _generated[key] = code_cache.import_source(_generated_source(model, key))
                vars(_generated[key])["select"] = _select
            modules[name] = _generated[key]
    system.codegen._expand_pycode(SimpleNamespace(**modules))


def _select(conditions: list[Any], choices: list[Any], default: Any) -> Any:
    """`numpy.select`, whose checks would take most of the time of a model with many switches."""
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        default = np.where(condition, choice, default)
    return default


def _generated_source(model: Any, key: str) -> str:
    folder = code_cache.folder() / "andes"
    with code_cache.locked():
        for path in folder.glob(f"{key}_*.py"):
            source = path.read_text(encoding="latin-1")
            if path.stem.endswith(code_cache.digest(source)):
                return source
        logger.info("ANDES is generating its code for %s, once.", model.class_name)
        with tempfile.TemporaryDirectory() as scratch_folder:
            model.prepare(quick=True, pycode_path=scratch_folder)
            source = Path(scratch_folder, f"{model.class_name}.py").read_text(encoding="latin-1")
        with replacing(folder / f"{key}_{code_cache.digest(source)}.py") as scratch:
            scratch.write_text(source, encoding="latin-1")
    return source
