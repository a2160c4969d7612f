"""ESAC2A, IEEE 421.5's AC2A, of high initial response. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class ESAC2A(AcExciter):
    layout = record("TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE VFEMAX KH KF TF KC KD KE", SATURATION)

    def define(self) -> None:
        self.alternator("VR")
        self.amplifier("VA", "VAMIN", "VAMAX", "VFE0 * (KH + 1 / KB)")
        self.limit("VR", "KB * (VA - KH * VFE)", "VRMIN", "VRMAX")
