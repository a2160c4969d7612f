"""Assessing live streams: they are merged, and then go through the same assessor as a recording."""

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.online.assessment.assessor import Assessor, log_notice
from stvs_learn.online.assessment.inputs import Notice
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.c37118.client import Loss
from stvs_learn.online.c37118.conversation import PhasorFrame
from stvs_learn.online.channels.channel_map import ChannelMap
from stvs_learn.online.streams.merger import MAX_DELAY, Instant, Merger
from stvs_learn.online.streams.stream import BROKEN, Stream, StreamStatus
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

log = logging.getLogger(__name__)


def log_status(stream: Stream, status: StreamStatus, detail: str) -> None:
    if status is StreamStatus.OK:
        log.info(f"{stream.name}: watching.")
    else:
        log.warning(f"warning: {stream.name}: {status}: {detail.removesuffix('.')}.")


class Monitor:
    """Turns the measurements of the streams named in `maps` into verdicts, and reports on each stream.

    `confirm`, `ids` and `notify` are the `Assessor`'s. Times called `now` or `arrived` are monotonic seconds.
    """

    def __init__(
        self,
        model: Model | None,
        maps: Mapping[str, ChannelMap],
        *,
        max_delay: float = MAX_DELAY,
        confirm: bool = False,
        ids: Iterator[int | str] | None = None,
        notify: Callable[[Notice], None] = log_notice,
        on_status: Callable[[Stream, StreamStatus, str], None] = log_status,
    ) -> None:
        self._model, self._confirm, self._ids = model, confirm, ids or itertools.count(1)
        self._notify, self._on_status = notify, on_status
        needed = model.buses if model else None
        self.streams = {name: Stream(name, own, needed, len(maps) == 1) for name, own in maps.items()}
        self.statuses = dict.fromkeys(maps, (StreamStatus.CONNECTING, ""))
        self._merger = Merger(list(self.streams.values()), max_delay)
        self.assessor: Assessor | None = None
        self.start: datetime | None = None  # of the first frame
        self.elapsed = -np.inf  # s from it to the latest
        self.voltage = np.empty(0)  # in the latest frame, at the assessor's buses
        self.stations: dict[int, str] = {}
        self._origin, self._rate = 0.0, 0.0
        self._layout: list[object] = []  # what `_places` was worked out from
        self._places: list[np.ndarray] = []  # of each stream's buses among the assessor's

    def take(self, name: str, item: PhasorFrame | Loss, arrived: float) -> list[Assessment]:
        """The lines that a stream's measurement, or the loss of its connection, completes."""
        self.streams[name].take(item, arrived)
        # A running monitor outlasts a bad configuration, but one that has nothing to start on says so.
        if all(each.mistake and not each.frames for each in self.streams.values()):
            raise StvsError("\n".join(each.mistake for each in self.streams.values()))
        return self.tick(arrived)

    def tick(self, now: float, flush: bool = False) -> list[Assessment]:
        """Call this as time passes, so that a stream that has gone quiet is not waited for."""
        assessments = [line for instant in self._merger.release(now, flush) for line in self._assess(instant)]
        for name, stream in self.streams.items():
            before, self.statuses[name] = self.statuses[name], stream.status(now)
            if self.statuses[name][0] is not before[0]:
                self._on_status(stream, *self.statuses[name])
                if all(status in BROKEN for status, _ in self.statuses.values()):
                    assessments += self._end_events()
        return assessments

    def finish(self, now: float) -> list[Assessment]:
        """The lines of the events that are still open."""
        return self.tick(now, flush=True) + self._end_events()

    def _end_events(self) -> list[Assessment]:
        return self.assessor.finish() if self.assessor else []

    def _assess(self, instant: Instant) -> list[Assessment]:
        if self.start is None:
            self._origin, self.start = instant.time, datetime.fromtimestamp(instant.time, UTC)
        restarted, self.elapsed = instant.time - self._origin <= self.elapsed, instant.time - self._origin
        layout = [(stream.channels, stream.rate) for stream in self.streams.values()]
        assessments = self._arrange(restarted) if restarted or layout != self._layout else []
        self._layout = list(layout)
        assert self.assessor
        merged = np.full((2, len(self.assessor.buses)), np.nan, np.float32)
        # Where streams share a bus, the first that has a value counts.
        for places, values in zip(self._places, instant.values, strict=True):
            if values is not None and values.shape[1] == len(places):
                merged[:, places] = np.where(np.isnan(merged[:, places]), values, merged[:, places])
        self.voltage = merged[0]
        assessments += self.assessor.push(np.array([self.elapsed]), merged[:1], merged[1:])
        condition = self.assessor.inputs.condition
        troubled = condition.any()
        for stream, places in zip(self.streams.values(), self._places, strict=True):
            stream.frozen = bool(troubled and condition[places].all())
        return assessments

    def _arrange(self, restarted: bool) -> list[Assessment]:
        """Follow the streams' configurations. Open events end only if the buses, the rate or the clock change."""
        streams, needed = self.streams.values(), set(self._model.buses if self._model else ())
        mapped = {stream: stream.channels for stream in streams if stream.channels}
        buses = tuple(sorted({bus for channels in mapped.values() for bus in channels.buses}))
        self._places = [np.searchsorted(buses, mapped[s].buses if s in mapped else []) for s in streams]
        self.stations = {bus: name for own in reversed(mapped.values()) for bus, name in own.stations.items()}
        # The model's window is no finer than its slowest bus.
        rates = [stream.rate for stream, channels in mapped.items() if needed & set(channels.buses)]
        rate = min(rates or [stream.rate for stream in mapped])
        if self.assessor and not restarted and (buses, rate) == (self.assessor.buses, self._rate):
            return []
        assessments = self._end_events()
        others = [bus for channels in mapped.values() for bus in channels.other_buses]
        self._rate = rate
        self.assessor = Assessor(
            self._model, rate, others, buses=buses, confirm=self._confirm, ids=self._ids, notify=self._notify
        )
        self.assessor.warm_up()
        if len(streams) > 1 and (absent := needed - set(buses)):
            self._notify(Notice(self.elapsed, tuple(sorted(absent)), "in no stream"))
        return assessments
