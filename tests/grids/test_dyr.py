import logging

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stvs_sim.common.errors import StvsError
from stvs_sim.devices.registry import dyr_models

SEXS = "2 'SEXS' 1 0.1 10 100 0.05 -4 5 /\n"
CONVERTER = "1 'GENCLS' 1 5 0 /\n2 'REGCA1' 1 1 0.02 10 0.9 0.4 1.22 1.2 0.8 0.4 -1.3 0.02 0.7 99 -99 0.7 /\n"
REECA1 = """2 'REECA1' 1 0 0 0 0 0 0 0.9 1.1 0.02 0 0 2 1 -1 0 0 0 0
    0.02 1 -1 1.1 0.9 0 0 0 0 0 0.02 9 -9 1 0 1.3 0.02"""


def test_every_model_that_andes_maps_is_read(andes_cases):
    table = yaml.safe_load((andes_cases.parent / "io" / "psse-dyr.yaml").read_text())
    for name, entry in table.items():
        if name not in ("Toggle", "Fault"):
            assert len(dyr_models()[name].layout) == len(entry["inputs"]) - 2, name


# ANDES's own table has these four in another order than PSS/E.
@pytest.mark.parametrize(
    ("model", "order"),
    [
        ("ESST1A", "UEL VOS TR VIMAX VIMIN TC TB TC1 TB1 KA TA VAMAX VAMIN VRMAX VRMIN KC KF TF KLR ILR"),
        ("ESAC1A", "TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE E1 SE1 E2 SE2 VRMAX VRMIN"),
        ("IEEET3", "TR KA TA VRMAX VRMIN TE KF TF KP KI VBMAX KE"),
        ("AC8B", "TR KPR KIR KDR TDR VPMAX VPMIN KA TA VRMAX VRMIN KC KD KE TE VFEMAX VEMIN E1 SE1 E2 SE2"),
    ],
)
def test_values_are_in_the_order_of_psse(files, model, order):
    values = {name: position for position, name in enumerate(order.split(), start=1)}
    (record,) = files.read(dyr=f"{files.machines}2 '{model}' 1 {' '.join(map(str, values.values()))} /")[
        model
    ]
    assert {name: value for name, value in values.items() if name != "UEL"}.items() <= record.items()


@given(
    separator=st.sampled_from([" ", ",", ", ", "\t", "\n", ",\r\n"]),
    model=st.sampled_from(["'SEXS'", "'SEXS  '", '"SEXS"', "SEXS", "'sexs'"]),
    unit=st.sampled_from(["1", "'1'", "'1 '"]),
    gain=st.sampled_from(["100", "100.", "0.10000E+03", "1D2", "+100"]),
    ending=st.sampled_from(["/", " / the unit's AVR / 2019", "\n/", ",/", " ,, /\n\x1a"]),
    aside=st.sampled_from(
        [
            "",
            "/ a comment\n",
            "@! a comment\n",
            "//2 'SEXS' 1 1 1\n//1 1 1 1 /\n",
            "/2 'SEXS' 1 1 1\n 1 1\n 1 1 /\n",
            "/2 'SEXS' 1 1 1\n/ 1 1 1 1\n",
        ]
    ),
)
def test_spelling_does_not_change_the_grid(files, separator, model, unit, gain, ending, aside):
    record = separator.join(["2", model, unit, "0.1", "10", gain, "0.05", "-4", "5"]) + ending
    assert files.read(dyr=f"{aside}{record}\n{files.machines}") == files.read(dyr=files.machines + SEXS)


@pytest.mark.parametrize("record", [SEXS, "2, 'SEXS', 1, 0.1, 10., 100., 0.05, -4., 5.,/\n"])
def test_zeros_that_pad_a_record_change_nothing(files, record):
    padded = record.replace("/", " 0 0.0 /")
    assert files.read(dyr=files.machines + padded) == files.read(dyr=files.machines + SEXS)


def test_a_converter_written_as_a_user_model_is_the_built_in_one(files):
    wrapped = CONVERTER.replace("'REGCA1' 1", "'USRMDL' 1 'REGCAU1' 101 1 1 14 3 4")
    assert files.read(dyr=wrapped) == files.read(dyr=CONVERTER)


