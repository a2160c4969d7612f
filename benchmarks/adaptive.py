"""The adaptive model on New England runs that it has not seen: the summer case, and the paper's.

Datasets and models that are already in the workspace are reused.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.meter import cost
from stvs_learn import load_model
from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import EXACT, Measurement
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.labelling.rule import Label
from stvs_learn.metrics import score
from stvs_learn.models.adaptive.trade_offs import calibration_error
from stvs_learn.models.base import Model
from stvs_learn.models.sources import Source
from stvs_learn.models.verdict import Verdict
from stvs_sim import open_dataset

Rows = Iterator[tuple[str, str]]
Damage = Callable[[np.ndarray, np.random.Generator], None]

GROUP = 50  # runs that lose the same PMUs
FEED = Measurement(feed_share=1)
UNLIKE = {  # sweeps beyond the training data
    "ne39": {
        "an opened line": "fault.trip_line=true",
        "two outages": "grid.random_outages=2",
        "air conditioners": "load.air_conditioner.share=1.0",
    },
    "ne39_summer": {
        "two outages": "grid.random_outages=2",
        "other loads": "load.composite.summer.air_conditioner.stall_voltage=0.7",
    },
}


class Workspace(NamedTuple):
    folder: Path
    quick: bool

    def sweep(self, case: str, runs: int, seed: int, *changes: str) -> Path:
        runs //= 10 if self.quick else 1
        if not (path := self.folder / f"adaptive_{case}_{seed}_{runs}.nc").exists():
            settings = (word for change in changes for word in ("--set", change))
            cost("stvs_sim.sweep", case, "--n", runs, "--seed", seed, "--out", path, *settings)
        return path

    def runs(self, model: Model, case: str, runs: int, seed: int, *changes: str) -> LabelledRuns:
        with open_dataset(self.sweep(case, runs, seed, *changes)) as dataset:
            return read_labelled_runs([dataset], model.spec)

    def fit(self, name: str, dataset: Path, *options: object) -> tuple[Model, str]:
        folder, memory = self.folder / f"{dataset.stem}_{name}", ""
        if not folder.exists():
            epochs = ("--epochs", 4) if self.quick and "--epochs" not in options else ()
            spent = cost(
                "stvs_learn.fit", dataset, "--out", folder, "--no-unseen-topologies", *options, *epochs
            )
            memory = f", {spent.memory / 1e9:.1f} GB"
        metrics = json.loads((folder / "metrics.json").read_bytes())
        spent_on = f"{metrics['train_seconds']:.0f} s ({metrics['train_cpu_seconds']:.0f} s of CPU){memory}"
        return load_model(folder), spent_on


def measure(folder: Path, quick: bool) -> Rows:
    workspace = Workspace(folder, quick)
    model, training = workspace.fit(
        "adaptive", workspace.sweep("ne39_summer", 100_000, 3), "--model", "adaptive"
    )
    yield "summer: training", training
    yield from summer(workspace, model, workspace.runs(model, "ne39_summer", 10_000, 202))

    large = workspace.sweep("ne39_operations", 200_000, 2)
    model, training = workspace.fit("adaptive", large, "--model", "adaptive")
    yield "adaptive: training", training
    intact = workspace.runs(model, "ne39", 20_000, 105)
    double = workspace.runs(
        model, "ne39_operations", 10_000, 106, "grid.random_outages=2", "fault.trip_line=false"
    )
    yield from _targets("adaptive", model, intact, double)
    start, intact_grid = folder / f"{large.stem}_adaptive", workspace.sweep("ne39", 8000, 101)
    recalibrated, _ = workspace.fit("recalibrated", intact_grid, "--from", start, "--epochs", 0)
    yield from _targets("adaptive, calibrated on ne39", recalibrated, intact, double)
    yield from _details(model, intact)
    yield from _unlike(workspace, "ne39", model, intact)


def summer(workspace: Workspace, model: Model, runs: LabelledRuns) -> Rows:
    yield "summer: exact samples", _scores(runs, verdicts := _judge(model, runs))
    yield from _extras(model, runs, verdicts)
    for rate in (60, 30):
        yield (
            f"summer: PMU feed, {rate} frames a second",
            _scores(runs, _judge(model.for_feed(rate), runs, FEED, rate)),
        )
    yield "summer: 1% noise", _scores(runs, _judge(model, runs, Measurement(noise=0.01)))
    yield "summer: half the PMUs gone", _scores(runs[:3000], _judge(model, runs[:3000], damage=_lose(0.5)))
    yield from _unlike(workspace, "ne39_summer", model, runs)


def _unlike(workspace: Workspace, case: str, model: Model, ordinary: LabelledRuns) -> Rows:
    """How many unstable events that are unlike the training data get a verdict that is safe and reliable."""
    trials: dict[str, tuple[LabelledRuns, Damage | None]] = {
        title: (workspace.runs(model, case, 1000, seed, change), None)
        for seed, (title, change) in enumerate(UNLIKE[case].items(), 301)
    }
    trials |= {"a frozen channel": (ordinary, _freeze), "two channels swapped": (ordinary, _swap)}
    for title, (runs, damage) in trials.items():
        unstable = runs[runs.labels == Label.UNSTABLE][:1000]
        exact = _judge(model, unstable, damage=damage)
        fed = _judge(model.for_feed(60), unstable, FEED, 60, damage)
        shares = (
            np.mean([one.label != Label.UNSTABLE and one.reliable for one in each]) for each in (exact, fed)
        )
        found = "{:.1%} of exact samples, {:.1%} of a feed".format(*shares)
        yield f"{case}, {title}: safe and reliable", f"{found}, {len(unstable):,} unstable runs"


def _targets(name: str, model: Model, intact: LabelledRuns, double: LabelledRuns) -> Rows:
    yield f"{name}: intact grid", _scores(intact, _judge(model, intact))
    yield f"{name}: 1% noise", _scores(intact, _judge(model, intact, Measurement(noise=0.01)))
    yield (
        f"{name}: half the PMUs gone",
        _scores(intact[:5000], _judge(model, intact[:5000], damage=_lose(0.5))),
    )
    yield f"{name}: N-2", _scores(double, _judge(model, double))


def _details(model: Model, intact: LabelledRuns) -> Rows:
    yield from _extras(model, intact, _judge(model, intact))
    for tolerance in (0.01, 0.02):
        yield (
            f"adaptive: tolerance {tolerance:.1%}",
            _scores(intact, _judge(model.tolerating(tolerance), intact)),
        )
    some = intact[:3000]
    for title, runs, judge in (
        ("80% of the PMUs gone", some, partial(_judge, model, damage=_lose(0.8))),
        ("half the values missing", some, partial(_judge, model, damage=_drop_values)),
        (
            "PMU feed, 60 frames a second",
            some,
            partial(_judge, model.for_feed(60), measurement=FEED, rate=60),
        ),
        (
            "PMU feed, 30 frames a second",
            some,
            partial(_judge, model.for_feed(30), measurement=FEED, rate=30),
        ),
    ):
        yield f"adaptive: {title}", _scores(runs, judge(runs))
    for gaps in (0, 0.05):
        yield f"adaptive: a frame's update, {gaps:.0%} of values missing", _latency(model, intact[:300], gaps)


def _judge(
    model: Model,
    runs: LabelledRuns,
    measurement: Measurement = EXACT,
    rate: float | None = None,
    damage: Damage | None = None,
) -> list[Verdict]:
    rng, verdicts = np.random.default_rng(0), []
    for chunk in runs.chunks(GROUP):
        windows = Source(rate or model.rate, measurement).windows(chunk, model.spec, model.frames, rng)
        for first in range(0, len(windows) if damage else 0, GROUP):
            damage(windows[first : first + GROUP], rng)  # type: ignore[misc]
        with threadpool_limits(1):
            verdicts += model.judge_all(windows)
    return verdicts


def _lose(share: float) -> Damage:
    def lose(windows: np.ndarray, rng: np.random.Generator) -> None:
        windows[..., rng.permutation(windows.shape[2])[: round(share * windows.shape[2])]] = np.nan

    return lose


def _drop_values(windows: np.ndarray, rng: np.random.Generator) -> None:
    windows[:, rng.random(windows.shape[1:]) < 0.5] = np.nan


def _swap(windows: np.ndarray, rng: np.random.Generator) -> None:
    for window in windows:
        pair = rng.choice(windows.shape[2], 2, replace=False)
        window[:, pair] = window[:, pair[::-1]]


def _freeze(windows: np.ndarray, rng: np.random.Generator) -> None:
    """The bus that sags most at first keeps its pre-fault level."""
    for window in windows:
        bus = np.argmax(window[0] - window[1:10].mean(axis=0))
        window[1:, bus] = window[0, bus]


def _scores(runs: LabelledRuns, verdicts: list[Verdict]) -> str:
    scores = score(runs.labels, np.array([verdict.label for verdict in verdicts]))
    chances = np.array([verdict.probabilities for verdict in verdicts])
    return (
        f"accuracy {scores['accuracy']:.2%}, missed {scores['missed_instability']:.2%}, "
        f"false alarms {scores['false_alarm']:.2%}, "
        f"mean wait {np.mean([verdict.decided_after for verdict in verdicts]):.3f} s, "
        f"calibration error {calibration_error(chances, runs.labels):.2%}, "
        f"unreliable {np.mean([not verdict.reliable for verdict in verdicts]):.1%}, {len(runs):,} runs"
    )


def _extras(model: Model, runs: LabelledRuns, verdicts: list[Verdict]) -> Rows:
    errors = np.abs([verdict.extras["tvsi"] for verdict in verdicts] - runs.table.tvsi.values)
    recovers, delayed = runs.labels != Label.UNSTABLE, runs.labels == Label.FIDVR
    yield (
        "adaptive: mean error of TVSI",
        f"{errors[recovers].mean():.2f} if the run recovers, else {errors[~recovers].mean():.2f}",
    )
    places = [[model.buses.index(bus) for bus in verdict.extras["last_to_recover"]] for verdict in verdicts]
    named = np.take_along_axis(runs.table.bus_recovery_time.values, np.array(places), axis=1)
    found = named.max(axis=1) == runs.table.bus_recovery_time.values.max(axis=1)
    yield (
        "adaptive: the last bus to recover is among those named",
        f"{found[delayed].mean():.1%} of FIDVR runs",
    )


def _latency(model: Model, runs: LabelledRuns, gaps: float) -> str:
    """At each frame from clearing to the verdict, of noisy windows, which take the most work."""
    seconds, rng = [], np.random.default_rng(0)
    model.warm_up()
    with threadpool_limits(1):  # as in `assess`
        for window in runs.windows(model.spec, 0, Measurement(noise=0.01)):
            window[rng.random(window.shape) < gaps] = np.nan
            for rows in range(2, len(window) + 1):
                started = time.process_time()
                verdict = model.judge(window[:rows])
                seconds.append(time.process_time() - started)
                if verdict:
                    break
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return f"{median:.2f} ms of CPU, 99th percentile {tail:.2f} ms"
