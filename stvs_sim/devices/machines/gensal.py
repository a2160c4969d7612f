"""GENSAL and GENSAE, the salient pole with quadratic and with exponential saturation.

Sources: OpenIPSL's models of these names; PSS/E's trajectories of both.
"""

from stvs_sim.devices.machines.base import SATURATION, SHAFT, TD1, TD2, TQ2, XD, XD1, XD2, XL, XQ, FluxMachine


class GENSAL(FluxMachine):
    """Only the d axis saturates, by the field's flux."""

    layout = (TD1, TD2, TQ2, *SHAFT, XD, XQ, XD1, XD2, XL, *SATURATION)

    def define(self) -> None:
        self.rotor("V0 + (ra + 1j * xq) * I0")
        self.d_axis(self.curve("e1q"))
        self.lag("psi2q", "(xq - xd2) * Iq", "Tq20")


class GENSAE(GENSAL):
    """Both axes saturate, by the subtransient flux."""

    exponential = True

    def define(self) -> None:
        self.saturate_both_axes()
        self.d_axis("Se * psi2d")
        self.lag("psi2q", "(xq - xd2) * Iq - gqd * Se * psi2q", "Tq20", start="vd0 + ra * Id0 - xd2 * Iq0")
