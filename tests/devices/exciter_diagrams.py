"""Exciters' block diagrams on a machine and a network of their own, integrated by Euler's method.

Nothing here comes from the package. A diagram is a function of the record's values `p` in their order, and of
the signals and blocks of a `Plant`. SciPy finds its starting point.
"""

import cmath
import math
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

STEP = 2e-4  # s
INF = math.inf


class Plant:
    """A GENROU of 200 MVA at bus 1, a load and the fault at bus 2, and an infinite bus behind bus 3."""

    TD1, TD2, TQ1, TQ2, H, XD, XQ, XD1, XQ1, X2, XL = 6.5, 0.04, 0.7, 0.06, 4, 1.8, 1.7, 0.3, 0.5, 0.22, 0.15
    # On the machine's rating.
    NEAR, FAR, FAULT, LOAD = 0.002 + 0.12j, 0.02 + 0.4j, 0.04j, 0.3 + 0.1j
    KNEE = 1 - 0.2 / (math.sqrt(4.8) - 1)  # of S(1.0) = 0.1 and S(1.2) = 0.4

    def __init__(self, voltage, power, diagram, values, limiter=None, settings=()):
        self.diagram, self.values, self.limiter, self.settings = diagram, values, limiter, settings
        self.x, self.rate, self.bounds = defaultdict(float), {}, {}
        self.limited, self.cut = False, 0.0
        self._start_machine(voltage, power)
        self._start_exciter()

    def clip(self, signal, low=-INF, high=INF):
        return min(max(signal, low), high) if self.limited else signal

    def integrate(self, name, rate, low=-INF, high=INF):
        self.rate[name], self.bounds[name] = rate, (low, high)
        return self.clip(self.x[name], low, high)

    def lag(self, name, signal, time, low=-INF, high=INF):
        if not time:
            return self.clip(signal, low, high)
        return self.integrate(name, (signal - self.x[name]) / time, low, high)

    def lead_lag(self, name, signal, lead, time):
        behind = self.lag(name, signal, time)
        return behind + lead / time * (signal - behind) if time else signal

    def washout(self, name, signal, gain, time):
        return gain / time * (signal - self.lag(name, signal, time))

    def pi(self, name, error, kp, ki, low, high, plus=0.0):
        wanted = kp * error + self.x[name] + plus
        given = self.clip(wanted, low, high)
        self.integrate(name, 0.0 if (wanted - given) * error > 0 else ki * error)
        return given

    def error(self, tr=0):
        return self.reference + self.cut - self.lag("sensed", abs(self.v), tr)

    def run(self, fault, duration):
        """A table of the voltage at bus "1" and the field voltage, every 0.01 s from clearing."""
        self.limited, rows = True, []
        for step in range(round((fault + duration) / STEP) + 1):
            self._solve_network(faulted=step < round(fault / STEP))
            self.efd = self.diagram(self.values, self)
            rows.append((abs(self.v), self.efd))
            if self.limiter:
                self.cut = self.limiter(self.settings, self)
            self._move_machine()
            for name, rate in self.rate.items():
                self.x[name] = self.clip(self.x[name] + STEP * rate, *self.bounds[name])
        rows = rows[round(fault / STEP) :: round(0.01 / STEP)]
        return pd.DataFrame(rows, np.round(0.01 * np.arange(len(rows)), 2), ["1", "field_voltage"])

    def _start_exciter(self):
        self.reference = 1.0
        self.diagram(self.values, self)
        names, field = list(self.rate), self.efd

        def imbalance(guess):
            self.reference, self.x = guess[0], defaultdict(float, zip(names, guess[1:], strict=True))
            return [self.diagram(self.values, self) - field, *self.rate.values()]

        guess = [1.0] + [2.0] * len(names)
        found = least_squares(imbalance, guess, method="lm", xtol=1e-15, ftol=1e-15, max_nfev=5000)
        assert max(map(abs, imbalance(found.x.tolist()))) < 1e-7

    def _saturation(self, flux):
        return 0.1 * max(flux - self.KNEE, 0) ** 2 / (1 - self.KNEE) ** 2 / flux

    def _start_machine(self, voltage, power):
        current = (power / voltage).conjugate()
        middle = voltage - self.NEAR * current
        self.load = self.LOAD.conjugate() / abs(middle) ** 2
        self.grid = middle - self.FAR * (current - self.load * middle)
        inner = voltage + 1j * self.X2 * current
        saturation = self._saturation(abs(inner)) * (self.XQ - self.XL) / (self.XD - self.XL)
        self.angle = cmath.phase(inner * (1 + saturation) + 1j * (self.XQ - self.X2) * current)
        turn = 1j * cmath.exp(-1j * self.angle)  # to d + j q
        inner, current = inner * turn, current * turn
        self.eq = inner.imag + (self.XD1 - self.X2) * current.real
        self.ed = inner.real - (self.XQ1 - self.X2) * current.imag
        self.kd = self.eq - (self.XD1 - self.XL) * current.real
        self.kq = self.ed + (self.XQ1 - self.XL) * current.imag
        self.speed, self.power = 1.0, power.real
        self._solve_network(faulted=False)
        self.efd = self.ifd

    def _solve_network(self, faulted):
        d_share, q_share = ((self.X2 - self.XL) / (x - self.XL) for x in (self.XD1, self.XQ1))
        self.inner = complex(self.kq + q_share * (self.ed - self.kq), self.kd + d_share * (self.eq - self.kd))
        behind = 1 / (1 / self.FAR + self.load + faulted / self.FAULT)
        source = self.grid / self.FAR * behind * 1j * cmath.exp(-1j * self.angle)
        self.i = (self.inner - source) / (1j * self.X2 + self.NEAR + behind)
        self.v = self.inner - 1j * self.X2 * self.i
        self.d_damper = self.eq - self.kd - (self.XD1 - self.XL) * self.i.real
        self.q_damper = self.ed - self.kq + (self.XQ1 - self.XL) * self.i.imag
        saturation = self._saturation(abs(self.inner))
        d_current = self.i.real + (1 - d_share) / (self.XD1 - self.XL) * self.d_damper
        q_current = self.i.imag - (1 - q_share) / (self.XQ1 - self.XL) * self.q_damper
        self.ifd = self.eq + (self.XD - self.XD1) * d_current + saturation * self.inner.imag
        saturation *= (self.XQ - self.XL) / (self.XD - self.XL)
        self.ikq = self.ed - (self.XQ - self.XQ1) * q_current + saturation * self.inner.real

    def _move_machine(self):
        self.eq += STEP * (self.efd - self.ifd) / self.TD1
        self.ed -= STEP * self.ikq / self.TQ1
        self.kd += STEP * self.d_damper / self.TD2
        self.kq += STEP * self.q_damper / self.TQ2
        torque = (self.inner * self.i.conjugate()).real
        self.speed += STEP * (self.power / self.speed - torque) / (2 * self.H)
        self.angle += STEP * math.tau * 60 * (self.speed - 1)


