"""Load shedding as a Gymnasium environment: `gymnasium.make("stvs_sim.env:LoadShedding-v0", case=...)`."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.shedding import INTERVAL, Episodes, SheddingGrid, Task

try:
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv, utils
except ModuleNotFoundError as error:
    raise StvsError('stvs_sim.env needs Gymnasium: install the package with its extra, ".[env]".') from error

Observations = NDArray[np.float32]


class VectorLoadShedding(VectorEnv):
    """A batch of episodes, stepped together in the compiled engine.

    They share one clock, so all end together. Until then, one that is over gives no reward, and is named in
    `info["over"]`.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, case: Case | str | PathLike[str] = "ne39_summer", **task: Any) -> None:
        self.num_envs, self.grid = num_envs, SheddingGrid(case, Task(**task))
        buses, loads = len(self.grid.buses), len(self.grid.loads)
        highest = np.array([2.0] * buses + [1.0] * loads + [self.grid.steps * INTERVAL], dtype=np.float32)
        self.single_observation_space = gymnasium.spaces.Box(np.zeros_like(highest), highest)
        self.single_action_space = gymnasium.spaces.Box(0.0, self.grid.task.most_share, (loads,))
        self.observation_space = utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = utils.batch_space(self.single_action_space, num_envs)
        self.episodes: Episodes | None = None
        self._ended = False

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observations, dict]:
        """`options={"scenarios": table}` runs those, a row for each environment, in place of drawn ones."""
        super().reset(seed=seed)
        table = (options or {}).get("scenarios")
        if table is not None and len(table) != self.num_envs:
            raise StvsError(f"scenarios has {len(table)} rows, and there are {self.num_envs} environments.")
        self.episodes = (
            self.grid.draw(self.num_envs, self.np_random) if table is None else self.grid.start(table)
        )
        self._ended = False
        return self._observe(self.episodes)

    def step(self, actions: Any) -> tuple[Observations, NDArray, NDArray, NDArray, dict]:
        if self.episodes is None:
            raise StvsError("Reset the environment before its first step.")
        if self._ended:
            (observations, info), no = self.reset(), np.zeros(self.num_envs, dtype=bool)
            return observations, np.zeros(self.num_envs), no, no.copy(), info
        episodes = self.episodes
        rewards = episodes.step(actions)
        self._ended = episodes.taken == self.grid.steps or bool(episodes.over.all())
        observations, info = self._observe(episodes)
        return observations, rewards, episodes.failed & self._ended, ~episodes.failed & self._ended, info

    def _observe(self, episodes: Episodes) -> tuple[Observations, dict]:
        """The buses' voltages, the share left of each load, and the time since clearing."""
        time = np.full((self.num_envs, 1), episodes.taken * INTERVAL)
        voltage = self.grid.measured(episodes.batch.voltage, self.np_random)
        parts = [voltage, np.maximum(1 - episodes.ordered, 0), time]
        shed = (episodes.ordered * episodes.demand).sum(axis=1)
        return np.hstack(parts, dtype=np.float32), {
            "shed": shed,
            "over": episodes.over,
            "unsolved": episodes.unsolved,
        }


class LoadShedding(gymnasium.Env):
    """One episode at a time. A run that cannot be solved is truncated, and costs nothing more."""

    def __init__(self, case: Case | str | PathLike[str] = "ne39_summer", **task: Any) -> None:
        self._vector = VectorLoadShedding(1, case, **task)
        self.grid = self._vector.grid
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observations, dict]:
        super().reset(seed=seed)
        self._vector.np_random = self.np_random
        observations, info = self._vector.reset(options=options)
        return observations[0], _first(info)

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, dict]:
        if self._vector._ended:
            raise StvsError("The episode has ended. Reset it before the next step.")
        observations, rewards, terminated, truncated, info = self._vector.step(np.asarray(action)[None])
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), _first(info)


def _first(info: dict) -> dict:
    return {name: values[0].item() for name, values in info.items()}


gymnasium.register(
    "LoadShedding-v0", f"{__name__}:LoadShedding", vector_entry_point=f"{__name__}:VectorLoadShedding"
)
