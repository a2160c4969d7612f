"""[sweep]: how many runs, how long, and what is stored."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from stvs_sim.case.values import Count, Number, Positive
from stvs_sim.common.errors import suggest
from stvs_sim.common.validation import Table
from stvs_sim.signals import SIGNALS


class Sweep(Table):
    scenarios: Annotated[Count, Field(ge=1, le=20_000_000)] = 20500
    seed: Annotated[Count, Field(lt=2**63)] = 0
    duration: Annotated[Positive, Field(le=300)] = 5.0  # s after clearing
    sample_rate: Annotated[Number, Field(ge=1, le=2000)] = 100.0  # 1/s
    step: Annotated[Number, Field(ge=1e-4, le=0.04)] | None = None  # s: the longest; a pilot finds it
    buses: Literal["all", "loads"] | Annotated[tuple[Count, ...], Field(min_length=1)] = "all"  # to store
    record: tuple[str, ...] = ()

    @field_validator("record")
    @classmethod
    def _known_signals(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in SIGNALS:
                raise ValueError(f"unknown signal {name!r}. {suggest(name, SIGNALS)}")
        return tuple(dict.fromkeys(names))
