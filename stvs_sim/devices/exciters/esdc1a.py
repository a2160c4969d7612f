"""ESDC1A, IEEE 421.5's DC1A. Sources: OpenIPSL; VeraGrid."""

from stvs_sim.devices.exciters.ieeex1 import IEEEX1


class ESDC1A(IEEEX1):
    andes_names = {"TF1": "TF"}
    field_limits = (0, None)
