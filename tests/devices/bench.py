"""A test bench for plants: each has three buses and a fault of its own, and hundreds run in seconds.

It takes the plants from DYR text through the product's reader and equations. The network and the midpoint
rule are its own, so that it can also watch what happens inside a plant.
"""

import cmath
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from andes.core import AntiWindup

from stvs_sim.andes_adapter.dynamics import STEP, PlantDynamics
from stvs_sim.andes_adapter.initial import InitialPlant
from stvs_sim.andes_adapter.plants import find_families
from stvs_sim.andes_adapter.scope import Mixed
from stvs_sim.andes_adapter.steady import starting_values
from stvs_sim.andes_adapter.system import build_system, link
from stvs_sim.case.grid import GridSpec
from stvs_sim.grid.records import Grid
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Branch, Bus, Equipment, Generator
from stvs_sim.readers.psse.dyr import read_dyr
from stvs_sim.symbolic.algebra import Value, conj, derivative, equal, lift, maximum, where
from stvs_sim.symbolic.graph import ZERO, parameter, symbol, walk
from tests.devices import interpreter

TIME_STEP = 0.002  # s
SAMPLING = 0.01  # s
FAULT_AT = 0.1  # s
# What is recorded beside the voltages "1", "2" and "3", P and Q: by role, an expression in the model's names.
SIGNALS = {
    "field_voltage": {"SynGen": "vf"},
    "field_current": {"SynGen": "XadIfd"},
    "speed": {"SynGen": "omega"},
    "mechanical_power": {"SynGen": "tm / size"},
    "stabiliser_output": {"PSS": "vs"},
}


@dataclass(frozen=True)
class Rig:
    """The plant is at bus 1, the fault and a load at bus 2, and a source behind bus 3. In pu on 100 MVA."""

    plant: str  # DYR records without bus and id, parted by "/"
    rating: float = 200.0  # MVA
    power: float = 1.2
    voltage: float = 1.03
    line12: complex = 0.001 + 0.06j
    line23: complex = 0.01 + 0.15j
    source: float = 0.05  # reactance
    load: complex = 0.6 + 0.2j
    fault: float = 0.02  # reactance
    duration: float = 0.15  # s
    stator: complex = 0.22j  # the RAW file's ZSORCE, on the rating

    def scaled(self, factor):
        """The same in pu, with every power multiplied."""
        powers = {name: getattr(self, name) * factor for name in ("rating", "power", "load")}
        impedances = {name: getattr(self, name) / factor for name in ("line12", "line23", "source", "fault")}
        return replace(self, **powers, **impedances)

    @property
    def records(self):
        return [record.split() for record in self.plant.split("/") if record.strip()]


@cache
def _network(rig):
    """The starting voltages and power and, without and with the fault, V = open + transfer * I at each bus."""
    near, far = 1 / rig.line12, 1 / rig.line23
    admittance = np.array([[near, -near, 0], [-near, near + far, -far], [0, -far, far]])
    voltage = np.array([rig.voltage, 1, 1], dtype=complex)
    for _ in range(200):
        voltage[1] = (near * voltage[0] + far - np.conj(rig.load / voltage[1])) / (near + far)
        power = voltage[0] * np.conj(admittance[0] @ voltage)
        voltage[0] *= cmath.rect(1, (rig.power - power.real) / abs(near))
    assert abs(power.real - rig.power) < 1e-9 * rig.rating
    admittance += np.diag([0, np.conj(rig.load) / abs(voltage[1]) ** 2, 1 / (1j * rig.source)])
    feed = admittance[2] @ voltage
    impedances = [np.linalg.inv(admittance + np.diag([0, shunt, 0])) for shunt in (0, 1 / (1j * rig.fault))]
    return voltage, power, [each[:, 2] * feed for each in impedances], [each[:, 0] for each in impedances]


def network(rig):
    return _network(replace(rig, plant=""))


