"""ESDC2A, IEEE 421.5's DC2A. Sources: OpenIPSL's ESDC2A; VeraGrid's."""

from stvs_sim.devices.exciters.exdc2 import EXDC2


class ESDC2A(EXDC2):
    """It adds only a gate for an under-excitation limiter."""

    andes_names = {"TF1": "TF"}
