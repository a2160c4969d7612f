"""Learns the policy's forecast, in rounds: each tries the policy so far on new events, with random departures."""

import logging

import numpy as np

from stvs_learn.control.forecast import HORIZONS, WEIGHTS, Experience, starting_weights, trained
from stvs_learn.control.policy import DEAD, Caution, Policy, PolicySpec, Seen, describe
from stvs_learn.control.trials import Trial, play
from stvs_sim.case import Case
from stvs_sim.shedding import ENDED, INTERVAL, Episodes, SheddingGrid, Task

log = logging.getLogger(__name__)

_SAMPLE_RATE = 60
_ROUNDS = (0.15, 0.25, 0.6)  # shares of the events
_EPOCHS = (8, 8, 20)
_BATCH = 192  # events
# In turn: the share of the last trial's events that are tried again, and the numbers of steps with orders.
_TRIALS = ((1, (1,)), (1, (1, 1, 2)), (1, (2, 3, 4, 5, 5)), (0.35, (6, 9, 12, 15, 16, 20, 30, 65)))
_DEEPEST_FALL = -0.4  # pu: how much further a collapse goes is of no use to know


def shedding_grid(case: Case, task: Task) -> SheddingGrid:
    """Watched as a PMU would, and at every load's own bus too, which its relay needs."""
    grid = SheddingGrid(case := case.with_sweep(sample_rate=_SAMPLE_RATE), task.replace(buses=None))
    return SheddingGrid(case, task.replace(buses=sorted({*task.buses, *grid.buses}))) if task.buses else grid


