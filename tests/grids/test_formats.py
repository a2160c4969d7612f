import json

import openpyxl
import pandapower
import pandapower.networks
import pandas as pd
import pytest
from pytest import approx

from stvs_sim import readers
from stvs_sim.case.grid import GridSpec
from stvs_sim.common.errors import StvsError

# The three-bus grid of conftest.py.
MATPOWER = """function mpc = three
mpc.version = '2';
mpc.baseMVA = 100;  % MVA
mpc.bus = [
    1 3   0  0 0 0 1 1 0 230 1 1.1 0.9;
    2 2   0  0 0 0 1 1 0 230 1 1.1 0.9;  % mpc.bus = [ in a comment ];
    3 1 100 20 0 0 1 1 0 230 1 1.1 0.9];
mpc.gen = [1, 50, 0, 99, -99, 1.02, 100, 1, 9999, -9999; 2, 50, 0, 99, -99, ...
    1.01, 0, 1, 9999, -9999];
%{
mpc.gen = [];
%}
mpc.bus_name = {
    'ONE; 50% of it';
    'O''HARE';
};
mpc.reserves.zones = [1 1];
mpc.branch = [
    1 2 0.01 0.1 0.02 0 0 0 0 0 1
    1 3 0.01 0.1 0.02 0 0 0 1 0 1
%   1 3 0.01 0.1 0.02 0 0 0 0 0 1
    1 3 0.01 0.1 0.02 0 0 0 0 0 0
    2 3 0.01 0.1 0.02 0 0 0 0 0 1
];
"""


def round_rotors(*buses):
    return "".join(f"{bus} 'GENROU' 1 8 0.03 0.4 0.05 6 0 1.8 1.7 0.3 0.55 0.25 0.2 0 0 /\n" for bus in buses)


@pytest.mark.parametrize(
    ("name", "lines", "load", "slack"), [("ieee9", 6, 3.15, 0.7164), ("ne39", 34, 62.5423, 6.7786)]
)
def test_the_bundled_grids_are_solved_and_fully_controlled(imbalance, name, lines, load, slack):
    grid = readers.read_grid(GridSpec(network=name))
    assert sum(not line["trans"] for line in grid["Line"]) == lines
    assert (sum(each["p0"] for each in grid["PQ"]), grid["Slack"][0]["p0"]) == approx((load, slack), abs=1e-4)
    assert imbalance(grid) < 1e-6
    assert len(grid["GENROU"]) == len(grid["IEEET1"]) == len(grid["TGOV1"]) == len(grid.generators)
    assert all(machine["xl"] < machine["xd2"] < machine["xd1"] for machine in grid["GENROU"])
    assert grid.consents == []


def test_the_bundled_nine_buses_have_the_numbering_of_the_textbook(samples, files, admittance):
    folder = samples / "cases" / "ieee9_uqgrid"
    ours, theirs = (
        readers.read_grid(GridSpec(network="ieee9")),
        files.read(folder / "ieee9_v33.raw", folder / "ieee9bus.dyr"),
    )
    assert admittance(ours) == approx(admittance(theirs))
    assert [bus["v0"] for bus in ours["Bus"]] == approx([bus["v0"] for bus in theirs["Bus"]], abs=1e-5)


def test_a_matpower_case_equals_the_same_raw_file(files):
    machines = round_rotors(1, 2)
    assert files.read(files.write("three.m", MATPOWER), machines) == files.read(dyr=machines)


def test_a_matpower_case_can_state_its_frequency(files):
    assert (
        files.read(files.write("three.m", MATPOWER + "mpc.frequency = 50;"), round_rotors(1, 2)).frequency
        == 50
    )


