"""[load]: the level of demand, and what it is made of. [[uvls]]: the relays that shed it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from stvs_sim.case.composite import Composite, load_name
from stvs_sim.case.load_components import AirConditioner, Amount, Motor, Polynomial, Trip, check_shares
from stvs_sim.case.values import Count, FractionRange, Interval, Positive, ends, merge
from stvs_sim.common.validation import Table

_Level = Annotated[Positive, Field(le=10)]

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
    static: Polynomial = Polynomial()  # what the motors leave; its weights hold at the pre-fault voltage
    composite: dict[str, Composite] = Field(default_factory=dict, max_length=100)

    @field_validator("motors", mode="before")
    @classmethod
    def _change_the_default_kinds(cls, given: Any) -> Any:
        defaults = {name: motor.model_dump() for name, motor in DEFAULT_MOTORS.items()}
        return merge(defaults, given) if isinstance(given, dict) else given

    @field_validator("composite", mode="before")
    @classmethod
    def _tables_have_names(cls, given: Any) -> Any:
        if not isinstance(given, dict) or any(
            name in Composite.model_fields or not isinstance(table, dict | Composite)
            for name, table in given.items()
        ):
            raise ValueError(
                "give each composite load a table with a name of your own: [load.composite.NAME]"
            )
        return given

    @property
    def has_motors(self) -> bool:
        return self.motor_share[1] > 0

    @property
    def motor_kinds(self) -> list[tuple[str, Motor | AirConditioner]]:
        """Those that take part in the motor share, with their names."""
        kinds: list[tuple[str, Motor | AirConditioner]] = list(self.motors.items())
        kinds.append(("air conditioner", self.air_conditioner))
        return [(name, kind) for name, kind in kinds if self.has_motors and ends(kind.share)[1] > 0]

    @model_validator(mode="after")
    def _motors_have_a_share(self) -> Self:
        if self.has_motors and not self.motor_kinds:
            raise ValueError("motor_share is above 0, but no kind of motor has a share")
        return self


class SheddingRelay(Table):
    """Under-voltage load shedding. Each stage sheds its share of the pre-fault load, for good."""

    bus: Count = 0  # whose voltage it watches; 0 is the load's own
    stages: Annotated[tuple[Trip, ...], Field(min_length=1, max_length=3), AfterValidator(check_shares)]
    breaker_delay: Amount = 0.0  # s


class Uvls(SheddingRelay):
    load: Annotated[str, BeforeValidator(load_name)]  # or "all"
