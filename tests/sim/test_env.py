"""The load-shedding environment."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from stvs_sim import StvsError, load_case

NAME = "stvs_sim.env:LoadShedding-v0"
FAULT = {"events": [{"at": 0, "fault": "bus 5"}, {"at": 0.1, "clear": "bus 5"}], "motor_share": 0.6}


@pytest.fixture(scope="module")
def case():
    return load_case("ieee9", ["sweep.step=0.04"])


def test_it_passes_gymnasiums_checker(case):
    check_env(gymnasium.make(NAME, case=case, noise=0.01).unwrapped, skip_render_check=True)


def test_a_seed_repeats_an_episode_in_both_forms(case):
    def voltages(env, seed, shape):
        seen = [env.reset(seed=seed)[0]] + [env.step(np.full(shape, 0.05))[0] for _ in range(3)]
        return np.squeeze(seen)

    one, vector = (
        gymnasium.make(NAME, case=case, noise=0.01),
        gymnasium.make_vec(NAME, 1, case=case, noise=0.01),
    )
    np.testing.assert_array_equal(voltages(one, 1, 3), voltages(vector, 1, (1, 3)))
    assert not np.array_equal(voltages(one, 1, 3), voltages(one, 2, 3))


def test_the_reward_is_rlgcs_on_the_run_that_the_same_events_give(case):
    env = gymnasium.make(NAME, case=case, loads=["bus 5", "load 8"], buses=[5, 6], duration=1.0, delay=0.15)
    env.reset(options={"scenarios": [FAULT]})
    actions = np.zeros((10, 2))
    actions[1], actions[2], actions[3] = (0.25, 1.0), (0.25, 0.0), (0.0, 0.5)
    steps = [env.step(action) for action in actions]
    sheds = [(0.35, "load 5", 0.25), (0.35, "load 8", 1.0), (0.45, "load 5", 0.25)]
    events = FAULT["events"] + [{"at": at, "shed": load, "share": share} for at, load, share in sheds]
    run = env.unwrapped.grid.simulator.run([FAULT | {"events": events}])
    voltage = run.voltage[0].sel(time=np.arange(1, 11) / 10).values
    envelope = np.array([0.7] * 3 + [0.8] + [0.9] * 6)[:, None]
    expected = 260 * np.minimum(voltage - envelope, 0).sum(axis=1)
    expected[1:4] -= 150 * (0.25 * 1.25 + 1.0), 150 * 0.25 * 1.25, 3
    assert expected[0] < -1
    np.testing.assert_allclose([step[1] for step in steps], expected, atol=0.1)
    np.testing.assert_allclose([step[0][:2] for step in steps], voltage, atol=3e-4)
    np.testing.assert_allclose(steps[-1][0][2:], [0.5, 0, 1.0])
    assert [step[3] for step in steps] == [False] * 9 + [True] and steps[-1][4]["shed"] == pytest.approx(
        162.5
    )


def test_an_episode_that_fails_pays_once_and_waits_for_its_batch(case):
    envs = gymnasium.make_vec(NAME, 2, case=case, duration=0.5, reward={"deadline": 0.2, "recovered": 0.9})
    envs.reset(options={"scenarios": [FAULT, {}]})
    steps = [envs.step(np.zeros((2, 3))) for _ in range(6)]
    assert [step[1][0] for step in steps[2:5]] == [-1000, 0, 0] and not any(step[1][1] for step in steps)
    assert steps[2][4]["over"].tolist() == [True, False] and not steps[2][2].any()
    assert (steps[4][2].tolist(), steps[4][3].tolist()) == ([True, False], [False, True])
    assert (steps[5][0][:, -1] == 0).all()


def test_a_wrong_action_or_setting_is_named(case):
    env = gymnasium.make(NAME, case=case, most_share=0.2)
    env.reset(seed=0)
    for action, message in (
        ([0, 0.3, 0], "load 6 is 0.3"),
        ([-0.1, 0, 0], "from 0 to 0.2"),
        ([np.nan] * 3, "nan"),
        ([0], "3 loads"),
    ):
        with pytest.raises(StvsError, match=message):
            env.unwrapped.step(action)
    for setting, message in (
        ({"loads": [7]}, "no 'load 7'"),
        ({"loads": ["bus 7"]}, "no load at bus 7"),
        ({"loads": ["Bus 5", 5]}, "each once"),
        ({"delay": 1, "duration": 1}, "no order would act"),
        ({"envelope": "wecc"}, "no `envelope`"),
        ({"dealy": 1}, "'delay'"),
    ):
        with pytest.raises(StvsError, match=message):
            gymnasium.make(NAME, case=case, **setting)
