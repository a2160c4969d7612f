"""Takes the samples that fall within a step, from the parabola through the ends of the last two steps."""

import numpy as np

from stvs_sim.codegen.lanes import helper, load, pointer_to, store
from stvs_sim.engines.compiled.state import Batch, Lanes, System


@helper
def remember(system: System, work: Lanes) -> None:
    """Before a step: keep each recorded row as it is, and as it was a step earlier."""
    grid = pointer_to(work.table, 0)
    for index in range(len(system.recorded)):
        store(grid, system.past_row + 2 * index + 1, load(grid, system.past_row + 2 * index))
        store(grid, system.past_row + 2 * index, load(grid, system.recorded[index]))


@helper
def record(system: System, batch: Batch, work: Lanes, lane: int, before: float, resolution: float) -> None:
    """Store a lane's samples that come `before` a time, which is in its last step or at the end of it."""
    clock, run, table, curve = work.clocks[lane], work.lanes[lane].run, work.table, work.curve
    if clock.sample == len(batch.samples) or batch.samples[clock.sample] >= before:
        return
    # Just after a switching there is only one step to go by, and at the switching there is none.
    ratio = clock.last_step / clock.step_before if clock.step_before else 0.0
    weight = ratio / (1 + ratio)
    for index in range(len(system.recorded)):
        past, end = np.uint64(system.past_row + 2 * index), table[np.uint64(system.recorded[index]), lane]
        start = table[past, lane] if clock.last_step else end
        earlier = table[past + np.uint64(1), lane] if ratio else start
        # A value that stands at a limit must not bulge past it.
        bend = weight * (end - start - ratio * (start - earlier)) if end != start else 0.0
        curve[0, index], curve[1, index], curve[2, index] = start, end - start - bend, bend
    buses, scale = batch.voltages.shape[2], 1 / resolution
    while clock.sample < len(batch.samples) and batch.samples[clock.sample] < before:
        way = 1 + (batch.samples[clock.sample] - clock.time) / clock.last_step if clock.last_step else 1.0
        voltages, signals = batch.voltages[run, clock.sample], batch.signals[run, clock.sample]
        for index in range(buses):
            steps = (curve[0, index] + way * (curve[1, index] + way * curve[2, index])) * scale + 0.5
            steps = steps if steps < 32767.0 else 32767.0
            voltages[index] = np.int16(np.int32(steps if steps > 0.0 else 0.0))
        for index in range(buses, len(system.recorded)):
            signals[index - buses] = curve[0, index] + way * (curve[1, index] + way * curve[2, index])
        clock.sample += 1
