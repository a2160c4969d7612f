"""A model's answer about one event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stvs_learn.labelling.rule import CLASS_NAMES, Label

REAL_CHANCE = 0.1  # of instability: from here on, a safe verdict is not reliable
MAX_GAP_SHARE = 0.7
PLAUSIBLE_PREFAULT = (0.7, 1.3)  # pu
HIGHEST_VOLTAGE = 3.0  # pu


@dataclass(frozen=True)
class Verdict:
    label: Label
    probabilities: np.ndarray  # in label order
    decided_after: float  # s of post-fault data used
    reason: str = ""  # why it cannot be trusted; empty when it can
    extras: Mapping[str, Any] = field(default_factory=dict)  # what else the model knows, fit for JSON

    @property
    def reliable(self) -> bool:
        return not self.reason


def probabilities_of(verdicts: Sequence[Verdict]) -> np.ndarray:
    return np.array([verdict.probabilities for verdict in verdicts], float).reshape(-1, len(CLASS_NAMES))


def hesitation(label: int, probabilities: np.ndarray) -> str:
    """How the model's own probabilities speak against a safe `label`, or ""."""
    if label == Label.UNSTABLE or (danger := probabilities[Label.UNSTABLE]) < REAL_CHANCE:
        return ""
    return f"the model gives instability a chance of {danger:.0%}"


def doubt_about(window: np.ndarray) -> str:
    """Why no model's verdict on `window` can be trusted, or "" if nothing speaks against it."""
    low, high = PLAUSIBLE_PREFAULT
    if (odd := window[0][(window[0] < low) | (window[0] > high)]).size:
        return f"a pre-fault voltage of {odd[0]:.4g} is not a healthy per-unit value"
    present = np.isfinite(window[1:])
    if (highest := window[1:].max(where=present, initial=0)) > HIGHEST_VOLTAGE:
        return f"a voltage of {highest:.4g} is not a per-unit value"
    if (gaps := np.mean(~present)) > MAX_GAP_SHARE:
        return f"{gaps:.0%} of the window's values are missing"
    return ""
