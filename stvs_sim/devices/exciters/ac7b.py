"""AC7B of IEEE 421.5, with a PID regulator and an inner PI loop. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class AC7B(AcExciter):
    layout = record(
        "TR KPR KIR KDR TDR VRMAX VRMIN",
        Parameter("KPA", "pu", "inner loop's proportional gain"),
        Parameter("KIA", "1/s", "inner loop's integral gain"),
        "VAMAX VAMIN KP",
        Parameter("KL", "pu", "most negative exciter field voltage, per unit of its current"),
        Parameter("KF1", "pu", "feedback of the field voltage"),
        Parameter("KF2", "pu", "feedback of the exciter's field current"),
        Parameter("KF3", "pu s", "rate feedback's gain"),
        "TF KC KD KE TE VFEMAX VEMIN",
        SATURATION,
    )

    def define(self) -> None:
        self.alternator("EFE")
        supply = where("KP > 0", "KP * vbus", 1)
        self.constant("VA0", f"VFE0 / {supply}")
        self.signal("inner", "VR - KF1 * vout - KF2 * VFE")
        inner0 = self.pi_stage("VA", "inner", ("KPA", "KIA"), ("VAMIN", "VAMAX"), "VA0")
        self.constant("VR0", f"{inner0} + KF1 * vf0 + KF2 * VFE0")
        self.summing_point("+ vi - VF", self.pid_regulator("VR", ("VRMIN", "VRMAX"), "VR0"))
        self.high_gate("EFE", self.signal("forcing", f"{supply} * VA"), "-KL * VFE")
        self.washout("VF", "VFE", "KF3", "TF")