def test_a_matpower_case_has_the_admittances_that_pandapower_gives_it(andes_cases, files, admittance):
    net = pandapower.networks.case14()
    pandapower.runpp(net, numba=False)
    grid = files.read(andes_cases / "matpower/case14.m", round_rotors(1, 2, 3, 6, 8))
    assert admittance(grid) == approx(net._ppc["internal"]["Ybus"].toarray(), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATPOWER + "mpc.branch(:, [BR_R BR_X]) = mpc.branch(:, [BR_R BR_X]) / 4;", "with code.*savecase"),
        (MATPOWER + "mpc = scale_load(1.5, mpc);", "with code, in 'mpc = scale_load"),
        (MATPOWER.replace("1.1 0.9];", "1.1 0.9] * 2;"), "with code"),
        (MATPOWER + "mpc.bus(3, 3) = 5;", "with code"),
        (MATPOWER.replace("function mpc", "function [baseMVA, bus]"), "format 1"),
        (MATPOWER.replace("100 20", "2*50 20"), "row 3 of mpc.bus"),
        (MATPOWER.replace("100 20", "NaN 20"), "no number for p0"),
        (MATPOWER.replace("mpc.branch", "mpc.lines"), "mpc.branch 0 times"),
        (MATPOWER.replace("2 3 0.01", "2 9 0.01"), "bus 9"),
        (MATPOWER + "mpc.dcline = [1 3 1 10 9];", "HVDC x 1"),
        (MATPOWER, "GENCLS x 1.*0.3 pu"),
    ],
)
def test_what_a_matpower_case_cannot_give_is_named(files, text, message):
    with pytest.raises(StvsError, match=message):
        files.read(files.write("three.m", text))


@pytest.fixture
def mixed_net():
    net = pandapower.create_empty_network(f_hz=50, sn_mva=10)
    high, tied, far, middle, low, dead = (
        pandapower.create_bus(net, kv) for kv in (110, 110, 110, 20, 10, 110)
    )
    pandapower.create_ext_grid(net, high, 1.02)
    pandapower.create_switch(net, high, tied, "b")
    for end in (far, far, dead):
        line = pandapower.create_line(net, tied, end, 20, "149-AL1/24-ST1A 110.0")
    pandapower.create_switch(net, dead, line, "l", closed=False)
    pandapower.create_transformer3w(net, far, middle, low, "63/25/38 MVA 110/20/10 kV", tap_pos=2)
    pandapower.create_load(net, middle, 20, 5, scaling=0.5)
    pandapower.create_load(net, middle, 20, 5, in_service=False)
    pandapower.create_gen(net, low, 5, 1.0, sn_mva=30)
    pandapower.create_shunt(net, far, -3)
    return net


def saved(files, net):
    return files.write("net.json", pandapower.to_json(net))


def test_a_pandapower_network_keeps_its_solution_and_its_buses(files, imbalance, mixed_net):
    grid = files.read(saved(files, mixed_net), round_rotors(0, 4))
    pandapower.runpp(mixed_net, numba=False)
    shown = [bus for bus in grid["Bus"] if bus["idx"] not in grid.internal_buses]
    assert [bus["v0"] for bus in shown] == approx(list(mixed_net.res_bus.vm_pu[:5]), abs=1e-5)
    assert imbalance(grid) < 1e-8
    assert (grid.frequency, grid.base_mva, grid["PV"][0]["Sn"]) == (50, 100, 30)
    assert [load["p0"] for load in grid["PQ"]] == [approx(0.1)]


@pytest.mark.parametrize("key", ["approximate", "ignore"])
@pytest.mark.parametrize(
    ("name", "add"),
    [
        ("storage", lambda net: pandapower.create_storage(net, 3, 4, 10)),
        ("ward", lambda net: pandapower.create_ward(net, 3, 2, 1, 1, 1)),
        ("xward", lambda net: pandapower.create_xward(net, 3, 2, 1, 1, 1, 1, 20, 1.0)),
        ("dcline", lambda net: pandapower.create_dcline(net, 2, 3, 3, 1, 0, 1.01, 1.0)),
    ],
)
def test_other_pandapower_elements_need_consent_and_leave_a_solved_grid(
    files, imbalance, mixed_net, name, add, key
):
    add(mixed_net)
    pair = saved(files, mixed_net), round_rotors(0, 4)
    with pytest.raises(StvsError, match=f"{name} x 1"):
        files.read(*pair)
    assert imbalance(files.read(*pair, **{key: [name]})) < 1e-8


