"""Single-phase air conditioners: the performance model of the WECC composite load's motor D."""

from collections.abc import Callable
from typing import Any

from andes.core.observable import Observable

from stvs_sim.devices.blocks import clip, where
from stvs_sim.devices.loads.component import Component, Phasor, at_least, reactive_ratio

# pu of power, about 0.005 pu of voltage, over which the running curves give way to the stalled impedance
CROSSOVER = 0.05


class Compressors(Component):
    """Running, they follow curves of power against voltage. A sag stalls them into a constant impedance.

    A share restarts when the voltage has come back. Heat trips the rest over some seconds, and that is the
    slow recovery. Quantities are in pu on their rating. g is a conductance and q an inductive susceptance.
    """

    def __init__(self, model: Any, prefix: str = "") -> None:
        super().__init__(model, prefix)
        self.parameters(
            "load_factor load_factor_sensitivity power_factor break_voltage kp1 np1 kq1 nq1 kp2 np2 kq2 nq2 "
            "active_frequency reactive_frequency frequency_lag voltage_lag "
            "stall_voltage stall_delay stall_resistance stall_reactance restart_share restart_voltage "
            "restart_delay thermal_constant thermal_trip_0 thermal_trip_1 "
            "contactors_open_0 contactors_open_1 contactors_close_0 contactors_close_1 "
            "relay_share relays_0_voltage relays_0_delay relays_1_voltage relays_1_delay"
        )
        squared = "($stall_resistance**2 + $stall_reactance**2)"
        self.constant("$stalled_g", f"$stall_resistance / {squared}")
        self.constant("$stalled_q", f"$stall_reactance / {squared}")
        self.constant("$adjustment", "1 + $load_factor_sensitivity * ($load_factor - 1)")
        self.constant("$knee", "$break_voltage * $adjustment")
        self.constant("$stalls_at", "$stall_voltage * $adjustment")
        self._laws = {name: self.power_law(f"$n{name}") for name in ("p1", "q1", "p2", "q2")}
        for part, ratio in (("p", 1), ("q", reactive_ratio("$power_factor"))):
            rise = self._laws[f"{part}1"]("(1 - $knee)")
            self.constant(f"${part}_at_knee", f"$load_factor * {ratio} - $k{part}1 * {rise}")

    def start(self, tag: str, magnitude: str) -> str:
        """The admittance of running compressors at this voltage, as a constant."""
        self._start = g, q = self._running(f"${tag}", magnitude, "0", self.constant)
        self._starting_voltage = magnitude
        return self.constant(f"${tag}_y", f"{g} - 1j * {q}", complex)

    def run(self, voltage: str, sensed: str, deviation: str) -> tuple[Phasor, str]:
        """Add the states, from the last `start`. Returns the admittance, and the share that has not tripped.

        The running curves follow `sensed`, which is `voltage` through a short lag.
        """
        running = self._running("$running", sensed, deviation, self.signal)
        stall = voltage, "$stalls_at", "$stall_delay"
        for_good = self.relay("$stalled_a", *stall)
        until_restart = self.resetting_relay("$stalled_b", *stall, "$restart_voltage", "$restart_delay")
        groups = {
            "(1 - $restart_share)": self._group("$a", for_good, running, voltage),
            "$restart_share": self._group("$b", until_restart, running, voltage),
        }
        supplied = self.signal("$supplied", f"{self._contactors(voltage)} * {self._relays(voltage)}")
        g, q, remaining, stalled = (
            f"{supplied} * ({' + '.join(f'{share} * {terms[at]}' for share, terms in groups.items())})"
            for at in range(4)
        )
        self.model.stalled_share = Observable(self.own(stalled))
        return Phasor(self.signal("$g", g), self.signal("$b", f"-{q}")), self.signal("$untripped", remaining)

    def _running(self, name: str, voltage: str, deviation: str, define: Callable[..., str]) -> list[str]:
        """g and q of the running curves. Below the voltage where P meets the stalled P, they are stalled."""
        gap = define(f"{name}_gap", where(f"{voltage} > $knee", f"{voltage} - $knee", f"$knee - {voltage}"))
        powers = []
        for part, slope in (("p", "$active_frequency"), ("q", "$reactive_frequency")):
            above, below = (f"$k{part}{side} * {self._laws[part + side](gap)}" for side in "12")
            curve = f"${part}_at_knee + {where(f'{voltage} > $knee', above, below)}"
            powers.append(define(f"{name}_demand_{part}", f"({curve}) * (1 + {slope} * {deviation})"))
        past = define(f"{name}_past", clip(f"({powers[0]} - $stalled_g * {voltage}**2) / {CROSSOVER}", 0, 1))
        inverse = define(f"{name}_inverse", f"(1 - {past}) / ({voltage}**2 + 1e-9)")
        return [
            define(f"{name}_{part}", f"{past} * $stalled_{part} + {inverse} * {power}")
            for part, power in zip("gq", powers, strict=True)
        ]

    def _group(self, name: str, stalled: str, running: list[str], voltage: str) -> tuple[str, ...]:
        """Of compressors that stall together, less those that heat has tripped: g, q, their share, and the stalled."""
        g, q = (
            self.signal(f"{name}_{part}", f"{value} + {stalled} * ($stalled_{part} - {value})")
            for part, value in zip("gq", running, strict=True)
        )
        start = f"$stall_resistance * {self._starting_voltage}**2 * {Phasor(*self._start).squared}"
        heating = f"$stall_resistance * {voltage}**2 * ({g}**2 + {q}**2)"
        heat = self.state(f"{name}_heat", f"({heating} - {name}_heat) / $thermal_constant", start)
        cool = self.ramp(f"{name}_cool", f"-{heat}", "-$thermal_trip_1", "-$thermal_trip_0")
        left = self.hold(f"{name}_left", None, cool)  # a tripped compressor stays off while it cools
        return f"{left} * {g}", f"{left} * {q}", left, f"{left} * {stalled}"

    def _contactors(self, voltage: str) -> str:
        """The share that is closed. It stays put between the opening and the closing curve."""
        felt = self.lag("$felt", voltage, "$voltage_lag", self._starting_voltage)
        most = self.ramp("$most", felt, "$contactors_open_0", "$contactors_open_1")
        least = self.ramp("$least", felt, "$contactors_close_0", "$contactors_close_1")
        return self.hold("$closed", self.signal("$under", where(f"{least} < {most}", least, most)), most)

    def _relays(self, voltage: str) -> str:
        first, second = (
            self.relay(name, voltage, f"{name}_voltage", f"{name}_delay", share="$relay_share")
            for name in ("$relays_0", "$relays_1")
        )
        return f"(1 - {at_least(first, second)})"
