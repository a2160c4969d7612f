"""The DYR models that ANDES has: their place in a plant, their values in PSS/E's order, and conversions.

A layout uses ANDES's names. A converter changes the values in place into those of ANDES's record. ANDES puts
signals on the system base but forgets to convert some parameters, so converters rescale those.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from stvs_sim.grid.records import Record
from stvs_sim.readers.equipment import Equipment, Generator
from stvs_sim.readers.psse.dyr_records import DyrRecord


@dataclass
class Site:
    """Where a record applies. `losses` collects what its conversion cannot keep."""

    record: DyrRecord
    generator: Generator
    equipment: Equipment
    model: str  # of ANDES
    losses: list[str] = field(default_factory=list)

    @property
    def size(self) -> float:
        """The unit's rating, in pu of the system base."""
        return self.generator.mva / self.equipment.base_mva

    def require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise self.record.fields.error(f"{self.record.model} at bus {self.record.bus} needs {rule}.")

    def remote_bus(self, number: float) -> int | None:
        self.require(not number or number in self.equipment.buses, f"its remote bus {number:g} in service")
        return int(number) or None


def _scale(values: Record, names: str, factor: float) -> None:
    for name in names.split():
        values[name] *= factor


def _unit(values: Record, site: Site) -> None:
    values |= {"bus": site.generator.terminal, "gen": site.generator.name, "Sn": site.generator.mva}


def _exciter(values: Record, site: Site) -> None:
    if "E1" in values and not math.prod(values[name] for name in ("E1", "SE1", "E2", "SE2")):
        values |= {"E1": 0.0, "SE1": 0.0, "E2": 1.0, "SE2": 0.0}  # no saturation, as ANDES spells it
    for gain, lag in (("KF", "TF"), ("KF", "TF1"), ("KF1", "TF1"), ("kD", "Td")):
        if gain in values and values.get(lag) == 0:
            site.require(not values[gain], f"{lag} above 0, or {gain} = 0")
            values[lag] = 1.0


def _dc_exciter(values: Record, site: Site) -> None:
    _exciter(values, site)
    if not values["VRMAX"] and values["SE2"]:  # PSS/E then takes the limit that just reaches E2
        values["VRMAX"] = (values["SE2"] + max(values["KE"], 0)) * values["E2"]
        values["VRMIN"] = -values["VRMAX"]
    site.require(values["VRMAX"] > 0, "VRMAX above 0, or saturation points from which to find it")
    if not values["KE"] and site.model == "ESAC5A":
        site.losses.append("KE = 0 taken as it is, where PSS/E would trim KE to each operating point")


def _compound_exciter(values: Record, site: Site) -> None:
    _exciter(values, site)
    _scale(values, "KI XL" if "XL" in values else "KI", 1 / site.size)


def _static_exciter(values: Record, site: Site) -> None:
    _exciter(values, site)
    values |= {"UELc": 2, "VOSc": 1}  # with no limiter attached, its input must stay out of the summing point


def _compensator(values: Record, site: Site) -> None:
    _scale(values, "rc xc", 1 / site.size)


def _converter(values: Record, site: Site) -> None:
    site.require(values["Brkpt"] > values["Zerox"], "Brkpt above Zerox")
    site.require(values["Lvpnt1"] > values["Lvpnt0"], "Lvpnt1 above Lvpnt0")
    _unit(values, site)


def _electrical_controls(values: Record, site: Site) -> None:
    values["busr"] = site.remote_bus(values["busr"])


def _tabled_controls(values: Record, site: Site) -> None:
    """PSS/E ends a table of current limits at a pair of zeros. ANDES needs four rising points."""
    _electrical_controls(values, site)
    for axis in "pq":
        points = [(values[f"V{axis}{point}"], values[f"I{axis}{point}"]) for point in "1234"]
        points = [point for point in points if any(point)] or [(0.0, values["Imax"])]
        voltage, current = -1.0, 0.0
        for point, (given_voltage, given_current) in zip("1234", points + points[-1:] * 3, strict=False):
            if given_current < current and not site.losses:
                site.losses.append("current limits that never fall as the voltage rises")
            voltage, current = max(given_voltage, voltage + 1e-3), max(given_current, current)
            values |= {f"V{axis}{point}": voltage, f"I{axis}{point}": current}


