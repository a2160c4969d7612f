"""Takes the samples that fall within a step, from the parabola through the ends of the last two steps."""

import numpy as np

from stvs_sim.codegen.lanes import helper, load, pointer_to, store, where
from stvs_sim.codegen.layout import STEP
from stvs_sim.engines.compiled.state import PAST_RATIO, WAY, Batch, Lanes, System


@helper
def remember(system: System, work: Lanes) -> None:
    """Before a step: keep each recorded row as it is, and as it was a step earlier."""
    grid = pointer_to(work.table, 0)
    for index in range(len(system.recorded)):
        store(grid, system.past_row + 2 * index + 1, load(grid, system.past_row + 2 * index))
        store(grid, system.past_row + 2 * index, load(grid, system.recorded[index]))


@helper
def record(system: System, batch: Batch, work: Lanes, lanes: range, margin: float, resolution: float) -> None:
    """Store the samples of `lanes` that come before their clocks' times plus a `margin`."""
    fitted = False
    while True:
        due = 0  # a bit for each lane
        for lane in lanes:
            clock = work.clocks[lane]
            if work.lanes[lane].run >= 0 and clock.sample < len(batch.samples):
                ahead = batch.samples[clock.sample] - clock.time
                work.flags[WAY].lanes[lane] = 1 + ahead / clock.last_step if clock.last_step else 1.0
                due |= (ahead < margin) << lane
        if not due:
            return
        if not fitted:
            _fit_curves(system, work)
            fitted = True
        _evaluate_curves(system, work, batch.voltages.shape[2], resolution)
        for lane in lanes:
            if due >> lane & 1:
                _store_sample(batch, work, lane)


@helper
def _fit_curves(system: System, work: Lanes) -> None:
    grid, curves = pointer_to(work.table, 0), pointer_to(work.curves, 0)
    # Just after a switching there is only one step to go by, and at the switching there is none.
    step, ratio = load(grid, STEP), load(pointer_to(work.flags, 0), PAST_RATIO)
    weight = ratio / (1.0 + ratio)
    for index in range(len(system.recorded)):
        end = load(grid, system.recorded[index])
        start = where(step, load(grid, system.past_row + 2 * index), end)
        earlier = where(ratio, load(grid, system.past_row + 2 * index + 1), start)
        # A value that stands at a limit must not bulge past it.
        bend = where(end == start, 0.0, weight * (end - start - ratio * (start - earlier)))
        store(curves, 3 * index, start)
        store(curves, 3 * index + 1, end - start - bend)
        store(curves, 3 * index + 2, bend)


@helper
def _evaluate_curves(system: System, work: Lanes, buses: int, resolution: float) -> None:
    curves, samples = pointer_to(work.curves, 0), pointer_to(work.samples, 0)
    way = load(pointer_to(work.flags, 0), WAY)
    for index in range(len(system.recorded)):
        value = load(curves, 3 * index) + way * (
            load(curves, 3 * index + 1) + way * load(curves, 3 * index + 2)
        )
        if index < buses:
            steps = value * (1 / resolution) + 0.5
            value = where(steps < 32767.0, where(steps > 0.0, steps, 0.0), 32767.0)
        store(samples, index, value)


@helper
def _store_sample(batch: Batch, work: Lanes, lane: int) -> None:
    clock, run = work.clocks[lane], work.lanes[lane].run
    voltages, signals = batch.voltages[run, clock.sample], batch.signals[run, clock.sample]
    for index in range(len(voltages)):
        voltages[index] = np.int16(np.int32(work.samples[index].lanes[lane]))
    for index in range(len(signals)):
        signals[index] = work.samples[len(voltages) + index].lanes[lane]
    clock.sample += 1
