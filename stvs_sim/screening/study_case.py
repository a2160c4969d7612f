"""Makes a case ready for screening: the grid as written, nothing sampled, and N-1 unless it lists contingencies."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from stvs_sim.case import Case
from stvs_sim.case.contingency import Contingency, Event
from stvs_sim.case.values import Range, map_ranges
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.records import Record
from stvs_sim.scenarios.sampling import plant_output
from stvs_sim.screening.criteria import Criteria
from stvs_sim.simulator.trial import prepare_with_consent

SAMPLE_RATE = 30.0  # 1/s
CLEARING_CYCLES = ((300.0, 4), (200.0, 5), (0.0, 6))  # from this many kV up


class Scope(NamedTuple):
    """A contingency is screened if one of its elements touches a bus that meets all of these."""

    areas: tuple[int, ...] = ()
    zones: tuple[int, ...] = ()
    min_kv: float | None = None
    max_kv: float | None = None

    def holds(self, bus: Record) -> bool:
        in_place = all(
            not own or bus.get(key, 1) in own for key, own in (("area", self.areas), ("zone", self.zones))
        )
        return in_place and (self.min_kv or 0) <= bus["Vn"] <= (self.max_kv or bus["Vn"])

    def __str__(self) -> str:
        parts = [
            f"{key} {', '.join(map(str, own))}"
            for key, own in (("area", self.areas), ("zone", self.zones))
            if own
        ]
        limits = [f"{word} {kv:g} kV" for word, kv in (("from", self.min_kv), ("up to", self.max_kv)) if kv]
        return "; ".join(parts + limits)


def ready_to_screen(case: Case, criteria: Criteria, scope: Scope, engine: str) -> tuple[Case, list[str]]:
    """The case to run, and a sentence for each thing that was assumed."""
    given, (case, assumptions) = case, _unsampled(case)
    model = prepare_with_consent(case, engine == "compiled").model_of(case)
    if listed := case.contingency:
        assumptions.append("The contingencies are those that the case lists.")
    else:
        clearing = sum(given.fault.duration) / 2 if "duration" in given.fault.model_fields_set else None
        listed = tuple(_single_contingencies(model, clearing))
        cycles = "4 cycles from 300 kV, 5 from 200 kV and 6 below"
        assumptions.append(
            "The contingencies are N-1: a bolted three-phase fault at each end of each line and transformer, cleared "
            f"by opening it after {f'{clearing:g} s' if clearing else cycles}, and the loss of each generator."
        )
    if str(scope):
        listed = tuple(each for each in listed if any(map(scope.holds, _buses_of(model, each))))
        assumptions.append(f"Only contingencies that touch these buses are screened: {scope}.")
    if not listed:
        raise StvsError(f"No contingency touches a bus with {scope}.")
    has_loads = any(load["p0"] > 0 for load in model.study.grid["PQ"])
    spans = (max(event.at for event in each.events) - _first_clearing(each) for each in listed)
    sweep = {"buses": "loads" if has_loads else "all", "sample_rate": SAMPLE_RATE, "duration": 0.0}
    sweep |= case.sweep.model_dump(exclude_unset=True)
    sweep |= {"scenarios": len(listed), "duration": max(criteria.duration + max(spans), sweep["duration"])}
    return case.model_copy(update={"contingency": listed}).with_sweep(**sweep), assumptions


def _first_clearing(contingency: Contingency) -> float:
    """No later than the run's time 0: the first fault ends with an event after it, at the earliest."""
    events = contingency.events
    if not (faults := [event.at for event in events if event.fault]):
        return min(event.at for event in events)
    return min((event.at for event in events if event.at > min(faults)), default=min(faults))


