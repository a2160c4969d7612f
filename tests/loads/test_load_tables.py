"""Which model each load gets from a case file."""

import pytest

from stvs_sim.case import Case
from stvs_sim.case.composite import FEEDERS
from stvs_sim.case.values import Range
from stvs_sim.common.errors import StvsError
from stvs_sim.devices import MODELS
from stvs_sim.grid.compose import compose
from stvs_sim.readers import read_grid
from tests.loads.records import acmt, cmld

# id, MW, Mvar, area, zone
LOADS = ("1,20,5,1,1", "2,20,5,1,2", "3,20,5,2,3", "4,20,5,1,2", "5,2,0,2,3")
STAGES = "stages = [{ voltage = 0.8, delay = 0.5, share = 0.2 }]"


def composed(case):
    return compose(read_grid(case.grid), case.with_named_ranges()[0]).grid


def air_conditioning(grid):
    return {record["idx"]: record["air_conditioner_share"] for record in grid["CompositeLoad"]}


def test_the_published_shares_add_up():
    assert [sum(shares) for shares in FEEDERS.values()] == pytest.approx([1] * len(FEEDERS), abs=0.012)


def test_a_list_wins_over_a_zone_an_area_and_all(rig):
    tables = """
        load.composite.hot = { feeder = "houston_residential", loads = ["1 4"] }
        load.composite.town = { feeder = "commercial", zones = [2] }
        load.composite.north = { feeder = "rural", areas = [1] }
        load.composite.others = {}
    """
    grid = composed(rig.case("", tables, LOADS))
    assert air_conditioning(grid) == {"1": 0.154, "1#2": 0.02, "1#3": 0.16, "1#4": 0.444}
    assert "leaves out 1 (1#5)" in grid.consents[0]


def test_a_load_keeps_the_model_of_its_dyr_record(rig):
    grid = composed(
        rig.case(cmld(1) + acmt(1, id="2"), "load.composite.all.feeder = 'residential'", LOADS[:3])
    )
    assert air_conditioning(grid) == {"1": 0.191, "1#3": 0.343}
    assert [record["idx"] for record in grid["AirConditioner"]] == ["air conditioner 1#2"]


def test_a_change_keeps_the_rest_of_the_feeders_data_and_may_be_a_range(rig):
    case = rig.case(
        "", "[load.composite.x]\nmotor_a.inertia = [0.1, 0.3]\nair_conditioner.thermal_trip = [[0.5, 1], 2]"
    )
    (record,) = composed(case)["CompositeLoad"]
    assert record["motor_a_inertia"] == Range(0.1, 0.3, "load.composite.x.motor_a.inertia")
    assert (record["motor_a_lpp"], record["air_conditioner_thermal_trip_1"]) == (0.104, 2)
    assert Case.model_validate_json(case.model_dump_json()) == case


def test_every_value_of_a_table_reaches_its_model(rig):
    tables = f"load.static.active = [1, 1, 0]\nload.composite.x.loads = [1]\n[[uvls]]\nload = 1\n{STAGES}"
    case = rig.case("", tables, LOADS[:2])
    load = case.load.model_copy(update={"motor_share": (0.5, 0.5)})
    load = load.model_copy(update={"air_conditioner": load.air_conditioner.model_copy(update={"share": 1})})
    grid = composed(case.model_copy(update={"load": load}))
    wiring = {"unit", "system_mva", "share", "regulated"}
    for model in MODELS:
        assert grid[model.__name__] or model.__name__ in ("DoubleCageMotor", "ImpedanceLoad")
        for record in grid[model.__name__][:1]:
            assert record.keys() - wiring <= model(None, None).params.keys()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("load.composite.x.feeder = 'residental'", "unknown feeder 'residental'. Did you mean 'residential'"),
        ("load.composite.feeder = 'mixed'", r"load.composite: .*\[load.composite.NAME\]"),
        ("load.composite.x.loads = [7]", "load.composite.x.loads: the grid has no load '7'"),
        ("load.composite.x.loads = [1]", "load 1 has its own model in the DYR file"),
        ("load.composite.x.zones = [9]", r"no load is in zone 9. They are in \[1, 2, 3\]"),
        ("load.composite.x.areas = [2]\nload.composite.y.areas = [2]", "both x and y describe load 1#3"),
        ("load.composite.x.motor_a.lp = [0.1, 0.2]", "ls > lp >= lpp"),
        ("load.composite.x.motor_d.share = 0.2", "unknown key 'motor_d'"),
        ("load.air_conditioner.thermal_trip = 0.7", "the band's two ends"),
        ("load.air_conditioner.thermal_trip = [[0.7, 2], 1.9]", "the low end is above the high end"),
        ("load.static.active = [0, 0, 0]", "weights must add up to more than 0"),
        (f"[[uvls]]\nload = 7\n{STAGES}", "uvls.load: the grid has no load '7'"),
        (f"[[uvls]]\nload = 1\nbus = 7\n{STAGES}", "uvls.bus: the grid has no bus 7"),
        (f"[[uvls]]\nload = 1\n{STAGES}\n[[uvls]]\nload = '1 1'\n{STAGES}", "load 1 has two relays"),
        ("[[uvls]]\nload = 1\nstages = []", "uvls.stages"),
    ],
    ids=lambda value: "" if "=" in value else value,
)
def test_a_bad_table_is_refused(rig, tables, message):
    with pytest.raises(StvsError, match=message):
        composed(rig.case(cmld(1), tables, LOADS))
