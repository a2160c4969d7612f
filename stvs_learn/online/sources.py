"""What `assess` does with each kind of source: a recording, or one stream."""

import json
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from datetime import datetime
from typing import TYPE_CHECKING

from rich.console import Console

from stvs_learn.online.assessment.assessor import assess_recording, log_notice
from stvs_learn.online.assessment.inputs import Notice
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.c37118.client import Client
from stvs_learn.online.c37118.sockets import Address
from stvs_learn.online.channels.bus_channels import list_buses
from stvs_learn.online.channels.channel_map import ChannelMap
from stvs_learn.online.recordings import open_recording
from stvs_learn.online.streams.monitor import Monitor, log_status
from stvs_learn.online.streams.receiving import stopped_by_signals, watch
from stvs_learn.online.streams.stream import BROKEN, Stream, StreamStatus
from stvs_learn.online.view import live_view, verdict_line
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

log = logging.getLogger(__name__)

_UNUSABLE = (*BROKEN, StreamStatus.NO_DATA)
_CLOSED = "closed"  # by the other end while its data were good, which is how a replay ends


class Report:
    """Prints each line, once `amend` has added to it, and sums up at the end."""

    def __init__(self, json_lines: bool, amend: Callable[[Assessment], Assessment]) -> None:
        self.console, self.json_lines, self._amend = Console(soft_wrap=True), json_lines, amend
        self._events: set[int | str] = set()
        self._troubled = False

    def add(self, assessments: Iterable[Assessment], start: datetime | None) -> None:
        for assessment in map(self._amend, assessments):
            self._events.add(assessment.event_id)
            if self.json_lines:
                print(json.dumps(assessment.as_record(start), allow_nan=False), flush=True)
            else:
                self.console.print(verdict_line(assessment))

    def notify(self, notice: Notice) -> None:
        self._troubled = True
        log_notice(notice)

    def on_status(self, stream: Stream, status: StreamStatus, detail: str) -> None:
        if stream.frames:  # a server that is not up yet is no news, and `--wait` ends in an error
            self._troubled |= status is not StreamStatus.OK and not (stream.loss and stream.loss.closed)
            log_status(stream, status, detail)

    def sum_up(self, frames: int) -> None:
        events = (
            f"{len(self._events) or 'No'} event{'s' if len(self._events) > 1 else ''} in {frames:,} frames"
        )
        log.info(f"{events}{', but some data were unusable: see the warnings' if self._troubled else ''}.")


def assess_file(model: Model | None, path: str, channel_map: ChannelMap, report: Report) -> None:
    with open_recording(path, channel_map, model.buses if model else None) as recording:
        if not model:  # else a bus that is missed gets a warning
            log.info(f"Watching bus {list_buses(recording.buses)}.")
        report.add(assess_recording(model, recording, report.notify), recording.start)
    report.sum_up(len(recording.time))


def assess_stream(
    model: Model | None,
    address: Address,
    channel_map: ChannelMap,
    report: Report,
    stream_id: int,
    wait: float,
) -> None:
    """Watch until a signal, or until the stream has given nothing usable for `wait` seconds."""
    name, began = str(address), time.monotonic()
    log.info(f"Connecting to {name}.")
    monitor = Monitor(model, {name: channel_map}, notify=report.notify, on_status=report.on_status)
    stream, gave_up, failure = monitor.streams[name], False, ""
    watched = report.console.is_terminal and not report.json_lines
    view = live_view(report.console, monitor) if watched else nullcontext(lambda: None)
    with stopped_by_signals() as stop, view as redraw:
        for assessments in watch(monitor, {name: Client(address, stream_id)}, stop):
            report.add(assessments, monitor.start)
            redraw()
            status, detail = monitor.statuses[name]
            if status is StreamStatus.OK:
                failure = ""
            elif status in _UNUSABLE and not (stream.loss and (stream.loss.closed or failure)):
                failure = f"{status}: {detail}"
            elif status is StreamStatus.DOWN:
                failure = failure or _CLOSED
            if status in _UNUSABLE and time.monotonic() - max(stream.usable_at, began) >= wait:
                gave_up = True
                stop.set()
    if gave_up and not stream.frames:
        raise StvsError(
            f"{name} gave no data in {wait:g} s: {detail}. Check that a PMU or `replay` serves C37.118 "
            f"there, and that --id is its stream's IDCODE (now {stream_id})."
        )
    report.sum_up(stream.frames)
    if gave_up and failure not in ("", _CLOSED):
        raise StvsError(f"{name} is no longer watched: {failure.removesuffix('.')}.")
