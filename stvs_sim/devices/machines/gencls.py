"""GENCLS, a constant voltage behind a reactance. Sources: OpenIPSL's and ANDES's GENCLS."""

from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.machines.base import XD1, Machine

TYPICAL_REACTANCE = 0.3  # pu


class GENCLS(Machine):
    refuses = ("Exciter",)
    layout = (
        Parameter("H", "s", "inertia constant, or 0 for an infinite bus"),
        Parameter("D", "pu", "damping"),
    )
    extras = (*Machine.extras, XD1)

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        super().convert(values, site)
        if "xd1" not in values and site.generator.impedance is None:
            site.losses.append(f"a reactance of {TYPICAL_REACTANCE} pu, since only a RAW file gives one")
            values["xd1"] = TYPICAL_REACTANCE
        elif "xd1" not in values:
            values["xd1"] = site.generator.impedance.imag
        site.require(values["xd1"] > 0, "ZX above 0 in its generator's RAW record")

    def define(self) -> None:
        self.rotor("V0 + (ra + 1j * xd1) * I0")
        self.constant("vf0", "abs(axis0)")
        self.signal("vf", "vf0")
        self.signal("XadIfd", "vf")
        self.stator("0", "vf", "xd1", "xd1")
