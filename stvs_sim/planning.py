"""Makes a plan from a case: reads the grid, compiles its plants, and tries a few scenarios first."""

import logging
from dataclasses import replace

import numpy as np

from stvs_sim.case import Case
from stvs_sim.codegen.program import compile_programs
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines import load_engine
from stvs_sim.engines.contract import GridModel
from stvs_sim.errors import StvsError, suggest
from stvs_sim.grid.compose import compose
from stvs_sim.grid.network import Network
from stvs_sim.grid.operating_point import Dispatcher
from stvs_sim.grid.readers import read_grid
from stvs_sim.grid.records import Grid
from stvs_sim.grid.topology import Topology
from stvs_sim.plan import Plan
from stvs_sim.scenarios import Sampler

logger = logging.getLogger(__name__)

MAX_RUN_VALUES = 10_000_000  # samples times recorded signals, in one run
TRIAL_SCENARIOS = 128
MAX_UNSTARTED_SHARE = 0.2
OUTPUTS_TRIED = 33  # between each generator's least and greatest output

PILOT_SCENARIOS = 32
LONGEST_STEP, MAX_HALVINGS = 0.01, 6  # s
# The result has settled when halving the step moves the voltages of SETTLED_SHARE of the pilot's runs by less
# than EARLY_CHANGE at any bus up to EARLY_TIME, and by less than MEAN_CHANGE on average over the whole run.
SETTLED_SHARE, EARLY_TIME, EARLY_CHANGE, MEAN_CHANGE = 0.9, 0.35, 0.003, 0.002  # -, s, pu, pu


def make_plan(case: Case, engine: str = "compiled", grid: Grid | None = None) -> Plan:
    """`grid` stands in for the one that the case names."""
    load_engine(engine)
    study = compose(grid or read_grid(case.grid), case)
    for name in case.grid.relax_limits:
        if not study.grid[name]:
            raise StvsError(
                f"grid.relax_limits: the grid has no {name!r}. {suggest(name, study.grid.devices)}"
            )
        study.grid.consents.append(f"Limits of {name} that a starting point breaks are moved out to it.")
    network = Network(study.grid)
    sampler = Sampler(case, study, Topology(study, network))
    dispatcher = Dispatcher(study, network)
    programs = compile_programs(study, dispatcher.base, case.grid.relax_limits, case.sweep.record)
    model = GridModel(case, study, network, programs)
    plan = Plan(model, sampler, dispatcher, "compiled", case.sweep.step or LONGEST_STEP)
    if (values := plan.values_per_run) > MAX_RUN_VALUES:
        raise StvsError(
            f"One run would hold {values:,} values, and the limit is {MAX_RUN_VALUES:,}. "
            "Lower sweep.duration or sweep.sample_rate, or record fewer signals."
        )
    _keep_dispatch_within_limits(plan)
    _try_operating_range(plan)
    if case.sweep.step is None:
        plan = _settle_step(plan.with_engine("compiled"))
    return plan.with_engine(engine)


def _keep_dispatch_within_limits(plan: Plan) -> None:
    """Narrow each generator's range to the outputs that its controllers can hold."""
    dispatcher, count = plan.dispatcher, len(plan.model.study.own_generators)
    outputs = np.linspace(dispatcher.lowest, dispatcher.highest, OUTPUTS_TRIED)
    points = dispatcher.base.take(np.zeros(OUTPUTS_TRIED, dtype=int))
    points.power.real[:, :count] = outputs
    held = np.ones(points.power.shape, dtype=bool)
    for program in plan.model.programs:
        steady = program.steady.passes(program.wiring.inputs(points)).T
        for units in program.wiring.units.values():
            held[:, units] = steady
    failing, now = np.where(held[:, :count], np.nan, outputs), dispatcher.generation.real
    margin = 2 * (outputs[1] - outputs[0])  # voltages and reactive power differ between scenarios
    above = np.where(failing > now, failing - margin, dispatcher.highest).min(axis=0)
    below = np.where(failing < now, failing + margin, dispatcher.lowest).max(axis=0)
    dispatcher.lowest, dispatcher.highest = np.minimum(below, now), np.maximum(above, now)


