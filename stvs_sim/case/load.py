"""[load]: the level of demand, and what it is made of."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from stvs_sim.case.values import Fraction, FractionRange, Interval, NonNegative, Positive, Ranged, merge
from stvs_sim.common.validation import Table

_Level = Annotated[Positive, Field(le=10)]


class Trip(Table):
    """A stage of under-voltage protection: `share` of the motors drop out for good."""

    voltage: Fraction  # pu
    delay: Positive  # s
    share: Fraction


class Motor(Table):
    """A kind of three-phase induction motor. Impedances are in pu on its own rating."""

    share: NonNegative = 1.0  # weight among the motor kinds
    rs: Ranged[NonNegative] = 0.031
    xs: Ranged[Positive] = 0.10
    xm: Ranged[Positive] = 3.2
    rr: Ranged[Positive] = 0.018
    xr: Ranged[Positive] = 0.18
    inertia: Ranged[Positive] = 0.1  # s
    torque_exponent: Literal[0, 1, 2] = 2  # the load's torque goes with this power of speed
    load_factor: Annotated[Positive, Field(le=1.5)] = 0.9  # power drawn over rating
    trips: Annotated[tuple[Trip, ...], Field(max_length=2)] = ()

    @model_validator(mode="after")
    def _trips_fit(self) -> Self:
        if sum(trip.share for trip in self.trips) > 1:
            raise ValueError("the shares of the trips add up to more than 1")
        return self


class AirConditioner(Table):
    """Single-phase air conditioners (WECC motor D). Voltages are in pu, times in seconds."""

    share: NonNegative = 0.0  # weight among the motor kinds
    load_factor: Annotated[Positive, Field(le=1.5)] = 1.0
    power_factor: Annotated[Positive, Field(le=1)] = 0.98
    stall_voltage: Fraction = 0.45
    stall_delay: Positive = 0.03
    stall_resistance: Positive = 0.1  # pu on the rating
    stall_reactance: Positive = 0.1
    feeder_resistance: NonNegative = 0.04  # pu on the rating
    feeder_reactance: NonNegative = 0.12  # the substation transformer and the feeder
    restart_share: Fraction = 0.2
    restart_voltage: Positive = 0.95
    restart_delay: Positive = 0.3
    thermal_constant: Positive = 15.0
    thermal_trip: Interval[Positive] = (0.7, 1.9)  # pu of temperature
    contactors_open: FractionRange = (0.4, 0.5)
    contactors_close: FractionRange = (0.5, 0.6)

    @field_validator("thermal_trip", "contactors_open", "contactors_close")
    @classmethod
    def _has_width(cls, band: tuple[float, float]) -> tuple[float, float]:
        if band[0] == band[1]:
            raise ValueError("give [low, high] with two different ends")
        return band


_PUMP_TRIPS = (Trip(voltage=0.6, delay=0.5, share=0.2), Trip(voltage=0.7, delay=1.0, share=0.3))
DEFAULT_MOTORS = {
    "compressor": Motor(
        share=0.2,
        torque_exponent=0,
        trips=(Trip(voltage=0.6, delay=0.2, share=0.2), Trip(voltage=0.7, delay=2.0, share=0.3)),
    ),
    "pump": Motor(share=0.5, trips=_PUMP_TRIPS),
    "fan": Motor(share=0.3, inertia=0.5, trips=_PUMP_TRIPS),
}


class Load(Table):
    level: Interval[_Level] = (0.8, 1.2)
    motor_share: FractionRange = (0.0, 0.8)
    motors: Annotated[dict[str, Motor], Field(max_length=8)] = DEFAULT_MOTORS
    air_conditioner: AirConditioner = AirConditioner()

    @field_validator("motors", mode="before")
    @classmethod
    def _change_the_default_kinds(cls, given: Any) -> Any:
        defaults = {name: motor.model_dump() for name, motor in DEFAULT_MOTORS.items()}
        return merge(defaults, given) if isinstance(given, dict) else given

    @property
    def has_motors(self) -> bool:
        return self.motor_share[1] > 0

    @property
    def total_weight(self) -> float:
        return sum(motor.share for motor in self.motors.values()) + self.air_conditioner.share

    @model_validator(mode="after")
    def _motors_have_a_share(self) -> Self:
        if self.has_motors and self.total_weight == 0:
            raise ValueError("motor_share is above 0, but no kind of motor has a share")
        return self
