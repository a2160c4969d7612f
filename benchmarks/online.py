"""Online assessment: faults found, accuracy from raw frames, latency, long recordings, and the codec."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

import stvs_sim
from stvs_learn import label_dataset
from stvs_learn.data.spec import Recipe
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.base import Model
from stvs_learn.models.folder import write_model
from stvs_learn.online import Recording, assess_recording, read_recording
from stvs_learn.online.c37118.client import Measurement
from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.data import Layout
from stvs_learn.online.c37118.frames import Frame, FrameError, Kind, Splitter
from stvs_learn.online.feed import as_stream, pmu_frames, write_csv
from stvs_learn.online.monitor import Monitor
from stvs_learn.training.fitting import fit_model

RATE = 60  # frames a second
NOISE = 0.002  # pu
Rows = Iterator[tuple[str, str]]


def measure(workspace: Path, quick: bool) -> Rows:
    training, unseen, epochs = (1000, 100, 3) if quick else (20_500, 2000, None)
    for grid in ("ieee9", "ne39"):
        case = stvs_sim.load_case(grid)
        sweep = stvs_sim.simulate(case, n=training, seed=0)
        model = fit_model([sweep], rate=RATE, recipe=Recipe(epochs=epochs)).model
        runs = label_dataset(stvs_sim.simulate(case, n=unseen + unseen // 20, seed=1))
        runs = runs.isel(scenario=np.flatnonzero(runs.status == 0)[:unseen])
        for blur in (False, True):
            yield from accuracy(grid, model, runs, blur)
    yield from latency(model, runs)
    yield from long_recordings(model, runs, workspace, minutes=6 if quick else 60)
    yield from fuzzing(10_000 if quick else 200_000)


def accuracy(grid: str, model: Model, runs: xr.Dataset, blur: bool) -> Rows:
    """A fault that is missed, misplaced or given no verdict counts as a wrong answer."""
    rng, count = np.random.default_rng(0), runs.sizes["scenario"]
    found = right = unreliable = extra = 0
    for index in range(count):
        run, lead = runs.isel(scenario=index), 0.5 + rng.random() / RATE
        assessments = list(
            assess_recording(model, pmu_frames(run, RATE, lead=lead, noise=NOISE, blur=blur, seed=rng))
        )
        cleared_at = assessments[0].event.cleared_at if assessments else None
        if cleared_at and abs(cleared_at - lead - float(run.fault_duration)) <= 1.5 / RATE:
            found += 1
            right += assessments[0].label == CLASS_NAMES[int(run.label)]
            unreliable += not assessments[0].reliable
            extra += len(assessments) - 1
    exact = (model.predict_proba(runs).argmax(axis=1) == runs.label.values).mean()
    what = f"{grid}, {count:,} runs, {'blurred' if blur else 'sharp'} frames"
    yield f"{what}: faults found", f"{found / count:.1%}; {unreliable} unreliable, {extra} extra events"
    yield f"{what}: accuracy", f"{right / count:.1%}; {exact:.1%} at the true clearing, with no noise"


def latency(model: Model, runs: xr.Dataset) -> Rows:
    """From a data frame's bytes to the verdict that it completes, with and without gaps to fill."""
    model.warm_up()
    for gaps in (0.0, 0.05):
        batches = Monitor(model, "benchmark").watch(_decoded(*_stream(runs, model.window, gaps)))
        spent: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
        wall, cpu = time.perf_counter(), time.process_time()
        for verdicts in batches:
            spent[bool(verdicts)].append((time.perf_counter() - wall, time.process_time() - cpu))
            wall, cpu = time.perf_counter(), time.process_time()
        what = f"{len(model.buses)} buses, {gaps:.0%} gaps"
        yield f"Last frame to verdict, {what}", _percentiles(spent[True])
        yield f"Any other frame, {what}", _percentiles(spent[False])


def _stream(runs: xr.Dataset, window: float, gaps: float) -> tuple[Configuration, list[bytes]]:
    """The frames of `runs`, one run every ten seconds, with a share of `gaps` among their values."""
    rng, frames = np.random.default_rng(0), []
    for index in range(runs.sizes["scenario"]):
        run = runs.isel(scenario=index).sel(time=slice(None, window + 0.1))
        recording = pmu_frames(run, RATE, lead=0.3, noise=NOISE, seed=rng)
        recording.voltage[rng.random(recording.voltage.shape) < gaps] = np.nan
        configuration, bodies = as_stream(recording)
        for now, body in zip(recording.time, bodies, strict=True):
            second, fraction = divmod(round(now * configuration.time_base), configuration.time_base)
            frames.append(Frame(Kind.DATA, 1, body, 10 * index + second, fraction).encode())
    return configuration, frames


