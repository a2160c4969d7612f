"""The adaptive model behind the interface of all classifiers."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import Label
from stvs_learn.models.adaptive import features, network, stopping
from stvs_learn.models.adaptive.forecast import Forecaster, Look
from stvs_learn.models.adaptive.stopping import WAIT, Rule
from stvs_learn.models.base import Arrays, Model
from stvs_learn.models.modes import Modes
from stvs_learn.models.novelty import INDEX
from stvs_learn.models.verdict import PLAUSIBLE_PREFAULT, Verdict, doubt_about

if TYPE_CHECKING:
    import xarray as xr

    from stvs_learn.data.labelled_runs import LabelledRuns

log = logging.getLogger(__name__)

MISS_TOLERANCE = 0.005
UNITS = 160
LATE_BUSES = 3  # named in a verdict
FEWEST_BUSES = 0.1  # as a share of the model's: a verdict from fewer is not reliable
APPRAISED_RUNS = 5000
RECENT = 0.25  # s: a bus with no value for so long does not answer


class AdaptiveModel(Model):
    DEFAULT_WINDOW = 2.0
    BOUNDS_MISSES = True
    GRID: ClassVar = {"units": (96, 160, 256)}
    SLOWER_FEEDS = 25, 30, 50, 60
    ARRAYS = INDEX, "seen"

    def __init__(self, spec: ModelSpec, arrays: Arrays) -> None:
        super().__init__(spec, arrays)
        self._forecaster = Forecaster(arrays)
        self.looks = self._forecaster.looks
        self.tolerance = spec.miss_tolerance or MISS_TOLERANCE
        self.miss_bound = stopping.miss_bound(arrays["miss_levels"].shape[1], self.tolerance)
        self._rules = [
            Rule(stopping.alarm_level(levels, self.tolerance), *values)
            for levels, values in zip(arrays["miss_levels"], arrays["stopping"], strict=True)
        ]

    @classmethod
    def from_format_1(cls, spec: ModelSpec, arrays: Arrays) -> Self:
        """It looks at every frame, and gives no weight to the features that it did not have."""
        starts = np.unique(np.ceil(spec.frames * (np.arange(12) / 12) ** 2.0)).astype(int)
        ends = np.union1d(starts, spec.frames)
        arrays = {name: array for name, array in arrays.items() if not name.startswith("usual_")} | {
            "span_ends": ends,
            "span_gains": np.ones(len(ends)),
            "noise_levels": np.array([0.0005, 0.002, 0.006]),
            "looks": np.arange(1, spec.frames + 1),
            "stopping": np.array(
                [Rule.of(spec.frames, 0.99, 0.99, 0.001, 1)[1:]] * len(arrays["miss_levels"])
            ),
        }
        return super().from_format_1(spec, arrays | network.widened(arrays, features.width(Modes(arrays))))

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        spec = spec.replace(hyperparameters={"units": UNITS} | spec.hyperparameters)
        return cls._trained(spec, None, training, validation, recipe)

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        return self._trained(self.spec, self.arrays, training, validation, recipe)

    @classmethod
    def _trained(
        cls,
        spec: ModelSpec,
        start: Arrays | None,
        training: LabelledRuns,
        validation: LabelledRuns,
        recipe: Recipe,
    ) -> Self:
        from stvs_learn.models.adaptive.training import Training  # a monitor needs none of its libraries

        steps = Training(spec, cls.sources(spec), tolerance := spec.miss_tolerance or MISS_TOLERANCE, recipe)
        arrays = steps.adapted(start, training, validation) if start else steps.new(training, validation)
        model = cls(spec, arrays).tolerating(tolerance)
        model.history = steps.history
        return model

    @property
    def rule(self) -> Rule:
        return self._rules[self.source]

    def tolerating(self, misses: float) -> Self:
        model = type(self)(self.spec.replace(miss_tolerance=misses), self.arrays)
        model.source = self.source
        if model.miss_bound > misses:
            log.warning(
                f"warning: {self.arrays['miss_levels'].shape[1]:,} held-out unstable runs bound the misses only "
                f"to {model.miss_bound:.2%}. A bound of {100 * misses:g}% takes {stopping.runs_needed(misses):,}: "
                "fit to more runs."
            )
        return model

    def warm_up(self) -> None:
        super().warm_up()
        self.paths(np.ones((1, 1 + self.frames, len(self.buses)), np.float32))

    def judge(self, window: np.ndarray) -> Verdict | None:
        self._check_shape((max(len(window), 1 + self.frames), *window.shape[1:]))
        if self.looks[place := int(np.searchsorted(self.looks, len(window) - 1))] != len(window) - 1:
            return None
        look = self._forecaster.look(window[np.newaxis], np.arange(1), place, self.rule)
        return next((verdict for _, verdict in self._committed(window[np.newaxis], look)), None)

    def judge_all(self, windows: np.ndarray) -> list[Verdict]:
        self._check_shape(windows.shape[1:])
        looks = self._forecaster.follow(windows, self.rule)
        verdicts = dict(found for look in looks for found in self._committed(windows, look))
        return [verdicts[index] for index in range(len(windows))]

    def paths(self, windows: np.ndarray) -> np.ndarray:
        """The probabilities (window, frame, class) at each frame. They change only at its `looks`."""
        self._check_shape(windows.shape[1:])
        latest = np.searchsorted(self.looks, np.arange(1, self.frames + 1), "right") - 1
        return self._forecaster.paths(windows)[:, latest.clip(min=0)]

    def decide(self, runs: xr.Dataset) -> xr.Dataset:
        """A bus that `runs` lacks is a PMU that does not answer."""
        if (present := set(runs.bus.values.tolist() if "bus" in runs.coords else ())) & set(self.buses):
            runs = runs.reindex(bus=sorted(present | set(self.buses)))
        return super().decide(runs)

    def appraise(self, test: LabelledRuns, seed: int) -> dict[str, Any]:
        from stvs_learn.models.adaptive.trade_offs import calibration_error, trade_offs
        from stvs_learn.models.adaptive.training import measured_paths

        rng, some = np.random.default_rng(seed), test.at_most(APPRAISED_RUNS, seed)
        paths = measured_paths(self._forecaster, some, self.spec, self.sources(self.spec)[0], rng)
        committed = paths[np.arange(len(paths)), self.rule.follow(paths)[1]]
        return {
            "miss_bound": self.miss_bound,
            "calibration_runs": self.arrays["miss_levels"].shape[1],
            "calibration_error": calibration_error(committed, some.labels),
            "trade_offs": trade_offs(paths, some.labels, self.rule, self.looks / self.rate),
        }

    def _committed(self, windows: np.ndarray, look: Look) -> Iterator[tuple[int, Verdict]]:
        if not (rows := np.flatnonzero(look.labels != WAIT)).size:
            return
        seen = windows[look.windows[rows], : 1 + self.looks[look.place]]
        for row, verdict in zip(
            rows, self._verdicts(seen, look.labels[rows], look.chances[rows]), strict=True
        ):
            latest = np.argsort(-look.outputs.lateness[row])[:LATE_BUSES]
            extras = {
                "tvsi": round(max(float(np.expm1(look.outputs.severity[row])), 0.0), 2),
                "last_to_recover": [self.buses[place] for place in latest],
            }
            yield look.windows[row], replace(verdict, extras=extras)

    def _doubt_about(self, window: np.ndarray, label: int) -> str:
        """Silent buses are no cause for doubt, unless nearly all of them are."""
        answering = np.isfinite(window[1:][-max(round(RECENT * self.rate), 1) :]).any(axis=0)
        if answering.mean() < FEWEST_BUSES:
            return f"only {answering.sum()} of the {len(self.buses)} buses have recent data"
        highest = window[np.isfinite(window)].max()
        swell = label != Label.UNSTABLE and highest > PLAUSIBLE_PREFAULT[1]  # the classes speak only of sags
        return doubt_about(window[:, answering]) or (
            f"a recovery at {highest:.2f} pu is unlike the training data" if swell else ""
        )
