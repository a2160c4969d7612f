"""REECA1, REECB1 and REECC1, the electrical controls of wind, PV and battery plants.

Sources: WECC's REEC_A, REEC_B and REEC_C, as OpenIPSL and Dynawo have them.
"""

from itertools import pairwise

from andes.core import Limiter

from stvs_sim.devices.blocks import PROMPT, clip, where
from stvs_sim.devices.converters.base import (
    FLAG,
    SUPPORT,
    UNLIMITED,
    hold_power_factor,
    sense_voltage,
    share_current,
)
from stvs_sim.devices.device import Device, Parameter, Site, Values

_MODES = (
    Parameter("busr", "bus", "whose voltage is regulated"),
    Parameter("PFFLAG", "", "1 holds the power factor, and 0 follows Qref", choices=FLAG),
    Parameter("VFLAG", "", "1 regulates reactive power, and 0 takes the order as a voltage", choices=FLAG),
    Parameter("QFLAG", "", "1 uses the regulators, and 0 divides the order by the voltage", choices=FLAG),
)
_PRIORITY_AND_DIP = (
    Parameter("PQFLAG", "", "1 gives active current priority, and 0 reactive", choices=FLAG),
    Parameter("Vdip", "pu", "voltage below which the controls freeze"),
    Parameter("Vup", "pu", "voltage above which they do"),
    *SUPPORT,
)
_REGULATORS = (
    Parameter("Tp", "s", "active power filter"),
    Parameter("QMax", "pu", "greatest reactive power order"),
    Parameter("QMin", "pu", "least reactive power order"),
    Parameter("VMAX", "pu", "greatest voltage order"),
    Parameter("VMIN", "pu", "least voltage order"),
    Parameter("Kqp", "pu", "reactive power regulator's gain"),
    Parameter("Kqi", "1/s", "its integral gain"),
    Parameter("Kvp", "pu", "voltage regulator's gain"),
    Parameter("Kvi", "1/s", "its integral gain"),
)
_ORDERS = (
    Parameter("Tiq", "s", "lag of the reactive current order"),
    Parameter("dPmax", "pu/s", "fastest rise of the power order"),
    Parameter("dPmin", "pu/s", "its fastest fall"),
    Parameter("PMAX", "pu", "greatest power order"),
    Parameter("PMIN", "pu", "least power order"),
    Parameter("Imax", "pu", "greatest current", positive=True),
    Parameter("Tpord", "s", "lag of the power order"),
)
_TABLES = tuple(
    Parameter(f"{quantity}{axis}{point}", "pu", f"{table}, the limit on I{axis} by voltage")
    for table, axis in (("VDL1", "q"), ("VDL2", "p"))
    for point in "1234"
    for quantity in "VI"
)


class ElectricalControls(Device):
    """Turns the plant's orders `Pplant` and `Qref` into the converter's current orders.

    A torque controller stands between `Pplant` and `Pref`. A drive train gives `speed`, over its starting value.
    """

    role = "RenExciter"
    links = {"reg": "RenGen"}
    # The reference engine holds these comparisons where Newton's method would flip them for ever.
    modes = ("normal",)

    def connect(self) -> None:
        self.parameter_of("Sn", "reg")
        self.parameter_of("bus", "reg", role="ACNode")
        self.input("v", "bus")
        self.input("v_remote", "busr", "v")
        self.input("Pe", "reg")
        self.input("Qe", "reg")
        for name in ("v0", "P0", "Q0", "Ip0", "Iq0"):
            self.start_of(name, "reg", name)
        self.output("Ipcmd", "reg", "Ip_order - Ip0")
        self.output("Iqcmd", "reg", "Iq_order - Iq0")
        self.constant("Pord0", "Ip0 * v0")
        self.signal("Pplant", "Pord0")
        self.signal("Pref", "Pplant")
        self.signal("speed", 1)

    def control(self, power: str = "Pref", bias: str = "0") -> None:
        """The diagram up to the current limits. The model defines the support current `Iqinj`."""
        sense_voltage(self)
        self.normal = Limiter(self.v, self.Vdip, self.Vup, equal=False, allow_adjust=False, no_warn=True)
        self.signal("dip", "1 - normal_zi")
        self.dip.discrete = self.normal
        self.lag(
            "Pord", power, "Tpord", "PMIN", "PMAX", rates=("dPmin", "dPmax"), freeze="dip", start="Pord0"
        )

        # The reactive order is a voltage, a power that is regulated, or a power that is divided by the voltage.
        by_voltage = self.constant("by_voltage", "QFLAG * (1 - VFLAG)")
        by_power = self.constant("by_power", "QFLAG * VFLAG")
        self.set_point("Iq_base", "Iq0 - Iqinj")
        self.set_point(
            "Q_start", f"{by_voltage} * (v_remote - {bias}) + {by_power} * Q0 + (1 - QFLAG) * Iq_base * v0"
        )
        self.signal("Qref", "Q_start")
        self.lag("Pf", "Pe / size", "Tp")
        self.signal(
            "Qcmd", f"PFFLAG * (Q_start + {hold_power_factor(self, 'Pf', 'Q_start')}) + (1 - PFFLAG) * Qref"
        )
        self.lag("Iq_direct", "(1 - QFLAG) * Qcmd / divisor", "Tiq", freeze="dip")

        # What a mode does not use rests on its lower limit.
        self.limit("Q_order", f"{by_power} * Qcmd + (1 - {by_power}) * QMin", "QMin", "QMax")
        self.signal("Q_error", f"{by_power} * (Q_order - Qe / size)")
        start = f"{by_power} * v_remote + (1 - {by_power}) * VMIN"
        self.pi_control("V_for_Q", "Q_error", "Kqp", "Kqi", "VMIN", "VMAX", start=start, freeze="dip")
        self.limit(
            "V_order", f"{by_voltage} * (Qcmd + {bias}) + (1 - {by_voltage}) * V_for_Q", "VMIN", "VMAX"
        )
        self.lag("v_regulated", "v_remote", "Trv")
        self.signal("V_error", "QFLAG * (V_order - v_regulated)")
        self.pi_control(
            "Iq_for_V", "V_error", "Kvp", "Kvi", "Iqmin", "Iqmax", start="QFLAG * Iq_base", freeze="dip"
        )

    def limit_currents(self, absorbs: str = "0", tables: tuple[str, str] | None = None) -> None:
        share_current(
            self, "Pord / divisor", "QFLAG * Iq_for_V + (1 - QFLAG) * Iq_direct + Iqinj", absorbs, tables
        )


