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


class DyrLayout(NamedTuple):
    role: str
    layout: str
    positive: str = ""  # the values that must be above 0
    convert: Callable[[Record, Site], None] | None = None


# Each role as ANDES's group, and its links.
ROLES = {
    "exciter": ("Exciter", {"syn": "SynGen"}),
    "compensator": ("VoltComp", {"avr": "Exciter"}),
}

SATURATION = "E1 SE1 E2 SE2"
_DC = "TR KA TA TB TC VRMAX VRMIN KE TE {} TF1 _switch " + SATURATION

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
}
