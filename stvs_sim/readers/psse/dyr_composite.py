"""The constants of CMLD, ACMT, IEEL and LVSH records, as the tables that a case file has for the same things."""

from collections.abc import Sequence
from typing import Any

from stvs_sim.case.composite import feeder_data

Given = dict[str, float]

_MOTOR = "Mtyp LF Ra Ls Lp Lpp Tpo Tppo H Etrq Vtr1 Ttr1 Ftr1 Vrc1 Trc1 Vtr2 Ttr2 Ftr2 Vrc2 Trc2"
ACMT = (
    "Tstall Trestart Tv Tf CompLF CompPF Vstall Rstall Xstall LFadj Kp1 Np1 Kq1 Nq1 Kp2 Np2 Kq2 Nq2 Vbrk Frst "
    "Vrst CmpKpf CmpKqf Vc1off Vc2off Vc1on Vc2on Tth Th1t Th2t Fuvr UVtr1 Ttr1 UVtr2 Ttr2"
)
CMLD1 = (
    "MVA Bss Rfdr Xfdr Fb Xxf Tfixhs Tfixls LTC Tmin Tmax Step Vmin Vmax TD TC Rcmp Xcmp FmA FmB FmC FmD Fel "
    "PFel Vd1 Vd2 PFs P1e P1c P2e P2c Pfrq Q1e Q1c Q2e Q2c Qfrq "
    + " ".join(f"{name}{motor}" for motor in "ABC" for name in _MOTOR.split())
    + f" {ACMT}"
)
CMLD2 = f"{CMLD1} Frcel"
IEEL = "a1 a2 a3 a4 a5 a6 a7 a8 n1 n2 n3 n4 n5 n6"
LVSH = "JBUS V1 T1 F1 V2 T2 F2 V3 T3 F3 TB"


def _fill(given: Given, suffix: str = "", **keys: str) -> dict[str, Any]:
    """Each key with the value of the constant that it names, or a list for several."""
    values = {key: [given[name + suffix] for name in names.split()] for key, names in keys.items()}
    return {key: each if len(each) > 1 else each[0] for key, each in values.items()}


def _stages(given: Given, numbers: Sequence[str], **keys: str) -> list[dict[str, Any]]:
    return [_fill(given, number, **keys) for number in numbers]


def compressors(given: Given) -> dict[str, Any]:
    curves = {f"{k}{part}{side}": f"{k.upper()}{part}{side}" for k in "kn" for part in "pq" for side in "12"}
    table = _fill(
        given,
        **curves,
        load_factor_sensitivity="LFadj", power_factor="CompPF", break_voltage="Vbrk",
        active_frequency="CmpKpf", reactive_frequency="CmpKqf", frequency_lag="Tf", voltage_lag="Tv",
        stall_voltage="Vstall", stall_delay="Tstall", stall_resistance="Rstall", stall_reactance="Xstall",
        restart_share="Frst", restart_voltage="Vrst", restart_delay="Trestart",
        thermal_constant="Tth", thermal_trip="Th1t Th2t", relay_share="Fuvr",
        contactors_open="Vc2off Vc1off", contactors_close="Vc2on Vc1on",
    )  # fmt: skip
    relays = _stages(given, "12", voltage="UVtr", delay="Ttr")
    return table | {"load_factor": given["CompLF"] or 1.0, "relays": relays}


def composite(given: Given) -> dict[str, Any]:
    """Parts that the record leaves out get stock data, since files fill theirs with anything."""
    table = _fill(
        given,
        substation_shunt="Bss", feeder_reactance="Xfdr", compensation_share="Fb", transformer_reactance="Xxf",
    )  # fmt: skip
    table |= {"mva": max(given["MVA"], 0), "loading": abs(given["MVA"]) or 0.8}
    table["feeder_resistance"] = given["Rfdr"] if given["Xfdr"] else 0.0
    table["regulated"] = bool(given["LTC"] and given["Xxf"])
    if given["Xxf"]:
        table |= _fill(given, fixed_taps="Tfixhs Tfixls")
    if table["regulated"]:
        table |= _fill(given, tap_limits="Tmin Tmax", tap_step="Step", voltage_band="Vmin Vmax")

    electronic = _fill(given, power_factor="PFel", dropout="Vd2 Vd1")
    parts = {f"motor_{letter.lower()}": (f"Fm{letter}", _motor(given, letter)) for letter in "ABC"}
    parts["air_conditioner"] = "FmD", compressors(given)
    parts["electronic"] = "Fel", electronic | {"reconnect_share": given.get("Frcel", 1.0)}
    stock = feeder_data("mixed")
    for key, (share, values) in parts.items():
        table[key] = (values if given[share] else stock[key]) | {"share": given[share]}

    table["static"] = {}
    if sum(given[share] for share, _ in parts.values()) < 1 - 1e-9:
        table["static"] = _fill(given, power_factor="PFs", active_frequency="Pfrq", reactive_frequency="Qfrq")
        for part, letter in (("active", "P"), ("reactive", "Q")):
            weights = given[f"{letter}1c"], given[f"{letter}2c"]
            table["static"][part] = [*weights, 1 - sum(weights)]
            table["static"][f"{part}_exponents"] = [given[f"{letter}1e"], given[f"{letter}2e"], 0]
    return table


def _motor(given: Given, letter: str) -> dict[str, Any]:
    table = _fill(
        given, letter,
        load_factor="LF", rs="Ra", ls="Ls", lp="Lp", lpp="Lpp", tpo="Tpo", tppo="Tppo", inertia="H",
        torque_exponent="Etrq",
    )  # fmt: skip
    if not table["lpp"] * table["tppo"]:  # a single cage
        table["lpp"] = table["lp"]
    trips = _stages(
        given, [f"1{letter}", f"2{letter}"],
        voltage="Vtr", delay="Ttr", share="Ftr", reconnect_voltage="Vrc", reconnect_delay="Trc",
    )  # fmt: skip
    return table | {"trips": trips}


def polynomial(given: Given) -> dict[str, Any]:
    return _fill(
        given,
        active="a1 a2 a3", active_exponents="n1 n2 n3", active_frequency="a7",
        reactive="a4 a5 a6", reactive_exponents="n4 n5 n6", reactive_frequency="a8",
    )  # fmt: skip


def shedding(given: Given) -> dict[str, Any]:
    return {"stages": _stages(given, "123", voltage="V", delay="T", share="F"), "breaker_delay": given["TB"]}
