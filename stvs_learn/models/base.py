"""The interface of every classifier."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import xarray as xr

from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.data.window_span import check_dataset, span_of
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.models.verdict import Verdict
from stvs_learn.windows import cut_window
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import Status, blocks

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns

Arrays = dict[str, np.ndarray]
History = list[dict[str, float]]  # a row an epoch


class Model(ABC):
    """A trained classifier. `spec` and `arrays` are its whole state, and all that its folder holds."""

    DEFAULT_WINDOW: ClassVar[float] = 0.25  # s
    BOUNDS_MISSES: ClassVar[bool] = False  # whether it keeps to `spec.miss_tolerance`
    GRID: ClassVar[Mapping[str, Sequence[float]]] = {}  # the hyperparameters that a grid search tries

    def __init__(self, spec: ModelSpec, arrays: Arrays) -> None:
        self.spec = spec
        self.arrays = arrays
        self.history: History = []

    @classmethod
    @abstractmethod
    def train(
        cls, spec: ModelSpec, training: "LabelledRuns", validation: "LabelledRuns", recipe: Recipe
    ) -> Self:
        """A new model. The test split is never passed in."""

    @abstractmethod
    def adapt(self, training: "LabelledRuns", validation: "LabelledRuns", recipe: Recipe) -> Self:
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
        return self.spec.rate

    @property
    def window(self) -> float:
        return self.spec.window

    @property
    def frames(self) -> int:
        return self.spec.frames

    def for_feed(self, rate: float) -> Self:
        """This model as it should judge a PMU feed of `rate` frames a second."""
        return self

    def tolerating(self, misses: float) -> Self:
        """This model, set to call at most the share `misses` of unstable events stable."""
        raise no_miss_bound(self.spec.name)

    def appraise(self, test: "LabelledRuns", seed: int) -> dict[str, Any]:
        """Test figures that only this kind of model has."""
        return {}

    def warm_up(self) -> None:
        """Do now whatever would make the first verdict slow."""
        window = np.ones((1 + self.frames, len(self.buses)), np.float32)
        window[-1, -1] = np.nan
        self.judge(window)

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        """(window, 3), with the columns in label order."""
        return _probabilities(self.judge_all(windows))

    def predict_proba(self, runs: xr.Dataset) -> np.ndarray:
        """(scenario, 3), with the columns in label order. An invalid run gets NaN."""
        return _probabilities(list(self._verdicts(runs)))

    def decide(self, runs: xr.Dataset) -> xr.Dataset:
        """The verdict on each scenario. An invalid run gets the label -1, and is not reliable."""
        verdicts = list(self._verdicts(runs))
        decided = xr.Dataset(
            {
                "label": ("scenario", np.array([verdict.label for verdict in verdicts], np.int8)),
                "probability": (("scenario", "outcome"), _probabilities(verdicts)),
                "decided_after": (
                    "scenario",
                    [verdict.decided_after for verdict in verdicts],
                    {"units": "s"},
                ),
                "reliable": ("scenario", np.array([verdict.reliable for verdict in verdicts], bool)),
                "reason": ("scenario", np.array([verdict.reason for verdict in verdicts], str)),
            },
            {"scenario": runs.scenario, "outcome": list(CLASS_NAMES)},
        )
        return decided.assign(_extras(verdicts))

    def _verdicts(self, runs: xr.Dataset) -> Iterator[Verdict]:
        check_dataset(runs, self.spec)
        no_verdict = Verdict(Label.INVALID, np.full(len(CLASS_NAMES), np.nan), np.nan, "the run is invalid")
        for block in blocks(runs[["voltage", "prefault_voltage", "status", "lost_synchronism"]]):
            valid = block.status.values == Status.VALID
            near = span_of(block.isel(scenario=valid), self.spec)
            voltage, prefault = near.voltage.values, near.prefault_voltage.values
            windows = cut_window(near.time.values, voltage, 0.0, prefault, self.rate, self.frames)
            verdicts = iter(self.judge_all(windows) if valid.any() else ())
            yield from (next(verdicts) if is_valid else no_verdict for is_valid in valid)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (expected := (1 + self.frames, len(self.buses))):
            raise StvsError(f"this model's window is (1 + frames, buses) = {expected}, not {shape}.")


def no_miss_bound(name: str) -> StvsError:
    return StvsError(f"--miss-tolerance needs a model from `fit --model adaptive`, and this is {name!r}.")


def _probabilities(verdicts: Sequence[Verdict]) -> np.ndarray:
    return np.array([verdict.probabilities for verdict in verdicts], float).reshape(-1, len(CLASS_NAMES))


def _extras(verdicts: Sequence[Verdict]) -> dict[str, tuple]:
    """The verdicts' extras as variables. A list gets a `rank` dimension, and an invalid run NaN."""
    variables = {}
    for name, first in next((verdict.extras for verdict in verdicts if verdict.extras), {}).items():
        absent = np.full(np.shape(first), np.nan)
        values = np.array([verdict.extras.get(name, absent) for verdict in verdicts])
        variables[name] = ("scenario", "rank")[: values.ndim], values
    return variables
