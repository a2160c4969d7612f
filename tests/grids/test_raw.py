import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import stvs_sim
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.psse.raw import read_raw

TWELVE_RATINGS = ",0" * 12


def classical(*buses):
    return "".join(f"{bus} 'GENCLS' 1 5 0 /\n" for bus in buses)


def prefault_voltages(spec):
    case = Case.model_validate(
        {"grid": spec, "sweep": {"duration": 0.1, "step": 0.01}, "load": {"level": 1, "motor_share": 0}}
    )
    return stvs_sim.simulate(case, n=1).prefault_voltage[0]


@pytest.mark.parametrize(
    ("folder", "buses", "units"),
    [("ieee9_uqgrid", 9, 3), ("ieee39_uqgrid", 39, 10), ("wecc240_psid", 243, 140)],
)
def test_a_sample_balances_at_its_stored_solution(samples, files, imbalance, folder, buses, units):
    folder = samples / "cases" / folder
    grid = files.read(next(folder.glob("*.raw")), min(folder.glob("*.dyr")))
    assert (len(grid["Bus"]), len(grid.generators)) == (buses, units)
    assert imbalance(grid) < 1e-4


@pytest.mark.parametrize(
    ("raw", "dyr"), [("wecc/wecc.raw", "wecc/wecc_full.dyr"), ("npcc/npcc.raw", "npcc/npcc_full.dyr")]
)
def test_a_case_of_andes_balances_at_its_stored_solution(andes_cases, files, imbalance, raw, dyr):
    assert imbalance(files.read(andes_cases / raw, andes_cases / dyr)) < 1e-4


def test_versions_33_and_35_give_the_same_grid(samples, files, imbalance):
    folder, machines = samples / "cases" / "ieee14_v35_powsybl", classical(1, 2, 3, 6, 8)
    old, new = (files.read(folder / name, machines) for name in ("IEEE_14_bus.raw", "IEEE_14_bus_rev35.raw"))
    assert old == new
    assert new["Slack"][0]["Sn"] == 615
    assert imbalance(new) < 1e-4


def test_comment_lines_and_a_header_without_a_version_load(samples, files):
    folder = samples / "cases"
    large = files.read(
        folder / "ieee118_tdcosim/case118.raw", folder / "ieee118_tdcosim/case118.dyr", ignore=["STAB1"]
    )
    small = files.read(folder / "motor2_uqgrid/2bus_CIM5.raw", folder / "motor2_uqgrid/2bus_CIM5.dyr")
    assert (len(large["Bus"]), len(small["Bus"])) == (118, 2)


# One grid with a shunt, a switched shunt, a DC link and a transformer that has a correction table.
GENERATORS, LINES = (
    "1,'1',50,0,99,-99,1.02\n2,'1',50,0,99,-99,1.01",
    "1,2,'1',0.01,0.1,0.02\n1,3,'1',0.01,0.1,0.02",
)
TRANSFORMER = "2,3,0,'T2'\n0,0.1\n1.05,0,10,0,0,0,3,0,1.1,0.9,1.1,0.9,33,7\n1"
LINK, TABLE, LOAD = "1,1,5,100\n1,1\n3,1", "7,0,1,20,2", "3,'1',1,4,5,100,20"


def older(version):
    """The sections of that grid, in the order of `version`."""
    if version == 23:
        buses = "1,3,0,0,0,0,1,1.,0,'A',230,1\n2,2,0,0,0,0,1,1.,0,'B',230,1\n3,1,100,20,1,9,4,1.,0,'C',230,5"
        branches = f"{LINES}\n2,-3,'T2',0,0.1,0,0,0,0,1.05,10,0,0,0,0,1"
        return buses, GENERATORS, branches, "2,3,'T2',0,30,-30,1,1,0,7", "", LINK, "3,1,1.1,0.9,0,30", TABLE
    switched = "3,1,1.1,0.9,0,'',30" if version == 29 else "3,1,1.1,0.9,0,100.0,'',30"
    if version == 31:
        buses = "1,'A',230,3,1,1,1,1.0,0\n2,'B',230,2\n3,'C',230,1,4,5"
        return (
            buses,
            LOAD,
            "3,'1',1,1,9",
            GENERATORS,
            LINES,
            TRANSFORMER,
            "",
            LINK,
            "",
            TABLE,
            *[""] * 6,
            switched,
        )
    buses = "1,'A',230,3,0,0,1,1,1.0,0,1\n2,'B',230,2\n3,'C',230,1,1,9,4,5"
    return buses, LOAD, GENERATORS, LINES, TRANSFORMER, "", LINK, "", switched, TABLE


