"""ESAC8B, the Basler DECS regulator with a brushless exciter. Sources: OPAL-RT; VeraGrid."""

from stvs_sim.devices.blocks import ratio, where
from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class ESAC8B(DcExciter):
    layout = record("TR KPR KIR KDR TDR KA TA VRMAX VRMIN TE KE", SATURATION)

    def define(self) -> None:
        self.field_circuit(lower=0)
        self.summing_point("+ vi", self.constant("error0", where("KIR > 0", 0, ratio("VR0 / KA", "KPR"))))
        self.integrator("integral", "KIR * error", start="VR0 / KA - KPR * error0")
        self.washout("derivative", "error", "KDR", "TDR")
        self.lag("VR", "KA * (KPR * error + integral + derivative)", "TA", "VRMIN", "VRMAX")
