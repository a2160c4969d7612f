"""WTARA1, the aerodynamics at a constant wind. Sources: WECC's WTGAR_A, as Dynawo and ANDES have it."""

from stvs_sim.devices.device import Device, Parameter


class WTARA1(Device):
    role = "RenAerodynamics"
    links = {"rego": "RenGovernor"}
    layout = (
        Parameter("Ka", "pu/deg²", "power lost to pitching"),
        Parameter("theta0", "deg", "starting pitch"),
    )

    def connect(self) -> None:
        self.parameter_of("Sn", "rego")
        self.signal("theta", "theta0")

    def define(self) -> None:
        self.output("Pm", "rego", "-Ka * theta * (theta - theta0)")
