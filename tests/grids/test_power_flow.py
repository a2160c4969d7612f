"""Operating points, against pandapower's own solver and against the equations themselves."""

import numpy as np
import pandapower
import pandapower.networks
import pytest
from pytest import approx

from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.compose import compose
from stvs_sim.grid.network import Network
from stvs_sim.readers import read_grid
from stvs_sim.scenarios.dispatch import Dispatcher
from stvs_sim.scenarios.sampling import Conditions


def round_rotors(*buses):
    return "".join(f"{bus} 'GENROU' 1 8 0.03 0.4 0.05 6 0 1.8 1.7 0.3 0.55 0.25 0.2 0 0 /\n" for bus in buses)


def solve(spec, levels=(1.0,)):
    """The grid, and its operating point at each load level."""
    case = Case.model_validate({"grid": spec, "load": {"motor_share": 0}})
    study = compose(read_grid(case.grid), case)
    conditions = Conditions.of_grid_data(study)
    for name, values in vars(conditions).items():
        if isinstance(values, np.ndarray):
            setattr(conditions, name, values.repeat(len(levels), axis=0))
    conditions.load_level *= np.array(levels)[:, None]
    points = Dispatcher(study, Network(study.grid)).solve(conditions)
    assert points.solved.all()
    return study.grid, points


def saved(files, net):
    return files.spec(
        files.write("net.json", pandapower.to_json(net)), round_rotors(*net.gen.bus, *net.ext_grid.bus)
    )


def assert_within_limits(grid, points):
    """Each bus holds its set point, or is at the limit that its voltage calls for."""
    place = Network(grid).locate(grid.generators)
    given = points.power[:, : len(place)].imag
    least, most, set_point = (
        np.array([unit[key] for unit in grid.generators]) for key in ("qmin", "qmax", "v0")
    )
    gap = points.magnitude[:, place] - set_point
    assert np.all((given > least - 1e-6) & (given < most + 1e-6))
    assert np.all(abs(given - most)[gap < -1e-7] < 1e-6) and np.all(abs(given - least)[gap > 1e-7] < 1e-6)
    return gap


def test_new_england_keeps_its_reactive_limits_as_pandapower_does(admittance):
    grid, points = solve({"network": "ne39"}, [1.0, *np.linspace(0.7, 1.2, 30)])
    gap = assert_within_limits(grid, points)
    assert gap.min() < -0.005 and gap.max() > 0.005

    net = pandapower.networks.case39()
    pandapower.runpp(net, enforce_q_lims=True, numba=False)
    assert points.magnitude[0] == approx(net.res_bus.vm_pu.values, abs=1e-6)

    voltage = points.magnitude * np.exp(1j * points.angle)
    injected = voltage * (voltage @ admittance(grid).T).conj()
    assert injected[:, [29, 36]] == approx(points.power[:, [1, 7]], abs=1e-6)


@pytest.mark.parametrize(("folder", "dyr"), [("wecc240_psid", "*.dyr"), ("ieee39_uqgrid", "IEEE39.dyr")])
def test_a_public_grid_keeps_its_reactive_limits(samples, files, folder, dyr):
    folder = samples / "cases" / folder
    assert_within_limits(
        *solve(files.spec(*folder.glob("*.raw"), *folder.glob(dyr)), np.linspace(0.9, 1.03, 9))
    )


def test_a_unit_that_was_solved_at_its_limit_leaves_it_at_a_light_load(files):
    net = pandapower.networks.case9()
    net.gen.loc[0, "max_q_mvar"] = 10
    net.bus["name"] = None
    pandapower.runpp(net, enforce_q_lims=True, numba=False)
    grid, points = solve(saved(files, net), [1, 0.6])
    assert points.magnitude[0] == approx(net.res_bus.vm_pu.values, abs=1e-6)
    assert assert_within_limits(grid, points)[:, 1] == approx([net.res_gen.vm_pu[0] - 1, 0], abs=1e-6)


def test_units_at_one_bus_each_keep_their_own_limits(files):
    units = "1,'1',50,0,99,-99,1\n2,'1',20,0,2,-2,1.03,0,500\n2,'2',20,0,99,-99,1.03,0,50"
    grid, points = solve(files.spec(files.raw(generator=units), files.machines + "2 'GENCLS' 2 5 0 /"))
    assert_within_limits(grid, points)
    assert (points.power[0, 1].imag, points.magnitude[0, 1]) == approx((0.02, 1.03))


@pytest.mark.parametrize(("limits", "holds"), [("35,-99", False), ("0,0", True)])
def test_the_slack_has_its_limits_if_the_grids_own_data_keep_them(files, limits, holds):
    units = f"1,'1',50,0,{limits},1.02,0,300\n2,'1',50,0,999,-99,1.01,0,300"
    _, points = solve(files.spec(files.raw(generator=units)), [1, 2.5])
    assert (abs(points.magnitude[:, 0] - 1.02) < 1e-9).tolist() == [True, holds]
    assert holds or points.power[1, 0].imag == approx(0.35)


