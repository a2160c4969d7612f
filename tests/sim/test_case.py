import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_sim import Simulator, StvsError, load_case
from stvs_sim.case import Case
from stvs_sim.case.grid import BUNDLED_FOLDER
from stvs_sim.common.validation import validate


@pytest.fixture
def case_from(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "study.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_case(path, overrides)

    return load


def test_omitted_keys_take_the_papers_values(case_from):
    case = case_from("[sweep]")
    assert (case.name, case.grid.network, case.sweep.scenarios) == ("study", "ne39", 20500)
    assert (case.load.level, case.load.motor_share) == ((0.8, 1.2), (0.0, 0.8))
    assert (case.fault.location, case.fault.duration) == ((0.0, 0.8), (0.1, 0.1))


@pytest.mark.parametrize("path", sorted(BUNDLED_FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_a_bundled_case_loads_by_name_and_by_path(path):
    assert load_case(path.stem) == load_case(path)
    assert load_case(path).name == path.stem


def test_a_windows_file_reads_as_a_clean_one(case_from):
    assert case_from("\ufeff[load]\r\nlevel = 1 # Größe\r\n") == case_from("[load]\nlevel = [1.0, 1.0]\n")


def test_extends_and_set_change_only_the_keys_that_they_name(case_from):
    base = load_case("ne39")
    case = case_from('extends = "ne39"\n[load.motors.fan]\ninertia = 1', "load.motor_share=[0.5,0.8]")
    assert case.load.motors["fan"] == base.load.motors["fan"].model_copy(update={"inertia": 1.0})
    assert (case.load.motor_share, case.renewables) == ((0.5, 0.8), base.renewables)


def test_paths_count_from_the_case_file_and_stay_out_of_datasets(case_from, tmp_path):
    (tmp_path / "grids").mkdir()
    (tmp_path / "grids" / "a.raw").touch()
    case = case_from("[grid]\nnetwork = 'grids\\a.raw'")
    assert case.grid.files == [(tmp_path / "grids" / "a.raw").resolve()]
    assert tmp_path.name not in case.portable_json()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "[load]\nmoter_share = 0.5",
            "study.toml: load: unknown key 'moter_share'. Did you mean 'motor_share'",
        ),
        ("", "sets no key"),
        ("[swep]", "unknown key 'swep'. Did you mean 'sweep'"),
        ("[load]\nlevel = [1.2, 0.8]", r"load.level: the low end is above the high end: write \[0.8, 1.2\]"),
        ("[load]\nlevel = [1, 2, 3]", "load.level: give one number, or"),
        ("[load]\nmotor_share = 80", "load.motor_share: .*less than or equal to 1"),
        ("[load]\nlevel = nan", "load.level: .*finite"),
        ("[load]\nlevel = true", "load.level: .*valid number"),
        ("[load]\nlevel = 0,8", "not valid TOML.*line 2.*decimal point"),
        ("[grid]\nnetwork = “ne39”", "straight quotes"),
        ("[grid]\nnetwork = 'missing.raw'", "there is no file .*missing.raw"),
        ("[fault]\nreactance = 0", "impedance must be at least"),
        ("[fault]\nbuses = [8]\ntrip_line = true", "trip_line needs line faults"),
        ("[sweep]\nscenarios = 1_000_000_000", "sweep.scenarios: .*less than or equal to 20000000"),
        ("[sweep]\nrecord = ['rotor_sped']", "Did you mean 'rotor_speed'"),
        ("[[renewables]]\nkind = 'pv'\nbus = 6", "renewables.mva: Field required"),
        ("name = '../elsewhere'", "name: "),
        ("extends = 'study.toml'", "extends itself"),
        ("level = 1".encode("utf-16"), "not UTF-8"),
        (b"#" * 1_000_001, "too large"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_in_the_file_is_named(case_from, content, message):
    with pytest.raises(StvsError, match=message):
        case_from(content)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("load.level=[2.5, 3]", "100% of scenarios have no power flow.*Narrow load.level"),
        ("grid.outages=['line 1-4']", "without transformer 1-4, the grid splits"),
        ("grid.outages=['generator 1', 'generator 2']", "no power flow.* with generator 1; generator 2 out"),
        ("grid.outages=['line 5-8']", "no 'line 5-8' in service. Did you mean"),
        ("grid.random_outages=4", "has no 4 outages"),
        ("fault.lines=['1-4']", "transformer 1-4 is no line"),
        ("fault.buses=[10]", "no bus 10"),
        ("renewables=[{kind='pv', bus=99, mva=1}]", "no bus 99 for the pv plant"),
        ("load.motors.pump.xr=0.6", "InductionMotor pump 5: these data give no steady state"),
        ("grid.relax_limits=['TGOV']", "Did you mean 'TGOV1'"),
        ("sweep={duration=300, sample_rate=2000, record=['bus_angle']}", "limit is 10,000,000"),
        ("load.level=one", "expected KEY=VALUE"),
    ],
)
def test_a_case_that_does_not_fit_its_grid_is_refused_by_name(override, message):
    with pytest.raises(StvsError, match=message):
        Simulator(load_case("ieee9", [override]))


VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(), st.floats(), st.text(max_size=4)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["share", "trips", "x"]), inner)
    ),
    max_leaves=5,
)
KEYS = [
    (table, key)
    for table in ("grid", "sweep", "load", "fault")
    for key in type(getattr(Case(), table)).model_fields
]


@given(st.sampled_from(KEYS), VALUES)
def test_any_value_is_accepted_for_good_or_named(place, value):
    try:
        case = validate(Case, {place[0]: {place[1]: value}}, "study.toml")
    except StvsError as error:
        assert str(error).startswith(f"study.toml: {place[0]}")
    else:
        assert case.with_sweep() == case
