"""What stabilisers share."""

from stvs_sim.devices.blocks import PROMPT, first_of, where
from stvs_sim.devices.device import Device, Parameter, Site, Values

INPUTS = "0 none, 1 speed, 2 bus frequency, 3 electrical power, 4 accelerating power, 5 voltage, 6 its slope"
OUTPUT_LIMITS = (Parameter("LSMAX", "pu", "greatest output"), Parameter("LSMIN", "pu", "least output"))


def choice_of_input(suffix: str = "") -> tuple[Parameter, Parameter]:
    return Parameter(f"MODE{suffix}", "", INPUTS, choices=tuple(range(7))), Parameter(f"busr{suffix}", "bus")


def lead_lag_times(lead: int, lag: int) -> tuple[Parameter, Parameter]:
    return Parameter(f"T{lead}", "s", "lead"), Parameter(f"T{lag}", "s", "lag")


class Stabiliser(Device):
    """Defines `vs`, which starts at 0 and goes to the exciter. `power` is in pu on the machine's rating."""

    role = "PSS"
    links = {"avr": "Exciter"}

    @classmethod
    def read(cls, values: Values, site: Site) -> None:
        site.require_times(values, cls.layout)
        super().read(values, site)

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        for name in values.keys() & {"busf", "busf2"}:
            del values[name]  # these name meters, but the frequency is measured here

    def connect(self) -> None:
        self.parameter_of("syn", "avr", role="SynGen")
        self.parameter_of("bus", "syn", role="ACNode")
        self.parameter_of("Sn", "syn")
        self.parameter_of("fn", "syn")
        self.input("omega", "syn", state=True)
        self.input("Pe", "syn")
        self.signal("power", "Pe / size")
        self.output("vi", "avr", "vs")

    def chosen_input(self, suffix: str = "") -> str:
        """The signal that the parameters of `choice_of_input` ask for."""
        torque = self.input(f"te{suffix}", "syn", "te")
        mechanical = self.input(f"tm{suffix}", "syn", "tm")
        voltage, angle = (self.input(f"{name}{suffix}", f"busr{suffix}", name) for name in "va")
        choices = (
            "(omega - 1)",
            self.frequency(f"f{suffix}", angle, "fn"),
            "power",
            f"({mechanical} - {torque}) / size",
            voltage,
            self.washout(f"dv{suffix}", voltage, 1, 2 * PROMPT),
        )
        terms = (
            f"{self.option(f'mode{suffix}_is{code}', f'MODE{suffix}', code)} * {signal}"
            for code, signal in enumerate(choices, start=1)
        )
        return self.signal(f"sensed{suffix}", " + ".join(terms))

    def change(self, signal: str) -> str:
        """How far `signal` is from its start."""
        return f"({signal} - {self.set_point(f'{signal}_start', signal)})"

    def washout_or_lag(self, name: str, signal: str, gain: str, time: str) -> str:
        """s gain / (1 + s time). As in PSS/E, a `gain` of 0 makes it 1 / (1 + s time)."""
        washed = self.washout(f"{name}_high", signal, gain, time)
        return self.signal(name, where(f"abs({gain}) > 0", washed, f"{washed}_x"))

    def high_pass(self, name: str, signal: str, time: str) -> str:
        """s time / (1 + s time). A `time` of 0 bypasses it."""
        return self.signal(name, f"{signal} - {where(f'{time} > 0', self.lag(f'{name}_x', signal, time), 0)}")

    def cut_off(self, signal: str, voltage: str) -> None:
        """Define `vs` as `signal`, or 0 while `voltage` is past VCU or VCL. A bound of 0 is none."""
        below = where("abs(VCL) > 0", where(f"{voltage} < VCL", 0, signal), signal)
        self.signal("vs", first_of((below, "abs(VCU) <= 0"), (0, f"{voltage} > VCU"), otherwise=below))
