"""The DYR models that ANDES lacks, each restated as the nearest one in `dyr_models`."""

from collections.abc import Callable
from typing import NamedTuple

from stvs_sim.grid.records import Record
from stvs_sim.readers.psse.dyr_models import MODELS, SATURATION

UNLIMITED = 999.0


class Substitute(NamedTuple):
    model: str
    loss: str  # completes "approximated by MODEL ..."; empty when the two are the same block diagram
    layout: str  # values that are in the other model's layout carry over
    derive: Callable[[Record], Record] = lambda _: {}  # the others


def _rectifier_exciter(given: Record) -> Record:
    bus_fed = not given["CSWITCH"]
    high, low = (given["VAMAX"], given["VAMIN"]) if bus_fed else (UNLIMITED, -UNLIMITED)
    unused = dict.fromkeys(("TR", "TC1", "TB1", "KC", "KF", "TF", "KLR", "ILR"), 0.0)
    limits = {"VRMAX": high, "VRMIN": low, "VIMAX": UNLIMITED, "VIMIN": -UNLIMITED}
    return unused | limits | {"TC": given["TATB"] * given["TB"]}


def _pi_exciter(given: Record) -> Record:
    lag = 100.0  # s; so long that the lag integrates
    gain = given["KA"] * lag * (given["KP"] or 1.0)
    return {"K": gain, "TB": lag, "TATB": given["TA1"] / lag, "TE": given["TA2"] + given["TA4"] + given["TE"]}


def _alternator_exciter(given: Record) -> Record:
    lag = max(given["TB"] - given["TC"], 0.0)  # what is left of the second lead-lag at low frequency
    return {"TC": given["TK"], "TB": given["TA"], "TA": lag, "KF": 0.0, "TF": 1.0}


_DC_2016 = f"_OEL _UEL TR KA TA TB TC VRMAX VRMIN KE TE KF TF1 {SATURATION} _VEMAX _VEMIN"
_UNBOUNDED = "without bounds on the exciter's voltage"
_FALLING_FLOOR = "with a lower limit that also falls with the field current"

SUBSTITUTES = {
    "IEEET2": Substitute(
        "ESAC5A", "", f"TR KA TA VRMAX VRMIN KE TE KF TF1 TF2 {SATURATION}", lambda _: {"TF3": 0.0}
    ),
    "IEEEX2": Substitute(
        "ESAC5A",
        "without the lead-lag TC, TB",
        f"TR KA TA _TB _TC VRMAX VRMIN KE TE KF TF1 TF2 {SATURATION}",
        lambda _: {"TF3": 0.0},
    ),
    "EXDC1": Substitute("IEEEX1", "with an output that does not vary with speed", MODELS["IEEEX1"].layout),
    "SCRX": Substitute(
        "ESST1A",
        "with the same ceiling, but a gain that does not fall with the bus voltage, and no crowbar",
        "TATB TB KA TA VAMIN VAMAX CSWITCH _rc/rfd",
        _rectifier_exciter,
    ),
    "EXPIC1": Substitute(
        "SEXS",
        "with the same PI gains and field limits, a constant supply and no rate feedback",
        "_TR KA TA1 _VR1 _VR2 TA2 _TA3 TA4 _VRMAX _VRMIN _KF _TF1 _TF2 EMAX EMIN _KE TE "
        f"{SATURATION} KP _KI _KC",
        _pi_exciter,
    ),
    "EXAC1A": Substitute(
        "EXAC1", "with rate feedback from the exciter's field current", MODELS["EXAC1"].layout
    ),
    "ESAC2A": Substitute(
        "EXAC2",
        "with a proportional field current limiter at VFEMAX",
        f"TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE VLR KH KF TF KC KD KE {SATURATION}",
        lambda _: {"KL": 4.0},
    ),
    "ESAC4A": Substitute("EXAC4", _FALLING_FLOOR, MODELS["EXAC4"].layout),
    "ESAC6A": Substitute(
        "EXAC1",
        "with one lead-lag, constant limits and no field current limiter",
        f"TR KA TA TK TB TC _VAMAX _VAMIN VRMAX VRMIN TE _VFELIM _KH _VHMAX _TH _TJ KC KD KE {SATURATION}",
        _alternator_exciter,
    ),
    "ESAC8B": Substitute(
        "AC8B",
        "with an exciter voltage that may turn negative",
        f"TR kP kI kD Td KA TA VRMAX VRMIN TE KE {SATURATION}",
        lambda _: {"KC": 0.0, "KD": 0.0, "VPMAX": UNLIMITED, "VPMIN": -UNLIMITED},
    ),
    # The 2016 edition of IEEE 421.5 added inputs for limiters, and bounds on the exciter's voltage.
    "DC1C": Substitute("ESDC1A", _UNBOUNDED, _DC_2016),
    "DC2C": Substitute("ESDC2A", _UNBOUNDED, _DC_2016),
    "AC1C": Substitute("ESAC1A", _UNBOUNDED, f"_OEL _UEL {MODELS['ESAC1A'].layout} _VFEMAX _VEMIN"),
    "AC4C": Substitute("EXAC4", _FALLING_FLOOR, f"_OEL _UEL {MODELS['EXAC4'].layout}"),
    "ST1C": Substitute("ESST1A", "without limiter inputs", f"_OEL {MODELS['ESST1A'].layout}"),
}


def restate(substitute: Substitute, given: Record) -> Record:
    """The values of a record of `substitute.model`."""
    wanted = MODELS[substitute.model].layout.split()
    return {name: value for name, value in given.items() if name in wanted} | substitute.derive(given)