def excess(voltage, e1, se1, e2, se2):
    """E SE(E) = B (E - A)^2."""
    if not se1 * se2:
        return 0.0
    root = math.sqrt(e1 * se1 / (e2 * se2))
    knee = (e1 - root * e2) / (1 - root)
    return e2 * se2 * (max(voltage - knee, 0) / (e2 - knee)) ** 2


def fex(loading):
    if loading <= 0.433:
        return 1 - 0.577 * max(loading, 0)
    return math.sqrt(0.75 - loading**2) if loading < 0.75 else max(1.732 * (1 - loading), 0)


def commutator(s, vr, ke, te, points, low=-INF, high=INF):
    return s.integrate("ve", (vr - ke * s.x["ve"] - excess(s.x["ve"], *points)) / te, low, high)


def field_current(s, ke, kd, points):
    return ke * s.x["ve"] + excess(s.x["ve"], *points) + kd * s.ifd


def alternator(s, vr, te, kc, kd, ke, points, low=0.0, vfemax=INF):
    ve = max(s.x["ve"], 1e-9)
    high = max((vfemax - kd * s.ifd) / (ke + excess(ve, *points) / ve), low)
    ve = max(s.integrate("ve", (vr - field_current(s, ke, kd, points)) / te, low, high), 1e-9)
    return ve * fex(kc * s.ifd / ve)