@pytest.mark.parametrize("header", ["0, 100.0, {}", "0 100.0 / PSS/E-{}.0", "0 100.0"])
@pytest.mark.parametrize("version", [23, 29, 30, 31])
def test_an_older_layout_gives_the_same_grid(files, version, header):
    text = header.format(version) + "\n\n\n" + "".join(f"{section}\n0\n" for section in older(version))
    newer = files.raw(
        bus=older(31)[0], load=LOAD, shunt="3,'1',1,1,9", branch=LINES, transformer=TRANSFORMER, dc=LINK,
        correction=TABLE, switched="3,1,0,1,1.1,0.9,0,100,'',30",
    )  # fmt: skip
    grid = files.read(text, ignore=["HVDC"])
    assert grid == files.read(newer, ignore=["HVDC"])
    assert [grid["Line"][2][key] for key in ("id", "x", "tap")] == ["T2", approx(0.15), 1.05]
    assert [(each["area"], each["zone"]) for each in (grid["Bus"][2], grid["PQ"][0])] == [(4, 5)] * 2


@pytest.mark.parametrize(
    ("folder", "buses", "megawatts"),
    [("ieee9_acmotor_gridpack", 9, 265), ("ieee39_rlgc", 43, 6261), ("ieee300_rlgc", 369, 22570)],
)
def test_a_sample_in_an_older_layout_loads(samples, files, folder, buses, megawatts):
    (path,) = (samples / "cases" / folder).glob("*.raw")
    equipment = read_raw(path, Consent(files.spec(path)))
    assert len(equipment.buses) == buses
    assert 100 * sum(load.power.real for load in equipment.loads) == approx(megawatts, abs=1)


def test_no_record_depends_on_the_base_of_the_file(files):
    def read(base):
        line = f"1,2,'1',0,{base / 1000},{2 / base},0,0,0,0,{5 / base}\n2,3,'1',0,0"
        return files.read(
            files.raw(base=base, branch=line, generator="1,'1',50,0,9,-9,1,0,80\n2,'1',0,0,9,0,1,0,80")
        )

    usual = read(100)
    for grid in map(read, (1, 1000)):
        assert grid.base_mva == 100
        for model, records in usual.devices.items():
            assert grid[model] == list(map(approx, records))


@pytest.mark.parametrize(
    ("generator", "version"),
    [
        ("0,250,0.002,0.2,0,0,1,1,100,200,10", 33),
        ("0,250,0.002,0.2,0,0,1,1,100,200,10,1,1,0,1,0,1,0,1,0,1,0", 34),
        ("0,0,250,0.002,0.2,0,0,1,1,100,200,10", 34),
        ("0,4,250,0.002,0.2,0,0,1,1,100,200,10", 35),
    ],
)
def test_each_version_has_its_own_columns(files, generator, version):
    ratings = ",'A NAME'" + TWELVE_RATINGS if version >= 34 else ",0,0,0"
    switched = "3,'1',1,0,1,1.1,0.9,0,0,100,'',30" if version == 35 else "3,1,0,1,1.1,0.9,0,100,'',30"
    grid = files.read(
        files.raw(
            version,
            generator=f"1,'1',50,0,99,-99,1.02,{generator}\n2,'1'",
            branch=f"+3,1,'2',0,0.3,0{ratings},0.01,0.02,0.03,0.04,1\n1,2,'2',0,0.3,0{ratings},0,0.5,0,0,0",
            switched=switched,
        )
    )
    assert [grid["Slack"][0][key] for key in ("Sn", "pmax", "pmin")] == [250, 2, 0.1]
    assert (grid["GENCLS"][0]["ra"], grid["GENCLS"][0]["xd1"]) == (0.002, 0.2)
    assert [line["name"] for line in grid["Line"]] == ["1-2", "1-3", "2-3", "3-1#2"]
    assert [(each["bus"], each["g"], each["b"]) for each in grid["Shunt"]] == [(3, 0, 0.3)]
    assert [grid["Line"][-1][key] for key in ("id", "gi", "bi", "gj", "bj")] == ["2", 0.01, 0.02, 0.03, 0.04]