def _unsampled(case: Case) -> tuple[Case, list[str]]:
    middles: dict[str, float] = {}

    def middle(key: str, low: float, high: float) -> float:
        return middles.setdefault(key, (low + high) / 2) if low < high else low

    def of_range(key: str, value: Range) -> float:
        return middle(key, value.low, value.high)

    level, motors = (
        middle(f"load.{key}", *getattr(case.load, key)) if key in case.load.model_fields_set else written
        for key, written in (("level", 1.0), ("motor_share", 0.0))
    )
    outputs = [float(plant_output(plant, 0.5)) for plant in case.renewables]
    plants = [
        plant.model_copy(update={"output": (p, p)}) for plant, p in zip(case.renewables, outputs, strict=True)
    ]
    changes = {
        "load": case.load.model_copy(update={"level": (level, level), "motor_share": (motors, motors)}),
        "renewables": tuple(plants),
        "grid": case.grid.model_copy(update={"random_outages": (0, 0)}),
    }
    fixed = map_ranges(case.model_copy(update=changes), of_range)
    assumptions = [
        f"Each load is at {100 * level:g}% of its value in the grid's data.",
        "A load that has no model in the grid's data or the case is "
        + (f"{100 * motors:g}% motors, and otherwise static." if motors else "static: it cannot stall."),
    ]
    if middles:
        values = ", ".join(f"{key} = {value:g}" for key, value in middles.items())
        assumptions.append(f"The case's ranges are taken at their middles: {values}.")
    if outputs:
        shares = ", ".join(f"{100 * output:.0f}%" for output in outputs)
        assumptions.append(
            f"The case's renewable plants give their median outputs: {shares} of their ratings."
        )
    if case.grid.outages:
        assumptions.append(f"Out of service beforehand: {', '.join(case.grid.outages)}.")
    if case.grid.random_outages[1]:
        assumptions.append("The case's random outages are not drawn.")
    return fixed, assumptions


def _single_contingencies(model: GridModel, clearing: float | None) -> Iterator[Contingency]:
    grid, topology = model.study.grid, model.topology
    kilovolts, internal = {bus["idx"]: bus["Vn"] for bus in grid["Bus"]}, set(grid.internal_buses)
    out = {topology.find_outage(name, "grid.outages") for name in model.case.grid.outages}
    # The windings that meet at a transformer's star point open together.
    windings = defaultdict(list)
    for branch, line in enumerate(grid["Line"]):
        for star in internal.intersection((line["bus1"], line["bus2"])) if branch not in out else ():
            windings[star].append(branch)
    for branch, line in enumerate(grid["Line"]):
        ends = (line["bus1"], line["bus2"])
        opened = dict.fromkeys([branch, *(winding for end in ends for winding in windings.get(end, ()))])
        for location, bus in enumerate(ends if branch not in out else ()):
            if bus not in internal:
                cycles = next(count for least, count in CLEARING_CYCLES if kilovolts[bus] >= least)
                at = clearing or cycles / grid.frequency
                events = [Event(at=0.0, fault=topology.names[branch], location=float(location))]
                events += [Event(at=at, open=topology.names[each]) for each in opened]
                yield Contingency(name=f"{topology.names[branch]}, fault at {bus}", events=tuple(events))
    for unit in (*topology.generators, *topology.plants):
        if unit not in out:
            yield Contingency(
                name=f"loss of {topology.names[unit]}", events=(Event(at=0.0, open=topology.names[unit]),)
            )


def _buses_of(model: GridModel, contingency: Contingency) -> Iterator[Record]:
    grid, ends = model.study.grid, model.network.ends
    for event in contingency.events:
        source = f"{event.place}: contingency {contingency.name!r}".removeprefix(": ")
        for position in model.topology.buses_of(model.topology.find(event.element, source).element):
            # A star point, or a generator's terminal, has no area or level of its own: its neighbours' count.
            inner = grid["Bus"][position]["idx"] in grid.internal_buses
            places = set(ends[(ends == position).any(axis=1)].flat) - {position} if inner else [position]
            yield from (grid["Bus"][place] for place in places)
