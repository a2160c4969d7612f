"""The base of every group of settings that is checked on creation and stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stvs_sim.errors import StvsError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise StvsError(f"{key} = {problem['input']!r:.60}: {problem['msg']}.") from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(dict(self) | changes))
