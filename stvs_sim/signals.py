"""The one definition of each trajectory that `sweep.record` can add. Both engines evaluate these equations."""

from dataclasses import dataclass

_GIVEN_NAMES = {"pi", "sqrt", "base_mva", "unit_p", "unit_q"}


@dataclass(frozen=True)
class Signal:
    """`equation` may use the names of a unit's model, `base_mva`, and `unit_p` and `unit_q`: the power that the
    unit gives its bus, in pu on the system base. Units whose model lacks one of the names do not have it."""

    over: str  # its last dimension. Over "generator" or "load", it is the sum of the units that make one up.
    long_name: str
    units: str
    equation: str = ""
    group: str | None = None  # the ANDES group of the units that have it

    @property
    def is_summed(self) -> bool:
        return self.over in ("generator", "load")

    @property
    def model_names(self) -> set[str]:
        """The names in `equation` that a unit's model must have."""
        return set(compile(self.equation, "signal", "eval").co_names) - _GIVEN_NAMES


SIGNALS = {
    "bus_angle": Signal("bus", "voltage angle, between -180 and 180", "degree"),
    "rotor_angle": Signal("machine", "rotor angle", "degree", "delta * 180 / pi", "SynGen"),
    "rotor_speed": Signal("machine", "rotor speed", "pu", "omega", "SynGen"),
    "motor_slip": Signal("motor", "slip: 1 is a standstill", "1", "slip"),
    "feeder_voltage": Signal("feeder", "voltage at the far end of the feeder", "pu", "terminal"),
    "stalled_share": Signal(
        "feeder", "share of the air conditioners that is stalled and connected", "1", "stalled_share"
    ),
    "converter_current": Signal(
        "converter",
        "current, on the converter's rating",
        "pu",
        "sqrt(unit_p**2 + unit_q**2) / v * base_mva / Sn",
        "RenGen",
    ),
    "generator_p": Signal("generator", "active power generated", "MW", "unit_p * base_mva"),
    "generator_q": Signal("generator", "reactive power generated", "Mvar", "unit_q * base_mva"),
    "load_p": Signal("load", "active power drawn", "MW", "-unit_p * base_mva"),
    "load_q": Signal("load", "reactive power drawn", "Mvar", "-unit_q * base_mva"),
}
