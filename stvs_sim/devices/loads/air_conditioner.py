"""Single-phase air conditioners: the performance model of the WECC composite load's motor D."""

from typing import Any

from andes.core import Algeb, ConstService, Limiter, NumParam, State
from andes.core.discrete import LessThan

from stvs_sim.devices.loads.norton import NortonLoad

BREAK_VOLTAGE = 0.86  # pu; below it a running compressor's demand climbs steeply
RESPONSE = 0.02  # s, of the running curves, of stalling and of the contactors
RESTART_SPREAD = 0.1  # s


class AirConditioner(NortonLoad):
    """Compressors behind a feeder, whose transformer's tap gives them 1 pu at the start.

    Running, they follow curves of power against voltage. After `Tstall` below `Vstall` they stall into a
    constant impedance. The share `Frst` restarts, once, when the voltage has come back. Heat trips the rest
    over some seconds, and that is the slow recovery. Quantities are in pu on the compressors' rating.
    """

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.pf = NumParam(info="power factor at 1 pu")
        self.Vstall = NumParam(info="stall voltage", unit="pu")
        self.Tstall = NumParam(info="stall delay", unit="s")
        self.Rstall = NumParam(info="stall resistance", unit="pu")
        self.Xstall = NumParam(info="stall reactance", unit="pu")
        self.Rfdr = NumParam(info="feeder resistance", unit="pu")
        self.Xfdr = NumParam(info="transformer and feeder reactance", unit="pu")
        self.Frst = NumParam(info="share that can restart")
        self.Vrst = NumParam(info="restart voltage", unit="pu")
        self.Trst = NumParam(info="restart delay", unit="s")
        self.Tth = NumParam(info="thermal time constant", unit="s")
        self.Th1t = NumParam(info="temperature at which tripping begins", unit="pu")
        self.Th2t = NumParam(info="temperature at which all have tripped", unit="pu")
        self.Vc1off = NumParam(info="voltage at which contactors begin to open", unit="pu")
        self.Vc2off = NumParam(info="voltage at which all contactors are open", unit="pu")
        self.Vc1on = NumParam(info="voltage at which all contactors are closed", unit="pu")
        self.Vc2on = NumParam(info="voltage at which contactors begin to close", unit="pu")

        # g is a conductance and q an inductive susceptance, so that both are positive.
        self.gstall = ConstService("Rstall / (Rstall**2 + Xstall**2)")
        self.qstall = ConstService("Xstall / (Rstall**2 + Xstall**2)")
        self.q1 = ConstService("lf * sqrt(1 - pf**2) / pf")
        self.drop0 = ConstService("1 + (Rfdr + 1j * Xfdr) * (lf - 1j * q1)", vtype=complex)
        self.Y0 = ConstService("(lf - 1j * q1) / drop0", vtype=complex)
        self.tap = ConstService("abs(drop0) / v0")
        self.size = ConstService("p0 / (v0**2 * re(Y0))")
        self.capacitors = ConstService("-size * im(Y0)")

        self.vt = Algeb(v_str="1", e_str="tap * v / sqrt(drop) - vt", info="voltage at the compressors")
        self.vf = State(v_str="1", e_str=f"(vt - vf) / {RESPONSE}")
        self._run()
        self._open_contactors()

        stalled = self.relay("stall", self.below("sagging", self.vt, self.Vstall), self.Tstall, RESPONSE)
        recovered = f"(stall_waiting_z0 * (1 - {self.below('too_low', self.vf, self.Vrst)}))"
        restarted = self.relay("restart", recovered, self.Trst, RESTART_SPREAD)
        g_a, q_a = self._compressors("a", stalled)
        g_b, q_b = self._compressors("b", f"{stalled} * (1 - {restarted})")
        self._define("g", "lf", f"closed * ((1 - Frst) * {g_a} + Frst * {g_b})")
        self._define("q", "q1", f"closed * ((1 - Frst) * {q_a} + Frst * {q_b})")
        self._define("drop", "abs(drop0)**2", "(1 + Rfdr * g + Xfdr * q)**2 + (Xfdr * g - Rfdr * q)**2")
        self.draw(
            "size * (g + Rfdr * (g**2 + q**2)) / drop",
            "capacitors - size * (q + Xfdr * (g**2 + q**2)) / drop",
        )

    def _define(self, name: str, start: str, equation: str) -> Any:
        setattr(self, name, Algeb(v_str=start, e_str=f"{equation} - {name}"))
        return getattr(self, name)

    def _run(self) -> None:
        """The admittance of running compressors, `grun - j qrun`, which never exceeds the stalled one."""
        self.strained = LessThan(self.vf, BREAK_VOLTAGE)
        # The offset keeps the fractional powers, and their slopes, defined at the break voltage.
        sag = f"(strained_z1 * ({BREAK_VOLTAGE} - vf) + 1e-9)"
        rise = f"(strained_z0 * (vf - {BREAK_VOLTAGE})**2 - {(1 - BREAK_VOLTAGE) ** 2})"
        curves = {"g": ("lf", f"lf + 12 * {sag}**3.2"), "q": ("q1", f"q1 + 6 * {rise} + 11 * {sag}**2.5")}
        for part, (start, power) in curves.items():
            demand = self._define(f"{part}demand", start, power)
            most = self._define(f"{part}most", f"{part}stall", f"{part}stall * vf**2")
            setattr(self, f"{part}under", LessThan(demand, most))
            run = f"{part}under_z1 * {part}demand / (vf**2 + 1e-12) + {part}under_z0 * {part}stall"
            self._define(f"{part}run", start, run)

    def _open_contactors(self) -> None:
        """The share `closed`, which has hysteresis: it stays put between the opening and closing curves."""
        most = self._define("most", "1", self.ramp("opening", self.vf, self.Vc2off, self.Vc1off))
        least = self._define("least", "1", self.ramp("closing", self.vf, self.Vc2on, self.Vc1on))
        self.closed = State(
            v_str="1", e_str=f"(band_zu * (most - closed) + band_zl * (least - closed)) / {RESPONSE}"
        )
        self.band = Limiter(self.closed, least, most, equal=False, allow_adjust=False, no_warn=True)

    def _compressors(self, group: str, stalled: str) -> tuple[str, str]:
        """The conductance and susceptance of a group, less those that its heat has tripped."""
        g = f"(grun + {stalled} * (gstall - grun))"
        q = f"(qrun + {stalled} * (qstall - qrun))"
        heat = State(
            v_str="Rstall * (lf**2 + q1**2)",
            e_str=f"Rstall * vt**2 * ({g}**2 + {q}**2) - heat_{group}",
            t_const=self.Tth,
        )
        setattr(self, f"heat_{group}", heat)
        # A tripped compressor stays off while it cools, so tripping follows the highest heat so far.
        peak = State(
            v_str=heat.v_str, e_str=f"hotter_{group}_z1 * (heat_{group} - peak_{group}) / {RESPONSE}"
        )
        setattr(self, f"peak_{group}", peak)
        setattr(self, f"hotter_{group}", LessThan(peak, heat))
        left = f"(1 - {self.ramp(f'thermal_{group}', peak, self.Th1t, self.Th2t)})"
        return f"{left} * {g}", f"{left} * {q}"
