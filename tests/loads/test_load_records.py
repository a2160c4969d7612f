"""What the load records of a DYR file mean, and which are refused."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stvs_sim.case.composite import Composite
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.load_records import LOAD_MODELS, parameters
from stvs_sim.readers import read_grid
from stvs_sim.readers.psse.dyr_motors import LAYOUTS, motor_values
from tests.loads.records import acmt, cmld, constants

IEEL = "{} 'IEEL{}' '{}' 0.2 0.3 0.5 1 0 0 1.5 -1 2 1 {} 2 0 0 /\n"
CIM5 = "1 'CIM5BL' 1 {} 0.01 0.1 3 0.02 0.15 {} 0 0 0 0 {} 0.5 0.7 9 3 2 0 /\n"
LVSH = "1 'LVSHBL' 1 {} 0.9 1 0.1 0.8 0.5 {} 0 0 0 0.05 /\n"
# id, MW, Mvar, area, zone, owner
LOADS = ("1,20,5,1,1,1", "2,20,5,1,2,1", "3,20,5,2,3,1", "4,20,5,2,3,7", "5,2,0,2,3,1", "6,10,9,2,3,1")


def models(case):
    grid = read_grid(case.grid)
    ids = {load["idx"]: load["id"] for load in grid["PQ"]}
    return {ids[record["idx"]]: record | {"model": name} for name in LOAD_MODELS for record in grid[name]}


def test_nercs_record_is_the_default_of_a_case(rig):
    ours, stock = models(rig.case(cmld(1)))["1"], parameters(Composite())
    differing = {key for key in stock if stock[key] != ours[key]}
    assert differing == {"static_active_0", "static_active_1"} | {
        f"{part}_share" for part in ("motor_a", "motor_b", "motor_c", "air_conditioner", "electronic")
    }


def test_the_first_version_lacks_only_the_share_of_electronics_that_reconnects(rig):
    first, second = (models(rig.case(cmld(1, version=version)))["1"] for version in (1, 2))
    assert first == second | {"electronic_reconnect_share": 1}


@pytest.mark.parametrize(("given", "base"), [(70, (70, 70)), (-1.25, (0, 1.25)), (0, (0, 0.8))])
def test_the_base_is_a_rating_or_a_loading(rig, given, base):
    record = models(rig.case(cmld(1, constants(MVA=given))))["1"]
    assert (record["mva"], record["loading"]) == base


@pytest.mark.parametrize("order", [1, -1])
def test_the_narrower_scope_wins_in_any_order(rig, order):
    records = [
        cmld(0, constants(FmD=0.05), "AL", "*"),
        cmld(1, constants(FmD=0.04), "AR", "*"),
        cmld(2, constants(FmD=0.03), "ZN", "*", version=1),
        cmld(7, constants(FmD=0.02), "OW", "*"),
    ]
    found = models(rig.case("".join(records[::order]), loads=LOADS))
    shares = {name: record["air_conditioner_share"] for name, record in found.items()}
    assert shares == {"1": 0.04, "2": 0.03, "3": 0.05, "4": 0.02}  # 5 and 6 are no feeders


def test_scopes_rank_across_models_and_a_bus_record_takes_any_load(rig):
    dyr = cmld(1, id="6") + acmt(3, scope="ZN", id="*") + IEEL.format(0, "AL", "*", 0) + acmt(1, id="1")
    found = {name: record["model"] for name, record in models(rig.case(dyr, loads=LOADS)).items()}
    assert found == dict.fromkeys("1345", "AirConditioner") | {"2": "StaticLoad", "6": "CompositeLoad"}


def test_parts_that_a_record_leaves_out_may_hold_anything(rig):
    blank = {name: 0 for name in constants() if name.endswith("B") or name in ("Xxf", "Tfixhs", "Xfdr")}
    record = models(rig.case(cmld(1, constants(**blank))))["1"]
    assert (record["motor_b_share"], record["regulated"], record["feeder_resistance"]) == (0, 0, 0)
    assert record["motor_b_ls"] > 0


def test_records_as_people_save_them_read_alike(rig):
    clean = cmld(1)
    words = clean.replace("'1'", "1").replace("CMLDBLU2", "cmldblu2").split()
    lines = [", ".join(words[at : at + 5]) + "," for at in range(0, len(words) - 1, 5)]
    untidy = (
        "// loads\r\n"
        + "\r\n\r\n".join(lines).replace(", /,", "").removesuffix(",")
        + " / Atlanta, 16:00\r\n"
    )
    assert models(rig.case(untidy)) == models(rig.case(clean))


def test_a_motor_takes_its_rating_and_relay_from_its_record(rig):
    motor = models(rig.case(CIM5.format(1, "0 0", "0 1.25")))["1"]
    assert [motor[key] for key in ("load_factor", "VI", "TI", "TB")] == approx([0.8, 0.7, 0.15, 0.05])


@given(st.sampled_from([1, 2]), st.lists(st.floats(0.005, 0.3), min_size=4, max_size=4), st.floats(0.001, 1))
def test_two_cages_have_the_impedance_of_their_circuit(kind, rotor, slip):
    r1, x1, r2, x2 = rotor
    values = [kind, 0.02, 0.1, 3, *rotor, 0, 0, 0, 0, 100, 0, 0.5, 0, 0, 0, 2, 0]
    motor = motor_values(dict(zip(LAYOUTS["CIM5"].split(), values, strict=True)), 80, 50, ValueError)
    cages = 1 / (1 / (r1 / slip + 1j * x1 * (kind == 1)) + 1 / (r2 / slip + 1j * x2)) + 1j * x1 * (kind == 2)
    modes = sum(1j * motor[f"x{k}"] / (1 + 2j * math.pi * 50 * slip * motor[f"t{k}"]) for k in "12")
    assert 1j * motor["xpp"] + modes == approx(0.1j + 1 / (1 / cages + 1 / 3j))


def test_a_relay_watches_its_own_bus_or_another(rig):
    local, remote = (read_grid(rig.case(LVSH.format(bus, 0.2)).grid)["LoadShedding"][0] for bus in (0, 2))
    assert (local["bus"], remote["bus"]) == (1, 2)
    assert [local[f"stages_1_{key}"] for key in ("voltage", "delay", "share")] == [0.8, 0.5, 0.2]
    assert local["breaker_delay"] == 0.05


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (cmld(1).replace(" 9999 0.8 /", " /"), "CMLDBLU2 takes 133 values, but this record has 131"),
        (cmld(1).replace(" /", ""), "no closing /"),
        (cmld(1).replace(" /", "") + acmt(1), "closing / missing"),
        (cmld(1).replace("48 0 0", "48"), "takes 133 values, but this record has 131"),
        (cmld(1).replace("12 1 2", "12 3 2"), "followed by 12 1 2 133, but this record has 12 3 2 133"),
        (cmld(1, version=1).replace("U1", "U2"), "followed by 12 1 2 133"),
        ("1 'USRLOD' 1 'ACMTBLU1' 12 1 /", "field 7 must be a number, but is missing"),
        (cmld(1, constants(FmA=26.3)), "motor_a.share: .*less than or equal to 1"),
        (cmld(1, constants(FmD=-0.1)), "air_conditioner.share"),
        (cmld(1, constants(LpB=0.1)), "motor_b: .*ls > lp >= lpp"),
        (cmld(1, constants(HC=0)), "motor_c.inertia"),
        (cmld(1, constants(MtypA=1)), "motor A .* type 3"),
        (cmld(1, constants(Vd1=0.4)), "electronic.dropout: the low end is above"),
        (cmld(1, constants(Tmin=1.2)), "tap_limits: the low end is above"),
        (cmld(1, constants(LTC=30)), "LTC flag"),
        (cmld(1, constants(PFs=0)), "static.power_factor: .*cannot be 0"),
        (acmt(1, constants(Th2t=0.5)), "thermal_trip: the low end is above"),
        (acmt(1, constants(Rstall=0)), "stall_resistance"),
        (IEEL.format(1, "BL", 1, ""), "IEELBL takes 14 values, but this record has 13"),
        ("1 'IEELBL' 1" + " 0" * 14 + " /", "active weights must add up to more than 0"),
        (IEEL.format("NORTH", "AR", "*", 0), "starts with the number of its area"),
        (CIM5.format(1, "0 0", "10 0"), "a rating near its load of 50 MW"),
        (CIM5.format(1, "0 0", "0 0"), "MBASE or PMULT above 0"),
        (CIM5.format(3, "0 0", "80 0"), "IT to be 1 or 2"),
        (CIM5.format(1, "0 0.1", "80 0"), "R2 and X2 both above 0"),
        (LVSH.format(0, 0.95), "shares of the stages add up to more than 1"),
        (LVSH.format(9, 0.2), "watches bus 9"),
    ],
    ids=lambda value: "" if "'" in value else value,
)
def test_a_truncated_or_inconsistent_record_is_refused_with_its_line(rig, record, message):
    with pytest.raises(StvsError, match=f"grid.dyr, line 2: .*{message}"):
        models(rig.case(record))


@pytest.mark.parametrize(
    ("dyr", "name"),
    [
        (cmld(2), "unattached records"),
        (acmt(9, scope="ZN"), "unattached records"),
        (cmld(1) + acmt(1), "repeated records"),
    ],
    ids=["bus", "zone", "twice"],
)
def test_a_record_that_has_no_effect_needs_consent(rig, dyr, name):
    with pytest.raises(StvsError, match=rf'(?s)line 2.*ignore = \["{name}"\]'):
        models(rig.case(dyr))


def test_an_ignored_record_leaves_its_load_to_the_case(rig):
    assert models(rig.case(cmld(1), "grid.ignore = ['CMLDBLU2']")) == {}
