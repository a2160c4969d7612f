"""The plants and compensators that a case adds to its grid."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from stvs_sim.case.values import Count, Fraction, FractionRange, NonNegative, Positive, Ranged, ends
from stvs_sim.common.errors import suggest
from stvs_sim.common.validation import Table

# The no-trip zones of NERC's standards, as (pu, s) by kind of plant.
_PRC_024 = ((0.45, 0.15), (0.65, 0.3), (0.75, 2), (0.9, 3), (1.1, 1), (1.15, 0.5), (1.175, 0.2), (1.2, 0))
RIDE_THROUGH: dict[str, dict[str, tuple[tuple[float, float], ...]]] = {
    "PRC-024": {"pv": _PRC_024, "wind": _PRC_024},
    "PRC-029": {
        "pv": ((0.25, 0.32), (0.5, 1.2), (0.7, 3), (0.9, 6), (1.1, 1), (1.2, 0)),
        "wind": ((0.25, 0.16), (0.5, 1.2), (0.7, 2.5), (0.9, 3), (1.1, 1), (1.2, 0)),
    },
}


class VoltageTrip(Table):
    voltage: Ranged[Annotated[Positive, Field(lt=2)]]  # pu; it trips below one under 1, and above one over 1
    delay: Ranged[NonNegative]  # s beyond that voltage, in all
    share: Ranged[Fraction] = 1.0  # of the plant's inverters

    @field_validator("voltage")
    @classmethod
    def _lies_on_one_side(cls, voltage: Any) -> Any:
        low, high = ends(voltage)
        if low <= 1 <= high:
            raise ValueError("it must lie below 1 pu, to trip on a sag, or above 1 pu, to trip on a swell")
        return voltage


class Renewable(Table):
    kind: Literal["pv", "wind"]
    bus: Count
    mva: Ranged[Positive]
    output: FractionRange | None = None  # share of the rating; drawn from the weather when omitted
    current_limit: Ranged[Positive] = 1.1  # pu on the rating
    reactive_gain: Ranged[NonNegative] = 2.0  # pu of current for each pu of voltage outside 0.9 to 1.1
    # When it trips: never, by the name of a standard, or at each of these.
    ride_through: Annotated[tuple[VoltageTrip, ...], Field(max_length=12)] = ()

    @field_validator("ride_through", mode="before")
    @classmethod
    def _look_up_a_standard(cls, given: Any, info: Any) -> Any:
        if not isinstance(given, str):
            return given
        if (curves := RIDE_THROUGH.get(given.strip().upper())) is None:
            raise ValueError(f"give a list of stages, or a standard. {suggest(given, RIDE_THROUGH)}")
        return [{"voltage": level, "delay": delay} for level, delay in curves[info.data.get("kind", "pv")]]


class Statcom(Table):
    bus: Count
    mvar: Ranged[Positive]  # at 1 pu, either way
    droop: Ranged[Annotated[Positive, Field(le=0.2)]] = 0.03  # pu of voltage for the rated current
    time_constant: Ranged[Positive] = 0.2  # s, of the regulator; the grid makes the closed loop faster
