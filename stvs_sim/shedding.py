"""The load-shedding task, and a batch of its episodes. The environment and the learnt policy both stand on it."""

from copy import copy
from os import PathLike
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from stvs_sim.case import Case, load_case
from stvs_sim.common.errors import StvsError
from stvs_sim.common.validation import Settings
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.grid.model import GridModel
from stvs_sim.scenarios.events import on_tick
from stvs_sim.screening.criteria import load_criteria
from stvs_sim.simulator import Simulator
from stvs_sim.simulator.batch import Batch
from stvs_sim.simulator.trial import prepare_with_consent

INTERVAL = 0.1  # s between decisions
ENDED = -2.0  # pu: a margin below this comes from a missing sample, so its run has ended
_Weight = Annotated[float, Field(ge=0)]


class Reward(Settings):
    """What a step costs. The defaults are RLGC's, for its 39-bus task."""

    voltage: _Weight = 260.0  # for each pu that each bus is below the envelope
    shed: _Weight = 150.0  # for each 100 MW
    invalid: _Weight = 3.0  # for each order to a load that is already gone
    # An episode ends with this cost if synchronism is lost, or a bus is below `recovered` after `deadline`.
    failure: _Weight = 1000.0
    recovered: _Weight = 0.95  # pu
    deadline: _Weight = 4.0  # s after clearing


class Task(Settings):
    loads: tuple[str | int, ...] | None = None  # that may be shed; by default every one
    buses: tuple[int, ...] | None = None  # that are observed and judged; by default those of the loads
    envelope: str = "stepped"  # a preset or a criteria file
    # In s after clearing; by default the envelope's.
    duration: Annotated[float, Field(gt=0, le=300)] | None = None
    delay: Annotated[float, Field(ge=0, le=10)] = 0.1  # s from an order to the breaker
    noise: Annotated[float, Field(ge=0, le=0.2)] = 0.0  # pu: the PMUs' standard deviation
    most_share: Annotated[float, Field(gt=0, le=1)] = 1.0  # of a pre-fault load, in one step
    reward: Reward = Reward()


def _named_loads(model: GridModel, name: str) -> tuple[str, list[int]]:
    """A load, or as "bus 504" all those at a bus: its proper name, and their positions."""
    records, topology, name = model.study.grid["PQ"], model.topology, " ".join(name.lower().split())
    if name.startswith("bus "):
        if not (positions := [place for place, load in enumerate(records) if f"bus {load['bus']}" == name]):
            raise StvsError(f"loads: the grid has no load at {name}.")
        return name, positions
    position = topology.find(f"load {name.removeprefix('load ')}", "loads").element - topology.loads.start
    return records[position]["name"], [position]


class SheddingGrid:
    """A case made ready for a task."""

    def __init__(self, case: Case | str | PathLike[str], task: Task) -> None:
        case = case if isinstance(case, Case) else load_case(case)
        self.task, self.criteria = task, load_criteria(task.envelope)
        if not self.criteria.envelope or self.criteria.clock != "clearing":
            raise StvsError(
                f"envelope: {self.criteria.name} has no `envelope` whose times count from clearing."
            )
        model = prepare_with_consent(case, True).model_of(case)
        records = model.study.grid["PQ"]
        if task.loads is None:
            groups = [(load["name"], [position]) for position, load in enumerate(records) if load["p0"] > 0]
        else:
            groups = [_named_loads(model, str(name)) for name in task.loads]
        self.loads = [name for name, _ in groups]
        self.members = np.zeros((len(groups), len(records)))  # 1 where an action sheds a load
        for action, (_, positions) in enumerate(groups):
            self.members[action, positions] = 1
        if not groups or (self.members.sum(axis=0) > 1).any():
            raise StvsError("loads: name at least one load, and each once.")
        self.steps = int(np.ceil((task.duration or self.criteria.duration) / INTERVAL - 1e-6))
        # The steps whose orders act before the end.
        self.decisions = int(np.ceil(self.steps - task.delay / INTERVAL - 1e-6))
        if self.decisions < 1:
            raise StvsError(f"delay: no order would act in the {self.steps * INTERVAL:g} s of an episode.")
        self.load_buses = [records[positions[0]]["bus"] for _, positions in groups]
        buses = task.buses or sorted(set(self.load_buses))
        sweep = {"buses": buses, "duration": self.steps * INTERVAL}
        if "sample_rate" not in case.sweep.model_fields_set:
            sweep["sample_rate"] = 1 / INTERVAL
        self.simulator = Simulator(case.with_sweep(**sweep))
        self.buses = self.simulator.model.stored_buses
        self.acting_times = np.arange(self.decisions) * INTERVAL + task.delay

    def draw(self, count: int, rng: np.random.Generator) -> Episodes:
        """`count` new episodes. Scenarios that cannot start are passed over."""
        first, tried = int(rng.integers(2**40)), count
        while tried < 100 * count + 1000:
            batch = self.simulator.start(self.simulator.sampler.draw(first, tried)).advance(0.0)
            if len(valid := np.flatnonzero(batch.status == Status.VALID)) >= count:
                return Episodes(self, batch if tried == count else batch.branch(valid[:count]))
            tried += 2 * (count - len(valid)) + tried // 10
        raise StvsError("Too few of the case's scenarios can be simulated: sweep it to see their statuses.")

    def start(self, table: Any) -> Episodes:
        """The episodes of a table of scenarios, as `Simulator.start` takes it."""
        return Episodes(self, self.simulator.start(table).advance(0.0))

    def measured(self, voltage: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.float64]:
        """What the PMUs read of `voltage`, in pu. A run that has ended reads 0."""
        noise = rng.normal(0, self.task.noise, voltage.shape) if self.task.noise else 0
        return np.nan_to_num(np.clip(voltage + noise, 0, 2))


