"""STAB2A, ASEA's stabiliser on electrical power. Source: OpenIPSL's and GridDyn's STAB2A."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.stabilisers.base import Stabiliser


class STAB2A(Stabiliser):
    layout = (
        Parameter("K2", "pu", "gain of each washout"),
        Parameter("T2", "s", "washouts", positive=True),
        Parameter("K3", "pu", "gain of the lagging path"),
        Parameter("T3", "s", "its lag"),
        Parameter("K4", "pu", "gain of the direct path"),
        Parameter("K5", "pu", "gain of each output filter"),
        Parameter("T5", "s", "output filters"),
        Parameter("HLIM", "pu", "greatest output, of either sign"),
    )

    def define(self) -> None:
        self.washout("washed1", "-power", "K2 * T2", "T2")
        self.washout("washed2", "washed1", "K2 * T2", "T2")
        self.washout("washed3", "washed2", "K2 * T2", "T2")
        self.lag("lagging", "K3 * washed3", "T3")
        self.lag("smoothed1", "K5 * (lagging + K4 * washed3)", "T5")
        self.lag("smoothed2", "K5 * smoothed1", "T5")
        self.limit("vs", "smoothed2", "-HLIM", "HLIM")
