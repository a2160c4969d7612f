"""The five cases of the paper's section 4.3. Each yields its settings, with the work that gives a result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from stvs_learn.data.spec import ModelSpec
from stvs_learn.data.splits import Split
from stvs_learn.metrics import Metrics
from stvs_learn.models import load_model, model_class
from stvs_learn.models.folder import METRICS
from stvs_learn.studies.request import StudyRequest
from stvs_learn.studies.store import read_json
from stvs_learn.training.fitting import Fitted, evaluate, fit_split, with_unseen_topologies
from stvs_learn.training.saving import save_model

MISSING_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
WINDOWS = (0.15, 0.25, 0.35)  # s

Jobs = Iterator[tuple[str, Callable[[], Metrics]]]


@dataclass
class Candidate:
    """One model's way through a study."""

    spec: ModelSpec
    request: StudyRequest
    intact: Split
    outage: Split | None
    folder: Path

    @cached_property
    def base(self) -> Fitted:
        """The model of case I, which the other cases reuse. It is trained once, and kept in `folder`."""
        if (storable := model_class(self.spec.name).STORABLE) and (self.folder / METRICS).is_file():
            return Fitted(
                load_model(self.folder), read_json(self.folder / METRICS, "accuracy"), self.intact.ids()
            )
        fitted = fit_split(self.spec, self.intact, self.request.recipe)
        fitted = with_unseen_topologies(fitted, self.intact, self.request.recipe)
        if storable:
            save_model(fitted, self.folder, overwrite=True)
        return fitted

    def retrained(self, **changes: object) -> Metrics:
        spec = self.spec.replace(**changes)
        return (self.base if spec == self.spec else fit_split(spec, self.intact, self.request.recipe)).metrics


def base(candidate: Candidate) -> Jobs:
    yield "", candidate.retrained


def noise(candidate: Candidate) -> Jobs:
    noisy = candidate.spec.measurement.replace(noise=candidate.request.noise)
    yield f"{noisy.noise:g}", partial(candidate.retrained, measurement=noisy)


def missing(candidate: Candidate) -> Jobs:
    def with_gaps(share: float) -> Metrics:
        return evaluate(
            candidate.base.model, candidate.intact.test, candidate.request.recipe.seed, missing=share
        )

    yield from ((f"{share:g}", partial(with_gaps, share)) for share in MISSING_SHARES)


def window(candidate: Candidate) -> Jobs:
    yield from ((f"{length:g}", partial(candidate.retrained, window=length)) for length in WINDOWS)


def transfer(candidate: Candidate) -> Jobs:
    outage, recipe = candidate.outage, candidate.request.recipe
    assert outage is not None
    yield "unchanged", lambda: evaluate(candidate.base.model, outage.test, recipe.seed)
    yield "adapted", lambda: fit_split(candidate.base.model, outage, recipe).metrics
    yield "scratch", lambda: fit_split(candidate.spec, outage, recipe).metrics


JOBS = {case.__name__: case for case in (base, noise, missing, window, transfer)}