def _try_operating_range(plan: Plan) -> None:
    """Name what keeps scenarios from starting, and refuse the case if that is common."""
    scenarios = plan.sampler.draw(0, TRIAL_SCENARIOS)
    points = plan.dispatcher.solve(scenarios)
    status = plan.starting_status(points)
    problems = []
    if (unsolved := status == Status.NO_POWER_FLOW).any():
        case, levels = (
            plan.model.case,
            scenarios.load_level.mean(axis=1)[unsolved] if plan.sampler.load_count else [1],
        )
        outages = (
            f" with {plan.sampler.topology.describe(plan.sampler.outages)} out" if case.grid.outages else ""
        )
        problems.append(
            f"{unsolved.mean():.0%} of scenarios have no power flow within the generators' limits{outages}, at load "
            f"levels from {min(levels):.2f} to {max(levels):.2f}. Narrow load.level, or change the renewables or "
            "the outages."
        )
    if (unsteady := status == Status.NOT_STEADY).any():
        problems.append(f"{unsteady.mean():.0%} of scenarios do not start in steady state:")
        models: set[str] = set()
        for program in plan.model.programs:
            for text, limited in program.steady.complaints(program.wiring.inputs(points.take(unsteady))):
                problems.append(f"  {text}")
                models |= limited
        consent = ", ".join(f'"{name}"' for name in sorted({*models, *plan.model.case.grid.relax_limits}))
        problems.append(
            "Correct the data, or narrow load.level"
            + (
                f", or let those limits move out with this line under [grid]:\n  relax_limits = [{consent}]"
                if models
                else "."
            )
        )
    if np.mean(status != Status.VALID) > MAX_UNSTARTED_SHARE:
        raise StvsError("\n".join(problems))
    if problems:
        logger.warning("warning: %s\nSuch scenarios get a status and no trajectory.", "\n".join(problems))


def _settle_step(plan: Plan) -> Plan:
    """Halve the step until that no longer changes the pilot's result."""
    coarse = plan.run(0, PILOT_SCENARIOS)
    for _ in range(MAX_HALVINGS + 1):
        finer = replace(plan, step=plan.step / 2)
        fine = finer.run(0, PILOT_SCENARIOS)
        if _settled_share(coarse, fine, plan.timetable.samples) >= SETTLED_SHARE:
            return plan
        logger.info("The result has not settled at a step of %.3g ms: halving it.", plan.step * 1e3)
        plan, coarse = finer, fine
    failures = np.mean(fine["status"] == Status.SOLVER_FAILURE)
    raise StvsError(
        f"The simulation does not settle even at a step of {plan.step * 2e3:.3g} ms, where {failures:.0%} of runs "
        "fail. Look for time constants far below 1 ms, controls that are unstable, or converters on a very weak "
        "bus. To run regardless, set sweep.step."
    )


def _settled_share(coarse: dict, fine: dict, samples: np.ndarray) -> float:
    started = np.isin(fine["status"], (Status.VALID, Status.SOLVER_FAILURE))
    # A run that fails at both steps says nothing about the step, unless most do.
    judged = started & ((coarse["status"] == Status.VALID) | (fine["status"] == Status.VALID))
    both = (coarse["voltage"] >= 0) & (fine["voltage"] >= 0)
    change = (
        np.where(both, abs(coarse["voltage"] - fine["voltage"].astype(np.float32)), 0) * VOLTAGE_RESOLUTION
    )
    settled = (coarse["status"] == fine["status"]) & (coarse["lost_synchronism"] == fine["lost_synchronism"])
    settled &= change[:, (samples >= 0) & (samples <= EARLY_TIME)].max(axis=(1, 2)) < EARLY_CHANGE
    settled &= fine["lost_synchronism"] | (change.mean(axis=(1, 2)) < MEAN_CHANGE)
    return (settled & judged).sum() / max(judged.sum(), started.sum() / 2, 1)
