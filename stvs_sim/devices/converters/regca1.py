"""REGCA1, the converter. Sources: WECC's REGC_A, as OpenIPSL and PowerSimulationsDynamics.jl have it."""

from stvs_sim.devices.blocks import clip, first_of, ratio, where
from stvs_sim.devices.converters.base import FLAG, UNLIMITED, Converter, ramp_away_from_zero
from stvs_sim.devices.device import Parameter, Site, Values


class REGCA1(Converter):
    """Follows the orders `Ipcmd` and `Iqcmd` with its inverters, less the share that relays have `lost`."""

    layout = (
        Parameter("Lvplsw", "", "1 limits the active current at low voltage (LVPL)", choices=FLAG),
        Parameter("Tg", "s", "current control"),
        Parameter("Rrpwr", "pu/s", "fastest rise of the active current"),
        Parameter("Brkpt", "pu", "voltage at which LVPL begins"),
        Parameter("Zerox", "pu", "voltage at which LVPL allows no current"),
        Parameter("Lvpl1", "pu", "current that LVPL allows at Brkpt"),
        Parameter("Volim", "pu", "voltage above which more reactive current is absorbed"),
        Parameter("Lvpnt1", "pu", "voltage below which the active current is scaled down"),
        Parameter("Lvpnt0", "pu", "voltage at which it is scaled to 0"),
        Parameter("Iolim", "pu", "least reactive current, which is negative"),
        Parameter("Tfltr", "s", "LVPL's voltage filter"),
        Parameter("Khv", "pu", "current absorbed for each pu above Volim"),
        Parameter("Iqrmax", "pu/s", "fastest rise of the reactive current, if the unit starts above 0"),
        Parameter("Iqrmin", "pu/s", "its fastest fall, if the unit starts below 0"),
        Parameter("_Accel", "", "a setting of PSS/E's network iteration"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(not values["Lvplsw"] or values["Brkpt"] > values["Zerox"], "Brkpt above Zerox")
        site.require(values["Lvpnt1"] > values["Lvpnt0"], "Lvpnt1 above Lvpnt0")

    def define(self) -> None:
        def gain(voltage: str) -> str:
            return clip(f"({voltage} - Lvpnt0) * gain_slope", 0, 1)

        def excess(voltage: str) -> str:
            return where(f"{voltage} > Volim", f"Khv * ({voltage} - Volim)", 0)

        self.constant("gain_slope", "1 / (Lvpnt1 - Lvpnt0)")
        self.constant("gain0", gain("v0"))
        self.constant("Ip0", ratio("P0", "v0 * gain0"))
        self.constant("Iq0", f"Q0 / v0 + {excess('v0')}")
        self.signal("Ipcmd", "Ip0")
        self.signal("Iqcmd", "Iq0")
        self.signal("lost", 0)
        self.signal("running", where("lost < 1", "1 - lost", 0))

        self.lag("vf", "v", "Tfltr")
        self.constant("lvpl_slope", ratio("Lvpl1", "Brkpt - Zerox"))
        allowed = first_of(
            (UNLIMITED, "vf > Brkpt"), (0, "vf < Zerox"), otherwise="lvpl_slope * (vf - Zerox)"
        )
        self.signal("lvpl", f"Lvplsw * {allowed} + (1 - Lvplsw) * {UNLIMITED}")
        self.lag("Ip", "running * Ipcmd", "Tg", None, "lvpl", rates=ramp_away_from_zero(self, "Rrpwr"))
        self.constant("Iq_fall", where("Q0 < 0", "Iqrmin", -UNLIMITED))
        self.constant("Iq_rise", where("Q0 > 0", "Iqrmax", UNLIMITED))
        self.lag("Iq", "running * Iqcmd", "Tg", rates=("Iq_fall", "Iq_rise"))

        self.signal("Ip_out", f"Ip * {gain('v')}")
        self.limit("Iq_out", f"Iq - running * {excess('v')}", "Iolim", None)
        self.deliver("Ip_out", "Iq_out")
