"""The figures. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stvs_learn.labelling.datasets import rule_of
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models import MODELS

CLASS_TITLES = ("Unstable", "Stable", "FIDVR")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_CLASS_COLOURS = ("#d55e00", "#009e73", "#0072b2")
_MODEL_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#777777", "#d55e00", "#56b4e9", "#000000")
_MARKERS = "os^DvP*X"


def panels(count: int, width: float, height: float, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels in a row, `width` by `height` inches in all."""
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False, **sharing)[0])  # type: ignore[call-overload]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def model_style(name: str) -> dict:
    index = list(MODELS).index(name) % len(_MARKERS)
    return {"color": _MODEL_COLOURS[index], "marker": _MARKERS[index], "markersize": 4.5, "label": name}


def trajectories(typical: xr.Dataset) -> Figure:
    """The bus voltages of `typical_runs`, with the corner that makes a run unstable."""
    rule = rule_of(typical)
    figure, axes = panels(len(CLASS_NAMES), 11, 3.4, sharey=True)
    for label, panel in enumerate(axes):
        panel.set(xlabel="Time from clearing (s)", ylim=(0, 1.25), title=f"{CLASS_TITLES[label]}: no run")
        for index in np.flatnonzero(typical.label.values == label):
            run = typical.isel(scenario=index)
            panel.plot(run.time, run.voltage, color=_CLASS_COLOURS[label], linewidth=0.7, alpha=0.6)
            if run.voltage[-1].isnull().all():
                panel.text(0.5, 0.05, "lost synchronism", ha="center", transform=panel.transAxes)
            panel.axhline(rule.low_voltage, color="0.3", linewidth=0.8, linestyle="--")
            end = float(run.time[-1])
            panel.fill_between([rule.settles_at(end), end], rule.low_voltage, color="0.92")
            panel.set_title(
                f"{CLASS_TITLES[label]}: scenario {int(run.scenario)}, TVSI {float(run.tvsi):.1f}"
            )
    axes[0].set_ylabel("Bus voltage (pu)")
    return figure


def confusion_matrices(matrices: Mapping[str, Sequence[Sequence[int]]]) -> Figure:
    figure, axes = panels(len(matrices), 1 + 2.2 * len(matrices), 2.8, sharey=True)
    for panel, (name, matrix) in zip(axes, matrices.items(), strict=True):
        counts = np.array(matrix)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        panel.pcolormesh(np.arange(3), np.arange(3), np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.4 else "black"
            panel.text(column, row, f"{count:,}", ha="center", va="center", color=ink)
        panel.set_xticks(range(3), CLASS_TITLES)
        panel.set_yticks(range(3), CLASS_TITLES)
        panel.set(title=name, xlabel="Verdict", ylim=(2.5, -0.5))
    axes[0].set_ylabel("True class")
    return figure


def learning_curves(histories: Mapping[str, pd.DataFrame]) -> Figure:
    figure, (loss, accuracy) = panels(2, 11, 3.4)
    for name, history in histories.items():
        colour = model_style(name)["color"]
        for panel, column in ((loss, "loss"), (accuracy, "accuracy")):
            panel.plot(history.epoch, history[f"val_{column}"], color=colour, label=f"{name}, validation")
            panel.plot(history.epoch, history[column], ":", color=colour, label=f"{name}, training")
    loss.set(xlabel="Epoch", ylabel="Loss")
    accuracy.set(xlabel="Epoch", ylabel="Accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    loss.legend(frameon=False, fontsize="small")
    return figure


def trend(table: pd.DataFrame, xlabel: str, scale: float = 1.0) -> Figure:
    """Accuracy and missed instabilities against a case's setting, with their 95% intervals."""
    figure, axes = panels(2, 11, 3.6)
    settings = scale * table.setting.astype(float)
    models = table.groupby("model", sort=False)
    for panel, measure in zip(axes, ("accuracy", "missed_instability"), strict=True):
        for place, (name, rows) in enumerate(models):
            nudge = 0.012 * np.ptp(settings) * (place - (len(models) - 1) / 2)  # keeps the bars apart
            errors = np.abs([rows[f"{measure}_{end}"] - rows[measure] for end in ("low", "high")])
            style = model_style(str(name))
            panel.errorbar(settings[rows.index] + nudge, rows[measure], errors, elinewidth=0.6, **style)
        panel.set(xlabel=xlabel, ylabel=measure.replace("_", " ").capitalize(), xticks=settings.unique())
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.grid(axis="y", color="0.92")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def comparison(table: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """Each model's accuracy under the settings that `titles` names, with its 95% interval."""
    figure, (panel,) = panels(1, 11, 3.2)
    models = table.groupby("model", sort=False)
    for place, (name, rows) in enumerate(models):
        height = rows.setting.map(list(titles).index) + 0.13 * (place - (len(models) - 1) / 2)
        errors = np.abs([rows.accuracy_low - rows.accuracy, rows.accuracy_high - rows.accuracy])
        panel.errorbar(rows.accuracy, height, xerr=errors, linestyle="none", **model_style(str(name)))
    panel.set_yticks(range(len(titles)), list(titles.values()))
    panel.set(xlabel="Accuracy", ylim=(len(titles) - 0.5, -0.5))
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="x", color="0.92")
    figure.legend(loc="outside right center", frameon=False)
    return figure
