"""The WECC composite load. The defaults are the example data of NERC's Load Modeling Working Group (2025)."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from stvs_sim.case.load_components import (
    Amount,
    Band,
    Compressors,
    Exponent,
    Level,
    LoadFactor,
    Polynomial,
    PowerFactor,
    Share,
    Size,
    Slope,
    Trip,
)
from stvs_sim.case.values import Count, ends, merge
from stvs_sim.common.errors import suggest
from stvs_sim.common.validation import Table

# Shares of P at 16:00 in summer: motors A, B and C, air conditioners, electronics, constant impedance and
# constant current. They are from the regional workbooks of NERC and BPA (2020); the first four are medians.
FEEDERS = {
    "residential": (0.127, 0.091, 0.082, 0.343, 0.092, 0.186, 0.072),
    "commercial": (0.083, 0.266, 0.052, 0.020, 0.369, 0.042, 0.171),
    "mixed": (0.260, 0.127, 0.066, 0.160, 0.127, 0.121, 0.129),
    "rural": (0.295, 0.108, 0.070, 0.154, 0.118, 0.135, 0.113),
    "phoenix_residential": (0.128, 0.091, 0.085, 0.395, 0.083, 0.157, 0.061),
    "phoenix_mixed": (0.271, 0.121, 0.070, 0.194, 0.123, 0.106, 0.114),
    "houston_residential": (0.112, 0.092, 0.086, 0.444, 0.072, 0.141, 0.053),
    "houston_commercial": (0.089, 0.279, 0.058, 0.021, 0.356, 0.040, 0.157),
    "houston_mixed": (0.255, 0.119, 0.072, 0.232, 0.115, 0.101, 0.106),
    "boston_residential": (0.126, 0.091, 0.081, 0.330, 0.094, 0.200, 0.078),
    "boston_mixed": (0.255, 0.130, 0.064, 0.156, 0.127, 0.129, 0.138),
}
_MOTOR_A = {
    "lp": 0.12, "lpp": 0.104, "tpo": 0.08, "tppo": 0.0021, "torque_exponent": 0,
    "trips": [{"voltage": 0.5, "delay": 0.5, "share": 0.33}, {"voltage": 0.55, "delay": 1.0, "share": 0.33}],
}  # fmt: skip


class ReconnectingTrip(Trip):
    """The share comes back after `reconnect_delay` above `reconnect_voltage`: by default, never."""

    reconnect_voltage: Amount = 1.0
    reconnect_delay: Amount = 9999.0


class DoubleCage(Table):
    """Motor A, B or C. Resistance and reactances are in pu on its rating."""

    share: Share = 0.0
    load_factor: LoadFactor = 0.75
    rs: Amount = 0.02
    ls: Size = 1.8  # synchronous
    lp: Size = 0.19  # transient
    lpp: Size = 0.14  # subtransient
    tpo: Size = 0.2  # open-circuit time constants
    tppo: Amount = 0.0026
    inertia: Size = 0.1
    torque_exponent: Exponent = 2
    trips: Annotated[tuple[ReconnectingTrip, ...], Field(max_length=2)] = ()

    @model_validator(mode="after")
    def _reactances_fall(self) -> Self:
        if not (ends(self.ls)[0] > ends(self.lp)[1] and ends(self.lp)[0] >= ends(self.lpp)[1]):
            raise ValueError("the reactances must keep the order ls > lp >= lpp")
        return self


class Electronics(Table):
    share: Share = 0.0
    power_factor: PowerFactor = 1.0
    dropout: Band[Level] = (0.5, 0.7)
    reconnect_share: Share = 0.8


class Static(Polynomial):
    """What the other components leave. Its weights hold at 1 pu."""

    power_factor: PowerFactor = 1.0
    reactive_frequency: Slope = -1.0


class CompositeLoad(Table):
    """Impedances and shunts are in pu on a base that is `mva`, or else the load's P over `loading`."""

    mva: Amount = 0.0
    loading: Size = 1.0
    transformer_reactance: Amount = 0.08
    fixed_taps: tuple[Size, Size] = (1.0, 1.0)  # on the high and the low side
    regulated: Annotated[bool, Field(strict=True)] = True  # the tap starts the low side in `voltage_band`
    tap_limits: Band[Size] = (0.9, 1.1)
    tap_step: Amount = 0.00625
    voltage_band: Band[Level] = (1.025, 1.04)
    substation_shunt: Slope = 0.0
    feeder_resistance: Amount = 0.04
    feeder_reactance: Amount = 0.04
    compensation_share: Share = 0.75  # that stands at the substation, and not at the far end
    motor_a: DoubleCage
    motor_b: DoubleCage
    motor_c: DoubleCage
    air_conditioner: Compressors
    electronic: Electronics
    static: Static


def feeder_data(kind: str) -> dict[str, Any]:
    """The tables of a `CompositeLoad` for a published kind of feeder."""
    a, b, c, air_conditioner, electronic, impedance, current = FEEDERS[kind]
    return {
        "motor_a": {"share": a, **_MOTOR_A},
        "motor_b": {"share": b, "inertia": 0.5},
        "motor_c": {"share": c},
        "air_conditioner": {"share": air_conditioner, "relay_share": 0.1},
        "electronic": {"share": electronic},
        "static": {"active": [impedance, current, 0]},
    }


class Composite(CompositeLoad):
    """[load.composite.NAME]: a feeder's data, with changes, and the loads that have them. By default, all do."""

    feeder: str = "mixed"
    loads: tuple[str, ...] = ()
    zones: tuple[Count, ...] = ()
    areas: tuple[Count, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_feeder(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if (kind := str(given.get("feeder", "mixed"))) not in FEEDERS:
            raise ValueError(f"unknown feeder {kind!r}. {suggest(kind, FEEDERS)}")
        return merge(feeder_data(kind), given)

    @field_validator("loads", mode="before")
    @classmethod
    def _numbers_are_names(cls, given: Any) -> Any:
        return [load_name(each) for each in given] if isinstance(given, list | tuple) else given


def load_name(given: Any) -> Any:
    """8, "8" and "load 8" are one load."""
    return str(given).removeprefix("load ").strip() if type(given) in (int, str) else given
