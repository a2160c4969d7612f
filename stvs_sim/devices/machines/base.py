"""What synchronous machines share: the stator, the swing equation, and the d axis of PSS/E's machines."""

import math

from stvs_sim.devices.blocks import ratio, where
from stvs_sim.devices.device import Parameter, Site, Source, Values

TD1 = Parameter("Td10", "s", "T'do", positive=True)
TD2 = Parameter("Td20", "s", "T''do")
TQ1 = Parameter("Tq10", "s", "T'qo")
TQ2 = Parameter("Tq20", "s", "T''qo")
SHAFT = (Parameter("H", "s", "inertia constant", positive=True), Parameter("D", "pu", "speed damping"))
XD = Parameter("xd", "pu", "Xd", positive=True)
XQ = Parameter("xq", "pu", "Xq", positive=True)
XD1 = Parameter("xd1", "pu", "X'd", positive=True)
XQ1 = Parameter("xq1", "pu", "X'q", positive=True)
XD2 = Parameter("xd2", "pu", "X''d", positive=True)
XL = Parameter("xl", "pu", "leakage reactance")
SATURATION = (Parameter("S10", "", "saturation at 1.0 pu"), Parameter("S12", "", "saturation at 1.2 pu"))

INFINITE_INERTIA = 1e9  # s


class Machine(Source):
    """An internal voltage (ed, eq) behind the stator, whose speed voltages are those of nominal speed.

    Impedances, currents and powers are on the system base, where controllers of ANDES's own expect them.
    An exciter adds to the field voltage `vf`, and a governor to the mechanical power `tm`.
    """

    role = "SynGen"
    extras = (Parameter("ra", "pu", "stator resistance"), Parameter("Vn", "kV", "rated voltage"))

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require_times(values, cls.layout)
        values.setdefault("ra", (site.generator.impedance or 0j).real)
        values.setdefault("Vn", site.equipment.buses[values["bus"]].kilovolts)
        if values.get("S10") and values["S12"]:
            site.require(0 < values["S10"] < 1.2 * values["S12"], "S(1.2) above S(1.0)")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        values["H"] = values.pop("M") / 2

    def connect(self) -> None:
        super().connect()
        for name, parameter in self.num_params.items():
            parameter.property["z"] = name == "ra" or name.startswith("x")
        self.output("a", "bus", "-Pe")
        self.output("v", "bus", "-Qe")
        self.constant("V0", "v * exp(1j * a)", complex)
        self.constant("I0", "(p0 - 1j * q0) / conj(V0)", complex)

    def rotor(self, q_axis: str) -> None:
        """The swing equation. At the start, the q axis lies along the phasor `q_axis`."""
        self.constant("axis0", q_axis, complex)
        self.constant("to_dq", "1j * conj(axis0) / abs(axis0)", complex)
        self.constant("Vdq0", "V0 * to_dq", complex)
        self.constant("Idq0", "I0 * to_dq", complex)
        for name, phasor in (("v", "Vdq0"), ("I", "Idq0")):
            self.constant(f"{name}d0", f"re({phasor})")
            self.constant(f"{name}q0", f"im({phasor})")
        self.constant("delta0", "arg(axis0)")
        self.constant("tm0", "p0 + ra * (Id0**2 + Iq0**2)")
        self.constant("M", f"2 * size * {where('H > 0', 'H', INFINITE_INERTIA)}")
        self.signal("tm", "tm0")
        self.integrator("delta", "2 * pi * fn * (omega - 1)", start="delta0")
        self.integrator("omega", "(tm - D * size * (omega - 1)) / omega - te", "M", start=1)

    def stator(self, ed: str, eq: str, xd: str, xq: str) -> None:
        self.signal("vd", "v * sin(delta - a)", start="vd0")
        self.signal("vq", "v * cos(delta - a)", start="vq0")
        drop_d, drop_q, determinant = f"({ed} - vd)", f"({eq} - vq)", f"(ra**2 + {xd} * {xq})"
        self.signal("Id", f"ra / {determinant} * {drop_d} + {xq} / {determinant} * {drop_q}", start="Id0")
        self.signal("Iq", f"ra / {determinant} * {drop_q} - {xd} / {determinant} * {drop_d}", start="Iq0")
        self.signal("Pe", "vd * Id + vq * Iq")
        self.signal("Qe", "vq * Id - vd * Iq")
        self.signal("te", "Pe + ra * (Id**2 + Iq**2)")


class FluxMachine(Machine):
    """A field and a damper winding on the d axis, with X''q = X''d. The internal voltage is the flux psi''."""

    exponential = False  # the saturation curve is quadratic otherwise

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        super().convert(values, site)
        site.require(
            values["xl"] not in (values["xd"], values["xd1"], values.get("xq1")), "Xl below Xd, X'd and X'q"
        )

    def connect(self) -> None:
        super().connect()
        self.constant("psi20", "V0 + (ra + 1j * xd2) * I0", complex)
        self.constant("gqd", "(xq - xl) / (xd - xl)")
        if self.exponential:
            self.constant("S1", where("S12 > 0", "S10", 0))
            self.constant("exponent", f"log({where('S1 > 0', ratio('S12', 'S10'), 1)}) / {math.log(1.2)}")
        else:
            self.curve = self.saturation("SAT", 1.0, "S10", 1.2, "S12")

    def excess(self, flux: str) -> str:
        """The saturation factor S at this flux."""
        return f"(S1 * exp(exponent * log({flux})))" if self.exponential else f"({self.curve(flux)} / {flux})"

    def saturate_both_axes(self) -> None:
        """Define the factor `Se` from the subtransient flux, and start the rotor where that puts it."""
        self.constant("psi0", "abs(psi20)")
        self.constant("Se0", self.excess("psi0"))
        self.rotor("(1 + Se0 * gqd) * psi20 + 1j * (xq - xd2) * I0")
        self.signal("psi2", "sqrt(psi2d**2 + psi2q**2)")
        self.signal("Se", self.excess("psi2"))

    def d_axis(self, saturation: str) -> None:
        """`saturation` is the field current that saturation takes."""
        self.constant("gd1", "(xd2 - xl) / (xd1 - xl)")
        self.constant("gd2", "(xd1 - xd2) / (xd1 - xl)**2")
        self.constant("e1q0", "vq0 + ra * Iq0 + xd1 * Id0")
        self.integrator("e1q", "vf - XadIfd", "Td10", start="e1q0")
        self.signal("damper_d", "e1q - psikd - (xd1 - xl) * Id")
        self.integrator("psikd", "damper_d", "Td20", start="e1q0 - (xd1 - xl) * Id0")
        self.signal("psi2d", "gd1 * e1q + (1 - gd1) * psikd")
        self.signal("XadIfd", f"e1q + (xd - xd1) * (Id + gd2 * damper_d) + {saturation}")
        self.set_point("vf", "XadIfd")
        self.stator("psi2q", "psi2d", "xd2", "xd2")
