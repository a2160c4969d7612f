"""A whole case: what a sweep varies, and over which ranges."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    Field,
)

from stvs_sim.case.fault import Fault
from stvs_sim.case.grid import GridSpec
from stvs_sim.case.load import Load
from stvs_sim.case.plants import Renewable
from stvs_sim.case.sweep import Sweep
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

    def with_sweep(self, **changes: Any) -> "Case":
        """This case with keys of [sweep] changed. A None changes nothing."""
        given = self.model_dump()
        given["sweep"] |= {key: value for key, value in changes.items() if value is not None}
        return validate(Case, given, self.name)

    def portable_json(self) -> str:
        """The whole case, with files by name alone, so that a shared dataset does not reveal folders."""
        names = {
            "network": self.grid.network_name,
            "dynamics": self.grid.dynamics and Path(self.grid.dynamics).name,
        }
        return self.model_copy(update={"grid": self.grid.model_copy(update=names)}).model_dump_json()

    def input_hashes(self) -> dict[str, str]:
        """The SHA-256 of each file that the grid is read from."""
        return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in self.grid.files}
