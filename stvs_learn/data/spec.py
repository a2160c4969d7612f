"""What a model is (`ModelSpec`, saved with it) and how it is trained (`Recipe`)."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from stvs_learn.data.measurement import EXACT, Measurement
from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.windows import frame_count
from stvs_sim.common.validation import Settings

Hyperparameters = dict[str, int | float]


class ModelSpec(Settings):
    name: str
    buses: Annotated[tuple[int, ...], Field(min_length=1, max_length=10_000)]  # a window's columns
    grid_buses: tuple[int, ...] = ()  # all the buses of its grid, which tell that grid from another
    rate: float = Field(ge=10, le=2000)  # frames a second
    window: float = Field(gt=0, le=5)  # s after clearing: the longest wait for a verdict
    measurement: Measurement = EXACT  # of the training windows
    fault_duration: tuple[float, float] | None = None  # s: the shortest and the longest in its datasets
    duration: float | None = None  # s after clearing that the shortest of its datasets lasts
    rule: LabelRule = DEFAULT_RULE
    miss_tolerance: float | None = Field(default=None, ge=1e-5, le=0.2)  # of unstable runs, called stable
    hyperparameters: Hyperparameters = Field(default_factory=dict)

    @field_validator("rule", mode="before")
    @classmethod
    def _as_stored(cls, rule: Any) -> Any:
        return LabelRule.stored(rule) if isinstance(rule, dict) else rule

    @property
    def frames(self) -> int:
        return frame_count(self.rate, self.window)

    @property
    def feed(self) -> bool:
        """Whether training covered what a PMU reports, and not only the simulator's exact samples."""
        return self.measurement.feed_share > 0


class Recipe(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: int | None = Field(default=None, ge=0, le=100_000)  # of a network; None leaves it to the recipe
    paper: bool = False  # the paper's Table 4 in place of the default schedule
    grid_search: bool = False  # choose hyperparameters by five-fold cross-validation
