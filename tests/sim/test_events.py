"""Events against physics worked out apart, and the two engines against each other."""

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

from stvs_sim import Simulator
from stvs_sim.case import Case
from stvs_sim.grid.records import Grid

INERTIA, TRANSIENT, LINE = 4.0, 0.3, 0.4  # s, pu, pu


def two_buses(generation, load=0j, governors=(), far_inertia=1e9, far_reactance=1e-4):
    """A classical machine at bus 1, two lines, and another at bus 2, which is by default an infinite bus."""
    static = {"Sn": 100.0, "Vn": 110.0, "v0": 1.0, "q0": 0.0, "pmin": 0.0, "pmax": 9.0, "id": "1"}
    line = {"bus1": 1, "bus2": 2, "r": 0.0, "x": LINE, "g": 0.0, "b": 0.0, "tap": 1.0, "phi": 0.0, "trans": 0}
    names = [("1" if not index else f"1#{index + 1}") for index in range(len(generation))]
    machines = [(name, 1, INERTIA, TRANSIENT) for name in names] + [("2", 2, far_inertia, far_reactance)]
    devices = {
        "Bus": [{"idx": bus, "Vn": 110.0, "v0": 1.0, "a0": 0.0} for bus in (1, 2)],
        "Line": [line | {"idx": name, "name": name, "id": id} for name, id in (("1-2", "A"), ("1-2#2", "B"))],
        "PQ": [{"idx": "2", "name": "2", "id": "1", "bus": 2, "p0": load.real, "q0": load.imag}],
        "Slack": [static | {"idx": "2", "name": "2", "bus": 2, "p0": 0.0}],
        "PV": [
            static | {"idx": name, "name": name, "bus": 1, "p0": p}
            for name, p in zip(names, generation, strict=True)
        ],
        "GENCLS": [
            {
                "idx": name,
                "gen": name,
                "bus": bus,
                "Sn": 100.0,
                "H": h,
                "M": 2 * h,
                "D": 0.0,
                "ra": 0.0,
                "Vn": 110.0,
                "xd1": x,
            }
            for name, bus, h, x in machines
        ],
        "TGOV1": [
            {"idx": name, "syn": name, "R": droop, "T1": 0.1, "T2": 1.0, "T3": 1.0, "VMAX": 9.0, "VMIN": -9.0}
            for name, droop in governors
        ],
    }
    return Grid(100.0, 60.0, devices)


def run_once(grid, events, engine="compiled", **sweep):
    tables = {"load": {"level": 1.0, "motor_share": 0.0}, "contingency": [{"name": "it", "events": events}]}
    case = Case.model_validate(tables | {"sweep": {"duration": 2.0} | sweep})
    return Simulator(case, engine, grid).run().isel(scenario=0)


