import logging
import tomllib

import pytest
from pytest import approx

from stvs_sim import Simulator
from stvs_sim.case import Case
from stvs_sim.common.errors import StvsError

EXCITER = "2 'SEXS' 1 0.1 10 100 0.05 -4 5 /\n"
STABILISER = "2 'IEEEST' 1 1 0 0 0 0 0 0 0 1 1 1 1 5 5 3 0.1 -0.1 0 0 /\n"


def refusal(files, *grid, **keys):
    """The message, and the lines of TOML that end it."""
    with pytest.raises(StvsError) as raised:
        files.read(*grid, **keys)
    return str(raised.value), tomllib.loads(str(raised.value).split("instead):")[1])


# A valve curve, a second machine and a model that is missing.
LOSSY = (
    f"1 'WSIEG1' 1 0 0 20 0 0 0.1 1 -1 1 0 0.3 1{' 0' * 10} 0.001{' 0' * 13} /\n"
    f"2 'IEEEG1' 1 1 1 20 0 0 0.1 1 -1 1 0 0.3 1{' 0' * 10} /\n2 'ESST9Z' 1 0 /\n"
)


def test_one_message_lists_every_model_and_its_lines_are_enough(files):
    pair = None, files.machines + LOSSY
    message, lines = refusal(files, *pair)
    assert all(f"{model} x 1" in message for model in ("IEEEG1", "WSIEG1", "ESST9Z"))
    assert lines == {"approximate": ["IEEEG1", "WSIEG1"], "ignore": ["ESST9Z"]}
    grid = files.read(*pair, **lines)
    assert [len(grid[model]) for model in ("IEEEG1", "WSIEG1")] == [1, 1]
    assert [sentence.split()[0] for sentence in grid.consents] == ["IEEEG1", "WSIEG1", "ESST9Z"]


def test_the_lines_keep_the_consent_already_given(files):
    message, lines = refusal(files, None, files.machines + LOSSY, approximate=["wsieg1", "ESST9Z"])
    assert "WSIEG1 x" not in message
    assert lines == {"approximate": ["wsieg1", "ESST9Z", "IEEEG1"], "ignore": ["ESST9Z"]}


@pytest.mark.parametrize(
    ("sections", "dyr", "lines", "says"),
    [
        ({"bus": "+4,'',230,1", "load": "+4,'1',1,1,1,5"}, "", {"ignore": ["islands"]}, "around bus 4"),
        ({"generator": "+2,'2',20"}, "", {"approximate": ["generators without dynamics"]}, "2#2"),
        ({"generator": "+3,'1',20"}, "", {"ignore": ["generators at load buses"]}, "bus 3"),
        ({"dc": "'DC',1,5,100\n1,1\n3,1\n'BLOCKED',0\n1,1\n2,1"}, "", {"ignore": ["HVDC"]}, "HVDC x 1"),
        ({"vsc": "'VSC',1\n1,1\n3,2", "mtdc": "'M',1,1,0,1\n2,4\n1,2"}, "", {"ignore": ["HVDC"]}, "HVDC x 2"),
        ({"facts": "'STATCOM',3,0,1"}, "", {"ignore": ["FACTS"]}, "solved case"),
        ({"gne": "'G','MODEL',1,3,2,1,0,1,1,3\n0, 1.5\n0"}, "", {"ignore": ["GNE"]}, "GNE x 1"),
        ({"induction": "3,'1',1"}, "", {"ignore": ["induction machines"]}, "bus 3"),
        (
            {"version": 35, "load": "3,'1',1,1,1,100,20,0,0,0,0,1,1,0,30,0,1"},
            "",
            {"approximate": ["distributed generation"]},
            "bus 3",
        ),
        ({}, "9 'SEXS' 1 1 1 1 1 0 5 /", {"ignore": ["unattached records"]}, "line 3"),
        ({}, STABILISER, {"ignore": ["unattached records"]}, "its IEEEST"),
        ({}, EXCITER.replace("2", "1", 1), {"ignore": ["unattached records"]}, "its SEXS"),
        ({}, EXCITER * 2, {"ignore": ["repeated records"]}, "line 3"),
        ({}, "Line 'Toggle' Line_8 2.0 /", {"ignore": ["TOGGLE"]}, "[fault]"),
        ({}, "3 'CLODBL' 1 30 30 0 0 10 1 0 0.1 /", {"ignore": ["CLODBL"]}, "[load]"),
        ({}, "2 'ESST2A' 1 0 /\n" + STABILISER, {"ignore": ["ESST2A"]}, "ESST2A x 1"),
    ],
)
def test_nothing_is_dropped_or_replaced_in_silence(files, sections, dyr, lines, says):
    pair = files.raw(**sections), files.machines + dyr
    message, asked = refusal(files, *pair)
    assert asked == lines
    assert says in message
    assert any(
        sentence.startswith(*next(iter(lines.values()))) for sentence in files.read(*pair, **lines).consents
    )


