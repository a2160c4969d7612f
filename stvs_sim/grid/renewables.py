"""Adds a case's PV and wind plants, and its STATCOMs, to its grid."""

from stvs_sim.case import Case
from stvs_sim.case.plants import Renewable
from stvs_sim.case.values import Range, ends
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import UNLIMITED, Grid, Record

# Typical settings of the WECC generic models, on the plant's rating.
_CONVERTER = {
    "Tg": 0.02, "Tfltr": 0.02, "Rrpwr": 10.0, "Iqrmax": 99.0, "Iqrmin": -99.0,
    "Lvplsw": 1, "Lvpl1": 1.22, "Brkpt": 0.9, "Zerox": 0.4, "Lvpnt0": 0.4, "Lvpnt1": 0.8,
    "Volim": 1.2, "Khv": 0.7, "Iolim": -1.3,
}  # fmt: skip
# Unity power factor. Outside 0.9 to 1.1 pu, reactive current takes priority.
_CONTROLS = {
    "PFFLAG": 0, "VFLAG": 0, "QFLAG": 0, "PQFLAG": 0,
    "Vdip": 0.9, "Vup": 1.1, "Vref0": 1.0, "dbd1": -0.1, "dbd2": 0.1, "Iqh1": UNLIMITED, "Iql1": -UNLIMITED,
    "Trv": 0.02, "Tiq": 0.02, "Tpord": 0.02, "PMAX": 1.05, "dPmax": 99.0, "dPmin": -99.0,
    **{f"I{axis}{point}": UNLIMITED for axis in "pq" for point in "1234"},
}  # fmt: skip
_DRIVE_TRAIN = {"H": 5.0, "Htfrac": 0.875, "Freq1": 1.88, "Dshaft": 1.5}


def add_plants(grid: Grid, case: Case) -> list[str]:
    """Add the case's plants after the grid's own generators, and then its STATCOMs. Returns the plants' names."""
    names = []
    for plant in case.renewables:
        unit = _add_unit(grid, plant.kind, plant.bus, plant.mva, "renewables", f"{plant.kind} plant")
        _add_plant(grid, plant, unit)
        names.append(unit["gen"])
    for statcom in case.statcom:
        unit = _add_unit(grid, "statcom", statcom.bus, statcom.mvar, "statcom", "STATCOM")
        _add(grid, "Statcom", unit["gen"], **unit, droop=statcom.droop, T=statcom.time_constant)
    return names


def _add(grid: Grid, model: str, name: str, /, **record: object) -> None:
    grid.devices.setdefault(model, []).append({"idx": name, "name": name, **record})


def _add_unit(grid: Grid, kind: str, number: int, rating: float | Range, key: str, what: str) -> Record:
    """Add an idle generator, and return what a converter needs to stand for it."""
    bus = next((bus for bus in grid["Bus"] if bus["idx"] == number), None)
    if bus is None or number in grid.internal_buses:
        raise StvsError(f"{key}: the grid has no bus {number} for the {what}.")
    name = f"{kind} {number}"
    if twins := sum(other["name"].partition("#")[0] == name for other in grid["PV"]):
        name += f"#{twins + 1}"
    idle = dict.fromkeys(("p0", "q0", "pmin", "pmax"), 0.0)
    _add(grid, "PV", name, bus=number, Sn=rating, Vn=bus["Vn"], v0=bus["v0"], **idle)
    return {"bus": number, "gen": name, "Sn": rating}


def _add_plant(grid: Grid, plant: Renewable, unit: Record) -> None:
    name, is_wind = unit["gen"], plant.kind == "wind"
    _add(grid, "REGCA1", name, **unit, **_CONVERTER)
    own = {"Imax": plant.current_limit, "Kqv": plant.reactive_gain, "PFLAG": int(is_wind)}
    _add(grid, "REECA1", name, reg=name, busr=plant.bus, **own, **_CONTROLS)
    if is_wind:
        _add(grid, "WTDTA1", name, ree=name, **_DRIVE_TRAIN)
    for number, trip in enumerate(plant.ride_through, start=1):
        side = 1 if ends(trip.voltage)[0] > 1 else -1
        _add(grid, "RideThroughStage", f"{name} stage {number}", reg=name, side=side, **dict(trip))
