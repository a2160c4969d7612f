"""Lists of contingencies in case files and CSV, and how sampled faults cover their sites."""

import json

import pytest
import xarray as xr

from stvs_sim import StvsError, load_case, simulate

HEAD = 'extends = "ieee9"\nsweep = { duration = 0.5, step = 0.04 }\n'
TABLES = """
[[contingency]]
name = "7-8, stuck breaker"
events = [  # at = a comment
    { at = 0.0, fault = "line 8-7", location = 0.1, phases = 1 },
    { at = 0.2, open = "line 7-8" },
    { at = 0.2, open = "generator 3" },
]

[[contingency]]
name = "bus 4"
events = [{ at = 0.0, fault = "bus 4" }, { at = 0.083, clear = "bus 4" }, { at = 0.5, shed = "load 5", share = 0.2 }]
"""
CSV = """name,at,action,element,location,phases,share
"7-8, stuck breaker",0,fault,line 8-7,0.1,1,
"7-8, stuck breaker",0.2,open,line 7-8,,,
,0.2,open,generator 3,,,
bus 4,0,fault,bus 4,,,
bus 4,0.083,clear,bus 4,,,
bus 4,0.5,shed,load 5,,,0.2
"""


@pytest.fixture
def case_of(tmp_path):
    def write(text, csv=None):
        if csv is not None:
            (tmp_path / "list.csv").write_bytes(csv.encode())
        (tmp_path / "case.toml").write_text(
            HEAD + ('contingencies = "list.csv"' if csv is not None else text)
        )
        return load_case(tmp_path / "case.toml")

    return write


def test_each_contingency_runs_once_and_more_runs_take_them_in_turn(case_of, tmp_path):
    runs = simulate(case := case_of(TABLES))
    assert runs.contingency.values.tolist() == ["7-8, stuck breaker", "bus 4"]
    assert runs.fault_duration.values.tolist() == [0.2, 0.083] and runs.time[0] == -0.3
    assert json.loads(runs.attrs["case"])["contingency"][1]["events"][0] == {"at": 0.0, "fault": "bus 4"}
    assert str(tmp_path) not in str(runs.attrs)
    more = simulate(case, n=5)
    assert more.contingency.values.tolist() == [
        *runs.contingency.values,
        *runs.contingency.values,
        runs.contingency[0],
    ]
    xr.testing.assert_equal(more.isel(scenario=[0, 1]), runs)


@pytest.mark.parametrize(
    "saved",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "N-1 list, 2024\n\n" + CSV.upper()[:45] + CSV[45:] + ",,,,,,\n",
        CSV.replace(",", ";").replace("8; stuck", "8, stuck").replace("0.", "0,"),
        CSV.replace(",,,0.2", ",,,20%,by hand")
        .replace("share", "share,Remarks")
        .replace("bus 4,0,", "bus\xa04,0,")
        .replace(",fault,", ", Fault ,"),
    ],
    ids=["plain", "Windows", "title", "semicolons", "typed"],
)
def test_a_csv_list_equals_the_tables(case_of, saved):
    assert case_of("", saved).portable_json() == case_of(TABLES).portable_json()


