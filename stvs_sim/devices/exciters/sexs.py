"""SEXS, the simplified exciter. Sources: OpenIPSL; ANDES."""

from typing import ClassVar

from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.exciters.base import Exciter


class SEXS(Exciter):
    layout: ClassVar[tuple[Parameter, ...]] = (
        Parameter("TATB", "", "lead, as a share of TB"),
        Parameter("TB", "s", "lag"),
        Parameter("K", "pu", "gain", positive=True),
        Parameter("TE", "s", "exciter"),
        Parameter("EMIN", "pu", "least field voltage"),
        Parameter("EMAX", "pu", "greatest field voltage"),
    )

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        values["TE"] = float(values["TE"])  # ANDES's default is text

    def define(self) -> None:
        self.regulator("vout", "vf0")

    def regulator(self, name: str, start: str) -> None:
        self.summing_point("+ vi", f"{start} / K")
        self.lead_lag("shaped", "error", "TATB * TB", "TB")
        self.lag(name, "K * shaped", "TE", "EMIN", "EMAX")
