"""The standing monitor: it writes every verdict, each change of a stream's status, and a heartbeat."""

import itertools
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_learn.online.assessment.inputs import Notice
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.streams.journal import Journal
from stvs_learn.online.streams.monitor import Monitor
from stvs_learn.online.streams.receiving import watch
from stvs_learn.online.streams.site import Site
from stvs_learn.online.streams.stream import Stream, StreamStatus
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model


class Service:
    def __init__(self, site: Site, model: Model | None, journal: Journal) -> None:
        self._site, self._model, self._journal = site, model, journal
        # An id starts with the monitor's own start, so no restart can give it again.
        run = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"[:-3]
        self.monitor = Monitor(
            model,
            {entry.name: entry.map for entry in site.stream},
            max_delay=site.max_delay,
            confirm=True,
            ids=(f"{run}-{number}" for number in itertools.count(1)),
            notify=self._write_notice,
            on_status=self._write_status,
        )

    def run(
        self, stop: threading.Event, amend: Callable[[Assessment], Assessment] = lambda line: line
    ) -> None:
        """Watch until `stop` is set. `amend` may add to each verdict before it is written."""
        site, monitor = self._site, self.monitor
        clients = {entry.name: entry.client() for entry in site.stream}
        self._journal.write("start", model=site.model and str(site.model), streams=list(clients))
        beat_at = time.monotonic()
        try:
            for assessments in watch(monitor, clients, stop):
                for assessment in assessments:
                    self._write_verdict(amend(assessment))
                if time.monotonic() - beat_at >= site.heartbeat:
                    beat_at = time.monotonic()
                    self._journal.write("heartbeat", **self._heartbeat())
        except StvsError as error:
            self._journal.write("stop", error=str(error))
            raise
        self._journal.write("stop")

    def _write_verdict(self, assessment: Assessment) -> None:
        record, stations = assessment.as_record(self.monitor.start), self.monitor.stations
        record["lowest_station"] = stations.get(record["lowest_bus"])
        if "low_buses" in record:
            record["low_stations"] = [stations.get(bus) for bus in record["low_buses"]]
        for channel in record.get("bad_channels", ()):
            channel["station"] = stations.get(channel["bus"])
        feeds = {name: status for name, (status, _) in self.monitor.statuses.items()}
        self._journal.write("verdict", **record, feeds=feeds)

    def _write_status(self, stream: Stream, status: StreamStatus, detail: str) -> None:
        self._journal.write(
            "feed", stream=stream.name, status=status, **({"detail": detail} if detail else {})
        )

    def _write_notice(self, notice: Notice) -> None:
        stations = [self.monitor.stations.get(bus) for bus in notice.buses]
        self._journal.write(
            "channel",
            timestamp=self._stamp(notice.time),
            buses=notice.buses,
            stations=stations,
            problem=notice.problem,
        )

    def _heartbeat(self) -> dict[str, Any]:
        monitor, assessor = self.monitor, self.monitor.assessor
        feeds = {
            name: {"status": status, "frames": stream.frames, "missed_frames": stream.missed_frames}
            | ({"detail": detail} if detail else {})
            for name, stream in monitor.streams.items()
            for status, detail in [monitor.statuses[name]]
        }
        healthy = [feed["status"] is StreamStatus.OK for feed in feeds.values()]
        voltages, low, bad = {}, [], {}
        if assessor and any(healthy):  # else the latest frame is an old one
            voltages, bad = assessor.inputs.latest_voltages(), assessor.inputs.latest_problems()
            low = [assessor.buses[place] for place in np.flatnonzero(assessor.watch.low_now())]
        expected = {*(assessor.buses if assessor else ()), *(self._model.buses if self._model else ())}
        missing = sorted(expected - voltages.keys())
        lowest = min(voltages, key=voltages.__getitem__, default=None)
        health = "ok" if all(healthy) and not (missing or bad) else "degraded"
        return {
            "status": health if voltages else "blind",
            "feeds": feeds,
            "timestamp": self._stamp(monitor.elapsed),
            "lowest_voltage": None if lowest is None else round(voltages[lowest], 4),
            "lowest_bus": lowest,
            "lowest_station": None if lowest is None else monitor.stations.get(lowest),
            "low_buses": low,
            "missing_buses": missing,
            "bad_channels": [
                {"bus": bus, "problem": why, "station": monitor.stations.get(bus)} for bus, why in bad.items()
            ],
        }

    def _stamp(self, elapsed: float) -> str | None:
        start = self.monitor.start
        return (start + timedelta(seconds=elapsed)).isoformat(timespec="milliseconds") if start else None
