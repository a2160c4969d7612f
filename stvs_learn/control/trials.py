"""Runs episodes under a controller or a fixed schedule, and says how each came out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stvs_learn.control.policy import Seen
from stvs_sim.dataset import VOLTAGE_RESOLUTION
from stvs_sim.shedding import INTERVAL, Episodes

Controller = Callable[[Seen], np.ndarray]  # gives the shares (event, load) to shed now
_FAULT_DIP = 0.05  # pu at the deepest bus: a frame with less is not part of the fault


class Trial(NamedTuple):
    orders: np.ndarray  # (event, step, load)
    margins: np.ndarray  # (event, step, bus): as `Episodes.margins`
    shed: np.ndarray  # MW
    solved: np.ndarray
    recovered: np.ndarray  # solved, in step, and inside the envelope

    def take(self, rows: np.ndarray) -> Trial:
        return Trial(*(field[rows] for field in self))


def play(
    start: Episodes, controller: Controller, rng: np.random.Generator, steps: int | None = None
) -> tuple[Trial, Seen]:
    """The trial with orders in the first `steps` steps, or in all, and what was seen of it to the end."""
    episodes, grid = start.branch(), start.grid
    batch, steps = episodes.batch, grid.decisions if steps is None else steps
    orders = np.zeros((len(start), grid.decisions, len(grid.loads)), np.float32)
    window = np.zeros((len(start), 1 + grid.decisions, len(grid.buses)), np.float32)
    window[:, 0] = grid.measured(episodes.prefault, rng)
    earlier = grid.measured(batch.stored_voltage[:, batch.samples < -1e-6] * VOLTAGE_RESOLUTION, rng)
    faulted = (window[:, :1] - earlier).max(axis=2) > _FAULT_DIP
    seen = Seen(window, earlier.min(axis=1), faulted.sum(axis=1) * np.diff(batch.samples)[0], orders)
    for step in range(steps):
        voltage = batch.advance(step * INTERVAL).voltage
        window[:, 1 + step] = grid.measured(voltage, rng)
        if len(running := np.flatnonzero(np.isfinite(voltage).all(axis=1))):
            orders[running, step] = controller(seen.at(step))[running]
            orders[:, step] = episodes.order(orders[:, step], step)
    trial = _finished(episodes, orders)
    later = np.searchsorted(batch.samples + 1e-6, np.arange(steps, grid.decisions) * INTERVAL)
    window[:, 1 + steps :] = grid.measured(batch.stored_voltage[:, later] * VOLTAGE_RESOLUTION, rng)
    return trial, seen


def replay(start: Episodes, rows: np.ndarray, orders: np.ndarray) -> Trial:
    """The events `rows` of `start`, each with its own schedule of `orders`."""
    episodes = start.branch(rows)
    for step in np.flatnonzero(orders.any(axis=(0, 2))).tolist():
        episodes.order(orders[:, step], step)
    return _finished(episodes, orders)


def _finished(episodes: Episodes, orders: np.ndarray) -> Trial:
    margins, solved = episodes.margins(), ~episodes.unsolved
    recovered = solved & ~episodes.batch.lost_synchronism & (margins >= 0).all(axis=(1, 2))
    return Trial(orders, margins, (episodes.ordered * episodes.demand).sum(axis=1), solved, recovered)
