"""Drawing an event with its window and verdict."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stvs_learn.online.assessor import Assessment
from stvs_sim.common.files import replacing

_BEFORE, _AFTER = 0.25, 2.0  # s shown before the fault, and after it
_NAMED_BUSES = 5


def plot_event(assessment: Assessment, time: np.ndarray, voltage: np.ndarray, path: Path) -> None:
    """Draw the event from the source's `voltage` (time, bus), in the model's bus order."""
    event = assessment.event
    shown = slice(*time.searchsorted([event.started_at - _BEFORE, event.started_at + _AFTER]))
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Time from the start of the source (s)", ylabel="Voltage (pu)")
    axes.plot(time[shown], voltage[shown], color="0.75", linewidth=0.6)
    for place in np.argsort(event.lowest)[: min(_NAMED_BUSES, np.isfinite(event.lowest).sum())]:
        axes.plot(time[shown], voltage[shown, place], linewidth=1.3, label=f"bus {assessment.buses[place]}")
    fault_end = event.cleared_at or event.ended_at or event.started_at
    axes.axvspan(event.started_at, fault_end, color="tab:red", alpha=0.12, linewidth=0, label="fault")
    title = "No verdict"
    if (verdict := assessment.verdict) and (used := assessment.decided_after) is not None:
        axes.axvspan(fault_end, fault_end + used, color="tab:blue", alpha=0.15, linewidth=0, label="window")
        title = (
            f"{assessment.label} ({verdict.probabilities[verdict.label]:.1%}), {used:.3f} s after clearing"
        )
    if not assessment.reliable:
        title += "\n" + textwrap.fill(f"Unreliable: {assessment.reason}", 90)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.ticklabel_format(useOffset=False)
    axes.set_ylim(bottom=0)
    axes.margins(x=0)
    figure.legend(loc="outside right center", frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
