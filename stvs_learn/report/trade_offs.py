"""The plots of what an adaptive model trades: accuracy for time, and false alarms for misses."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stvs_learn.metrics import Metrics
from stvs_learn.report.plots import model_style, panels


def trade_offs(models: Mapping[str, Metrics]) -> Figure:
    """Each model's test scores as a marker. One whose rule can be varied also gets the curves that makes."""
    figure, (speed, safety) = panels(2, 11, 3.8)
    views = (
        (speed, "by_confidence", "decided_after", "accuracy"),
        (safety, "by_alarm", "false_alarm", "missed_instability"),
    )
    for place, (name, metrics) in enumerate(models.items()):
        style: dict = model_style(name, place) | {"markersize": 7, "linestyle": "none"}
        for panel, varied, x, y in views:
            panel.plot(metrics[x], metrics[y], **style)
            if "trade_offs" in metrics:
                curve = pd.DataFrame(metrics["trade_offs"][varied])
                panel.plot(curve[x], curve[y], color=style["color"], linewidth=1.2)
        if "miss_bound" in metrics:
            safety.axhline(metrics["miss_bound"], color=style["color"], linewidth=0.8, linestyle="--")
    speed.set(xlabel="Mean decision time (s)", ylabel="Accuracy", xlim=0)
    safety.set(xlabel="False alarms", ylabel="Missed instability", xlim=0, ylim=0)
    for axis in (speed.yaxis, safety.xaxis, safety.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    for panel in (speed, safety):
        panel.grid(color="0.92")
    figure.legend(*speed.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
