"""Load shedding: the environment's speed, the policy beside its rivals, and our reward on RLGC's task."""

import json
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.meter import cost
from stvs_learn.control import comparison
from stvs_learn.control.learning import learn
from stvs_learn.control.policy import COMPARISON, Policy, Seen, load_policy
from stvs_learn.control.trials import play
from stvs_learn.control.tuning import tune
from stvs_sim import load_case
from stvs_sim.env import VectorLoadShedding
from stvs_sim.shedding import SheddingGrid, Task

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples" / "cases"
# RLGC's faults, loads and buses.
IEEE39 = """
grid = {{ network = '{0}/IEEE39bus_multiloads_xfmr4_smallX_v30.raw', dynamics = '{0}/IEEE39bus_3AC.dyr' }}
load = {{ level = 1, motor_share = 0 }}
fault = {{ buses = [4], duration = [0.02, 0.08] }}
"""
IEEE39_TASK = {
    "loads": ["bus 504", "bus 507", "bus 518"],
    "buses": [4, 504, 7, 507, 8, 508, 18, 518],
}
IEEE300 = """
load = {{ level = [0.9, 1.05], motor_share = 0 }}
fault = {{ buses = [3, 5, 12], duration = [0.02, 0.08] }}
[grid]
network = '{0}/IEEE300Bus_modified_noHVDC_v2.raw'
dynamics = '{0}/IEEE300_dyn_cmld_zone1.dyr'
relax_limits = ["IEEET1"]
"""
IEEE300_LOADS = "1,2,5,6,8,9,10,11,13,14,15,17,20,21,22,27,33,37,94,319"
STEP = "sweep.step=0.04"
Rows = Iterator[tuple[str, str]]


def measure(workspace: Path, quick: bool) -> Rows:
    yield from learnt("ne39_summer", workspace, *(("--n", 1000, "--test", 50) if quick else ()))
    if SAMPLES.is_dir():
        for name, text in (("ieee39_rlgc", IEEE39), ("ieee300_rlgc", IEEE300)):
            (workspace / f"{name}.toml").write_text(text.format(SAMPLES / name), encoding="utf-8")
        sizes = ("--n", 300, "--test", 20) if quick else ("--n", 2000, "--test", 400)
        yield from learnt(workspace / "ieee300_rlgc.toml", workspace, "--loads", IEEE300_LOADS, *sizes)
        yield from environment(workspace / "ieee39_rlgc.toml")
        yield from rlgc_reward(workspace / "ieee39_rlgc.toml")


def learnt(case: str | Path, workspace: Path, *options: object) -> Rows:
    out = workspace / "policies" / (name := Path(case).stem)
    used = cost("stvs_learn.shed", case, "--set", STEP, "--seed", 1, "--out", out, "--overwrite", *options)
    results = json.loads((out / COMPARISON).read_text(encoding="utf-8"))
    yield f"{name}: learning and comparing", f"{used}. {comparison.headline(results)}"
    for key in results["schemes"][comparison.POLICY]:
        yield f"{name}: {key}, for {', '.join(results['schemes'])}", "; ".join(comparison.shown(results, key))
    yield (
        f"{name}: a decision in which every bus is low",
        f"{decision_time(load_policy(out)) * 1e3:.2f} ms of CPU",
    )


def decision_time(policy: Policy) -> float:
    seen, began = Seen.sample(len(policy.spec.buses), len(policy.spec.loads)), time.process_time()
    for _ in range(200):
        policy(seen)
    return (time.process_time() - began) / 200


def environment(case: Path) -> Rows:
    envs, rng = VectorLoadShedding(1000, load_case(case, [STEP]), **IEEE39_TASK), np.random.default_rng(0)
    for often in (0.1, 1.0):
        began, steps, over = time.process_time(), 0, envs.reset(seed=0)[1]["over"]
        for _ in range(envs.grid.steps):
            steps += (~over).sum()
            shares = rng.uniform(0, 0.02 / often, envs.action_space.shape) * (rng.random((1000, 1)) < often)
            if (over := envs.step(shares)[4]["over"]).all():
                break
        rate = steps / (time.process_time() - began)
        yield (
            f"ieee39_rlgc: steps with the reset, shedding in {often:.0%} of them",
            f"{rate:,.0f} a second of CPU",
        )


def rlgc_reward(case: Path) -> Rows:
    """On faults of 0, 0.05 and 0.08 s at bus 4. As there, an order acts at once, and the PMUs are exact."""
    grid, rng = SheddingGrid(load_case(case, [STEP]), Task(**IEEE39_TASK, delay=0)), np.random.default_rng(1)
    policy = tune(learn(grid, 1000, rng), grid.draw(40, rng), 1)[0]
    faults = [[{"at": 0, "fault": "bus 4"}, {"at": after, "clear": "bus 4"}] for after in (0.05, 0.08)]
    start = grid.start([{}, *({"events": events} for events in faults)])
    orders = play(start, policy, rng)[0].orders
    for name, given in (("no action", 0 * orders), ("the policy", orders)):
        episodes = start.branch()
        rewards = sum(episodes.step(given[:, step]) for step in range(grid.steps))
        yield (
            f"ieee39_rlgc: reward of {name}",
            f"{np.mean(rewards):.1f}, the mean of {np.round(rewards, 1).tolist()}",
        )
    lattice = np.array([*product(np.linspace(0, 1, 11), repeat=3)])
    episodes = start.branch(np.arange(3).repeat(len(lattice)))
    rewards = sum(episodes.step(np.tile(lattice, (3, 1)) * (step == 0)) for step in range(grid.steps))
    yield (
        "ieee39_rlgc: reward of the best order at clearing, in tenths",
        f"{rewards.reshape(3, -1).max(axis=1).mean():.1f}",
    )
