"""The adaptive model behind the interface of all classifiers."""

import logging
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.special import softmax

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.metrics import Metrics
from stvs_learn.models.adaptive import appraisal, conditions, network, stopping
from stvs_learn.models.adaptive.held_out import Parts, fit_temperature, hold_out, marks, unstable_of
from stvs_learn.models.adaptive.modes import KEPT_ROWS, Modes, fit_modes, same_gaps
from stvs_learn.models.adaptive.novelty import MOST_NOISE, evidence, fit_novelty, novelty
from stvs_learn.models.adaptive.stopping import WAIT, Rule
from stvs_learn.models.base import Arrays, Model
from stvs_learn.models.verdict import HIGHEST_VOLTAGE, PLAUSIBLE_PREFAULT, Verdict, doubt_about

log = logging.getLogger(__name__)

MISS_TOLERANCE = 0.005
RUNS_SEEN = 1_500_000  # in training, which sets its epochs...
FEWEST_EPOCHS, MOST_EPOCHS = 4, 16  # ...within these
ADAPTING_EPOCHS = 10
UNITS = 256
LEARNING_RATE, ADAPTING_RATE = 6e-3, 5e-4
LATE_BUSES = 3  # named in a verdict
MODE_VALUES = 16_000_000  # of the windows that the modes are found from
FEWEST_BUSES = 0.1  # as a share of the model's: a verdict from fewer is not reliable
APPRAISED_RUNS = 5000
_RATE_SLACK = 1.03  # a feed of 59.94 frames a second counts as one of 60


class _Step(NamedTuple):
    """The state of some windows at one frame."""

    windows: np.ndarray  # their indices
    frames: int
    features: np.ndarray
    outputs: network.Outputs
    chances: np.ndarray
    labels: np.ndarray  # or WAIT


