"""What an early verdict costs and what the probabilities are worth, from the paths of test runs."""

import numpy as np

from stvs_learn.labelling.rule import Label
from stvs_learn.metrics import Metrics, score
from stvs_learn.models.adaptive.stopping import HIGHEST_ALARM, Rule

CONFIDENCES = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9999)
ALARM_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.333, 0.5)
_BIN_EDGES = (0.01, *np.arange(1, 10) / 10, 0.99)


def trade_offs(paths: np.ndarray, truth: np.ndarray, rule: Rule, waits: np.ndarray) -> Metrics:
    """The scores at each confidence with no bound on misses, and those of `rule` at each alarm level."""

    def point(varied: Rule) -> Metrics:
        labels, look = varied.follow(paths)
        scores = score(truth, labels)
        kept = {name: scores[name] for name in ("accuracy", "missed_instability", "false_alarm")}
        return {"alarm": varied.alarm} | kept | {"decided_after": float(waits[look].mean())}

    return {
        "by_confidence": [
            {"confidence": level}
            | point(Rule.of(len(waits), level, level, 1, 1)._replace(alarm=HIGHEST_ALARM))
            for level in CONFIDENCES
        ],
        "by_alarm": [point(rule._replace(alarm=level)) for level in sorted({*ALARM_LEVELS, rule.alarm})],
    }


def calibration_error(chances: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between a class's probability and its frequency, in bins of that probability."""
    gaps = [
        np.abs(
            np.bincount(np.digitize(chances[:, label], _BIN_EDGES), chances[:, label] - (truth == label))
        ).sum()
        for label in (Label.UNSTABLE, Label.STABLE, Label.FIDVR)
    ]
    return float(np.mean(gaps) / len(truth))