def _plant_controls(values: Record, site: Site) -> None:
    _electrical_controls(values, site)
    ends = {values.pop("from_bus"), values.pop("to_bus")}
    if ends != {0}:
        circuit = site.record.fields.text(site.record.start + 3, "1")
        between = [branch for branch in site.equipment.branches if {branch.bus1, branch.bus2} == ends]
        found = [branch for branch in between if branch.id == circuit] or between
        site.require(len(found) == 1, "the branch that it monitors in service")
        values["line"] = found[0].name
    else:  # PSS/E then measures the unit's own output, and ANDES nothing
        compensation = (values["Rc"] or values["Xc"]) if values["VCFlag"] else values["Kc"]
        if (values["RefFlag"] and compensation) or (values["Fflag"] and (values["Ddn"] or values["Dup"])):
            site.losses.append("controls without power or current feedback, since it monitors no branch")
    _scale(values, "Kp Ki" if values["RefFlag"] else "emax emin dbd1 dbd2", site.size)
    _scale(values, "Qmax Qmin Pmax Pmin femax femin Ddn Dup", site.size)
    _scale(values, "Rc Xc Kc", 1 / site.size)
    values |= {name: values[name] or 1e-12 for name in ("Rc", "Xc")}  # at 0, ANDES takes the branch's own
    output = site.generator.power.real  # ANDES limits the change from it
    values |= {
        "Pmax": max(values["Pmax"] - output, 0.0),
        "Pmin": min(values["Pmin"] - output, 0.0),
        "PLflag": 1,
    }


def _drive_train(values: Record, site: Site) -> None:
    values["Freq1"] *= math.tau  # ANDES takes rad/s
    if not values["Htfrac"]:  # one mass
        site.model = "WTDS"
        values["D"] = values.pop("DAMP")
        del values["Htfrac"], values["Freq1"], values["Dshaft"]


class DyrLayout(NamedTuple):
    role: str
    layout: str
    positive: str = ""  # the values that must be above 0
    convert: Callable[[Record, Site], None] | None = None


# Each role as ANDES's group, and its links.
ROLES = {
    "exciter": ("Exciter", {"syn": "SynGen"}),
    "compensator": ("VoltComp", {"avr": "Exciter"}),
    "electrical controls": ("RenExciter", {"reg": "RenGen"}),
    "plant controls": ("RenPlant", {"ree": "RenExciter"}),
    "drive train": ("RenGovernor", {"ree": "RenExciter"}),
    "aerodynamics": ("RenAerodynamics", {"rego": "RenGovernor"}),
    "pitch controls": ("RenPitch", {"rea": "RenAerodynamics"}),
    "torque controls": ("RenTorque", {"rep": "RenPitch"}),
}

SATURATION = "E1 SE1 E2 SE2"
_DC = "TR KA TA TB TC VRMAX VRMIN KE TE {} TF1 _switch " + SATURATION
_VOLTAGE_DIP = "Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0"
_REACTIVE = "Tp QMax QMin VMAX VMIN Kqp Kqi Kvp Kvi"
_ACTIVE = "Tiq dPmax dPmin PMAX PMIN Imax Tpord"

