"""[[contingency]]: named sequences of events."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stvs_sim.case.values import Fraction, NonNegative, Number, Positive
from stvs_sim.common.validation import Table

ACTIONS = ("fault", "clear", "open", "close", "shed")
MAX_EVENTS = 500_000  # in a case
_FAULT_KEYS = ("location", "phases", "resistance", "reactance")
_SEQUENCE_KEYS = ("r2", "x2", "r0", "x0", "zero_sequence_ratio")


class Event(Table):
    """One action, whose value names its element. Impedances are in pu on 100 MVA."""

    at: Number  # s
    fault: str | None = None
    clear: str | None = None
    open: str | None = None
    close: str | None = None
    shed: str | None = None
    share: Annotated[Fraction, Field(gt=0)] | None = None  # of the load as it was before the first event
    location: Fraction | None = None  # along a line, from the bus that is named first
    phases: Literal[1, 3] | None = None
    resistance: NonNegative | None = None
    reactance: NonNegative | None = None
    # The negative- and zero-sequence impedances that a single-phase fault sees.
    r2: NonNegative | None = None
    x2: Positive | None = None
    r0: NonNegative | None = None
    x0: Positive | None = None
    zero_sequence_ratio: Positive | None = None
    place: str = Field(default="", exclude=True)  # the file and line, for messages

    @property
    def action(self) -> str:
        return next(action for action in ACTIONS if getattr(self, action) is not None)

    @property
    def element(self) -> str:
        return getattr(self, self.action)

    @model_validator(mode="after")
    def _keys_belong_together(self) -> Self:
        given = {key for key, value in self if value is not None} - {"at", "place"}
        if len(given.intersection(ACTIONS)) != 1:
            raise ValueError(f"an event has one of {', '.join(ACTIONS)}")
        allowed = {"fault": _FAULT_KEYS + _SEQUENCE_KEYS * (self.phases == 1), "shed": ("share",)}
        for key in sorted(given - {self.action, *allowed.get(self.action, ())}):
            needs = "phases = 1" if key in _SEQUENCE_KEYS else "shed" if key == "share" else "fault"
            raise ValueError(f"{key} goes only with {needs}")
        if self.action == "shed" and self.share is None:
            raise ValueError("shed needs a share, such as 0.2")
        for resistance, reactance in (("r2", "x2"), ("r0", "x0")):
            if resistance in given and reactance not in given:
                raise ValueError(f"{resistance} needs {reactance}")
        if {"x0", "zero_sequence_ratio"} <= given:
            raise ValueError("give x0 or zero_sequence_ratio, not both")
        return self


class Contingency(Table):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    events: Annotated[tuple[Event, ...], Field(min_length=1, max_length=10_000)]
