"""Drawing each line of the monitor: the event with its window and verdict, or what was then measured."""

import logging
import re
import textwrap
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from stvs_learn.online.assessment.record import Assessment
from stvs_sim.common.files import replacing

log = logging.getLogger(__name__)

_BEFORE, _AFTER = 0.25, 2.0  # s shown before the fault, and after it
_NAMED_BUSES = 5
_MAX_WAITING = 50


class PlotFolder:
    """Draws in the background, so that no verdict waits. Numbers go on from those in the folder.

    With `overwrite` they start at 1, and a drawing replaces the one of its name.
    """

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        names = () if overwrite else (file.name for file in folder.iterdir())
        numbers = (re.fullmatch(r"event-(\d{1,9})(-measured)?\.png", name) for name in names)
        self._folder, self._earlier = folder, max((int(found[1]) for found in numbers if found), default=0)
        self._painter = ThreadPoolExecutor(1)
        self._waiting: list[Future] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._painter.shutdown()

    def draw(self, assessment: Assessment) -> Assessment:
        """`assessment` with the name of its drawing. An event's later measured line redraws its earlier one."""
        id_ = assessment.event_id
        name = f"{self._earlier + id_:03}" if isinstance(id_, int) else id_
        path = self._folder / f"event-{name}{'-measured' if assessment.outcome else ''}.png"
        self._waiting = [job for job in self._waiting if not job.done()]
        if len(self._waiting) >= _MAX_WAITING:
            self._waiting[0].result()
        self._waiting.append(self._painter.submit(_draw_or_warn, assessment, path))
        return replace(assessment, extras={**assessment.extras, "plot": str(path)})


def _draw_or_warn(assessment: Assessment, path: Path) -> None:
    try:
        plot_event(assessment, path)
    except Exception as error:  # the verdicts matter more than their drawings
        log.warning(f"warning: {path} was not drawn: {error}")


def plot_event(assessment: Assessment, path: Path) -> None:
    from matplotlib.figure import Figure  # takes half a second, which a monitor's start cannot spare

    assert assessment.frames
    event, (time, voltage), used = assessment.event, assessment.frames, assessment.decided_after
    fault_end, end = event.fault_end, event.origin + (used or 0) + _BEFORE
    shown = slice(*time.searchsorted([event.started_at - _BEFORE, max(end, event.started_at + _AFTER)]))
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Time from the start of the source (s)", ylabel="Voltage (pu)")
    axes.plot(time[shown], voltage[shown], color="0.75", linewidth=0.6)
    for place in np.argsort(assessment.lowest)[: min(_NAMED_BUSES, np.isfinite(assessment.lowest).sum())]:
        axes.plot(time[shown], voltage[shown, place], linewidth=1.3, label=f"bus {assessment.buses[place]}")
    if fault_end > max(event.started_at, time[0]):
        axes.axvspan(event.started_at, fault_end, color="tab:red", alpha=0.12, linewidth=0, label="fault")
    title = "No verdict"
    if (verdict := assessment.verdict) and used is not None:
        axes.axvspan(fault_end, fault_end + used, color="tab:blue", alpha=0.15, linewidth=0, label="window")
        title = (
            f"{assessment.label} ({verdict.probabilities[verdict.label]:.1%}), {used:.3f} s after clearing"
        )
    elif assessment.label:
        title = f"Measured: {assessment.label}, after {used:.1f} s"
    if not assessment.reliable:
        title += "\n" + textwrap.fill(f"Unreliable: {assessment.reason}", 90, max_lines=4)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.ticklabel_format(useOffset=False)
    axes.set_ylim(bottom=0)
    axes.margins(x=0)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside right center", frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
