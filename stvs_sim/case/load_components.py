"""The devices that loads are made of. Voltages are in pu, times in seconds, and any number may be a range."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stvs_sim.case.values import Fraction, NonNegative, Number, Positive, Range, Ranged, ends
from stvs_sim.common.validation import Table

_Value = TypeVar("_Value")


def _two_ends(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("give the band's two ends as [low, high]. Either may itself be a range")
    return given


def _rising(band: tuple[float | Range, float | Range]) -> tuple[float | Range, float | Range]:
    if ends(band[0])[1] > ends(band[1])[0]:
        raise ValueError("the low end is above the high end")
    return band


def _not_zero(power_factor: float | Range) -> float | Range:
    low, high = ends(power_factor)
    if low <= 0 <= high:
        raise ValueError("a power factor cannot be 0, nor a range that passes 0")
    return power_factor


Share = Ranged[Fraction]
Amount = Ranged[NonNegative]
Size = Ranged[Positive]
Slope = Ranged[Number]
Level = Ranged[Annotated[NonNegative, Field(le=2)]]  # pu
LoadFactor = Ranged[Annotated[Positive, Field(le=1.5)]]  # power drawn over rating
Exponent = Ranged[Annotated[NonNegative, Field(le=10)]]
# A negative one leads.
PowerFactor = Annotated[Ranged[Annotated[Number, Field(ge=-1, le=1)]], AfterValidator(_not_zero)]
Band = Annotated[tuple[_Value, _Value], BeforeValidator(_two_ends), AfterValidator(_rising)]


class Pickup(Table):
    """A relay that acts after `delay` below `voltage`."""

    voltage: Level
    delay: Amount


class Trip(Pickup):
    """A stage of under-voltage protection: `share` of the load drops out for good."""

    share: Share


def check_shares(stages: tuple[Trip, ...]) -> tuple[Trip, ...]:
    if sum(ends(stage.share)[1] for stage in stages) > 1 + 1e-9:
        raise ValueError("the shares of the stages add up to more than 1")
    return stages


class Motor(Table):
    """A kind of three-phase induction motor. Impedances are in pu on its own rating."""

    share: Amount = 1.0  # weight among the motor kinds
    rs: Amount = 0.031
    xs: Size = 0.10
    xm: Size = 3.2
    rr: Size = 0.018
    xr: Size = 0.18
    inertia: Size = 0.1
    torque_exponent: Exponent = 2  # the load's torque goes with this power of speed
    load_factor: LoadFactor = 0.9
    trips: Annotated[tuple[Trip, ...], Field(max_length=2), AfterValidator(check_shares)] = ()


class Compressors(Table):
    """Single-phase air conditioners (WECC motor D). Impedances and powers are in pu on their rating."""

    share: Share = 0.0
    load_factor: LoadFactor = 1.0
    load_factor_sensitivity: Slope = 0.0  # of the stall and the break voltage
    power_factor: Ranged[Annotated[Positive, Field(le=1)]] = 0.98
    # Running, P and Q rise by k |V - break_voltage|^n: with kp1, np1, kq1 and nq1 above it, and the rest below.
    break_voltage: Ranged[Annotated[Positive, Field(lt=1)]] = 0.86
    kp1: Slope = 0.0
    np1: Exponent = 1.0
    kq1: Slope = 6.0
    nq1: Exponent = 2.0
    kp2: Slope = 12.0
    np2: Exponent = 3.2
    kq2: Slope = 11.0
    nq2: Exponent = 2.5
    active_frequency: Slope = 1.0  # pu of P for each pu of frequency
    reactive_frequency: Slope = -3.3
    frequency_lag: Amount = 0.05
    voltage_lag: Amount = 0.025  # of the contactors
    stall_voltage: Share = 0.45
    stall_delay: Amount = 0.03
    stall_resistance: Size = 0.1
    stall_reactance: Size = 0.1
    restart_share: Share = 0.2
    restart_voltage: Size = 0.95
    restart_delay: Amount = 0.3
    thermal_constant: Size = 15.0
    thermal_trip: Band[Size] = (0.7, 1.9)  # pu of temperature
    contactors_open: Band[Share] = (0.4, 0.5)
    contactors_close: Band[Share] = (0.5, 0.6)
    relay_share: Share = 0.0  # that trips for good when either of the `relays` acts
    relays: Annotated[tuple[Pickup, ...], Field(max_length=2)] = (Pickup(voltage=0.6, delay=0.02),)


class AirConditioner(Compressors):
    """Air conditioners as a kind of motor, behind their own feeder."""

    share: Amount = 0.0  # weight among the motor kinds
    feeder_resistance: Amount = 0.04
    feeder_reactance: Amount = 0.12  # the substation transformer and the feeder


class Polynomial(Table):
    """A static load. P and Q each have three weights, by default of constant impedance, current and power."""

    active: tuple[Slope, Slope, Slope] = (1.0, 0.0, 0.0)
    reactive: tuple[Slope, Slope, Slope] = (1.0, 0.0, 0.0)
    active_exponents: tuple[Exponent, Exponent, Exponent] = (2.0, 1.0, 0.0)
    reactive_exponents: tuple[Exponent, Exponent, Exponent] = (2.0, 1.0, 0.0)
    active_frequency: Slope = 0.0  # pu of P for each pu of frequency
    reactive_frequency: Slope = 0.0

    @model_validator(mode="after")
    def _draws_something(self) -> Self:
        for part in ("active", "reactive"):
            if sum(ends(weight)[0] for weight in getattr(self, part)) <= 0:
                raise ValueError(f"the three {part} weights must add up to more than 0")
        return self
