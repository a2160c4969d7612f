"""Sets the policy's caution and the relays' stages, by one search for one aim on the same events."""

from collections.abc import Callable, Sequence

import numpy as np

from stvs_learn.control.policy import Caution, Policy, Seen
from stvs_learn.control.relays import STAGES, Relays, usual_stages
from stvs_learn.control.trials import Controller, play, replay
from stvs_sim.shedding import Episodes

# In units of what an event typically sheds.
_UNSAVED, _NEEDLESS = 10.0, 4.0
_NEARLY_SAVED = -0.05  # pu of margin
_POLICY_TRIALS, _RELAY_TRIALS = 36, 84


def tuning_events(training_events: int) -> int:
    return min(training_events // 8 + 1, max(training_events // 50, 250))


def single_order(policy: Policy, step: int) -> Controller:
    """The policy as `assess` uses it: one order, at `step`."""

    def controller(seen: Seen) -> np.ndarray:
        if seen.step != step:
            return np.zeros((len(seen.orders), len(policy.spec.loads)))
        return policy.decide(seen, once=True).shares

    return controller


def tune(policy: Policy, events: Episodes, seed: int) -> tuple[Policy, Relays]:
    grid, every = events.grid, np.arange(len(events))
    first = play(events, policy, np.random.default_rng(seed))[0]
    idle = replay(events, every, np.zeros_like(first.orders))
    # Hopeless events would cost time, and tell no setting from another.
    rows = np.flatnonzero(idle.recovered | (first.margins.min(axis=(1, 2)) > _NEARLY_SAVED))
    events, needed_none = (
        events.branch(rows if len(rows) else every),
        idle.recovered[rows if len(rows) else every],
    )
    typical = max(first.shed[rows].sum() / max((~needed_none).sum(), 1), 1.0)

    def cost(controller: Controller, steps: int | None = None) -> float:
        trial = play(events, controller, np.random.default_rng(seed), steps)[0]
        needless = needed_none & (trial.shed > 0)
        # How far an event misses by gives the search a slope where the count of them has none.
        missed = np.where(trial.recovered, 0, 1 + np.clip(-5 * trial.margins.min(axis=(1, 2)), 0, 0.25))
        return float(np.mean(trial.shed / typical + _UNSAVED * missed + _NEEDLESS * needless))

    def cautious(values: np.ndarray) -> Policy:
        horizons, first, (most,) = map(tuple, np.split(values, [4, 6]))
        return policy.with_caution(Caution(horizons=horizons, first=first, most=most))

    usual, strides = policy.spec.caution, np.array([1.5, 1, 1, 1, 1, 1.5, 0.1])
    start = np.array([*usual.horizons, *usual.first, usual.most])
    policy = cautious(_search(lambda values: cost(cautious(values)), [start], strides, _POLICY_TRIALS))
    singles = [policy.with_caution(policy.spec.caution.replace(once=once)) for once in (1, 2, 3, 4)]
    policy = min(singles, key=lambda each: cost(single_order(each, 0), 1))
    strides = np.tile([0.04, 0.2, 0.1], (STAGES, 1))
    stages = _search(lambda values: cost(Relays(grid, values)), usual_stages(grid), strides, _RELAY_TRIALS)
    return policy, Relays(grid, stages)


def _search(
    cost: Callable[[np.ndarray], float], starts: Sequence[np.ndarray], strides: np.ndarray, trials: int
) -> np.ndarray:
    """From the best of `starts`, move one value at a time. A stride that fails turns round, and shrinks."""
    costs = [cost(start) for start in starts]
    best, least, strides = starts[int(np.argmin(costs))], min(costs), strides.copy()
    for trial in range(trials - len(starts)):
        tried, place = best.copy(), trial % best.size
        tried.flat[place] += strides.flat[place]
        if (found := cost(tried)) < least:
            best, least = tried, found
        else:
            strides.flat[place] *= -0.75
    return best
