"""The TOML file that says what channel names do not: which bus, and which base voltage."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from stvs_learn.online.channels.names import Unit
from stvs_sim.common.validation import Table, read_toml, validate

_UNIT_SPELLINGS = {"pu": "pu", "p.u.": "pu", "v": "V", "kv": "kV"}


class Scale(Table):
    """How a channel's numbers become per unit. None leaves it to the whole map, and then to the source."""

    base_kv: float | None = Field(default=None, gt=0, le=2000, strict=True)  # nominal, line to line
    unit: Annotated[Unit | None, BeforeValidator(lambda u: _UNIT_SPELLINGS.get(str(u).lower(), u))] = None
    to_neutral: bool | None = None


class BusEntry(Scale):
    # One channel, or the phases to average. With none, the bus is found by the channels' names.
    channels: Annotated[tuple[str, ...], BeforeValidator(lambda c: [c] if isinstance(c, str) else c)] = ()


class ChannelMap(Scale):
    time: str | None = None  # the time column of a table
    bus: dict[int, BusEntry] = Field(default_factory=dict)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return validate(cls, read_toml(Path(path), "channel map"), str(path))

    def scale_of(self, bus: int) -> Scale:
        entries = self.bus.get(bus, self), self
        given = {key: [getattr(entry, key) for entry in entries] for key in Scale.model_fields}
        return Scale.model_construct(
            **{key: own if own is not None else common for key, (own, common) in given.items()}
        )


NO_MAP = ChannelMap()
