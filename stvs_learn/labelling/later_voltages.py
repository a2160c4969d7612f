"""A sketch of how a run goes on after the window: a target for training, and never an input."""

import numpy as np
import xarray as xr

from stvs_learn.labelling.datasets import deenergised
from stvs_learn.labelling.rule import LabelRule

_INSTANTS = np.array([0.5, 0.7, 1.0, 1.2, 1.5, 2.0, 3.0, 4.0]) / 4  # as shares of the rule's settle time
_MEAN_AFTER_A_POLE_SLIP = 0.4  # of the pre-fault level; the lowest bus is then at 0
LATER_WIDTH = 2 * len(_INSTANTS)


def later_voltages(block: xr.Dataset, rule: LabelRule) -> np.ndarray:
    """(scenario, LATER_WIDTH): the lowest and the mean voltage at a few instants, scaled to about ±1."""
    instants = _INSTANTS * rule.settles_at(float(block.time[-1]))
    later, prefault = block.voltage.sel(time=instants, method="nearest").values, block.prefault_voltage.values
    live = (~deenergised(block) & (prefault > 0))[:, np.newaxis]
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = later / prefault[:, np.newaxis]
        lowest = np.nan_to_num(relative.min(axis=2, where=live, initial=np.inf), posinf=0)
        mean = np.nan_to_num(relative.sum(axis=2, where=live) / live.sum(axis=2), nan=_MEAN_AFTER_A_POLE_SLIP)
    return np.concatenate([2 * lowest - 1, 4 * mean - 3], axis=1, dtype=np.float32)