def test_controls_find_their_own_converter_among_several_at_a_bus(files):
    second = CONVERTER.splitlines()[1].replace("'REGCA1' 1", "'REGCA1' W")
    dyr = f"{CONVERTER}{second}\n{REECA1.replace('1 0', 'W 0', 1)}{' 0' * 16} /"
    assert files.read(files.raw(generator="+2,'W',10"), dyr)["REECA1"][0]["reg"] == "REGCA1_2#2"


def test_short_tables_of_current_limits_are_continued_flat(files):
    (controls,) = files.read(dyr=f"{CONVERTER}{REECA1} 0.2 0.5 0.9 1.1{' 0' * 12} /")["REECA1"]
    assert [controls[f"Iq{point}"] for point in "1234"] == [0.5, 1.1, 1.1, 1.1]
    assert [controls[f"Ip{point}"] for point in "1234"] == [9999] * 4


def test_a_zero_regulator_limit_follows_from_saturation(files):
    (exciter,) = files.read(
        dyr=files.machines + "2 'IEEET1' 1 0 50 0.05 0 0 -0.05 0.5 0.1 1 0 3 0.1 4 0.3 /"
    )["IEEET1"]
    assert (exciter["VRMAX"], exciter["VRMIN"]) == approx((1.2, -1.2))


def test_a_stabiliser_filter_keeps_its_numerator(files):
    dyr = f"{files.machines}{SEXS}2 'IEEEST' 1 1 0 1.1 0.2 0 0 1.3 0.4 1 1 1 1 5 5 3 0.1 -0.1 0 0 /"
    (stabiliser,) = files.read(dyr=dyr)["IEEEST"]
    assert [stabiliser[f"A{number}"] for number in "123456"] == [0, 0, 1.1, 0.2, 1.3, 0.4]
    assert (stabiliser["avr"], stabiliser["busr"]) == ("SEXS_2", 2)


def test_impossible_reactances_get_a_warning(files, caplog):
    with caplog.at_level(logging.WARNING):
        files.read(dyr=files.machines.replace("0.25 0.2", "0.02 0.2"))
    assert "generator 2" in caplog.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("2 'SEXS' 1 0.1 10 100 /", "line 3: SEXS takes 6 values, but this record has 3"),
        (SEXS.replace("/", "") + SEXS, "line 3: .* closing / missing"),
        ("2 'ESST9Z' 1 1 2\n" + SEXS, "line 3: this runs on into a SEXS record"),
        ("Exciter data\n" + SEXS, "line 3: this runs on into a SEXS record"),
        ("2 'USRMDL' 1 'OURS' 4 0\n3 'USRLOD' 1 'CMLDBLU2' /", "line 3: this runs on into a USRLOD record"),
        (
            "2 'TGOV1' 1 0.05 0.2 1,1 0 1 2 0 /",
            "line 3: TGOV1 takes 7 .* has 8.* a comma typed for a decimal",
        ),
        (SEXS.replace("2", "2.0"), "line 3: SEXS starts with the number of its bus, not '2.0'"),
        (SEXS.replace(" ", "; "), "line 3: SEXS starts with the number of its bus, not '2;'"),
        (SEXS.replace("/", ""), "line 3: this record has no closing /"),
        (SEXS.replace("100", "1OO"), "line 3: field 6 must be a number"),
        (SEXS.replace("100", "0"), "line 3: SEXS at bus 2 needs K above 0"),
        ("0.1 10 100 /", "line 3: a DYR record starts with a bus"),
        ("2 'EXST1' 1 0 9 -9 1 1 50 0.02 5 -5 0 0.1 0 /", "TF above 0, or KF = 0"),
        (SEXS + "2 'IEEEST' 1 5 77" + " 1" * 17 + " /", "remote bus 77"),
    ],
)
def test_a_bad_record_is_refused_with_its_line(files, record, message):
    with pytest.raises(StvsError, match=message):
        files.read(dyr=files.machines + record)


def test_a_file_for_another_grid_is_refused(files):
    with pytest.raises(StvsError, match="belong together"):
        files.read(dyr="30 'GENCLS' 1 5 0 /")