def test_a_line_trip_needs_no_fault_and_sets_the_clock(case_of):
    case = case_of('[[contingency]]\nname = "trip"\nevents = [{ at = 1.0, open = "Line 5 - 7" }]')
    runs = simulate(case.with_sweep(buses="loads")).isel(scenario=0)
    change = abs(runs.voltage - runs.prefault_voltage).max("bus")
    assert change.sel(time=-0.01) < 1e-4 < 0.01 < change.sel(time=0)
    assert runs.bus.values.tolist() == [5, 6, 8] and runs.fault_phases == 0


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("line 7-9", "line 7-8", r"line 8: contingency '7-8, stuck breaker': the grid has no 'line 7-9'"),
        ('open = "line 7-8"', 'open = "generator 3"', r"line 9: .* line 7-8 is named twice"),
        ('close = "line 7-8"', 'open = "line 7-8"', r"line 8: .* is already closed"),
        ('open = "line 5-7"', 'open = "line 7-8"', r"line 7: .* never cleared"),
        (
            'clear = "bus 5"',
            'clear = "bus 4"',
            r"line 14: contingency 'bus 4': .* bus 5 has no fault to clear",
        ),
        ('shed = "bus 5"', 'shed = "load 5"', r"line 14: .* shed takes a load"),
        ("at = 500", "at = 0.5", r"line 14: .* after the run has ended"),
        ("locaton", "location", r"line 7: .* Did you mean 'location'"),
        ("phases = 2", "phases = 1", r"line 7: .*phases"),
        ("", ", share = 0.2", r"line 14: .* shed needs a share"),
        ('"bus 4"\n', '"7-8, stuck breaker"\n', r"two are named 'bus 4'.* line 14"),
    ],
)
def test_a_wrong_table_is_named_with_its_line(case_of, wrong, right, message):
    with pytest.raises(StvsError, match=message):
        simulate(case_of(TABLES.replace(right, wrong)))


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("trip", "clear", r"list.csv, line 6: contingency 'bus 4': unknown action 'trip'"),
        ("83 ms", "0.083", r"line 6: .* at is '83 ms'"),
        ("load 55", "load 5", r"line 7: contingency 'bus 4': the grid has no 'load 55'"),
        ("time,", "at,", r"line 1: unknown column 'time'"),
        ("0,2\n", "0.2\n", r"line 7: a value stands under no column"),
        ('"bus 4,0,', "bus 4,0,", r"Check its quotes"),
        ("", CSV, "no header row"),
    ],
)
def test_a_wrong_row_of_a_csv_list_is_named_with_its_line(case_of, wrong, right, message):
    with pytest.raises(StvsError, match=message):
        simulate(case_of("", CSV.replace(right, wrong)))


def test_a_list_past_a_limit_is_refused_as_it_is_read(case_of, monkeypatch):
    def rows(*counts):
        lines = (f"{name},0,open,line 7-8\n" * count for name, count in enumerate(counts))
        return "name,at,action,element\n" + "".join(lines)

    assert len(case_of("", rows(10_000)).contingency[0].events) == 10_000
    with pytest.raises(StvsError, match=r"line 2: contingency '0'.* at most 10000"):
        case_of("", rows(10_001))
    with pytest.raises(StvsError, match="over 30 MB"):
        case_of("", rows(1).ljust(30_000_001))
    monkeypatch.setattr("stvs_sim.case.contingency_lists.MAX_EVENTS", 10)
    assert len(case_of("", rows(5, 5)).contingency) == 2
    with pytest.raises(StvsError, match=r"list\.csv has over 10 events"):
        case_of("", rows(5, 6))
    monkeypatch.setattr("stvs_sim.case.schema.MAX_EVENTS", 5)
    with pytest.raises(StvsError, match="a case holds up to 5 events"):
        case_of(TABLES)


def test_a_fault_that_lasts_too_long_is_refused(case_of):
    with pytest.raises(StvsError, match="the limit is 60 s"):
        simulate(case_of("", "name,at,action,element\na,0,fault,bus 4\n,83,clear,bus 4\n"))


def test_n_runs_over_n_sites_fault_each_once(simulator_for, run):
    simulator = simulator_for("ieee9", 'fault.buses="all"', "sweep.duration=0.05")
    rounds = run(simulator, 27).fault_bus.values.reshape(3, 9).tolist()
    assert all(sorted(each) == list(range(1, 10)) for each in rounds) and rounds[0] != rounds[1]


@pytest.mark.parametrize(("line", "bus"), [("7-8", 7), ("8-7", 8)])
def test_a_location_counts_from_the_bus_that_was_named_first(simulator_for, run, line, bus):
    runs = run(
        simulator_for("ieee9", f'fault.lines=["{line}"]', "fault.location=0", "sweep.duration=0.05"), 1
    )
    assert runs.voltage.sel(time=-0.05).idxmin("bus") == runs.fault_bus == bus
