"""A single-cage induction motor that stalls at zero speed and has under-voltage protection."""

from typing import Any

from andes.core import ConstService, NumParam, State
from andes.core.observable import Observable

from stvs_sim.devices.loads.norton import NortonLoad

TRIP_SPREAD = 0.05  # s between the first and the last motor of a stage dropping out


class InductionMotor(NortonLoad):
    """The third-order model: a voltage E behind the transient impedance rs + j x1, in the grid's frame.

        dE/dt = -j wb slip E - (E - j (x0 - x1) I) / T0
        2 H d(speed)/dt = Re(E conj(I)) - load torque

    Quantities are in pu on the motor's rating, `p0 / lf`.
    """

    stiff_states = ("er", "ei")  # near standstill, E turns at the grid's frequency

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.fn = NumParam(default=60.0, info="frequency", unit="Hz")
        self.rs = NumParam(info="stator resistance", unit="pu")
        self.xs = NumParam(info="stator leakage reactance", unit="pu")
        self.xm = NumParam(info="magnetising reactance", unit="pu")
        self.rr = NumParam(info="rotor resistance", unit="pu")
        self.xr = NumParam(info="rotor leakage reactance", unit="pu")
        self.H = NumParam(info="inertia constant", unit="s")
        self.c0 = NumParam(default=0.0, info="weight of constant load torque")
        self.c1 = NumParam(default=0.0, info="weight of load torque that goes with speed")
        self.c2 = NumParam(default=0.0, info="weight of load torque that goes with speed squared")
        self.Vtr1 = NumParam(default=0.0, info="first trip voltage", unit="pu")
        self.Ttr1 = NumParam(default=1.0, info="first trip delay", unit="s")
        self.Ftr1 = NumParam(default=0.0, info="share lost in the first trip")
        self.Vtr2 = NumParam(default=0.0, info="second trip voltage", unit="pu")
        self.Ttr2 = NumParam(default=1.0, info="second trip delay", unit="s")
        self.Ftr2 = NumParam(default=0.0, info="share lost in the second trip")

        self.wb = ConstService("2 * pi * fn")
        self.M = ConstService("2 * H")
        self.x0 = ConstService("xs + xm")
        self.x1 = ConstService("xs + xr * xm / (xr + xm)")
        self.T0 = ConstService("(xr + xm) / (wb * rr)")
        self.gs = ConstService("rs / (rs**2 + x1**2)")
        self.bs = ConstService("-x1 / (rs**2 + x1**2)")
        self._start_in_steady_state()

        self.er = State(v_str="re(E0)", e_str="wb * slip * ei - (er + (x0 - x1) * ii) / T0")
        self.ei = State(v_str="im(E0)", e_str="-wb * slip * er - (ei - (x0 - x1) * ir) / T0")
        self.speed = State(
            v_str="speed0",
            e_str="er * ir + ei * ii - torque * (c0 + speed * (c1 + speed * c2))",
            t_const=self.M,
        )
        self.standstill = self.floor(self.speed)
        self.slip = Observable("1 - speed")
        self.ir = Observable("gs * (v * cos(a) - er) - bs * (v * sin(a) - ei)")
        self.ii = Observable("gs * (v * sin(a) - ei) + bs * (v * cos(a) - er)")

        first = self.relay("trip1", self.below("low1", self.v, self.Vtr1), self.Ttr1, TRIP_SPREAD)
        second = self.relay("trip2", self.below("low2", self.v, self.Vtr2), self.Ttr2, TRIP_SPREAD)
        self.size = Observable(f"rating * (1 - Ftr1 * {first} - Ftr2 * {second})")
        self.draw(
            "size * gs", "size * bs + capacitors", "size * (gs * er - bs * ei)", "size * (gs * ei + bs * er)"
        )

    def _start_in_steady_state(self) -> None:
        # With s = wb slip T0, the admittance is (1 + j s) / (rs - x1 s + j (x0 + rs s)). Setting its real
        # part gives a quadratic in s, whose smaller root is the running motor and not the stalling one.
        self.g0 = ConstService("lf / v0**2")
        self.qa = ConstService("g0 * (x1**2 + rs**2) - rs")
        self.qb = ConstService("(x0 - x1) * (1 - 2 * g0 * rs)")
        self.qc = ConstService("g0 * (x0**2 + rs**2) - rs")
        self.s0 = ConstService("2 * qc / (qb + sqrt(qb**2 - 4 * qa * qc))")
        self.speed0 = ConstService("1 - s0 / (wb * T0)")
        self.Y0 = ConstService("(1 + 1j * s0) / (rs - x1 * s0 + 1j * (x0 + rs * s0))", vtype=complex)
        self.I0 = ConstService("Y0 * v0 * exp(1j * a0)", vtype=complex)
        self.E0 = ConstService("v0 * exp(1j * a0) - (rs + 1j * x1) * I0", vtype=complex)
        self.torque = ConstService("(re(E0) * re(I0) + im(E0) * im(I0)) / (c0 + speed0 * (c1 + speed0 * c2))")
        self.rating = ConstService("p0 / lf")
        self.capacitors = ConstService("-rating * im(Y0)")
