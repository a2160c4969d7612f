"""ESAC5A, IEEE 421.5's simplified brushless exciter AC5A. Sources: OPAL-RT; ANDES; VeraGrid."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class ESAC5A(DcExciter):
    layout = record(
        "TR KA TA VRMAX VRMIN KE TE KF TF TF2", Parameter("TF3", "s", "rate feedback's lead"), SATURATION
    )
    andes_names = {"TF1": "TF"}

    def define(self) -> None:
        self.field_circuit(lower=0)
        self.summing_point("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * error", "TA", "VRMIN", "VRMAX")
        self.lead_lag("VF", self.washout("rate", "VR", "KF", "TF"), "TF3", "TF2")
