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

from stvs_learn.online.assessment.doubts import about_channels
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.streams.monitor import Monitor
from stvs_learn.online.streams.stream import StreamStatus

_STYLES = {"unstable": "bold red", "stable": "bold green", "fidvr": "bold yellow"}
_BARS = "▁▂▃▄▅▆▇█"
_BAR_SECONDS = 0.1  # also the time between redraws
_BAR_COUNT = 60


def verdict_line(assessment: Assessment) -> Text:
    record = assessment.as_record()
    line = Text(f"{record['started_at']:9.3f} s  ")
    if label := record["label"]:
        verdict = assessment.verdict
        word = f"{label} ({verdict.probabilities[verdict.label]:.1%})" if verdict else f"measured {label}"
        # An unreliable label gets no colour: nobody should see green for it.
        line.append(*((word, _STYLES[label]) if assessment.reliable else (f"UNRELIABLE {word}", "bold")))
        cleared_at = record["cleared_at"]
        since = "it began" if cleared_at is None else f"clearing at {cleared_at:.3f} s"
        line.append(f", {record['decided_after']:.3f} s after {since}")
    else:
        line.append("NOT CONFIRMED" if assessment.outcome else "NO VERDICT", "bold")
    if record["lowest_bus"] is not None:
        verb = "is at" if assessment.outcome else "fell to"
        line.append(f"; bus {record['lowest_bus']} {verb} {record['lowest_voltage']:.2f} pu")
    extras = {**(assessment.verdict.extras if assessment.verdict else {}), **assessment.extras}
    advice = extras.pop("advice", None)
    line.append(_extras(extras))
    reason = assessment.reason or about_channels(assessment.bad_channels)
    if reason:
        line.append(f"\n{'':13}{reason}", "magenta")
    return line.append(f"\n{'':13}{_advice(advice)}") if advice else line


def _load_name(name: str) -> str:
    return f"the load at {name}" if name.startswith("bus ") else f"load {name}"


def _advice(advice: Mapping[str, Any]) -> str:
    orders = (
        f"{each['share']:.0%} of {_load_name(each['load'])} (about {each['mw']:.0f} MW)"
        for each in advice["shed"]
    )
    words = f"shed {', '.join(orders) or 'nothing'}"
    return f"Advice: {words}" if advice["reliable"] else f"UNRELIABLE advice ({advice['reason']}): {words}"


def _extras(extras: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(shown, value)) or "none"
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return "".join(f"; {key.replace('_', ' ')} {shown(value)}" for key, value in extras.items())


class StreamPanel:
    """A single stream's health, and the lowest bus voltage over the last seconds."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, (self._stream,) = monitor, monitor.streams.values()
        self._lows: deque[float] = deque(maxlen=_BAR_COUNT)
        self._bar_began = -np.inf

    def note_frame(self) -> bool:
        """Take in the monitor's latest frame. Returns whether a redraw is due."""
        low = (
            np.fmin.reduce(self._monitor.voltage, initial=np.nan)
            if self._status is StreamStatus.OK
            else np.nan
        )
        if due := time.monotonic() - self._bar_began >= _BAR_SECONDS:
            self._bar_began = time.monotonic()
            self._lows.append(low)
        self._lows[-1] = np.fmin(self._lows[-1], low)
        return due

    @property
    def _status(self) -> StreamStatus:
        return self._monitor.statuses[self._stream.name][0]

    def __rich__(self) -> Panel:
        monitor, stream = self._monitor, self._stream
        if self._status in (StreamStatus.CONNECTING, StreamStatus.DOWN) or not (assessor := monitor.assessor):
            body = [Text("Waiting for the stream. Ctrl-C stops.", "yellow")]
        elif self._status is not StreamStatus.OK or not (voltages := assessor.inputs.latest_voltages()):
            body = [
                Text(
                    f"NOT WATCHING: {StreamStatus.NO_DATA if self._status is StreamStatus.OK else self._status}",
                    "bold red",
                )
            ]
        else:
            low_now = "LOW VOLTAGE" if assessor.watch.low_now().any() else ""
            state = "FAULT: assessing" if assessor.busy else low_now
            lowest = min(voltages, key=voltages.__getitem__)
            body = [
                Text.assemble(
                    Text(state, "bold red") if state else Text("Watching", "green"),
                    f"  {monitor.elapsed:.1f} s, {stream.rate:g} frames/s, {stream.missed_frames:,} missed, "
                    f"{len(voltages)} of {len(assessor.buses)} buses",
                ),
                Text(f"Lowest voltage: {voltages[lowest]:.3f} pu at bus {lowest}"),
            ]
        bars = (
            " " if np.isnan(low) else _BARS[int(np.clip(low, 0, 0.999) * len(_BARS))] for low in self._lows
        )
        body.append(Text("".join(bars), "cyan"))
        return Panel(Group(*body), title=Text(stream.name), width=_BAR_COUNT + 12)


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
