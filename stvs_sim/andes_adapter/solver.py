"""Drives ANDES's own implicit solver through one scenario.

It calls ANDES's trapezoidal step in place of `TDS.run`. That gives uniform samples and a limit on the work, and
lets each switching start Newton's method near the true solution: started from the old one, it can settle on
V = 0, which satisfies the power equations at any bus.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve

from stvs_sim.andes_adapter.scenario_system import fault_places, scenario_system
from stvs_sim.andes_adapter.system import bus_terms
from stvs_sim.grid.model import GridModel
from stvs_sim.grid.operating_points import OperatingPoints
from stvs_sim.scenarios.switching import Switching
from stvs_sim.signals import SIGNALS

INSTANT = 1e-6  # s; a step that finds the algebraic variables after a switching
TINY_LAG = 1e-5  # s
MAX_HALVINGS = 6
MAX_CURRENT_ERROR = 0.05  # pu; the false root misses by the bus's whole short-circuit current


class NoSolution(Exception):
    pass


class _Units(NamedTuple):
    """Some of the grid's units, which are devices of one model."""

    model: Any
    positions: NDArray[np.int64]  # in the model
    units: NDArray[np.int64]


class Solver:
    def __init__(
        self,
        model: GridModel,
        point: OperatingPoints,
        lines_out: NDArray[np.bool_],
        switchings: Sequence[Switching],
    ) -> None:
        """`point` holds one scenario."""
        self.model, self.admittances = model, model.unit_admittances(point)[0]
        self.system, self.faults, self.line_parts = scenario_system(
            model, point.take(np.array(0)), lines_out, switchings
        )
        np.seterr(all="ignore")  # ANDES has reset it, and its code computes the branches that it drops
        system, self.is_steady = self.system, bool(self.system.TDS.test_ok)
        self.connected, self.dead = point.online[0] * 1.0, np.zeros(system.Bus.n, dtype=bool)
        self.units = []
        for family in model.families:
            for member, units in family.units.items():
                device, indexes = system.models[family.devices[member][0]], family.devices[member][1]
                if present := [plant for plant, idx in enumerate(indexes) if idx in device.uid]:
                    positions = np.array([device.uid[indexes[plant]] for plant in present])
                    self.units.append(_Units(device, positions, units[present]))
        self.first_angles = self._by_unit("delta", "SynGen")
        # ANDES lets a lag with no time constant jump past its limits, but not one with a tiny time constant.
        self.instant_states = np.flatnonzero(system.dae.Tf == 0)
        for limiter in system.antiwindups:
            for address in np.intersect1d(limiter.state.a, self.instant_states).tolist():
                system.dae.Tf[address] = system.TDS.Teye[address, address] = TINY_LAG
        system.dae.set_t(INSTANT)  # ANDES's timers ignore what happens at time 0

    def voltages(self) -> NDArray[np.complex128]:
        return self._phasors() * ~self.dead

    def rotor_spread(self) -> float:
        """How far two rotors have turned against each other, in rad."""
        swings = (self._by_unit("delta", "SynGen") - self.first_angles)[self.connected > 0]
        return float(np.ptp(swings[~np.isnan(swings)])) if np.isfinite(swings).any() else 0.0

    def remaining(self) -> NDArray[np.float64]:
        return np.nan_to_num(self._by_unit("remaining"), nan=1.0) * self.connected

    def signal(self, name: str) -> NDArray[np.float64]:
        """By unit that has it."""
        signal, power = SIGNALS[name], self._powers()
        given = {"pi": np.pi, "sqrt": np.sqrt, "base_mva": self.system.config.mva}
        given |= {"unit_p": power.real, "unit_q": power.imag}
        values = eval(signal.equation, given | {word: self._by_unit(word) for word in signal.model_names})
        values = np.where(self.connected > 0, values, 0.0 if signal.is_summed else np.nan)
        return values[self.model.recorded_units(name)]

    def advance(self, step: float, halvings: int = 0) -> None:
        if self._try(step, careful=halvings > 0):
            return
        if halvings == MAX_HALVINGS:
            raise NoSolution
        for _ in range(2):
            self.advance(step / 2, halvings + 1)

    def _try(self, step: float, careful: bool) -> bool:
        """One of ANDES's steps. If it fails, or lands on a false root, everything is put back."""
        solver, dae, bus = self.system.TDS, self.system.dae, self.system.Bus
        before, time = solver.method.checkpoint_state(solver), float(dae.t)
        solver.h, solver.busted, solver.chatter = step, False, False
        solver.config.linesearch = int(careful)  # it doubles the cost of an easy step
        solver.config.max_iter = 60 if step == INSTANT else 15  # a switching cannot be tried in halves
        for model in self.system.exist.tds.values():
            # Right at a threshold, Newton's method would flip a mode back and forth for ever.
            for mode in (model.discrete[name] for name in getattr(model, "modes", ())):
                mode.enable = True
                mode.check_var()
                mode.enable = not careful or step == INSTANT
        dae.set_t(time + step)
        dae.f[self.instant_states] = 0  # or the trapezoidal rule makes them ring
        converged = solver.itm_step()
        solver.custom_event = False
        if converged and np.all(np.hypot(dae.g[bus.a.a], dae.g[bus.v.a]) < MAX_CURRENT_ERROR * bus.v.v):
            self.system.b_update(self.system.exist.pflow_tds)
            return True
        solver.method.restore_state(solver, before)
        solver.last_converged = False
        dae.set_t(time)
        return False

    def switch(self, switching: Switching) -> None:
        system, bus, size = self.system, self.system.Bus, self.model.network.size
        voltage, buses = self._phasors(), self.model.unit_buses
        # Guess that each unit keeps the source behind its admittance.
        sources = (self._powers() / voltage[buses]).conj() / np.where(self.connected > 0, self.connected, 1)
        sources += self.admittances * voltage[buses]
        self.connected, self.dead[:size] = switching.connected[0], switching.dead[0]
        self._set_breakers(switching)
        shunts, currents = 1.0 * self.dead + 0j, voltage * self.dead
        np.add.at(currents, buses, sources * self.connected)
        np.add.at(shunts, buses, self.admittances * self.connected)
        if (fault := system.Fault).n:
            np.add.at(shunts, fault.a.a, fault.uf.v * (fault.gf.v + 1j * fault.bf.v))
        guess = spsolve((_to_scipy(system.build_ybus()) + diags_array(shunts)).tocsc(), currents)
        guess = np.where(self.dead, voltage, guess)
        system.dae.y[bus.a.a] += np.angle(guess / voltage)
        system.dae.y[bus.v.a] = abs(guess)
        system.vars_to_models()
        self._settle_devices()
        system.TDS._last_switch_t = float(system.dae.t)  # ANDES keeps its Jacobian fresh just after one
        if not self._try(INSTANT, careful=True):
            raise NoSolution

    def _set_breakers(self, switching: Switching) -> None:
        system = self.system
        for line, closed in enumerate(switching.closed[0].tolist()):
            for name, position in (("Line", line), *self.line_parts.get(line, ())):
                system.models[name].u.v[position] = system.models[name].ue.v[position] = closed
        for each in self.units:
            each.model.connected.v[each.positions] = self.connected[each.units]
        if system.Anchor.n:
            system.Anchor.dead.v[:] = switching.dead[0]
        if (fault := system.Fault).n:
            admittances = np.zeros(fault.n, dtype=complex)
            places = [self.faults[place] for place in fault_places(switching)]
            np.add.at(admittances, np.array(places, dtype=int), 1 / switching.faults.impedance)
            fault.uf.v[:], fault.gf.v[:], fault.bf.v[:] = 1, admittances.real, admittances.imag

    def _settle_devices(self) -> None:
        """Solve the devices' algebraic equations at the guessed voltages, so that Newton keeps the guess."""
        system, dae = self.system, self.system.dae
        inside = np.arange(2 * system.Bus.n, dae.m)
        derivatives = dae.f.copy()
        for _ in range(3):
            system.TDS.fg_update(system.exist.pflow_tds)
            system.j_update(system.exist.pflow_tds)
            change = spsolve(_to_scipy(dae.gy)[inside][:, inside], dae.g[inside])
            dae.y[inside] -= np.nan_to_num(change)
            system.vars_to_models()
        dae.f[:] = derivatives

    def _phasors(self) -> NDArray[np.complex128]:
        return self.system.Bus.v.v * np.exp(1j * self.system.Bus.a.v)

    def _by_unit(self, name: str, group: str | None = None) -> NDArray[np.float64]:
        """A variable or parameter of each unit whose model has it, and NaN for the others."""
        values = np.full(len(self.connected), np.nan)
        for model, positions, units in self.units:
            if hasattr(model, name) and group in (None, model.group):
                values[units] = getattr(model, name).v[positions]
        return values

    def _powers(self) -> NDArray[np.complex128]:
        """What each unit gives its bus, in pu."""
        derivatives = self.system.dae.f.copy()
        self.system.TDS.fg_update(self.system.exist.pflow_tds)
        self.system.dae.f[:] = derivatives
        powers = np.zeros(len(self.connected), dtype=complex)
        for model, positions, units in self.units:
            for term in bus_terms(model):
                powers[units] -= term.e[positions] * (1j if term.src == "v" else 1)
        return powers


def _to_scipy(matrix: Any) -> Any:
    values, rows, columns = (np.ravel(part) for part in (matrix.V, matrix.I, matrix.J))
    return coo_array((values, (rows, columns)), shape=matrix.size).tocsc()
