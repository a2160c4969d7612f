"""What a model is (`ModelSpec`, saved with it) and how it is trained (`Recipe`)."""

from typing import Annotated

from pydantic import Field

from stvs_learn.labels import DEFAULT_RULE, LabelRule
from stvs_learn.settings import Settings
from stvs_learn.windows import frame_count

Hyperparameters = dict[str, int | float]


class ModelSpec(Settings):
    name: str
    buses: Annotated[tuple[int, ...], Field(min_length=1, max_length=10_000)]  # a window's columns
    rate: float = Field(ge=1, le=2000)  # frames a second
    window: float = Field(gt=0, le=5)  # s after clearing: the longest wait for a verdict
    feed: bool = False  # trained on what a PMU reports, rather than on the simulator's exact samples
    noise: float = Field(0.0, ge=0, le=0.2)  # standard deviation of the noise in training, pu
    rule: LabelRule = DEFAULT_RULE
    hyperparameters: Hyperparameters = {}

    @property
    def frames(self) -> int:
        return frame_count(self.rate, self.window)


class Recipe(Settings):
    seed: int = Field(0, ge=0, lt=2**32)
    epochs: int | None = Field(None, ge=1, le=100_000)  # of a network; None leaves it to the recipe
    paper: bool = False  # the paper's Table 4 in place of the default schedule
    grid_search: bool = False  # choose hyperparameters by five-fold cross-validation
