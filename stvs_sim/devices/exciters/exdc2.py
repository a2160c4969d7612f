"""EXDC2, the 1981 type DC2 exciter, whose regulator is fed from the bus. Sources: OPAL-RT; VeraGrid."""

from stvs_sim.devices.exciters.base import BUS_FED
from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class EXDC2(IEEEX1):
    limits = BUS_FED
