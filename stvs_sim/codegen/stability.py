"""The longest step at which the integration formula is stable on a family's plants, each at a fixed voltage.

The step control watches the buses' voltages, where a small plant that the formula has set ringing would not show.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from stvs_sim.andes_adapter.dynamics import STEP
from stvs_sim.andes_adapter.tracing import TracedPlant
from stvs_sim.codegen.stepping import SECOND_STAGE, companion_name
from stvs_sim.symbolic.graph import Node, Tape, symbols_in

STEPS = 0.045 * 0.85 ** np.arange(28)  # s, down to 0.6 ms
MARGIN = 0.9  # of the longest stable step, for other operating points
GROWTH = 1.02  # in a step, beyond the plant's own, that counts as unstable
NUDGE = 1e-7
PLANTS_AT_A_TIME = 64


def stable_step(plant: TracedPlant, updates: Mapping[Node, Node], starts: Mapping[Node, Node]) -> float:
    """In s. `updates` and `starts` are those of `half_step`."""
    if not plant.states:
        return np.inf
    tape, names = Tape(updates.values()), [node.name for node in updates]
    symbols = [node for node in symbols_in(*updates.values(), *updates) if node not in (STEP, SECOND_STAGE)]
    shape = len(plant.family.ports), 2
    values = plant.typically(starts.get(node, node) for node in symbols)
    at_start = {node.name: np.broadcast_to(value, shape) for node, value in zip(symbols, values, strict=True)}
    nudged = [state.node.name for state in plant.states]

    def growth(step: float, plants: NDArray) -> NDArray:
        """(plant, point): the spectral radius of a step, by differences. The last axis has a nudge for each state."""
        now = {name: np.repeat(value[plants], len(nudged) + 1, axis=1) for name, value in at_start.items()}
        for index, name in enumerate(nudged):
            for each in (name, companion_name(name)):
                now[each][:, index :: len(nudged) + 1] += NUDGE
        for stage in (0.0, 1.0):
            now |= zip(names, tape(now | {STEP.name: step, SECOND_STAGE.name: stage}, plants), strict=True)
        after = np.stack(np.broadcast_arrays(*(now[name] for name in nudged)), axis=-1)
        after = after.reshape(len(plants), 2, len(nudged) + 1, len(nudged))
        return abs(np.linalg.eigvals(np.nan_to_num(after[:, :, :-1] - after[:, :, -1:]) / NUDGE)).max(axis=-1)

    index = 0
    for first in range(0, shape[0], PLANTS_AT_A_TIME):
        plants, own = np.arange(first, min(first + PLANTS_AT_A_TIME, shape[0])), None
        while index < len(STEPS) - 1 and (found := growth(STEPS[index], plants)).max() > GROWTH:
            # A plant may be unstable in truth, or jump at a limit. Shorter steps would not mend that.
            own = np.maximum(growth(STEPS[-1] / 10, plants), 1) if own is None else own
            if np.all(np.log(np.maximum(found / GROWTH, 1)) <= np.log(own) * STEPS[index] / (STEPS[-1] / 10)):
                break
            index += 1
    return float(MARGIN * STEPS[index])
