"""From datasets to a trained and tested model."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from sklearn.model_selection import ParameterGrid

from stvs_learn.data.labelled_runs import LabelledRuns, Split, read_labelled_runs, split
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.spec import Hyperparameters, ModelSpec, Recipe
from stvs_learn.data.window_span import sample_rate
from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.metrics import Metrics, score
from stvs_learn.models import DEFAULT_MODEL, model_class
from stvs_learn.models.base import Model, no_miss_bound
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

DEFAULT_RECIPE = Recipe()
DEFAULT_FEED_SHARE = 0.25  # enough to serve a PMU feed, at next to no cost on exact samples
FOLDS = 5
MAX_WINDOW_SAMPLES = 1000


@dataclass(frozen=True)
class Fitted:
    model: Model
    metrics: Metrics  # on the test split


def fit_model(
    datasets: Sequence[xr.Dataset],
    name: str = DEFAULT_MODEL,
    *,
    window: float | None = None,
    rate: float | None = None,
    buses: Sequence[int] | None = None,
    noise: float = 0.0,
    rule: LabelRule = DEFAULT_RULE,
    recipe: Recipe = DEFAULT_RECIPE,
    labelled_runs: int | None = None,
    miss_tolerance: float | None = None,
) -> Fitted:
    """Train and test a new model. With a `rate` (frames a second), it is trained for a PMU feed alone."""
    spec = spec_for(datasets, name, window, rate, buses, noise, rule, recipe)
    if miss_tolerance is not None and not model_class(name).BOUNDS_MISSES:
        raise no_miss_bound(name)
    spec = spec.replace(miss_tolerance=miss_tolerance)
    return fit_split(spec, split(read_labelled_runs(datasets, spec), recipe.seed, labelled_runs), recipe)


def adapt_model(
    model: Model,
    datasets: Sequence[xr.Dataset],
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    labelled_runs: int | None = None,
) -> Fitted:
    """Tune a copy of `model` to a changed grid, and test it. `before_adapting` has the original's score."""
    parts = split(read_labelled_runs(datasets, model.spec), recipe.seed, labelled_runs, adapting=True)
    fitted = fit_split(model, parts, recipe)
    durations = _fault_durations(datasets, model.spec.fault_duration or ())
    fitted.model.spec = fitted.model.spec.replace(fault_duration=durations)
    return Fitted(
        fitted.model, fitted.metrics | {"before_adapting": evaluate(model, parts.test, recipe.seed)}
    )


def spec_for(
    datasets: Sequence[xr.Dataset],
    name: str,
    window: float | None = None,
    rate: float | None = None,
    buses: Sequence[int] | None = None,
    noise: float = 0.0,
    rule: LabelRule = DEFAULT_RULE,
    recipe: Recipe = DEFAULT_RECIPE,
) -> ModelSpec:
    """The model that these options ask for. What they leave open comes from the first dataset."""
    own_rate, grid_buses = sample_rate(datasets[0]), datasets[0].bus.values.tolist()
    feed_share = 1.0 if rate is not None else 0.0 if recipe.paper else DEFAULT_FEED_SHARE
    spec = ModelSpec(
        name=name,
        buses=grid_buses if buses is None else tuple(dict.fromkeys(buses)),
        grid_buses=grid_buses,
        rate=own_rate if rate is None else rate,
        window=model_class(name).DEFAULT_WINDOW if window is None else window,
        measurement=Measurement(feed_share=feed_share, noise=noise),
        fault_duration=_fault_durations(datasets),
        rule=rule,
    )
    if spec.frames < 2:
        raise StvsError(
            f"a window of {spec.window:g} s holds fewer than two frames at {spec.rate:g} a second. "
            "Use a longer --window."
        )
    if (samples := round(spec.window * max(spec.rate, own_rate))) > MAX_WINDOW_SAMPLES:
        raise StvsError(
            f"a window of {spec.window:g} s spans {samples:,} samples, and the limit is "
            f"{MAX_WINDOW_SAMPLES:,}. Lower --window, --rate or the sweep's sample_rate."
        )
    return spec


