"""The adaptive model against TempCNN-LSTM, on New England runs that neither has seen.

Datasets and models that are already in the workspace are reused.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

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
    "faults of 0.25 s": "fault.duration=0.25",
    "air conditioners": "load.air_conditioner.share=1.0",
}


def measure(workspace: Path, quick: bool) -> Rows:
    def sweep(name: str, case: str, runs: int, *options: object) -> Path:
        if not (path := workspace / f"adaptive_{name}_{runs // (10 if quick else 1)}.nc").exists():
            cost("stvs_sim.sweep", case, "--n", runs // (10 if quick else 1), "--out", path, *options)
        return path

    def fit(name: str, dataset: Path, *options: object) -> tuple[Model, str]:
        folder, memory = workspace / f"{dataset.stem}_{name}", ""
        if not folder.exists():
            epochs = ("--epochs", 4) if quick and "--epochs" not in options else ()
            memory = (
                f", {cost('stvs_learn.fit', dataset, '--out', folder, *options, *epochs).memory / 1e9:.1f} GB"
            )
        metrics = json.loads((folder / "metrics.json").read_bytes())
        return load_model(
            folder
        ), f"{metrics['train_seconds']:.0f} s ({metrics['train_cpu_seconds']:.0f} s of CPU){memory}"

    def examples(name: str, case: str, runs: int, *options: object) -> LabelledRuns:
        with open_dataset(sweep(name, case, runs, *options)) as dataset:
            return read_labelled_runs([dataset], model.spec)

    large = sweep("operations", "ne39_operations", 200_000)
    model, training = fit("adaptive", large, "--model", "adaptive")
    yield "adaptive: training", training
    intact = examples("test", "ne39", 20_000, "--seed", 101)
    double = examples("n2", "ne39_operations", 10_000, "--seed", 102, "--set", "grid.random_outages=2")
    yield from _targets("adaptive", model, intact, double)
    usual = sweep("usual", "ne39", 20_500)
    start = workspace / f"{large.stem}_adaptive"
    recalibrated, _ = fit("recalibrated", usual, "--from", start, "--epochs", 0)
    yield from _targets("adaptive, calibrated on ne39", recalibrated, intact, double)
    yield from _details(model, intact)
    for seed, (title, setting) in enumerate(UNLIKE.items(), 103):
        unlike = examples(f"unlike{seed}", "ne39", 500, "--seed", seed, "--set", setting)
        yield f"adaptive: {title}", _scores(unlike, _judge(model, unlike))
    for title, dataset, options in (
        ("paper", usual, ["--paper-recipe"]),
        ("large", large, ["--epochs", 6]),
    ):
        other, training = fit(title, dataset, *options)
        yield f"tempcnn-lstm, {title}: training", training
        yield from _targets(f"tempcnn-lstm, {title}", other, intact, double)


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
    some, few = intact[:3000], intact[:500]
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
        ("two channels swapped", few, partial(_judge, model, damage=_swap)),
        ("channels shuffled", few, partial(_judge, model, damage=_shuffle)),
    ):
        yield f"adaptive: {title}", _scores(runs, judge(runs))
    for gaps in (0, 0.05):
        yield f"adaptive: a frame's update, {gaps:.0%} of values missing", _latency(model, intact[:40], gaps)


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
    pair = rng.choice(windows.shape[2], 2, replace=False)
    windows[..., pair] = windows[..., pair[::-1]]


def _shuffle(windows: np.ndarray, rng: np.random.Generator) -> None:
    windows[:] = rng.permutation(windows, axis=2)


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
    """At every frame of noisy windows, which take the most work."""
    seconds, rng = [], np.random.default_rng(0)
    model.warm_up()
    with threadpool_limits(1):  # as in `assess`
        for window in runs.windows(model.spec, 0, Measurement(noise=0.01)):
            window[rng.random(window.shape) < gaps] = np.nan
            for rows in range(2, len(window) + 1):
                started = time.process_time()
                model.judge(window[:rows])
                seconds.append(time.process_time() - started)
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return f"{median:.2f} ms of CPU, 99th percentile {tail:.2f} ms"
