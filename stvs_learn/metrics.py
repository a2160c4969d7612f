"""How good a model's verdicts are. Every figure is a fraction."""

from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from stvs_learn.labelling.rule import CLASS_NAMES, Label

Metrics = dict[str, Any]
_CLASSES = list(range(len(CLASS_NAMES)))


def wilson_interval(count: int, total: int) -> list[float]:
    """The 95% confidence interval of the share count / total."""
    if total == 0:
        return [0.0, 1.0]
    return [float(end) for end in binomtest(int(count), int(total)).proportion_ci(method="wilson")]


def with_intervals(metrics: Metrics) -> dict[str, float]:
    """The three shares, each with the `_low` and the `_high` end of its interval: a table's columns."""
    return {
        name + suffix: value
        for name in ("accuracy", "missed_instability", "false_alarm")
        for suffix, value in zip(
            ("", "_low", "_high"), (metrics[name], *metrics[f"{name}_interval"]), strict=True
        )
    }


def score(truth: np.ndarray, predicted: np.ndarray) -> Metrics:
    """The paper's measures (section 3.4), with precision, recall and F1 weighted by class.

    As there, an unstable run is missed when it is called stable, with or without FIDVR.
    """
    confusion = confusion_matrix(truth, predicted, labels=_CLASSES)
    *measures, support = precision_recall_fscore_support(
        truth, predicted, labels=_CLASSES, average=None, zero_division=0
    )
    by_class = dict(zip(("precision", "recall", "f1"), measures, strict=True))
    unstable, called_unstable = truth == Label.UNSTABLE, predicted == Label.UNSTABLE
    shares = {
        "accuracy": truth == predicted,
        "missed_instability": ~called_unstable[unstable],
        "false_alarm": called_unstable[~unstable],
    }
    return {
        **{name: float(hits.sum() / max(len(hits), 1)) for name, hits in shares.items()},
        **{f"{name}_interval": wilson_interval(hits.sum(), len(hits)) for name, hits in shares.items()},
        **{name: float(np.average(values, weights=support)) for name, values in by_class.items()},
        "per_class": {
            label: {name: float(values[index]) for name, values in by_class.items()}
            | {"support": int(support[index])}
            for index, label in enumerate(CLASS_NAMES)
        },
        "confusion": confusion.tolist(),  # a row for each true class
        "test_size": len(truth),
    }
