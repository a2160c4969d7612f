"""A whole case: what a sweep varies, and over which ranges."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from stvs_sim.case.contingency import MAX_EVENTS, Contingency
from stvs_sim.case.fault import Fault
from stvs_sim.case.grid import GridSpec
from stvs_sim.case.load import Load, Uvls
from stvs_sim.case.plants import Renewable, Statcom
from stvs_sim.case.sweep import Sweep
from stvs_sim.case.values import Range, map_ranges
from stvs_sim.common.errors import StvsError
from stvs_sim.common.validation import Table, validate


class Case(Table):
    name: Annotated[str, Field(pattern=r"^[^/\\:]+$")] = (
        "case"  # names the dataset; the file's stem when omitted
    )
    grid: GridSpec = GridSpec()
    sweep: Sweep = Sweep()
    load: Load = Load()
    fault: Fault = Fault()
    renewables: tuple[Renewable, ...] = ()
    statcom: tuple[Statcom, ...] = ()
    uvls: tuple[Uvls, ...] = ()
    contingency: tuple[Contingency, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _run_each_contingency_once(cls, given: Any) -> Any:
        listed = given.get("contingency") if isinstance(given, dict) else None
        if listed and isinstance(listed, list | tuple) and isinstance(given.get("sweep", {}), dict):
            return given | {"sweep": {"scenarios": len(listed)} | given.get("sweep", {})}
        return given

    @field_validator("contingency")
    @classmethod
    def _are_distinct(cls, listed: tuple[Contingency, ...]) -> tuple[Contingency, ...]:
        if sum(len(each.events) for each in listed) > MAX_EVENTS:
            raise ValueError(f"a case holds up to {MAX_EVENTS:,} events: split the list")
        first: dict[str, Contingency] = {}
        for each in listed:
            if first.setdefault(each.name, each) is not each:
                raise ValueError(f"two are named {each.name!r}. {each.events[0].place}".strip())
        return listed

    def with_sweep(self, **changes: Any) -> Case:
        """This case with keys of [sweep] changed. A None changes nothing."""
        given = self.sweep.model_dump(exclude_unset=True)
        given |= {key: value for key, value in changes.items() if value is not None}
        return self.model_copy(update={"sweep": validate(Case, {"sweep": given}, self.name).sweep})

    def with_named_ranges(self) -> tuple[Case, dict[str, Range]]:
        """This case with a key in each range of a device value, and those ranges by their keys."""
        found: dict[str, Range] = {}
        return map_ranges(self, lambda key, each: found.setdefault(key, replace(each, key=key))), found

    def with_value(self, key: str, value: Any, source: str) -> Case:
        """This case with a dotted key changed. In a list, a number picks the table: "statcom.0.mvar"."""
        table = given = self.model_dump(mode="json", exclude={"contingency"}, exclude_unset=True)
        *path, last = key.split(".")
        try:
            for name in path:
                table = table[int(name)] if isinstance(table, list) else table.setdefault(name, {})
            table[last] = value
        except ValueError, IndexError, TypeError, AttributeError:
            raise StvsError(f"{source}: the case has no {key}. The tables of a list count from 0.") from None
        return validate(Case, given, source).model_copy(update={"contingency": self.contingency})

    def portable_json(self) -> str:
        """The whole case, with files by name alone, so that a shared dataset does not reveal folders."""
        names = {
            "network": self.grid.network_name,
            "dynamics": self.grid.dynamics and Path(self.grid.dynamics).name,
        }
        content = self.model_copy(update={"grid": self.grid.model_copy(update=names)}).model_dump(mode="json")
        content["contingency"] = [each.model_dump(exclude_none=True) for each in self.contingency]
        return json.dumps(content, separators=(",", ":"))

    def input_hashes(self) -> dict[str, str]:
        """The SHA-256 of each file that the grid is read from."""
        return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in self.grid.files}