def compound(s, kp, ki, kc, xl=0.0, thetap=0.0):
    kp *= cmath.exp(1j * math.radians(thetap))
    ve = abs(kp * s.v + 1j * (ki + kp * xl) * s.i)
    return ve * fex(kc * s.ifd / ve)


def sexs(p, s):
    tatb, tb, k, te, emin, emax = p
    return s.lag("e", k * s.lead_lag("b", s.error(), tatb * tb, tb), te, emin, emax)


def scrx(p, s):
    solid, crowbar = p[6:]
    bridge = sexs(p[:6], s) * (1 if solid else abs(s.v))
    return -crowbar * s.ifd if crowbar and s.ifd < 0 else bridge


def ieeet3(p, s):
    tr, ka, ta, vrmax, vrmin, te, kf, tf, kp, ki, vbmax, ke = p
    vr = s.lag("r", ka * (s.error(tr) - s.washout("f", s.x["ve"], kf, tf)), ta, vrmin, vrmax)
    source = abs(kp * s.v + 1j * ki * s.i)
    vb = s.clip(vr + source * math.sqrt(max(1 - (0.78 * s.ifd / source) ** 2, 0)), 0, vbmax)
    return s.integrate("ve", (vb - ke * s.x["ve"]) / te)


def ieeex1(p, s, supply=1.0, low=-INF, high=INF):
    tr, ka, ta, tb, tc, vrmax, vrmin, ke, te, kf, tf, _, *points = p
    shaped = s.lead_lag("b", s.error(tr) - s.washout("f", s.x["ve"], kf, tf), tc, tb)
    return commutator(
        s, s.lag("r", ka * shaped, ta, supply * vrmin, supply * vrmax), ke, te, points, low, high
    )


def exdc1(p, s):
    return s.speed * ieeex1(p, s)


def exdc2(p, s):
    return ieeex1(p, s, abs(s.v))


def dc1c(p, s, supply=1.0):
    return ieeex1([*p[2:13], 0, *p[13:17]], s, supply, p[18], p[17])


def dc2c(p, s):
    return dc1c(p, s, abs(s.v))


def ieeex2(p, s, tf3=0.0, low=-INF):
    tr, ka, ta, tb, tc, vrmax, vrmin, ke, te, kf, tf1, tf2, *points = p
    vf = s.lead_lag("f2", s.washout("f1", s.x["r"], kf, tf1), tf3, tf2)
    vr = s.lag("r", ka * s.lead_lag("b", s.error(tr) - vf, tc, tb), ta, vrmin, vrmax)
    return commutator(s, vr, ke, te, points, low)


def esac5a(p, s):
    return ieeex2([*p[:3], 0, 0, *p[3:10], *p[11:]], s, p[10], 0)


def dc4b(p, s):
    _, _, tr, kp, ki, kd, td, vrmax, vrmin, ka, ta, ke, te, kf, tf, vemin, *points = p
    error, vt = s.error(tr) - s.washout("f", s.x["ve"], kf, tf), abs(s.v)
    order = s.pi("i", error, kp, ki, vrmin / ka, vrmax / ka, s.washout("d", error, kd, td))
    return commutator(s, s.lag("r", ka * vt * order, ta, vt * vrmin, vt * vrmax), ke, te, points, vemin)


