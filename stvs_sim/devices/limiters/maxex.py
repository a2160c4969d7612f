"""MAXEX1 and MAXEX2, which lower the voltage reference once an inverse-time relay has run out.

Sources: OPAL-RT; VeraGrid; Dynawo.
"""

from typing import ClassVar

from stvs_sim.devices.blocks import first_of
from stvs_sim.devices.device import Device, Parameter, Site, Values

RESET = 0.05  # s; the lag with which a relay that has not run out falls back


class MAXEX1(Device):
    """Acts in proportion to the field voltage."""

    role = "OverExcitationLimiter"
    links = {"avr": "Exciter"}
    layout: ClassVar[tuple[Parameter, ...]] = (
        Parameter("EFDRATED", "pu", "rated field voltage or current", positive=True),
        Parameter("EFD1", "pu of EFDRATED", "level at which the relay starts", positive=True),
        Parameter("TIME1", "s", "time allowed at EFD1", positive=True),
        Parameter("EFD2", "pu of EFDRATED", "middle level"),
        Parameter("TIME2", "s", "time allowed at EFD2", positive=True),
        Parameter("EFD3", "pu of EFDRATED", "high level"),
        Parameter("TIME3", "s", "time allowed at EFD3 and above", positive=True),
        Parameter("EFDDES", "pu of EFDRATED", "level to which the limiter brings the field", positive=True),
        Parameter("KMX", "pu", "gain"),
        Parameter("VLOW", "pu", "greatest cut in the reference, of either sign"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(
            values["EFD1"] <= values["EFD2"] <= values["EFD3"], "EFD1, EFD2 and EFD3 in rising order"
        )
        site.require(values["KMX"] >= 0, "KMX of 0 or more")
        values["VLOW"] = -abs(values["VLOW"])

    def connect(self) -> None:
        self.parameter_of("syn", "avr", role="SynGen")
        self.parameter_of("Sn", "syn")
        self.input("vf", "syn")
        self.output("vref", "avr", "VOEL")

    def define(self) -> None:
        order = self.relay("vf")
        self.signal("VOEL", first_of((0, f"{order} > 0"), ("VLOW", f"{order} < VLOW"), otherwise=order))

    def relay(self, field: str) -> str:
        """KMX times the field's room below EFDDES, from the time that the relay's contact closes."""
        self.signal("level", f"{field} / EFDRATED")
        self.lookup("allowed", "level", [(f"EFD{point}", f"TIME{point}") for point in "123"])
        # As a limit, so that a unit that starts with its relay running is named, and can be relaxed.
        self.limit("lasting", "level", None, self.constant("pickup_EFD1", "EFD1"))
        travel = first_of(
            ("1 / TIME3", "contact >= 1"),  # it stays closed
            ("1 / allowed", "level > lasting + 1e-6"),
            otherwise=f"-contact / {RESET}",
        )
        self.integrator("contact", travel, start=0)
        excess = "KMX * EFDRATED * (EFDDES - level)"
        return self.signal("order", first_of((excess, "contact >= 1"), otherwise=0))


class MAXEX2(MAXEX1):
    """Integrates the excess of the field's voltage or current."""

    layout = (
        Parameter("M", "", "0 to limit the field voltage, 1 the current", choices=(0, 1)),
        *MAXEX1.layout,
    )

    def define(self) -> None:
        order = self.relay(f"((1 - M) * vf + M * {self.input('XadIfd', 'syn')})")
        self.integrator("VOEL", order, 1, "VLOW", 0, start=0)
