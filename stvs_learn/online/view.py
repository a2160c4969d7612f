"""What a person reads in the terminal: a line for each verdict, and a live panel for a stream."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from stvs_learn.online.assessor import Assessment
from stvs_learn.online.monitor import Monitor

_STYLES = {"unstable": "bold red", "stable": "bold green", "fidvr": "bold yellow"}
_BARS = "▁▂▃▄▅▆▇█"
_BAR_SECONDS = 0.1  # also the time between redraws
_BAR_COUNT = 60


def verdict_line(assessment: Assessment) -> Text:
    record = assessment.as_record()
    line = Text(f"{record['started_at']:9.3f} s  ")
    if verdict := assessment.verdict:
        # An unreliable label gets no colour: nobody should see green for it.
        word = f"{record['label']} ({verdict.probabilities[verdict.label]:.1%})"
        line.append(
            *((word, _STYLES[record["label"]]) if assessment.reliable else (f"UNRELIABLE {word}", "bold"))
        )
        line.append(f", {record['decided_after']:.3f} s after clearing at {record['cleared_at']:.3f} s")
    else:
        line.append("NO VERDICT", "bold")
    line.append(f"; bus {record['lowest_bus']} fell to {record['lowest_voltage']:.2f} pu")
    line.append(_extras(verdict.extras if verdict else {}))
    return line if assessment.reliable else line.append(f"\n{'':13}{assessment.reason}", "magenta")


def _extras(extras: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(shown, value)) or "none"
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return "".join(f"; {key.replace('_', ' ')} {shown(value)}" for key, value in extras.items())


class StreamPanel:
    """The stream's health, and the lowest bus voltage over the last seconds."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._lows: deque[float] = deque(maxlen=_BAR_COUNT)
        self._bar_began = -np.inf

    def note_frame(self) -> bool:
        """Take in the monitor's latest frame. Returns whether a redraw is due."""
        low = np.fmin.reduce(self._monitor.voltage)
        if due := time.monotonic() - self._bar_began >= _BAR_SECONDS:
            self._bar_began = time.monotonic()
            self._lows.append(low)
        self._lows[-1] = np.fmin(self._lows[-1], low)
        return due or not self._monitor.connected

    def __rich__(self) -> Panel:
        monitor, usable = self._monitor, np.isfinite(self._monitor.voltage)
        if not monitor.connected or not monitor.configuration:
            body = [Text("Waiting for the stream. Ctrl-C stops.", "yellow")]
        else:
            state = (
                Text("FAULT: assessing", "bold red") if monitor.assessor.busy else Text("Watching", "green")
            )
            body = [
                Text.assemble(
                    state if usable.any() else Text("No usable data", "bold red"),
                    f"  {monitor.now:.1f} s, {monitor.configuration.rate:g} frames/s, "
                    f"{monitor.missed_frames:,} missed, {usable.sum()} of {len(usable)} buses",
                )
            ]
        if monitor.connected and usable.any():
            place = int(np.nanargmin(monitor.voltage))
            body.append(
                Text(f"Lowest voltage: {monitor.voltage[place]:.3f} pu at bus {monitor.model.buses[place]}")
            )
        bars = (
            " " if np.isnan(low) else _BARS[int(np.clip(low, 0, 0.999) * len(_BARS))] for low in self._lows
        )
        body.append(Text("".join(bars), "cyan"))
        return Panel(Group(*body), title=Text(monitor.source), width=_BAR_COUNT + 12)


@contextmanager
def live_view(console: Console, monitor: Monitor) -> Iterator[Callable[[], None]]:
    """Keep a panel under what `console` prints. Call the function that this yields after each frame."""
    panel, logger = StreamPanel(monitor), logging.getLogger("stvs_learn")
    handlers, logger.handlers = logger.handlers, [_ConsoleHandler(console)]  # else logs would tear the panel
    try:
        with Live(panel, console=console, auto_refresh=False, transient=True) as live:
            live.refresh()
            yield lambda: live.refresh() if panel.note_frame() else None
    finally:
        logger.handlers = handlers


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(Text(record.getMessage(), "dim"))
