"""The composite load as its specification states it, written apart from our model, to check that against.

Nothing is approximated here: the motors keep their subtransient states, the static parts follow the voltage at
once, the compensation is iterated, and relays switch in one step. It is fed from a Thevenin source.
"""

import cmath
import math

import numpy as np
from scipy.optimize import brentq

W0 = 2 * math.pi * 60
STEP = 2.5e-4  # s


def ramp(value, low, high):
    return min(max((value - low) / (high - low), 0.0), 1.0)


class Timer:
    def __init__(self):
        self.time = 0.0

    def has_run(self, condition, delay):
        self.time = self.time + STEP if condition else 0.0
        return self.time > delay + 0.005  # our relays' shares take 0.01 s to go


class Motor:
    def __init__(self, con, letter, power, voltage):
        self.c = c = {key[:-1]: value for key, value in con.items() if key.endswith(letter)}
        self.size = power / c["LF"]
        slip = brentq(lambda s: abs(voltage) ** 2 * (1 / self.impedance(s)).real - c["LF"], 1e-6, 0.1)
        current = voltage / self.impedance(slip)
        self.first_speed = 1 - slip
        transient = 1j * (c["Ls"] - c["Lp"]) * current / (1 + 1j * W0 * slip * c["Tpo"])
        self.x = [transient, voltage - complex(c["Ra"], c["Lpp"]) * current, 1 - slip]
        self.torque = (self.x[1] * current.conjugate()).real
        self.out, self.timers, self.left = [False, False], [Timer(), Timer()], 1.0

    def impedance(self, slip):
        c = self.c
        return (
            complex(c["Ra"], c["Lpp"])
            + 1j * (c["Ls"] - c["Lp"]) / (1 + 1j * W0 * slip * c["Tpo"])
            + 1j * (c["Lp"] - c["Lpp"]) / (1 + 1j * W0 * slip * c["Tppo"])
        )

    def norton(self):
        admittance = self.size * self.left / complex(self.c["Ra"], self.c["Lpp"])
        return admittance, admittance * self.x[1]

    def rates(self, voltage):
        c, (first, second, speed) = self.c, self.x
        current, turning = (voltage - second) / complex(c["Ra"], c["Lpp"]), W0 * (1 - speed)
        slow = -(first - 1j * (c["Ls"] - c["Lp"]) * current) / c["Tpo"] - 1j * turning * first
        fast = slow + (first - second + 1j * (c["Lp"] - c["Lpp"]) * current) / c["Tppo"]
        surplus = (second * current.conjugate()).real - self.torque * (speed / self.first_speed) ** c["Etrq"]
        return [
            slow,
            fast + 1j * turning * (first - second),
            surplus / (2 * c["H"]) * (speed > 0 or surplus > 0),
        ]

    def protect(self, level):
        for at, stage in enumerate("12"):
            low, high = level < self.c[f"Vtr{stage}"], level > self.c[f"Vrc{stage}"]
            waiting = (high, self.c[f"Trc{stage}"]) if self.out[at] else (low, self.c[f"Ttr{stage}"])
            if self.timers[at].has_run(*waiting):
                self.out[at], self.timers[at] = not self.out[at], Timer()
        self.left = 1 - self.c["Ftr1"] * self.out[0] - self.c["Ftr2"] * self.out[1]


