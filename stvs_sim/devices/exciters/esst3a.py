"""ESST3A, IEEE 421.5's ST3A, with a compound source and an inner loop. Sources: OPAL-RT; ANDES."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.parameters import record
from stvs_sim.devices.exciters.static import CompoundExciter


class ESST3A(CompoundExciter):
    layout = record(
        "TR VIMAX VIMIN",
        Parameter("KM", "pu", "inner loop's gain", positive=True),
        "TC TB KA TA VRMAX VRMIN KG KP KI VBMAX KC XL",
        Parameter("VGMAX", "pu", "inner loop's greatest feedback"),
        "THETAP",
        Parameter("TM", "s", "inner loop's lag"),
        "VMMAX VMMIN",
    )

    def define(self) -> None:
        self.supply()
        self.constant("VR0", f"vf0 / VB0 / KM + {where('KG * vf0 > VGMAX', 'VGMAX', 'KG * vf0')}")
        self.shaped_error("+ vi", "VR0 / KA")
        self.lag("VR", "KA * shaped", "TA", "VRMIN", "VRMAX")
        self.low_gate("VG", "KG * vout", "VGMAX")
        self.lag("VM", "KM * (VR - VG)", "TM", "VMMIN", "VMMAX", start="vf0 / VB0")
        self.signal("vout", "VB * VM")
