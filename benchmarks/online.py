"""Online assessment: faults found, events unlike the training data, latency, memory, and the codec."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import xarray as xr
from threadpoolctl import threadpool_limits

import stvs_sim
from benchmarks.adaptive import Workspace
from stvs_learn import label_dataset
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.models.base import Model
from stvs_learn.models.folder import write_model
from stvs_learn.online import Assessment, Assessor, ChannelMap, Recording
from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.conversation import Conversation
from stvs_learn.online.c37118.data import Layout
from stvs_learn.online.c37118.frames import Frame, FrameError, Kind, Splitter
from stvs_learn.online.c37118.sockets import listen_on
from stvs_learn.online.feed import as_stream, pmu_frames
from stvs_learn.online.streams.monitor import Monitor

RATE = 60  # frames a second
NOISE = 0.002  # pu
Rows = Iterator[tuple[str, str]]
Spoiler = Callable[[Recording, np.random.Generator], Recording]
TRAINING = {"ne39": (8000, 0), "ne39_summer": (100_000, 3)}  # runs and seed; `adaptive` shares the second
UNLIKE = {
    "ne39": {
        "an opened line": ["fault.trip_line=true"],
        "two outages": ["grid.random_outages=[2,2]"],
        "air conditioners": ["load.air_conditioner.share=1.0"],
    },
    "ne39_summer": {"two outages": ["grid.random_outages=[2,2]"]},
}


def measure(workspace: Path, quick: bool) -> Rows:
    shared = Workspace(workspace, quick)
    for case in ["ne39"] if quick else TRAINING:
        sweep = shared.sweep(case, *TRAINING[case])
        model, _ = shared.fit(
            "adaptive", sweep, "--model", "adaptive", *(("--rate", RATE) * (case == "ne39"))
        )
        runs = new_runs(case, [], 40 if quick else 500)
        yield from events(case, model, runs)
        yield from latency(model, runs.isel(scenario=slice(50)))
    yield from quiet_hour(model, runs)
    (folder := workspace / "online-model").mkdir(exist_ok=True)
    write_model(model, folder)
    yield from start_up(folder, workspace)
    yield from long_recordings(folder, runs, workspace, minutes=6 if quick else 600)
    yield from fuzzing(10_000 if quick else 200_000)


def events(case: str, model: Model, runs: xr.Dataset) -> Rows:
    yield from ordinary_events(case, model, runs)
    for what, spoil in {"a frozen channel": frozen, "two swapped channels": swapped}.items():
        yield from unlike_events(f"{case}, {what}", model, runs, spoil)
    for what, changes in UNLIKE[case].items():
        yield from unlike_events(f"{case}, {what}", model, new_runs(case, changes, runs.sizes["scenario"]))


def new_runs(case: str, changes: list[str], count: int) -> xr.Dataset:
    runs = label_dataset(stvs_sim.simulate(stvs_sim.load_case(case, changes), n=count, seed=101))
    return runs.isel(scenario=np.flatnonzero(runs.label != Label.INVALID))


def frozen(recording: Recording, _: np.random.Generator) -> Recording:
    """The bus that ends lowest repeats a value from just before the fault."""
    place = recording.voltage[-1].argmin()
    recording.voltage[RATE - 5 :, place] = recording.voltage[RATE - 5, place]
    return recording


def swapped(recording: Recording, rng: np.random.Generator) -> Recording:
    """The bus that ends lowest changes places with another."""
    order, place = np.arange(len(recording.buses)), recording.voltage[-1].argmin()
    other = rng.choice(np.delete(order, place))
    order[[place, other]] = other, place
    return replace(recording, voltage=recording.voltage[:, order])


def _assessed(
    model: Model, runs: xr.Dataset, spoil: Spoiler | None = None, confirm: bool = False
) -> Iterator[tuple[xr.Dataset, float, list[Assessment]]]:
    """Each run, the time at which its fault clears, and its lines: with noise, blur and a random frame phase."""
    rng = np.random.default_rng(0)
    for index in range(runs.sizes["scenario"]):
        run, lead = runs.isel(scenario=index), 1 + rng.random() / RATE
        recording = pmu_frames(run, RATE, lead=lead, noise=NOISE, blur=True, seed=rng)
        recording = spoil(recording, rng) if spoil else recording
        assessor = Assessor(model, RATE, buses=recording.buses, confirm=confirm, notify=lambda _: None)
        lines = assessor.push(recording.time, recording.voltage) + assessor.finish()
        yield run, lead + float(run.fault_duration), lines


def ordinary_events(what: str, model: Model, runs: xr.Dataset) -> Rows:
    """A fault that is missed, or whose clearing is off by over 1.5 frames, counts as a wrong answer."""
    tally: Counter[str] = Counter()
    for run, cleared_at, lines in _assessed(model, runs, confirm=True):
        truth, own = CLASS_NAMES[int(run.label)], [line for line in lines if line.event_id == 1]
        if own and abs((own[0].event.cleared_at or np.inf) - cleared_at) <= 1.5 / RATE:
            tally["found"] += 1
            tally["predicted right"] += own[0].label == truth
            tally["doubted"] += not own[0].reliable
            tally["measured right"] += own[-1].label == truth
            tally["measured nothing"] += own[-1].label is None
            tally["with a second event"] += len(own) < len(lines)
    count = runs.sizes["scenario"]
    yield (
        f"{what}, {count:,} ordinary events",
        ", ".join(f"{n / count:.1%} {key}" for key, n in tally.items()),
    )


def unlike_events(what: str, model: Model, runs: xr.Dataset, spoil: Spoiler | None = None) -> Rows:
    unstable = runs.isel(scenario=np.flatnonzero(runs.label == Label.UNSTABLE))
    first, last = Counter[bool](), Counter[bool]()
    for _, _, lines in _assessed(model, unstable, spoil):
        first[not lines or (lines[0].label in ("stable", "fidvr") and lines[0].reliable)] += 1
        last[not lines or lines[-1].label == "stable"] += 1
    yield (
        f"{what}: {unstable.sizes['scenario']:,} unstable events",
        f"{first[True]} first called safe and reliable, {last[True]} left standing as stable",
    )


def _noise_and_drift(runs: xr.Dataset, seconds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    level = runs.prefault_voltage.values[0] + 0.03 * np.sin(seconds / 300)[:, np.newaxis]
    return (level + rng.normal(0, NOISE, level.shape)).astype(np.float32)


def quiet_hour(model: Model, runs: xr.Dataset) -> Rows:
    seconds, notices = np.arange(3600 * RATE) / RATE, []
    assessor = Assessor(model, RATE, confirm=True, notify=notices.append)
    lines = (
        assessor.push(seconds, _noise_and_drift(runs, seconds, np.random.default_rng(0))) + assessor.finish()
    )
    yield "An hour of noise and drift", f"{len(lines)} verdicts, {len(notices)} warnings"


def latency(model: Model, runs: xr.Dataset) -> Rows:
    """From a data frame's bytes to the lines that it completes, in CPU time, over nothing but events."""
    for gaps in (0.0, 0.05):
        configuration, frames = _stream(runs, gaps)
        monitor = Monitor(
            model, {"benchmark": ChannelMap()}, confirm=True, on_status=lambda *_: None, notify=lambda _: None
        )
        splitter, conversation = Splitter(), Conversation(None, 1, extended=False)
        list(conversation.receive(Frame(Kind.CONFIGURATION, 1, configuration.encode())))
        spent, decisive = np.zeros(len(frames)), np.zeros(len(frames), bool)
        with threadpool_limits(1):
            for index, data in enumerate(frames):
                began = time.process_time()
                (measurement,) = conversation.receive(*splitter.feed(data))
                lines = monitor.take("benchmark", measurement, index / RATE)
                spent[index] = time.process_time() - began
                decisive[index] = any(line.stage == "predicted" for line in lines)
        what = f"{len(model.buses)} buses, {gaps:.0%} gaps"
        yield f"Any frame, {what}", _percentiles(spent)
        yield f"The frame that completes a prediction, {what}", _percentiles(spent[decisive])


