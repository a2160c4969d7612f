"""IEEEVC, IEEE 421.5's load compensator. Sources: OpenIPSL; ANDES."""

from stvs_sim.devices.device import Device, Parameter
from stvs_sim.devices.exciters.base import add_compounded_voltage


class IEEEVC(Device):
    role = "VoltComp"
    links = {"avr": "Exciter"}
    layout = (Parameter("rc", "pu", "resistance"), Parameter("xc", "pu", "reactance"))

    def connect(self) -> None:
        self.parameter_of("syn", "avr", role="SynGen")
        self.parameter_of("Sn", "syn")
        self.input("vbus", "syn", "v")

    def define(self) -> None:
        add_compounded_voltage(self, "vcomp", 1, "rc", "xc")
        # An exciter sets its reference from the bus voltage, so only the change in the compensation is added.
        self.constant("offset", "vcomp0 - vbus")
        self.output("sensed", "avr", "vcomp - vbus - offset", "v")
