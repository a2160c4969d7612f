"""TGOV1, the simple steam turbine. Sources: OpenIPSL's and ANDES's TGOV1."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.governors.base import DEAD_BAND, Governor


class TGOV1(Governor):
    layout = (
        Parameter("R", "pu", "droop", positive=True),
        Parameter("T1", "s", "valve"),
        Parameter("VMAX", "pu", "greatest valve opening"),
        Parameter("VMIN", "pu", "least valve opening"),
        Parameter("T2", "s", "reheater's lead"),
        Parameter("T3", "s", "reheater's lag"),
        Parameter("Dt", "pu", "turbine damping"),
    )

    def define(self) -> None:
        self.lag("valve", "pm0 - overspeed / R", "T1", "VMIN", "VMAX")
        self.lead_lag("steam", "valve", "T2", "T3")
        self.signal("pm", "steam - Dt * dw")


class TGOV1D(TGOV1):
    layout = (*TGOV1.layout, *DEAD_BAND)
    andes_name = "TGOV1DB"
