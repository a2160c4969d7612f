"""Adds a case's renewable plants and motor loads to its grid."""

from copy import deepcopy
from dataclasses import dataclass

from stvs_sim.case import Case
from stvs_sim.case.load import AirConditioner, Motor
from stvs_sim.grid.records import Grid, Record
from stvs_sim.grid.renewables import add_plants


@dataclass(frozen=True)
class MotorLoad:
    name: str
    load: int  # position among the grid's loads
    weight: float  # its part of the load's motor share
    whole_load: bool  # the grid's data make this load one motor, whatever the motor share is


@dataclass(frozen=True)
class StudyGrid:
    """A grid with everything on it. Its *units* are `grid.generators`, `motors`, and the rest of each load."""

    grid: Grid
    plant_names: list[str]  # of the case's renewables, which follow the grid's own generators
    motors: list[MotorLoad]
    statcoms: int = 0  # the case's, which are the last of `grid.generators`

    @property
    def own_generators(self) -> list[Record]:
        """The generators of the grid's data, which hold their bus voltages."""
        generators = self.grid.generators
        return generators[: len(generators) - len(self.plant_names) - self.statcoms]

    @property
    def unit_names(self) -> list[str]:
        names = [unit["name"] for unit in self.grid.generators] + [motor.name for motor in self.motors]
        return names + [load["name"] for load in self.grid["PQ"]]

    @property
    def unit_loads(self) -> list[int]:
        """By unit: the position of the load that it is part of, or -1."""
        motors = [motor.load for motor in self.motors]
        return [-1] * len(self.grid.generators) + motors + list(range(len(self.grid["PQ"])))


def compose(grid: Grid, case: Case) -> StudyGrid:
    grid = deepcopy(grid)
    plant_names = add_plants(grid, case)
    motors = _add_motors(grid, case)
    for unit, load in enumerate(grid["PQ"], start=len(grid.generators) + len(motors)):
        _add(grid, "ImpedanceLoad", load["name"], bus=load["bus"], unit=unit)
    return StudyGrid(grid, plant_names, motors, len(case.statcom))


def _add(grid: Grid, model: str, name: str, /, **record: object) -> None:
    grid.devices.setdefault(model, []).append({"idx": name, "name": name, **record})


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
    record = {key: getattr(motor, key) for key in ("rs", "xs", "xm", "rr", "xr")}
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
