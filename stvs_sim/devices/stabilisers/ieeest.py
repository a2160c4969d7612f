"""IEEEST, the single-input stabiliser. Sources: OpenIPSL's and ANDES's IEEEST."""

from stvs_sim.devices.blocks import ratio, where
from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.stabilisers.base import OUTPUT_LIMITS, Stabiliser, choice_of_input, lead_lag_times


class IEEEST(Stabiliser):
    """Its filter is (1 + A5 s + A6 s^2) / ((1 + A1 s + A2 s^2) (1 + A3 s + A4 s^2))."""

    layout = (
        *choice_of_input(),
        *(Parameter(f"A{number}", "s" if number % 2 else "s^2", "filter") for number in range(1, 5)),
        Parameter("A5", "s", "filter's lead"),
        Parameter("A6", "s^2", "filter's lead"),
        *lead_lag_times(1, 2),
        *lead_lag_times(3, 4),
        Parameter("T5", "s", "washout's lead"),
        Parameter("T6", "s", "washout's lag", positive=True),
        Parameter("KS", "pu", "gain"),
        *OUTPUT_LIMITS,
        Parameter("VCU", "pu", "voltage above which the output is cut off"),
        Parameter("VCL", "pu", "voltage below which the output is cut off"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        a1, a2, a3, a4 = (values[f"A{number}"] for number in "1234")
        site.require((a1 > 0 or not a2) and (a3 > 0 or not a4), "damped filters: A1 with A2, and A3 with A4")
        if not a4:  # the numerator goes with the second filter, which so needs the higher order
            moved = (a3, 0.0, a1, a2) if a2 else (0.0, 0.0, a1 + a3, a1 * a3)
            values |= dict(zip(("A1", "A2", "A3", "A4"), moved, strict=True))
        if (values["A5"] and not values["A3"]) or (values["A6"] and not values["A4"]):
            site.losses.append("a filter without the terms of A5 and A6 that outrank its denominator")

    def define(self) -> None:
        self._second_order("first", self.change(self.chosen_input()), "A1", "A2")
        self._second_order("second", "first", "A3", "A4")
        numerator = (
            f"{ratio('A5', 'A3')} * second_slope + {ratio('A6', 'A4')} * (first - second - second_slope)"
        )
        self.signal("filtered", f"second + {numerator}")
        self.lead_lag("lead1", "filtered", "T1", "T2")
        self.lead_lag("lead2", "lead1", "T3", "T4")
        self.washout_or_lag("washed", "KS * lead2", "T5", "T6")
        self.limit("limited", "washed", "LSMIN", "LSMAX")
        self.cut_off("limited", self.input("vt", "bus", "v"))

    def _second_order(self, name: str, signal: str, a1: str, a2: str) -> None:
        """1 / (1 + a1 s + a2 s^2), where `name`_slope is a1 times the output's slope."""
        gap = f"({signal} - {name})"
        slope = self.lag(f"{name}_slope", where(f"{a1} > 0", gap, 0), ratio(a2, a1), start=0)
        self.integrator(name, where(f"{a1} > 0", slope, gap), a1, start=0)
