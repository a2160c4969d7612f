"""Under-voltage relays, the policy's rival. They read the same PMUs, and wait for the same breakers."""

import numpy as np

from stvs_learn.control.policy import DEAD, Seen
from stvs_sim.shedding import INTERVAL, SheddingGrid

STAGES = 4


class Relays:
    """One at each load, on its own bus. A stage trips once, when the voltage has been low for its whole delay.

    `stages` has a row for each: the voltage in pu, the delay in s, and the share of the pre-fault load.
    """

    def __init__(self, grid: SheddingGrid, stages: np.ndarray) -> None:
        self.stages = np.clip(stages, 0, [1.2, np.inf, 1])
        self.stages[:, 1] = np.rint(self.stages[:, 1] / INTERVAL) * INTERVAL
        self._places = [grid.buses.index(bus) for bus in grid.load_buses]

    def __call__(self, seen: Seen) -> np.ndarray:
        voltage, (level, delay, share) = seen.window[:, -1, self._places, None], self.stages.T
        if not seen.step:
            self._low_for = np.zeros((*voltage.shape[:2], len(level)))  # frames on end
            self._tripped = np.zeros(self._low_for.shape, dtype=bool)
        self._low_for = (self._low_for + 1) * ((voltage < level) & (voltage > DEAD))
        trips = (self._low_for > delay / INTERVAL + 0.5) & ~self._tripped
        self._tripped |= trips
        return trips @ share


def usual_stages(grid: SheddingGrid) -> list[np.ndarray]:
    """Settings to tune from: stages at the envelope's levels, which act in time for them or well before."""
    envelope = grid.criteria.envelope
    steps = [envelope[round(place)] for place in np.linspace(0, len(envelope) - 1, STAGES)]
    return [
        np.array([[step.voltage + above, haste * (step.after - grid.task.delay), share] for step in steps])
        for above in (-0.01, 0.02)
        for haste in (0.4, 0.9)
        for share in (0.1, 0.2, 0.35)
    ]
