"""The policy: forecast each bus's margin to the envelope, and order the least shedding that keeps it, with caution."""

from os import PathLike
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from stvs_learn.control.allocation import FIRM, least_shedding
from stvs_learn.control.forecast import HORIZONS, WEIGHTS, Arrays, forecast
from stvs_learn.folders import FolderFormat
from stvs_sim.common.errors import StvsError
from stvs_sim.common.validation import Settings

COMPARISON, COMPARISON_PLOT = "comparison.json", "comparison.png"
FORMAT = FolderFormat("policy", "shed", version=1, reports=(COMPARISON, COMPARISON_PLOT))
# `floor` is (step, horizon): the envelope's highest level there, or 0 past its end.
ARRAYS = (*WEIGHTS, "centre", "spread", "floor", "demand", "prefault_range", "duration_range")
DEAD = 0.05  # pu: a bus that reads less is cut off, and no shedding brings it back
_NAMED_STEPS = 17  # the network is told which of these it is, and of later ones just the time
_SPREAD = 1.5  # sheds some of several loads rather than all of one, whose effect may be misjudged
_Penalty = Annotated[float, Field(gt=0)]


class Caution(Settings):
    """How far above the envelope the policy aims, in units of its forecast's doubt."""

    horizons: tuple[float, float, float, float] = (3.0, 1.0, 0.5, 0.0)
    # The first order waits until a bus would miss even these aims: in the nearest horizon, or in a later one.
    first: tuple[float, float] = (1.5, -2.0)
    # For missing the aim in each horizon, as `least_shedding` takes them. A far one is not worth any price yet.
    penalties: tuple[_Penalty, _Penalty, _Penalty, _Penalty] = (3000.0, 1000.0, 300.0, 100.0)
    most: float = 0.7  # of all the loads: shedding more makes generators race, and lose synchronism
    once: float = 2.0  # in every horizon, for an order that no other will follow


class PolicySpec(Settings):
    case: str
    buses: Annotated[tuple[int, ...], Field(min_length=1)]  # that it watches
    loads: Annotated[tuple[str, ...], Field(min_length=1)]
    grid_buses: tuple[int, ...]  # all, which tell its grid from another
    envelope: str
    relative: bool  # whether the envelope is a share of the pre-fault voltage
    interval: float = Field(gt=0)  # s between decisions
    delay: float  # s from an order to the breaker
    noise: float  # pu
    caution: Caution = Caution()


class Seen(NamedTuple):
    """What the PMUs have shown of some events, in pu, and what has been ordered."""

    window: np.ndarray  # (event, row, bus): before the fault, and then at each step from clearing to now
    lowest: np.ndarray  # (event, bus): in the fault
    fault_duration: np.ndarray  # (event,), s
    orders: np.ndarray  # (event, step, load): shares of the pre-fault loads, in each earlier step

    @property
    def step(self) -> int:
        return self.orders.shape[1]

    def at(self, step: int, rows: np.ndarray | slice = slice(None)) -> Seen:
        """As it was at an earlier step."""
        return Seen(
            self.window[rows, : step + 2],
            self.lowest[rows],
            self.fault_duration[rows],
            self.orders[rows, :step],
        )

    @classmethod
    def sample(cls, buses: int, loads: int) -> Seen:
        return cls(
            np.full((1, 2, buses), 0.8), np.full((1, buses), 0.5), np.full(1, 0.1), np.zeros((1, 0, loads))
        )


class Decision(NamedTuple):
    shares: np.ndarray  # (event, load): of the pre-fault loads, to shed now
    shortfall: np.ndarray  # (event,): the pu by which even that is expected to miss the aim


