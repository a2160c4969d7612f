"""What the networks learn beside the class."""

import numpy as np

from stvs_learn.examples import Examples
from stvs_learn.labels import LabelRule

MARGIN_SCALES = (1.0, 0.2, 0.15, 0.03)  # of log TVSI, twice, and of the settled voltage in pu, twice


def margins_of(examples: Examples, rule: LabelRule) -> np.ndarray:
    """How far each run is from the rule's two thresholds, on a coarse and a fine scale, within ±1.

    A class says only on which side a run lies. Learning these beside it takes fewer runs.
    """
    severity = np.log((examples.table.tvsi.values + 0.1) / (rule.tvsi_limit + 0.1))
    settled = np.nan_to_num(examples.table.settled_voltage.values) - rule.low_voltage
    margins = np.column_stack([severity, severity, settled, settled]) / MARGIN_SCALES
    return np.tanh(margins, dtype=np.float32)
