"""IEEET2, the 1968 type 2 exciter, whose rate feedback is the regulator's. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class IEEET2(DcExciter):
    layout = record("TR KA TA VRMAX VRMIN KE TE KF TF TF2", SATURATION)

    def define(self) -> None:
        self.field_circuit()
        self.summing_point("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * error", "TA", "VRMIN", "VRMAX")
        self.lag("VF", self.washout("rate", "VR", "KF", "TF"), "TF2")
