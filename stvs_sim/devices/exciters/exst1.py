"""EXST1, the 1981 type ST1 exciter, fed from the bus. Sources: OpenIPSL; ANDES."""

from stvs_sim.devices.exciters.base import Exciter
from stvs_sim.devices.exciters.parameters import record


class EXST1(Exciter):
    layout = record("TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC KF TF")

    def define(self) -> None:
        self.shaped_error("+ vi - VF", "vf0 / KA")
        self.lag("VR", "KA * shaped", "TA")
        self.limit("vout", "VR", "VRMIN * vbus - KC * XadIfd", "VRMAX * vbus - KC * XadIfd")
        self.washout("VF", "VR", "KF", "TF")
