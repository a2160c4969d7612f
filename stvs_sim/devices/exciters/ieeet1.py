"""IEEET1, the 1968 type 1 exciter. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class IEEET1(DcExciter):
    layout = record("TR KA TA VRMAX VRMIN KE TE KF TF _switch", SATURATION)

    def define(self) -> None:
        self.field_circuit()
        self.summing_point("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * error", "TA", "VRMIN", "VRMAX")
        self.washout("VF", "vout", "KF", "TF")
