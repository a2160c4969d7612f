"""DC4B of IEEE 421.5, with a PID regulator that is fed from the bus. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.base import BUS_FED
from stvs_sim.devices.exciters.dc import DcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class DC4B(DcExciter):
    layout = record("_OEL _UEL TR KPR KIR KDR TDR VRMAX VRMIN KA TA KE TE KF TF VEMIN", SATURATION)

    def define(self) -> None:
        self.field_circuit(lower="VEMIN")
        start = self.constant("order0", "VR0 / (KA * vbus)")
        self.summing_point("+ vi - VF", self.pid_regulator("order", ("VRMIN / KA", "VRMAX / KA"), start))
        self.lag("VR", "KA * vbus * order", "TA", *BUS_FED)
        self.washout("VF", "vout", "KF", "TF")
