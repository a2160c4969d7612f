"""The time and memory of labelling, of training each model, and of its predictions."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.meter import cost
from stvs_learn import load_model
from stvs_learn.data import paper
from stvs_learn.models import DEFAULT_MODEL
from stvs_learn.windows import cut_window
from stvs_sim import open_dataset


def measure(workspace: Path, quick: bool) -> Iterator[tuple[str, str]]:
    usual = 2050 if quick else 20_500
    dataset = _sweep(workspace, usual)
    yield f"label, {usual:,} New England runs", str(cost("stvs_learn.label", dataset))
    for name in paper.MODELS:
        folder = workspace / f"learning_{name}"
        yield f"fit {name}, {usual:,} runs", _fit(dataset, folder, "--model", name)
        yield from _predictions(folder, dataset)
    study = "stvs_learn.study", dataset, "--cases", "base,missing", "--models", "svm,dt"
    yield "study, cases I and III of svm and dt", str(cost(*study, "--out", workspace / "learning_study"))
    if not quick:
        large = _sweep(workspace, 10 * usual)
        yield f"label, {10 * usual:,} runs", str(cost("stvs_learn.label", large))
        fitting = _fit(large, workspace / "learning_large", "--epochs", "4")
        yield f"fit {DEFAULT_MODEL}, {10 * usual:,} runs, 4 epochs", fitting


def _sweep(workspace: Path, count: int) -> Path:
    path = workspace / f"learning_ne39_{count}.nc"
    if not path.exists():
        cost("stvs_sim.sweep", "ne39", "--n", count, "--out", path)
    return path


def _fit(dataset: Path, folder: Path, *options: str) -> str:
    spent = cost("stvs_learn.fit", dataset, "--out", folder, "--overwrite", *options)
    return f"{spent}, accuracy {json.loads((folder / 'metrics.json').read_bytes())['accuracy']:.2%}"


def _predictions(folder: Path, dataset: Path) -> Iterator[tuple[str, str]]:
    model = load_model(folder)
    model.warm_up()
    with open_dataset(dataset) as runs:
        started = time.perf_counter()
        model.decide(runs)
        each = (time.perf_counter() - started) / runs.sizes["scenario"]
        some = runs.isel(scenario=np.flatnonzero(runs.status == 0)[:1000]).load()
    yield f"{model.spec.name}: decide, from the file", f"{1000 * each:.2f} ms a run"
    voltage, prefault = some.voltage.values, some.prefault_voltage.values
    whole = cut_window(some.time.values, voltage, 0.0, prefault, model.rate, model.frames)
    gappy = np.where(np.random.default_rng(0).random(whole.shape) < 0.2, np.nan, whole)
    for title, windows in (("one window", whole), ("one window with gaps", gappy)):
        seconds = []
        for window in windows:
            started = time.perf_counter()
            model.judge(window)
            seconds.append(time.perf_counter() - started)
        median, tail = 1000 * np.percentile(seconds, [50, 99])
        yield f"{model.spec.name}: {title}", f"{median:.2f} ms, 99th percentile {tail:.2f} ms"
