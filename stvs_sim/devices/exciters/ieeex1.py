"""IEEEX1, the 1979 type 1 exciter. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.blocks import Expression
from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class IEEEX1(DcExciter):
    layout = record("TR KA TA TB TC VRMAX VRMIN KE TE KF TF _switch", SATURATION)
    andes_names = {"KF1": "KF", "TF1": "TF"}
    limits = ("VRMIN", "VRMAX")  # of the regulator
    field_limits: tuple[Expression | None, Expression | None] = (None, None)

    def define(self) -> None:
        self.field_circuit("vout", *self.field_limits)
        self.regulator()
        self.washout("VF", "vout", "KF", "TF")

    def regulator(self) -> None:
        self.shaped_error("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * shaped", "TA", *self.limits)
