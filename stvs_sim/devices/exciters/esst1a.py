"""ESST1A, IEEE 421.5's ST1A, and ST1C, which has the same diagram. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.base import Exciter
from stvs_sim.devices.exciters.parameters import record

_INPUTS = record(
    "_UEL",
    Parameter("VOS", "", "a stabiliser joins the error if 1, the amplifier's output if 2", choices=(1, 2)),
)
_SETTINGS = record(
    "TR VIMAX VIMIN TC TB",
    Parameter("TC1", "s", "regulator's second lead"),
    Parameter("TB1", "s", "regulator's second lag"),
    "KA TA VAMAX VAMIN VRMAX VRMIN KC KF TF",
    Parameter("KLR", "pu", "field current limiter's gain"),
    Parameter("ILR", "pu", "field current limiter's threshold"),
)


class ESST1A(Exciter):
    layout = (*_INPUTS, *_SETTINGS)
    andes_names = {"VOSc": "VOS"}

    def define(self) -> None:
        late = self.option("after_amplifier", "VOS", 2)
        limiter = f"KLR * {where('XadIfd > ILR', 'XadIfd - ILR', 0)}"
        self.constant("VA0", f"vf0 + {limiter}")
        self.shaped_error(f"+ (1 - {late}) * vi - VF", "VA0 / KA")
        self.lead_lag("reshaped", "shaped", "TC1", "TB1")
        self.lag("VA", "KA * reshaped", "TA", "VAMIN", "VAMAX")
        self.signal("VR", f"VA + {late} * vi - {limiter}")
        self.limit("vout", "VR", "VRMIN * vbus", "VRMAX * vbus - KC * XadIfd")
        self.washout("VF", "VR", "KF", "TF")


class ST1C(ESST1A):
    layout = record(*_INPUTS, "_OEL", *_SETTINGS)
