"""Finds the longest time step: halves every step until that no longer changes a few pilot scenarios."""

import logging
from collections.abc import Callable

import numpy as np

from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.contract import EARLY_TIME, LONGEST_STEP
from stvs_sim.simulator.batch import Batch

logger = logging.getLogger(__name__)

PILOT_SCENARIOS = 32
FEWER_PILOTS_FROM = 4000  # buses
MAX_HALVINGS = 7
# The result has settled when halving the step moves the voltages of SETTLED_SHARE of the pilot's runs by less
# than EARLY_CHANGE at any bus up to EARLY_TIME, and by less than MEAN_CHANGE on average over the whole run.
# A large grid's average hides a local swing, so no one bus's average may move by BUS_CHANGE either.
SETTLED_SHARE, EARLY_CHANGE, MEAN_CHANGE, BUS_CHANGE = 0.9, 0.003, 0.002, 0.004  # -, pu, pu, pu


def pilot_count(buses: int) -> int:
    return PILOT_SCENARIOS if buses < FEWER_PILOTS_FROM else PILOT_SCENARIOS // 2


def settled_step(start_pilots: Callable[[float], Batch]) -> float:
    step, coarse = LONGEST_STEP, start_pilots(LONGEST_STEP).advance().arrays()
    for _ in range(MAX_HALVINGS + 1):
        pilots = start_pilots(step / 2).advance()
        if _settled_share(coarse, fine := pilots.arrays(), pilots.samples) >= SETTLED_SHARE:
            return step
        logger.info("The result has not settled at steps of up to %.3g ms: halving them.", step * 1e3)
        step, coarse = step / 2, fine
    failures = np.mean(fine["status"] == Status.SOLVER_FAILURE)
    raise StvsError(
        f"The simulation does not settle even at a step of {step * 2e3:.3g} ms, where "
        f"{failures:.0%} of runs fail. Look for time constants far below 1 ms, controls that are unstable, "
        "or converters on a very weak bus. To run regardless, set sweep.step."
    )


def _settled_share(coarse: dict, fine: dict, samples: np.ndarray) -> float:
    started = np.isin(fine["status"], (Status.VALID, Status.SOLVER_FAILURE))
    # A run that fails at both steps says nothing about the step, unless most do.
    judged = started & ((coarse["status"] == Status.VALID) | (fine["status"] == Status.VALID))
    settled = (coarse["status"] == fine["status"]) & (coarse["lost_synchronism"] == fine["lost_synchronism"])
    early = (samples >= 0) & (samples <= EARLY_TIME)
    for run, (first, second) in enumerate(zip(coarse["voltage"], fine["voltage"], strict=True)):
        change = abs(first - second) * ((first >= 0) & (second >= 0))  # in counts, to spare memory
        settled[run] &= change[early].max() * VOLTAGE_RESOLUTION < EARLY_CHANGE
        by_bus = change.mean(axis=0) * VOLTAGE_RESOLUTION
        settled[run] &= fine["lost_synchronism"][run] or (
            by_bus.mean() < MEAN_CHANGE and by_bus.max() < BUS_CHANGE
        )
    return (settled & judged).sum() / max(judged.sum(), started.sum() / 2, 1)
