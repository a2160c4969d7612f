"""The steps that make an adaptive model's arrays: modes, network, temperatures, stopping rule, alarm levels."""

from functools import partial

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.adaptive import features, network, stopping
from stvs_learn.models.adaptive.forecast import Forecaster
from stvs_learn.models.adaptive.held_out import Parts, fit_temperature, hold_out, marks, unstable_of
from stvs_learn.models.adaptive.stopping import Rule
from stvs_learn.models.adaptive.views import random_views
from stvs_learn.models.base import Arrays, History
from stvs_learn.models.modes import Modes, fit_modes, span_ends
from stvs_learn.models.novelty import fit_novelty
from stvs_learn.models.sources import Source

MODES = 160
MODE_VALUES = 24_000_000  # of the windows that the modes are found from
NOISE_LEVELS = np.array([0.001, 0.004, 0.012])  # pu, of a span's weighted mean
RUNS_SEEN = 1_500_000  # in training, which sets its epochs...
FEWEST_EPOCHS, MOST_EPOCHS = 4, 16  # ...within these
ADAPTING_EPOCHS = 10
LEARNING_RATE, ADAPTING_RATE = 1e-2, 5e-4
CHECKS = (0.0, 0.1, 0.25)  # s after clearing, at which a window is checked for novelty
EXACT_SAFE, NOISY_SAFE = (
    0.04,
    0.1,
)  # s: the check needs as long to see other loads, so safe verdicts wait for it
FEWEST_SAFE_FRAMES = 4  # fewer do not tell noise from a frozen channel
SERVED_NOISE = (0.004, 0.006, 0.009, 0.012)  # pu: more would excuse any misfit