def learn(grid: SheddingGrid, events: int, rng: np.random.Generator) -> Policy:
    policy, parts = _untrained(grid, rng), []
    for number, (share, epochs) in enumerate(zip(_ROUNDS, _EPOCHS, strict=True)):
        count = max(round(share * events), 4)
        log.info(f"Round {number + 1} of {len(_ROUNDS)}: trying orders on {count:,} events.")
        for batch in np.array_split(np.arange(count), -(-count // _BATCH)):
            parts += explore(policy, grid.draw(len(batch), rng), rng)
        policy = fitted(policy, parts, epochs, rng, rescale=not number)
    return policy


def fitted(
    policy: Policy, parts: list[Experience], epochs: float, rng: np.random.Generator, rescale: bool
) -> Policy:
    experience, arrays = Experience(*map(np.concatenate, zip(*parts, strict=True))), dict(policy.arrays)
    if rescale:
        arrays |= {
            "centre": experience.features.mean(axis=0),
            "spread": 1.5 * experience.features.std(axis=0) + 0.02,
        }
    experience.features[:] -= arrays["centre"]
    experience.features[:] /= arrays["spread"]
    weights = trained({name: arrays[name] for name in WEIGHTS}, experience, epochs, rng)
    return Policy(policy.spec, arrays | weights)


def _untrained(grid: SheddingGrid, rng: np.random.Generator) -> Policy:
    """It expects the voltages to stay as they are, and each load to have its usual effect."""
    task, loads, events = grid.task, len(grid.loads), grid.draw(_BATCH, rng)
    probed = events.branch(np.arange(8).repeat(loads + 1))
    probed.order(np.tile(0.2 * np.eye(loads + 1, loads), (8, 1)), 0)
    voltage = probed.batch.advance(task.delay).voltage.reshape(8, loads + 1, -1)
    sensitivity = np.median(np.nan_to_num(voltage[:, :-1] - voltage[:, -1:]), axis=0).T / 0.2
    spec = PolicySpec(
        case=grid.simulator.case.name,
        buses=tuple(grid.buses),
        loads=tuple(grid.loads),
        grid_buses=tuple(bus["idx"] for bus in grid.simulator.model.study.grid["Bus"]),
        envelope=grid.criteria.name,
        relative=grid.criteria.relative_to == "prefault",
        interval=INTERVAL,
        delay=task.delay,
        noise=task.noise,
    )
    seen = play(events, lambda _: np.zeros(0), rng, steps=0)[1]
    features = describe(seen.at(0))[0][0]
    until_next = grid.criteria.floor(np.minimum(grid.acting_times + INTERVAL - 1e-3, grid.steps * INTERVAL))
    arrays = {
        "centre": np.zeros_like(features),
        "spread": np.ones_like(features),
        "floor": np.array([-_by_horizon(-until_next[step:], 0.0) for step in range(grid.decisions)]),
        "demand": np.maximum(events.demand.mean(axis=0), 1e-3),
        "prefault_range": np.array([seen.window[:, 0].min(axis=0), seen.window[:, 0].max(axis=0)]),
        "duration_range": np.array([seen.fault_duration.min(), seen.fault_duration.max()]),
    }
    return Policy(spec, arrays | starting_weights(len(features), sensitivity, rng))


def _by_horizon(values: np.ndarray, absent: float) -> np.ndarray:
    """The least of `values` (step, ...) in each horizon."""
    starts = [start for start in HORIZONS if start < len(values)]
    beyond = np.full((len(HORIZONS) - len(starts), *values.shape[1:]), absent, values.dtype)
    return np.concatenate([np.minimum.reduceat(values, starts), beyond])


def explore(policy: Policy, events: Episodes, rng: np.random.Generator) -> list[Experience]:
    experience = []
    for share, choices in _TRIALS:
        events = events.branch(np.arange(max(round(share * len(events)), 1)))
        steps = min(int(rng.choice(choices)), policy.steps)
        trial, seen = play(events, _Explorer(policy, len(events), steps, rng), rng, steps)
        experience += _experience(policy, trial, seen, steps, rng)
    return experience


class _Explorer:
    """The policy, made bolder or shyer, late in some events, and with stray orders that show each load's effect."""

    def __init__(self, policy: Policy, count: int, steps: int, rng: np.random.Generator) -> None:
        horizons = rng.uniform([0, -1.5, -2, -2.5], [3, 1.5, 1, 0.5])
        self.policy = policy.with_caution(
            Caution(horizons=tuple(horizons), first=(horizons[0], horizons[1]), most=rng.uniform(0.35, 0.65))
        )
        self.begins = rng.integers(max(min(steps, 8), 1), size=count) * (rng.random(count) < 0.15)
        self.rng, self.last = rng, steps - 1

    def __call__(self, seen: Seen) -> np.ndarray:
        rng, step = self.rng, seen.step
        shares = self.policy(seen)
        count = len(shares)
        shares *= rng.lognormal(0, 0.3, shares.shape) * rng.lognormal(-0.05, 0.25, (count, 1))
        strays = (rng.random((count, 1)) < (0.4 if step == self.last else 0.04)) & (
            rng.random(shares.shape) < 0.15
        )
        return (shares + strays * rng.uniform(0, 0.4, shares.shape)) * (step >= self.begins)[:, None]


def _experience(
    policy: Policy, trial: Trial, seen: Seen, steps: int, rng: np.random.Generator
) -> list[Experience]:
    """From the steps with orders, and from a few after them."""
    later = steps + np.array([0, rng.integers(1, 14 if rng.random() < 0.6 else policy.steps)])
    experience, reached = [], np.where(trial.margins > ENDED, trial.margins, np.inf)
    for step in (*range(steps), *later[later < policy.steps]):
        now = seen.window[:, 1 + step]
        rows = np.flatnonzero(
            trial.solved
            & now.any(axis=1)
            & (rng.random(len(now)) < (1 if step < 6 or step >= steps else 0.5))
        )
        margins = _by_horizon(reached[rows, step:].swapaxes(0, 1), np.nan).swapaxes(0, 1)
        change = np.maximum(
            margins + policy.floor(step, seen.window[rows, 0]) - now[rows, None], _DEEPEST_FALL
        )
        change[np.isinf(change) | (now[rows, None] <= DEAD)] = np.nan
        if step < steps - 1:  # later orders have a hand in the further horizons
            change[:, 1:] = np.nan
        described = describe(seen.at(step, rows))
        experience.append(Experience(*described, trial.orders[rows, step], change.astype(np.float32)))
    return experience
