"""GENROU and GENROE, the round rotor with quadratic and with exponential saturation.

Sources: OpenIPSL's models of these names; ANDES's GENROU.
"""

from stvs_sim.devices.device import Site, Values
from stvs_sim.devices.machines.base import (
    SATURATION,
    SHAFT,
    TD1,
    TD2,
    TQ1,
    TQ2,
    XD,
    XD1,
    XD2,
    XL,
    XQ,
    XQ1,
    FluxMachine,
)


class GENROU(FluxMachine):
    layout = (TD1, TD2, TQ1, TQ2, *SHAFT, XD, XQ, XD1, XQ1, XD2, XL, *SATURATION)

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        super().from_andes(values, site)
        if values.pop("xq2") != values["xd2"]:
            site.losses.append("X''q = X''d")

    def define(self) -> None:
        self.saturate_both_axes()
        self.d_axis("Se * psi2d")

        self.constant("gq1", "(xd2 - xl) / (xq1 - xl)")
        self.constant("gq2", "(xq1 - xd2) / (xq1 - xl)**2")
        self.constant("e1d0", "vd0 + ra * Id0 - xq1 * Iq0")
        self.signal("damper_q", "e1d - psikq + (xq1 - xl) * Iq")
        self.integrator(
            "e1d", "(xq - xq1) * (Iq - gq2 * damper_q) - e1d - gqd * Se * psi2q", "Tq10", start="e1d0"
        )
        self.integrator("psikq", "damper_q", "Tq20", start="e1d0 + (xq1 - xl) * Iq0")
        self.signal("psi2q", "gq1 * e1d + (1 - gq1) * psikq")


class GENROE(GENROU):
    exponential = True
