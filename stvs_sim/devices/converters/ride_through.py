"""One stage of the voltage protection of a case's PV or wind plant."""

from stvs_sim.devices.converters.relays import picked_up, tripped
from stvs_sim.devices.device import Device, Parameter


class RideThroughStage(Device):
    """Trips `share` of the converter's inverters after `delay`, in all, beyond `voltage`."""

    role = "RenProtection"
    links = {"reg": "RenGen"}
    extras = (
        Parameter("voltage", "pu", "threshold"),
        Parameter("side", "", "-1 trips below it, and 1 above"),
        Parameter("delay", "s"),
        Parameter("share", default=1.0),
    )

    def define(self) -> None:
        self.parameter_of("Sn", "reg")
        self.parameter_of("bus", "reg", role="ACNode")
        self.input("v", "bus")
        acted = tripped(self, "acted", picked_up("side * (v - voltage)"), "delay", adds_up=True)
        self.output("lost", "reg", f"share * {acted}")