def _stream(runs: xr.Dataset, gaps: float) -> tuple[Configuration, list[bytes]]:
    """The frames of `runs`, one run a minute, with a share of `gaps` among their values."""
    rng, frames = np.random.default_rng(0), []
    for index in range(runs.sizes["scenario"]):
        recording = pmu_frames(runs.isel(scenario=index), RATE, lead=0.5, noise=NOISE, seed=rng)
        recording.voltage[rng.random(recording.voltage.shape) < gaps] = np.nan
        configuration, bodies = as_stream(recording)
        for now, body in zip(recording.time, bodies, strict=True):
            second, fraction = divmod(round(now * configuration.time_base), configuration.time_base)
            frames.append(Frame(Kind.DATA, 1, body, 60 * index + second, fraction).encode())
    return configuration, frames


def start_up(folder: Path, workspace: Path) -> Rows:
    """Until a standing monitor has loaded its model and written its first line."""
    site = workspace / "site.toml"
    site.write_text(f"model = '{folder}'\n[[stream]]\nname = 'none'\nlisten = '127.0.0.1:{_free_port()}'\n")
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "stvs_learn.assess", "--config", site], stdout=subprocess.PIPE
    ) as monitor:
        assert monitor.stdout and b'"start"' in monitor.stdout.readline()
        wall, process = time.perf_counter() - began, psutil.Process(monitor.pid)
        cpu, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
        monitor.terminate()
    yield "A standing monitor's start", f"{wall:.1f} s ({cpu:.1f} s of CPU), {memory / 1e6:.0f} MB"


