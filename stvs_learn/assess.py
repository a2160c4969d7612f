"""python -m stvs_learn.assess MODEL SOURCE: a verdict for each fault in a recording or a live stream."""

import json
import logging
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stvs_learn.options import MissToleranceOption
from stvs_sim.common.cli import run
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from datetime import datetime

    import numpy as np

    from stvs_learn.online import Assessment

log = logging.getLogger("stvs_learn.assess")


def main(
    model: Annotated[Path, Argument(help="A folder that `fit` wrote.")],
    source: Annotated[str, Argument(help="A CSV, TSV or COMTRADE recording, or tcp://HOST:PORT (C37.118).")],
    json_lines: Annotated[bool, Option("--json", help="Print one line of JSON for each event.")] = False,
    map_file: Annotated[
        Path | None, Option("--map", help="TOML file that gives channels their bus and base voltage.")
    ] = None,
    plots: Annotated[Path | None, Option(help="Draw each event as event-N.png in this folder.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the drawings in that folder.")] = False,
    stream_id: Annotated[int, Option("--id", min=0, max=65535, help="The stream's IDCODE.")] = 1,
    wait: Annotated[
        float,
        Option(min=0, help="Stop when a stream has given no data for this many seconds; inf never stops."),
    ] = 10.0,
    miss_tolerance: MissToleranceOption = None,
) -> None:
    """Find each fault in SOURCE, and say if the voltage will recover, recover late (fidvr) or collapse."""
    from stvs_learn.models import load_model
    from stvs_learn.online import ChannelMap, assess_recording, read_recording
    from stvs_learn.online.c37118.client import Client
    from stvs_learn.online.monitor import Monitor
    from stvs_learn.online.view import live_view

    channel_map = ChannelMap.load(map_file) if map_file else ChannelMap()
    client = Client(source, stream_id, wait) if "://" in source else None
    classifier = load_model(model)
    if miss_tolerance is not None:
        classifier = classifier.tolerating(miss_tolerance)
    report = _Report(json_lines, plots, overwrite)
    if client:
        classifier.warm_up()
        log.info(f"Connecting to {source}.")
        monitor = Monitor(classifier, source, channel_map)
        watched = report.console.is_terminal and not json_lines
        view = live_view(report.console, monitor) if watched else nullcontext(lambda: None)
        with suppress(KeyboardInterrupt), view as redraw:
            for assessments in monitor.watch(client):
                for assessment in assessments:
                    history = monitor.assessor.history
                    report.add(assessment, monitor.start, history.time, history.voltage)
                redraw()
        frames = monitor.frames
    else:
        recording = read_recording(source, channel_map, classifier.buses)
        for assessment in assess_recording(classifier, recording):
            report.add(assessment, recording.start, recording.time, recording.voltage)
        frames = len(recording.time)
    log.info(f"{report.events or 'No'} event{'s' if report.events > 1 else ''} in {frames:,} frames.")


class _Report:
    def __init__(self, json_lines: bool, plots: Path | None, overwrite: bool) -> None:
        from rich.console import Console

        self.console, self.events = Console(soft_wrap=True), 0
        self._json_lines, self._plots = json_lines, plots
        self._old_plots = sorted(plots.glob("event-[0-9]*.png")) if plots else []
        if self._old_plots and not overwrite:
            raise StvsError(f"{self._old_plots[0]} exists. Choose another folder, or pass --overwrite.")

    def add(self, assessment: "Assessment", start: "datetime | None", *frames: "np.ndarray") -> None:
        from stvs_learn.online.view import verdict_line

        self.events += 1
        if self._json_lines:
            print(json.dumps(assessment.as_record(start)), flush=True)
        else:
            self.console.print(verdict_line(assessment))
        if self._plots:
            from stvs_learn.online.plots import plot_event

            while self._old_plots:  # only now, so that a run that fails to start loses nothing
                self._old_plots.pop().unlink()
            time, voltage = frames
            plot_event(assessment, time, voltage, self._plots / f"event-{self.events:03}.png")


if __name__ == "__main__":
    run(main)
