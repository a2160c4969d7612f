"""A load of air conditioners alone: those of a case's motor share, and PSS/E's ACMTBLU1."""

from typing import Any

from stvs_sim.devices.blocks import PROMPT
from stvs_sim.devices.loads.component import Phasor
from stvs_sim.devices.loads.compressors import Compressors
from stvs_sim.devices.loads.norton import NO_CURRENT, NortonLoad


class AirConditioner(NortonLoad):
    """Compressors behind a feeder, with capacitors at the bus that stay connected when they trip.

    Where `regulated` is 1, a tap gives them 1 pu at the start. Otherwise they start at the bus's voltage.
    """

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        part = Compressors(self)
        part.parameters("feeder_resistance feeder_reactance regulated")
        feeder = Phasor("feeder_resistance", "feeder_reactance")
        start = part.start("start", part.constant("terminal0", "regulated + (1 - regulated) * v0"))
        part.constant("drop0", f"1 + {feeder} * {start}", complex)
        part.constant("tap", "terminal0 * abs(drop0) / v0")
        part.constant("seen0", f"tap**2 * {start} / drop0", complex)
        part.constant("rating", "p0 / (v0**2 * re(seen0))")
        part.constant("capacitors", "-rating * im(seen0)")

        sensed = part.lag("sensed", "terminal", PROMPT, "terminal0")
        admittance, remaining = part.run("terminal", sensed, self.follow_frequency("frequency_lag"))
        seen, _ = self.feed(Phasor("v", "0"), admittance, NO_CURRENT, feeder, "tap")
        self.draw(f"rating * {seen.re}", f"rating * {seen.im} + capacitors", remaining=remaining)
