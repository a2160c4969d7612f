"""IEEEX2, the 1979 type 2 exciter, whose rate feedback is the regulator's. Sources: OPAL-RT; VeraGrid."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1
from stvs_sim.devices.exciters.parameters import SATURATION, record


class IEEEX2(IEEEX1):
    layout = record("TR KA TA TB TC VRMAX VRMIN KE TE KF TF TF2", SATURATION)

    def define(self) -> None:
        self.field_circuit()
        self.regulator()
        self.lag("VF", self.washout("rate", "VR", "KF", "TF"), "TF2")
