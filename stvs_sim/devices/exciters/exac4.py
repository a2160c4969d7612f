"""EXAC4, the 1981 type AC4 exciter, with a controlled rectifier. Sources: ANDES; VeraGrid."""

from stvs_sim.devices.exciters.base import Exciter
from stvs_sim.devices.exciters.parameters import record


class EXAC4(Exciter):
    layout = record("TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC")

    def define(self) -> None:
        self.shaped_error("+ vi", "vf0 / KA")
        self.lag("VR", "KA * shaped", "TA")
        self.limit("vout", "VR", "VRMIN - KC * XadIfd", "VRMAX - KC * XadIfd")
