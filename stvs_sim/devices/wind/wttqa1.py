"""WTTQA1, the torque controller of a type 3 turbine. Sources: WECC's WTGTRQ_A, as Dynawo and ANDES have it."""

from itertools import pairwise

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Device, Parameter, Site, Values


class WTTQA1(Device):
    """Powers and torques are in pu on the turbine's rating."""

    role = "RenTorque"
    links = {"rego": "RenGovernor"}
    layout = (
        Parameter("Tflag", "", "1 regulates the power, and 0 the speed", choices=(0, 1)),
        Parameter("Kpp", "pu", "regulator's gain"),
        Parameter("Kip", "1/s", "its integral gain"),
        Parameter("Tp", "s", "power filter"),
        Parameter("Twref", "s", "lag of the speed reference"),
        Parameter("Temax", "pu", "greatest torque"),
        Parameter("Temin", "pu", "least torque"),
        *(
            Parameter(
                f"{name}{point}", "pu", f"{quantity} on the curve of speed by power", positive=name == "sp"
            )
            for point in "1234"
            for name, quantity in (("p", "power"), ("sp", "speed"))
        ),
        Parameter("Tn", "MW", "the turbine's rating, or 0 for the converter's"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        powers = [values[f"p{point}"] for point in "1234"]
        site.require(all(a <= b for a, b in pairwise(powers)), "p1 to p4 in rising order")

    def connect(self) -> None:
        self.parameter_of("ree", "rego", role="RenExciter")
        self.parameter_of("reg", "rego", role="RenGen")
        self.parameter_of("Sn", "rego")
        self.parameter_of("w0", "rego")
        self.input("Pe", "reg")
        self.input("dwg", "rego", state=True)
        self.input("Pplant", "ree")
        self.input("dip", "ree")
        self.output("Pref", "ree", "turbine * torque * wg - Pplant")
        self.output("dw_wanted", "rego", "w_wanted - w_start")
        self.output("speed0", "rego", "w_start - w0")
        self.speed0.v_str, self.speed0.v_setter = "w_start", True

    def define(self) -> None:
        self.constant("turbine", where("Tn > 0", "Tn / Sn", 1))  # pu on the converter's rating
        self.lag("Pf", "Pe / (size * turbine)", "Tp")
        self.lookup("w_curve", "Pf", [(f"p{point}", f"sp{point}") for point in "1234"])
        self.lag("w_wanted", "w_curve", "Twref")
        self.set_point("w_start", "w_curve")
        self.signal("wg", "w_start + dwg")
        self.signal("error", "Tflag * (Pplant / turbine - Pf) / wg + (1 - Tflag) * (wg - w_wanted)")
        start = "Pplant / (turbine * w_start)"
        self.pi_control("torque", "error", "Kpp", "Kip", "Temin", "Temax", start=start, freeze="dip")
