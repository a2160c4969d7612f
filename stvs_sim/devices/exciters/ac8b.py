"""AC8B of IEEE 421.5, with a PID regulator. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.ac import AcExciter
from stvs_sim.devices.exciters.parameters import SATURATION, record


class AC8B(AcExciter):
    layout = record(
        "TR KPR KIR KDR TDR",
        Parameter("VPMAX", "pu", "PID's greatest output"),
        Parameter("VPMIN", "pu", "PID's least output"),
        "KA TA VRMAX VRMIN KC KD KE TE VFEMAX VEMIN",
        SATURATION,
    )
    andes_names = {"kP": "KPR", "kI": "KIR", "kD": "KDR", "Td": "TDR"}

    def define(self) -> None:
        self.alternator("VR")
        self.summing_point("+ vi", self.pid_regulator("order", ("VPMIN", "VPMAX"), "VFE0 / KA"))
        self.lag("VR", "KA * order", "TA", "VRMIN", "VRMAX")