class TabledControls(ElectricalControls):
    """Controls whose current limits also depend on the voltage. A table ends at a pair of zeros."""

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        for axis in "pq":
            names = [(f"V{axis}{point}", f"I{axis}{point}") for point in "1234"]
            points = [(values[voltage], values[current]) for voltage, current in names]
            while points and not any(points[-1]):
                points.pop()
            points = points or [(0.0, UNLIMITED)]
            site.require(
                all(a[0] <= b[0] for a, b in pairwise(points)), f"V{axis}1 to V{axis}4 in rising order"
            )
            for pair, point in zip(names, points + points[-1:] * 3, strict=False):
                values |= dict(zip(pair, point, strict=True))

    def tables(self) -> tuple[str, str]:
        active, reactive = (
            self.lookup(f"I{axis}_table", "vf", [(f"V{axis}{n}", f"I{axis}{n}") for n in "1234"])
            for axis in "pq"
        )
        return active, reactive


class REECA1(TabledControls):
    layout = (
        *_MODES,
        Parameter("PFLAG", "", "1 multiplies the power order by the generator's speed", choices=FLAG),
        *_PRIORITY_AND_DIP,
        Parameter("Iqfrz", "pu", "support current after a dip, if Thld is above 0"),
        Parameter("Thld", "s", "how long after a dip Iqfrz is held or, if negative, support goes on"),
        Parameter("Thld2", "s", "how long after a dip the limit on the active current is held"),
        *_REGULATORS,
        Parameter("Vref1", "pu", "added to an order that is a voltage"),
        *_ORDERS,
        *_TABLES,
    )

    def define(self) -> None:
        self.control(f"{self.power_order()} * (PFLAG * speed + 1 - PFLAG)", "Vref1")
        self.constant("holds_Iqfrz", where("Thld > 0", 1, 0))
        lingering = self._after_a_dip("support", "abs(Thld)")
        self.signal("Iqinj", f"dip * Iqv + {lingering} * (holds_Iqfrz * Iqfrz + (1 - holds_Iqfrz) * Iqv)")
        holding = self._after_a_dip("holding", "Thld2")
        self.integrator("Ip_held", "dip * (Ip_room - Ip_held)", 2 * PROMPT, start="Ip_room")
        self.signal("Ipmax", f"Ip_room + {holding} * (Ip_held - Ip_room)")
        self.limit_currents(tables=self.tables())

    def power_order(self) -> str:
        return "Pref"

    def _after_a_dip(self, name: str, time: str) -> str:
        """1 for `time` after each dip. It fades over `PROMPT` s about that instant."""
        used = self.constant(f"{name}_used", where(f"{time} > 0", 1, 0))
        full = self.constant(f"{name}_full", f"{time} + {PROMPT / 2}")
        left = self.integrator(f"{name}_left", f"dip * (1 + {full} / {PROMPT}) - 1", 1, 0, full, start=0)
        return f"{used} * (1 - dip) * {where(f'{left} < {PROMPT}', f'{left} / {PROMPT}', 1)}"


class REECB1(ElectricalControls):
    layout = (*_MODES, *_PRIORITY_AND_DIP, *_REGULATORS, *_ORDERS)

    def define(self) -> None:
        self.control()
        self.signal("Iqinj", "Iqv")
        self.signal("Ipmax", "Ip_room")
        self.limit_currents()


class REECC1(TabledControls):
    layout = (
        *REECB1.layout,
        *_TABLES,
        Parameter("T", "s", "time in which the rated power empties the battery", positive=True),
        Parameter("SOCini", "", "starting state of charge"),
        Parameter("SOCmax", "", "at which charging stops"),
        Parameter("SOCmin", "", "at which discharging stops"),
    )

    def define(self) -> None:
        self.control()
        self.signal("Iqinj", "Iqv")
        self.integrator("charge", "-Pe / size", "T", start="SOCini")
        self.charge.check_init = False  # it moves even in a steady state
        # Each limit closes over the charge that 0.1 s of rated power moves.
        self.signal("room_to_charge", clip("10 * T * (SOCmax - charge)", 0, 1))
        self.signal("Ipmax", f"Ip_room * {clip('10 * T * (charge - SOCmin)', 0, 1)}")
        self.limit_currents("room_to_charge", self.tables())
