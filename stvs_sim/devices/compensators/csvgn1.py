"""CSVGN1, the static var compensator. Sources: OpenIPSL's and PowerSimulationsDynamics.jl's CSVGN1."""

from stvs_sim.devices.blocks import ratio, where
from stvs_sim.devices.converters.base import Converter
from stvs_sim.devices.device import Parameter, Site, Values


class CSVGN1(Converter):
    """A fixed capacitor, and a thyristor-controlled reactor of the generator's rating."""

    refuses = ("RenExciter",)
    longest_step = 0.01  # s; a fault's low voltage hides the error of its susceptance from the step control
    layout = (
        Parameter("K", "pu", "gain", positive=True),
        Parameter("T1", "s", "first lead"),
        Parameter("T2", "s", "second lead"),
        Parameter("T3", "s", "first lag"),
        Parameter("T4", "s", "second lag"),
        Parameter("T5", "s", "thyristors' lag"),
        Parameter("RMIN", "Mvar", "least that the reactor absorbs"),
        Parameter("VMAX", "pu", "regulator's greatest output"),
        Parameter("VMIN", "pu", "its least"),
        Parameter("CBASE", "Mvar", "capacitor"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        # The limits act on the second stage, so it gets the longer lag, which would otherwise wind up.
        for first, second in (("T1", "T2"), ("T3", "T4")):
            values[first], values[second] = sorted((values[first], values[second]))
        site.require(values["T4"] > 0, "T3 or T4 above 0")
        site.require(values["T3"] or not values["T1"], "both T3 and T4 above 0, since it has two leads")

    def define(self) -> None:
        self.constant("reactor0", "CBASE / Sn - Q0 / v0**2")
        self.lead_lag("error", "reactor0 + K * (v - v0)", "T1", "T3")
        # A non-windup lead-lag: its state follows the limited output (IEEE 421.5, annex E).
        self.constant("direct", "T2 / T4")
        self.limit("order", "settled + direct * (error - settled)", "VMIN", "VMAX")
        target = where(
            "T2 > 0", f"settled + (order - settled) * {self.constant('inverse', ratio(1, 'direct'))}", "error"
        )
        self.lag("settled", target, "T4", "VMIN", "VMAX", start="reactor0")
        self.lag("reactor", "order", "T5", "RMIN / Sn", 1)
        # Any active power that the power flow gives it stands for its losses.
        self.deliver("v * P0 / v0**2", "v * (CBASE / Sn - reactor)")