def read(rig, name="1"):
    """The plant's records, and what reading them would need consent for."""
    voltage, power, *_ = network(rig)
    lines = [
        Branch(1, 2, rig.line12, id="1", name=f"{name} 1-2"),
        Branch(2, 3, rig.line23, id="1", name=f"{name} 2-3"),
    ]
    unit = Generator(
        1, "1", power, rig.voltage, rig.rating, 0, 99, impedance=rig.stator, name=name, terminal=1
    )
    buses = {number: Bus(230.0, each) for number, each in enumerate(voltage, start=1)}
    equipment, consent = Equipment("rig", 100.0, 60.0, buses, lines, generators=[unit]), Consent(GridSpec())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rig.dyr")
        path.write_text("".join(f"1 '{model}' 1 {' '.join(values)} /\n" for model, *values in rig.records))
        devices = read_dyr(path, equipment, consent).devices
    devices["PV"] = [{"idx": name, "bus": 1, "Sn": rig.rating, "Vn": 230.0}]
    devices["Line"] = [
        {
            "idx": each.name,
            "bus1": each.bus1,
            "bus2": each.bus2,
            "r": each.impedance.real,
            "x": each.impedance.imag,
        }
        for each in lines
    ]
    return devices, consent.lacking()


def simulate(rigs, seconds):
    """A table for each rig, by the time from clearing.

    Beside the signals, it has how far any signal is `past_limit`, and the `windup`: how fast any integrator
    drives the first limited signal after it further past its limit, with nothing to draw it back.
    """
    rigs = list(dict.fromkeys(rigs))
    devices = {"Bus": [{"idx": number, "Vn": 230.0} for number in (1, 2, 3)]}
    for index, rig in enumerate(rigs):
        for model, records in read(rig, str(index))[0].items():
            devices.setdefault(model, []).extend(records)
    grid = Grid(100.0, 60.0, devices)
    system = build_system(grid)
    link(system)
    tables, waiting = {}, find_families(system, SimpleNamespace(grid=grid))
    while waiting:
        family = waiting.pop()
        (units,) = (member.unit for member in family.members if member.unit is not None)
        own = [rigs[unit] for unit in units]
        try:
            tables |= zip(own, _simulate_family(family, own, seconds), strict=True)
        except Mixed as mixed:
            waiting += [family.take(mixed.group), family.take(~mixed.group)]
    return tables


