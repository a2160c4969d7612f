"""The time loop. It steps several runs at once, each on its own clock, and refills a lane when its run is done."""

from typing import Any

from numba import types

from stvs_sim.codegen.denormals import FLUSHING, swap_float_mode
from stvs_sim.codegen.lanes import helper
from stvs_sim.engines.compiled.network import call_kernels, extrapolate, solve
from stvs_sim.engines.compiled.recording import record, remember
from stvs_sim.engines.compiled.state import (
    CORRECT,
    OBSERVE,
    PREDICT,
    Accuracy,
    Batch,
    Lanes,
    System,
    numba_type,
)
from stvs_sim.engines.compiled.step_control import (
    INSTANT,
    judge_step,
    measure,
    plan_step,
    remember_prediction,
    take_up,
)


def signature(row: Any) -> Any:
    return types.int64(*(numba_type(kind, row) for kind in (System, Accuracy, Batch, Lanes)))


def integrate(system: System, accuracy: Accuracy, batch: Batch, work: Lanes) -> int:
    """Take every run of `batch` to its `until`. Gives the number of steps that the lanes took together."""
    waiting, steps, callers_mode = 0, 0, swap_float_mode(FLUSHING)
    while True:
        switched, running = False, False
        for lane in range(len(work.lanes)):
            while work.lanes[lane].run >= 0 or waiting < len(batch.clocks):
                if work.lanes[lane].run >= 0:
                    switched |= plan_step(system, accuracy, batch, work, lane)
                    if work.lanes[lane].run >= 0:
                        running = True
                        break
                else:
                    if not batch.clocks[waiting].ended:
                        take_up(batch, work, lane, waiting)
                        switched = True
                    waiting += 1
        if not running:
            swap_float_mode(callers_mode)
            return steps
        _step(system, accuracy, work, switched)
        steps += 1
        for lane in range(len(work.lanes)):
            if work.lanes[lane].run >= 0:
                judge_step(system, accuracy, work, lane)
        record(system, batch, work, range(len(work.lanes)), -INSTANT, accuracy.resolution)


@helper
def _step(system: System, accuracy: Accuracy, work: Lanes, switched: bool) -> None:
    remember(system, work)
    for stage in range(2):
        call_kernels(CORRECT if stage else PREDICT, system, work.table)
        if stage == 0:
            extrapolate(system, work)
        else:
            remember_prediction(system, work)
        solve(system, work, accuracy.network_error, switched and stage == 0)
    call_kernels(OBSERVE, system, work.table)
    measure(system, work)
