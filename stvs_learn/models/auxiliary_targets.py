"""What the networks learn beside the class.

A class says only on which side of a threshold a run lies. Learning how far from it, and how the voltages go
on, takes fewer runs.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_learn.labelling.rule import LabelRule

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns

_MARGIN_SCALES = (1.0, 0.2, 0.15, 0.03)  # of log severity, twice, and of the settled margin in pu, twice
_MARGIN_WEIGHT = 3  # against one of the later voltages
AUXILIARY_TARGETS = 20  # the margins and the later voltages; stored networks have an output for each


def auxiliary_targets(runs: LabelledRuns, rule: LabelRule) -> np.ndarray:
    """Each run's distance from FIDVR and from instability, on a coarse and a fine scale, then its later voltages."""
    severity = np.log((runs.table.tvsi.values + 0.1) / (rule.tvsi_limit + 0.1))
    if rule.longest_low is not None:  # either makes a recovery delayed
        lasting = np.log((runs.table.low_duration.values + 0.1) / (rule.longest_low + 0.1))
        severity = np.fmax(severity, lasting)
    settled = np.nan_to_num(runs.table.settled_margin.values, nan=-rule.low_voltage)
    margins = np.tanh(np.column_stack([severity, severity, settled, settled]) / _MARGIN_SCALES)
    return np.concatenate([margins, runs.table.later_voltages.values], axis=1, dtype=np.float32)


def auxiliary_error(estimates: Any, targets: Any) -> Any:
    """Each run's weighted mean error, of tensors (run, auxiliary target)."""
    weights = np.r_[
        np.full(len(_MARGIN_SCALES), _MARGIN_WEIGHT), np.ones(AUXILIARY_TARGETS - len(_MARGIN_SCALES))
    ]
    return (abs(estimates - targets) @ (weights / weights.sum()).astype(np.float32)[:, np.newaxis])[:, 0]
