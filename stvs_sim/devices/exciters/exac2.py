"""EXAC2, the 1981 type AC2 exciter of high initial response. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class EXAC2(AcExciter):
    layout = record(
        "TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE",
        Parameter("KL", "pu", "field current limiter's gain", positive=True),
        "KH KF TF KC KD KE",
        Parameter("VLR", "pu", "field current limiter's reference"),
        SATURATION,
    )

    def define(self) -> None:
        self.alternator("VR")
        self.amplifier("VA", "VAMIN", "VAMAX", "VFE0 * (KH + 1 / KB)")
        # The lesser of VA - KH VFE and KL (VLR - VFE), drawn as a limit so that a bad start names VLR.
        self.limit("wanted", "VFE + (VA - KH * VFE) / KL", None, "VLR")
        self.limit("VR", "KB * KL * (wanted - VFE)", "VRMIN", "VRMAX")
