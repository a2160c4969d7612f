"""What the paper's five models share: they wait for the whole window, and fill its gaps."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from stvs_learn.data.measurement import FEED_NOISE, Measurement, margin, measure
from stvs_learn.data.spec import ModelSpec
from stvs_learn.labelling.rule import Label
from stvs_learn.models.base import Arrays, Model
from stvs_learn.models.imputer import NeighbourImputer
from stvs_learn.models.novelty import INDEX, UsualWindows, fit_novelty, novelty_arrays, roughness
from stvs_learn.models.sources import Source
from stvs_learn.models.verdict import Verdict, doubt_about

if TYPE_CHECKING:
    from stvs_learn.data.labelled_runs import LabelledRuns

DONOR_VALUES = 800_000  # the imputer reads each of them for a verdict


class FixedWindowModel(Model):
    ARRAYS: ClassVar[Sequence[str]] = (INDEX,)

    def __init__(self, spec: ModelSpec, arrays: Arrays) -> None:
        super().__init__(spec, arrays)
        self.imputer = NeighbourImputer(arrays["donors"])

    @classmethod
    def from_format_1(cls, spec: ModelSpec, arrays: Arrays) -> Self:
        """Its donors make the check for novelty. Those that are exact get each source's blur and noise."""
        donors, rng = arrays["donors"], np.random.default_rng(0)
        cut = len(donors) // 3
        unstable = super().from_format_1(spec, arrays).classify(donors[:cut]).argmax(axis=1) == Label.UNSTABLE
        usual = {}
        for place, source in enumerate(cls._checked_sources(spec)):
            windows = donors.copy()
            if source.measurement.feed_share == 1:
                exact = roughness(donors) < FEED_NOISE / 2
                windows[exact] = _as_measured(donors[exact], source, rng)
            held_out, kept = windows[:cut], windows[cut:]
            lacking = np.sqrt((source.least_noise**2 - roughness(held_out) ** 2).clip(min=0))
            noisy = held_out + lacking[:, np.newaxis, np.newaxis] * rng.standard_normal(held_out.shape)
            usual[place, spec.frames] = UsualWindows.fit(kept, noisy, unstable, spec.rate, source)
        return cls(spec, arrays | novelty_arrays(usual))

    @classmethod
    def _checked_sources(cls, spec: ModelSpec) -> list[Source]:
        """A model that was trained on one kind of window needs one check."""
        return cls.sources(spec)[: 2 if 0 < spec.measurement.feed_share < 1 else 1]

    @classmethod
    def remember(cls, spec: ModelSpec, training: LabelledRuns, seed: int) -> Arrays:
        """What a model keeps of its training windows: the donors, to fill gaps from, and the check for novelty."""
        count = max(DONOR_VALUES // ((1 + spec.frames) * len(spec.buses)), 50)
        noiseless = Measurement(feed_share=spec.measurement.feed_share)
        lengths = [(source, [spec.frames]) for source in cls._checked_sources(spec)]
        novelty = fit_novelty(training, spec, lengths, np.random.default_rng(seed))
        return novelty | {"donors": training.at_most(count, seed).windows(spec, seed, noiseless)}

    @abstractmethod
    def classify(self, windows: np.ndarray) -> np.ndarray:
        """The probabilities (window, 3) of windows that have no gaps."""

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        self._check_shape(windows.shape[1:])
        return self.classify(self.imputer.fill(windows.astype(np.float32, copy=False)))

    def judge(self, window: np.ndarray) -> Verdict | None:
        return None if len(window) <= self.frames else self.judge_all(window[np.newaxis])[0]

    def judge_all(self, windows: np.ndarray) -> list[Verdict]:
        probabilities = self.probabilities(windows)
        return self._verdicts(windows, probabilities.argmax(axis=1), probabilities)

    def _doubt_about(self, window: np.ndarray, label: int) -> str:
        silent = np.flatnonzero(~np.isfinite(window[1 + self.frames // 2 :]).any(axis=0))
        if (doubt := doubt_about(window)) or not silent.size:
            return doubt
        return f"bus {self.buses[silent[0]]} has no data in the second half of the window"


def _as_measured(exact: np.ndarray, source: Source, rng: np.random.Generator) -> np.ndarray:
    """Exact windows as a source would report them. What lies beyond their ends is extrapolated."""
    frames, extra = exact.shape[1] - 1, int(np.ceil(margin(source.rate) * source.rate))
    voltage = np.pad(exact[:, 1:], ((0, 0), (extra, extra), (0, 0)), "reflect", reflect_type="odd")
    times = np.arange(-extra, frames + extra) / source.rate
    return measure(times, voltage, exact[:, 0], source.rate, frames, source.measurement, rng)