def _simulate_family(family, rigs, seconds):
    plant = PlantDynamics(InitialPlant(family))
    (injection,) = plant.injections
    voltage, power, open_voltage, transfer = map(np.array, zip(*map(network, rigs), strict=True))
    lanes = np.arange(len(rigs))
    inputs = {f"{name} {injection.member}": part for name, part in (("p", power.real), ("q", power.imag))}
    for port, bus in enumerate(family.ports.T):
        inputs |= {f"v {port}": abs(voltage[lanes, bus]), f"a {port}": np.angle(voltage[lanes, bus])}

    def given(values):
        return Value(parameter("", np.real(values)), parameter("", np.imag(values)))

    time, late = symbol("time"), symbol("second stage")
    since = lift(time) - FAULT_AT + 1e-9
    faulted = (since > 0) & (since < given([rig.duration for rig in rigs]))

    def switched(values):
        healthy, struck = given(values[:, 0]), given(values[:, 1])
        return Value(where(faulted, struck.re, healthy.re).re, where(faulted, struck.im, healthy.im).re)

    # With a machine's own admittance moved to the network, one pass finds the current.
    port, unit = plant.ports[injection.port], plant.scopes[injection.member]
    terminal = Value(port.cosine, port.sine) * port.magnitude
    current = injection.source - injection.admittance * terminal
    own = np.zeros((len(rigs), 1))
    if unit.model.group == "SynGen":
        reactance = getattr(unit.model, "xd2", unit.model.xd1).v
        own = 1 / (unit.model.ra.v + 1j * reactance)[unit.member.positions, None]
    flow = (current + given(own) * (terminal - switched(open_voltage[..., 0]))) * switched(
        1 / (1 + own * transfer[..., 0])
    )

    def voltage_at(bus):
        return switched(open_voltage[lanes, :, bus]) + switched(transfer[lanes, :, bus]) * flow

    settle = {}
    for each, phasor in zip(plant.ports, map(voltage_at, family.ports.T), strict=True):
        turn = phasor / abs(phasor)
        settle |= {each.magnitude: abs(phasor).re, each.cosine: turn.re, each.sine: turn.im}

    start = starting_values(plant) | {STEP: lift(TIME_STEP).re, time: ZERO, late: ZERO}
    advance = {time: (lift(time) + TIME_STEP / 2).re, late: where(late, 0, 1).re}
    advance |= {memory.node: where(late, memory.node, memory.update).re for memory in plant.memories}
    for state in plant.states:
        before = symbol("before")
        start[before], advance[before] = state.start, where(late, before, state.node).re
        moved = where(late, TIME_STEP, TIME_STEP / 2) * state.rate + advance[before]
        for bound, sign in state.limits:
            moved = where(sign * moved > sign * lift(bound), bound, moved)
        advance[state.node] = moved.re

    output = terminal * conj(current) * given([100 / rig.rating for rig in rigs])
    watched = {str(bus + 1): abs(voltage_at(bus)).re for bus in range(3)} | {"P": output.re, "Q": output.im}
    for name, by_role in SIGNALS.items():
        for scope in plant.scopes:
            if scope.model.group in by_role:
                watched[name] = plant.explicit(eval(by_role[scope.model.group], {}, scope)).re
    watched |= _limit_checks(plant)
    samples = round((FAULT_AT + seconds) / SAMPLING) + 1
    inputs = {name: values[:, None] for name, values in inputs.items()}
    recorded = interpreter.run(
        start, settle, advance, list(watched.values()), inputs, samples, round(2 * SAMPLING / TIME_STEP)
    )
    times = SAMPLING * np.arange(samples) - FAULT_AT
    return [
        pd.DataFrame(recorded[..., lane], np.round(times - rig.duration, 4), list(watched))
        for lane, rig in enumerate(rigs)
    ]


def _limit_checks(plant):
    past = windup = lift(0)
    for scope in plant.scopes:
        integrators = {scope.variables[name] for name, each in scope.model.states.items() if not each.t_const}
        states = [state for state in plant.states if state.node in integrators]
        # The bench itself holds a state within its limits. The others go in the order of the signal's flow.
        inputs = {
            name: plant.explicit(scope.of(limiter.u))
            for name, limiter in scope.model.discrete.items()
            if name.endswith("_limit") and not isinstance(limiter, AntiWindup)
        }
        for name, wanted in sorted(inputs.items(), key=lambda item: len(walk([item[1].re]))):
            limiter, limited = scope.model.discrete[name], plant.explicit(scope[name.removesuffix("_limit")])
            lower, upper = (None if each is None else plant.explicit(each) for each in scope.bounds(limiter))
            if lower is not None and upper is not None:
                lower = where(lower < upper, lower, upper)
            fed = {state.node: derivative(wanted.re, state.node) for state in states}
            behind = [state for state in states if fed[state.node] is not ZERO]
            states = [state for state in states if fed[state.node] is ZERO]  # no diagram looks further on
            for bound, sign in ((lower, -1), (upper, 1)):
                if bound is None:
                    continue
                past = maximum(past, sign * (limited - bound))
                for state in behind:
                    free = equal(derivative(state.rate, state.node), 0) & (sign * (wanted - bound) > 1e-6)
                    for stop, side in state.limits:
                        free &= side * lift(state.node) < side * lift(stop)
                    windup = maximum(windup, where(free, sign * lift(fed[state.node]) * state.rate, 0))
    return {"past_limit": past.re, "windup": windup.re}
