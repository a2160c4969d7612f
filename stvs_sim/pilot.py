"""Finds the time step: halves it until that no longer changes the result of a few scenarios."""

import logging
from dataclasses import replace

import numpy as np

from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.contract import EARLY_TIME
from stvs_sim.plan import Plan

logger = logging.getLogger(__name__)

PILOT_SCENARIOS = 32
LONGEST_STEP, MAX_HALVINGS = 0.01, 6  # s
# The result has settled when halving the step moves the voltages of SETTLED_SHARE of the pilot's runs by less
# than EARLY_CHANGE at any bus up to EARLY_TIME, and by less than MEAN_CHANGE on average over the whole run.
SETTLED_SHARE, EARLY_CHANGE, MEAN_CHANGE = 0.9, 0.003, 0.002  # -, pu, pu


def settle_step(plan: Plan) -> Plan:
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
        f"The simulation does not settle even at a step of {plan.step * 2e3:.3g} ms, where "
        f"{failures:.0%} of runs fail. Look for time constants far below 1 ms, controls that are unstable, "
        "or converters on a very weak bus. To run regardless, set sweep.step."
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
