"""EXAC1, the 1981 type AC1 exciter, and EXAC1A. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class EXAC1(AcExciter):
    layout = record("TR TB TC KA TA VRMAX VRMIN TE KF TF KC KD KE", SATURATION)
    rate_of = "VFE"

    def define(self) -> None:
        self.alternator("VR")
        self.amplifier("VR", "VRMIN", "VRMAX", "VFE0", self.rate_of)


class EXAC1A(EXAC1):
    rate_of = "vout"
