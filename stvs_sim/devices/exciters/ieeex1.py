"""IEEEX1, the 1979 type 1 exciter. Sources: OpenIPSL's IEEEX1; VeraGrid's."""

from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class IEEEX1(DcExciter):
    layout = record("TR KA TA TB TC VRMAX VRMIN KE TE KF TF _switch", SATURATION)
    andes_names = {"KF1": "KF", "TF1": "TF"}

    def define(self) -> None:
        self.field_circuit()
        self.regulator("VRMIN", "VRMAX")
        self.washout("VF", "vout", "KF", "TF")

    def regulator(self, lower: str, upper: str) -> None:
        self.shaped_error("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * shaped", "TA", lower, upper)
