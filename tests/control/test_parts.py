"""The pieces of the policy, on arrays alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import linprog

from stvs_learn.control import comparison
from stvs_learn.control.allocation import least_shedding
from stvs_learn.control.forecast import Experience, loss_and_gradient, starting_weights
from stvs_learn.control.policy import Seen
from stvs_learn.control.relays import Relays
from stvs_learn.control.trials import Trial


@pytest.mark.parametrize("seed", range(20))
def test_the_least_shedding_is_a_linear_programs(seed):
    rng = np.random.default_rng(seed)
    effect, demand = 0.1 * rng.random((6, 9)) ** 3 - 0.003, rng.uniform(10, 900, 9)
    low, high = 0.1 * rng.random(9), rng.uniform(0.5, 1, 9)
    need = effect @ rng.uniform(low, high)
    shares = least_shedding(effect, need, demand, (low, high), spread=0.02)
    best = linprog(demand, -effect, -need, bounds=np.c_[low, high])
    assert np.all(effect @ shares > need - 1e-3) and np.all((low <= shares) & (shares <= high))
    assert shares @ demand == pytest.approx(best.fun, rel=0.03)


def test_a_need_out_of_reach_is_met_as_far_as_it_can_be():
    effect = np.array([[0.1, 0.05, -0.02]])
    shares = least_shedding(effect, np.array([0.4]), np.ones(3), (np.zeros(3), np.ones(3)), 0.5)
    assert shares == pytest.approx([1, 1, 0], abs=1e-6)


def test_a_need_is_met_only_as_far_as_its_groups_penalty_pays():
    limits, effect = (np.zeros(2), np.ones(2)), 0.1 * np.eye(2)
    shares = least_shedding(effect, np.full(2, 0.08), np.ones(2), limits, 0.01, [0, 1], [1e5, 100])
    assert shares == pytest.approx([0.8, 0.3], abs=0.003)  # 0.5 = 100 x 0.1 x (0.08 - 0.1 s)


def test_the_written_gradient_is_the_losss():
    rng = np.random.default_rng(0)
    weights = starting_weights(5, rng.uniform(0.01, 0.1, (3, 2)), rng)
    weights = {name: values + rng.normal(0, 0.05, values.shape) for name, values in weights.items()}
    change = np.where(rng.random((7, 4, 3)) < 0.3, np.nan, rng.normal(0, 0.1, (7, 4, 3)))
    experience = Experience(rng.normal(size=(7, 5)), rng.normal(0, 0.03, (7, 3)), rng.random((7, 2)), change)
    for name, gradient in loss_and_gradient(weights, experience)[1].items():
        nudge = rng.normal(0, 1e-7, gradient.shape)
        up, down = (
            loss_and_gradient(weights | {name: weights[name] + way}, experience)[0] for way in (nudge, -nudge)
        )
        assert (up - down) / 2 == pytest.approx((gradient * nudge).sum(), rel=1e-4), name


def test_a_relays_stage_trips_once_after_an_unbroken_delay_on_its_own_bus():
    grid = SimpleNamespace(buses=[4, 5, 6], load_buses=[6, 4])
    relays = Relays(grid, np.array([[0.9, 0.2, 0.25], [0.7, 0.0, 0.1]]))
    window = np.ones((1, 9, 3))
    window[0, 1:, 2] = 0.6, 0.8, 0.95, 0.8, 0.8, 0.8, 0.6, 0.6
    window[0, 1:, 0] = 0  # cut off
    seen = Seen(window, window[:, 0], np.zeros(1), np.zeros((1, 8, 2)))
    orders = np.array([relays(seen.at(step))[0] for step in range(8)])
    assert orders.T.tolist() == [[0.1, 0, 0, 0, 0, 0.25, 0, 0], [0] * 8]


def test_unsavable_and_unsolved_events_are_counted_apart():
    def trial(recovered, shed, solved=(1,) * 6):
        return Trial(None, None, np.array(shed, float), np.array(solved, bool), np.array(recovered, bool))

    results = comparison.summarise(
        {
            comparison.IDLE: trial([1, 1, 0, 0, 0, 0], [0] * 6),
            comparison.POLICY: trial([1, 1, 1, 0, 0, 0], [0, 8, 30, 50, 900, 70], [1, 1, 1, 1, 1, 0]),
            comparison.BEST: trial([1, 1, 1, 1, 0, 1], [0, 0, 20, 40, 0, 10]),
        }
    )
    assert results["events"] == {"needed_none": 2, "savable": 2, "unsavable": 1, "unsolved": 1}
    expected = {
        "saved": 0.5,
        "shed": 40,
        "needless": 0.5,
        "needless_shed": 4,
        "unsavable_shed": 900,
        "recovered": 0.6,
    }
    assert results["schemes"][comparison.POLICY] == expected
