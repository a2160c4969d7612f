"""ESST4B, IEEE 421.5's ST4B, with two PI loops. Sources: Dynawo; OpenIPSL."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.base import NO_LIMIT
from stvs_sim.devices.exciters.parameters import record
from stvs_sim.devices.exciters.static import CompoundExciter


class ESST4B(CompoundExciter):
    layout = record(
        "TR KPR KIR VRMAX VRMIN TA",
        Parameter("KPM", "pu", "inner loop's proportional gain"),
        Parameter("KIM", "1/s", "inner loop's integral gain"),
        "VMMAX VMMIN KG KP KI VBMAX KC XL THETAP",
    )
    extras = (Parameter("VGMAX", "pu", "greatest feedback, which only ANDES's files give", default=NO_LIMIT),)

    def define(self) -> None:
        self.supply()
        self.signal("inner", "lagged - VG", start="VM_error0")
        inner0 = self.pi_stage("VM", "inner", ("KPM", "KIM"), ("VMMIN", "VMMAX"), "vf0 / VB0")
        self.constant("VR0", f"{inner0} + {where('KG * vf0 > VGMAX', 'VGMAX', 'KG * vf0')}")
        self.summing_point("+ vi", self.pi_stage("VR", "error", ("KPR", "KIR"), ("VRMIN", "VRMAX"), "VR0"))
        self.lag("lagged", "VR", "TA")
        self.low_gate("VG", "KG * vout", "VGMAX")
        self.signal("vout", "VB * VM")
