"""Each lane's own clock: the length of its steps, its switchings, its pause, and the next run that takes it.

A step depends only on the run's own past and on its next switching. So no run depends on its neighbours.
"""

import math

import numpy as np

from stvs_sim.codegen.lanes import absolute, helper, load, pointer_to, store, where
from stvs_sim.codegen.layout import MAGNITUDE, STEP
from stvs_sim.engines.compiled.network import bus_row
from stvs_sim.engines.compiled.recording import record
from stvs_sim.engines.compiled.state import (
    NETWORK_ERROR,
    PAST_RATIO,
    PEAK_VOLTAGE,
    ROTOR_SPREAD,
    RUNNING,
    STEP_ERROR,
    STEP_RATIO,
    SWITCHED,
    Accuracy,
    Batch,
    Lanes,
    System,
)

INSTANT = 4e-10  # s; times that are nearer are one
MOST_GROWTH, MOST_SHRINKAGE = 1.5, 0.25  # of a step, over the last


@helper
def remember_prediction(system: System, work: Lanes) -> None:
    grid = pointer_to(work.table, 0)
    for bus in range(len(system.order)):
        store(grid, system.predicted_row + bus, load(grid, bus_row(bus) + MAGNITUDE))


@helper
def measure(system: System, work: Lanes) -> None:
    """Set the flags that `judge_step` reads."""
    grid, flags = pointer_to(work.table, 0), pointer_to(work.flags, 0)
    error, peak = 0.0, 0.0
    for bus in range(len(system.order)):
        voltage = load(grid, bus_row(bus) + MAGNITUDE)
        change = absolute(voltage - load(grid, system.predicted_row + bus))
        error, peak = where(change > error, change, error), where(voltage <= peak, peak, voltage)
    lowest, highest = np.inf, -np.inf
    for row in system.swings:  # NaN, for a machine that is off, is passed over
        swing = load(grid, row)
        lowest, highest = where(swing < lowest, swing, lowest), where(swing > highest, swing, highest)
    store(flags, STEP_ERROR, error)
    store(flags, PEAK_VOLTAGE, peak)
    store(flags, ROTOR_SPREAD, highest - lowest)


@helper
def judge_step(system: System, accuracy: Accuracy, work: Lanes, lane: int) -> None:
    """Choose the next step from the error of the last, which goes with its square. End a run that is lost."""
    clock, flags = work.clocks[lane], work.flags
    if clock.step > 0 and clock.last_step > 0:
        change = math.sqrt(accuracy.step_error / (flags[STEP_ERROR].lanes[lane] + 1e-30))
        # Growing by only the root of what the error allows keeps a step at its stability limit from swinging.
        change = min(math.sqrt(change), MOST_GROWTH) if change > 1 else max(change, MOST_SHRINKAGE)
        clock.step = min(max(clock.last_step * change, accuracy.shortest), accuracy.longest)
    if flags[NETWORK_ERROR].lanes[lane] > accuracy.unsolved_error:
        clock.unsolved += clock.last_step
    # A fault beside a series capacitor can make the network resonate. Otherwise such a voltage has diverged.
    highest = np.inf if work.table[system.faulted_row].lanes[lane] else 32767 * accuracy.resolution
    if not flags[PEAK_VOLTAGE].lanes[lane] < highest:
        clock.unsolved = np.inf
    clock.lost_synchronism |= flags[ROTOR_SPREAD].lanes[lane] > accuracy.pole_slip
    clock.ended = clock.unsolved > accuracy.unsolved_time or (
        clock.lost_synchronism and clock.time >= accuracy.earliest_end
    )


@helper
def take_up(batch: Batch, work: Lanes, lane: int, run: int) -> None:
    for row in range(len(work.table)):
        work.table[row].lanes[lane] = batch.columns[run, row]
    work.clocks[lane] = batch.clocks[run]
    work.lanes[lane].run, work.lanes[lane].switching, work.lanes[lane].kept = (
        run,
        batch.first_switching[run],
        False,
    )
    work.flags[RUNNING].lanes[lane] = 1.0


@helper
def plan_step(system: System, accuracy: Accuracy, batch: Batch, work: Lanes, lane: int) -> bool:
    """Set a lane's next step, or put its run down if that has gone far enough. Says whether it switched.

    A switching takes a step of no length, which finds the voltages just after it.
    """
    clock, own = work.clocks[lane], work.lanes[lane]
    switches = own.switching < batch.first_switching[own.run + 1]
    next_switching = batch.switching_times[own.switching] if switches else np.inf
    if clock.step == 0 and clock.time > -INSTANT:
        clock.step = accuracy.shortest
    # Until its first event, or time 0, a run is at rest: its clock goes on, and its states need not.
    reach = clock.time + clock.step if clock.step else 0.0
    if not own.kept and (clock.ended or min(reach, next_switching) > batch.until - INSTANT):
        _keep(batch, work, lane)
    if clock.ended or (clock.time > batch.until - INSTANT and next_switching > batch.until + INSTANT):
        _put_down(system, accuracy, batch, work, lane)
        return False
    switched = next_switching < clock.time + INSTANT
    if switched:
        for row in range(batch.switchings.shape[1]):
            work.table[system.faulted_row + row].lanes[lane] = batch.switchings[own.switching, row]
        own.switching += 1
        clock.step, reach = accuracy.shortest, clock.time
    elif reach > min(next_switching, batch.until) - INSTANT:
        reach = min(next_switching, batch.until)
    step = reach - clock.time if clock.step else 0.0
    ratio = step / clock.last_step if clock.last_step else 0.0
    work.flags[PAST_RATIO].lanes[lane] = ratio
    work.flags[STEP_RATIO].lanes[lane] = min(ratio, MOST_GROWTH)
    work.flags[SWITCHED].lanes[lane] = step == 0
    work.table[STEP].lanes[lane] = clock.last_step = step
    clock.time = reach
    return switched


@helper
def _keep(batch: Batch, work: Lanes, lane: int) -> None:
    """Store the state before the step that would pass the pause. What follows only shows the present."""
    run, work.lanes[lane].kept = work.lanes[lane].run, True
    batch.clocks[run] = work.clocks[lane]
    if not work.clocks[lane].ended and batch.until < batch.samples[-1]:
        for row in range(len(work.table)):
            batch.columns[run, row] = work.table[row].lanes[lane]


@helper
def _put_down(system: System, accuracy: Accuracy, batch: Batch, work: Lanes, lane: int) -> None:
    clock, run = work.clocks[lane], work.lanes[lane].run
    record(system, batch, work, range(lane, lane + 1), INSTANT, accuracy.resolution)
    batch.present_clocks[run] = clock
    for bus in range(batch.present_voltages.shape[1]):
        batch.present_voltages[run, bus] = (
            np.nan if clock.ended else work.table[system.recorded[bus]].lanes[lane]
        )
    for unit in range(len(system.remaining)):
        batch.present_remaining[run, unit] = work.table[system.remaining[unit]].lanes[lane]
    work.lanes[lane].run, work.flags[RUNNING].lanes[lane], work.table[STEP].lanes[lane] = -1, 0.0, 0.0
