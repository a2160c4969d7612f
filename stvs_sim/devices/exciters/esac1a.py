"""ESAC1A, IEEE 421.5's AC1A, and AC1C, which bounds its voltage. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class ESAC1A(AcExciter):
    layout = record("TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE", SATURATION, "VRMAX VRMIN")

    def define(self) -> None:
        self.alternator("VR")
        self.amplifier("VA", "VAMIN", "VAMAX", "VFE0")
        self.limit("VR", "VA", "VRMIN", "VRMAX")


class AC1C(ESAC1A):
    layout = record("_OEL _UEL", *ESAC1A.layout, "VFEMAX VEMIN")