class Compressors:
    def __init__(self, con, power, level):
        self.c, self.size = con, power / con["CompLF"]
        self.stalled_admittance = 1 / complex(con["Rstall"], con["Xstall"])
        self.stalled, self.left, self.closed, self.relay, self.felt = (
            [False, False],
            [1.0, 1.0],
            1.0,
            1.0,
            level,
        )
        self.heat = [con["Rstall"] * abs(self.running(level, 0) * level) ** 2] * 2
        self.stalling, self.restarting, self.tripping = Timer(), Timer(), Timer()

    def running(self, level, deviation):
        c, gap = self.c, abs(level - self.c["Vbrk"])
        side = "1" if level > c["Vbrk"] else "2"
        q0 = c["CompLF"] * math.tan(math.acos(c["CompPF"])) - c["Kq1"] * (1 - c["Vbrk"]) ** c["Nq1"]
        p = (c["CompLF"] + c[f"Kp{side}"] * gap ** c[f"Np{side}"]) * (1 + c["CmpKpf"] * deviation)
        q = (q0 + c[f"Kq{side}"] * gap ** c[f"Nq{side}"]) * (1 + c["CmpKqf"] * deviation)
        return (
            self.stalled_admittance
            if p > self.stalled_admittance.real * level**2
            else (p - 1j * q) / level**2
        )

    def shares(self):
        weights = 1 - self.c["Frst"], self.c["Frst"]
        return [
            self.closed * self.relay * weight * left for weight, left in zip(weights, self.left, strict=True)
        ]

    def admittances(self, level, deviation):
        running = self.running(level, deviation)
        return [self.stalled_admittance if stalled else running for stalled in self.stalled]

    def step(self, level, deviation):
        c = self.c
        for at, admittance in enumerate(self.admittances(level, deviation)):
            self.heat[at] += STEP * (c["Rstall"] * abs(admittance * level) ** 2 - self.heat[at]) / c["Tth"]
            self.left[at] = min(self.left[at], 1 - ramp(self.heat[at], c["Th1t"], c["Th2t"]))
        if self.stalling.has_run(level < c["Vstall"], c["Tstall"]):
            self.stalled = [True, True]
        if self.restarting.has_run(level > c["Vrst"], c["Trestart"] - 0.005):
            self.stalled[1] = False
        if self.tripping.has_run(level < c["UVtr1"], c["Ttr1"]):
            self.relay = 1 - c["Fuvr"]
        self.felt += STEP * (level - self.felt) / c["Tv"]
        self.closed = max(self.closed, ramp(self.felt, c["Vc2on"], c["Vc1on"]))
        self.closed = min(self.closed, ramp(self.felt, c["Vc2off"], c["Vc1off"]))