def test_a_pandapower_network_without_a_solution_is_refused(files, mixed_net):
    mixed_net.load["p_mw"] = 1e4
    with pytest.raises(StvsError, match="no power flow"):
        files.read(saved(files, mixed_net))


def test_an_andes_workbook_its_json_and_its_raw_file_agree(andes_cases, files, admittance):
    folder = andes_cases / "kundur"
    raw = files.read(folder / "kundur.raw", folder / "kundur_full.dyr", ignore=["Toggle"])
    for name in ("kundur_full.xlsx", "kundur_full.json"):
        grid = files.read(folder / name, None, ignore=["Toggle"])
        assert admittance(grid) == approx(admittance(raw))
        assert [unit["Sn"] for unit in grid.generators] == [900] * 4
        for key in ("gen", "H", "xd", "Td10"):
            assert [each[key] for each in grid["GENROU"]] == [each[key] for each in raw["GENROU"]]
        assert len(grid["EXDC2"]) == len(grid["TGOV1"]) == 4


@pytest.fixture
def tables():
    """An ANDES case as people type it, relying on defaults."""
    return {
        "Bus": [{"idx": 1, "Vn": 220}, {"idx": 2, "Vn": 220}],
        "Line": [{"bus1": 1, "bus2": 2, "x": 0.2, "b2": 0.1, "Sn": 50}],
        "PQ": [{"idx": "L", "bus": 2, "p0": 0.5}],
        "Slack": [{"idx": "G", "bus": 1, "p0": 0.5}],
        "GENROU": [
            {"idx": idx, "bus": 1, "gen": "G", "Vn": 220, "gammap": share, "gammaq": share, "u": on}
            for idx, share, on in (("A", 0.6, 1), ("B", 0.4, 1), ("C", 1, 0))
        ],
        "SEXS": [{"syn": "B"}, {"syn": "C"}],
    }


def test_an_andes_case_is_put_on_the_system_base_with_one_generator_a_machine(files, tables):
    grid = files.read(files.write("case.json", json.dumps(tables)), None)
    assert (grid["Line"][0]["x"], grid["Line"][0]["bj"]) == approx(
        (0.1, 0.2)
    )  # its rating is 50 MVA at 110 kV
    assert [(unit["name"], unit["p0"]) for unit in grid.generators] == [("1", 0.3), ("1#2", 0.2)]
    assert [(machine["gen"], machine["gammap"]) for machine in grid["GENROU"]] == [("1", 1), ("1#2", 1)]
    assert [exciter["syn"] for exciter in grid["SEXS"]] == ["B"]


def test_a_workbook_with_blank_rows_and_numbers_as_text_equals_the_json(files, tables):
    with pd.ExcelWriter(files.folder / "case.xlsx") as workbook:
        for name, rows in tables.items():
            sheet = pd.DataFrame([{}, *({key: str(value) for key, value in row.items()} for row in rows)])
            sheet.rename(columns={"Vn": "VN "}).to_excel(workbook, sheet_name=name)
    assert files.read(files.folder / "case.xlsx", None) == files.read(
        files.write("case.json", json.dumps(tables)), None
    )


def workbook(files, tables, loads):
    """The case as a workbook whose PQ sheet has the rows `loads`."""
    book = openpyxl.Workbook()
    for name, records in tables.items():
        sheet = book.create_sheet(name)
        for row in loads if name == "PQ" else [[*records[0]], *([*each.values()] for each in records)]:
            sheet.append(row)
    book.save(files.folder / "case.xlsx")
    return files.folder / "case.xlsx"


@pytest.mark.parametrize(
    "loads",
    [
        [[], [None, "idx", "bus", "p0"], [None, "L", 2, 0.5]],
        [["Loads, summer"], [], ["IDX", "bus", "p0", "note"], ["L", 2, 0.5, "n/a", "checked"]],
        [[], ["bus", "p0"], ["2.0", "0.5"]],
    ],
    ids=["offset", "title and notes", "no idx"],
)
def test_a_sheets_table_may_stand_anywhere(files, tables, loads, caplog):
    (load,) = files.read(workbook(files, tables, loads), None)["PQ"]
    assert (load["bus"], load["p0"], caplog.text) == (2, 0.5, "")


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "n/a", "NaN", "=1/2"])
def test_a_cell_with_no_number_never_takes_the_default(files, tables, cell):
    with pytest.raises(StvsError, match=f"PQ, record 1: p0 must be a number, but is '{cell}'"):
        files.read(workbook(files, tables, [["bus", "p0"], [2, cell]]), None)