@given(
    separator=st.sampled_from([",", " ", " , ", "\t", ",  "]),
    ending=st.sampled_from(["\n", "\r\n", "  \n", "\r"]),
    mark=st.sampled_from(["", "\ufeff", "@! IC, SBASE\n", "\n"]),
    aside=st.sampled_from(["", "@! I, NAME\n", "// 4,'OLD',230,1\n", "\n"]),
    name=st.sampled_from(["'TWO'", '"TWO"', "'A/B, C'", "'O'HARE'", "'MALMÖ'", "''", "'MILLERS'' RUN'"]),
    version=st.sampled_from([32, 33, 34, 35]),
)
def test_spelling_does_not_change_the_grid(files, separator, ending, mark, aside, name, version):
    text = (
        files.raw(version)
        .replace(",", separator)
        .replace("'TWO'", name)
        .replace("0 / END\n", f"0 / END\n{aside}")
    )
    assert files.read((mark + text).replace("\n", ending)) == files.read()


def test_names_in_a_windows_code_page_load(files):
    assert files.read(files.raw().replace("TWO", "MALMÖ").encode("cp1252")) == files.read()


def test_an_inductive_constant_impedance_load_lowers_the_voltage(files):
    plain = prefault_voltages(files.spec())
    loaded = prefault_voltages(files.spec(files.raw(load="+3,'2',1,1,1,0,0,0,0,0,-30")))
    assert loaded.sel(bus=3) < plain.sel(bus=3) - 0.01


def test_loads_are_taken_at_the_stored_voltage(files):
    raw = files.raw(bus="1,'',230,3\n2,'',230,2\n3,'',230,1,1,1,1,0.9", load="3,'1',1,1,1,10,1,20,2,30,-3")
    (load,) = files.read(raw)["PQ"]
    assert (load["p0"], load["q0"]) == approx((0.1 + 0.18 + 0.243, 0.01 + 0.018 + 0.0243))
    assert [load[key] for key in ("v0", "ip", "iq", "yp", "yq")] == approx([0.9, 0.2, 0.02, 0.3, 0.03])


def test_what_is_out_of_service_is_left_out_with_its_dynamics(files):
    raw = files.raw(
        bus="+4,'DEAD',230,4\n5,'SPARE',230,1",
        load="+3,'2',0,1,1,50,5\n4,'1',1,1,1,50,5",
        shunt="3,'1',0,0,50",
        generator="+2,'2',50,0,99,-99,1.01,0,100,0,0.2,0,0,1,0\n4,'1',10",
        branch="+3,4,'1',0,0.1",
    )
    assert (
        files.read(raw, files.machines + "2 'GENCLS' 2 5 0 /\n2 'PSS2A' 2 1 /\n" + classical(4))
        == files.read()
    )


def test_units_that_share_a_bus_keep_their_own_data_at_50_hz(files):
    raw = files.raw(frequency=50, generator="+2,' g',10,0,99,-99,1.05,0,30")
    grid = files.read(raw, files.machines + "2 'GENCLS' 'G ' 3 0 /")
    assert [(unit["name"], unit["Sn"], unit["v0"]) for unit in grid["PV"]] == [
        ("2", 100, 1.01),
        ("2#2", 30, 1.01),
    ]
    assert [grid["GENCLS"][1][key] for key in ("gen", "H", "fn")] == ["2#2", 3, 50]
    assert grid.frequency == 50


def test_a_solved_case_holds_its_solution_and_not_its_set_points(samples, files):
    folder = samples / "cases" / "ieee39_uqgrid"  # three of its units are at a reactive limit
    spec = files.spec(folder / "IEEE39_v33.raw", classical(*range(30, 40)))
    stored = [
        float(line.split(",")[7]) for line in (folder / "IEEE39_v33.raw").read_text().splitlines()[3:42]
    ]
    assert prefault_voltages(spec).values == approx(stored, abs=1e-4)


