"""What all exciters share."""

from collections.abc import Mapping
from typing import ClassVar

from stvs_sim.devices.blocks import PROMPT, Expression, ratio, where
from stvs_sim.devices.device import Device, Site, Values

NO_LIMIT = 999.0  # pu
BUS_FED = ("VRMIN * vbus", "VRMAX * vbus")  # the limits of a regulator that is fed from the bus


def add_compounded_voltage(
    model: Device, name: str, gain: Expression, resistance: Expression, reactance: Expression
) -> str:
    """|gain V + (resistance + j reactance) I| at the terminals of the machine `syn`, and its start `name`0."""
    for each in ("vd", "vq", "Id", "Iq"):
        model.input(each, "syn")
    # The currents are on the system base.
    r, x = (
        model.constant(f"{name}_{part}", f"({given}) / size")
        for part, given in (("r", resistance), ("x", reactance))
    )
    magnitude = f"sqrt(({gain} * vd + {r} * Id - {x} * Iq)**2 + ({gain} * vq + {r} * Iq + {x} * Id)**2)"
    model.constant(f"{name}0", magnitude)
    return model.signal(name, magnitude)


class Exciter(Device):
    """Defines the field voltage `vout`, which starts at `vf0`.

    It reads the terminal voltage `vbus` and the field current `XadIfd`. A stabiliser adds to `vi`, a
    compensator to the sensed voltage `v`, and a limiter to the reference `vref`.
    """

    role = "Exciter"
    links = {"syn": "SynGen"}
    andes_names: ClassVar[Mapping[str, str]] = {}  # our name for each parameter that ANDES calls otherwise

    def connect(self) -> None:
        self.parameter_of("Sn", "syn")
        self.parameter_of("bus", "syn", role="ACNode")
        self.input("vbus", "bus", "v")
        self.input("XadIfd", "syn")
        self.start_of("vf0", "syn", "vf")
        self.output("vf", "syn", "vout - vf0")
        self.signal("v", "vbus")
        self.signal("vi", 0)

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        for each in cls.layout:
            if each.unit == "s":
                site.require(values[each.name] >= 0, f"{each.name} of 0 or more")
        for gain, lag in (("KF", "TF"), ("KF3", "TF"), ("KDR", "TDR")):
            if gain in values:
                site.require(values[lag] > 0 or not values[gain], f"{lag} above 0, or {gain} = 0")
        for name in values.keys() & {"E1", "SE1", "E2", "SE2"}:
            site.require(values[name] >= 0, "saturation points of 0 or more")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        values |= {ours: values.pop(theirs) for theirs, ours in cls.andes_names.items()}

    def summing_point(self, others: str, start: str) -> str:
        """The reference less the sensed voltage, and `others`. The reference makes it start at `start`."""
        self.signal("vref", self.constant("vref0", f"vbus + ({start})"))
        sensed = self.lag("sensed", "v", "TR") if "TR" in self.params else "v"
        return self.signal("error", f"vref - {sensed} {others}", start)

    def shaped_error(self, others: str, start: str) -> str:
        """The summing point, within VIMIN and VIMAX if the model has them, through (1 + s TC) / (1 + s TB)."""
        error = self.summing_point(others, start)
        if "VIMAX" in self.params:
            error = self.limit("VI", error, "VIMIN", "VIMAX")
        return self.lead_lag("shaped", error, "TC", "TB")

    def field_time(self) -> str:
        """TE. A rotating exciter with none would have to invert its saturation at every step."""
        return self.constant("field_lag", where("TE > 0", "TE", PROMPT))

    def pi_stage(
        self,
        name: str,
        error: str,
        gains: tuple[str, str],
        limits: tuple[str, str],
        start: str,
        plus: str = "0",
    ) -> str:
        """A non-windup PI whose output starts at `start`. Returns the error that holds it there."""
        kp, ki = gains
        held_by = self.constant(f"{name}_error0", where(f"abs({ki}) > 0", 0, ratio(start, kp)))
        self.pi_control(name, error, kp, ki, *limits, start=f"{start} - {kp} * {held_by}", plus=plus)
        return held_by

    def pid_regulator(self, name: str, limits: tuple[str, str], start: str) -> str:
        """KPR + KIR / s + s KDR / (1 + s TDR) of `error`. Returns the error that holds it at `start`."""
        derivative = self.washout("derivative", "error", "KDR", "TDR")
        return self.pi_stage(name, "error", ("KPR", "KIR"), limits, start, plus=derivative)