class Episodes:
    """They begin when the first fault is cleared, and go in step. One that is `over` ignores orders."""

    def __init__(self, grid: SheddingGrid, batch: Batch) -> None:
        self.grid, self.batch, self.taken = grid, batch, 0
        self.demand = batch.prefault_load @ grid.members.T  # MW
        self.prefault = batch.prefault_voltage
        self.ordered = np.zeros(self.demand.shape)  # the share of each load, so far
        self.failed = np.zeros(len(batch), dtype=bool)

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def unsolved(self) -> NDArray[np.bool_]:
        """The simulation has failed, which says nothing about the orders."""
        return (self.batch.status != Status.VALID) & ~self.failed

    @property
    def over(self) -> NDArray[np.bool_]:
        return self.failed | self.unsolved

    def branch(self, rows: NDArray[np.int64] | None = None) -> Self:
        other, rows = copy(self), np.arange(len(self)) if rows is None else rows
        other.batch = self.batch.branch(rows)
        for name in ("demand", "prefault", "ordered", "failed"):
            setattr(other, name, getattr(self, name)[rows])
        return other

    def step(self, shares: ArrayLike) -> NDArray[np.float64]:
        """Order `shares` (episode, load) of the pre-fault loads shed, go on for INTERVAL, and give the rewards."""
        batch, costs = self.batch, self.grid.task.reward
        shares, live = self._checked(shares), ~self.over
        invalid = ((shares > 0) & (self.ordered > 1 - 1e-9)).sum(axis=1)
        given = self.order(shares * live[:, None], self.taken)
        self.taken += 1
        batch.advance(time := self.taken * INTERVAL)

        voltage = np.where(batch.deenergised, np.nan, batch.voltage)
        scale = self.prefault if self.grid.criteria.relative_to == "prefault" else 1.0
        shortfall = np.fmax(self.grid.criteria.floor(time) * scale - voltage, 0).sum(axis=1)
        late = (time > costs.deadline + 1e-9) & (voltage < costs.recovered).any(axis=1)
        failing = live & (late | batch.lost_synchronism)
        self.failed = self.failed | failing
        cost = (
            costs.voltage * shortfall
            + costs.shed * (given * self.demand).sum(axis=1) / 100
            + costs.invalid * invalid
        )
        return -np.where(failing, costs.failure, cost * live)

    def order(self, shares: NDArray[np.floating], step: int) -> NDArray[np.float64]:
        """Queue the orders of this `step` or a later one, and give the part of them that is left to shed."""
        given = np.clip(1 - self.ordered, 0, shares)
        self.ordered = self.ordered + given
        if given.any() and step < self.grid.decisions:
            self.batch.shed(given @ self.grid.members, float(on_tick(step * INTERVAL + self.grid.task.delay)))
        return given

    def margins(self) -> NDArray[np.float32]:
        """Run to the end. By (episode, step, bus): the least pu above the envelope, from when that step's order
        acts until the next does. It is ENDED or less once a run has ended, and infinite for a bus that is cut off.
        """
        batch, criteria = self.batch.advance(), self.grid.criteria
        acts = np.searchsorted(batch.samples + 1e-6, self.grid.acting_times)
        scale = self.prefault[:, None] if criteria.relative_to == "prefault" else 1.0
        floor = criteria.floor(batch.samples[acts[0] :])[:, None] * scale - 1e-6  # on the limit is inside it
        margins = batch.stored_voltage[:, acts[0] :] * np.float32(VOLTAGE_RESOLUTION) - floor.astype(
            np.float32
        )
        return np.where(
            batch.deenergised[:, None], np.inf, np.minimum.reduceat(margins, acts - acts[0], axis=1)
        )

    def _checked(self, shares: ArrayLike) -> NDArray[np.float64]:
        if self.taken == self.grid.steps:
            raise StvsError("The episode has ended. Reset it before the next step.")
        shares, most = np.asarray(shares, dtype=float), self.grid.task.most_share
        if shares.shape != self.ordered.shape:
            raise StvsError(
                f"An action has a share for each of the {len(self.grid.loads)} loads: {self.grid.loads}."
            )
        allowed = (shares >= 0) & (shares <= most + 1e-6)  # float32 rounds the limit
        for episode, load in np.argwhere(~allowed):
            raise StvsError(
                f"The action for load {self.grid.loads[load]} is {shares[episode, load]:g}, "
                f"and must be a share from 0 to {most:g}."
            )
        return shares
