"""CIM5 and CIM6 records, each of which makes a whole load one induction motor."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from stvs_sim.grid.records import Record

_CIRCUIT = "IT RA XA XM R1 X1 R2 X2 E1 SE1 E2 SE2 MBASE PMULT H VI TI TB"
LAYOUTS = {"CIM5": f"{_CIRCUIT} exponent _TNOM", "CIM6": f"{_CIRCUIT} A B D exponent C0 _TNOM"}
MAX_LOAD_FACTOR = 1.5


def motor_values(
    given: Record, megawatts: float, frequency: float, refusal: Callable[[str], Exception]
) -> Record:
    """The parameters of `DoubleCageMotor`. CIM5's load torque is CIM6's last term."""
    given = {"A": 0.0, "B": 0.0, "C0": 0.0, "D": 1.0} | given
    rating = given["MBASE"] or given["PMULT"] * megawatts
    saturates = given["E1"] * given["SE1"] * given["E2"] * given["SE2"] > 0
    needs = {
        "IT to be 1 or 2": given["IT"] in (1, 2),
        "XM, R1, X1 and H above 0": min(given[name] for name in ("XM", "R1", "X1", "H")) > 0,
        "no negative impedance or delay": min(given[name] for name in ("RA", "XA", "R2", "X2", "TI", "TB"))
        >= 0,
        "R2 and X2 both above 0, or both 0 for a single cage": (given["R2"] > 0) == (given["X2"] > 0),
        "a saturation that rises with the voltage": not saturates
        or (given["E2"] - given["E1"]) * (given["SE2"] - given["SE1"]) > 0,
        "MBASE or PMULT above 0": rating > 0,
        f"a rating near its load of {megawatts:.4g} MW": megawatts <= MAX_LOAD_FACTOR * rating,
        "a load torque above 0 at full speed": sum(given[name] for name in ("A", "B", "C0", "D")) > 0,
        "a torque exponent of 0 or more": given["exponent"] >= 0,
    }
    for need, holds in needs.items():
        if not holds:
            raise refusal(need)
    kept = {name: given[name] for name in ("E1", "SE1", "E2", "SE2", "A", "B", "C0", "D", "exponent", "VI")}
    cycles = {name: given[name] / frequency for name in ("TI", "TB")}
    others = {"rs": given["RA"], "inertia": given["H"], "load_factor": megawatts / rating}
    return kept | cycles | others | _cages(given, 2 * math.pi * frequency)


def _cages(given: Record, angular_frequency: float) -> Record:
    """The rotor circuit as two uncoupled modes, each with a reactance and an open-circuit time constant.

    In type 1 the cages are in parallel. In type 2, both pass their current through X1.
    """
    count = 2 if given["R2"] else 1
    mutual = given["XM"] + given["X1"] * (given["IT"] == 2)
    own = given["XM"] + given["X1"], mutual + given["X2"]
    reactances = np.array([[own[0], mutual], [mutual, own[1]]])[:count, :count]
    lags, shapes = eigh(reactances, np.diag([given["R1"], given["R2"]][:count]))
    modes = (given["XM"] * shapes.sum(axis=0)) ** 2 / lags
    values = {"xpp": given["XA"] + given["XM"] - modes.sum(), "x2": 0.0, "t2": 1.0}
    for cage, (reactance, lag) in enumerate(zip(modes[::-1], lags[::-1], strict=True), start=1):
        values |= {f"x{cage}": reactance, f"t{cage}": lag / angular_frequency}
    return values
