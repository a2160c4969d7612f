"""A grid as plain records: what every reader returns and both engines start from."""

from dataclasses import dataclass, field
from typing import Any

from stvs_sim.common.errors import StvsError

Record = dict[str, Any]
UNLIMITED = 1e6  # pu; stands for a limit that the data do not state


@dataclass
class Grid:
    """The in-service devices of one connected grid, keyed by model name, as ANDES's `System.add` takes them.

    The static records are on the system base and their buses' voltage bases, in pu and radians:

    - `Bus`: idx (the bus number), Vn (kV), v0, a0 (the stored solution, or a start for the power flow),
      area, zone
    - `Line`: idx, name ("16-17", "16-17#2"), bus1, bus2, r, x, g, b (total), tap, phi (at bus1), trans,
      gi, bi, gj, bj (shunts directly at bus1 and bus2, which open with it), and windings (the other two
      buses, if it is a winding of a three-winding transformer)
    - `Shunt`: idx, bus, g, b
    - `PQ`: idx, name ("8", "8#2"), bus, area, zone, owner, p0, q0 (all that it draws at the voltage v0),
      and ip, iq, yp, yq (what its constant-current and constant-admittance parts draw at 1 pu)
    - `PV` and exactly one `Slack`: idx, name ("38", "38#2"), bus, Sn (MVA), Vn (kV), p0, q0, v0 (at its own
      bus), pmin, pmax, qmin, qmax. Every one has a machine or a converter.

    Lines, loads and generators also have the `id` that their file gives them, such as PSS/E's circuit.

    Every other key is a dynamic model, whose records have an `idx` that is unique in the model's group and
    parameters on the device's own base. A load's own model, or its relay, has the load's `idx`.
    """

    base_mva: float
    frequency: float  # Hz
    devices: dict[str, list[Record]]
    # Points that are no bus of the user's, such as the star point of a three-winding transformer.
    internal_buses: list[int] = field(default_factory=list)
    # What was dropped or replaced with the user's consent, one sentence each. The dataset keeps them.
    consents: list[str] = field(default_factory=list)

    def __getitem__(self, model: str) -> list[Record]:
        return self.devices.get(model, [])

    @property
    def generators(self) -> list[Record]:
        """The slack first."""
        return self["Slack"] + self["PV"]


class ConsentNeeded(StvsError):
    """Reading a grid would drop or replace something that the case has not allowed."""

    def __init__(self, findings: str, lines: list[str], grid: Grid) -> None:
        """`lines` are the TOML that allows it, and `grid` is what would then be read."""
        super().__init__(findings, lines, grid)
        self.findings, self.lines, self.grid = findings, lines, grid

    def __str__(self) -> str:
        remedy = (
            "To consent, put this under [grid] in the case file "
            "(whatever can be approximated can be ignored instead):"
        )
        return "\n  ".join([f"{self.findings}\n{remedy}", *self.lines])