class Training:
    def __init__(self, spec: ModelSpec, sources: list[Source], tolerance: float, recipe: Recipe) -> None:
        self._spec, self._sources, self._tolerance, self._epochs = spec, sources, tolerance, recipe.epochs
        self._rng = np.random.default_rng(recipe.seed)
        self.history: History = []

    def new(self, training: LabelledRuns, validation: LabelledRuns) -> Arrays:
        spec, parts = self._spec, hold_out(training, validation, self._tolerance, self._rng)
        modes = self._fit_modes(parts.training)
        sizes = features.width(Modes(modes)), int(spec.hyperparameters["units"]), len(spec.buses)
        arrays = modes | network.initial_weights(*sizes, self._rng) | {"seen": np.empty(0, np.uint64)}
        epochs = int(np.clip(RUNS_SEEN / len(training), FEWEST_EPOCHS, MOST_EPOCHS))
        return self._learn(arrays, parts, self._epochs or epochs, LEARNING_RATE)

    def adapted(self, arrays: Arrays, training: LabelledRuns, validation: LabelledRuns) -> Arrays:
        if self._epochs == 0:
            arrays = arrays | self._fit_novelty(arrays["looks"], training)
            return arrays | self._calibrate(
                arrays, Rule(0.0, *arrays["stopping"][0]), unstable_of(training + validation)
            )
        parts = hold_out(training, validation, self._tolerance, self._rng)
        return self._learn(arrays, parts, self._epochs or ADAPTING_EPOCHS, ADAPTING_RATE)

    def _fit_modes(self, runs: LabelledRuns) -> Arrays:
        spec = self._spec
        some = runs.at_most(
            max(MODE_VALUES // (spec.frames * len(spec.buses)), 500), int(self._rng.integers(2**32))
        )
        # A few feed windows give the modes room for blur, and leave most of them to the grid.
        noiseless = Source(spec.rate, Measurement(feed_share=max(0.1, spec.measurement.feed_share**2)))
        ends = span_ends(spec.rate, spec.frames)
        # The late, long spans vary most, and would take the modes that the first frames need.
        gains = np.diff(ends, prepend=-1) ** -0.15
        return fit_modes(
            noiseless.windows(some, spec, spec.frames, self._rng), ends, gains, MODES, NOISE_LEVELS
        )

    def _learn(self, arrays: Arrays, parts: Parts, epochs: int, learning_rate: float) -> Arrays:
        from stvs_learn.models.adaptive.objective import learn  # calibrating alone needs no TensorFlow

        spec, modes, rng = self._spec, Modes(arrays), self._rng
        view = partial(random_views, spec=spec, sources=self._sources, modes=modes, rng=rng)
        # A run may come several times, in other conditions.
        checked = parts.tuning[np.resize(rng.permutation(len(parts.tuning)), max(len(parts.tuning), 256))]
        checks, start = view(checked), {name: arrays[name] for name in network.WEIGHT_NAMES}
        weights, self.history = learn(
            start, spec, parts.training, view, (checked, checks), epochs, learning_rate, rng
        )
        logits, labels = network.forward(weights, checks.features).logits, checked.labels[checks.run]
        levels = checks.level == np.arange(len(modes.noise_levels))[:, np.newaxis]
        arrays = arrays | weights | self._fit_novelty(modes.ends[1:], parts.training)
        arrays["looks"] = modes.ends[1:]
        arrays["temperatures"] = np.array([fit_temperature(logits[own], labels[own]) for own in levels])
        arrays["seen"] = np.union1d(arrays["seen"], marks(unstable_of(parts.training + parts.tuning)))
        return arrays | self._calibrate(arrays, self._tuned_rule(arrays, parts.tuning), parts.calibration)

    def _fit_novelty(self, looks: np.ndarray, runs: LabelledRuns) -> Arrays:
        checks = [self._nearest(looks, time) for time in CHECKS]
        lengths = [(source, [*checks, self._first_safe(looks, source)]) for source in self._sources]
        return fit_novelty(runs, self._spec, lengths, self._rng, SERVED_NOISE)

    def _tuned_rule(self, arrays: Arrays, runs: LabelledRuns) -> Rule:
        looks, source = arrays["looks"], self._sources[0]
        paths = measured_paths(Forecaster(arrays), runs, self._spec, source, self._rng)
        checked = looks >= self._first_safe(looks, source)
        return stopping.cheapest_rule(paths, looks / self._spec.rate, checked, self._tolerance)

    def _calibrate(self, arrays: Arrays, rule: Rule, unstable: LabelledRuns) -> Arrays:
        """Each source's variant of `rule`, and the levels from which its alarm is set."""
        unseen = unstable[~np.isin(marks(unstable), arrays["seen"])]
        forecaster, looks, rules, levels = Forecaster(arrays), arrays["looks"], [], []
        for source in self._sources:
            own = rule.safe_only_at(looks >= self._first_safe(looks, source))
            rules.append(own[1:])
            levels.append(
                own.miss_levels(measured_paths(forecaster, unseen, self._spec, source, self._rng, own))
            )
        return {"stopping": np.array(rules), "miss_levels": np.array(levels)}

    def _first_safe(self, looks: np.ndarray, source: Source) -> int:
        wait = NOISY_SAFE if source.least_noise else EXACT_SAFE
        return self._nearest(looks, max(wait, FEWEST_SAFE_FRAMES / self._spec.rate))

    def _nearest(self, looks: np.ndarray, time: float) -> int:
        return looks[np.abs(looks / self._spec.rate - time).argmin()]


def measured_paths(
    forecaster: Forecaster,
    runs: LabelledRuns,
    spec: ModelSpec,
    source: Source,
    rng: np.random.Generator,
    until: Rule | None = None,
) -> np.ndarray:
    """The paths (run, look, class) of `runs` from a `source`; NaN after the rule `until` commits."""
    paths = (
        forecaster.paths(source.purest.windows(part, spec, spec.frames, rng), until) for part in runs.chunks()
    )
    return np.concatenate([np.empty((0, len(forecaster.looks), len(CLASS_NAMES))), *paths])
