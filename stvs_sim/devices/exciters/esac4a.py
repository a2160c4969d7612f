"""ESAC4A, IEEE 421.5's AC4A, and AC4C, which has the same diagram. Source: VeraGrid."""

from stvs_sim.devices.exciters.base import Exciter
from stvs_sim.devices.exciters.exac4 import EXAC4
from stvs_sim.devices.exciters.parameters import record


class ESAC4A(Exciter):
    layout = EXAC4.layout

    def define(self) -> None:
        self.shaped_error("+ vi", "vf0 / KA")
        self.lag("vout", "KA * shaped", "TA", "VRMIN", "VRMAX - KC * XadIfd")


class AC4C(ESAC4A):
    layout = record("_OEL _UEL", *ESAC4A.layout)
