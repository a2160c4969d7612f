"""GENTPJ1, in which saturation, by air-gap flux and stator current, lowers every inductance but the leakage.

Source: OpenIPSL's GENTPJ.
"""

from stvs_sim.devices.device import Parameter, Site, Values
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
    Machine,
)


class GENTPJ1(Machine):
    layout = (
        *(TD1, TD2, TQ1, TQ2, *SHAFT, XD, XQ, XD1),
        Parameter("xq1", "pu", "X'q, which a salient pole (T'qo = 0) lacks"),
        XD2,
        Parameter("xq2", "pu", "X''q", positive=True),
        *(XL, *SATURATION),
        Parameter("Kis", "pu", "weight of the stator current in saturation"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        super().convert(values, site)
        if not values["Tq10"]:
            values["xq1"] = values["xq"]
        site.require(
            values["xd2"] < values["xd1"] and values["xq2"] < values["xq1"], "X'' below X' on each axis"
        )

    def define(self) -> None:
        curve = self.saturation("SAT", 1.0, "S10", 1.2, "S12")
        self.constant("gap0", "V0 + (ra + 1j * xl) * I0", complex)
        self.constant("level0", "abs(gap0) + Kis * abs(I0) / size")
        self.constant("Se0", f"{curve('level0')} / level0")
        self.constant("sat_q0", "1 + xq / xd * Se0")
        self.rotor("gap0 + 1j * (xq - xl) / sat_q0 * I0")

        air_gap = "sqrt((vq + ra * Iq + xl * Id)**2 + (vd + ra * Id - xl * Iq)**2)"
        self.signal("level", f"{air_gap} + Kis * sqrt(Id**2 + Iq**2 + 1e-12) / size")
        self.signal("Se", f"{curve('level')} / level", start="Se0")
        self.signal("sat_d", "1 + Se")
        self.signal("sat_q", "1 + xq / xd * Se")
        self.signal("xd2_sat", "xl + (xd2 - xl) / sat_d")
        self.signal("xq2_sat", "xl + (xq2 - xl) / sat_q")
        self.stator("e2d", "e2q", "xd2_sat", "xq2_sat")

        self.signal("XadIfd", "sat_d * (e1q + (xd - xd1) / (xd1 - xd2) * (e1q - e2q))")
        self.set_point("vf", "XadIfd")
        self.integrator("e1q", "vf - XadIfd", "Td10", start="e2q + (xd1 - xd2) * Id / sat_d")
        self.integrator(
            "e2q", "sat_d * (e1q - e2q) - (xd1 - xd2) * Id", "Td20", start="vq + ra * Iq + xd2_sat * Id"
        )
        self.integrator(
            "e1d",
            "-sat_q * (e1d + (xq - xq1) / (xq1 - xq2) * (e1d - e2d))",
            "Tq10",
            start="(xq - xq1) * Iq / sat_q",
        )
        self.integrator(
            "e2d", "sat_q * (e1d - e2d) + (xq1 - xq2) * Iq", "Tq20", start="(xq - xq2) * Iq / sat_q"
        )
