"""Sets the policy's caution and the relays' stages, by one search for one aim on the same events."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stvs_learn.control.policy import Caution, Policy
from stvs_learn.control.relays import STAGES, Relays, usual_stages
from stvs_learn.control.trials import Controller, play, replay
from stvs_sim.shedding import Episodes

# In units of what an event typically sheds.
_UNSAVED, _NEEDLESS = 10.0, 4.0
_NEARLY_SAVED = -0.05  # pu of margin
# The events are run in heats. After each, a setting is dropped if it has cost this many times the best one.
_ALLOWANCES = (1.15, 1.03, 1.0)
_POLICY_TRIALS, _RELAY_TRIALS = 41, 84


def tuning_events(training_events: int) -> int:
    return min(training_events // 8 + 1, max(training_events // 50, 250))


def single_order(policy: Policy) -> Controller:
    """The policy as `assess` uses it: one order, here at clearing. Play it for one step."""
    return lambda seen: policy.decide(seen, once=True).shares


def tune(policy: Policy, events: Episodes, seed: int) -> tuple[Policy, Relays]:
    grid, every = events.grid, np.arange(len(events))
    first = play(events, policy, np.random.default_rng(seed))[0]
    idle = replay(events, every, np.zeros_like(first.orders))
    # Hopeless events would cost time, and tell no setting from another.
    rows = np.flatnonzero(idle.recovered | (first.margins.min(axis=(1, 2)) > _NEARLY_SAVED))
    rows = rows if len(rows) else every
    typical = max(first.shed[rows].sum() / max((~idle.recovered[rows]).sum(), 1), 1.0)
    parts = [part for part in np.split(rows, [len(rows) // 6, len(rows) // 2]) if len(part)]
    heats = [(events.branch(part), idle.recovered[part]) for part in parts]

    def cost(controller: Controller, steps: int | None = None) -> Iterator[float]:
        """The sum so far, after each heat."""
        total, rng = 0.0, np.random.default_rng(seed)
        for heat, needed_none in heats:
            trial = play(heat, controller, rng, steps)[0]
            needless = needed_none & (trial.shed > 0)
            # How far an event misses by gives the search a slope where the count of them has none.
            missed = (trial.solved & ~trial.recovered) * (
                1 + np.clip(-5 * trial.margins.min(axis=(1, 2)), 0, 0.25)
            )
            total += np.sum(trial.shed / typical + _UNSAVED * missed + _NEEDLESS * needless)
            yield total

    def cautious(values: np.ndarray) -> Policy:
        horizons, first, (most, firmness) = map(tuple, np.split(values, [4, 6]))
        penalties = tuple(np.exp(firmness) * np.array(usual.penalties))
        return policy.with_caution(Caution(horizons=horizons, first=first, penalties=penalties, most=most))

    usual, strides = policy.spec.caution, np.array([1.5, -1, -1, -1, -1, -1.5, 0.1, 1])
    start = np.array([*usual.horizons, *usual.first, usual.most, 0])
    policy = cautious(_search(lambda values: cost(cautious(values)), [start], strides, _POLICY_TRIALS))
    singles = [policy.with_caution(policy.spec.caution.replace(once=once)) for once in (0, 1, 2, 3, 5)]
    policy = min(singles, key=lambda each: max(cost(single_order(each), 1)))
    strides = np.tile([0.04, 0.2, 0.1], (STAGES, 1))
    stages = _search(lambda values: cost(Relays(grid, values)), usual_stages(grid), strides, _RELAY_TRIALS)
    return policy, Relays(grid, stages)


def _search(
    cost: Callable[[np.ndarray], Iterator[float]],
    starts: Sequence[np.ndarray],
    strides: np.ndarray,
    trials: int,
) -> np.ndarray:
    """From the best of `starts`, move one value at a time. A stride that fails turns round, and shrinks."""
    best, least, strides = starts[0], [*cost(starts[0])], strides.copy()
    for trial in range(1, trials):
        place = (trial - len(starts)) % best.size
        moved = best + strides * (np.arange(best.size) == place).reshape(best.shape)
        tried = starts[trial] if trial < len(starts) else moved
        found = []
        for total, record, allowance in zip(cost(tried), least, _ALLOWANCES[-len(least) :], strict=True):
            if total >= allowance * record:
                break
            found.append(total)
        if len(found) == len(least):
            best, least = tried, found
        elif trial >= len(starts):
            strides.flat[place] *= -0.75
    return best