def test_one_message_also_asks_for_relaxed_limits(files):
    def simulator(**lines):
        dyr = files.machines + "2 'SEXS' 1 0.1 10 100 0.05 0 1.1 /\n2 'NOSUCH' 1 0 /\n"
        case = {"grid": files.spec(dyr=dyr, **lines), "load": {"motor_share": 0}, "sweep": {"step": 0.04}}
        return Simulator(Case.model_validate(case), engine="andes")

    with pytest.raises(StvsError, match=r"NOSUCH x 1(.|\n)*SEXS 2 needs") as raised:
        simulator()
    lines = tomllib.loads(str(raised.value).split("instead):")[1])
    assert lines == {"ignore": ["NOSUCH"], "relax_limits": ["SEXS"]}
    assert "SEXS" in simulator(**lines).attrs["consents"]


def test_a_model_that_runs_can_be_ignored_and_takes_its_dependants_along(files):
    grid = files.read(dyr=files.machines + EXCITER + STABILISER, ignore=["SEXS"])
    assert grid.devices == files.read().devices
    assert grid.consents == [
        "IEEEST x 1 (line 4) ignored: what it acts on is ignored.",
        "SEXS x 1 (line 3) ignored.",
    ]


def test_consent_that_changes_nothing_gets_a_warning(files, caplog):
    with caplog.at_level(logging.WARNING):
        assert files.read(ignore=["STAB1"]).consents == []
    assert "STAB1" in caplog.text


def test_stand_ins_keep_the_stored_solution(samples, files, imbalance):
    folder = samples / "cases" / "ieee9_uqgrid"
    lines = (folder / "ieee9_v33.raw").read_text().splitlines()
    lines = [line for line in lines if not line.startswith("     5,     7")]  # a DC link carries its power
    lines.insert(lines.index("0 / END OF AREA DATA, BEGIN TWO-TERMINAL DC DATA") + 1, "'DC',1,5,85\n7,1\n5,1")
    grid = files.read(
        "\n".join(lines),
        "2 'GENCLS' 1 5 0 /\n3 'GENCLS' 1 5 0 /",
        approximate=["HVDC", "generators without dynamics"],
    )
    assert {shunt["bus"]: shunt["g"] for shunt in grid["Shunt"]} == approx(
        {7: 0.82, 5: -0.85, 1: -0.66}, abs=0.01
    )
    assert grid["Slack"][0]["name"] == "2"
    assert imbalance(grid) < 1e-4


def test_a_stand_in_draws_the_power_that_reaches_it_over_a_tie(samples, files):
    folder = samples / "cases" / "ieee9_uqgrid"
    text = (
        (folder / "ieee9_v33.raw").read_text().replace("     5,'1 ',1,", "5,'1',0,")
    )  # the device takes its place
    for section, record in (
        ("BUS", "50,'',230,1,1,1,1,0.99563,-3.9888"),
        ("BRANCH", "5,50,'1',0,0"),
        ("FACTS", "'F',50"),
    ):
        text = text.replace(f"0 / END OF {section}", f"{record}\n0 / END OF {section}")
    (shunt,) = files.read(text, folder / "ieee9bus.dyr", approximate=["FACTS"])["Shunt"]
    assert (shunt["bus"], shunt["g"], shunt["b"]) == approx(
        (50, 1.25 / 0.99563**2, -0.5 / 0.99563**2), abs=1e-3
    )
