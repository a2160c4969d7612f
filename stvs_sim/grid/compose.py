"""Adds a case's renewable plants and motor loads to its grid."""

from copy import deepcopy
from dataclasses import dataclass

from stvs_sim.case import Case
from stvs_sim.case.load import AirConditioner, Motor
from stvs_sim.case.plants import Renewable
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import Grid, Record

CURRENT_LIMIT = 1.1  # pu on the plant's rating

# Typical settings of the WECC generic models, on the plant's rating.
_CONVERTER = {
    "Tg": 0.02, "Tfltr": 0.02, "Rrpwr": 10.0, "Iqrmax": 99.0, "Iqrmin": -99.0,
    "Lvplsw": 1, "Lvpl1": 1.22, "Brkpt": 0.9, "Zerox": 0.4, "Lvpnt0": 0.4, "Lvpnt1": 0.8,
    "Volim": 1.2, "Khv": 0.7, "Iolim": -CURRENT_LIMIT,
}  # fmt: skip
# Unity power factor. Outside 0.9 to 1.1 pu, reactive current with a gain of 2 takes priority.
_CONTROLS = {
    "PFFLAG": 0, "VFLAG": 0, "QFLAG": 0, "PFLAG": 0, "PQFLAG": 0,
    "Vdip": 0.9, "Vup": 1.1, "Vref0": 1.0, "dbd1": -0.1, "dbd2": 0.1, "Kqv": 2.0,
    "Trv": 0.02, "Tiq": 0.02, "Tpord": 0.02, "PMAX": 1.05, "Imax": CURRENT_LIMIT,
    **{f"I{axis}{point}": CURRENT_LIMIT for axis in "pq" for point in "1234"},
}  # fmt: skip
_DRIVE_TRAIN = {"H": 5.0, "Htfrac": 0.875, "Freq1": 11.8, "Dshaft": 1.5}  # Freq1 is in rad/s


@dataclass(frozen=True)
class MotorLoad:
    name: str
    load: int  # position among the grid's loads
    weight: float  # its part of the load's motor share
    whole_load: bool  # the grid's data make this load one motor, whatever the motor share is


@dataclass(frozen=True)
class StudyGrid:
    """A grid with everything on it. Its *units* are `grid.generators` and then `motors`."""

    grid: Grid
    plant_names: list[str]  # of the case's renewables, which are the last of `grid.generators`
    motors: list[MotorLoad]

    @property
    def own_generators(self) -> list[Record]:
        """The generators of the grid's data, which hold their bus voltages."""
        generators = self.grid.generators
        return generators[: len(generators) - len(self.plant_names)]

    @property
    def unit_names(self) -> list[str]:
        return [unit["name"] for unit in self.grid.generators] + [motor.name for motor in self.motors]


def compose(grid: Grid, case: Case) -> StudyGrid:
    grid = deepcopy(grid)
    plant_names: list[str] = []
    for plant in case.renewables:
        name = f"{plant.kind} {plant.bus}"
        twins = sum(other.partition("#")[0] == name for other in plant_names)
        plant_names.append(f"{name}#{twins + 1}" if twins else name)
        _add_plant(grid, plant, plant_names[-1])
    return StudyGrid(grid, plant_names, _add_motors(grid, case))


def _add(grid: Grid, model: str, name: str, /, **record: object) -> None:
    grid.devices.setdefault(model, []).append({"idx": name, "name": name, **record})


def _add_plant(grid: Grid, plant: Renewable, name: str) -> None:
    bus = next((bus for bus in grid["Bus"] if bus["idx"] == plant.bus), None)
    if bus is None or plant.bus in grid.internal_buses:
        raise StvsError(f"renewables: the grid has no bus {plant.bus} for the {plant.kind} plant.")
    idle = dict.fromkeys(("p0", "q0", "pmin", "pmax"), 0.0)
    _add(grid, "PV", name, bus=plant.bus, Sn=plant.mva, Vn=bus["Vn"], v0=bus["v0"], **idle)
    _add(grid, "REGCA1", name, bus=plant.bus, gen=name, Sn=plant.mva, **_CONVERTER)
    _add(grid, "REECA1", name, reg=name, **_CONTROLS)
    if plant.kind == "wind":
        _add(grid, "WTDTA1", name, ree=name, **_DRIVE_TRAIN)


def _add_motors(grid: Grid, case: Case) -> list[MotorLoad]:
    """Add one motor of each kind to each load. The record's `unit` is its position among the units."""
    mix: list[tuple[str, Motor | AirConditioner]] = []
    if case.load.has_motors:
        mix = [*case.load.motors.items(), ("air conditioner", case.load.air_conditioner)]
        mix = [(name, kind) for name, kind in mix if kind.share > 0]
    motors: list[MotorLoad] = []
    for position, load in enumerate(grid["PQ"]):
        own = grid.motor_loads.get(load["idx"])
        for kind_name, kind in [] if load["p0"] <= 0 else [("motor", Motor(**own))] if own else mix:
            weight = 1.0 if own else kind.share / case.load.total_weight
            motor = MotorLoad(f"{kind_name} {load['name']}", position, weight, bool(own))
            common = {"bus": load["bus"], "unit": len(grid.generators) + len(motors), "lf": kind.load_factor}
            if isinstance(kind, Motor):
                _add(grid, "InductionMotor", motor.name, fn=grid.frequency, **common, **_motor_record(kind))
            else:
                _add(grid, "AirConditioner", motor.name, **common, **_air_conditioner_record(kind))
            motors.append(motor)
    return motors


def _motor_record(motor: Motor) -> Record:
    record = motor.model_dump(include={"rs", "xs", "xm", "rr", "xr"})
    record |= {"H": motor.inertia, f"c{motor.torque_exponent}": 1.0}
    for stage, trip in enumerate(motor.trips, start=1):
        record |= {f"Vtr{stage}": trip.voltage, f"Ttr{stage}": trip.delay, f"Ftr{stage}": trip.share}
    return record


def _air_conditioner_record(kind: AirConditioner) -> Record:
    return {
        "pf": kind.power_factor,
        "Vstall": kind.stall_voltage,
        "Tstall": kind.stall_delay,
        "Rstall": kind.stall_resistance,
        "Xstall": kind.stall_reactance,
        "Rfdr": kind.feeder_resistance,
        "Xfdr": kind.feeder_reactance,
        "Frst": kind.restart_share,
        "Vrst": kind.restart_voltage,
        "Trst": kind.restart_delay,
        "Tth": kind.thermal_constant,
        **dict(zip(("Th1t", "Th2t"), kind.thermal_trip, strict=True)),
        **dict(zip(("Vc2off", "Vc1off"), kind.contactors_open, strict=True)),
        **dict(zip(("Vc2on", "Vc1on"), kind.contactors_close, strict=True)),
    }
