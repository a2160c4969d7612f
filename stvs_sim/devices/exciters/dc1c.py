"""DC1C and DC2C, which bound the voltage of DC1A and DC2A (IEEE 421.5-2016). Source: VeraGrid."""

from stvs_sim.devices.device import Parameter
from stvs_sim.devices.exciters.base import BUS_FED
from stvs_sim.devices.exciters.ieeex1 import IEEEX1
from stvs_sim.devices.exciters.parameters import SATURATION, record


class DC1C(IEEEX1):
    layout = record(
        "_OEL _UEL TR KA TA TB TC VRMAX VRMIN KE TE KF TF",
        SATURATION,
        Parameter("VEMAX", "pu", "exciter's greatest voltage"),
        "VEMIN",
    )
    field_limits = ("VEMIN", "VEMAX")


class DC2C(DC1C):
    limits = BUS_FED