MODELS = {
    "SEXS": DyrLayout("exciter", "TATB TB K TE EMIN EMAX", "K"),
    "IEEET1": DyrLayout(
        "exciter", f"TR KA TA VRMAX VRMIN KE TE KF TF _switch {SATURATION}", "KA", _dc_exciter
    ),
    "IEEET3": DyrLayout("exciter", "TR KA TA VRMAX VRMIN TE KF TF KP KI VBMAX KE", "KA", _compound_exciter),
    "IEEEX1": DyrLayout("exciter", _DC.format("KF1"), "KA", _dc_exciter),
    "EXDC2": DyrLayout("exciter", _DC.format("KF1"), "KA", _dc_exciter),
    "ESDC1A": DyrLayout("exciter", _DC.format("KF"), "KA", _dc_exciter),
    "ESDC2A": DyrLayout("exciter", _DC.format("KF"), "KA", _dc_exciter),
    "EXAC1": DyrLayout(
        "exciter", f"TR TB TC KA TA VRMAX VRMIN TE KF TF KC KD KE {SATURATION}", "KA", _exciter
    ),
    "EXAC2": DyrLayout(
        "exciter",
        f"TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE KL KH KF TF KC KD KE VLR {SATURATION}",
        "KA KB",
        _exciter,
    ),
    "EXAC4": DyrLayout("exciter", "TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC", "KA"),
    "ESAC1A": DyrLayout(
        "exciter", f"TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE {SATURATION} VRMAX VRMIN", "KA", _exciter
    ),
    "ESAC5A": DyrLayout(
        "exciter", f"TR KA TA VRMAX VRMIN KE TE KF TF1 TF2 TF3 {SATURATION}", "KA", _dc_exciter
    ),
    "AC8B": DyrLayout(
        "exciter",
        f"TR kP kI kD Td VPMAX VPMIN KA TA VRMAX VRMIN KC KD KE TE VFEMAX VEMIN {SATURATION}",
        "KA",
        _exciter,
    ),
    "EXST1": DyrLayout("exciter", "TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC KF TF", "KA", _exciter),
    "ESST1A": DyrLayout(
        "exciter",
        "_UEL _VOS TR VIMAX VIMIN TC TB TC1 TB1 KA TA VAMAX VAMIN VRMAX VRMIN KC KF TF KLR ILR",
        "KA",
        _static_exciter,
    ),
    "ESST3A": DyrLayout(
        "exciter",
        "TR VIMAX VIMIN KM TC TB KA TA VRMAX VRMIN KG KP KI VBMAX KC XL VGMAX THETAP TM VMMAX VMMIN",
        "KA KM",
        _compound_exciter,
    ),
    "ESST4B": DyrLayout(
        "exciter",
        "TR KPR KIR VRMAX VRMIN TA KPM KIM VMMAX VMMIN KG KP KI VBMAX KC XL THETAP",
        "",
        _compound_exciter,
    ),
    "IEEEVC": DyrLayout("compensator", "rc xc", "", _compensator),
    "REGCA1": DyrLayout(
        "source",
        "Lvplsw Tg Rrpwr Brkpt Zerox Lvpl1 Volim Lvpnt1 Lvpnt0 Iolim Tfltr Khv Iqrmax Iqrmin Accel",
        "",
        _converter,
    ),
    "REECA1": DyrLayout(
        "electrical controls",
        f"busr PFFLAG VFLAG QFLAG PFLAG PQFLAG {_VOLTAGE_DIP} Iqfrz Thld Thld2 {_REACTIVE} Vref1 {_ACTIVE} "
        "Vq1 Iq1 Vq2 Iq2 Vq3 Iq3 Vq4 Iq4 Vp1 Ip1 Vp2 Ip2 Vp3 Ip3 Vp4 Ip4",
        "Imax",
        _tabled_controls,
    ),
    "REECB1": DyrLayout(
        "electrical controls",
        f"busr PFFLAG VFLAG QFLAG PQFLAG {_VOLTAGE_DIP} {_REACTIVE} {_ACTIVE}",
        "Imax",
        _electrical_controls,
    ),
    "REPCA1": DyrLayout(
        "plant controls",
        "busr from_bus to_bus _circuit VCFlag RefFlag Fflag Tfltr Kp Ki Tft Tfv Vfrz Rc Xc Kc "
        "emax emin dbd1 dbd2 Qmax Qmin Kpg Kig Tp fdbd1 fdbd2 femax femin Pmax Pmin Tg Ddn Dup",
        "",
        _plant_controls,
    ),
    "WTDTA1": DyrLayout("drive train", "H DAMP Htfrac Freq1 Dshaft", "H", _drive_train),
    "WTARA1": DyrLayout("aerodynamics", "Ka theta0"),
    "WTPTA1": DyrLayout("pitch controls", "Kiw Kpw Kic Kpc Kcc Tp thmax thmin dthmax dthmin"),
    "WTTQA1": DyrLayout(
        "torque controls", "Tflag Kpp Kip Tp Twref Temax Temin p1 sp1 p2 sp2 p3 sp3 p4 sp4 Tn"
    ),
}
