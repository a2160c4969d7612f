"""Adds a case's PV and wind plants to its grid."""

from stvs_sim.case import Case
from stvs_sim.case.plants import Renewable
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import Grid

CURRENT_LIMIT = 1.1  # pu on the plant's rating
UNLIMITED = 9999.0

# Typical settings of the WECC generic models, on the plant's rating.
_CONVERTER = {
    "Tg": 0.02, "Tfltr": 0.02, "Rrpwr": 10.0, "Iqrmax": 99.0, "Iqrmin": -99.0,
    "Lvplsw": 1, "Lvpl1": 1.22, "Brkpt": 0.9, "Zerox": 0.4, "Lvpnt0": 0.4, "Lvpnt1": 0.8,
    "Volim": 1.2, "Khv": 0.7, "Iolim": -CURRENT_LIMIT,
}  # fmt: skip
# Unity power factor. Outside 0.9 to 1.1 pu, reactive current with a gain of 2 takes priority.
_CONTROLS = {
    "PFFLAG": 0, "VFLAG": 0, "QFLAG": 0, "PQFLAG": 0,
    "Vdip": 0.9, "Vup": 1.1, "Vref0": 1.0, "dbd1": -0.1, "dbd2": 0.1, "Kqv": 2.0,
    "Trv": 0.02, "Tiq": 0.02, "Tpord": 0.02, "PMAX": 1.05, "Imax": CURRENT_LIMIT,
    "Iqh1": CURRENT_LIMIT, "Iql1": -CURRENT_LIMIT, "dPmax": 99.0, "dPmin": -99.0, "QMax": 1.0, "VMAX": 1.1,
    **{f"I{axis}{point}": UNLIMITED for axis in "pq" for point in "1234"},
}  # fmt: skip
_DRIVE_TRAIN = {"H": 5.0, "Htfrac": 0.875, "Freq1": 1.88, "Dshaft": 1.5}


def add_plants(grid: Grid, case: Case) -> list[str]:
    """Add the case's plants after the grid's own generators, and return their names."""
    plant_names: list[str] = []
    for plant in case.renewables:
        name = f"{plant.kind} {plant.bus}"
        twins = sum(other.partition("#")[0] == name for other in plant_names)
        plant_names.append(f"{name}#{twins + 1}" if twins else name)
        _add_plant(grid, plant, plant_names[-1])
    return plant_names


def _add(grid: Grid, model: str, name: str, /, **record: object) -> None:
    grid.devices.setdefault(model, []).append({"idx": name, "name": name, **record})


def _add_plant(grid: Grid, plant: Renewable, name: str) -> None:
    bus = next((bus for bus in grid["Bus"] if bus["idx"] == plant.bus), None)
    if bus is None or plant.bus in grid.internal_buses:
        raise StvsError(f"renewables: the grid has no bus {plant.bus} for the {plant.kind} plant.")
    idle = dict.fromkeys(("p0", "q0", "pmin", "pmax"), 0.0)
    _add(grid, "PV", name, bus=plant.bus, Sn=plant.mva, Vn=bus["Vn"], v0=bus["v0"], **idle)
    _add(grid, "REGCA1", name, bus=plant.bus, gen=name, Sn=plant.mva, **_CONVERTER)
    _add(grid, "REECA1", name, reg=name, busr=plant.bus, PFLAG=int(plant.kind == "wind"), **_CONTROLS)
    if plant.kind == "wind":
        _add(grid, "WTDTA1", name, ree=name, **_DRIVE_TRAIN)
