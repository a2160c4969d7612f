"""ESAC6A, IEEE 421.5's AC6A, whose regulator is fed from the bus. Sources: Dynawo; VeraGrid."""

from stvs_sim.devices.blocks import clip, ratio, where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.base import BUS_FED
from stvs_sim.devices.exciters.parameters import SATURATION, record


class ESAC6A(AcExciter):
    layout = record(
        "TR KA TA",
        Parameter("TK", "s", "amplifier's lead"),
        "TB TC VAMAX VAMIN VRMAX VRMIN TE",
        Parameter("VFELIM", "pu", "field current limiter's threshold"),
        "KH",
        Parameter("VHMAX", "pu", "field current limiter's greatest output"),
        Parameter("TH", "s", "field current limiter's lag"),
        Parameter("TJ", "s", "field current limiter's lead"),
        "KC KD KE",
        SATURATION,
    )

    def define(self) -> None:
        self.alternator("VR")
        self.constant("VH0", clip("KH * (VFE0 - VFELIM)", 0, "VHMAX"))
        self.summing_point("+ vi", "(VFE0 + VH0) / KA")
        self.lead_lag("amplified", "KA * error", "TK", "TA")
        # The non-windup lead-lag of annex E, whose state follows the limited output.
        self.constant("direct", ratio("TC", "TB"))
        self.constant("indirect", ratio("TB", "TC"))
        follows = where("direct > 0", "indirect * (VA - VA_x)", "amplified - VA_x")
        self.integrator("VA_x", follows, "TB", "VAMIN", "VAMAX", start="amplified")
        self.limit("VA", "VA_x + direct * (amplified - VA_x)", "VAMIN", "VAMAX")
        self.lead_lag("VF", self.signal("VH", clip("KH * (VFE - VFELIM)", 0, "VHMAX")), "TJ", "TH")
        self.limit("VR", "VA - VF", *BUS_FED)
