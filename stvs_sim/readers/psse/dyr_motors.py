"""CIM5BL records, each of which makes a whole load one induction motor."""

from pydantic import ValidationError

from stvs_sim.case.load import Motor
from stvs_sim.common.validation import describe
from stvs_sim.grid.records import Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Equipment, Load
from stvs_sim.readers.psse.dyr_records import DyrRecord

_LAYOUT = "IT RA XA XM R1 X1 R2 X2 E1 SE1 E2 SE2 MBASE PMULT H VI TI TB D _TNOM"


def read_motor(record: DyrRecord, load: Load, equipment: Equipment, consent: Consent) -> Record:
    """The fields of `stvs_sim.case.Motor`, but for `share`."""
    given = record.parameters(_LAYOUT)
    resistance, reactance, losses = given["R1"], given["X1"], []
    if given["R2"] > 0:
        losses.append("one cage that matches the two at running slip")
        # The shares of the rotor current at low slip. In a type 2 circuit, all of it passes X1.
        second = given["R1"] / (given["R1"] + given["R2"])
        resistance *= 1 - second
        reactance = reactance * (1 if given["IT"] == 2 else (1 - second) ** 2) + given["X2"] * second**2
    if given["E1"] * given["SE1"] * given["E2"] * given["SE2"]:
        losses.append("no saturation")
    if (exponent := min(max(round(given["D"]), 0), 2)) != given["D"]:
        losses.append("the nearest torque exponent of 0, 1 and 2")
    if losses:
        consent.replace(record.model, f"bus {load.bus}", f"a motor with {' and '.join(losses)}")

    megawatts = load.power.real * equipment.base_mva
    rating = given["MBASE"] or given["PMULT"] * megawatts
    if min(rating, megawatts) <= 0:
        raise record.fields.error(
            f"{record.model} needs a load that draws power, and MBASE or PMULT above 0."
        )
    delay = max(given["TI"] + given["TB"], 0.1) / equipment.frequency  # the relay's and the breaker's cycles
    fields = {
        "rs": given["RA"], "xs": given["XA"], "xm": given["XM"], "rr": resistance, "xr": reactance,
        "inertia": given["H"], "torque_exponent": exponent, "load_factor": megawatts / rating,
        "trips": [{"voltage": given["VI"], "delay": delay, "share": 1.0}] if given["VI"] > 0 else [],
    }  # fmt: skip
    try:
        Motor.model_validate(fields)
    except ValidationError as error:
        raise record.fields.error(describe(error, f"this {record.model}")) from None
    return fields
