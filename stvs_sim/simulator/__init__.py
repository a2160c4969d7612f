"""A case made ready to run: it takes tables of scenarios, whole or a stretch of time at a time."""

import math
from copy import copy
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from stvs_sim.case import Case, load_case
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.dataset import THERMAL_DURATION, Status
from stvs_sim.engines.contract import LONGEST_STEP, Engine
from stvs_sim.grid.load_records import trips_thermally
from stvs_sim.grid.records import Grid
from stvs_sim.scenarios.sampling import Sampler
from stvs_sim.scenarios.table import Scenarios
from stvs_sim.simulator import description
from stvs_sim.simulator.batch import Batch
from stvs_sim.simulator.preparation import report
from stvs_sim.simulator.step_choice import pilot_count, settled_step
from stvs_sim.simulator.trial import prepare_with_consent, starting_status, try_operating_range
from stvs_sim.sweeps.runner import Sweep, collect

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

ENGINES = ("compiled", "andes")
PREFAULT_TIME = 0.1  # s recorded before the earliest event
MAX_RUN_VALUES = 10_000_000  # samples times recorded signals, in one run


class Simulator:
    """Reads a case's grid, compiles its plants and chooses the time step, once.

    `case` is a `Case`, a case file or a bundled name. `grid` stands in for the one that the case names.
    """

    def __init__(
        self, case: Case | str | PathLike[str], engine: str = "compiled", grid: Grid | None = None
    ) -> None:
        if engine not in ENGINES:
            raise StvsError(f"There is no engine {engine!r}. {suggest(engine, ENGINES)}")
        self.case = case if isinstance(case, Case) else load_case(case)
        compiled = engine == "compiled"
        prepared = prepare_with_consent(self.case, compiled, grid)
        if trips_thermally(prepared.study.grid) and "duration" not in self.case.sweep.model_fields_set:
            self.case = self.case.with_sweep(duration=THERMAL_DURATION)
        self.model, self.dispatcher, self.programs = (
            prepared.model_of(self.case),
            prepared.dispatcher,
            prepared.programs,
        )
        self.sampler = Sampler(self.model)
        self._values_per_run(self.sampler.lead)
        report(self.model.study.grid, "Trying the operating points.")
        try_operating_range(self.sampler, self.dispatcher)
        self._use(engine, self.case.sweep.step or LONGEST_STEP)
        if compiled and self.case.sweep.step is None:
            report(self.model.study.grid, "Choosing the time step, which sweep.step would skip.")
            count = pilot_count(self.model.network.size)
            pilots = self.sampler.draw(0, min(count, len(self.case.contingency) or count))
            self.step = settled_step(lambda step: self.with_engine(engine, step)._started(pilots))

    def with_engine(self, engine: str, step: float | None = None) -> Self:
        """This simulator on another engine, or with another longest step, in s."""
        if engine == "compiled" and not self.programs:
            raise StvsError(
                "This simulator was made for ANDES's solver, and compiled nothing. Make a new one."
            )
        other = copy(self)
        other._use(engine, step or self.step)
        return other

    def sample(self, n: int | None = None, first: int = 0) -> pd.DataFrame:
        """`n` scenarios of the case's sweep, from the id `first`, as a table that can be edited and run."""
        from stvs_sim.scenarios.frame import to_frame

        count = self.case.with_sweep(scenarios=n).sweep.scenarios
        return to_frame(self.sampler, self.sampler.draw(first, count), first)

    def run(self, table: Any = None, jobs: int | None = None) -> xr.Dataset:
        """The dataset of a table's scenarios or, with none, of the case's own sweep."""
        return collect(self.sweep(table), jobs)

    def start(self, table: Any) -> Batch:
        """A table's scenarios at rest, to be advanced. Here a fault may wait for later events to clear it."""
        return self._started(*self._read(table, open_ended=True))

    def sweep(self, table: Any = None) -> Sweep:
        """The work of `run`, in the form that workers and files take."""
        if table is None:
            draw, ids, lead = self.sampler.draw, np.arange(self.case.sweep.scenarios), self.sampler.lead
        else:
            scenarios, ids = self._read(table)
            draw, lead = partial(_rows, scenarios), self._lead(scenarios)
        return Sweep(
            run=partial(self._arrays, draw, lead),
            coords={"scenario": ids, **description.coords(self.sampler, self._samples(lead))},
            attrs=self.attrs,
            values_per_run=self._values_per_run(lead),
            state_per_run=self.engine.state_size,
        )

    @property
    def attrs(self) -> dict[str, Any]:
        return description.attrs(self.model, self.engine_name, self.step)

    def _use(self, engine: str, step: float) -> None:
        self.engine: Engine
        if engine != getattr(self, "engine_name", None):
            # Imported here, so that workers load only the one in use.
            if engine == "compiled":
                from stvs_sim.engines.compiled.engine import CompiledEngine

                self.engine = CompiledEngine(self.model, self.programs)
            else:
                from stvs_sim.engines.reference import ReferenceEngine

                self.engine = ReferenceEngine(self.model)
        self.engine.prepare(step)
        self.engine_name, self.step = engine, step

    def _read(self, table: Any, open_ended: bool = False) -> tuple[Scenarios, NDArray[np.int64]]:
        if isinstance(table, Scenarios):
            return table, np.arange(len(table))
        from stvs_sim.scenarios.frame import from_frame

        return from_frame(self.sampler, table, open_ended)

    def _lead(self, scenarios: Scenarios) -> float:
        return max(self.sampler.lead, -scenarios.events["time"].min())

    def _samples(self, lead: float) -> NDArray[np.float64]:
        rate = self.case.sweep.sample_rate
        before, after = (
            math.ceil(span * rate - 1e-6) for span in (lead + PREFAULT_TIME, self.case.sweep.duration)
        )
        return np.arange(-before, after + 1) / rate

    def _values_per_run(self, lead: float) -> int:
        sweep, buses = self.case.sweep, len(self.model.stored_buses)
        width = buses + sum(len(self.model.recorded_units(name)) or buses for name in sweep.record)
        if (values := round((sweep.duration + lead) * sweep.sample_rate * width)) > MAX_RUN_VALUES:
            raise StvsError(
                f"One run would hold {values:,} values, and the limit is {MAX_RUN_VALUES:,}. Lower "
                "sweep.duration or sweep.sample_rate, store fewer sweep.buses, or record fewer signals."
            )
        return max(values, 1)

    def _started(
        self,
        scenarios: Scenarios,
        ids: NDArray | None = None,
        lead: float | None = None,
        crashed: bool = False,
    ) -> Batch:
        points = self.dispatcher.solve(scenarios)
        status = starting_status(self.model, points)
        if crashed:
            status[:] = Status.CRASHED
        samples = self._samples(self._lead(scenarios) if lead is None else lead)
        runs = self.engine.start(points, scenarios.lines_out, status, samples, self.step)
        return Batch(self.sampler, scenarios, points, runs, samples, ids, lambda: self.attrs)

    def _arrays(
        self, draw: Any, lead: float, first: int, count: int, crashed: bool = False
    ) -> dict[str, NDArray]:
        """The dataset's variables for `count` scenarios from `first`. With `crashed`, each has just that status."""
        return self._started(draw(first, count), lead=lead, crashed=crashed).advance().arrays()


def _rows(scenarios: Scenarios, first: int, count: int) -> Scenarios:
    return scenarios.take(slice(first, first + count))


def simulate(
    case: Case,
    n: int | None = None,
    seed: int | None = None,
    engine: str = "compiled",
    jobs: int | None = None,
) -> xr.Dataset:
    """Run `n` scenarios of `case` and return the dataset that `python -m stvs_sim.sweep` would write."""
    return Simulator(case.with_sweep(scenarios=n, seed=seed), engine).run(jobs=jobs)
