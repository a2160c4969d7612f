"""EXDC1, an IEEEX1 that is driven by the machine's shaft. Source: GridKit."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class EXDC1(IEEEX1):
    def define(self) -> None:
        self.field_circuit("VE")
        self.regulator()
        self.washout("VF", "VE", "KF", "TF")
        self.signal("vout", f"{self.input('omega', 'syn', state=True)} * VE")