# One transformer of 200 MVA from 230 kV to 20 kV, tapped to 241.5 kV and 19.6 kV, in each way to write it.
@pytest.mark.parametrize(
    "record",
    [
        "3,4,0,'1',1,1,1,0.0012,-0.0016\n0.003,0.04\n1.05,0,30\n0.98",
        "3,4,0,'1',2,2,1,0.0012,-0.0016\n0.006,0.08,200\n241.5,0,30\n19.6",
        f"3,4,0,'1',3,3,2,120000,0.001\n1200000,{abs(0.006 + 0.08j)},200\n1.05,230,30\n1.0,19.6",
    ],
)
def test_transformer_codes_describe_the_same_two_port(files, admittance, record):
    grid = files.read(files.raw(bus="+4,'LOW',20,1", transformer=record))
    added = admittance(grid) - np.pad(admittance(files.read()), (0, 1))
    series, first, second = 1 / (0.003 + 0.04j), 1.05 * np.exp(1j * np.pi / 6), 0.98
    expected = [
        [series / 1.05**2 + 0.0012 - 0.0016j, -series / first.conjugate() / second],
        [-series / first / second, series / second**2],
    ]
    assert added[2:, 2:] == approx(np.array(expected))
    assert grid["Line"][-1]["trans"] == 1


@pytest.mark.parametrize(
    ("status", "windings"), [(0, []), (1, [1, 2, 3]), (2, [1, 3]), (3, [1, 2]), (4, [2, 3])]
)
def test_a_three_winding_transformer_is_a_star_of_its_windings_in_service(files, status, windings):
    record = f"1,2,3,'1',2,2,1,0,0,2,'',{status}\n0,0.3,100,0,1.0,200,0,0.2,50\n253\n230\n207"
    grid = files.read(files.raw(transformer=record))
    star = {1: (0.1, 1.1), 2: (0.2, 1.0), 3: (0.3, 0.9)}
    assert [line["bus1"] for line in grid["Line"][3:]] == windings
    for line in grid["Line"][3:]:
        assert (line["x"], line["tap"]) == approx(star[line["bus1"]])
    assert grid.internal_buses == [4] * bool(windings)


@pytest.mark.parametrize(
    ("version", "between", "table"),
    [(33, ",0,0,0,0,0", "7,0.9,1,1.1,2,0,0"), (35, TWELVE_RATINGS + ",0,0,0", "7,0.9,1,0,1.1,2,0,0,0,0")],
)
def test_an_impedance_correction_table_scales_the_transformer(files, version, between, table):
    record = f"1,3,0\n0,0.1\n1.05,0,0{between},1.1,0.9,1.1,0.9,33,7\n1"
    assert files.read(files.raw(version, transformer=record, correction=table))["Line"][-1]["x"] == approx(
        0.175
    )


def test_switches_ties_and_series_capacitors_are_not_faultable_lines(files):
    switches = f"1,2,'S',0.0001{TWELVE_RATINGS},1\n1,3,'S',0.0001{TWELVE_RATINGS},0"
    grid = files.read(files.raw(35, branch="+1,3,'2',0,0\n2,3,'2',0,-0.02", switch=switches))
    assert [(line["x"], line["trans"]) for line in grid["Line"][3:]] == [(1e-5, 1), (-0.02, 1), (1e-4, 1)]


def after_opening(files, raw, *elements, engine="compiled"):
    """The voltages just before and after."""
    events = [{"at": 0, "open": element} for element in elements]
    case = {
        "grid": files.spec(raw, classical(1, 2)),
        "sweep": {"duration": 0.05, "step": 0.04},
        "load": {"level": 1, "motor_share": 0},
        "contingency": [{"name": "opening", "events": events}],
    }
    return stvs_sim.simulate(Case.model_validate(case), engine=engine, jobs=1).voltage[0, [0, -1]].values


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_the_shunts_at_a_lines_ends_leave_with_it(files, engine):
    def voltages(line, shunt=""):
        return after_opening(
            files, files.raw(branch=f"+1,3,'B',0,0.2,{line}", shunt=shunt), "line 1-3 B", engine=engine
        )

    at_its_ends = voltages("0,0,0,0,0,0.1,0,0.1")
    assert at_its_ends == approx(voltages("0.2"), abs=2e-4)
    at_one_end, at_the_bus = voltages("0,0,0,0,0,0,0,0.2"), voltages("0", "3,'1',1,0,20")
    assert at_one_end[0] == approx(at_the_bus[0], abs=2e-4)
    assert at_one_end[1, 2] < at_the_bus[1, 2] - 0.02


