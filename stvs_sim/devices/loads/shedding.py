"""An under-voltage load-shedding relay: a case's [[uvls]], and PSS/E's LVSHBL."""

from typing import Any

from andes.core import ExtAlgeb, IdxParam

from stvs_sim.devices.blocks import BlockDiagram, clip
from stvs_sim.devices.loads.component import Component

STAGES = 3


class LoadShedding(BlockDiagram):
    """Each stage watches `bus`, and sheds its share of the pre-fault load for good. Loads read `shed`."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        self.group = "Calculation"
        self.bus = IdxParam(model="ACNode", mandatory=True)
        self.v = ExtAlgeb(model="Bus", src="v", indexer=self.bus)
        Component(self).parameters("breaker_delay")
        shares = []
        for number in range(STAGES):
            stage = Component(self, f"stages_{number}_")
            stage.parameters("voltage delay share")
            shares.append(stage.relay("$acted", "v", "$voltage", "$delay", "breaker_delay", "$share"))
        self.signal("shed", clip(" + ".join(shares), 0, 1))
