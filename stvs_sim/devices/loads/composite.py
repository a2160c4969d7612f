"""The WECC composite load model."""

from typing import Any, NamedTuple

from andes.core import NumParam
from andes.core.observable import Observable

from stvs_sim.devices.blocks import PROMPT, clip, first_of, ratio, where
from stvs_sim.devices.loads.component import Component, Phasor, at_least, reactive_ratio
from stvs_sim.devices.loads.compressors import Compressors
from stvs_sim.devices.loads.norton import NortonLoad
from stvs_sim.devices.loads.static import Electronics, Polynomial
from stvs_sim.devices.loads.three_phase import ThreePhaseMotor

LOWEST_START = 0.95  # pu at the far end; the feeder is shortened to keep to it
_TERMINAL = Phasor("terminal_re", "terminal_im")


class _FarEnd(NamedTuple):
    """The start of the feeder's far end, as constants."""

    length: str  # the share of the feeder's impedance that is left
    voltage: str  # complex, against the low side's
    magnitude: str
    power: str  # complex; what arrives
    admittances: list[str]  # of the motors and the compressors, on their ratings
    lacking: str  # the reactive power that the components need beyond what arrives


class CompositeLoad(NortonLoad):
    """A transformer, a feeder and compensation, then three motors, compressors, electronics and a polynomial.

    Everything is in pu of `p0`, until `draw`. Phasors are in a frame that follows the bus, where they stand
    still at any steady frequency: that allows long steps.
    """

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.q0 = NumParam(default=0.0, info="reactive power drawn at the start", unit="pu, system base")
        self.whole = whole = Component(self)
        self.motors = [self._motor(f"motor_{letter}_") for letter in "abc"]
        self.compressors = Compressors(self, "air_conditioner_")
        self.electronics = Electronics(self, "electronic_")
        self._share_out()
        self._start_transformer()
        # The compensation at the low side changes the far end's needs a little, so it comes from a first pass.
        rough = self._start_far_end("rough", "0", rounds=1)
        per_unit = f"(compensation_share * low_side**2 + (1 - compensation_share) * {rough.magnitude}**2)"
        whole.constant("near_shunt", f"compensation_share * {rough.lacking} / {per_unit}")
        end = self._start_far_end("end", "near_shunt", rounds=2)
        whole.constant("far_shunt", f"{end.lacking} / {end.magnitude}**2")
        feeder = Phasor(
            *(
                whole.constant(f"feeder_{part}", f"{end.length} * {part}(feeder_impedance)")
                for part in ("re", "im")
            )
        )

        admittance, source, remaining = self._run(end)
        # A component that trips takes its part of the compensation with it.
        near = whole.signal("near", f"substation_shunt / base_loading + {remaining} * near_shunt")
        admittance = Phasor(
            admittance.re, whole.signal("far_b", f"{admittance.im} + {remaining} * far_shunt")
        )
        voltage = Phasor("v * cos(a - frame)", "v * sin(a - frame)")
        seen, source = self.feed(voltage, admittance, source, feeder, "tap", "leakage", near)
        source = whole.phasor("bus_source", f"{source} * (cos(frame) + 1j * sin(frame))")
        self.slip = Observable("1 - motor_a_speed")
        g, b, jr, ji = (f"p0 * {term}" for term in (*seen, *source))
        self.draw(g, b, jr, ji, remaining)

    def _motor(self, prefix: str) -> ThreePhaseMotor:
        motor = ThreePhaseMotor(self, prefix, cages=2)
        motor.parameters("load_factor rs ls lp lpp tpo tppo inertia torque_exponent")
        usual = {"$xpp": "$lpp", "$x1": "$ls - $lp", "$t1": "$tpo", "$x2": "$lp - $lpp", "$t2": "$tppo"}
        for name, value in usual.items():
            motor.constant(name, value)
        return motor

    def _share_out(self) -> None:
        """Each component's `part` of the far end's power. The rest is static."""
        parts = [*self.motors, self.compressors, self.electronics]
        for each in parts:
            each.parameters("share")
        total = self.whole.constant("shares", " + ".join(each.own("$share") for each in parts))
        for each in parts:
            each.constant("$part", f"$share / {at_least(total, 1)}")
        self.whole.parameters("static_power_factor")
        self.whole.constant("static_part", at_least(f"1 - {total}", 0))
        self.whole.constant("static_ratio", reactive_ratio("static_power_factor"))

    def _start_transformer(self) -> None:
        whole = self.whole
        whole.parameters(
            "mva system_mva loading transformer_reactance substation_shunt feeder_resistance feeder_reactance "
            "compensation_share fixed_taps_0 fixed_taps_1 regulated tap_step tap_limits_0 tap_limits_1 "
            "voltage_band_0 voltage_band_1"
        )
        whole.constant("base_loading", where("mva > 0", ratio("p0 * system_mva", "mva"), "loading"))
        whole.constant("leakage", "base_loading * transformer_reactance * fixed_taps_0**2")
        whole.constant(
            "feeder_impedance", "base_loading * (feeder_resistance + 1j * feeder_reactance)", complex
        )
        whole.constant("inner", "v0 - 1j * leakage * (1 - 1j * q0 / p0) / v0", complex)
        wanted = "(voltage_band_0 + voltage_band_1) / (2 * abs(inner))"
        # The tap changer's position, as its data give it: 1 is neutral.
        position = whole.constant("wanted_tap", f"{wanted} * fixed_taps_0 - fixed_taps_1 + 1")
        # ANDES cannot round, so a step counts as a whole turn, and the part of a turn is taken off.
        turns = whole.constant("tap_turns", ratio(f"2 * pi * ({position} - 1)", "tap_step"))
        position = whole.constant(
            "stepped_tap", f"{position} - tap_step * atan2(sin({turns}), cos({turns})) / (2 * pi)"
        )
        position = where("regulated > 0", clip(position, "tap_limits_0", "tap_limits_1"), 1)
        tap = f"({position} + fixed_taps_1 - 1) / fixed_taps_0"
        whole.constant("tap", where("transformer_reactance > 0", tap, 1))
        whole.constant("low_side", "tap * abs(inner)")
        whole.constant("low_side_q", "q0 / p0 - leakage * (1 + (q0 / p0)**2) / v0**2")

    def _start_far_end(self, tag: str, near_shunt: str, rounds: int) -> _FarEnd:
        part = Component(self, f"{tag}_")
        shunts = f"(substation_shunt / base_loading + {near_shunt})"
        part.constant("$current", f"(1 - 1j * (low_side_q + {shunts} * low_side**2)) / low_side", complex)
        part.constant("$drop", "feeder_impedance * $current", complex)
        part.constant("$at_full_length", "abs(low_side - $drop)")
        room = part.constant("$room", at_least(f"low_side**2 - {LOWEST_START}**2", 0))
        along = "(low_side * re($drop))"
        root = part.constant("$root", f"{along} + sqrt(abs({along}**2 - abs($drop)**2 * {room}))")
        length = first_of(
            (0, f"low_side <= {LOWEST_START}"),
            (1, f"$at_full_length >= {LOWEST_START}"),
            otherwise=ratio(room, root),
        )
        length = part.constant("$length", length)
        voltage = part.constant("$voltage", f"low_side - {length} * $drop", complex)
        magnitude = part.constant("$magnitude", f"abs({voltage})")
        power = part.constant("$power", f"{voltage} * conj($current)", complex)
        admittances = [motor.start(tag, magnitude, rounds) for motor in self.motors]
        admittances.append(self.compressors.start(tag, magnitude))
        needs = [
            each.own(f"-$part * im({admittance}) / re({admittance})")
            for each, admittance in zip([*self.motors, self.compressors], admittances, strict=True)
        ]
        needs += [f"electronic_part * {self.electronics.reactive_ratio}", "static_part * static_ratio"]
        lacking = part.constant("$lacking", f"re({power}) * ({' + '.join(needs)}) - im({power})")
        return _FarEnd(length, voltage, magnitude, power, admittances, lacking)

    def _run(self, end: _FarEnd) -> tuple[Phasor, Phasor, str]:
        """The far end's Norton admittance and source, and the share of its load that has not tripped."""
        whole = self.whole
        power = whole.constant("far_power", f"re({end.power})")
        voltage = whole.constant("terminal0", f"{end.voltage} * inner / abs(inner)", complex)
        sensed = whole.lag("sensed", "terminal", PROMPT, end.magnitude)
        deviation = self.follow_frequency("air_conditioner_frequency_lag")
        for each, start in zip([*self.motors, self.compressors], end.admittances, strict=True):
            each.constant("$size", f"$part * {power} / ({end.magnitude}**2 * re({start}))")

        admittances, sources, remaining = [], [], ["static_part"]
        for motor in self.motors:
            torque = motor.power_law("$torque_exponent")
            admittance, source = motor.run(_TERMINAL, voltage, torque, "drift", settled_cage=True)
            left = self._protect(motor)
            admittances.append(motor.own(f"$size * {left} * {admittance}"))
            sources.append(motor.own(f"$size * {left} * {source}"))
            remaining.append(motor.own(f"$part * {left}"))
        admittance, left = self.compressors.run("terminal", sensed, deviation)
        admittances.append(f"air_conditioner_size * {admittance}")
        remaining.append(f"air_conditioner_part * {left}")
        admittance, left = self.electronics.run(sensed, f"electronic_part * {power}")
        remaining.append(f"electronic_part * {left}")
        active = f"static_part * {power}"
        static = Polynomial(self, "static_", end.magnitude).run(
            sensed, deviation, active, f"{active} * static_ratio"
        )
        return (
            whole.phasor("components", " + ".join([*admittances, str(admittance), str(static)])),
            whole.phasor("far_source", " + ".join(sources)),
            whole.signal("untripped", " + ".join(remaining)),
        )

    @staticmethod
    def _protect(motor: ThreePhaseMotor) -> str:
        """The share of a motor that its two stages of protection leave connected."""
        lost = []
        for number in range(2):
            keys = ("voltage", "delay", "reconnect_voltage", "reconnect_delay", "share")
            motor.parameters(" ".join(f"trips_{number}_{key}" for key in keys))
            settings = [f"$trips_{number}_{key}" for key in keys]
            lost.append(motor.resetting_relay(f"$trips_{number}", "terminal", *settings))
        return motor.signal("$remaining", at_least(f"1 - {' - '.join(lost)}", 0))