@pytest.mark.parametrize(("slack_limits", "regulates"), [("0,0", True), ("99,-99", False)])
def test_limits_of_zero_are_meant_unless_every_unit_has_them(files, slack_limits, regulates):
    _, points = solve(files.spec(files.raw(generator=f"1,'1',50,0,{slack_limits},1\n2,'1',50,0,0,0,1.03")))
    assert (points.magnitude[0, 1] == approx(1.03), abs(points.power[0, 1].imag) > 1e-6) == (regulates,) * 2


def test_limits_that_leave_no_solution_are_named_and_can_be_ignored(files):
    raw = files.raw(generator="1,'1',50,0,99,-99,1.02\n2,'1',50,0,-800,-900,1.01")
    with pytest.raises(StvsError, match=r'ignore = \["reactive limits"'):
        solve(files.spec(raw))
    grid, points = solve(files.spec(raw, ignore=["reactive limits"]))
    assert points.magnitude[0, 1] == approx(1.01)
    assert grid.consents == ["reactive limits x 2 (bus 1, bus 2) ignored."]


@pytest.mark.parametrize(("parts", "exponent"), [("0,0,100,60,0,0", 1), ("0,0,0,0,100,-60", 2)])
def test_a_load_follows_its_voltage_in_every_scenario(files, admittance, parts, exponent):
    levels = np.array([0.5, 1, 1.5])
    grid, points = solve(files.spec(files.raw(load=f"3,'1',1,1,1,{parts}")), levels)
    voltage = points.magnitude * np.exp(1j * points.angle)
    drawn = -(voltage * (voltage @ admittance(grid).T).conj())[:, 2]
    assert drawn == approx(levels * (1 + 0.6j) * points.magnitude[:, 2] ** exponent, abs=1e-7)


@pytest.mark.parametrize("shifts", [(60, 60), (150, 150), (-30, 330), (180, -180)])
def test_a_flat_start_is_turned_through_phase_shifts(files, shifts):
    def voltages(*shifts):
        records = [f"{bus},4,0,'1'\n0,0.1\n1,0,{shift}\n1" for bus, shift in zip((2, 3), shifts, strict=True)]
        raw = files.raw(bus="+4,'',20,1", load="+4,'1',1,1,1,40,10", transformer="\n".join(records))
        return solve(files.spec(raw))[1].magnitude

    assert voltages(*shifts) == approx(voltages(0, 0), abs=1e-7)


def shaped(net, name):
    """Something that shapes a pandapower solution, and the options that it is solved with."""
    match name:
        case "voltage dependence" | "voltage dependence off":
            net.load[["const_z_p_percent", "const_i_q_percent"]] = 60.0
            return {"voltage_depend_loads": name == "voltage dependence"}
        case "distributed slack":
            net.gen["slack_weight"], net.gen["p_mw"] = 1.0, 50.0
            return {"distributed_slack": True}
        case "static generator":
            pandapower.create_sgen(net, 5, 30, -20)
        case "line to a dead bus":
            end = pandapower.create_bus(net, 345, in_service=False)
            pandapower.create_line_from_parameters(net, 4, end, 100, 0.03, 0.3, 11, 1)
        case "base":
            net.sn_mva = 1
    return {}


@pytest.mark.parametrize(
    "name",
    [
        "voltage dependence",
        "voltage dependence off",
        "distributed slack",
        "static generator",
        "line to a dead bus",
        "base",
    ],
)
def test_a_pandapower_solution_is_kept_whatever_shaped_it(files, name):
    net = pandapower.networks.case9()
    pandapower.runpp(net, numba=False, **shaped(net, name))
    net.bus["name"] = None
    spec = files.spec(files.write("net.json", pandapower.to_json(net)), round_rotors(0, 1, 2, *net.sgen.bus))
    assert solve(spec)[1].magnitude[0, :9] == approx(net.res_bus.vm_pu.values[:9], abs=1e-6)


def test_pandapower_results_that_are_older_than_the_data_do_not_count(files):
    net = pandapower.networks.case9()
    pandapower.runpp(net, numba=False)
    net.gen["vm_pu"], net.bus["name"] = 1.03, None
    assert solve(saved(files, net))[1].magnitude[0, 1:3] == approx(1.03)


def test_a_start_that_differs_across_a_switch_is_levelled(files):
    def voltages(start):
        raw = files.raw(bus=f"+4,'',230,1,1,1,1,{start}", branch="+4,2,'1',0,0\n4,3,'1',0,0.2")
        return solve(files.spec(raw))[1].magnitude

    assert voltages("0.9,-20") == approx(voltages("1.01,0"))


def test_a_solution_that_breaks_its_own_limits_gets_a_warning(samples, files, caplog):
    folder = samples / "cases" / "ieee9_uqgrid"
    lines = (folder / "ieee9_v33.raw").read_text().splitlines()
    (at,) = [at for at, line in enumerate(lines) if "163.000" in line]
    lines[at] = ",".join([*lines[at].split(",")[:5], "30", *lines[at].split(",")[6:]])
    _, points = solve(files.spec("\n".join(lines), folder / "ieee9bus.dyr"))
    assert points.power[0, 1].imag == approx(0.3)
    assert "reactive limits at 1 buses (the first is 2)" in caplog.text