def esac8b(p, s):
    tr, kp, ki, kd, td, ka, ta, vrmax, vrmin, te, ke, *points = p
    error = s.error(tr)
    order = s.pi("i", error, kp, ki, -INF, INF, s.washout("d", error, kd, td))
    return commutator(s, s.lag("r", ka * order, ta, vrmin, vrmax), ke, te, points, 0)


def exac1a(p, s):
    tr, tb, tc, ka, ta, vrmax, vrmin, te, kf, tf, kc, kd, ke, *points = p
    efd = alternator(s, s.x["r"], te, kc, kd, ke, points)
    s.lag("r", ka * s.lead_lag("b", s.error(tr) - s.washout("f", efd, kf, tf), tc, tb), ta, vrmin, vrmax)
    return efd


def ac1c(p, s):
    _, _, tr, tb, tc, ka, ta, vamax, vamin, te, kf, tf, kc, kd, ke, *points, vrmax, vrmin, vfemax, vemin = p
    vf = s.washout("f", field_current(s, ke, kd, points), kf, tf)
    va = s.lag("a", ka * s.lead_lag("b", s.error(tr) - vf, tc, tb), ta, vamin, vamax)
    return alternator(s, s.clip(va, vrmin, vrmax), te, kc, kd, ke, points, vemin, vfemax)


def esac6a(p, s):
    tr, ka, ta, tk, tb, tc, vamax, vamin, vrmax, vrmin, te, vfelim, kh, vhmax, th, tj, kc, kd, ke, *points = p
    amplified = s.lead_lag("k", ka * s.error(tr), tk, ta)
    va = s.clip(tc / tb * (amplified - s.x["c"]), vamin, vamax)
    s.lag("c", (1 - tb / tc) * va, tc)
    vh = min(max(kh * (field_current(s, ke, kd, points) - vfelim), 0), vhmax)
    vr = s.clip(va - s.lead_lag("h", vh, tj, th), abs(s.v) * vrmin, abs(s.v) * vrmax)
    return alternator(s, vr, te, kc, kd, ke, points)


def ac7b(p, s):
    tr, kpr, kir, kdr, tdr, vrmax, vrmin, kpa, kia, vamax, vamin, kp, kl, kf1, kf2, kf3, tf = p[:17]
    kc, kd, ke, te, vfemax, vemin, *points = p[17:]
    vfe, efd = field_current(s, ke, kd, points), alternator(s, 0, te, kc, kd, ke, points, vemin, vfemax)
    error = s.error(tr) - s.washout("f", vfe, kf3, tf)
    vr = s.pi("r", error, kpr, kir, vrmin, vrmax, s.washout("d", error, kdr, tdr))
    va = s.pi("a", vr - kf1 * efd - kf2 * vfe, kpa, kia, vamin, vamax)
    return alternator(s, s.clip(kp * abs(s.v) * va, -kl * vfe), te, kc, kd, ke, points, vemin, vfemax)


def exac4(p, s):
    tr, vimax, vimin, tc, tb, ka, ta, vrmax, vrmin, kc = p
    vr = s.lag("r", ka * s.lead_lag("b", s.clip(s.error(tr), vimin, vimax), tc, tb), ta)
    return s.clip(vr, vrmin - kc * s.ifd, vrmax - kc * s.ifd)


def esac4a(p, s):
    tr, vimax, vimin, tc, tb, ka, ta, vrmax, vrmin, kc = p[-10:]
    shaped = s.lead_lag("b", s.clip(s.error(tr), vimin, vimax), tc, tb)
    return s.lag("r", ka * shaped, ta, vrmin, vrmax - kc * s.ifd)