def _fault_durations(
    datasets: Sequence[xr.Dataset], known: Sequence[float] = ()
) -> tuple[float, float] | None:
    durations = np.concatenate([known, *(np.ravel(runs.get("fault_duration", ())) for runs in datasets)])
    return (np.nanmin(durations), np.nanmax(durations)) if np.isfinite(durations).any() else None


def fit_split(start: ModelSpec | Model, parts: Split, recipe: Recipe) -> Fitted:
    """Train a new model or adapt a given one. Only the finished model meets the test split."""
    training, validation, test = parts
    log.info(
        f"{len(training):,} runs for training, {len(validation):,} for validation, {len(test):,} for test."
    )
    kind = type(start) if isinstance(start, Model) else model_class(start.name)
    if recipe.epochs == 0 and not (isinstance(start, Model) and kind.BOUNDS_MISSES):
        raise StvsError(
            "--epochs 0 only calibrates an adaptive model anew. Name one with --from, or give more epochs."
        )
    wall, cpu = time.perf_counter(), time.process_time()
    if isinstance(start, Model):
        model = start.adapt(training, validation, recipe)
    else:
        if recipe.grid_search:
            start = start.replace(hyperparameters=grid_search(start, training, validation, recipe))
        model = kind.train(start, training, validation, recipe)
    cost = {
        "train_seconds": time.perf_counter() - wall,
        "train_cpu_seconds": time.process_time() - cpu,
        "train_size": len(training),
        "validation_size": len(validation),
    }
    metrics = evaluate(model, test, recipe.seed) | model.appraise(test, recipe.seed) | cost
    if 0 < model.spec.measurement.feed_share < 1:
        metrics["on_pmu_feed"] = evaluate(model.for_feed(model.rate), test, recipe.seed, feed=True)
    return Fitted(model, metrics | {"recipe": recipe.model_dump()})


def grid_search(
    spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe
) -> Hyperparameters:
    """The point of the model's grid with the best accuracy in a five-fold cross-validation on `training`."""
    kind = model_class(spec.name)

    def accuracy(chosen: Hyperparameters) -> float:
        candidate = spec.replace(hyperparameters=chosen)
        scores = [
            evaluate(kind.train(candidate, kept, validation, recipe), held, recipe.seed)["accuracy"]
            for kept, held in training.folds(FOLDS, recipe.seed)
        ]
        log.info(f"{chosen}: {np.mean(scores):.2%} ± {np.std(scores):.2%}")
        return float(np.mean(scores))

    return max(ParameterGrid(kind.GRID), key=accuracy)


def evaluate(
    model: Model, examples: LabelledRuns, seed: int, feed: bool | None = None, missing: float = 0.0
) -> Metrics:
    """Score `model` on windows with its training noise, and with a random `missing` share of gaps.

    They are a PMU feed's if the model was trained on nothing else, and otherwise exact, unless `feed` says.
    """
    trained_on = model.spec.measurement
    feed = trained_on.feed_share == 1 if feed is None else feed
    measurement = Measurement(feed_share=float(feed), noise=trained_on.noise)
    rng = np.random.default_rng([seed, len(examples)])
    verdicts, seconds = [], 0.0
    model.judge_all(examples[:2].windows(model.spec, seed))  # compiling is not testing time
    for chunk in examples.chunks():
        windows = chunk.windows(model.spec, rng, measurement)
        windows[rng.random(windows.shape) < missing] = np.nan
        started = time.perf_counter()
        verdicts += model.judge_all(windows)
        seconds += time.perf_counter() - started
    return score(examples.labels, np.array([verdict.label for verdict in verdicts])) | {
        "decided_after": float(np.mean([verdict.decided_after for verdict in verdicts])),
        "test_seconds": seconds,
    }
