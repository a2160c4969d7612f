"""EXDC2, the 1981 type DC2 exciter, whose regulator is fed from the bus. Source: VeraGrid's EXDC2."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class EXDC2(IEEEX1):
    def define(self) -> None:
        self.field_circuit()
        self.regulator("VRMIN * vbus", "VRMAX * vbus")
        self.washout("VF", "vout", "KF", "TF")
