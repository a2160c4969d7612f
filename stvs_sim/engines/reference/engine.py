"""The reference engine: ANDES's own implicit solver, one scenario at a time.

It calls ANDES's trapezoidal step on the timetable, in place of `TDS.run`. That gives uniform samples and a
limit on the work, and lets each switching start Newton's method near the true solution: started from the
old one, it can settle on V = 0, which satisfies the power equations at any bus.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve

from stvs_sim.andes_adapter.system import build_system, link
from stvs_sim.dataset import VOLTAGE_RESOLUTION, Status
from stvs_sim.engines.contract import FAST_UNTIL, POLE_SLIP, GridModel, Timetable, Trajectories
from stvs_sim.engines.reference.system import FAULTED, load_code, scenario_system
from stvs_sim.scenarios.dispatch import OperatingPoints
from stvs_sim.scenarios.sampling import Scenarios

INSTANT = 1e-6  # s; a step that finds the algebraic variables after a switching
TINY_LAG = 1e-5  # s
MAX_HALVINGS = 6
MAX_CURRENT_ERROR = 0.05  # pu; the false root misses by the bus's whole short-circuit current


class _NoSolution(Exception):
    pass


def prepare(model: GridModel) -> None:
    """Have ANDES generate its code now, so that workers find it in the cache."""
    system = build_system(model.study.grid)
    link(system)
    load_code(system)


def simulate(
    model: GridModel, timetable: Timetable, scenarios: Scenarios, points: OperatingPoints
) -> Trajectories:
    result = Trajectories.missing(model, timetable, len(points.solved))
    for row in range(len(points.solved)):
        with np.errstate(all="ignore"):
            system = scenario_system(model, scenarios.take(np.array(row)), points.take(np.array(row)))
            np.seterr(all="ignore")  # ANDES has reset it, and its code computes the branches that it drops
            if not system.TDS.test_ok:
                result.status[row] = Status.NOT_STEADY
                continue
            try:
                _Run(model, system, result, row).follow(timetable, -scenarios.fault_duration[row])
            except _NoSolution:
                result.status[row] = Status.SOLVER_FAILURE
    return result


class _Run:
    def __init__(self, model: GridModel, system: Any, result: Trajectories, row: int) -> None:
        self.model, self.system, self.result, self.row = model, system, result, row
        self.machines = [each for each in system.SynGen.models.values() if each.n]
        self.first_angles = self._rotor_angles()
        # ANDES lets a lag with no time constant jump past its limits, but not one with a tiny time constant.
        self.instant_states = np.flatnonzero(system.dae.Tf == 0)
        for limiter in system.antiwindups:
            for address in np.intersect1d(limiter.state.a, self.instant_states).tolist():
                system.dae.Tf[address] = system.TDS.Teye[address, address] = TINY_LAG

    def follow(self, timetable: Timetable, fault_start: float) -> None:
        for sample in np.flatnonzero(timetable.samples < fault_start - 1e-12).tolist():
            self._record(sample)
        self.system.dae.set_t(INSTANT)  # ANDES's timers ignore what happens at time 0
        self._switch(faulted=True)
        now = fault_start
        for instant, sample in zip(timetable.instants, timetable.sample_at, strict=True):
            if instant < fault_start - 1e-12:
                continue
            if instant - now > INSTANT:
                self._advance(instant - now)
            now = instant
            if instant == 0:
                self._switch(faulted=False)
            if sample >= 0:
                self._record(sample)
                swings = self._rotor_angles() - self.first_angles
                self.result.lost_synchronism[self.row] |= len(swings) > 0 and np.ptp(swings) > POLE_SLIP
                if self.result.lost_synchronism[self.row] and instant >= FAST_UNTIL:
                    return

    def _advance(self, step: float, halvings: int = 0) -> None:
        if self._try(step, careful=halvings > 0):
            return
        if halvings == MAX_HALVINGS:
            raise _NoSolution
        for _ in range(2):
            self._advance(step / 2, halvings + 1)

    def _try(self, step: float, careful: bool) -> bool:
        """One of ANDES's steps. If it fails, or lands on a false root, everything is put back."""
        solver, dae, bus = self.system.TDS, self.system.dae, self.system.Bus
        before, time = solver.method.checkpoint_state(solver), float(dae.t)
        solver.h, solver.busted, solver.chatter = step, False, False
        solver.config.linesearch = int(careful)  # it doubles the cost of an easy step
        for controls in self.system.RenExciter.models.values():
            # Right at the ride-through threshold, Newton's method would flip the mode back and forth for ever.
            controls.Vcmp.enable = True
            if controls.n:
                controls.Vcmp.check_var()
            controls.Vcmp.enable = not careful or step == INSTANT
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

    def _switch(self, faulted: bool) -> None:
        system, bus = self.system, self.system.Bus
        voltage = bus.v.v * np.exp(1j * bus.a.v)
        sources = self._admittance() @ voltage
        system.Fault.uf.v[:] = faulted
        if not faulted and self.model.case.fault.trip_line:
            for name in ("Line", "Shunt"):
                for idx, device in zip(system.models[name].idx.v, system.models[name].name.v, strict=True):
                    if device == FAULTED:
                        system.set_status(name, idx, 0)
        guess = spsolve(self._admittance(), sources)
        system.dae.y[bus.a.a] += np.angle(guess / voltage)
        system.dae.y[bus.v.a] = abs(guess)
        system.vars_to_models()
        self._settle_devices()
        system.TDS._last_switch_t = float(system.dae.t)  # ANDES keeps its Jacobian fresh just after one
        if not self._try(INSTANT, careful=True):
            raise _NoSolution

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

    def _admittance(self) -> Any:
        """The network with its loads, its fault, and each machine's and motor's own admittance."""
        system = self.system
        shunts = np.zeros(system.Bus.n, dtype=complex)
        fault, loads = system.Fault, system.PQ
        np.add.at(shunts, fault.a.a, fault.uf.v * (fault.gf.v + 1j * fault.bf.v))
        np.add.at(shunts, loads.a.a, loads.Req.v - 1j * loads.Xeq.v)
        for machine in self.machines:
            reactance = getattr(machine, "xd2", machine.xd1).v
            np.add.at(shunts, machine.a.a, machine.ue.v / (machine.ra.v + 1j * reactance))
        if (motors := system.InductionMotor).n:
            np.add.at(
                shunts,
                motors.a.a,
                motors.size.v * (motors.gs.v + 1j * motors.bs.v) + 1j * motors.capacitors.v,
            )
        return (_to_scipy(system.build_ybus()) + diags_array(shunts)).tocsc()

    def _rotor_angles(self) -> NDArray[np.float64]:
        return np.concatenate([np.empty(0), *(each.delta.v[each.ue.v == 1] for each in self.machines)])

    def _record(self, sample: int) -> None:
        bus, shown = self.system.Bus, self.model.shown_positions
        steps = np.rint(bus.v.v[shown] / VOLTAGE_RESOLUTION)
        if steps.max() >= np.iinfo(np.int16).max and not self.system.Fault.uf.v.any():
            raise _NoSolution
        self.result.voltage[self.row, sample] = np.minimum(steps, np.iinfo(np.int16).max)
        for name, recorded in self.result.signals.items():
            if name == "bus_angle":
                recorded[self.row, sample] = np.angle(np.exp(1j * bus.a.v[shown]), deg=True)
            else:
                values = dict(self._unit_signal(name))
                recorded[self.row, sample] = [
                    values.get(unit, np.nan) for unit in self.model.recorded_units(name)
                ]

    def _unit_signal(self, signal: str) -> list[tuple[int, float]]:
        values = []
        for program in self.model.programs:
            for member in (member for name, member, _ in program.signals if name == signal):
                name, indexes = program.devices[member]
                device = self.system.models[name]
                pairs = zip(program.wiring.units[member].tolist(), indexes, strict=True)
                values += [
                    (unit, _SIGNALS[signal](device)[device.uid[idx]])
                    for unit, idx in pairs
                    if idx in device.uid
                ]
        return values


_SIGNALS = {
    "rotor_angle": lambda machine: machine.delta.v * (180 / math.pi),
    "rotor_speed": lambda machine: machine.omega.v,
    "motor_slip": lambda motor: motor.slip.v,
    "converter_current": lambda unit: (
        np.hypot(unit.Pe.v, unit.Qe.v) / unit.v.v * unit.system.config.mva / unit.Sn.v
    ),
}


def _to_scipy(matrix: Any) -> Any:
    values, rows, columns = (np.ravel(part) for part in (matrix.V, matrix.I, matrix.J))
    return coo_array((values, (rows, columns)), shape=matrix.size).tocsc()
