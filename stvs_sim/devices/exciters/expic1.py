"""EXPIC1, the proportional-integral exciter. Sources: OPAL-RT; VeraGrid."""

from stvs_sim.devices.blocks import rectifier, where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.base import Exciter, add_compounded_voltage
from stvs_sim.devices.exciters.parameters import SATURATION, record


class EXPIC1(Exciter):
    layout = record(
        "TR",
        Parameter("KA", "1/s", "PI's integral gain", positive=True),
        Parameter("TA1", "s", "PI's lead"),
        Parameter("VR1", "pu", "PI's greatest output"),
        Parameter("VR2", "pu", "PI's least output"),
        Parameter("TA2", "s", "regulator's first lag"),
        Parameter("TA3", "s", "regulator's lead"),
        Parameter("TA4", "s", "regulator's second lag"),
        "VRMAX VRMIN KF TF TF2",
        Parameter("EFDMAX", "pu", "rectifier's greatest output"),
        Parameter("EFDMIN", "pu", "rectifier's least output"),
        "KE TE",
        SATURATION,
        "KP KI KC",
    )

    def define(self) -> None:
        # With KP = KI = 0 the supply is 1 pu, and with TE = 0 the rectifier feeds the machine directly.
        fed = self.constant("fed", where("abs(KP) + abs(KI) > 0", 1, 0))
        rotating = self.constant("rotating", where("TE > 0", 1, 0))
        saturation = self.saturation("saturation", "E1", "SE1", "E2", "SE2")

        def supply(source: str) -> str:
            return f"(1 - {fed} + {fed} * {rectifier(source, 'KC * XadIfd')})"

        def demand(field: str) -> str:
            return f"((1 - {rotating}) * {field} + {rotating} * (KE * {field} + {saturation(field)}))"

        add_compounded_voltage(self, "VE", "KP", 0, "KI")
        self.constant("VR0", f"{demand('vf0')} / {supply('VE0')}")
        self.summing_point("+ vi - VF", "0")
        self.pi_control("VA", "error", "KA * TA1", "KA", "VR2", "VR1", start="VR0")
        longer = self.constant("longer", where("TA2 > TA4", "TA2", "TA4"))  # so that either lag may be 0
        self.lead_lag("shaped", "VA", "TA3", longer)
        self.limit("VR", self.lag("lagged", "shaped", f"TA2 + TA4 - {longer}"), "VRMIN", "VRMAX")
        self.lag("VF", self.washout("rate", "VR", "KF", "TF"), "TF2", start=0)
        self.limit("E0", f"VR * {supply('VE')}", "EFDMIN", "EFDMAX")
        self.integrator("vout", f"E0 - {demand('vout')}", "TE", start="vf0")
