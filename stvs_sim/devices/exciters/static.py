"""The rectifier that is fed from the machine's terminal voltage and current (IEEE 421.5, section 7)."""

from stvs_sim.devices.blocks import clip, rectifier
from stvs_sim.devices.exciters.base import Exciter, add_compounded_voltage


class CompoundExciter(Exciter):
    def supply(self) -> None:
        """`VB`, from |KP' V + j (KI + KP' XL) I| with KP' = KP exp(j THETAP). It starts at `VB0`."""
        turn = "THETAP * pi / 180"
        add_compounded_voltage(self, "VE", "KP", f"KI * sin({turn})", f"KI * cos({turn}) + KP * XL")
        self.constant("rectified0", rectifier("VE0", "KC * XadIfd"))
        self.constant("VB0", clip("rectified0", 0, "VBMAX"))
        self.low_gate("VB", self.signal("rectified", rectifier("VE", "KC * XadIfd")), "VBMAX")
