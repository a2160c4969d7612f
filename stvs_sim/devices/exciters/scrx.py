"""SCRX, the bus-fed or solid-fed static exciter. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.sexs import SEXS


class SCRX(SEXS):
    layout = (
        *SEXS.layout,
        Parameter("CSWITCH", "", "0 if fed from the bus, 1 from a solid supply", choices=(0, 1)),
        Parameter("crowbar", "", "rc / rfd, or 0 if the exciter can carry a negative field current"),
    )

    def define(self) -> None:
        supply = "(CSWITCH + (1 - CSWITCH) * vbus)"
        self.regulator("order", self.constant("order0", f"vf0 / {supply}"))
        self.signal("vout", where("crowbar * XadIfd < 0", "-crowbar * XadIfd", f"{supply} * order"))