def esst1a(p, s):
    tr, vimax, vimin, tc, tb, tc1, tb1, ka, ta, vamax, vamin, vrmax, vrmin, kc, kf, tf, klr, ilr = p[-18:]
    vr = s.x["a"] - klr * max(s.ifd - ilr, 0)
    vi = s.clip(s.error(tr) - s.washout("f", vr, kf, tf), vimin, vimax)
    s.lag("a", ka * s.lead_lag("b1", s.lead_lag("b", vi, tc, tb), tc1, tb1), ta, vamin, vamax)
    return s.clip(vr, abs(s.v) * vrmin, abs(s.v) * vrmax - kc * s.ifd)


def esst3a(p, s):
    tr, vimax, vimin, km, tc, tb, ka, ta, vrmax, vrmin, kg, kp, ki, vbmax, kc, xl, vgmax, thetap, tm = p[:19]
    vr = s.lag("r", ka * s.lead_lag("b", s.clip(s.error(tr), vimin, vimax), tc, tb), ta, vrmin, vrmax)
    efd = s.x["m"] * min(compound(s, kp, ki, kc, xl, thetap), vbmax)
    s.lag("m", km * (vr - s.clip(kg * efd, high=vgmax)), tm, p[20], p[19])
    return efd


def esst4b(p, s, windup=False):
    """With `windup`, as OpenIPSL ships it: each integral runs on behind its limit, up to that limit over KP."""
    tr, kpr, kir, vrmax, vrmin, ta, kpm, kim, vmmax, vmmin, kg, kp, ki, vbmax, kc, xl, thetap = p
    vb, error = min(compound(s, kp, ki, kc, xl, thetap), vbmax), s.error(tr)
    va = s.lag("a", s.pi("r", error, kpr, kir, vrmin, vrmax), ta)
    efd = vb * s.clip((kpm * va + s.x["m"]) / (1 + kpm * kg * vb), vmmin, vmmax)
    if windup:
        s.integrate("r", kir * error, vrmin / kpr, vrmax / kpr)
        s.integrate("m", kim * (va - kg * efd) if s.limited else va - kg * efd, vmmin / kpm, vmmax / kpm)
    elif kim:
        s.pi("m", va - kg * efd, kpm, kim, vmmin, vmmax)
    return efd


def expic1(p, s):
    tr, ka, ta1, vr1, vr2, ta2, ta3, ta4, vrmax, vrmin, kf, tf1, tf2, efdmax, efdmin, ke, te = p[:17]
    *points, kp, ki, kc = p[17:]
    va = s.pi("i", s.error(tr) - s.x["f2"], ka * ta1, ka, vr2, vr1)
    vr = s.clip(s.lag("a4", s.lead_lag("a2", va, ta3, ta2), ta4), vrmin, vrmax)
    s.lag("f2", s.washout("f1", vr, kf, tf1), tf2)
    e0 = s.clip(vr * (compound(s, kp, ki, kc) if kp or ki else 1), efdmin, efdmax)
    return commutator(s, e0, ke, te, points) if te else e0


def maxex_order(p, s, field):
    rated, e1, t1, e2, t2, e3, t3, desired, kmx, _ = p
    if s.x["contact"] < 1:
        running = field > e1 * rated
        s.x["contact"] += STEP / np.interp(field / rated, (e1, e2, e3), (t1, t2, t3))
        s.x["contact"] *= running
    return kmx * (desired * rated - field) * (s.x["contact"] >= 1)


def maxex1(p, s):
    return s.clip(maxex_order(p, s, s.efd), p[-1], 0)


def maxex2(p, s):
    return s.integrate("oel", maxex_order(p[1:], s, s.ifd if p[0] else s.efd), p[-1], 0)


DIAGRAMS = {
    each.__name__.upper(): each
    for each in (
        *(sexs, scrx, ieeet3, ieeex2, exdc1, exdc2, dc1c, dc2c, dc4b, esac5a, esac8b, exac1a, ac1c, esac6a),
        *(ac7b, exac4, esac4a, esst1a, esst3a, esst4b, expic1, maxex1, maxex2),
    )
} | {"AC4C": esac4a, "ST1C": esst1a}
