"""Makes a plan from a case, and refuses a case whose scenarios cannot start."""

import logging

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import Status
from stvs_sim.engines import load_engine
from stvs_sim.engines.contract import GridModel
from stvs_sim.grid.records import Grid
from stvs_sim.grid.topology import Topology
from stvs_sim.pilot import LONGEST_STEP, settle_step
from stvs_sim.plan import Plan
from stvs_sim.preparation import prepare, prepare_cached
from stvs_sim.scenarios.dispatch import OperatingPoints
from stvs_sim.scenarios.sampling import Sampler

logger = logging.getLogger(__name__)

MAX_RUN_VALUES = 10_000_000  # samples times recorded signals, in one run
TRIAL_SCENARIOS = 128
MAX_UNSTARTED_SHARE = 0.2


def make_plan(case: Case, engine: str = "compiled", grid: Grid | None = None) -> Plan:
    """`grid` stands in for the one that the case names."""
    load_engine(engine)
    study, network, dispatcher, programs = prepare(case, grid) if grid else prepare_cached(case)
    sampler = Sampler(case, study, Topology(study, network))
    model = GridModel(case, study, network, programs)
    plan = Plan(model, sampler, dispatcher, "compiled", case.sweep.step or LONGEST_STEP)
    if (values := plan.values_per_run) > MAX_RUN_VALUES:
        raise StvsError(
            f"One run would hold {values:,} values, and the limit is {MAX_RUN_VALUES:,}. "
            "Lower sweep.duration or sweep.sample_rate, or record fewer signals."
        )
    _try_operating_range(plan)
    if case.sweep.step is None:
        plan = settle_step(plan.with_engine("compiled"))
    return plan.with_engine(engine)


def _try_operating_range(plan: Plan) -> None:
    """Name what keeps scenarios from starting, and refuse the case if that is common."""
    scenarios = plan.sampler.draw(0, TRIAL_SCENARIOS)
    points = plan.dispatcher.solve(scenarios)
    status = plan.starting_status(points)
    problems = []
    if (unsolved := status == Status.NO_POWER_FLOW).any():
        problems.append(f"{unsolved.mean():.0%} of {_unsolved(plan, scenarios.load_level[unsolved])}")
    if (unsteady := status == Status.NOT_STEADY).any():
        problems.append(f"{unsteady.mean():.0%} of {_unsteady(plan, points.take(unsteady))}")
    if np.mean(status != Status.VALID) > MAX_UNSTARTED_SHARE:
        raise StvsError("\n".join(problems))
    if problems:
        logger.warning("warning: %s\nSuch scenarios get a status and no trajectory.", "\n".join(problems))


def _unsolved(plan: Plan, load_levels: NDArray) -> str:
    text = "scenarios have no power flow within the generators' limits"
    if plan.sampler.outages:
        text += f" with {plan.sampler.topology.describe(plan.sampler.outages)} out"
    if load_levels.size:
        levels = load_levels.mean(axis=1)
        text += f", at load levels from {levels.min():.2f} to {levels.max():.2f}"
    return f"{text}. Narrow load.level, or change the renewables or the outages."


def _unsteady(plan: Plan, points: OperatingPoints) -> str:
    complaints = [
        complaint
        for program in plan.model.programs
        for complaint in program.steady.complaints(program.wiring.inputs(points))
    ]
    lines = ["scenarios do not start in steady state:", *(f"  {text}" for text, _ in complaints)]
    lines.append("Correct the data, or narrow load.level.")
    if limited := {model for _, models in complaints for model in models}:
        consent = ", ".join(f'"{name}"' for name in sorted({*limited, *plan.model.case.grid.relax_limits}))
        lines.append(f"To let those limits move out instead, add under [grid]:\n  relax_limits = [{consent}]")
    return "\n".join(lines)
