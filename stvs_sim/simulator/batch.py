"""Scenarios under way, which can be advanced, read, given new events and branched."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stvs_sim.case.contingency_lists import checked_events
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import MISSING_VOLTAGE, Status, assemble
from stvs_sim.engines.contract import Runs, Trajectories
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.events import TICK, Action, Events, no_events, on_tick
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.scenarios.sequences import Written, encoded, rehearse
from stvs_sim.scenarios.switching import starting_switches, switchings
from stvs_sim.scenarios.table import Scenarios
from stvs_sim.simulator import description

if TYPE_CHECKING:
    import xarray as xr

EVENTS_AT_A_TIME = 16  # of each scenario: an engine is handed a whole network for each


class Batch:
    """Times are in seconds on the dataset's clock, which reads 0 when a scenario's first fault is cleared.

    Every array is over scenarios first. A run's result does not depend on where it was paused or branched.
    """

    def __init__(
        self,
        sampler: Sampler,
        scenarios: Scenarios,
        points: OperatingPoints,
        runs: Runs,
        samples: NDArray[np.float64],
        ids: NDArray[np.int64] | None,
        attrs: Callable[[], dict[str, Any]],
    ) -> None:
        self._sampler, self._model, self._attrs = sampler, sampler.model, attrs
        self._scenarios, self._points, self._runs = scenarios, points, runs
        self._switches = self._shown = starting_switches(self._model, scenarios, scenarios.events)
        self._result: Trajectories | None = None
        self.ids = np.arange(len(scenarios)) if ids is None else ids
        self.samples, self.time = samples, float(samples[0])

    def __len__(self) -> int:
        return len(self.ids)

    def advance(self, until: float | None = None) -> Self:
        """Simulate up to the time `until`, or to the end. Events at that very time show in what is read."""
        end = float(self.samples[-1])
        until = end if until is None else float(on_tick(until))
        if not self.time - TICK <= until <= end + TICK:
            raise StvsError(
                f"The batch is at {self.time:g} s and ends at {end:g} s, so it cannot go to {until:g} s."
            )
        while self._result is None or self.time < until - TICK / 2:
            stop, times = min(until, end), self._switches.times
            if times.shape[1] > EVENTS_AT_A_TIME:
                later = np.where(times > self.time + TICK, times, np.inf)
                stop = min(stop, np.partition(later, EVENTS_AT_A_TIME, axis=1)[:, EVENTS_AT_A_TIME].min())
            before = switchings(self._model, self._points, self._switches, stop - TICK / 2)
            due = (self._switches.times < stop + TICK / 2).any()
            self._shown = self._switches.copy() if due else self._switches
            then = switchings(self._model, self._points, self._shown, stop + TICK / 2)
            self._result, self.time = self._runs.advance(stop, before, then), stop
        return self

    def add_events(self, events: Iterable[Mapping[str, Any]], rows: ArrayLike | None = None) -> Self:
        """Give all scenarios, or those at the positions `rows`, more events. `at` is on the batch's clock."""
        written = Written("add_events", checked_events(list(events), "add_events"))
        chosen, (new,) = self._positions(rows), encoded(self._model, [written])
        for time in new["time"][new["action"] != Action.NONE]:
            self._check_time(time)
        added = no_events(len(self), len(new))
        added[chosen] = new
        switches = self._switches.copy()
        switches.add(added)
        titled = [Written(f"add_events: scenario {each}", written.events) for each in self.ids]
        rehearse(self._model, switches, titled, switches.events.shape[1] - len(new))
        return self._queue(added)

    def shed(self, shares: ArrayLike, at: float | None = None) -> Self:
        """Shed `shares` (scenario, load) of the pre-fault loads, now or `at` a later time."""
        loads = self._model.topology.loads
        shares = np.asarray(shares, dtype=float)
        if shares.shape not in ((len(self), len(loads)), (len(loads),)) or not np.all(
            (shares >= 0) & (shares <= 1)
        ):
            raise StvsError(
                f"shed takes shares from 0 to 1, for {len(self)} scenarios by {len(loads)} loads."
            )
        shares, at = np.broadcast_to(shares, (len(self), len(loads))), self.time if at is None else at
        self._check_time(at)
        rows, positions = np.nonzero(shares)
        slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
        added = no_events(len(self), slots.max(initial=-1) + 1)
        fields = {"time": on_tick(at), "action": Action.SHED, "element": loads.start + positions}
        for name, values in (fields | {"share": shares[rows, positions]}).items():
            added[name][rows, slots] = values
        return self._queue(added) if len(rows) else self

    def branch(self, rows: ArrayLike | None = None) -> Self:
        """A new batch with the same past: a copy of all, or of the positions `rows`, which may repeat."""
        other, rows = copy(self), self._positions(rows)
        other._scenarios, other._points = self._scenarios.take(rows), self._points.take(rows)
        other._switches, other._shown = self._switches.take(rows), self._shown.take(rows)
        other._runs, other.ids = self._runs.take(rows), self.ids[rows]
        other._result = self._result and other._runs.result
        return other

    @property
    def buses(self) -> list[int]:
        return self._model.stored_buses

    @property
    def loads(self) -> list[str]:
        return [load["name"] for load in self._model.study.grid["PQ"]]

    @property
    def status(self) -> NDArray[np.int8]:
        return self._present.status.copy()

    @property
    def voltage(self) -> NDArray[np.float64]:
        """(scenario, bus): the magnitude now, in pu. NaN in a run that has failed or ended early."""
        return np.where(self._valid[:, None], self._present.present_voltage, np.nan)

    @property
    def stored_voltage(self) -> NDArray[np.int16]:
        """(scenario, sample, bus): the samples so far, in a dataset's stored form."""
        voltage, valid = self._present.voltage, self._valid
        return voltage if valid.all() else np.where(valid[:, None, None], voltage, np.int16(MISSING_VOLTAGE))

    @property
    def lost_synchronism(self) -> NDArray[np.bool_]:
        return self._present.lost_synchronism & self._valid

    @property
    def deenergised(self) -> NDArray[np.bool_]:
        """(scenario, bus): whether an event has cut it off, at some time up to now."""
        return self.advance(self.time)._shown.was_dead[:, self._model.stored_positions]

    @property
    def prefault_voltage(self) -> NDArray[np.float64]:
        return self._points.magnitude[:, self._model.stored_positions]

    @property
    def prefault_load(self) -> NDArray[np.float64]:
        """(scenario, load), in MW."""
        return description.sum_by_load(self._model, self._unit_demand)

    @property
    def load_lost(self) -> NDArray[np.float64]:
        """The pre-fault load that is tripped, shed or cut off by now, in MW."""
        lost = description.sum_by_load(self._model, self._unit_demand * (1 - self._present.remaining))
        # A load that feeds the grid is no demand.
        return np.where(self._valid, (lost * (self.prefault_load > 0)).sum(axis=1), np.nan)

    def dataset(self) -> xr.Dataset:
        """The runs so far, as a sweep would store them. Samples that are yet to come are NaN."""
        coords = {"scenario": self.ids, **description.coords(self._sampler, self.samples)}
        return assemble(
            {name: np.array(values) for name, values in self.arrays().items()}, coords, self._attrs()
        )

    def arrays(self) -> dict[str, NDArray]:
        """The dataset's variables, in their stored types."""
        result, model = self._present, self._model
        signals = {name: description.by_owner(model, name, values) for name, values in result.signals.items()}
        if not self._valid.all():  # a failed run leaves nothing that could be taken for physics
            valid = self._valid[:, None, None]
            signals = {name: np.where(valid, values, np.nan) for name, values in signals.items()}
        return {
            "voltage": self.stored_voltage,
            "status": result.status,
            "lost_synchronism": self.lost_synchronism,
            "load_lost": self.load_lost,
            "deenergised": self.deenergised,
            **description.before_the_events(self._sampler, self._scenarios, self._points),
            **signals,
        }

    @property
    def _present(self) -> Trajectories:
        self.advance(self.time)
        assert self._result is not None
        return self._result

    @property
    def _valid(self) -> NDArray[np.bool_]:
        return self._present.status == Status.VALID

    @property
    def _unit_demand(self) -> NDArray[np.float64]:
        return self._points.power.real * self._model.study.grid.base_mva

    def _positions(self, rows: ArrayLike | None) -> NDArray[np.int64]:
        try:
            return np.atleast_1d(np.arange(len(self))[slice(None) if rows is None else np.asarray(rows)])
        except IndexError as error:
            raise StvsError(f"rows are positions among the batch's {len(self)} scenarios: {error}.") from None

    def _check_time(self, time: float) -> None:
        if not self.time - TICK / 2 <= time <= self.samples[-1] or self.time >= self.samples[-1]:
            raise StvsError(
                f"The batch is at {self.time:g} s and ends at {self.samples[-1]:g} s, so it takes no event at "
                f"{time:g} s. Time 0 is the clearing of the first fault."
            )

    def _queue(self, events: Events) -> Self:
        self._switches.add(events)
        if (events["time"] < self.time + TICK).any():
            self._result = None
        return self
