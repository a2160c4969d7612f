"""Tries a case's operating points, and refuses a case whose scenarios cannot start."""

import json
import logging
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import Status
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.grid.records import ConsentNeeded, Grid
from stvs_sim.scenarios.dispatch import Dispatcher
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.simulator.preparation import PreparedGrid, prepare, prepare_cached

logger = logging.getLogger(__name__)

TRIAL_SCENARIOS, FEWEST_SCENARIOS = 128, 32
TRIAL_BUSES = 500_000  # in all the scenarios together
PLANTS_NAMED = 10
MAX_UNSTARTED_SHARE = 0.2


def starting_status(model: GridModel, points: OperatingPoints) -> NDArray[np.int8]:
    status = np.where(points.solved, Status.VALID, Status.NO_POWER_FLOW).astype(np.int8)
    for family in model.families:
        if family.steady:
            status[points.solved & ~family.steady.passes(family.inputs(points)).all(axis=0)] = (
                Status.NOT_STEADY
            )
    return status


class Trial(NamedTuple):
    problems: list[str]
    relaxable: set[str]  # the models whose limits keep some scenarios from starting
    unstarted_share: float


def try_operating_range(sampler: Sampler, dispatcher: Dispatcher) -> None:
    """Name what keeps scenarios from starting, and refuse the case if that is common."""
    problems, relaxable, unstarted_share = _trial(sampler, dispatcher)
    if relaxable:
        line = _relaxing(sampler.model.case, relaxable)
        problems.append(f"To let those limits move out instead, add under [grid]:\n  {line}")
    if unstarted_share > MAX_UNSTARTED_SHARE:
        raise StvsError("\n".join(problems))
    if problems:
        logger.warning("warning: %s\nSuch scenarios get a status and no trajectory.", "\n".join(problems))


def prepare_with_consent(case: Case, compiled: bool, grid: Grid | None = None) -> PreparedGrid:
    """The case's grid, or `grid`, made ready. If that needs consent, one error asks for all of it."""
    try:
        return prepare(case, grid, compiled) if grid else prepare_cached(case, compiled)
    except ConsentNeeded as needed:
        raise _with_later_problems(needed, case) from None


def _with_later_problems(needed: ConsentNeeded, case: Case) -> ConsentNeeded:
    """Go on as if consent were given, so that one message also asks for relaxed limits and names what remains."""
    try:
        prepared = prepare(case, needed.grid, compiled=False)
        problems, relaxable, _ = _trial(Sampler(prepared.model_of(case)), prepared.dispatcher)
    except StvsError as error:
        problems, relaxable = [f"Apart from that: {error}"], set()
    lines = needed.lines + ([_relaxing(case, relaxable)] if relaxable else [])
    return ConsentNeeded("\n".join([needed.findings, *problems]), lines, needed.grid)


def _trial(sampler: Sampler, dispatcher: Dispatcher) -> Trial:
    # A large grid's operating points take much memory, so it tries fewer.
    count = int(np.clip(TRIAL_BUSES // sampler.model.network.size, FEWEST_SCENARIOS, TRIAL_SCENARIOS))
    scenarios = sampler.draw(0, count)
    points = dispatcher.solve(scenarios)
    status = starting_status(sampler.model, points)
    problems, relaxable = [], set[str]()
    if (unsolved := status == Status.NO_POWER_FLOW).any():
        problems.append(f"{unsolved.mean():.0%} of {_unsolved(sampler, scenarios.load_level[unsolved])}")
    if (unsteady := status == Status.NOT_STEADY).any():
        text, relaxable = _unsteady(sampler.model, points.take(unsteady))
        problems.append(f"{unsteady.mean():.0%} of {text}")
    return Trial(problems, relaxable, float(np.mean(status != Status.VALID)))


def _relaxing(case: Case, models: set[str]) -> str:
    return f"relax_limits = {json.dumps(sorted({*models, *case.grid.relax_limits}))}"


def _unsolved(sampler: Sampler, load_levels: NDArray) -> str:
    text = "scenarios have no power flow within the generators' limits"
    if sampler.outages:
        text += f" with {sampler.topology.describe(sampler.outages)} out"
    if load_levels.size:
        levels = load_levels.mean(axis=1)
        text += f", at load levels from {levels.min():.2f} to {levels.max():.2f}"
    return f"{text}. Narrow load.level, or change the renewables or the outages."


def _unsteady(model: GridModel, points: OperatingPoints) -> tuple[str, set[str]]:
    complaints = [
        complaint
        for family in model.families
        if family.steady
        for complaint in family.steady.complaints(family.inputs(points))
    ]
    # Of a large grid, the first few plants for each set of models.
    seen: Counter[frozenset[str]] = Counter()
    lines = ["scenarios do not start in steady state:"]
    for text, models in complaints:
        seen[kind := frozenset(models)] += 1
        lines += [f"  {text}"] * (seen[kind] <= PLANTS_NAMED)
    if unnamed := len(complaints) + 1 - len(lines):
        lines.append(f"  and {unnamed} more plants like these")
    return "\n".join([*lines, "Correct the data, or narrow load.level."]), set().union(*seen)
