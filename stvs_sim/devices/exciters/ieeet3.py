"""IEEET3, the 1968 type 3 exciter, with a compound source. Sources: ANDES; VeraGrid."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Site, Values
from stvs_sim.devices.exciters.base import NO_LIMIT, Exciter, add_compounded_voltage
from stvs_sim.devices.exciters.parameters import record


def _loaded(source: str) -> str:
    square = f"{source}**2 - (0.78 * XadIfd)**2"
    return where(f"{square} > 0", f"sqrt({square})", 0)


class IEEET3(Exciter):
    layout = record("TR KA TA VRMAX VRMIN TE KF TF KP KI VBMAX KE")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        values["VRMAX"] = values["VRMAX"] or NO_LIMIT

    def define(self) -> None:
        add_compounded_voltage(self, "VTHEV", "KP", 0, "KI")
        self.constant("VR0", f"KE * vf0 - {_loaded('VTHEV0')}")
        self.summing_point("+ vi - VF", "VR0 / KA")
        self.lag("VR", "KA * error", "TA", "VRMIN", "VRMAX")
        self.limit("VB", f"VR + {_loaded('VTHEV')}", 0, "VBMAX")
        self.integrator("vout", "VB - KE * vout", self.field_time(), start="vf0")
        self.washout("VF", "vout", "KF", "TF")
