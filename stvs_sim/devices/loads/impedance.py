"""A constant impedance: what is left of a load once its other parts are taken out."""

from typing import Any

from andes.core import ConstService, NumParam

from stvs_sim.devices.loads.norton import NortonLoad


class ImpedanceLoad(NortonLoad):
    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.q0 = NumParam(default=0.0, info="reactive power drawn at the start", unit="pu, system base")
        self.g = ConstService("p0 / v0**2")
        self.b = ConstService("-q0 / v0**2")
        self.draw("g", "b")