class Policy:
    def __init__(self, spec: PolicySpec, arrays: Arrays) -> None:
        self.spec, self.arrays = spec, arrays
        self.steps = len(arrays["floor"])

    def with_caution(self, caution: Caution) -> Policy:
        return Policy(self.spec.replace(caution=caution), self.arrays)

    def __call__(self, seen: Seen) -> np.ndarray:
        return self.decide(seen).shares

    def decide(self, seen: Seen, once: bool = False) -> Decision:
        """With `once`, no later order will be given."""
        spec, arrays, (window, *_, orders) = self.spec, self.arrays, seen
        wanted = (seen.step + 2, len(spec.buses)), len(spec.loads)
        if (window.shape[1:], orders.shape[-1]) != wanted or seen.step >= self.steps:
            raise StvsError(
                f"The policy for {spec.case} takes a window of (event, 2 to {self.steps + 1} rows, "
                f"{len(spec.buses)} buses), and orders of (event, two rows fewer, {len(spec.loads)} loads), "
                f"not {window.shape} and {orders.shape}."
            )
        features, slope = describe(seen)
        told = forecast(arrays, (features - arrays["centre"]) / arrays["spread"], slope)
        room = np.maximum(1 - orders.sum(axis=1), 0)
        caution = np.array([spec.caution.once] if once else spec.caution.horizons)[:, None]
        trigger = np.array(spec.caution.first)[np.sign(HORIZONS)[: 1 if once else None], None]
        penalties = spec.caution.penalties[:1] * len(HORIZONS) if once else spec.caution.penalties
        floor, now = self.floor(seen.step, window[:, 0]), window[:, -1:]
        below = np.where((floor > 0) & (now > DEAD), floor - now - told.change, -np.inf)
        need = below + caution * told.doubt
        begun = (room < 1).any(axis=1) | (below + trigger * told.doubt > 0).any(axis=(1, 2))
        gain = told.gain * np.maximum(1 - caution * told.effect_doubt, 0.4)

        shares, shortfall = np.zeros(room.shape), np.zeros(len(room))
        sensitivity, demand = np.exp(arrays["sensitivity"]), arrays["demand"] / arrays["demand"].sum()
        allowed = spec.caution.most - (1 - room) @ demand
        for event in np.flatnonzero(begun & (need > 0).any(axis=(1, 2)) & (allowed > 0.01)):
            horizon, bus = np.nonzero(need[event] > -0.01)
            effect = (
                gain[event, horizon, bus, None] * sensitivity[horizon, bus] * told.strength[event, horizon]
            )
            needs = need[event, horizon, bus]
            # The limit on the total is one more constraint, in a group of its own.
            shares[event] = least_shedding(
                np.vstack([effect, -demand]),
                np.append(needs, -allowed[event]),
                demand,
                (np.zeros_like(demand), room[event]),
                _SPREAD,
                np.append(horizon, len(HORIZONS)),
                [*penalties, FIRM],
            )
            shortfall[event] = np.max(needs - effect @ shares[event], initial=0)
        # Breakers shed whole feeders, so orders are in whole percent.
        return Decision(np.minimum(np.floor(100 * shares + 0.9) / 100, room), shortfall)

    def floor(self, step: int, prefault: np.ndarray) -> np.ndarray:
        """(event, horizon, bus), in pu."""
        scale = prefault if self.spec.relative else np.ones_like(prefault)
        return self.arrays["floor"][step, :, None] * scale[:, None]


def describe(seen: Seen) -> tuple[np.ndarray, np.ndarray]:
    """The network's features, and each bus's rise over the last step. A gap takes the other buses' mean."""
    window, orders, step = seen.window, seen.orders, seen.step
    rows = window[:, [0, *np.maximum(step + np.array([1, 0, -1]), 1)]]
    known = rows > DEAD
    mean = np.where(known, rows, 0).sum(axis=2, keepdims=True) / np.maximum(
        known.sum(axis=2, keepdims=True), 1
    )
    prefault, now, before, earlier = np.where(known, rows, mean).transpose(1, 0, 2)
    latest = [orders[:, step - back] if step >= back else orders[:, :0].sum(axis=1) for back in (1, 2)]
    time = np.tile(np.append(np.arange(_NAMED_STEPS) == step, np.sqrt(step)), (len(window), 1))
    # Buses move together, so what tells them apart is given apart from what they share.
    parts = [prefault, now, now - before, before - earlier, np.fmin(seen.lowest, prefault)]
    levels = [part.mean(axis=1, keepdims=True) for part in parts]
    voltages = [*levels, *(part - level for part, level in zip(parts, levels, strict=True))]
    features = [
        *voltages,
        now.min(axis=1, keepdims=True),
        seen.fault_duration[:, None],
        orders.sum(axis=1),
        *latest,
        time,
    ]
    return np.hstack(features, dtype=np.float32), (now - before).astype(np.float32)


def write_policy(policy: Policy, folder: Path) -> None:
    FORMAT.write(folder, policy.spec.model_dump(mode="json"), policy.arrays)


def load_policy(folder: str | PathLike[str]) -> Policy:
    """Open a folder that `shed` wrote. No code from it runs."""
    _, spec, arrays = FORMAT.read(folder := Path(folder))
    if absent := set(ARRAYS) - set(arrays):
        raise FORMAT.damaged(folder, f"its weights lack the array {min(absent)!r}")
    with FORMAT.reading(folder):
        policy = Policy(PolicySpec(**spec), arrays)
        if arrays["floor"].shape[1:] != (len(HORIZONS),):
            raise ValueError("the array 'floor' has the wrong shape")
        # This finds arrays that do not fit each other, and spares the first event a slow start.
        policy(Seen.sample(len(policy.spec.buses), len(policy.spec.loads)))
    return policy