def test_a_column_that_is_not_read_is_named(files, tables, caplog):
    files.read(workbook(files, tables, [["bus", "p0", "q_0"], [2, 0.5, 0.1]]), None)
    assert "PQ has no parameter 'q_0'" in caplog.text
    with pytest.raises(StvsError, match="PQ has the column 'p0' twice"):
        files.read(workbook(files, tables, [["bus", "p0", "p0"], [2, 0.5, 0.6]]), None)


def test_a_title_is_never_taken_for_the_header_of_an_empty_table(files, tables):
    with pytest.raises(StvsError, match="PQ has nothing under its first row"):
        files.read(workbook(files, tables, [["Loads"], [None, "bus", "p0"], [None, 2, 0.5]]), None)


def test_the_system_base_is_read_under_any_case_of_header(files, tables):
    tables["_config"] = [{"Section": "System", "Key": "mva ", "Value": "200"}]
    assert files.read(workbook(files, tables, [["bus", "p0"], [2, 0.5]]), None)["PQ"][0]["p0"] == 1


def test_an_andes_network_takes_a_dyr_file(andes_cases, files):
    assert len(files.read(andes_cases / "wscc9/wscc9.xlsx", round_rotors(1, 2, 3))["GENROU"]) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"Fault": [{"bus": 2}], "ZIP": [{"pq": "L"}], "Motor3": [{"bus": 2}]},
            r'ignore = \["Fault", "Motor3", "ZIP"\]',
        ),
        ({"_config": [{"section": "PQ", "key": "p2p", "value": 1}]}, "load settings"),
        ({"_config": [{"section": "System", "key": "mva", "value": "100 MVA"}]}, "mva must be a number"),
        ({"_config": [{"section": "System", "key": "mva", "value": 0}]}, "must be above 0"),
        ({"GENROUX": [{"bus": 1}]}, "GENROUX x 1.*but it has GENROU"),
        ({"SEXS": [{"syn": "Z"}]}, "refers to SynGen Z"),
        ({"SEXS": [{"K": 10}]}, "SEXS, record 1.*syn"),
        ({"PQ": [{"bus": 2, "p0": "0,5"}]}, "p0 must be a number"),
        ({"Bus": [{"idx": "north", "Vn": 220}]}, "whole number"),
        ({"Line": [{"bus1": 1, "bus2": 2, "x": None}]}, "Line, record 1 has no x"),
        ({"Bus": [{"idx": 1}]}, "Bus, record 1 has no Vn"),
        ({"Bus": [{"idx": 1, "Vn": float("inf")}]}, "no voltage"),
        ({"PQ": 5}, "list of records"),
    ],
)
def test_what_an_andes_case_cannot_give_is_named(files, tables, change, message):
    with pytest.raises(StvsError, match=message):
        files.read(files.write("case.json", json.dumps(tables | change)), None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("case.sav", "x", r"takes a PSS/E \.raw"),
        ("case.json", "{", "not valid JSON"),
        ("case.json", "[1]", "neither an ANDES case"),
        ("case.xlsx", "x", "Excel workbook"),
        ("case.m", MATPOWER, "grid.dynamics"),
    ],
)
def test_the_wrong_kind_of_file_is_named(files, name, text, message):
    with pytest.raises(StvsError, match=message):
        files.read(files.write(name, text), None)


def test_a_huge_file_is_refused_before_it_is_read(files):
    with (path := files.write("huge.raw", "")).open("r+b") as file:
        file.truncate(readers.MAX_FILE_BYTES + 1)
    with pytest.raises(StvsError, match="too large"):
        files.read(path)