class CompositeLoad:
    """`con` holds the constants of a CMLDBLU2 record. Powers and impedances are in pu on the system base."""

    def __init__(self, con, power, voltage):
        self.c = c = con
        base = power.real / abs(c["MVA"])
        self.reactance, full_feeder = c["Xxf"] / base, complex(c["Rfdr"], c["Xfdr"]) / base
        current = (power / voltage).conjugate()
        inner = voltage - 1j * self.reactance * current
        steps = round(((c["Vmin"] + c["Vmax"]) / 2 / abs(inner) - 1) / c["Step"]) if c["LTC"] else 0
        self.tap = min(max(1 + steps * c["Step"], c["Tmin"]), c["Tmax"])
        low_side, self.compensation = self.tap * inner, 0.0
        for _ in range(20):
            flow = current / self.tap - 1j * (c["Bss"] * base + c["Fb"] * self.compensation) * low_side
            self.feeder = full_feeder
            if abs(low_side - full_feeder * flow) < 0.95:
                self.feeder *= brentq(lambda k: abs(low_side - k * full_feeder * flow) - 0.95, 0, 1)  # noqa: B023
            self.far = low_side - self.feeder * flow
            arriving = self.far * flow.conjugate()
            self._start_components(arriving.real)
            admittance, source = self._components(abs(self.far))
            needed = (self.far * (admittance * self.far - source).conjugate()).imag - arriving.imag
            self.compensation += (needed - (1 - c["Fb"]) * self.compensation * abs(self.far) ** 2) / abs(
                self.far
            ) ** 2
        self.substation_shunt, self.angle = c["Bss"] * base, cmath.phase(voltage)

    def _start_components(self, power):
        c, level = self.c, abs(self.far)
        self.power, self.first_level, self.lowest, self.deviation = power, level, 1.0, 0.0
        self.motors = [Motor(c, letter, power * c[f"Fm{letter}"], self.far) for letter in "ABC"]
        self.compressors = Compressors(c, power * c["FmD"], level)
        self.static_share = 1 - sum(c[name] for name in ("FmA", "FmB", "FmC", "FmD", "Fel"))

    def _electronics(self, level):
        now = ramp(level, self.c["Vd2"], self.c["Vd1"])
        return min(self.lowest, now) + self.c["Frcel"] * (now - min(self.lowest, now))

    def _static(self, letter, level):
        c, weights = self.c, (self.c[f"{letter}1c"], self.c[f"{letter}2c"])
        held = max(level, 0.5)  # constant current becomes an impedance below 0.5 pu
        law = weights[0] * held ** c[f"{letter}1e"] + weights[1] * held ** c[f"{letter}2e"] + 1 - sum(weights)
        return law * (level / held) ** 2 * (1 + c[f"{letter}frq"] * self.deviation)

    def _components(self, level):
        c, static = self.c, self.power * self.static_share
        active = static * self._static("P", level) / self._first("P") + self.power * c[
            "Fel"
        ] * self._electronics(level)
        reactive = static * math.tan(math.acos(c["PFs"])) * self._static("Q", level) / self._first("Q")
        each = zip(
            self.compressors.shares(), self.compressors.admittances(level, self.deviation), strict=True
        )
        nortons = [motor.norton() for motor in self.motors]
        admittance = (active - 1j * reactive) / level**2 + self.compressors.size * sum(a * b for a, b in each)
        return admittance + sum(norton[0] for norton in nortons), sum(norton[1] for norton in nortons)

    def _first(self, letter):
        return self._static(letter, self.first_level) / (1 + self.c[f"{letter}frq"] * self.deviation)

    def remaining(self):
        c = self.c
        motors = sum(c[f"Fm{letter}"] * motor.left for letter, motor in zip("ABC", self.motors, strict=True))
        others = c["FmD"] * sum(self.compressors.shares()) + c["Fel"] * self._electronics(abs(self.far))
        return motors + others + self.static_share

    def solve(self, source, impedance):
        """The bus voltage, by the equations of the low side and the far end."""
        series = self.tap**2 * (impedance + 1j * self.reactance)
        shunts = 1j * self.compensation * self.remaining()
        near = 1 / series + 1 / self.feeder + 1j * self.substation_shunt + self.c["Fb"] * shunts
        for _ in range(30):
            admittance, injected = self._components(abs(self.far))
            far = admittance + (1 - self.c["Fb"]) * shunts + 1 / self.feeder - 1 / (self.feeder**2 * near)
            before, self.far = self.far, (injected + self.tap * source / (series * near * self.feeder)) / far
            if abs(self.far - before) < 1e-7:
                break
        low_side = (self.tap * source / series + self.far / self.feeder) / near
        return source - impedance * (source - low_side / self.tap) / (impedance + 1j * self.reactance)

    def step(self, source, impedance):
        """Take one step of the midpoint rule, and give the bus voltage before it."""
        voltage = self.solve(source, impedance)
        level, starts = abs(self.far), [motor.x for motor in self.motors]
        for length in (STEP / 2, STEP):
            for motor, start in zip(self.motors, starts, strict=True):
                motor.x = [x + length * rate for x, rate in zip(start, motor.rates(self.far), strict=True)]
                motor.x[2] = max(motor.x[2], 0.0)
            if length < STEP:
                self.solve(source, impedance)
        for motor in self.motors:
            motor.protect(level)
        self.compressors.step(level, self.deviation)
        self.lowest = min(self.lowest, ramp(level, self.c["Vd2"], self.c["Vd1"]))
        turning = (cmath.phase(voltage) - self.angle) / 0.04  # PSS/E's filter on a bus's frequency
        self.angle += STEP * turning
        self.deviation += STEP * (turning / W0 - self.deviation) / self.c["Tf"]
        return voltage


def bus_voltages(con, power, voltage, grid_impedance, line_impedance, fault_impedance, duration, times):
    """At `times` from clearing, and the share of the load left at the end. The fault is between the impedances."""
    load = CompositeLoad(con, power, voltage)
    source = voltage + (grid_impedance + line_impedance) * (power / voltage).conjugate()
    divider = fault_impedance / (fault_impedance + grid_impedance)
    faulted = source * divider, grid_impedance * divider + line_impedance
    steps = np.arange(-round(duration / STEP), round(times[-1] / STEP) + 1)
    levels = [
        abs(load.step(*(faulted if at < 0 else (source, grid_impedance + line_impedance)))) for at in steps
    ]
    return np.interp(times, steps * STEP, levels, left=abs(voltage)), load.remaining()
