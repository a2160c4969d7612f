"""GAST, the simple gas turbine. Sources: OpenIPSL's and ANDES's GAST."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.governors.base import DEAD_BAND, Governor


class GAST(Governor):
    layout = (
        Parameter("R", "pu", "droop", positive=True),
        Parameter("T1", "s", "valve"),
        Parameter("T2", "s", "fuel system"),
        Parameter("T3", "s", "exhaust temperature"),
        Parameter("AT", "pu", "load limit at the ambient temperature"),
        Parameter("KT", "pu", "load limiter's gain"),
        Parameter("VMAX", "pu", "greatest valve opening"),
        Parameter("VMIN", "pu", "least valve opening"),
        Parameter("Dt", "pu", "turbine damping"),
    )

    def define(self) -> None:
        self.starts_within("load", "pm0", None, "AT")
        self.low_gate("demand", "pm0 - overspeed / R", "AT + KT * (AT - exhaust)")
        self.lag("valve", "demand", "T1", "VMIN", "VMAX", start="pm0")
        self.lag("fuel", "valve", "T2")
        self.lag("exhaust", "fuel", "T3")
        self.signal("pm", "fuel - Dt * dw")


class GASTD(GAST):
    layout = (*GAST.layout, *DEAD_BAND)
