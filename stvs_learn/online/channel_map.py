"""The TOML file that says what channel names do not: which bus, and which base voltage."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stvs_learn.online.channels import Unit
from stvs_sim.errors import StvsError, suggest

MAX_MAP_BYTES = 1_000_000
_UNIT_SPELLINGS = {"pu": "pu", "p.u.": "pu", "v": "V", "kv": "kV"}


class Scale(BaseModel):
    """How a channel's numbers become per unit. None leaves it to the whole map, and then to the source."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    base_kv: float | None = Field(default=None, gt=0, le=2000, strict=True)  # nominal, line to line
    unit: Annotated[Unit | None, BeforeValidator(lambda u: _UNIT_SPELLINGS.get(str(u).lower(), u))] = None
    to_neutral: bool | None = None


class BusEntry(Scale):
    # One channel, or the phases to average. With none, the bus is found by the channels' names.
    channels: Annotated[tuple[str, ...], BeforeValidator(lambda c: [c] if isinstance(c, str) else c)] = ()


class ChannelMap(Scale):
    time: str | None = None  # the time column of a table
    bus: dict[int, BusEntry] = {}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        path = Path(path)
        if not path.is_file() or path.stat().st_size > MAX_MAP_BYTES:
            raise StvsError(f"{path}: a channel map must be a TOML file of at most {MAX_MAP_BYTES:,} bytes.")
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError:
            raise StvsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise StvsError(f"{path} is not valid TOML: {error}.") from None
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
            text = f"{problem['msg']}, not {problem['input']!r:.60}."
            if problem["type"] == "extra_forbidden":
                known = (BusEntry if len(problem["loc"]) > 1 else cls).model_fields
                text = f"unknown key. {suggest(str(problem['loc'][-1]), known)}"
            raise StvsError(f"{path}: {key}: {text}") from None

    def scale_of(self, bus: int) -> Scale:
        entries = self.bus.get(bus, self), self
        given = {key: [getattr(entry, key) for entry in entries] for key in Scale.model_fields}
        return Scale.model_construct(
            **{key: own if own is not None else common for key, (own, common) in given.items()}
        )


NO_MAP = ChannelMap()
