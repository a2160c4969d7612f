"""Loads without motors: the static polynomial, and electronics."""

from collections.abc import Callable
from typing import Any

from andes.core import NumParam

from stvs_sim.devices.blocks import PROMPT, first_of
from stvs_sim.devices.loads.component import Component, Phasor, at_least, reactive_ratio
from stvs_sim.devices.loads.norton import BUS_VOLTAGE, NortonLoad

# pu. No grid can feed a constant power or current into a fault, so below these they become impedances.
LOWEST_FOR_POWER, LOWEST_FOR_CURRENT, LOWEST_FOR_ELECTRONICS = 0.7, 0.5, 0.3


class Polynomial(Component):
    """P and Q each go with three weighted powers of the voltage, and linearly with the frequency.

    The weights hold at 1 pu or, where `relative` is 1, at the starting voltage.
    """

    def __init__(self, model: Any, prefix: str, starting_voltage: str) -> None:
        super().__init__(model, prefix)
        self.parameters("relative active_frequency reactive_frequency")
        self._laws = {part: self._law(part, starting_voltage) for part in ("active", "reactive")}
        for part, law in self._laws.items():
            self.constant(f"${part}_scale", f"1 / ({starting_voltage}**2 * {law(starting_voltage)})")

    def run(self, voltage: str, deviation: str, active: str, reactive: str) -> Phasor:
        """The admittance of a load that starts with these powers."""
        g, q = (
            f"{power} * ${part}_scale * {law(voltage)} * (1 + ${part}_frequency * {deviation})"
            for power, (part, law) in zip((active, reactive), self._laws.items(), strict=True)
        )
        return Phasor(self.signal("$g", g), self.signal("$b", f"-{q}"))

    def _law(self, part: str, start: str) -> Callable[[str], str]:
        """The power over the squared voltage, to any scale. Exponents of 0, 1 and 2 take no logarithm."""
        usual: list[list[str]] = [[], [], []]
        others = []
        for term in range(3):
            self.parameters(f"{part}_{term} {part}_exponents_{term}")
            name, exponent = f"${part}_{term}", f"${part}_exponents_{term}"
            weight = self.constant(f"{name}_weight", f"{name} * exp(-$relative * {exponent} * log({start}))")
            flags = [self.equals(f"{name}_is_{number}", exponent, number) for number in range(3)]
            for terms, flag in zip(usual, flags, strict=True):
                terms.append(f"{flag} * {weight}")
            lowest = first_of(
                (LOWEST_FOR_POWER, f"{exponent} < 1"), (LOWEST_FOR_CURRENT, f"{exponent} < 2"), otherwise=1e-6
            )
            other = self.constant(f"{name}_other", f"(1 - {' - '.join(flags)}) * {weight}")
            others.append((other, exponent, self.constant(f"{name}_lowest", lowest)))
        power, current, impedance = (
            self.constant(f"${part}_at_{number}", " + ".join(terms)) for number, terms in enumerate(usual)
        )

        def law(voltage: str) -> str:
            terms = [
                impedance,
                f"{current} * (1 / {at_least(voltage, LOWEST_FOR_CURRENT)})",
                f"{power} * (1 / {at_least(voltage, LOWEST_FOR_POWER)})**2",
                *(f"{c} * exp(({n} - 2) * log({at_least(voltage, lowest)}))" for c, n, lowest in others),
            ]
            return f"({' + '.join(terms)})"

        return law


class Electronics(Component):
    """Constant power, which drops out over a band of voltage. Only `reconnect_share` of that comes back."""

    def __init__(self, model: Any, prefix: str) -> None:
        super().__init__(model, prefix)
        self.parameters("power_factor dropout_0 dropout_1 reconnect_share")
        self.reactive_ratio = self.constant("$ratio", reactive_ratio("$power_factor"))

    def run(self, voltage: str, power: str) -> tuple[Phasor, str]:
        """The admittance of a load that starts with this power, and the share that has not dropped out."""
        now = self.ramp("$now", voltage, "$dropout_0", "$dropout_1")
        least = self.hold("$least", None, now)
        remaining = self.signal("$remaining", f"{least} + $reconnect_share * ({now} - {least})")
        g = self.signal("$g", f"{power} * {remaining} / {at_least(voltage, LOWEST_FOR_ELECTRONICS)}**2")
        return Phasor(g, f"-{self.reactive_ratio} * {g}"), remaining


class StaticLoad(NortonLoad):
    """The polynomial directly on a bus: a ZIP load, or PSS/E's IEEL. It follows the voltage at once."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.q0 = NumParam(default=0.0, info="reactive power drawn at the start", unit="pu, system base")
        part = Polynomial(self, "", "v0")
        start = Phasor(part.constant("g0", "p0 / v0**2"), part.constant("b0", "-q0 / v0**2"))
        admittance = part.run("v", self.follow_frequency(4 * PROMPT), "p0", "q0")
        self.draw(*start, *part.phasor("rest", f"({start} - {admittance}) * {BUS_VOLTAGE}"))
