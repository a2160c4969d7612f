"""Makes use of the power flow solution that a file stores, if it is one."""

import cmath
import logging
from collections import defaultdict

import networkx as nx

from stvs_sim.common.errors import StvsError
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Equipment, Generator, Shunt
from stvs_sim.readers.start import level_short_branches, turn_through_phase_shifts

logger = logging.getLogger(__name__)

# A bus's power mismatch over the admittance of its branches, which is about the error in its voltage.
# Files round voltages to as few as three decimals.
SOLVED_WITHIN = 2e-3  # pu
SOLVED_SHARE = 0.8  # of the buses, since people edit a load or two without solving again
AT_LIMIT_WITHIN = 1e-3  # pu of reactive power
TIE_IMPEDANCE = 1e-4  # pu, up to which PSS/E takes a branch for a tie

_Plants = dict[int, list[Generator]]  # by bus


def adopt_stored_solution(equipment: Equipment, consent: Consent) -> None:
    """Settle each generator's voltage, and let admittances stand in for the devices that have no model.

    Our power flow has no remote regulation. Holding the solved voltages reproduces a solution that had it.
    """
    surplus, strength = _balance(equipment)
    free = {bus for device in equipment.foreign for bus in device.buses}
    free |= {generator.bus for generator in equipment.generators}
    balanced = [abs(surplus[bus]) <= SOLVED_WITHIN * strength[bus] for bus in equipment.buses.keys() - free]
    flat = len({cmath.phase(bus.voltage) for bus in equipment.buses.values()}) == 1
    solved = not flat and sum(balanced) >= SOLVED_SHARE * len(balanced)

    # PSS/E solves buses that are tied as one, so only the sum of their powers is known.
    ties: nx.Graph = nx.empty_graph(equipment.buses)
    ties.add_edges_from(
        (branch.bus1, branch.bus2) for branch in equipment.branches if abs(branch.impedance) <= TIE_IMPEDANCE
    )
    for device in (device for device in equipment.foreign if device.buses):
        place = f"bus {device.buses[0]}"
        if not solved:
            consent.drop(device.kind, place, "only a solved case tells the power that would stand in for it")
        elif consent.replace(
            device.kind, place, "fixed admittances that draw its power in the stored solution"
        ):
            for bus in device.buses:
                drawn = sum(surplus.pop(tied, 0j) for tied in nx.node_connected_component(ties, bus))
                equipment.shunts.append(
                    Shunt(bus, drawn.conjugate() / abs(equipment.buses[bus].voltage) ** 2)
                )

    plants: _Plants = defaultdict(list)
    for generator in equipment.generators:
        plants[generator.bus].append(generator)
    _hold_voltages(equipment, plants, solved)
    if solved:
        _warn_of_broken_limits(equipment, plants, surplus, strength)
    if not solved and any(branch.shift for branch in equipment.branches):
        turn_through_phase_shifts(equipment)
    level_short_branches(equipment)


def _hold_voltages(equipment: Equipment, plants: _Plants, solved: bool) -> None:
    """Give the units of each bus one set point."""
    moved = 0
    for number, plant in plants.items():
        bus, regulating = (
            equipment.buses[number],
            [unit for unit in plant if unit.qmax > unit.qmin or unit.is_slack],
        )
        voltage = abs(bus.voltage)
        above_least = sum(unit.power.imag - unit.qmin for unit in plant)
        below_most = sum(unit.qmax - unit.power.imag for unit in plant)
        if regulating:
            first = regulating[0]
            limited = (below_most if voltage < first.set_point else above_least) < AT_LIMIT_WITHIN
            if not solved or (limited and not first.regulates_remotely):
                voltage = first.set_point
        if voltage <= 0:
            raise StvsError(f"{equipment.source}: the generator at bus {number} has no voltage set point.")
        moved += sum(abs(voltage - unit.set_point) > SOLVED_WITHIN for unit in regulating)
        for unit in plant:
            unit.set_point = voltage
        if not solved:
            bus.voltage = cmath.rect(voltage, cmath.phase(bus.voltage))
    if moved:
        whose = "solved voltage" if solved else "bus's first set point"
        logger.info(
            "%s: %d generators hold their %s, not their own set point.", equipment.source, moved, whose
        )


def _warn_of_broken_limits(
    equipment: Equipment, plants: _Plants, surplus: dict[int, complex], strength: dict[int, float]
) -> None:
    beyond = []
    for bus, plant in plants.items():
        given = sum(unit.power.imag for unit in plant) - surplus[bus].imag
        excess = max(given - sum(unit.qmax for unit in plant), sum(unit.qmin for unit in plant) - given)
        rounding = min(SOLVED_WITHIN * strength[bus], abs(surplus[bus]))
        if excess > AT_LIMIT_WITHIN + rounding and not plant[0].is_slack:
            beyond.append(bus)
    if beyond:
        logger.warning(
            "%s: its solution breaks the reactive limits at %d buses (the first is %d). Here the limits hold and "
            'the voltages give way. To keep the solution instead, put ignore = ["reactive limits"] under [grid].',
            equipment.source, len(beyond), beyond[0],
        )  # fmt: skip


def _balance(equipment: Equipment) -> tuple[dict[int, complex], dict[int, float]]:
    """At the stored voltages, the power left over at each bus, and the sum of its branches' admittances."""
    for bus in equipment.buses.values():
        bus.voltage = bus.voltage if abs(bus.voltage) > 0 else 1 + 0j
    surplus: dict[int, complex] = defaultdict(complex)
    strength: dict[int, float] = defaultdict(float)
    for generator in equipment.generators:
        surplus[generator.bus] += generator.power
    for load in equipment.loads:
        surplus[load.bus] -= load.power
    for shunt in equipment.shunts:
        surplus[shunt.bus] -= shunt.admittance.conjugate() * abs(equipment.buses[shunt.bus].voltage) ** 2
    for branch in equipment.branches:
        first = equipment.buses[branch.bus1].voltage / cmath.rect(branch.tap, branch.shift)
        second = equipment.buses[branch.bus2].voltage
        for number, near, far in ((branch.bus1, first, second), (branch.bus2, second, first)):
            surplus[number] -= (
                near * ((near - far) / branch.impedance + near * branch.charging / 2).conjugate()
            )
            strength[number] += 1 / abs(branch.impedance)
        for number, admittance in zip((branch.bus1, branch.bus2), branch.end_shunts, strict=True):
            surplus[number] -= admittance.conjugate() * abs(equipment.buses[number].voltage) ** 2
    return surplus, strength
