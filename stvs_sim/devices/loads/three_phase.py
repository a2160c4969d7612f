"""The three-phase induction motor, with one cage or two."""

from collections.abc import Callable
from typing import Any

from stvs_sim.devices.blocks import first_of
from stvs_sim.devices.loads.component import Component, Phasor


class ThreePhaseMotor(Component):
    """A motor in pu on its rating. The current I flows in, and each cage k holds a voltage E_k:

        V = sum(E_k) + (rs + j xpp) I
        dE_k/dt = -j wb slip E_k - (E_k - j x_k I) / t_k
        2 H d(speed)/dt = Re(sum(E_k) conj(I)) - load torque

    In the usual terms x1 = Ls - Lp, x2 = Lp - Lpp, E_1 = E' and E_1 + E_2 = E''. The owner provides `rs`,
    `xpp`, `x1`, `t1` (s), `inertia` and `load_factor`, and with two cages `x2` and `t2`.
    """

    def __init__(
        self, model: Any, prefix: str = "", cages: int = 1, saturation: Callable[[str], str] | None = None
    ) -> None:
        """`saturation` gives E S(E), for the magnitude E of sum(E_k)."""
        super().__init__(model, prefix)
        self.cages, self.saturation = range(1, cages + 1), saturation

    def start(self, tag: str, magnitude: str, rounds: int = 1) -> str:
        """The admittance with which the motor draws its load factor at this voltage, as a constant.

        With s = wb slip t1, one cage has the admittance (1 + j s) / (r - x s + j (x + x1 + r s)). Setting its
        real part gives a quadratic in s, whose smaller root is the running motor and not the stalling one. The
        second cage and saturation add a little to r + jx, and each round corrects that.
        """
        wanted = self.constant(f"${tag}_conductance", f"$load_factor / {magnitude}**2")
        rest, saturated = "1j * $x2" if 2 in self.cages else "0", "0"
        for number in range(rounds):
            now = f"${tag}{number}"
            r = self.constant(f"{now}_r", f"$rs + re({rest})")
            x = self.constant(f"{now}_x", f"$xpp + im({rest})")
            a = f"({wanted} * ({x}**2 + {r}**2) - {r})"
            b = f"($x1 * (1 - 2 * {wanted} * {r}))"
            c = f"({wanted} * (({x} + $x1)**2 + {r}**2) - {r})"
            s = self.constant(f"{now}_s", f"2 * {c} / ({b} + sqrt({b}**2 - 4 * {a} * {c}))")
            self._cage_impedances = [
                self.constant(f"{now}_z{k}", f"1j * $x{k} / (1 + 1j * {s} * $t{k} / $t1)", complex)
                for k in self.cages
            ]
            rotor = " + ".join(self._cage_impedances)
            # Saturation is a further magnetising branch, which leaves this part of the current to the cages.
            self._to_cages = (
                self.constant(f"{now}_part", f"1 / (1 - 1j * {saturated} * ({rotor}) / ($x1 + $x2))", complex)
                if self.saturation
                else "1"
            )
            behind = self.constant(f"{now}_z", f"{self._to_cages} * ({rotor})", complex)
            admittance = self.constant(f"{now}_y", f"1 / ($rs + 1j * $xpp + {behind})", complex)
            rest = f"{behind} - {self._cage_impedances[0]}"
            if self.saturation:
                level = self.constant(f"{now}_level", f"{magnitude} * abs({behind} * {admittance})")
                saturated = self.constant(f"{now}_saturated", f"{self.saturation(level)} / {level}")
        self._starting_slip, self._starting_admittance = f"{s} / (2 * pi * fn * $t1)", admittance
        return admittance

    def run(
        self,
        voltage: Phasor,
        starting_voltage: str,
        load_torque: Callable[[str], str],
        drift: str = "0",
        settled_cage: bool = False,
    ) -> tuple[Phasor, Phasor]:
        """Add the states, from the last `start`. Returns the motor's Norton admittance and source.

        `load_torque` is a function of speed, to any scale. The phasors' frame turns at `drift` rad/s. A
        `settled_cage` is a second one so quick that it is taken to be always in its steady state.
        """
        current = self.constant("$current0", f"{self._starting_admittance} * {starting_voltage}", complex)
        speed = self.constant("$speed0", f"1 - {self._starting_slip}")
        air_gap = f"re({starting_voltage} * conj({current})) - $rs * abs({current})**2"
        self.constant("$torque_scale", f"({air_gap}) / {load_torque(speed)}")
        slipping = "(2 * pi * fn * (1 - $speed))"

        moving = self.cages[:1] if settled_cage else self.cages
        held = [Phasor(self.own(f"$e{k}_re"), self.own(f"$e{k}_im")) for k in moving]
        total = Phasor(*(f"({' + '.join(parts)})" for parts in zip(*held, strict=True)))
        impedance, define, cage_loss = Phasor("$rs", "$xpp"), self.constant, "0"
        if settled_cage:
            reactance = self.signal("$cage_x", f"$x2 / (1 + ({slipping} * $t2)**2)")
            resistance = self.signal("$cage_r", f"{reactance} * {slipping} * $t2")
            impedance, define = Phasor(f"($rs + {resistance})", f"($xpp + {reactance})"), self.signal  # type: ignore[assignment]
        admittance = Phasor(
            define("$g", f"{impedance.re} * (1 / {impedance.squared})"),
            define("$b", f"-{impedance.im} * (1 / {impedance.squared})"),
        )
        flowing = to_cages = self.phasor("$i", f"{admittance} * ({voltage} - {total})")
        if settled_cage:
            cage_loss = self.signal("$cage_loss", f"{resistance} * {flowing.squared}")
            self.model.held_signals += [*admittance, cage_loss]
        if self.saturation:
            level = self.signal("$level", f"sqrt({total.squared} + 1e-12)")
            branch = self.signal("$saturated", f"{self.saturation(level)} / ({level} * ($x1 + $x2))")
            to_cages = self.phasor("$cage_i", f"{flowing} + 1j * {branch} * {total}")
            self.model.held_signals.append(branch)

        for k, cage in zip(moving, held, strict=True):
            start = f"{self._cage_impedances[k - 1]} * {self._to_cages} * {current}"
            start = self.constant(f"$e{k}_start", start, complex)
            rate = f"-1j * ({slipping} + {drift}) * {cage} - ({cage} - 1j * $x{k} * {to_cages}) / $t{k}"
            for part, name in cage._asdict().items():
                self.state(name, f"{part}({rate})", f"{part}({start})")
        fluxes = tuple(name for cage in held for name in cage)
        torque = f"{total.re} * {flowing.re} + {total.im} * {flowing.im} + {cage_loss}"
        surplus = f"({torque} - $torque_scale * {load_torque('$speed')})"
        if len(self.cages) == 1:
            self.model.stiff_groups.append(fluxes)  # near standstill, E turns at the grid's frequency
        else:
            # Light motors swing against their flux at 100 rad/s. The step must know when they cannot move.
            self.model.stiff_groups.append((*fluxes, self.own("$speed")))
            surplus = self.signal("$surplus", surplus)
            surplus = first_of((surplus, "$speed > 0"), (surplus, f"{surplus} > 0"), otherwise=0)
        self.state("$speed", f"{surplus} / (2 * $inertia)", speed, lower=0)
        return admittance, self.phasor("$source", f"{admittance} * {total}")