def bus_voltages(emf, lines, shunts=(0, 0, 0), location=0.5):
    """The two buses and a point on the first line, by nodal analysis. `lines` says which are closed."""
    matrix = np.diag(np.array(shunts, dtype=complex) + np.array([1 / (1j * TRANSIENT), 1 / 1e-4j, 1e-12]))
    for ends, length in [([0, 2], location), ([2, 1], 1 - location)] * lines[0] + [([0, 1], 1)] * lines[1]:
        matrix[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / (1j * LINE * length)
    return np.linalg.solve(matrix, [emf[0] / (1j * TRANSIENT), emf[1] / 1e-4j, 0]), np.linalg.inv(matrix)


def starting_emfs(power):
    terminal = np.exp(1j * np.arcsin(power * LINE / 2))
    current = (terminal - 1) / (1j * LINE / 2)
    return np.array([terminal + 1j * TRANSIENT * current, 1 - 1e-4j * current])


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_a_classical_machine_that_loses_a_line_with_its_fault_follows_the_swing_equation(engine):
    events = [{"at": 0.0, "fault": "line 2-1 A", "location": 0.7}, {"at": 0.083, "open": "line 1-2 A"}]
    ours = run_once(two_buses([0.8]), events, engine, duration=2.0 if engine == "compiled" else 0.7)
    start = starting_emfs(0.8)

    def terminal(angle, faulted):
        emf = [abs(start[0]) * np.exp(1j * angle), start[1]]
        return emf[0], bus_voltages(emf, (faulted, 1), (0, 0, faulted / 1e-4j), 0.3)[0][0]

    def swing(_, state, faulted):
        emf, voltage = terminal(state[0], faulted)
        electrical = (emf * np.conj((emf - voltage) / (1j * TRANSIENT))).real
        return 120 * np.pi * (state[1] - 1), (0.8 / state[1] - electrical) / (2 * INERTIA)

    state, expected = [np.angle(start[0]), 1.0], []
    for faulted, span in ((True, (-0.083, 0)), (False, (0, 2.001))):
        path = solve_ivp(swing, span, state, args=(faulted,), rtol=1e-9, atol=1e-11, dense_output=True)
        times, state = ours.time[(ours.time >= span[0]) & (ours.time < span[1])].values, path.y[:, -1]
        expected += [abs(terminal(angle, faulted)[1]) for angle in path.sol(times)[0]]
    assert np.ptp(expected[10:]) > 0.05
    np.testing.assert_allclose(ours.voltage.sel(bus=1, time=slice(-0.083, None)), expected, atol=0.002)
    assert (ours.fault_bus, ours.fault_location, ours.fault_opens_line) == (2, 0.7, True)


def test_a_generator_trip_settles_at_the_frequency_that_the_droops_give():
    droops = {"1": 0.05, "2": 0.04}
    grid = two_buses([0.3, 0.2], 1.0 + 0j, droops.items(), far_inertia=5.0, far_reactance=0.02)
    ours = run_once(
        grid, [{"at": 0, "open": "generator 1#2"}], duration=30.0, record=["rotor_speed", "load_p"]
    )
    speed = ours.rotor_speed.sel(machine="2", time=slice(25, None)).mean()
    relief = float(ours.load_p[0, 0] - ours.load_p[-500:, 0].mean()) / 100
    # The turbines give power, of which a machine takes the torque: its air gap passes that at nominal speed.
    expected = -(0.2 - relief) / (sum(1 / droop for droop in droops.values()) + 1.0 - relief)
    assert float(speed - 1) == pytest.approx(expected, rel=0.005)
    assert ours.rotor_speed.sel(machine="1#2", time=slice(0, None)).isnull().all() and ours.load_lost == 0


@pytest.mark.parametrize("given", [{}, {"zero_sequence_ratio": 3.0}, {"x2": 0.2, "r0": 0.05, "x0": 0.5}])
def test_a_single_phase_fault_matches_the_three_sequence_networks_solved_in_phases(given):
    fault = {"at": 0.0, "fault": "line 1-2", "location": 0.3, "phases": 1, "resistance": 0.02} | given
    ours = run_once(two_buses([0.8]), [fault, {"at": 0.1, "clear": "line 1-2"}], duration=0.1)
    before, impedances = bus_voltages(starting_emfs(0.8), (1, 1), location=0.3)
    z1 = impedances[2, 2]
    z2 = 1j * given.get("x2", 0) or z1
    z0 = complex(given.get("r0", 0), given.get("x0", 0)) or given.get("zero_sequence_ratio", 1) * z2
    # In phases: only a is earthed, so its current is its voltage over its self-impedance and the fault's.
    to_phases = np.vander(np.exp(-2j * np.pi / 3 * np.arange(3)), increasing=True)
    in_phases = to_phases @ np.diag([z0, z1, z2]) @ np.linalg.inv(to_phases)
    positive = np.linalg.solve(to_phases, [before[2] / (in_phases[0, 0] + 0.02), 0, 0])[1]
    expected = abs(before - impedances[:, 2] * positive)[:2]
    np.testing.assert_allclose(ours.voltage.sel(time=-0.1), expected, atol=1e-4)


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_a_part_that_is_cut_off_is_dead_and_its_load_stays_lost(simulator_for, engine):
    simulator = simulator_for("ieee9", "sweep.duration=0.3", 'sweep.record=["load_p"]').with_engine(engine)
    lines = [name for name in simulator.model.topology.names if name.startswith("line") and "5" in name]
    events = [{"at": 0.0, "fault": "bus 5"}, *({"at": 0.05, "open": line} for line in lines)]
    events += [{"at": 0.15, "close": lines[0]}, {"at": 0.2, "shed": "load 8", "share": 0.25}]
    ours = simulator.run([{"events": events, "motor_share": 0.0}]).isel(scenario=0)
    voltage, drawn = ours.voltage.sel(bus=5), ours.load_p
    assert voltage.sel(time=slice(0, 0.095)).max() == 0 and voltage.sel(time=slice(0.1, None)).min() > 0.9
    assert ours.bus[ours.deenergised].values.tolist() == [5] and ours.fault_duration == 0.05
    assert float(ours.load_lost) == pytest.approx(125 + 0.25 * 100)
    np.testing.assert_allclose(drawn[0].sel(load=["5", "8"]), [125, 100], rtol=1e-4)
    scale = (ours.voltage[-1] / ours.prefault_voltage).sel(bus=8) ** 2
    np.testing.assert_allclose(drawn[-1].sel(load=["5", "8"]), [0, 75 * scale], rtol=1e-3)


def random_events(topology, rng):
    first, second = (topology.names[line] for line in rng.choice(topology.lines, 2, replace=False))
    load, plant = (topology.names[rng.choice(kind)] for kind in (topology.loads, topology.plants))
    cleared, later = rng.uniform(0.04, 0.1), np.sort(rng.uniform(0.11, 0.4, 4))
    fault = {"fault": first, "location": rng.uniform(), "phases": int(rng.choice([1, 3]))}
    others = [
        {"shed": load, "share": rng.uniform(0.1, 1)},
        {"open": plant},
        {"open": second},
        {"close": first},
    ]
    others[1] = rng.choice([others[1], {"open": topology.names[topology.generators[-1]]}, {"open": load}])
    timed = zip((0.0, cleared, *later), [fault, {"open": first}, *rng.permutation(others)], strict=True)
    return [{"at": float(at)} | event for at, event in timed]


def test_the_engines_agree_on_random_sequences_of_events(simulator_for):
    simulator = simulator_for("ieee9", "sweep.duration=0.4", 'sweep.record=["generator_p", "load_q"]')
    table, rng = simulator.sample(4), np.random.default_rng(1)
    table["events"] = [random_events(simulator.model.topology, rng) for _ in table.index]
    ours, theirs = simulator.run(table), simulator.with_engine("andes").run(table, jobs=1)
    assert not ours.status.any() and not theirs.status.any() and ours.deenergised.any()
    for name, tolerance in {"voltage": 0.005, "load_lost": 0.5, "generator_p": 2.0, "load_q": 2.0}.items():
        xr.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance)
