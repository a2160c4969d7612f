"""ESDC2A, IEEE 421.5's DC2A, whose regulator is fed from the bus. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.base import BUS_FED
from stvs_sim.devices.exciters.esdc1a import ESDC1A


class ESDC2A(ESDC1A):
    limits = BUS_FED
