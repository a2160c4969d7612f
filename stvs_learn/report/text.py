"""Results as plain text for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.datasets import low_buses
from stvs_learn.labelling.rule import CLASS_NAMES, Label, LabelRule

if TYPE_CHECKING:  # labelling need not wait for scikit-learn
    from stvs_learn.metrics import Metrics

SHOWN_BUSES = 8
percent = "{:.2%}".format


def with_interval(metrics: Metrics, name: str) -> str:
    low, high = metrics[f"{name}_interval"]
    return f"{metrics[name]:.2%} (95% interval {low:.2%} to {high:.2%})"


def describe_mix(labelled: xr.Dataset, paper_counts: Sequence[int] | None) -> str:
    """The classes, the causes of the unstable runs, and the buses that are most often low."""
    labels, undecided = labelled.label.values, int(labelled.undecided.sum())
    kinds = {name: labels == label for label, name in enumerate(CLASS_NAMES)}
    causes = {f"  {name}": labelled.cause.values == name for name in ("voltage", "synchronism")}
    members = pd.DataFrame({"unstable": kinds["unstable"]} | causes | kinds)
    if undecided:
        members["undecided"] = labelled.undecided.values
    table = pd.DataFrame({"runs": members.sum().map("{:,}".format)})
    weights = {"share": np.ones(len(labels))}
    if "sampling_weight" in labelled:
        weights["at random"] = labelled.sampling_weight.values
    for title, weight in weights.items():
        table[title] = (weight @ members / (weight[members.any(axis=1)].sum() or 1)).map("{:.1%}".format)
    if paper_counts:
        table["paper"] = (pd.Series(paper_counts, list(kinds)) / sum(paper_counts)).map("{:.1%}".format)
    invalid = np.sum(labels == Label.INVALID) - undecided
    lines = [
        table.to_string(col_space=8, na_rep=""),
        f"{len(labels):,} runs, of which {invalid:,} are invalid.",
    ]
    if len(buses := low_buses(labelled)):
        worst = buses.head(SHOWN_BUSES).reset_index().to_string(index=False, col_space=8)
        lines.append(f"Low buses, in runs that keep synchronism ({len(buses):,} in all):\n{worst}")
    return "\n".join(lines)


def describe_rule(rule: LabelRule) -> str:
    low = f"below {rule.low_voltage:g} pu"
    low += f" and {rule.low_share:.0%} of its pre-fault voltage" if rule.low_share else ""
    when = (
        f"in its last {rule.final_span:g} s"
        if rule.settle_time is None
        else f"from {rule.settle_time:g} s on"
    )
    span = f" over the first {rule.tvsi_span:g} s" if rule.tvsi_span else ""
    lasting = (
        "" if rule.longest_low is None else f", or a bus is low for more than {rule.longest_low:g} s on end"
    )
    return (
        f"A bus is low when it is {low}. A run is unstable if it loses synchronism, or if a bus is low {when}. "
        f"Otherwise it is FIDVR if its transient voltage severity index (TVSI){span} is above "
        f"{rule.tvsi_limit:g}{lasting}. The other runs are stable."
    )


def describe_metrics(spec: ModelSpec, metrics: Metrics) -> str:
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
    if unseen := metrics.get("on_unseen_topologies"):
        trained = "a second model, trained without" if unseen["second_model"] else "training never saw"
        rows["unseen topologies"] = (
            f"{with_interval(unseen, 'accuracy')}, {unseen['missed_instability']:.2%} missed; "
            f"{trained} these {unseen['topologies']:,}"
        )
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


def describe_ranking(ranking: pd.DataFrame) -> str:
    """A row for each number of PMUs that was tested, with the buses that it adds."""
    tested, rows, before = ranking.dropna(subset="accuracy"), [], 0
    for count, accuracy, missed in zip(tested.pmus, tested.accuracy, tested.missed_instability, strict=True):
        added = ranking.bus[before:count].tolist()
        buses = ",".join(map(str, added[:SHOWN_BUSES])) + ",..." * (len(added) > SHOWN_BUSES)
        rows.append(
            {"PMUs": count, "accuracy": percent(accuracy), "missed": percent(missed), "adds the buses": buses}
        )
        before = count
    return pd.DataFrame(rows).to_string(index=False)


def describe_results(table: pd.DataFrame) -> str:
    shown = table[["case", "setting", "model"]].assign(
        accuracy=table.accuracy.map(percent),
        interval=table.accuracy_low.map(percent) + " to " + table.accuracy_high.map(percent),
        missed=table.missed_instability.map(percent),
    )
    if table.unseen_topology_accuracy.notna().any():
        shown["unseen topologies"] = table.unseen_topology_accuracy.map(percent, na_action="ignore")
    if table.paper_accuracy.notna().any():
        shown["paper"] = table.paper_accuracy.map(percent, na_action="ignore")
    return shown.fillna("").to_string(index=False)
