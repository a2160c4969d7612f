"""ESDC1A, IEEE 421.5's DC1A. Sources: OpenIPSL's ESDC1A; VeraGrid's."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class ESDC1A(IEEEX1):
    andes_names = {"TF1": "TF"}

    def define(self) -> None:
        self.field_circuit(lower=0)
        self.regulator("VRMIN", "VRMAX")
        self.washout("VF", "vout", "KF", "TF")
