"""The figures. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stvs_learn.labelling.datasets import rule_of
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_sim.common.files import replacing

CLASS_TITLES = ("Unstable", "Stable", "FIDVR")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_CLASS_COLOURS = ("#d55e00", "#009e73", "#0072b2")
_MODEL_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#777777",
    "#d55e00",
    "#56b4e9",
    "#000000",
    "#882255",
    "#999933",
)
_MARKERS = "os^DvP*Xh<"


def panels(count: int, width: float, height: float, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels in a row, `width` by `height` inches in all."""
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False, **sharing)[0])  # type: ignore[call-overload]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, path: Path, *formats: str) -> None:
    """Write `figure` to `path`, with each of `formats` as its suffix."""
    for kind in set(formats):
        # Journals refuse the Type 3 fonts that are Matplotlib's default.
        with replacing(path.with_suffix(f".{kind}")) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(scratch, format=kind)


def model_style(name: object, place: int) -> dict:
    """How to draw the model that has this `place` in a figure."""
    index = place % len(_MARKERS)
    return {"color": _MODEL_COLOURS[index], "marker": _MARKERS[index], "markersize": 4.5, "label": str(name)}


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
    for place, (name, history) in enumerate(histories.items()):
        colour = model_style(name, place)["color"]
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
            errors, style = _errors(rows, measure), model_style(name, place)
            panel.errorbar(settings[rows.index] + nudge, rows[measure], errors, elinewidth=0.6, **style)
        panel.set(xlabel=xlabel, ylabel=measure.replace("_", " ").capitalize(), xticks=settings.unique())
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.grid(axis="y", color="0.92")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def pmu_counts(ranking: pd.DataFrame) -> Figure:
    """Accuracy and missed instabilities against the number of PMUs, with their 95% intervals."""
    figure, axes = panels(2, 11, 3.6)
    rows = ranking.dropna(subset="accuracy")
    for panel, measure in zip(axes, ("accuracy", "missed_instability"), strict=True):
        panel.errorbar(rows.pmus, rows[measure], _errors(rows, measure), elinewidth=0.6, **model_style("", 0))
        panel.set(
            xscale="log", xlabel="PMUs, at the best buses", ylabel=measure.replace("_", " ").capitalize()
        )
        panel.set_xticks(rows.pmus, rows.pmus)
        panel.minorticks_off()
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.grid(axis="y", color="0.92")
    figure.suptitle(f"Best buses first: {', '.join(map(str, ranking.bus[:16]))}", fontsize="medium")
    return figure


def _errors(rows: pd.DataFrame, measure: str) -> np.ndarray:
    return np.abs([rows[f"{measure}_{end}"] - rows[measure] for end in ("low", "high")])


def comparison(table: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """Each model's accuracy under the settings that `titles` names, with its 95% interval."""
    figure, (panel,) = panels(1, 11, 3.2)
    models = table.groupby("model", sort=False)
    for place, (name, rows) in enumerate(models):
        height = rows.setting.map(list(titles).index) + 0.75 * ((place + 0.5) / len(models) - 0.5)
        errors = _errors(rows, "accuracy")
        panel.errorbar(rows.accuracy, height, xerr=errors, linestyle="none", **model_style(name, place))
    panel.set_yticks(range(len(titles)), list(titles.values()))
    panel.set(xlabel="Accuracy", ylim=(len(titles) - 0.5, -0.5))
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="x", color="0.92")
    figure.legend(loc="outside right center", frameon=False)
    return figure
