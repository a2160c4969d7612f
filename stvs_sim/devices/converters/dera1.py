"""DERA1, the small generators of a feeder as one.

Sources: WECC's DER_A, as PowerSimulationsDynamics.jl and Dynawo have it.
"""

from stvs_sim.devices.blocks import PROMPT, clip, where
from stvs_sim.devices.converters.base import (
    FLAG,
    POWER_CONTROL,
    SUPPORT,
    Converter,
    frequency_droop,
    hold_power_factor,
    ramp_away_from_zero,
    sense_voltage,
    share_current,
)
from stvs_sim.devices.converters.relays import FREQUENCY_BAND, picked_up, tripped
from stvs_sim.devices.device import Parameter, Site, Values

_SUPPORT = {each.name: each for each in SUPPORT}


class DERA1(Converter):
    refuses = ("RenExciter",)
    layout = (
        Parameter("PFFLAG", "", "1 holds the power factor, and 0 the reactive power", choices=FLAG),
        Parameter("FreqFlag", "", "1 regulates the active power, with droop on frequency", choices=FLAG),
        Parameter("PQFLAG", "", "1 gives active current priority, and 0 reactive", choices=FLAG),
        Parameter("GenFlag", "", "1 only generates, and 0 is a battery", choices=FLAG),
        Parameter("VtripFlag", "", "1 trips on voltage", choices=FLAG),
        Parameter("FtripFlag", "", "1 trips on frequency", choices=FLAG),
        _SUPPORT["Trv"],
        Parameter("Trf", "s", "frequency filter"),
        *(_SUPPORT[name] for name in ("dbd1", "dbd2", "Kqv", "Vref0")),
        Parameter("Tp", "s", "active power filter"),
        Parameter("Tiq", "s", "lag of the reactive current order"),
        Parameter("Ddn", "pu", "gain on overfrequency"),
        Parameter("Dup", "pu", "gain on underfrequency"),
        *POWER_CONTROL,
        Parameter("dPmax", "pu/s", "its fastest rise"),
        Parameter("dPmin", "pu/s", "its fastest fall"),
        Parameter("Tpord", "s", "its lag"),
        Parameter("Kpg", "pu", "power regulator's gain"),
        Parameter("Kig", "1/s", "its integral gain"),
        Parameter("Imax", "pu", "greatest current", positive=True),
        Parameter("vl0", "pu", "voltage below which all inverters stop"),
        Parameter("vl1", "pu", "voltage below which some do"),
        Parameter("vh0", "pu", "voltage above which all inverters stop"),
        Parameter("vh1", "pu", "voltage above which some do"),
        Parameter("tvl0", "s", "time below vl0 after which none returns"),
        Parameter("tvl1", "s", "time below vl1 after which only Vrfrac of the stopped ones return"),
        Parameter("tvh0", "s", "as tvl0, above vh0"),
        Parameter("tvh1", "s", "as tvl1, above vh1"),
        Parameter("Vrfrac", "", "share of the stopped inverters that return"),
        Parameter("fl", "Hz", "frequency below which all trip"),
        Parameter("fh", "Hz", "frequency above which all trip"),
        Parameter("tfl", "s", "delay below fl"),
        Parameter("tfh", "s", "delay above fh"),
        Parameter("Tg", "s", "current control"),
        Parameter("rrpwr", "pu/s", "fastest rise of the active current"),
        Parameter("Tv", "s", "lag of the running share"),
        Parameter("Vpr", "pu", "voltage below which frequency trips nothing"),
        _SUPPORT["Iqh1"],
        _SUPPORT["Iql1"],
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        if values["VtripFlag"]:
            site.require(
                values["vl0"] <= values["vl1"] < values["vh1"] <= values["vh0"], "vl0 <= vl1 < vh1 <= vh0"
            )
            site.require(0 <= values["Vrfrac"] <= 1, "Vrfrac from 0 to 1")
        if values["FtripFlag"]:
            site.require(
                values["fl"] < values["fn"] < values["fh"], f"fl below and fh above {values['fn']:g} Hz"
            )

    def define(self) -> None:
        self.constant("Ip0", "P0 / v0")
        self.constant("Iq0", "Q0 / v0")
        sense_voltage(self)
        self.lag("df", self.frequency("df_bus", "a", "fn"), "Trf")

        self.lag("Pf", "Pord", "Tp", start="P0")
        self.limit("P_error", f"FreqFlag * (P0 - Pf + {frequency_droop('df')})", "femin", "femax")
        self.pi_control("P_order", "P_error", "Kpg", "Kig", "Pmin", "Pmax", start="P0")
        self.lag("Pord", "P_order", "Tpord", "Pmin", "Pmax", rates=("dPmin", "dPmax"), start="P0")

        self.set_point("Q_start", "Q0 - Iqv * v0")
        self.lag(
            "Iq_direct", f"(Q_start + PFFLAG * {hold_power_factor(self, 'Pf', 'Q_start')}) / divisor", "Tiq"
        )
        self.signal("Ipmax", "Ip_room")
        share_current(self, "Pord / divisor", "Iq_direct + Iqv", "1 - GenFlag")

        low, high = self._running("vl", "-"), self._running("vh", "+")
        self.lag("running_by_voltage", f"VtripFlag * {low} * {high} + 1 - VtripFlag", "Tv")
        armed = f"FtripFlag * {picked_up('vf - Vpr')}"
        slow = tripped(self, "too_slow", f"{armed} * {picked_up('fl / fn - 1 - df', FREQUENCY_BAND)}", "tfl")
        fast = tripped(self, "too_fast", f"{armed} * {picked_up('1 + df - fh / fn', FREQUENCY_BAND)}", "tfh")
        self.signal("running", f"running_by_voltage * (1 - {slow}) * (1 - {fast})")

        self.lag("Ip", "running * Ip_order", "Tg", rates=ramp_away_from_zero(self, "rrpwr"), start="Ip0")
        self.lag("Iq", "running * Iq_order", "Tg", start="Iq0")
        self.deliver("Ip", "Iq")

    def _running(self, side: str, sign: str) -> str:
        """The share that one `side` of the voltage's range leaves running. `sign` points outwards."""
        width = self.constant(f"{side}_width", f"abs({side}0 - {side}1) + 1e-4")
        inside = self.signal(f"{side}_inside", clip(f"1 - ({sign}(vf - {side}1)) / {width}", 0, 1))
        all_gone, some_gone = (
            tripped(
                self,
                f"{side}{n}_tripped",
                f"VtripFlag * {picked_up(f'{sign}(vf - {side}{n})')}",
                f"t{side}{n}",
            )
            for n in "01"
        )
        kept = f"{side}_kept"
        falling = where(f"{inside} < {kept}", f"{inside} - {kept}", 0)
        self.integrator(kept, f"{some_gone} * {falling}", 2 * PROMPT, start=1)
        returning = where(f"{inside} > {kept}", f"{kept} + Vrfrac * ({inside} - {kept})", inside)
        return self.signal(f"{side}_running", f"(1 - {all_gone}) * {returning}")
