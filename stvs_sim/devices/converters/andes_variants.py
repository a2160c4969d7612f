"""ANDES's own additions to the WECC models, which only its files hold. Their equations are ANDES's."""

from andes.core import ExtAlgeb, IdxParam
from andes.core.service import DeviceFinder

from stvs_sim.devices.converters.reec import REECA1
from stvs_sim.devices.converters.regca1 import REGCA1
from stvs_sim.devices.device import Parameter, Site, Values

_DROOP = Parameter("Kf", "pu, system base", "power taken off for each pu of frequency")


class REGCP1(REGCA1):
    """Its currents follow the angle of a phase-locked loop, if it has one."""

    in_dyr = False
    optional_links = {"pll": "PLL"}
    extras = (Parameter("has_pll"),)

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        values["has_pll"] = float("pll" in values)

    def deliver(self, active: str, reactive: str) -> None:
        self.input("am", "pll", state=True)
        cosine, sine = "(has_pll * cos(a - am) + 1 - has_pll)", "has_pll * sin(a - am)"
        super().deliver(
            f"{cosine} * {active} - {sine} * {reactive}", f"{cosine} * {reactive} + {sine} * {active}"
        )


class REECA1E(REECA1):
    """With droop on its bus's frequency, and emulated inertia."""

    in_dyr = False
    extras = (_DROOP, Parameter("Kdf", "pu s, system base", "power taken off for each pu/s of frequency"))

    def power_order(self) -> str:
        self.busroc = IdxParam(model="BusROCOF")
        self.meter = DeviceFinder(self.busroc, link=self.bus, idx_name="bus", default_model="BusROCOF")
        self.df = ExtAlgeb(model="FreqMeasurement", src="WO_y", indexer=self.meter)
        self.rocof = ExtAlgeb(model="FreqMeasurement", src="Wf_y", indexer=self.meter)
        return "(Pref - (Kf * df + Kdf * rocof) / size)"


class REECA1G(REECA1):
    """With droop on the speed of the machine `sg`."""

    in_dyr = False
    extras = (_DROOP,)
    optional_links = {"sg": "SynGen"}

    def power_order(self) -> str:
        self.input("omega", "sg", state=True)
        return "(Pref - Kf * (omega - 1) / size)"
