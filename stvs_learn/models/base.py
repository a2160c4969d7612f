"""The interface of every classifier."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import Label
from stvs_learn.models.novelty import NoveltyCheck, novelty_arrays
from stvs_learn.models.sources import Source
from stvs_learn.models.verdict import HIGHEST_VOLTAGE, Verdict, doubt_about, hesitation, probabilities_of
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    import xarray as xr

    from stvs_learn.data.labelled_runs import LabelledRuns

Arrays = dict[str, np.ndarray]
History = list[dict[str, float]]  # a row an epoch
_RATE_SLACK = 1.03  # a feed of 59.94 frames a second counts as one of 60


class Model(ABC):
    """A trained classifier. `spec` and `arrays` are its whole state, and all that its folder holds."""

    DEFAULT_WINDOW: ClassVar[float] = 0.25  # s
    BOUNDS_MISSES: ClassVar[bool] = False  # whether it keeps to `spec.miss_tolerance`
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {}  # the hyperparameters that a grid search tries
    SLOWER_FEEDS: ClassVar[Sequence[float]] = ()  # frames a second: those that it serves below its own rate
    ARRAYS: ClassVar[Sequence[str]] = ()  # those that a verdict reads and `__init__` does not
    TAKES_GRAPH: ClassVar[bool] = False  # whether it reads the network beside the windows
    STORABLE: ClassVar[bool] = True  # whether `spec` and `arrays` hold all that it has learnt

    def __init__(self, spec: ModelSpec, arrays: Arrays) -> None:
        self.spec = spec
        self.arrays = arrays
        self.history: History = []
        self.source = 0  # the place in `sources` of what it judges
        self._novelty = NoveltyCheck(arrays)

    @classmethod
    def from_format_1(cls, spec: ModelSpec, arrays: Arrays) -> Self:
        """The model that a folder of format_version 1 holds. It has the same probabilities."""
        return cls(spec, arrays | novelty_arrays({}))

    @classmethod
    def sources(cls, spec: ModelSpec) -> list[Source]:
        """The windows that it was trained on, and then PMU feeds at rising rates."""
        rates = *(rate for rate in cls.SLOWER_FEEDS if rate < spec.rate), spec.rate
        feed = spec.measurement.replace(feed_share=1.0)
        return [Source(spec.rate, spec.measurement), *(Source(rate, feed) for rate in rates)]

    @classmethod
    @abstractmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        """A new model. The test split is never passed in."""

    @abstractmethod
    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        """A copy of this model, tuned to a changed grid with a few runs."""

    @abstractmethod
    def judge(self, window: np.ndarray) -> Verdict | None:
        """The verdict on the rows of a window seen so far, or None for "not yet".

        Ask after each new frame, and stop at the first verdict. A whole window always gets one.
        """

    @abstractmethod
    def judge_all(self, windows: np.ndarray) -> list[Verdict]:
        """For each whole window, the first verdict that `judge` would give."""

    @property
    def buses(self) -> tuple[int, ...]:
        return self.spec.buses

    @property
    def rate(self) -> float:
        return self.spec.rate

    @property
    def lowest_rate(self) -> float:
        """The slowest feed (frames a second) that the model serves."""
        return self.sources(self.spec)[1].rate

    @property
    def window(self) -> float:
        return self.spec.window

    @property
    def frames(self) -> int:
        return self.spec.frames

    def for_feed(self, rate: float) -> Self:
        """This model as it should judge a PMU feed of `rate` frames a second."""
        model, feeds = copy.copy(self), self.sources(self.spec)[1:]
        model.source = max(sum(feed.rate <= _RATE_SLACK * rate for feed in feeds), 1)
        return model

    def for_runs(self, runs: LabelledRuns) -> Self:
        """This model as it should judge the windows of `runs`."""
        return self

    def tolerating(self, misses: float) -> Self:
        """This model, set to call at most the share `misses` of unstable events stable."""
        raise no_miss_bound(self.spec.name)

    def appraise(self, test: LabelledRuns, seed: int) -> dict[str, Any]:
        """Test figures that only this kind of model has."""
        return {}

    def warm_up(self) -> None:
        """Do now whatever would make the first verdict slow."""
        window = np.ones((1 + self.frames, len(self.buses)), np.float32)
        window[-1, -1] = np.nan
        self.judge(window)
        self._novelty.warm_up(window, self.source)

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        """(window, 3), with the columns in label order."""
        return probabilities_of(self.judge_all(windows))

    def predict_proba(self, runs: xr.Dataset) -> np.ndarray:
        """(scenario, 3), with the columns in label order. An invalid run gets NaN."""
        return self.decide(runs).probability.values

    def decide(self, runs: xr.Dataset) -> xr.Dataset:
        """The verdict on each scenario. An invalid run gets the label -1, and is not reliable."""
        from stvs_learn.models.datasets import as_dataset, verdicts_on  # a monitor needs no xarray

        return as_dataset(list(verdicts_on(runs, self.spec, self.judge_all)), runs.scenario)

    def _verdicts(self, seen: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> list[Verdict]:
        """The verdicts on the windows `seen` (window, rows so far, bus), each with what speaks against it."""
        wait = min((seen.shape[1] - 1) / self.rate, self.window)
        unlike = self._novelty.doubts(within_range(seen), labels, self.source)
        return [
            Verdict(
                Label(label),
                chances,
                wait,
                self._doubt_about(window, label) or novel or hesitation(label, chances),
            )
            for window, label, chances, novel in zip(seen, labels, probabilities, unlike, strict=True)
        ]

    def _doubt_about(self, window: np.ndarray, label: int) -> str:
        """What is wrong with the values of `window` for this kind of model, or ""."""
        return doubt_about(window)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (expected := (1 + self.frames, len(self.buses))):
            raise StvsError(f"this model's window is (1 + frames, buses) = {expected}, not {shape}.")


def no_miss_bound(name: str) -> StvsError:
    return StvsError(f"--miss-tolerance needs a model from `fit --model adaptive`, and this is {name!r}.")


def within_range(windows: np.ndarray) -> np.ndarray:
    """`windows` with NaN for each gap, and no value so large that it would overflow."""
    return np.where(np.isfinite(windows), windows.clip(0, HIGHEST_VOLTAGE), np.nan)