def test_a_winding_goes_by_its_buses_and_circuit(files):
    raw = files.raw(
        bus="+4,'',20,1",
        load="+4,'1',1,1,1,10",
        transformer="1,3,4,'T7'\n0,0.3,100,0,0.3,100,0,0.3,100\n1\n1\n1",
    )
    assert after_opening(files, raw, "winding 4-3-1 T7")[1, 3] == 0
    assert after_opening(files, raw, "winding 3-1-4")[1, 3] > 0.9
    with pytest.raises(StvsError, match="'winding 1-3-4 t7'"):
        after_opening(files, raw, "transformer 1-3-4 T7")


def test_a_step_up_in_the_generator_record_keeps_the_solution(samples, files, imbalance):
    folder = samples / "cases" / "ieee9_uqgrid"
    text = (
        (folder / "ieee9_v33.raw")
        .read_text()
        .replace("2.10000E-1, 0.00000E+0, 0.00000E+0,1.00000", "0.21,0.003,0.12,1.04", 1)
    )
    grid = files.read(text, folder / "ieee9bus.dyr")
    assert grid.internal_buses == [grid["PV"][0]["bus"]] == [grid["GENROU"][1]["bus"]]
    assert grid["Line"][-1]["x"] == approx(0.12 * 100 / 310)
    assert imbalance(grid) < 1e-4


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace(" 33,", " 26,"), "line 1.*version 26"),
        (lambda text: text.replace(" 33,", " 36,"), "version 36"),
        (
            lambda text: text.replace("230,3", "230,3,0.0,0.0,1,1,1.0,0.0,1"),
            "version 30, but the header says 33",
        ),
        (
            lambda text: text.replace("100,20", "125,000,20.0,0.0,0.0,0.0,0.0,1"),
            "line 8: field 12.*comma typed",
        ),
        (lambda text: text.replace("100,20", "125,5,20,0,0,0,0,1,1,0"), "line 8: this record has 15 fields"),
        (lambda text: text.replace("50,0,99", "50,5,0,99"), "line 11: field 8.*comma typed"),
        (lambda text: text.replace("0.1,0.02", "0,1,0.02,0,0,0,0.0,0.0,0.0,0.0,1"), "line 14: field 14"),
        (lambda text: "1" + text[1:], "IC = 1"),
        (lambda text: "", "empty"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text[: text.index("2,3,'1'")], "ends in its branch data"),
        (lambda text: text.replace("100,20", "1OO,20"), "line 8: field 6 must be a number, but is '1OO'"),
        (lambda text: text.replace("100,20", "nan,20"), "line 8: field 6"),
        (lambda text: text.replace("2,3,'1'", "2,7,'1'"), "line 16: this branch is at bus 7"),
        (lambda text: text.replace("2,3,'1'", "2,2,'1'"), "bus 2 to itself"),
        (lambda text: text.replace("2,'TWO'", "1,'TWO'"), "line 5: bus 1 is defined twice"),
        (lambda text: text.replace("2,'1',50", "1,'1',50"), "two generators at bus 1"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(files, edit, message):
    with pytest.raises(StvsError, match=message):
        files.read(edit(files.raw()))


@given(data=st.data())
def test_damage_never_gives_a_traceback(files, data):
    text = files.raw(35, transformer="1,2,3,'1',2,3,2,9,0.1\n9,0.3,100,9,1,200,9,0.2,50\n253\n230\n207")
    at = data.draw(st.integers(0, len(text)))
    damaged = (
        text[:at] + data.draw(st.text("0-1,'/\n .x", max_size=3)) + text[at + data.draw(st.integers(0, 9)) :]
    )
    try:
        grid = files.read(damaged)
    except StvsError as error:
        assert "grid." in str(error)
    else:
        assert len(grid["Slack"]) == 1
