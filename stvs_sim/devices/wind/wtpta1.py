"""WTPTA1, the pitch controller. Sources: WECC's WTGPT_A, as Dynawo and ANDES have it."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Device, Parameter


class WTPTA1(Device):
    role = "RenPitch"
    links = {"rea": "RenAerodynamics"}
    layout = (
        Parameter("Kiw", "deg/s", "speed regulator's integral gain"),
        Parameter("Kpw", "deg", "its gain"),
        Parameter("Kic", "deg/s", "power compensator's integral gain"),
        Parameter("Kpc", "deg", "its gain"),
        Parameter("Kcc", "pu", "gain from the power error to the speed error"),
        Parameter("Tp", "s", "blades' lag"),
        Parameter("thmax", "deg", "greatest pitch"),
        Parameter("thmin", "deg", "least pitch"),
        Parameter("dthmax", "deg/s", "its fastest rise"),
        Parameter("dthmin", "deg/s", "its fastest fall"),
    )

    def connect(self) -> None:
        self.parameter_of("rego", "rea", role="RenGovernor")
        self.parameter_of("ree", "rego", role="RenExciter")
        self.parameter_of("Sn", "rego")
        self.parameter_of("theta0", "rea")
        self.input("dwt", "rego", state=True)
        self.input("dw_wanted", "rego")
        self.input("Pord", "ree", state=True)
        self.input("Pplant", "ree")
        self.output("theta", "rea", "pitch - theta0")

    def define(self) -> None:
        self.signal("surplus", "Pord - Pplant")
        self.signal("overspeed", "dwt - dw_wanted + Kcc * surplus")
        self.pi_control("for_speed", "overspeed", "Kpw", "Kiw", "thmin", "thmax", start="theta0")
        # This one starts at 0 even where the blades cannot.
        self.constant("least_for_power", where("thmin < 0", "thmin", 0))
        self.pi_control("for_power", "surplus", "Kpc", "Kic", "least_for_power", "thmax", start=0)
        self.lag("pitch", "for_speed + for_power", "Tp", "thmin", "thmax", rates=("dthmin", "dthmax"))
