"""python -m stvs_learn.replay DATASET --scenario I: a simulated run as a PMU stream or a CSV file."""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stvs_sim.common.cli import run
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("stvs_learn.replay")


def main(
    dataset: Annotated[Path, Argument(help="A file that `stvs_sim.sweep` wrote.")],
    scenario: Annotated[int, Option(help="The id of the run to replay.")],
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve C37.118 here; 0 takes a free port.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write this CSV file instead.")] = None,
    rate: Annotated[
        int | None, Option(min=10, max=2000, help="Frames a second; the dataset's if omitted.")
    ] = None,
    lead: Annotated[
        float, Option(min=0.1, max=3600, help="Seconds of steady voltage before the fault.")
    ] = 1.0,
    noise: Annotated[float, Option(min=0, max=0.2, help="Standard deviation of added noise, in pu.")] = 0.0,
    blur: Annotated[bool, Option("--blur", help="Apply the two-cycle filter of a P-class PMU.")] = False,
    seed: Annotated[int, Option(min=0, help="Seed of the noise.")] = 0,
    host: Annotated[
        str, Option(help="The address to serve on. C37.118 has no authentication.")
    ] = "127.0.0.1",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the CSV file if it exists.")] = False,
    map_file: Annotated[
        Path | None, Option("--map", help="Give the channels the names and base voltages of this map.")
    ] = None,
    udp: Annotated[bool, Option("--udp", help="Serve over UDP.")] = False,
    stream_id: Annotated[int, Option("--id", min=0, max=65535, help="The stream's IDCODE.")] = 1,
    start: Annotated[
        float | None, Option(help="Play from this time, in seconds since 1970, in step with other replays.")
    ] = None,
) -> None:
    """Play one run in real time once a client asks for data, and exit; or write it as a recording."""
    if (port is None) == (out is None):
        raise StvsError("give either --port, to serve the run, or --out, to write it.")
    if out and out.exists() and (not overwrite or out.samefile(dataset)):
        raise StvsError(f"{out} exists. Choose another name{'' if overwrite else ', or pass --overwrite'}.")

    if start is not None and not abs(start - time.time()) < 86_400:
        raise StvsError(f"--start must be within a day of now, which is {time.time():.0f} s since 1970.")

    from stvs_learn.online import ChannelMap
    from stvs_learn.online.c37118.server import Server
    from stvs_learn.online.c37118.sockets import Address
    from stvs_learn.online.feed import as_stream, pmu_frames, write_csv

    channel_map = ChannelMap.load(map_file) if map_file else ChannelMap()
    chosen = _load_run(dataset, scenario)
    rate = rate or round(1 / float(chosen["time"][1] - chosen["time"][0]))
    recording = pmu_frames(chosen, rate, lead=lead, noise=noise, blur=blur, seed=seed)
    log.info(
        f"Scenario {scenario}: {recording.time[-1]:.1f} s at {rate} frames a second, fault at {lead:g} s."
    )
    if out:
        write_csv(recording, out, channel_map)
        print(out)
        return
    configuration, bodies = as_stream(recording, channel_map)
    with Server(configuration, host, port or 0, stream_id, udp) as server:
        print(Address(udp, host, server.port), flush=True)
        log.info(f"Waiting for {'the start' if start else 'a client to ask for data'}.")
        server.play(bodies, start=start)


def _load_run(path: Path, scenario: int) -> xr.Dataset:
    from stvs_sim.dataset import Status, blocks, open_dataset

    with open_dataset(path) as runs:
        ids = runs["scenario"].to_numpy()
        if scenario not in ids:
            span = f"Its ids run from {ids.min()} to {ids.max()}." if len(ids) else "It is empty."
            raise StvsError(f"{path} has no scenario {scenario}. {span}")
        chosen = next(blocks(runs.isel(scenario=[(ids == scenario).argmax()]))).isel(scenario=0)
    if status := int(chosen["status"]):
        raise StvsError(
            f"{path}: scenario {scenario} failed ({Status(status).name.lower()}). Choose another."
        )
    return chosen


if __name__ == "__main__":
    run(main)
