"""STAB1, the simple stabiliser on speed. Source: VeraGrid's STAB1."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.stabilisers.base import Stabiliser


class STAB1(Stabiliser):
    layout = (
        Parameter("KT", "pu", "gain, K / T"),
        Parameter("T", "s", "washout", positive=True),
        Parameter("T1T3", "", "first lead over its lag"),
        Parameter("T3", "s", "first lag"),
        Parameter("T2T4", "", "second lead over its lag"),
        Parameter("T4", "s", "second lag"),
        Parameter("HLIM", "pu", "greatest output, of either sign"),
    )

    def define(self) -> None:
        self.washout("washed", "omega - 1", "KT * T", "T")
        self.lead_lag("lead1", "washed", "T1T3 * T3", "T3")
        self.lead_lag("lead2", "lead1", "T2T4 * T4", "T4")
        self.limit("vs", "lead2", "-HLIM", "HLIM")
