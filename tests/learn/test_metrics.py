import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score

from stvs_learn.metrics import score, wilson_interval


def test_a_worked_example():
    truth, called = np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 2]), np.array([0, 0, 1, 2, 1, 1, 1, 1, 0, 2])
    metrics = score(truth, called)
    assert metrics["confusion"] == [[2, 1, 1], [1, 4, 0], [0, 0, 1]]
    assert metrics["accuracy"] == pytest.approx(0.7) == metrics["recall"]
    assert (metrics["missed_instability"], metrics["false_alarm"]) == (0.5, 1 / 6)
    assert metrics["per_class"]["stable"]["recall"] == 0.8
    assert metrics["precision"] == pytest.approx(precision_score(truth, called, average="weighted"))
    assert metrics["f1"] == pytest.approx(f1_score(truth, called, average="weighted"))


def test_no_miss_in_few_runs_proves_little():
    assert wilson_interval(0, 10) == pytest.approx([0, 1.96**2 / (10 + 1.96**2)], abs=1e-4)
    assert wilson_interval(0, 0) == [0, 1]
