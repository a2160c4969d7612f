"""IEESGO, the 1973 IEEE steam governor. Sources: VeraGrid's and ANDES's IEESGO."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter
from stvs_sim.devices.governors.base import DEAD_BAND, Governor


class IEESGO(Governor):
    layout = (
        Parameter("T1", "s", "controller's lag"),
        Parameter("T2", "s", "controller's lead"),
        Parameter("T3", "s", "governor's lag"),
        Parameter("T4", "s", "steam inlet"),
        Parameter("T5", "s", "reheater"),
        Parameter("T6", "s", "crossover"),
        Parameter("K1", "pu", "1 / droop"),
        Parameter("K2", "", "share of the power that is made after the reheater"),
        Parameter("K3", "", "share of that which is made after the crossover"),
        Parameter("PMAX", "pu", "greatest power"),
        Parameter("PMIN", "pu", "least power"),
    )

    def define(self) -> None:
        # The lead goes with whichever lag there is.
        self.lag("sensed", "K1 * overspeed", self.constant("first", where("T3 > 0", "T1", 0)))
        self.lead_lag("correction", "sensed", "T2", self.constant("second", where("T3 > 0", "T3", "T1")))
        self.limit("valve", "pm0 - correction", "PMIN", "PMAX")
        self.lag("inlet", "valve", "T4")
        self.lag("reheated", "K2 * inlet", "T5")
        self.lag("crossover", "K3 * reheated", "T6")
        self.signal("pm", "(1 - K2) * inlet + (1 - K3) * reheated + crossover")


class IEESGOD(IEESGO):
    layout = (*IEESGO.layout, *DEAD_BAND)
