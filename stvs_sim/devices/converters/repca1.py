"""REPCA1, the plant controller. Sources: WECC's REPC_A, as OpenIPSL and Dynawo have it."""

import cmath

from andes.core import Limiter

from stvs_sim.devices.blocks import dead_band
from stvs_sim.devices.converters.base import FLAG, POWER_CONTROL, frequency_droop
from stvs_sim.devices.device import Device, Parameter, Site, Values


class REPCA1(Device):
    """Holds a voltage or a flow at its starting value, through the orders of the electrical controls."""

    role = "RenPlant"
    links = {"ree": "RenExciter"}
    modes = ("normal",)
    layout = (
        Parameter("busr", "bus", "whose voltage is regulated"),
        Parameter("from_bus", "bus", "where the branch's flow is measured; with no branch, the unit's is"),
        Parameter("to_bus", "bus", "the branch's other end"),
        Parameter("circuit", "id"),
        Parameter(
            "VCFlag", "", "1 compensates for the drop over Rc and Xc, and 0 has droop Kc", choices=FLAG
        ),
        Parameter("RefFlag", "", "1 regulates the voltage, and 0 the reactive power", choices=FLAG),
        Parameter("Fflag", "", "1 regulates the active power, with droop on frequency", choices=FLAG),
        Parameter("Tfltr", "s", "filter of the voltage or the reactive power"),
        Parameter("Kp", "pu", "their regulator's gain"),
        Parameter("Ki", "1/s", "its integral gain"),
        Parameter("Tft", "s", "its lead"),
        Parameter("Tfv", "s", "its lag"),
        Parameter("Vfrz", "pu", "voltage below which its integral freezes"),
        Parameter("Rc", "pu", "compensated resistance"),
        Parameter("Xc", "pu", "compensated reactance"),
        Parameter("Kc", "pu", "reactive droop"),
        Parameter("emax", "pu", "greatest error"),
        Parameter("emin", "pu", "least error"),
        Parameter("dbd1", "pu", "lower end of the error's dead band"),
        Parameter("dbd2", "pu", "upper end"),
        Parameter("Qmax", "pu", "greatest order, which is a power or a voltage"),
        Parameter("Qmin", "pu", "least order"),
        Parameter("Kpg", "pu", "power regulator's gain"),
        Parameter("Kig", "1/s", "its integral gain"),
        Parameter("Tp", "s", "active power filter"),
        *POWER_CONTROL,
        Parameter("Tg", "s", "lag of the power order"),
        Parameter("Ddn", "pu", "gain on overfrequency"),
        Parameter("Dup", "pu", "gain on underfrequency"),
    )
    extras = (
        Parameter("PLflag", "", "0, in ANDES's files, leaves the power without feedback", default=1.0),
        Parameter("has_branch"),
        *(
            Parameter(name, "pu, system base", "admittance from either end's voltage to the measured current")
            for name in ("g_near", "b_near", "g_far", "b_far")
        ),
    )

    @classmethod
    def read(cls, values: Values, site: Site) -> None:
        if ends := {values["from_bus"], values["to_bus"]} - {0}:
            between = [branch for branch in site.equipment.branches if {branch.bus1, branch.bus2} == ends]
            found = [branch for branch in between if branch.id == values["circuit"]] or between
            site.require(len(found) == 1, "the branch that it monitors in service")
            (branch,) = found
            series, tap = 1 / branch.impedance, cmath.rect(branch.tap, branch.shift)
            own = series + branch.charging / 2
            if branch.bus1 == values["from_bus"]:
                near, far = own / abs(tap) ** 2 + branch.end_shunts[0], -series / tap.conjugate()
            else:
                near, far = own + branch.end_shunts[1], -series / tap
            values |= {"g_near": near.real, "b_near": near.imag, "g_far": far.real, "b_far": far.imag}
        values["has_branch"] = float(bool(ends))
        super().read(values, site)

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        """ANDES measures at the plant's end of a `line`, whose impedance stands in for a missing Rc or Xc."""
        values |= {"from_bus": 0, "to_bus": 0, "circuit": ""}
        drop = 0j
        if "line" in values:
            (branch,) = (each for each in site.equipment.branches if each.name == values["line"])
            ends = sorted((branch.bus1, branch.bus2), key=lambda bus: bus != site.generator.terminal)
            values |= {"from_bus": ends[0], "to_bus": ends[1], "circuit": branch.id}
            drop = branch.impedance * site.generator.mva / site.equipment.base_mva
        values |= {"Rc": values.get("Rc", drop.real), "Xc": values.get("Xc", drop.imag)}

    def connect(self) -> None:
        self.parameter_of("reg", "ree", role="RenGen")
        for name in ("Sn", "fn"):
            self.parameter_of(name, "reg")
        self.input("Pe", "reg")
        self.input("Qe", "reg")
        for link, suffix in (("busr", ""), ("from_bus", "_near"), ("to_bus", "_far")):
            self.input(f"v{suffix}", link, "v")
            self.input(f"a{suffix}", link, "a")
        self.start_of("Qref0", "ree", "Qref")
        self.start_of("Pord0", "ree", "Pord0")
        self.output("Qref", "ree", "Qext - Qref0")
        self.output("Pplant", "ree", "Fflag * (Pext - Pord0)")

    def define(self) -> None:
        self._measure_flow()
        # The drop is along the measured current, whose bus may be another than the regulated one.
        self.signal("drop_along", "(Rc * P + Xc * Q) / (v_near + 1e-9)")
        self.signal("drop_across", "(Xc * P - Rc * Q) / (v_near + 1e-9)")
        behind = "(v * cos(a - a_near) - drop_along)**2 + (v * sin(a - a_near) - drop_across)**2"
        voltage = f"VCFlag * sqrt({behind} + 1e-12) + (1 - VCFlag) * (v + Kc * Q)"
        self.lag("measured", f"RefFlag * ({voltage}) + (1 - RefFlag) * Q", "Tfltr")
        self.set_point("wanted", "measured")
        self.limit("error", dead_band("wanted - measured", "dbd1", "dbd2"), "emin", "emax")
        self.normal = Limiter(
            self.v, self.Vfrz, 0, no_upper=True, equal=False, allow_adjust=False, no_warn=True
        )
        self.pi_control("Q_order", "error", "Kp", "Ki", "Qmin", "Qmax", start="Qref0", freeze="normal_zl")
        self.lead_lag("Qext", "Q_order", "Tft", "Tfv")

        self.lag("Pf", "P", "Tp")
        self.set_point("P_wanted", "Pf")
        self.frequency("df", "a", "fn")
        self.limit(
            "P_error", f"Fflag * (PLflag * (P_wanted - Pf) + {frequency_droop('df')})", "femin", "femax"
        )
        start = "Fflag * Pord0 + (1 - Fflag) * Pmin"
        self.pi_control("P_order", "P_error", "Kpg", "Kig", "Pmin", "Pmax", start=start)
        self.lag("Pext", "P_order", "Tg")

    def _measure_flow(self) -> None:
        cosine, sine = (f"v_near * v_far * {function}(a_near - a_far)" for function in ("cos", "sin"))
        active = f"g_near * v_near**2 + g_far * {cosine} + b_far * {sine}"
        reactive = f"-b_near * v_near**2 + g_far * {sine} - b_far * {cosine}"
        self.signal("P", f"({active} + (1 - has_branch) * Pe) / size")
        self.signal("Q", f"({reactive} + (1 - has_branch) * Qe) / size")


class REPCTA1(REPCA1):
    """PSS/E's name for it in a type 3 wind plant, where its power order goes to the torque controller."""
