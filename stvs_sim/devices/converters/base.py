"""What converters and their controls share. Currents are in pu on the rating, and Iq > 0 raises the voltage."""

from stvs_sim.devices.blocks import Expression, clip, dead_band, ratio, where
from stvs_sim.devices.device import Device, Parameter, Source

FLAG = (0, 1)
LEAST_VOLTAGE = 0.01  # pu, by which a power order is divided
UNLIMITED = 9999.0

SUPPORT = (
    Parameter("Trv", "s", "voltage filter"),
    Parameter("dbd1", "pu", "lower end of the voltage dead band"),
    Parameter("dbd2", "pu", "upper end of the voltage dead band"),
    Parameter("Kqv", "pu", "reactive current for each pu of voltage outside the dead band"),
    Parameter("Iqh1", "pu", "greatest such current"),
    Parameter("Iql1", "pu", "least such current"),
    Parameter("Vref0", "pu", "middle of the dead band, or 0 for the starting voltage"),
)
POWER_CONTROL = (
    Parameter("fdbd1", "pu", "lower end of the frequency's dead band"),
    Parameter("fdbd2", "pu", "upper end"),
    Parameter("femax", "pu", "greatest power error"),
    Parameter("femin", "pu", "least power error"),
    Parameter("Pmax", "pu", "greatest power order"),
    Parameter("Pmin", "pu", "least power order"),
)


class Converter(Source):
    """A source of current that follows its bus's voltage `v`, and starts with the powers `P0` and `Q0`."""

    role = "RenGen"

    def connect(self) -> None:
        super().connect()
        self.start_of("v0", "bus", "v")
        self.constant("P0", "p0 / size")
        self.constant("Q0", "q0 / size")
        self.output("a", "bus", "-Pe")
        self.output("v", "bus", "-Qe")

    def deliver(self, active: str, reactive: str) -> None:
        """Inject these currents. As ANDES has them, the powers `Pe` and `Qe` are on the system base."""
        self.signal("Pe", f"v * (size * ({active}))", start="p0")
        self.signal("Qe", f"v * (size * ({reactive}))", start="q0")


def ramp_away_from_zero(model: Converter, rate: str) -> tuple[str, str]:
    """The least and greatest slope of the active current: `rate` limits its recovery, also when charging."""
    return (
        model.constant("Ip_fall", where("P0 < 0", f"-abs({rate})", -UNLIMITED)),
        model.constant("Ip_rise", where("P0 < 0", UNLIMITED, f"abs({rate})")),
    )


def sense_voltage(model: Device) -> None:
    """The filtered voltage `vf`, the `divisor` of power orders, and the reactive current `Iqv` of `SUPPORT`."""
    model.lag("vf", "v", "Trv")
    model.high_gate("divisor", "vf", str(LEAST_VOLTAGE))
    model.constant("band_centre", where("Vref0 > 0", "Vref0", "v0"))
    model.limit("Iqv", f"Kqv * {dead_band('band_centre - vf', 'dbd1', 'dbd2')}", "Iql1", "Iqh1")


def hold_power_factor(model: Device, power: str, reactive: str) -> str:
    """What a reactive order that starts at `reactive` gains by keeping its ratio to the active `power`."""
    model.set_point("tan_phi", ratio(reactive, "P0"))
    return f"tan_phi * ({power} - P0)"


def frequency_droop(deviation: str) -> str:
    """The power that the gains Ddn and Dup add, for a frequency `deviation` beyond fdbd1 to fdbd2."""
    return (
        f"({where(f'-{deviation} < fdbd1', f'Ddn * (-{deviation} - fdbd1)', 0)}"
        f" + {where(f'-{deviation} > fdbd2', f'Dup * (-{deviation} - fdbd2)', 0)})"
    )


def share_current(
    model: Device, active: str, reactive: str, absorbs: Expression, tables: tuple[str, str] | None = None
) -> None:
    """Limit the two orders to the circle Imax, giving `Ip_order` and `Iq_order`. PQFLAG = 1 serves Ip first.

    `absorbs` is 1 if Ip may be negative. `tables` are further limits on Ip and Iq. The model defines
    the starting currents `Ip0` and `Iq0`, and `Ipmax` from the `Ip_room` that is left.
    """

    def room(name: str, taken: str, table: str | None) -> None:
        left = model.signal(f"{name}_squared", f"Imax**2 - ({taken})**2")
        # The offset keeps the root's slope finite.
        circle = f"sqrt({where(f'{left} > 0', left, 0)} + 1e-9)"
        model.signal(f"{name}_circle" if table else name, circle)
        if table:
            model.low_gate(name, f"{name}_circle", table)

    active_table, reactive_table = tables or (None, None)
    model.starts_within("current", model.constant("current0", "sqrt(Ip0**2 + Iq0**2)"), None, "Imax")
    model.signal("Ip_wanted", active)
    room("Ip_alone", "0", active_table)
    room("Iqmax", f"PQFLAG * {clip('Ip_wanted', f'-({absorbs}) * Ip_alone', 'Ip_alone')}", reactive_table)
    model.signal("Iqmin", "-Iqmax")
    model.limit("Iq_order", reactive, "Iqmin", "Iqmax")
    room("Ip_room", "(1 - PQFLAG) * Iq_order", active_table)
    model.limit("Ip_order", "Ip_wanted", f"-({absorbs}) * Ip_room", "Ipmax")
