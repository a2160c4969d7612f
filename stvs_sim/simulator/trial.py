"""Tries a case's operating points, and refuses a case whose scenarios cannot start."""

import logging

import numpy as np
from numpy.typing import NDArray

from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import Status
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.dispatch import Dispatcher
from stvs_sim.scenarios.sampling import Sampler

logger = logging.getLogger(__name__)

TRIAL_SCENARIOS = 128
MAX_UNSTARTED_SHARE = 0.2


def starting_status(model: GridModel, points: OperatingPoints) -> NDArray[np.int8]:
    status = np.where(points.solved, Status.VALID, Status.NO_POWER_FLOW).astype(np.int8)
    for family in model.families:
        if family.steady:
            status[points.solved & ~family.steady.passes(family.inputs(points)).all(axis=0)] = (
                Status.NOT_STEADY
            )
    return status


def try_operating_range(sampler: Sampler, dispatcher: Dispatcher) -> None:
    """Name what keeps scenarios from starting, and refuse the case if that is common."""
    scenarios = sampler.draw(0, TRIAL_SCENARIOS)
    points = dispatcher.solve(scenarios)
    status = starting_status(sampler.model, points)
    problems = []
    if (unsolved := status == Status.NO_POWER_FLOW).any():
        problems.append(f"{unsolved.mean():.0%} of {_unsolved(sampler, scenarios.load_level[unsolved])}")
    if (unsteady := status == Status.NOT_STEADY).any():
        problems.append(f"{unsteady.mean():.0%} of {_unsteady(sampler.model, points.take(unsteady))}")
    if np.mean(status != Status.VALID) > MAX_UNSTARTED_SHARE:
        raise StvsError("\n".join(problems))
    if problems:
        logger.warning("warning: %s\nSuch scenarios get a status and no trajectory.", "\n".join(problems))


def _unsolved(sampler: Sampler, load_levels: NDArray) -> str:
    text = "scenarios have no power flow within the generators' limits"
    if sampler.outages:
        text += f" with {sampler.topology.describe(sampler.outages)} out"
    if load_levels.size:
        levels = load_levels.mean(axis=1)
        text += f", at load levels from {levels.min():.2f} to {levels.max():.2f}"
    return f"{text}. Narrow load.level, or change the renewables or the outages."


def _unsteady(model: GridModel, points: OperatingPoints) -> str:
    complaints = [
        complaint
        for family in model.families
        if family.steady
        for complaint in family.steady.complaints(family.inputs(points))
    ]
    lines = ["scenarios do not start in steady state:", *(f"  {text}" for text, _ in complaints)]
    lines.append("Correct the data, or narrow load.level.")
    if limited := {name for _, names in complaints for name in names}:
        consent = ", ".join(f'"{name}"' for name in sorted({*limited, *model.case.grid.relax_limits}))
        lines.append(f"To let those limits move out instead, add under [grid]:\n  relax_limits = [{consent}]")
    return "\n".join(lines)
