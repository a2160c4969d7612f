"""From datasets to a trained and tested model."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.model_selection import ParameterGrid

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.data.spec import Hyperparameters, ModelSpec, Recipe
from stvs_learn.data.split_file import ListedSplit
from stvs_learn.data.splits import MIN_RUNS, Split
from stvs_learn.data.splits import split as split_runs
from stvs_learn.data.window_span import sample_rate
from stvs_learn.labelling.datasets import rule_of
from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.metrics import Metrics, score, with_intervals
from stvs_learn.models import DEFAULT_MODEL, model_class
from stvs_learn.models.base import Model, no_miss_bound
from stvs_learn.training import bus_ranking
from stvs_learn.training.choosing import choose_runs as chosen_split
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
    split: pd.DataFrame  # the `dataset`, `scenario` and `part` of each run that was used
    bus_ranking: pd.DataFrame | None = None  # best first, with the test figures of some numbers of PMUs


def fit_model(
    datasets: Sequence[xr.Dataset],
    name: str = DEFAULT_MODEL,
    *,
    window: float | None = None,
    rate: float | None = None,
    buses: Sequence[int] | None = None,
    noise: float = 0.0,
    rule: LabelRule | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
    labelled_runs: int | None = None,
    miss_tolerance: float | None = None,
    split: ListedSplit | None = None,
    unseen_topologies: bool = True,
    rank_buses: bool = False,
) -> Fitted:
    """Train and test a new model. With a `rate` (frames a second), it is trained for a PMU feed alone.

    A dataset's own `label` is used if it has one. `split` is "outages", "fault_line", "contingency", or the
    ids: a file, a table such as `Fitted.split`, or {"training": ids, "validation": ids, "test": ids}.
    """
    spec = spec_for(datasets, name, window, rate, buses, noise, rule, recipe)
    if miss_tolerance is not None and not model_class(name).BOUNDS_MISSES:
        raise no_miss_bound(name)
    spec = spec.replace(miss_tolerance=miss_tolerance)
    runs = read_labelled_runs(datasets, spec, model_class(name).TAKES_GRAPH)
    parts = split_runs(runs, recipe.seed, labelled_runs, by=split)
    fitted = fit_split(spec, parts, recipe)
    fitted = with_unseen_topologies(fitted, parts, recipe) if unseen_topologies else fitted
    return with_bus_ranking(fitted, parts, recipe) if rank_buses else fitted


def adapt_model(
    model: Model,
    datasets: Sequence[xr.Dataset],
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    labelled_runs: int | None = None,
    split: ListedSplit | None = None,
    choose_runs: bool = False,
) -> Fitted:
    """Tune a copy of `model` to a changed grid, and test it. `before_adapting` has the original's score.

    With `choose_runs`, the model picks its `labelled_runs` from half of the runs, and is tested on the rest.
    """
    if choose_runs and (labelled_runs is None or split is not None or model.BOUNDS_MISSES):
        raise StvsError(
            "--choose-runs needs --labelled-runs, and makes its own split. It is not for an adaptive model, "
            "whose bound on misses holds only for runs that are drawn at random."
        )
    runs = read_labelled_runs(datasets, model.spec, model.TAKES_GRAPH)
    if choose_runs and labelled_runs is not None:
        parts = chosen_split(model, runs, labelled_runs, recipe)
    else:
        parts = split_runs(runs, recipe.seed, labelled_runs, adapting=True, by=split)
    fitted = fit_split(model, parts, recipe)
    durations = _fault_durations(datasets, model.spec.fault_duration or ())
    fitted.model.spec = fitted.model.spec.replace(fault_duration=durations, duration=_duration(datasets))
    return replace(
        fitted, metrics=fitted.metrics | {"before_adapting": evaluate(model, parts.test, recipe.seed)}
    )


def with_unseen_topologies(fitted: Fitted, parts: Split, recipe: Recipe) -> Fitted:
    """Add the score on outages that training never saw, if the runs have several topologies.

    Where the test has too few such runs, a second model is trained with some topologies held out.
    """
    runs, model = parts.training + parts.validation + parts.test, fitted.model
    if len(np.unique(runs.groups("outages"))) < 2:
        return fitted
    seen = (parts.training + parts.validation).groups("outages")
    unseen = parts.test[~np.isin(parts.test.groups("outages"), seen)]
    if second_model := len(unseen) < min(MIN_RUNS, len(parts.test)):
        log.info("Training a second model, to test it on topologies that it has not seen.")
        try:
            training, validation, unseen = split_runs(runs, recipe.seed, by="outages")
        except StvsError as error:
            log.warning(f"warning: there is no figure for unseen topologies, since {error}")
            return fitted
        training = training.at_most(len(parts.training), recipe.seed)
        model = type(model).train(model.spec, training, validation, recipe)
    about = {"topologies": len(np.unique(unseen.groups("outages"))), "second_model": second_model}
    scores = evaluate(model, unseen, recipe.seed) | about
    return replace(fitted, metrics=fitted.metrics | {"on_unseen_topologies": scores})


def with_bus_ranking(fitted: Fitted, parts: Split, recipe: Recipe) -> Fitted:
    """Rank the buses on the training runs, and train and test the model on the best one, two and so on."""
    spec = fitted.model.spec
    ranked = bus_ranking.rank_buses(spec, parts.training, recipe.seed)
    scores = {len(ranked): fitted.metrics}
    for count in bus_ranking.pmu_counts(len(ranked)):
        log.info(f"Training on the best {count} of the {len(ranked)} buses.")
        fewer = spec.replace(buses=tuple(ranked[:count]))
        runs = (parts.training + parts.validation + parts.test).on_buses(fewer.buses)
        validates, tests = len(parts.training), len(runs) - len(parts.test)
        model = type(fitted.model).train(fewer, runs[:validates], runs[validates:tests], recipe)
        scores[count] = evaluate(model, runs[tests:], recipe.seed)
    rows = [
        {"pmus": count, "bus": bus} | (with_intervals(scores[count]) if count in scores else {})
        for count, bus in enumerate(ranked, 1)
    ]
    return replace(fitted, bus_ranking=pd.DataFrame(rows))


def spec_for(
    datasets: Sequence[xr.Dataset],
    name: str,
    window: float | None = None,
    rate: float | None = None,
    buses: Sequence[int] | None = None,
    noise: float = 0.0,
    rule: LabelRule | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
) -> ModelSpec:
    """The model that these options ask for. What they leave open comes from the first dataset."""
    if rule is None:
        labelled = (runs for runs in datasets if "label" in runs and "label_rule" in runs.attrs)
        rule = next(map(rule_of, labelled), DEFAULT_RULE)
    own_rate, grid_buses = sample_rate(datasets[0]), datasets[0].bus.values.tolist()
    feed_share = 1.0 if rate is not None else 0.0 if recipe.paper else DEFAULT_FEED_SHARE
    if window is None:  # the usual one, as far as short or finely sampled runs allow
        longest = min(_duration(datasets) / 2, MAX_WINDOW_SAMPLES / max(rate or 0, own_rate))
        window = min(model_class(name).DEFAULT_WINDOW, max(longest, Model.DEFAULT_WINDOW))
    spec = ModelSpec(
        name=name,
        buses=grid_buses if buses is None else tuple(dict.fromkeys(buses)),
        grid_buses=grid_buses,
        rate=own_rate if rate is None else rate,
        window=window,
        measurement=Measurement(feed_share=feed_share, noise=noise),
        fault_duration=_fault_durations(datasets),
        duration=_duration(datasets),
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


def _duration(datasets: Sequence[xr.Dataset]) -> float:
    return min(round(float(runs.time[-1]), 6) for runs in datasets)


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
    if kind.BOUNDS_MISSES and not (training.may_test.all() and validation.may_test.all()):
        raise StvsError(
            f"{training.source} has runs that were drawn near the class boundaries. An adaptive model's bound on "
            "misses holds only for runs that are drawn at random: fit it to an ordinary sweep."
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
    return Fitted(model, metrics | {"recipe": recipe.model_dump()}, parts.ids())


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
    model: Model, runs: LabelledRuns, seed: int, feed: bool | None = None, missing: float = 0.0
) -> Metrics:
    """Score `model` on windows with its training noise, and with a random `missing` share of gaps.

    They are a PMU feed's if the model was trained on nothing else, and otherwise exact, unless `feed` says.
    """
    trained_on = model.spec.measurement
    feed = trained_on.feed_share == 1 if feed is None else feed
    measurement = Measurement(feed_share=float(feed), noise=trained_on.noise)
    rng = np.random.default_rng([seed, len(runs)])
    verdicts, seconds = [], 0.0
    model.for_runs(runs[:2]).judge_all(runs[:2].windows(model.spec, seed))  # compiling is not testing time
    for chunk in runs.chunks():
        windows = chunk.windows(model.spec, rng, measurement)
        windows[rng.random(windows.shape) < missing] = np.nan
        started = time.perf_counter()
        verdicts += model.for_runs(chunk).judge_all(windows)
        seconds += time.perf_counter() - started
    return score(runs.labels, np.array([verdict.label for verdict in verdicts])) | {
        "decided_after": float(np.mean([verdict.decided_after for verdict in verdicts])),
        "test_seconds": seconds,
    }
