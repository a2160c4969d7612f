"""Results as plain text for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.rule import CLASS_NAMES, Label, class_mix

if TYPE_CHECKING:  # labelling need not wait for scikit-learn
    from stvs_learn.metrics import Metrics

percent = "{:.2%}".format


def with_interval(metrics: "Metrics", name: str) -> str:
    low, high = metrics[f"{name}_interval"]
    return f"{metrics[name]:.2%} (95% interval {low:.2%} to {high:.2%})"


def describe_mix(labels: np.ndarray, paper_counts: Sequence[int] | None) -> str:
    mix = class_mix(labels)
    table = pd.DataFrame({"runs": mix.runs.map("{:,}".format), "share": mix.share.map("{:.1%}".format)})
    if paper_counts:
        table["paper"] = [f"{count / sum(paper_counts):.1%}" for count in paper_counts]
    invalid = np.sum(labels == Label.INVALID)
    return f"{table.to_string(col_space=8)}\n{len(labels):,} runs, of which {invalid:,} are invalid."


def describe_metrics(spec: ModelSpec, metrics: "Metrics") -> str:
    classes = pd.DataFrame(
        metrics["confusion"], list(CLASS_NAMES), [f"called {name}" for name in CLASS_NAMES]
    )
    for measure in ("recall", "precision"):
        classes[measure] = [percent(metrics["per_class"][name][measure]) for name in CLASS_NAMES]
    rows = {
        "accuracy": with_interval(metrics, "accuracy"),
        "missed instability": with_interval(metrics, "missed_instability"),
        "weighted F1": percent(metrics["f1"]),
    }
    for key, title in (("on_pmu_feed", "on a PMU feed"), ("before_adapting", "before adapting")):
        if key in metrics:
            rows[title] = with_interval(metrics[key], "accuracy")
    if "miss_bound" in metrics:
        rows["bound on misses"] = (
            f"{metrics['miss_bound']:.2%}, with 95% confidence, from {metrics['calibration_runs']:,} unstable runs"
        )
        rows["mean wait"] = f"{metrics['decided_after']:.3f} s"
        rows["calibration error"] = percent(metrics["calibration_error"])
    heading = (
        f"{spec.name}: {len(spec.buses)} buses, {spec.window:g} s at {spec.rate:g} frames a second. "
        f"Trained in {metrics['train_seconds']:.1f} s, and tested on {metrics['test_size']:,} unseen runs."
    )
    return "\n".join([heading, *(f"{name:<20}{value}" for name, value in rows.items()), classes.to_string()])


def describe_results(table: pd.DataFrame) -> str:
    shown = table[["case", "setting", "model"]].assign(
        accuracy=table.accuracy.map(percent),
        interval=table.accuracy_low.map(percent) + " to " + table.accuracy_high.map(percent),
        missed=table.missed_instability.map(percent),
    )
    if table.paper_accuracy.notna().any():
        shown["paper"] = table.paper_accuracy.map(percent, na_action="ignore")
    return shown.to_string(index=False, na_rep="")