class AdaptiveModel(Model):
    DEFAULT_WINDOW = 0.5
    BOUNDS_MISSES = True
    GRID: ClassVar = {"units": (128, 256, 384)}

    def __init__(self, spec: ModelSpec, arrays: Arrays, source: int = 0, modes: Modes | None = None) -> None:
        """`source` picks the calibration: 0 for the windows that `fit` tests on, then each feed rate's."""
        super().__init__(spec, arrays)
        self._modes, self._source = modes or Modes(arrays["centre"], arrays["modes"]), source
        self.tolerance = spec.miss_tolerance or MISS_TOLERANCE
        levels = arrays["miss_levels"][source] if "miss_levels" in arrays else np.empty(0)
        self.rule = Rule(stopping.alarm_level(levels, self.tolerance))
        self.miss_bound = stopping.miss_bound(len(levels), self.tolerance)

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        rng = np.random.default_rng(recipe.seed)
        spec = spec.replace(hyperparameters={"units": UNITS} | spec.hyperparameters)
        parts = hold_out(training, validation, spec.miss_tolerance or MISS_TOLERANCE, rng)
        some = parts.training.at_most(max(MODE_VALUES // (spec.frames * len(spec.buses)), 500), recipe.seed)
        # A few feed windows give the modes room for blur, and leave most of them to the grid.
        noiseless = Measurement(feed_share=max(0.1, spec.measurement.feed_share**2))
        modes = fit_modes(some.windows(spec, rng, noiseless), recipe.seed)
        sizes = Modes(**modes).width, int(spec.hyperparameters["units"]), len(spec.buses)
        model = cls(spec, modes | network.initial_weights(*sizes, rng) | {"seen": np.empty(0, np.uint64)})
        epochs = int(np.clip(RUNS_SEEN / len(training), FEWEST_EPOCHS, MOST_EPOCHS))
        return model._learn(parts, recipe.epochs or epochs, LEARNING_RATE, rng)

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        rng = np.random.default_rng(recipe.seed)
        if recipe.epochs == 0:
            return self._calibrated(unstable_of(training, validation), rng)
        parts = hold_out(training, validation, self.tolerance, rng)
        return self._learn(parts, recipe.epochs or ADAPTING_EPOCHS, ADAPTING_RATE, rng)

    @property
    def lowest_rate(self) -> float:
        return conditions.feed_rates(self.spec)[0]

    def for_feed(self, rate: float) -> Self:
        served = np.searchsorted(conditions.feed_rates(self.spec), _RATE_SLACK * rate, "right")
        return type(self)(self.spec, self.arrays, max(int(served), 1), self._modes)

    def tolerating(self, misses: float) -> Self:
        model = type(self)(self.spec.replace(miss_tolerance=misses), self.arrays, self._source, self._modes)
        if model.miss_bound > misses:
            log.warning(
                f"warning: {self.arrays['miss_levels'].shape[1]:,} held-out unstable runs bound the misses only "
                f"to {model.miss_bound:.2%}. A bound of {100 * misses:g}% takes {stopping.runs_needed(misses):,}: "
                "fit to more runs."
            )
        return model

    def warm_up(self) -> None:
        super().warm_up()
        steady = np.ones((1, min(1 + self.frames, KEPT_ROWS), len(self.buses)), np.float32)
        for rows in range(2, steady.shape[1] + 1):
            self._modes.describe(steady[:, :rows])

    def judge(self, window: np.ndarray) -> Verdict | None:
        self._check_shape((max(len(window), 1 + self.frames), *window.shape[1:]))
        if len(window) < 2:
            return None
        step = self._step(window[np.newaxis], np.arange(1), len(window) - 1, self.rule)
        return next((verdict for _, verdict in self._committed(window[np.newaxis], step)), None)

    def judge_all(self, windows: np.ndarray) -> list[Verdict]:
        steps = self._steps(windows, self.rule)
        verdicts = dict(found for step in steps for found in self._committed(windows, step))
        return [verdicts[index] for index in range(len(windows))]

    def paths(self, windows: np.ndarray, until: Rule | None = None) -> np.ndarray:
        """The probabilities (window, frame, class) at each frame; NaN after the rule `until` commits."""
        paths = np.full((len(windows), self.frames, len(CLASS_NAMES)), np.nan)
        for step in self._steps(windows, until or Rule(alarm=0.0, confidence=np.inf)):
            paths[step.windows, step.frames - 1] = step.chances
        return paths

    def appraise(self, test: LabelledRuns, seed: int) -> Metrics:
        rng, some = np.random.default_rng(seed), test.at_most(APPRAISED_RUNS, seed)
        paths = self._measured_paths(some, *conditions.sources(self.spec)[0], rng)
        committed = paths[np.arange(len(paths)), self.rule.follow(paths)[1]]
        return {
            "miss_bound": self.miss_bound,
            "calibration_runs": self.arrays["miss_levels"].shape[1],
            "calibration_error": appraisal.calibration_error(committed, some.labels),
            "trade_offs": appraisal.trade_offs(paths, some.labels, self.rule, self.rate),
        }

    def _verdicts(self, runs: xr.Dataset) -> Iterator[Verdict]:
        """A bus that `runs` lacks is a PMU that does not answer."""
        if (present := set(runs.coords.get("bus", xr.DataArray([])).values.tolist())) & set(self.buses):
            runs = runs.reindex(bus=sorted(present | set(self.buses)))
        return super()._verdicts(runs)

    def _learn(self, parts: Parts, epochs: int, learning_rate: float, rng: np.random.Generator) -> Self:
        from stvs_learn.models.adaptive.learning import learn  # only training needs TensorFlow

        # A run may come several times, in other conditions.
        checked = np.resize(rng.permutation(len(parts.tuning)), np.clip(4 * len(parts.tuning), 256, 16_000))
        checks = conditions.random_views(parts.tuning[checked], self.spec, self._modes, rng, MOST_NOISE)
        start = network.weights_in(self.arrays)
        weights, history = learn(
            start, self._modes, self.spec, parts.training, checks, epochs, learning_rate, rng
        )
        logits = network.forward(weights, checks.features).logits
        levels = self._modes.columns(checks.features).level.T > 0
        temperatures = [fit_temperature(logits[own], checks.labels[own]) for own in levels]
        usual = fit_novelty(evidence(self._modes, checks.prefault, checks.features, logits))
        seen = np.union1d(self.arrays["seen"], marks(unstable_of(parts.training, parts.tuning)))
        tuned = {"temperatures": np.array(temperatures), "seen": seen} | usual
        model = type(self)(self.spec, self.arrays | weights | tuned)._calibrated(parts.calibration, rng)
        model.history = history
        return model

    def _calibrated(self, unstable: LabelledRuns, rng: np.random.Generator) -> Self:
        unseen = unstable[~np.isin(marks(unstable), self.arrays["seen"])]
        levels = [
            stopping.miss_levels(self._measured_paths(unseen, *source, rng, Rule(alarm=0.0)))
            for source in conditions.sources(self.spec)
        ]
        return type(self)(self.spec, self.arrays | {"miss_levels": np.array(levels)}).tolerating(
            self.tolerance
        )

    def _measured_paths(
        self,
        runs: LabelledRuns,
        rate: float,
        measurement: Measurement,
        rng: np.random.Generator,
        until: Rule | None = None,
    ) -> np.ndarray:
        windows = (
            conditions.resampled(chunk, self.spec, self.frames, rate, measurement, rng)
            for chunk in runs.chunks()
        )
        none = np.empty((0, self.frames, len(CLASS_NAMES)))
        return np.concatenate([none, *(self.paths(some, until) for some in windows)])

    def _steps(self, windows: np.ndarray, rule: Rule) -> Iterator[_Step]:
        """Follow whole windows frame by frame, each until `rule` commits."""
        self._check_shape(windows.shape[1:])
        for waiting in same_gaps(windows):
            for frames in range(1, self.frames + 1):
                yield (step := self._step(windows, waiting, frames, rule))
                if not len(waiting := waiting[step.labels == WAIT]):
                    break

    def _step(self, windows: np.ndarray, which: np.ndarray, frames: int, rule: Rule) -> _Step:
        seen = windows[which, : 1 + frames]
        features = self._modes.describe(np.where(np.isfinite(seen), seen.clip(0, HIGHEST_VOLTAGE), np.nan))
        outputs = network.forward(self.arrays, features)
        temperature = self._modes.columns(features).level @ self.arrays["temperatures"]
        chances = softmax(outputs.logits / temperature[:, np.newaxis], axis=1)
        last = frames == self.frames
        labels = np.where(last or np.isfinite(seen[0, 1:]).any(), rule.labels(chances, last), WAIT)
        return _Step(which, frames, features, outputs, chances, labels)

    def _committed(self, windows: np.ndarray, step: _Step) -> Iterator[tuple[int, Verdict]]:
        if not (rows := np.flatnonzero(step.labels != WAIT)).size:
            return
        outputs, wait = step.outputs, min(step.frames / self.rate, self.window)
        prefault = windows[step.windows[rows], 0]
        unlike = novelty(
            self.arrays, evidence(self._modes, prefault, step.features[rows], outputs.logits[rows])
        )
        for row, novel in zip(rows, unlike, strict=True):
            index = step.windows[row]
            extras = {
                "tvsi": round(max(float(np.expm1(outputs.severity[row])), 0.0), 2),
                "last_to_recover": [
                    self.buses[place] for place in np.argsort(-outputs.lateness[row])[:LATE_BUSES]
                ],
            }
            reason = self._doubt_about(windows[index, : 1 + step.frames], step.labels[row]) or novel
            yield index, Verdict(Label(step.labels[row]), step.chances[row], wait, reason, extras)

    def _doubt_about(self, window: np.ndarray, label: int) -> str:
        """Silent buses are no cause for doubt, unless nearly all of them are."""
        answering = np.isfinite(window[1:][-(self.frames // 2) :]).any(axis=0)
        if answering.mean() < FEWEST_BUSES:
            return f"only {answering.sum()} of the {len(self.buses)} buses have recent data"
        highest = window[np.isfinite(window)].max()
        swell = label != Label.UNSTABLE and highest > PLAUSIBLE_PREFAULT[1]  # the classes speak only of sags
        return doubt_about(window[:, answering]) or (
            f"a recovery at {highest:.2f} pu is unlike the training data" if swell else ""
        )
