"""ST2CUT, WECC's stabiliser on the sum of two inputs. Source: ANDES's ST2CUT."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.stabilisers.base import OUTPUT_LIMITS, Stabiliser, choice_of_input, lead_lag_times


class ST2CUT(Stabiliser):
    layout = (
        *choice_of_input(),
        *choice_of_input("2"),
        Parameter("K1", "pu", "first input's gain"),
        Parameter("K2", "pu", "second input's gain"),
        Parameter("T1", "s", "first transducer"),
        Parameter("T2", "s", "second transducer"),
        Parameter("T3", "s", "washout's lead"),
        Parameter("T4", "s", "washout's lag", positive=True),
        *lead_lag_times(5, 6),
        *lead_lag_times(7, 8),
        *lead_lag_times(9, 10),
        *OUTPUT_LIMITS,
        Parameter("VCU", "pu", "rise of the voltage at which the output is cut off"),
        Parameter("VCL", "pu", "fall of the voltage, below 0, at which the output is cut off"),
    )

    def define(self) -> None:
        self.lag("first", f"K1 * {self.change(self.chosen_input())}", "T1")
        self.lag("second", f"K2 * {self.change(self.chosen_input('2'))}", "T2")
        self.washout_or_lag("washed", "first + second", "T3", "T4")
        self.lead_lag("lead1", "washed", "T5", "T6")
        self.lead_lag("lead2", "lead1", "T7", "T8")
        self.lead_lag("lead3", "lead2", "T9", "T10")
        self.limit("limited", "lead3", "LSMIN", "LSMAX")
        self.cut_off("limited", self.change(self.input("vt", "bus", "v")))
