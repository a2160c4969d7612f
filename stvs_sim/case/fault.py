"""[fault]: the faults that a sweep draws, when the case lists no contingencies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stvs_sim.case.values import Count, Fraction, FractionRange, Interval, NonNegative, Positive
from stvs_sim.common.validation import Table

BOLTED = 1e-4  # pu
ZERO_SEQUENCE_RATIO = 1.0  # Z0 over Z2 at the fault: a solidly earthed grid
_Clearing = Annotated[Positive, Field(le=5)]


def _share_of_flag(given: Any) -> Any:
    return float(given) if isinstance(given, bool) else given


class Fault(Table):
    lines: Literal["all"] | tuple[str, ...] = "all"
    buses: Literal["all"] | tuple[Count, ...] = ()
    location: FractionRange = (0.0, 0.8)
    duration: Interval[_Clearing] = (0.1, 0.1)  # s
    resistance: Interval[NonNegative] = (0.0, 0.0)  # pu on 100 MVA
    reactance: Interval[NonNegative] = (BOLTED, BOLTED)
    trip_line: Annotated[Fraction, BeforeValidator(_share_of_flag)] = 0.0  # share cleared by opening the line
    single_phase: Annotated[Fraction, BeforeValidator(_share_of_flag)] = 0.0  # share
    single_phase_duration: Interval[_Clearing] | None = None  # s; `duration` when omitted
    zero_sequence_ratio: Interval[Positive] = (ZERO_SEQUENCE_RATIO, ZERO_SEQUENCE_RATIO)

    @property
    def longest(self) -> float:
        """The longest clearing time, in s."""
        return max(self.duration[1], ((self.single_phase and self.single_phase_duration) or self.duration)[1])

    @model_validator(mode="before")
    @classmethod
    def _buses_replace_lines(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("buses") and given.get("lines", "all") == "all":
            return given | {"lines": ()}
        return given

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.lines and not self.buses:
            raise ValueError("there is nothing to fault: list lines or buses")
        if self.trip_line and self.buses:
            raise ValueError("trip_line needs line faults: for one at a bus, list lines with location = 0")
        if max(self.resistance[0], self.reactance[0]) < 1e-6:
            raise ValueError("the fault's impedance must be at least 1e-6 pu: reactance = 1e-4 is bolted")
        return self
