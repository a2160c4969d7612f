"""python -m stvs_learn.assess MODEL SOURCE: a verdict for each event in a recording or in live streams."""

from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stvs_learn.options import MissToleranceOption
from stvs_sim.common.cli import run
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from collections.abc import Callable

    from stvs_learn.models.base import Model
    from stvs_learn.online import Assessment


def main(
    model: Annotated[
        str | None, Argument(help="A folder that `fit` wrote. Without one, the voltages are only measured.")
    ] = None,
    source: Annotated[
        str | None, Argument(help="A CSV, TSV or COMTRADE recording, or tcp://HOST:PORT or udp://HOST:PORT.")
    ] = None,
    json_lines: Annotated[bool, Option("--json", help="Print each verdict as a line of JSON.")] = False,
    map_file: Annotated[
        Path | None, Option("--map", help="TOML file that gives channels their bus and base voltage.")
    ] = None,
    plots: Annotated[Path | None, Option(help="Draw each event as event-N.png in this folder.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Number a recording's drawings from 1, over any of the same name.")
    ] = False,
    stream_id: Annotated[int, Option("--id", min=0, max=65535, help="The stream's IDCODE.")] = 1,
    wait: Annotated[
        float,
        Option(min=0, help="Stop when a stream has given no data for this many seconds; inf never stops."),
    ] = 10.0,
    miss_tolerance: MissToleranceOption = None,
    policy: Annotated[
        Path | None, Option(help="A folder that `shed` wrote. Each verdict then says what load to shed.")
    ] = None,
    config: Annotated[
        Path | None, Option(help="Run a standing monitor of the streams in this TOML file.")
    ] = None,
) -> None:
    """Find each event in SOURCE, and say if the voltage will recover, recover late (fidvr) or collapse."""
    if config:
        if model or map_file or plots or policy or miss_tolerance or stream_id != 1:
            raise StvsError(f"with --config, give the model, the streams and their options in {config}.")
        _serve(config)
        return
    if source is None and model is not None and not Path(model).is_dir():
        model, source = None, str(model)
    if source is None:
        raise StvsError("give a MODEL and a SOURCE, a SOURCE alone, or --config. See --help.")

    from stvs_learn.online import ChannelMap
    from stvs_learn.online.c37118.sockets import Address
    from stvs_learn.online.sources import Report, assess_file, assess_stream

    channel_map = ChannelMap.load(map_file) if map_file else ChannelMap()
    address = Address.parse(source) if "://" in source else None
    classifier = _load(model, miss_tolerance)
    with ExitStack() as stack:
        # A stream's events are never those of an earlier run, so their drawings replace none.
        amend = _amendments(stack, classifier, policy, plots, overwrite and not address)
        report = Report(json_lines, amend)
        if address:
            assess_stream(classifier, address, channel_map, report, stream_id, wait)
        else:
            assess_file(classifier, source, channel_map, report)


def _serve(config: Path) -> None:
    from stvs_learn.online.streams.journal import open_journal
    from stvs_learn.online.streams.receiving import stopped_by_signals
    from stvs_learn.online.streams.service import Service
    from stvs_learn.online.streams.site import Site

    site = Site.load(config)
    with stopped_by_signals() as stop, open_journal(site.log) as journal, ExitStack() as stack:
        model = _load(site.model, site.miss_tolerance)
        amend = _amendments(stack, model, site.policy, site.plots)
        Service(site, model, journal).run(stop, amend)


def _load(folder: str | Path | None, miss_tolerance: float | None) -> Model | None:
    from stvs_learn.models import load_model

    if folder is None:
        if miss_tolerance is not None:
            raise StvsError("--miss-tolerance needs a model.")
        return None
    model = load_model(folder)
    return model if miss_tolerance is None else model.tolerating(miss_tolerance)


def _amendments(
    stack: ExitStack, model: Model | None, policy: Path | None, plots: Path | None, overwrite: bool = False
) -> Callable[[Assessment], Assessment]:
    """What is done to each line before it is printed."""
    from stvs_learn.online.plots import PlotFolder

    steps: list[Callable[[Assessment], Assessment]] = []
    if policy:
        from stvs_learn.control.advice import Adviser
        from stvs_learn.control.policy import load_policy

        if model is None:
            raise StvsError("a policy needs a model, to whose verdicts it adds its advice.")
        steps.append(Adviser(load_policy(policy), model).advise)
    if plots:
        steps.append(stack.enter_context(PlotFolder(plots, overwrite)).draw)
    return lambda line: reduce(lambda amended, step: step(amended), steps, line)


if __name__ == "__main__":
    run(main)
