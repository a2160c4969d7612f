"""HYGOV, a hydro turbine with a rigid water column. Sources: OpenIPSL's and ANDES's HYGOV."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.governors.base import DEAD_BAND, Governor

LEAK = 1e-5  # pu of gate and of flow, which keeps the head defined when the gate is shut


class HYGOV(Governor):
    layout = (
        Parameter("R", "pu", "permanent droop"),
        Parameter("r", "pu", "temporary droop", positive=True),
        Parameter("Tr", "s", "governor", positive=True),
        Parameter("Tf", "s", "filter", positive=True),
        Parameter("Tg", "s", "servo"),
        Parameter("VELM", "pu/s", "the gate's greatest speed"),
        Parameter("GMAX", "pu", "greatest gate opening"),
        Parameter("GMIN", "pu", "least gate opening"),
        Parameter("Tw", "s", "water starting time", positive=True),
        Parameter("At", "pu", "turbine gain", positive=True),
        Parameter("Dt", "pu", "turbine damping"),
        Parameter("qNL", "pu", "flow at no load"),
    )

    def define(self) -> None:
        self.constant("gate0", "pm0 / At + qNL")
        self.signal("error", "R * (gate0 - wanted) - overspeed")
        self.lag("filtered", "error", "Tf")
        # The slope of (1 + s Tr) / (s r Tr) times the filtered error.
        self.limit("velocity", "(filtered / Tr + (error - filtered) / Tf) / r", "-VELM", "VELM")
        self.integrator("wanted", "velocity", 1, "GMIN", "GMAX", start="gate0")
        self.lag("gate", "wanted", "Tg")
        self.signal("head", f"((flow + {LEAK}) / (gate + {LEAK}))**2")
        self.integrator("flow", "1 - head", "Tw", start="gate0")
        self.signal("pm", "At * head * (flow - qNL) - Dt * gate * dw")


class HYGOVD(HYGOV):
    layout = (*HYGOV.layout, *DEAD_BAND)
    andes_name = "HYGOVDB"
