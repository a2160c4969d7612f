"""EXDC1, an IEEEX1 that is driven by the machine's shaft. Source: GridPACK's EXDC1."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class EXDC1(IEEEX1):
    def define(self) -> None:
        self.field_circuit("VE")
        self.regulator("VRMIN", "VRMAX")
        self.washout("VF", "VE", "KF", "TF")
        self.signal("vout", f"{self.input('omega', 'syn', state=True)} * VE")