def _decoded(configuration: Configuration, frames: list[bytes]) -> Iterator[Measurement]:
    splitter, layout = Splitter(), Layout(configuration)
    for data in frames:
        (frame,) = splitter.feed(data)
        now = frame.second + frame.fraction / configuration.time_base
        yield Measurement(configuration, now, layout.decode(frame.body).phasors)


def long_recordings(model: Model, runs: xr.Dataset, workspace: Path, minutes: int) -> Rows:
    """Noise and drift alone, and then with a fault each minute, from a CSV file."""
    rng, seconds = np.random.default_rng(0), np.arange(minutes * 60 * RATE) / RATE
    level = runs.prefault_voltage.values[0] + 0.03 * np.sin(seconds / 300)[:, np.newaxis]
    voltage = (level + rng.normal(0, NOISE, level.shape)).astype(np.float32)
    recording = Recording(seconds, voltage, model.buses)
    yield f"{minutes} minutes of noise and drift", f"{len(list(assess_recording(model, recording)))} events"

    for minute in range(minutes):
        frames = pmu_frames(runs.isel(scenario=minute), RATE).voltage
        voltage[minute * 60 * RATE :][: len(frames)] += frames - frames[0]
    path, folder = workspace / "long.csv", workspace / "online-model"
    write_csv(Recording(seconds, np.abs(voltage), model.buses), path)
    wall, cpu = time.perf_counter(), time.process_time()
    events = len(list(assess_recording(model, read_recording(path, buses=model.buses))))
    spent = f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"
    what = f"{minutes}-minute {len(model.buses)}-bus CSV of {path.stat().st_size / 1e6:.0f} MB"
    yield f"{what}, {events} events, after start-up", spent

    folder.mkdir(exist_ok=True)
    write_model(model, folder)
    wall = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "stvs_learn.assess", folder, path, "--json"], check=True, capture_output=True
    )
    yield f"{what}, the whole `assess` command", f"{time.perf_counter() - wall:.1f} s"


def fuzzing(rounds: int) -> Rows:
    """Give the codec damaged frames, half of them with a mended CRC. Any error but FrameError escapes."""
    rng = np.random.default_rng(0)
    stations = (
        Station(f"BUS {n}", n, Format(n), (Phasor("V1", step=10**5),) * 2, n % 3, n % 2) for n in range(16)
    )
    configuration = Configuration(tuple(stations), RATE)
    layout, splitter = Layout(configuration), Splitter()
    bodies = {Kind.CONFIGURATION: configuration.encode(), Kind.DATA: layout.encode(np.ones(32))}
    slowest = 0.0
    for _ in range(rounds):
        kind = Kind.DATA if rng.random() < 0.7 else Kind.CONFIGURATION
        if rng.random() < 0.5:
            data = Frame(kind, 1, _damaged(bodies[kind], rng)).encode()
        else:
            data = _damaged(Frame(kind, 1, bodies[kind]).encode(), rng)
        started, cut = time.process_time(), rng.integers(len(data) + 1)
        for frame in splitter.feed(data[:cut]) + splitter.feed(data[cut:]):
            with suppress(FrameError):
                if frame.kind is Kind.DATA:
                    layout.decode(frame.body)
                else:
                    altered = Layout(Configuration.decode(frame.body))
                    altered.decode(rng.bytes(altered.size))
        slowest = max(slowest, time.process_time() - started)
    yield f"Codec, {rounds:,} damaged frames", f"no crash; the slowest took {1000 * slowest:.1f} ms of CPU"


def _damaged(data: bytes, rng: np.random.Generator) -> bytes:
    """`data` with a few bytes overwritten, and sometimes some dropped or added."""
    for _ in range(rng.integers(1, 5)):
        place, size = rng.integers(len(data) + 1), int(rng.integers(1, 4))
        data = (
            data[:place]
            + rng.bytes(size)
            + data[place + (size if rng.random() < 0.8 else rng.integers(20)) :]
        )
    return data


def _percentiles(seconds: list[tuple[float, float]]) -> str:
    (median, _), (tail, cpu_tail) = 1000 * np.percentile(seconds, [50, 99], axis=0)
    return f"{median:.2f} ms median, {tail:.2f} ms at the 99th percentile ({cpu_tail:.2f} ms of CPU)"
