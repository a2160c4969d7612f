"""Checks what users write against pydantic models, and words each problem in their terms."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from stvs_sim.common.errors import StvsError, suggest

MAX_TOML_BYTES = 1_000_000


class Table(BaseModel):
    """A table of a TOML file. An unknown key is refused, and the nearest known one is offered."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return given


class Settings(Table):
    """Settings that a program makes by calling their class, and that are stored as JSON."""

    model_config = ConfigDict(allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise StvsError(describe(error)) from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(dict(self) | changes))


def describe(error: ValidationError, source: str = "") -> str:
    """A line for each key that is wrong: `source: key: problem (got value)`."""
    problems: dict[str, str] = {}
    for problem in error.errors():
        # Drop the parts of the location that name a union's branch or a range's end.
        parts = [part for part in problem["loc"] if isinstance(part, str) and "[" not in part]
        text = problem["msg"].removeprefix("Value error, ").replace("tuple", "list")
        if not isinstance(problem["input"], dict):
            text += f" (got {problem['input']!r:.60})"
        problems.setdefault(".".join(parts), text)
    return "\n".join(": ".join(filter(None, (source, key, text))) for key, text in problems.items())


def validate[Checked: BaseModel](kind: type[Checked], given: Any, source: str) -> Checked:
    """`given` as a `kind`, or an error that names `source`."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise StvsError(describe(error, source)) from None


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """The keys of a user's TOML file. `what` it should be goes in the messages: "case file"."""
    if not path.is_file():
        raise StvsError(f"{path}: there is no such {what}.")
    if path.stat().st_size > MAX_TOML_BYTES:
        raise StvsError(f"{path} is over {MAX_TOML_BYTES:,} bytes, too large for a TOML {what}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise StvsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StvsError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, numbers a decimal point, "
            "and Windows paths 'single quotes'."
        ) from error
