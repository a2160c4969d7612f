"""WTDTA1, the drive train. Sources: WECC's WTGT_A, as OpenIPSL and Dynawo have it."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Device, Parameter, Site, Values


class WTDTA1(Device):
    """Two masses on a shaft, or one. The speeds `dwt`, `dwg` and `dw_wanted` count from `speed0`.

    A torque controller sets `speed0` and `dw_wanted`, and the aerodynamics change the wind's power `Pm`.
    """

    role = "RenGovernor"
    links = {"ree": "RenExciter"}
    andes_name = "WTDS"  # its drive train of one mass
    layout = (
        Parameter("H", "s", "inertia of turbine and generator", positive=True),
        Parameter("DAMP", "pu", "generator's damping"),
        Parameter("Htfrac", "", "turbine's share of H, or 0 for one mass"),
        Parameter("Freq1", "Hz", "first torsional frequency"),
        Parameter("Dshaft", "pu", "shaft's damping"),
    )
    extras = (Parameter("w0", "pu", "starting speed, if there is no torque controller", default=1.0),)

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(0 <= values["Htfrac"] < 1, "Htfrac of 0, for one mass, or between 0 and 1")
        site.require(not values["Htfrac"] or values["Freq1"] > 0, "Freq1 above 0")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        if "D" in values:
            values["DAMP"] = values.pop("D")

    def connect(self) -> None:
        self.parameter_of("reg", "ree", role="RenGen")
        self.parameter_of("Sn", "reg")
        self.input("Pe", "reg")
        self.start_of("P0", "reg", "P0")
        self.output("speed", "ree", "dwg / speed0")
        self.signal("speed0", "w0")
        self.signal("dw_wanted", 0)
        self.signal("Pm", "P0")

    def define(self) -> None:
        self.constant("rigid", where("Htfrac > 0", 0, 1))
        self.constant("stiffness", "2 * H * Htfrac * (1 - Htfrac) * (2 * pi * Freq1)**2")
        self.integrator("twist_torque", "stiffness * (dwt - dwg)", start=0)
        wind, load = "Pm / (speed0 + dwt)", "Pe / size / (speed0 + dwg) + DAMP * dwg"
        shaft = "P0 / speed0 + twist_torque + Dshaft * (dwt - dwg)"
        turbine = f"{wind} - rigid * ({load}) - (1 - rigid) * ({shaft})"
        generator = f"rigid * {wind} + (1 - rigid) * ({shaft}) - ({load})"
        self.integrator("dwt", turbine, "2 * H * (Htfrac + rigid)", start=0)
        self.integrator("dwg", generator, "2 * H * (1 - Htfrac)", start=0)
