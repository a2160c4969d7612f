"""The slow part of making a simulator, which no scenario changes: reading a grid and compiling its plants."""

import logging
import sys
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stvs_sim.case import Case
from stvs_sim.codegen.program import Program
from stvs_sim.common import cache
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.grid.compose import StudyGrid, compose
from stvs_sim.grid.families import PlantFamily
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.network import Network
from stvs_sim.grid.records import Grid
from stvs_sim.scenarios.dispatch import Dispatcher

logger = logging.getLogger(__name__)

LARGE_GRID = 1000  # buses, from which the stages take long enough to be announced
OUTPUTS_TRIED = 33  # between each generator's least and greatest output

# The keys of the grids whose readers this process has heard. One command may prepare a grid many times.
_heard: set[str] = set()


class PreparedGrid(NamedTuple):
    study: StudyGrid
    network: Network
    dispatcher: Dispatcher
    families: list[PlantFamily]
    programs: list[Program]  # one for each family, or none
    network_condition: float

    def model_of(self, case: Case) -> GridModel:
        return GridModel(case, self.study, self.network, self.families, self.network_condition)


def report(grid: Grid, stage: str) -> None:
    logger.log(logging.INFO if len(grid["Bus"]) >= LARGE_GRID else logging.DEBUG, stage)


def prepare_cached(case: Case, compiled: bool) -> PreparedGrid:
    """From the cache where possible, which spares reading the files and loading ANDES."""
    unused = {
        "name": True,
        "fault": True,
        "contingency": True,
        "grid": {"outages", "random_outages"},
        "load": {"level", "motor_share"},
        "sweep": {"scenarios", "seed", "duration", "sample_rate", "step", "buses"},
    }
    key = cache.digest(
        case.model_dump_json(exclude=unused),  # type: ignore[arg-type]
        str((case.load.has_motors, compiled)),
        *case.input_hashes().values(),
        *map(version, ("andes", "numpy", "pandapower")),
        *(file.read_text(encoding="utf-8") for file in sorted(Path(__file__).parents[1].rglob("*.py"))),
    )

    def read_and_prepare() -> tuple[PreparedGrid, list[tuple[int, str]]]:
        from stvs_sim.readers import read_grid

        _heard.add(key)
        readers = logging.getLogger("stvs_sim.readers")
        readers.addHandler(log := BufferingHandler(sys.maxsize))
        try:
            grid = read_grid(case.grid)
        finally:
            readers.removeHandler(log)
        return prepare(case, grid, compiled), [(each.levelno, each.getMessage()) for each in log.buffer]

    prepared, messages = cache.remembered(key, read_and_prepare)
    for level, message in () if key in _heard else messages:
        logger.log(level, message)
    _heard.add(key)
    return prepared


def prepare(case: Case, grid: Grid, compiled: bool) -> PreparedGrid:
    from stvs_sim.andes_adapter.tracing import trace_families

    compiler = None
    if compiled:  # the reference engine must work without it
        from stvs_sim.codegen.compiler import compile_plant

        compiler = compile_plant
    report(
        grid,
        f"Read {len(grid['Bus']):,} buses and {len(grid.generators):,} generators. Solving the power flow.",
    )
    case, ranges = case.with_named_ranges()
    study = compose(grid, case)
    for name in case.grid.relax_limits:
        if not study.grid[name]:
            raise StvsError(
                f"grid.relax_limits: the grid has no {name!r}. {suggest(name, study.grid.devices)}"
            )
        study.grid.consents.append(f"Limits of {name} that a starting point breaks are moved out to it.")
    network = Network(study.grid)
    dispatcher = Dispatcher(study, network)
    dispatcher.base.values = {key: np.array([each.middle]) for key, each in ranges.items()}
    typical = dispatcher.base.take(np.zeros(2, dtype=int))
    typical.values = {key: np.array([each.low, each.high]) for key, each in ranges.items()}
    report(grid, "Working out the equations of the plants.")
    families, programs = trace_families(study, typical, case.grid.relax_limits, case.sweep.record, compiler)
    _keep_dispatch_within_limits(dispatcher, families)
    condition = GridModel(case, study, network, families).condition_at(dispatcher.base)
    return PreparedGrid(study, network, dispatcher, families, programs, condition)


def _keep_dispatch_within_limits(dispatcher: Dispatcher, families: list[PlantFamily]) -> None:
    """Narrow each generator's range to the outputs that its controllers can hold."""
    count = len(dispatcher.generation)
    outputs = np.linspace(dispatcher.lowest, dispatcher.highest, OUTPUTS_TRIED)
    points = dispatcher.base.take(np.zeros(OUTPUTS_TRIED, dtype=int))
    points.power.real[:, :count] = outputs
    held = np.ones(points.power.shape, dtype=bool)
    for family in families:
        if family.steady and any((units < count).any() for units in family.units.values()):
            steady = family.steady.passes(family.inputs(points)).T
            for units in family.units.values():
                held[:, units] = steady
    failing, now = np.where(held[:, :count], np.nan, outputs), dispatcher.generation.real
    margin = 2 * (outputs[1] - outputs[0])  # voltages and reactive power differ between scenarios
    above = np.where(failing > now, failing - margin, dispatcher.highest).min(axis=0)
    below = np.where(failing < now, failing + margin, dispatcher.lowest).max(axis=0)
    dispatcher.lowest, dispatcher.highest = np.minimum(below, now), np.maximum(above, now)