def _free_port() -> int:
    with listen_on("127.0.0.1", 0, udp=True) as probe:
        return probe.getsockname()[1]


def long_recordings(folder: Path, runs: xr.Dataset, workspace: Path, minutes: int) -> Rows:
    """The whole command, on a CSV file with a fault every ten minutes; then with a row of text in each."""
    path, rng = workspace / "long.csv", np.random.default_rng(0)
    seconds = np.arange(min(minutes, 10) * 60 * RATE) / RATE
    voltage, event = _noise_and_drift(runs, seconds, rng), pmu_frames(runs.isel(scenario=0), RATE).voltage
    voltage[: len(event)] += event - event[0]
    rows = [",".join(f"{value:.6f}" for value in row) for row in np.abs(voltage).tolist()]
    for text in (False, True):
        rows[-1] = ",".join(["#DIV/0!"] * voltage.shape[1]) if text else rows[-1]
        with path.open("w") as file:
            file.write(f"time,{','.join(map(str, runs.bus.values))}\n")
            file.writelines(f"{n / RATE:.6f},{rows[n % len(rows)]}\n" for n in range(minutes * 60 * RATE))
        command = [sys.executable, "-m", "stvs_learn.assess", folder, path, "--json"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as assess:
            process, memory, cpu = psutil.Process(assess.pid), 0, 0.0
            while assess.poll() is None:
                with suppress(psutil.Error):
                    memory, cpu = max(memory, process.memory_info().rss), sum(process.cpu_times()[:2])
                time.sleep(0.01)
        assert assess.returncode == 0
        what = f"{minutes}-minute CSV of {path.stat().st_size / 1e6:.0f} MB{', with text' if text else ''}"
        yield what, f"{cpu:.0f} s of CPU, {memory / 1e6:.0f} MB"
    path.unlink()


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


def _percentiles(seconds: np.ndarray) -> str:
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return f"{median:.2f} ms median, {tail:.2f} ms at the 99th percentile"
