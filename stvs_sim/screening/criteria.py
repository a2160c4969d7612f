"""Voltage recovery criteria as data, and the verdict that they give each bus."""

from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from stvs_sim.case.values import NonNegative, Positive
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import Table, read_toml, validate

PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
HOLD = 5.0  # s for which an envelope's last step is watched
_EARLY = 1e-6  # s; a sample this much before a time counts as at it

_Voltage = Annotated[Positive, Field(le=1.2)]  # pu, or a share of the pre-fault voltage
_Time = Annotated[NonNegative, Field(le=120)]  # s


class Step(Table):
    """From `after` on, until the next step, the voltage must be at least `voltage`."""

    after: _Time
    voltage: _Voltage


class Recovery(Table):
    """The voltage must reach `voltage` at some time `within` this long."""

    voltage: _Voltage
    within: _Time


class Dip(Table):
    """Once it has recovered, the voltage may be below `voltage` for `longest` on end, and no more."""

    voltage: _Voltage
    longest: _Time


class BusVerdicts(NamedTuple):
    """By bus, for one run."""

    broken: NDArray[np.int64]  # the position in `Criteria.rules` of the first that it breaks, or -1
    # In s on the criteria's clock: after it the bus stays recovered. It is inf for never.
    recovery_time: NDArray[np.float64]
    lowest: NDArray[np.float64]  # after clearing, in the criteria's unit


class Criteria(Table):
    name: str
    source: str = "The user's own."
    relative_to: Literal["nominal", "prefault"] = "nominal"
    clock: Literal["clearing", "event"] = "clearing"  # what the times count from
    envelope: tuple[Step, ...] = ()
    recovery: Recovery | None = None
    dips: tuple[Dip, ...] = ()

    @model_validator(mode="after")
    def _can_judge(self) -> Self:
        if not (self.envelope or self.recovery or self.dips):
            raise ValueError("there is no rule: give envelope, recovery or dips")
        if any(step.after >= later.after for step, later in pairwise(self.envelope)):
            raise ValueError("envelope: each step's `after` must be later than the one before")
        return self

    @property
    def duration(self) -> float:
        """How long a run must last, in s."""
        ends = [step.after + HOLD for step in self.envelope]
        longest_dip = max((dip.longest for dip in self.dips), default=0.0)
        return max(*ends, (self.recovery.within if self.recovery else HOLD) + longest_dip, 1.0)

    @property
    def recovered(self) -> float:
        """The highest level that a rule asks for, which a bus's recovery time is measured against."""
        return max(rule.voltage for rule in (*self.envelope, self.recovery, *self.dips) if rule)

    @property
    def rules(self) -> list[str]:
        def level(voltage: float) -> str:
            return f"{voltage:g} pu" if self.relative_to == "nominal" else f"{100 * voltage:g}% of pre-fault"

        start = "clearing" if self.clock == "clearing" else "the event"
        rules = [
            f"at least {level(step.voltage)} from {step.after:g} s after {start}" for step in self.envelope
        ]
        if self.recovery:
            rules.append(
                f"back to {level(self.recovery.voltage)} within {self.recovery.within:g} s of {start}"
            )
        return rules + [
            f"{'once back, ' * bool(self.recovery)}not below {level(dip.voltage)} for over {dip.longest:g} s"
            for dip in self.dips
        ]

    def floor(self, times: ArrayLike) -> NDArray[np.float64]:
        """The envelope at `times` on the criteria's clock, and 0 before its first step."""
        return np.array([0.0, *(step.voltage for step in self.envelope)])[self._steps_begun(times)]

    def _steps_begun(self, times: ArrayLike) -> NDArray[np.intp]:
        return np.searchsorted([step.after - _EARLY for step in self.envelope], np.asarray(times))

    def origin(self, began: float, cleared: float) -> float:
        """The time at which the criteria's clock reads 0."""
        return cleared if self.clock == "clearing" else began

    def judge(
        self, times: NDArray, voltage: NDArray, prefault: NDArray, began: float, cleared: float
    ) -> BusVerdicts:
        """One run's `voltage` (time, bus), in pu. Its disturbance `began`, and its last fault was `cleared`.

        With no fault the two are equal, and the dips count from the start. A missing sample breaks no rule.
        """
        judged = slice(np.searchsorted(times, cleared - _EARLY), None)
        times = times[judged] - self.origin(began, cleared)
        voltage = voltage[judged] / prefault if self.relative_to == "prefault" else voltage[judged]
        lowest = np.fmin.reduce(voltage, axis=0, initial=np.inf).astype(float)
        verdicts = BusVerdicts(np.full(len(lowest), -1), np.zeros(len(lowest)), lowest)
        # Stored voltages have four decimals, and one that is on a limit keeps it.
        if not len(low := np.flatnonzero(lowest + 1e-6 < self.recovered)):
            return verdicts
        voltage, missing = voltage[:, low] + 1e-6, np.isnan(voltage[:, low])
        step = self._steps_begun(times)[:, None]
        under = voltage < self.floor(times)[:, None]
        broken = [(under & (step == index + 1)).any(axis=0) for index in range(len(self.envelope))]
        counts = np.ones(voltage.shape, dtype=bool)
        if self.recovery:
            back = voltage >= self.recovery.voltage
            broken.append(~(back | missing)[times <= self.recovery.within + _EARLY].any(axis=0))
            counts = np.logical_or.accumulate(back, axis=0) | (began == cleared)
        broken += [
            _longest(times, counts & (voltage < dip.voltage)) > dip.longest + _EARLY for dip in self.dips
        ]
        verdicts.broken[low] = np.where(np.any(broken, axis=0), np.argmax(broken, axis=0), -1)
        last_low = len(times) - ((voltage < self.recovered) | missing)[::-1].argmax(axis=0)
        verdicts.recovery_time[low] = np.append(times, np.inf)[last_low]
        return verdicts


def _longest(times: NDArray, below: NDArray[np.bool_]) -> NDArray[np.float64]:
    """By column: the longest time (s) that it is `below` on end. A sample lasts until the next."""
    interval = times[-1] - times[-2] if len(times) > 1 else 0.0
    last_above = np.maximum.accumulate(np.where(below, times[0] - interval, times[:, None]), axis=0)
    return (times[:, None] - last_above).max(axis=0)


def load_criteria(source: str | PathLike[str]) -> Criteria:
    """A preset by its name, or a TOML file."""
    if not (path := Path(source)).is_file():
        if str(source).lower() not in PRESETS:
            raise StvsError(
                f"{source} is neither a criteria file nor a preset. {suggest(path.stem.lower(), PRESETS)}"
            )
        path = PRESETS[str(source).lower()]
    return validate(Criteria, {"name": path.stem} | read_toml(path, "criteria file"), str(path))
