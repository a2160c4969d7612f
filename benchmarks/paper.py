"""Accuracy beside the paper's, by its protocol and by our variants, and what sampling near the boundaries saves.

What is in the workspace is not made again, so with --keep a stopped run goes on.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.meter import cost
from stvs_learn import Recipe, adapt_model, fit_model, load_model, run_study, save_model
from stvs_learn.data import paper
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.metrics import Metrics
from stvs_learn.models import DEFAULT_MODEL
from stvs_learn.report.text import with_interval
from stvs_learn.training.fitting import evaluate
from stvs_sim import load_case, open_dataset

GRIDS = ("ne39", "ieee9")
SEEDS = (0, 1, 2)
NEW_RUNS, NEW_SEED = 10_000, 1000  # the test that no training has a say in
BOUNDARY_EPOCHS = 64  # a third of the runs needs more passes
NOISE_RUNS, NOISE_EPOCHS = 100_000, 20
BROAD_RUNS, BROAD_EPOCHS = 30_000, 20
Row = tuple[str, str]


def measure(workspace: Path, quick: bool) -> Iterator[Row]:
    for grid in GRIDS[1:] if quick else GRIDS:
        yield from by_the_protocol(
            workspace, grid, ["thresholds", "dt"] if quick else [*paper.MODELS, "thresholds"]
        )
    if not quick:
        yield from noise_with_more_runs(workspace)
        yield from noise_on_new_runs(workspace)
        for grid in GRIDS:
            yield from transfer_variants(workspace, grid)
        yield from near_the_boundaries(workspace)


def by_the_protocol(workspace: Path, grid: str, models: Sequence[str], cases: str = "all") -> Iterator[Row]:
    intact, outage = _swept(workspace, grid), _swept(workspace, f"{grid}_n1")
    table = run_study(intact, outage, out=workspace / f"study_{grid}", models=models, cases=cases)
    for row in table.itertuples():
        figure = f"{row.accuracy:.2%} ({row.accuracy_low:.1%} to {row.accuracy_high:.1%})"
        yield (
            f"{grid}, {row.case} {row.setting}, {row.model}",
            f"{figure}, {row.missed_instability:.1%} missed",
        )


def noise_with_more_runs(workspace: Path) -> Iterator[Row]:
    if not (folder := workspace / "noise_ieee9").exists():
        with open_dataset(_swept(workspace, "ieee9", 10, NOISE_RUNS)) as runs:
            save_model(fit_model([runs], noise=0.01, recipe=Recipe(epochs=NOISE_EPOCHS)), folder)
    yield (
        f"ieee9, 1% noise, {NOISE_RUNS:,} runs",
        _described(json.loads((folder / "metrics.json").read_bytes())),
    )


def noise_on_new_runs(workspace: Path) -> Iterator[Row]:
    """Case II's model of New England, on a larger test than the study's."""
    with open_dataset(_swept(workspace, "ne39")) as runs:
        fitted = fit_model([runs], noise=0.01)
    with open_dataset(_swept(workspace, "ne39", NEW_SEED, NEW_RUNS)) as runs:
        new = read_labelled_runs([runs], fitted.model.spec)
    yield "ne39, 1% noise, its own test", _described(fitted.metrics)
    yield "ne39, 1% noise, new runs", _described(evaluate(fitted.model, new, 0))


def transfer_variants(workspace: Path, grid: str) -> Iterator[Row]:
    """From the intact grid's model and from a broad sweep's, with the few runs drawn at random and chosen."""
    (tested,) = load_case(f"{grid}_n1").grid.outages
    if not (broad := workspace / f"broad_{grid}").exists():
        with open_dataset(_swept(workspace, grid, 20, BROAD_RUNS, "grid.random_outages=[0,2]")) as runs:
            others = runs.isel(
                scenario=[tested not in outages.split("; ") for outages in runs.outages.values]
            )
            assert others.sizes["scenario"] < BROAD_RUNS, f"the dataset spells {tested} in another way"
            save_model(
                fit_model([others], recipe=Recipe(epochs=BROAD_EPOCHS), unseen_topologies=False), broad
            )
    starts = {"intact": workspace / f"study_{grid}" / "models" / DEFAULT_MODEL, "broad": broad}
    with open_dataset(_swept(workspace, f"{grid}_n1", 21, 6000)) as runs:
        few = paper.transfer_runs(runs.sizes["bus"])
        for start, choose in (("broad", True), ("broad", False), ("intact", True)):
            fitted = adapt_model(load_model(starts[start]), [runs], labelled_runs=few, choose_runs=choose)
            yield (
                f"{grid}, from {start}, {few} {'chosen' if choose else 'random'} runs",
                _described(fitted.metrics),
            )


def near_the_boundaries(workspace: Path, seeds: Sequence[int] = SEEDS) -> Iterator[Row]:
    """The error of the full sweep, and of a third of its runs near the boundaries, on one set of new runs."""
    full = load_case("ne39").sweep.scenarios
    errors: dict[str, list[float]] = {f"{full:,} random runs": [], f"{full // 3:,} near the boundaries": []}
    new = None
    for seed in seeds:
        plain = workspace / ("study_ne39/models/tempcnn-lstm" if seed == 0 else f"random_{seed}")
        steered, dataset = workspace / f"boundary_{seed}", workspace / f"boundary_{seed}.nc"
        if not plain.exists():
            cost("stvs_learn.fit", _swept(workspace, "ne39", seed), "--seed", seed, "--out", plain)
        if not steered.exists():
            spent = cost(
                "stvs_learn.sample", "ne39", "--seed", seed, "--jobs", 1, "--out", dataset, "--overwrite"
            )
            yield f"sample ne39, seed {seed}", str(spent)
            cost("stvs_learn.fit", dataset, "--seed", seed, "--epochs", BOUNDARY_EPOCHS, "--out", steered)
        for title, folder in zip(errors, (plain, steered), strict=True):
            model = load_model(folder)
            with open_dataset(_swept(workspace, "ne39", NEW_SEED, NEW_RUNS)) as runs:
                new = new or read_labelled_runs([runs], model.spec)
            errors[title].append(1 - (metrics := evaluate(model, new, 0))["accuracy"])
            yield f"ne39, {title}, seed {seed}", _described(metrics)
    for title, each in errors.items():
        yield f"ne39, {title}: mean error", f"{np.mean(each):.2%}"


def _swept(workspace: Path, case: str, seed: int | None = None, n: int | None = None, *changes: str) -> Path:
    sweep = load_case(case).with_sweep(scenarios=n, seed=seed).sweep
    if not (path := workspace / f"{case}_{sweep.seed}.nc").exists():
        options = "--seed", sweep.seed, "--n", sweep.scenarios, *(f"--set={change}" for change in changes)
        cost("stvs_sim.sweep", case, *options, "--jobs", 1, "--out", path)
    return path


def _described(metrics: Metrics) -> str:
    missed = metrics["missed_instability"]
    return f"{with_interval(metrics, 'accuracy')} of {metrics['test_size']:,}, {missed:.1%} missed"
