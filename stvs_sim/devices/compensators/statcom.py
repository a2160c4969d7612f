"""A case's STATCOM."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.converters.base import Converter
from stvs_sim.devices.device import Parameter

BLOCKING_VOLTAGE = 0.2  # pu; below it the current falls with the voltage


class Statcom(Converter):
    """A reactive current that holds the bus's starting voltage, with droop, up to the rated current."""

    extras = (
        Parameter("droop", "pu", "fall of the voltage at the rated current"),
        Parameter("T", "s", "regulator's lag"),
    )

    def define(self) -> None:
        self.lag("Iq", "(v0 - v) / droop", "T", -1, 1, start=0)
        self.deliver("0", f"Iq * {where(f'v < {BLOCKING_VOLTAGE}', f'v / {BLOCKING_VOLTAGE}', 1)}")
